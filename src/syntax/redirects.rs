//! Reads redirections and here-documents.

use std::cell::OnceCell;
use std::rc::Rc;

use super::lexer::{Lexed, Lexer};
use super::{Part, Redirect, Target, Word};

/// Stands for the descriptor that bash picks in `{name}>file`.
const CHOSEN_DESCRIPTOR: u32 = 10;

/// A here-document whose operator has been read, but not yet its body.
pub(super) struct PendingDocument {
    delimiter: String,
    is_literal: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word>>,
}

impl Lexer<'_> {
    pub(super) fn redirect(&mut self) -> Lexed<Option<Redirect>> {
        if !matches!(self.peek(), Some(b'0'..=b'9' | b'{' | b'<' | b'>' | b'&')) {
            return Ok(None);
        }
        let start = self.at;
        let descriptor = self.descriptor();
        let operators = ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">", "&>>", "&>"];
        let operator = match self.sees_word() || self.at > start && self.sees("&") {
            true => None,
            false => operators.into_iter().find(|operator| self.eat(operator)),
        };
        let Some(operator) = operator.filter(|_| descriptor.is_ok()) else {
            self.at = start;
            return Ok(None);
        };
        self.skip_blanks();
        let word_start = self.at;
        // Bash ends the token after the dash, so `>&-rm` runs rm.
        let word = match operator.ends_with('&') && self.eat("-") {
            true => Word(vec![Part::Bare("-".into())]),
            false => self.required_word("a redirection has no target")?,
        };
        let target = match operator {
            "<<<" => Target::HereString(word),
            "<<" | "<<-" => self.expect_document(&word, word_start, operator == "<<-")?,
            "<&" | ">&" => Target::Duplicate(word),
            "<>" => Target::ReadWrite(word),
            "<" => Target::Read(word),
            _ => Target::Write { file: word, appends: operator.ends_with(">>") },
        };
        let usual = u32::from(!operator.starts_with('<'));
        Ok(Some(Redirect { descriptor: descriptor.ok().flatten().unwrap_or(usual), target }))
    }

    /// The number or `{name}` before an operator. An error means that this is an ordinary word.
    fn descriptor(&mut self) -> Result<Option<u32>, ()> {
        if self.eat("{") {
            let is_named = !self.take_name().is_empty() && self.eat("}");
            return if is_named { Ok(Some(CHOSEN_DESCRIPTOR)) } else { Err(()) };
        }
        match self.take_while(|byte| byte.is_ascii_digit()).as_str() {
            "" => Ok(None),
            digits => digits.parse::<i32>().map(|number| Some(number.unsigned_abs())).map_err(drop),
        }
    }

    fn expect_document(&mut self, word: &Word, start: usize, strips_tabs: bool) -> Lexed<Target> {
        let written = &self.text[start..self.at];
        let mut delimiter = String::new();
        for part in &word.0 {
            match part {
                Part::Bare(text) | Part::Quoted(text) => delimiter.push_str(text),
                Part::Parameter { parameter, .. } if !written.contains('{') => {
                    delimiter.extend(["$", &parameter.name]);
                }
                _ => return self.error("a here-document's delimiter must be plain text", start),
            }
        }
        let is_literal = written.replace("\\\n", "").contains(['\'', '"', '\\']);
        let body = Rc::new(OnceCell::new());
        self.pending.push(PendingDocument { delimiter, is_literal, strips_tabs, body: Rc::clone(&body) });
        Ok(Target::HereDocument(body))
    }

    /// Reads the bodies of the pending here-documents. Call after each newline that ends a line of commands.
    pub(super) fn read_documents(&mut self) -> Lexed<()> {
        for document in std::mem::take(&mut self.pending) {
            let start = self.at;
            let text = self.document_text(&document)?;
            let body = match document.is_literal {
                true => Word(vec![Part::Quoted(text)]),
                false => self.deferred(&text, start, |inner| inner.expandable())?,
            };
            document.body.get_or_init(|| body);
        }
        Ok(())
    }

    fn document_text(&mut self, document: &PendingDocument) -> Lexed<String> {
        let (mut text, mut whole_line) = (String::new(), String::new());
        while !self.rest().is_empty() {
            let start = self.at;
            self.document_line(&mut whole_line, document.is_literal);
            let line = if document.strips_tabs { whole_line.trim_start_matches('\t') } else { &whole_line };
            if line == document.delimiter || whole_line == document.delimiter {
                return Ok(text);
            }
            // Inside `$(`, bash also ends the document at a line such as `EOF)`.
            if let Some(after) = line.strip_prefix(&document.delimiter)
                && self.is_in_substitution
                && after.contains(')')
            {
                if !self.text[start..].starts_with(&whole_line) {
                    return self.error("a here-document's last line is continued", start);
                }
                self.rewind(start + whole_line.len() - after.len())?;
                return Ok(text);
            }
            text.extend([line, "\n"]);
        }
        self.has_open_document = true;
        Ok(text)
    }

    fn document_line(&mut self, line: &mut String, is_literal: bool) {
        line.clear();
        loop {
            let Some((piece, _)) = self.rest().split_once('\n') else {
                line.push_str(self.rest());
                self.at = self.text.len();
                return;
            };
            self.at += piece.len() + 1;
            line.push_str(piece);
            if is_literal || (piece.len() - piece.trim_end_matches('\\').len()).is_multiple_of(2) {
                return;
            }
            line.pop();
        }
    }
}
