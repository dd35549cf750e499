//! One tokeniser for the scripting languages, whose strings and comments are much alike.

use super::Language;
use crate::syntax::unescape;

#[derive(PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    /// A string literal. With `interpolates`, `{name}` or `${name}` in it may be a variable.
    Text {
        text: String,
        interpolates: bool,
    },
    /// A string that is run by a shell, such as Ruby's backticks.
    Command(String),
    /// A punctuation character, or a newline.
    Symbol(char),
}

pub(super) fn tokens(code: &str, language: Language) -> Vec<Token<'_>> {
    let (mut tokens, mut rest) = (Vec::new(), code);
    while let Some(first) = rest.chars().next() {
        let is_name = |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
        rest = if let Some(after) = after_comment(rest, language) {
            after
        } else if let Some((token, after)) = string(rest, language, tokens.last()) {
            tokens.push(token);
            after
        } else if is_name(first) {
            let (name, after) =
                rest.split_at(rest.find(|character| !is_name(character)).unwrap_or(rest.len()));
            tokens.push(Token::Name(name));
            after
        } else {
            tokens.extend((first == '\n' || !first.is_whitespace()).then_some(Token::Symbol(first)));
            &rest[first.len_utf8()..]
        };
    }
    tokens
}

fn after_comment(code: &str, language: Language) -> Option<&str> {
    let has_slashes = matches!(language, Language::JavaScript | Language::Php);
    if has_slashes && code.starts_with("/*") {
        return Some(code.split_once("*/").map_or("", |(_, after)| after));
    }
    let is_comment =
        has_slashes && code.starts_with("//") || language != Language::JavaScript && code.starts_with('#');
    is_comment.then(|| &code[code.find('\n').unwrap_or(code.len())..])
}

/// Reads the string, command or regex literal at the start of `code`. Returns it and the code after it.
fn string<'a>(code: &'a str, language: Language, previous: Option<&Token>) -> Option<(Token<'a>, &'a str)> {
    let runs_backticks = matches!(language, Language::Perl | Language::Ruby | Language::Php);
    if let Some(opened) =
        code.strip_prefix("qx").or_else(|| code.strip_prefix("%x")).filter(|_| runs_backticks)
    {
        let closer = ["()", "{}", "[]", "//"].iter().find(|pair| opened.starts_with(&pair[..1]))?;
        let (inside, after) = until(&opened[1..], &closer[1..], Lines::Many);
        return Some((Token::Command(inside.to_owned()), after));
    }
    let expects_value = matches!(
        previous,
        None | Some(Token::Symbol('(' | ',' | '=' | '~' | '!' | '\n' | '{' | ';' | '|' | '&'))
    );
    if code.starts_with('/') && expects_value && !matches!(language, Language::Python | Language::Php) {
        return Some((Token::Name("regex"), until(&code[1..], "/", Lines::One).1));
    }
    let prefix_length = code
        .bytes()
        .take(2)
        .take_while(|byte| language == Language::Python && b"rRbBfFuU".contains(byte))
        .count();
    let (prefix, quoted) = code.split_at(prefix_length);
    let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
    let quote = *quotes[if language == Language::Python { 0..4 } else { 2..5 }]
        .iter()
        .find(|quote| quoted.starts_with(**quote))?;
    let lines = if quote.len() == 3 || quote == "`" || runs_backticks { Lines::Many } else { Lines::One };
    let (inside, after) = until(&quoted[quote.len()..], quote, lines);
    let text = match prefix.contains(['r', 'R']) {
        true => inside.to_owned(),
        false => unescape(inside).replace('\0', ""),
    };
    let interpolates = prefix.contains(['f', 'F']) || quote == "`" || quote == "\"" && runs_backticks;
    // Bun and zx run a template that is tagged with `$`.
    let is_run = runs_backticks || previous == Some(&Token::Name("$"));
    Some((
        if quote == "`" && is_run { Token::Command(text) } else { Token::Text { text, interpolates } },
        after,
    ))
}

/// How many lines a literal may span.
#[derive(PartialEq)]
enum Lines {
    One,
    Many,
}

/// Splits `code` at the first unescaped `closer`, or at the end of the line if the literal cannot span
/// lines.
fn until<'a>(code: &'a str, closer: &str, lines: Lines) -> (&'a str, &'a str) {
    let mut characters = code.char_indices();
    while let Some((at, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if code[at..].starts_with(closer) {
            return (&code[..at], &code[at + closer.len()..]);
        } else if character == '\n' && lines == Lines::One {
            return code.split_at(at);
        }
    }
    (code, "")
}
