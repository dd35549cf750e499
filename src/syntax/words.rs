//! Reads words, with their quoting and substitutions.

use super::lexer::{Lexed, Lexer, ends_word};
use super::{Node, Part, Word, unescape};

/// What quotes mean at some place in a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    None,
    /// In arithmetic and in `"${x:-here}"`, single quotes pair up but hide no substitution.
    Weak,
}

/// What an expansion stands in.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    Unquoted,
    DoubleQuotes,
    /// A here-document, or weak quoting. As in double quotes, but `\"` is no escape.
    OtherQuoted,
}

/// Which characters end a word.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WordKind {
    Ordinary,
    /// The right side of `=~`, where `|` and groups belong to the word.
    Regex,
}

impl Lexer<'_> {
    pub(super) fn sees_word(&mut self) -> bool {
        self.peek().is_some_and(|byte| !ends_word(byte)) || self.sees("<(") || self.sees(">(")
    }

    pub(super) fn required_word(&mut self, missing: &'static str) -> Lexed<Word> {
        self.skip_blanks();
        match self.sees_word() {
            true => self.word(),
            false => self.error(missing, self.at),
        }
    }

    pub(super) fn word(&mut self) -> Lexed<Word> {
        self.rest_of_word(Word::default(), WordKind::Ordinary)
    }

    /// Reads to the end of a word, and appends that to `word`.
    pub(super) fn rest_of_word(&mut self, mut word: Word, kind: WordKind) -> Lexed<Word> {
        let is_regex = kind == WordKind::Regex;
        self.count_piece()?;
        while let Some(byte) = self.peek() {
            if byte == b'(' && (is_regex || opens_pattern(&word)) {
                self.bracketed(&mut word, *b"()", Quoting::None)?;
            } else if self.sees_word() || is_regex && byte == b'|' {
                self.piece(&mut word, Quoting::None)?;
            } else {
                break;
            }
        }
        Ok(word)
    }

    /// Reads from an opening bracket through its match, keeping both.
    pub(super) fn bracketed(&mut self, word: &mut Word, pair: [u8; 2], quoting: Quoting) -> Lexed<()> {
        word.push_bare(self.take_char());
        self.balanced(word, pair, quoting)?;
        word.push_bare(self.take_char());
        Ok(())
    }

    /// Reads up to the bracket that closes one already taken.
    pub(super) fn balanced(&mut self, word: &mut Word, pair: [u8; 2], quoting: Quoting) -> Lexed<()> {
        let (start, mut depth) = (self.at, 0);
        loop {
            match self.peek() {
                None => return self.error("a bracket is never closed", start),
                Some(byte) if byte == pair[1] && depth == 0 => return Ok(()),
                Some(byte) if pair.contains(&byte) => {
                    depth += if byte == pair[0] { 1 } else { -1 };
                    word.push_bare(self.take_char());
                }
                Some(_) => self.piece(word, quoting)?,
            }
        }
    }

    /// Reads one quoted string, expansion or run of plain characters.
    pub(super) fn piece(&mut self, word: &mut Word, quoting: Quoting) -> Lexed<()> {
        let is_quoted = quoting == Quoting::Weak;
        let context = if is_quoted { Context::OtherQuoted } else { Context::Unquoted };
        let start = self.at;
        match self.peek() {
            Some(b'\\') => {
                let backslash = self.take_char();
                let escaped = self.take_char();
                word.push_quoted(if escaped.is_empty() { backslash } else { escaped });
            }
            Some(b'\'') => {
                self.at += 1;
                let Some((inside, _)) = self.rest().split_once('\'') else {
                    let error = self.error("a single quote is never closed", start);
                    self.at = self.text.len();
                    return error;
                };
                self.at += inside.len() + 1;
                self.single_quoted(word, inside, quoting, start)?;
            }
            Some(b'"') => self.double_quoted(word)?,
            Some(b'`') => self.backticks(word, context)?,
            Some(b'$') if self.sees("$'") => self.ansi_quoted(word, quoting)?,
            Some(b'$') if self.sees("$\"") => self.at += 1,
            Some(b'$') => self.dollar(word, context)?,
            Some(b'<') if !is_quoted && self.eat("<(") => {
                word.push(Part::ProcessOutput(self.substitution()?))
            }
            Some(b'>') if !is_quoted && self.eat(">(") => {
                word.push(Part::ProcessInput(self.substitution()?.into()))
            }
            _ => word.push_text(self.take_plain(), is_quoted),
        }
        Ok(())
    }

    fn single_quoted(&mut self, word: &mut Word, inside: &str, quoting: Quoting, start: usize) -> Lexed<()> {
        self.count_piece()?;
        match quoting {
            Quoting::None => word.push_quoted(inside),
            Quoting::Weak => word.0.extend(self.deferred(inside, start, |inner| inner.expandable())?.0),
        }
        Ok(())
    }

    fn ansi_quoted(&mut self, word: &mut Word, quoting: Quoting) -> Lexed<()> {
        let start = self.at;
        self.eat("$'");
        let inside = self.at;
        loop {
            match self.take_char() {
                "" => return self.error("a $' quote is never closed", start),
                "'" => break,
                "\\" => drop(self.take_char()),
                _ => {}
            }
        }
        let text = unescape(&self.text[inside..self.at - 1]);
        self.single_quoted(word, text.split('\0').next().unwrap_or_default(), quoting, start)
    }

    fn double_quoted(&mut self, word: &mut Word) -> Lexed<()> {
        let start = self.at;
        self.at += 1;
        self.count_piece()?;
        if self.sees("\"") {
            word.push_quoted("");
        }
        while !self.eat("\"") {
            if self.peek().is_none() {
                return self.error("a double quote is never closed", start);
            }
            self.quoted_piece(word, Context::DoubleQuotes)?;
        }
        Ok(())
    }

    /// Reads all the remaining text as bash reads the body of an unquoted here-document.
    pub(super) fn expandable(&mut self) -> Lexed<Word> {
        let mut word = Word::default();
        while self.peek().is_some() {
            self.quoted_piece(&mut word, Context::OtherQuoted)?;
        }
        Ok(word)
    }

    fn quoted_piece(&mut self, word: &mut Word, context: Context) -> Lexed<()> {
        match self.rest().as_bytes() {
            [b'$', ..] => return self.dollar(word, context),
            [b'`', ..] => return self.backticks(word, context),
            [b'\\', b'$' | b'`' | b'\\', ..] => self.at += 1,
            [b'\\', b'"', ..] if context == Context::DoubleQuotes => self.at += 1,
            _ => {}
        }
        let start = self.at;
        self.take_char();
        self.at += self.rest().bytes().take_while(|byte| !b"$`\\\"".contains(byte)).count();
        word.push_quoted(&self.text[start..self.at]);
        Ok(())
    }

    fn backticks(&mut self, word: &mut Word, context: Context) -> Lexed<()> {
        let (start, is_quoted) = (self.at, context != Context::Unquoted);
        self.at += 1;
        self.count_piece()?;
        let mut inside = String::new();
        while !self.eat("`") {
            match self.rest().as_bytes() {
                [] => return self.error("a backtick is never closed", start),
                [b'\\', b'$' | b'`' | b'\\', ..] => self.at += 1,
                [b'\\', b'"', ..] if context == Context::DoubleQuotes => self.at += 1,
                _ => {}
            }
            inside.push_str(self.take_char());
        }
        let read =
            |inner: &mut Lexer| Ok(Word(vec![Part::Command { body: Box::new(inner.script()?), is_quoted }]));
        word.0.extend(self.deferred(&inside, start, read)?.0);
        Ok(())
    }

    fn dollar(&mut self, word: &mut Word, context: Context) -> Lexed<()> {
        let is_quoted = context != Context::Unquoted;
        self.at += 1;
        self.count_piece()?;
        let part = if let Some(expression) = self.double_parentheses()? {
            Part::Arithmetic(expression)
        } else if self.eat("(") {
            Part::Command { body: self.substitution()?, is_quoted }
        } else if self.sees("[") {
            Part::Arithmetic(self.subscript()?)
        } else if let Some(parameter) = self.nested(|lexer| lexer.parameter(is_quoted))? {
            Part::Parameter { parameter, is_quoted }
        } else {
            word.push_quoted("$");
            return Ok(());
        };
        word.push(part);
        Ok(())
    }

    /// Reads what is between `[` and its `]`.
    pub(super) fn subscript(&mut self) -> Lexed<Word> {
        let mut inside = Word::default();
        self.at += 1;
        self.nested(|lexer| lexer.balanced(&mut inside, *b"[]", Quoting::Weak))?;
        self.at += 1;
        Ok(inside)
    }

    /// Reads `((arithmetic))`. Takes nothing from `((a); b)`, which is two subshells.
    pub(super) fn double_parentheses(&mut self) -> Lexed<Option<Word>> {
        let start = self.at;
        if !self.eat("((") {
            return Ok(None);
        }
        let mut expression = Word::default();
        self.nested(|lexer| lexer.balanced(&mut expression, *b"()", Quoting::Weak))?;
        match self.eat("))") {
            true => Ok(Some(expression)),
            false => self.rewind(start).map(|()| None),
        }
    }

    /// Reads the commands after `$(`, `<(` or `>(`, through the closing parenthesis.
    fn substitution(&mut self) -> Lexed<Box<Node>> {
        let start = self.at;
        let outer_documents = std::mem::take(&mut self.pending);
        let was_inside = std::mem::replace(&mut self.is_in_substitution, true);
        let body = self.nested(Self::script)?;
        self.is_in_substitution = was_inside;
        if !self.eat(")") {
            return self.error("a substitution is never closed", start);
        }
        // Versions of bash disagree on where such a document starts.
        if !std::mem::replace(&mut self.pending, outer_documents).is_empty() {
            return self.error("a here-document must end inside the substitution that starts it", start);
        }
        Ok(Box::new(body))
    }
}

/// Whether a parenthesis after this starts an extended glob.
fn opens_pattern(word: &Word) -> bool {
    matches!(word.0.last(), Some(Part::Bare(text)) if text.ends_with(['?', '*', '+', '@', '!']))
}
