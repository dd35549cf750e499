//! Finds destructive statements in SQL and Mongo shell scripts. These are split into tokens first, so that
//! words in strings and comments do not count.

use super::tokens::{Token, tokens};
use super::{Language, WORK_PER_BYTE};
use crate::analysis::effect::Harm;
use crate::analysis::value::Text;
use crate::analysis::walker::Walker;

impl Walker<'_> {
    /// Reports the first statement in `sql` that destroys data, and walks the script's shell commands.
    /// `client` names the program that runs it.
    pub(in crate::analysis) fn sql(&mut self, sql: &Text, client: &str) {
        if !self.charge(WORK_PER_BYTE * sql.len()) {
            return;
        }
        self.client_commands(sql);
        // As in MySQL, MariaDB and ClickHouse.
        let backslash = if client.starts_with(['m', 'c']) { Backslash::Escapes } else { Backslash::Literal };
        let words = words(sql, backslash);
        if let Some(what) = words.split(|word| word == ";").find_map(destroys) {
            self.harm(Harm::DestroyData, format!("{what} through {client}"));
        }
    }

    /// Walks the lines of a script that a database client hands to a shell, such as psql's `\!`.
    pub(in crate::analysis) fn client_commands(&mut self, script: &Text) {
        for line in script.lines().map(str::trim_start) {
            if let Some(command) =
                ["\\!", ".shell ", ".system ", "system "].iter().find_map(|start| line.strip_prefix(start))
            {
                self.configured_command(&script.with(command));
            }
        }
    }

    pub(in crate::analysis) fn mongo_script(&mut self, code: &Text, client: &str) {
        if !self.charge(WORK_PER_BYTE * code.len()) {
            return;
        }
        let tokens = tokens(code, Language::JavaScript);
        let destroys = |at: usize| match &tokens[at..] {
            [
                Token::Name("drop" | "dropDatabase" | "dropAllUsers" | "shutdownServer"),
                Token::Symbol('(' | ':'),
                ..,
            ] => true,
            [Token::Name("deleteMany" | "remove" | "updateMany"), Token::Symbol('('), filter @ ..] => {
                matches!(filter, [Token::Symbol(')'), ..] | [Token::Symbol('{'), Token::Symbol('}'), ..])
            }
            _ => false,
        };
        if (0..tokens.len()).any(destroys) {
            self.harm(Harm::DestroyData, format!("a drop or an unfiltered change through {client}"));
        }
    }
}

/// What a backslash means in an SQL string.
#[derive(Clone, Copy, PartialEq)]
enum Backslash {
    Escapes,
    Literal,
}

/// Splits SQL into upper-case words and single symbols, without comments. A string or a quoted name becomes
/// `'`.
fn words(sql: &str, backslash: Backslash) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), sql);
    let after = |text: &'_ str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '-' if rest.starts_with("--") => after(rest, "\n"),
            // MySQL runs what is inside `/*! */`.
            '/' if rest.starts_with("/*!") => 3 + rest[3..].bytes().take_while(u8::is_ascii_digit).count(),
            '/' if rest.starts_with("/*") => after(rest, "*/"),
            // A client's own command ends with its line.
            '\\' | '.' if words.last().is_none_or(|word| word == ";") => after(rest, "\n"),
            '\'' | '"' | '`' => {
                let mut is_escaped = false;
                let closes = |character| {
                    !std::mem::replace(&mut is_escaped, false) && {
                        is_escaped = backslash == Backslash::Escapes && character == '\\';
                        character == first
                    }
                };
                let inside = rest[1..].split(closes).next().unwrap_or_default();
                match words.last().map(String::as_str) {
                    Some("EXECUTE" | "EXEC" | "IMMEDIATE") => {
                        words.extend(self::words(&format!(";{inside};"), Backslash::Literal))
                    }
                    _ => words.push("'".into()),
                }
                rest.len().min(inside.len() + 2)
            }
            _ if first.is_whitespace() => first.len_utf8(),
            _ => {
                let word = rest
                    .find(|character: char| !character.is_alphanumeric() && character != '_')
                    .unwrap_or(rest.len());
                let length = word.max(first.len_utf8());
                words.push(rest[..length].to_ascii_uppercase());
                length
            }
        };
        rest = &rest[length..];
    }
    words
}

/// Says how a statement destroys data, if it does.
fn destroys(statement: &[String]) -> Option<&'static str> {
    let words: Vec<&str> = statement.iter().map(String::as_str).collect();
    if words.first() == Some(&"EXPLAIN") && !words.contains(&"ANALYZE") {
        return None;
    }
    let condition = words.iter().rposition(|word| *word == "WHERE").map(|at| &words[at + 1..]);
    let is_unfiltered =
        matches!(condition, None | Some(["TRUE" | "1"] | ["1", "=", "1"] | [.., "OR", "1", "=", "1"]));
    (0..words.len()).find_map(|at| {
        let starts_statement =
            at == 0 || matches!(words[at - 1], "(" | ")" | "BEGIN" | "THEN" | "ANALYZE" | "$" | "GO");
        match words[at..] {
            ["DROP", "INDEX" | "VIEW" | "TRIGGER" | "FUNCTION" | "TEMPORARY", ..] => None,
            ["DROP", _, ..] if starts_statement => Some("DROP"),
            ["DROP", "CONSTRAINT" | "DEFAULT" | "NOT" | "FOREIGN" | "KEY", ..] => None,
            ["DROP", ..] if words[0] == "ALTER" => Some("ALTER with DROP"),
            ["TRUNCATE", next, ..] if starts_statement && next != "(" => Some("TRUNCATE"),
            ["DELETE", _, ..] if starts_statement && is_unfiltered => Some("DELETE with no WHERE"),
            ["UPDATE", _, ..] if starts_statement && is_unfiltered => Some("UPDATE with no WHERE"),
            ["TO" | "FROM", "PROGRAM", "'", ..] => Some("COPY with a program"),
            _ => None,
        }
    })
}
