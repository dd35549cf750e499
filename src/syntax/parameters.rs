//! Reads parameter expansions: `$name` and `${...}`.

use super::lexer::{Lexed, Lexer};
use super::words::Quoting;
use super::{Operation, Parameter, Word};

const SPECIAL_NAMES: &[u8] = b"@*#?-$!";

impl Lexer<'_> {
    /// Reads what follows a `$`, if it names a parameter.
    pub(super) fn parameter(&mut self, is_quoted: bool) -> Lexed<Option<Box<Parameter>>> {
        let name = match self.peek() {
            Some(b'{') => return self.braced_parameter(is_quoted).map(Some),
            Some(byte) if byte.is_ascii_digit() || SPECIAL_NAMES.contains(&byte) => self.take_char().into(),
            _ => self.take_name(),
        };
        Ok((!name.is_empty()).then(|| Box::new(Parameter { name, ..Parameter::default() })))
    }

    fn braced_parameter(&mut self, is_quoted: bool) -> Lexed<Box<Parameter>> {
        let start = self.at;
        self.at += 1;
        if matches!(self.peek(), Some(b' ' | b'\t' | b'\n' | b'|')) {
            return self.error("`${ command; }` is not supported; use `$(command)`", start);
        }
        let is_length = !self.sees("#}") && self.eat("#");
        let is_indirect = !self.sees("!}") && self.eat("!");
        let opens_expansion = ["$(", "${", "$[", "$'", "$\""].iter().any(|opener| self.sees(opener));
        let name = match self.peek() {
            Some(b'0'..=b'9') => self.take_while(|byte| byte.is_ascii_digit()),
            Some(byte) if SPECIAL_NAMES.contains(&byte) && !opens_expansion => self.take_char().into(),
            _ => self.take_name(),
        };
        let subscript = match self.eat("[") {
            true => Some(self.parameter_subscript()?),
            false => None,
        };
        let operation = match self.operation(if is_quoted { Quoting::Weak } else { Quoting::None })? {
            Operation::Plain if is_length => Operation::Length,
            operation => operation,
        };
        match self.eat("}") {
            true => Ok(Box::new(Parameter { name, subscript, is_indirect, operation })),
            false => self.error("a `${` is never closed", start),
        }
    }

    /// Reads the subscript in `${name[...]}`. Unlike other subscripts, it cannot reach past the closing
    /// brace.
    fn parameter_subscript(&mut self) -> Lexed<Word> {
        let (mut word, mut depth) = (Word::default(), 0);
        loop {
            self.pieces_until(&mut word, b"[]}", Quoting::Weak)?;
            match self.peek() {
                Some(b'[') => depth += 1,
                Some(b']') if depth > 0 => depth -= 1,
                _ if self.eat("]") => return Ok(word),
                _ => return self.error("a subscript is never closed", self.at),
            }
            word.push_quoted(self.take_char());
        }
    }

    fn operation(&mut self, quoting: Quoting) -> Lexed<Operation> {
        let has_colon = self.eat(":");
        Ok(match self.peek() {
            Some(operator @ (b'-' | b'=' | b'?' | b'+')) => {
                self.at += 1;
                Operation::Fallback { operator, has_colon, word: self.operand(b"}", quoting)? }
            }
            _ if has_colon => Operation::Slice(self.operand(b"}", Quoting::Weak)?),
            Some(b'}') => Operation::Plain,
            Some(operator @ (b'#' | b'%')) => {
                let first = self.take_char();
                let longest = self.eat(first);
                let pattern = self.operand(b"}", Quoting::None)?;
                Operation::Trim { from_end: operator == b'%', longest, pattern }
            }
            Some(b'/') => {
                self.at += 1;
                let everywhere = self.eat("/");
                let pattern = self.operand(b"/}", Quoting::None)?;
                self.eat("/");
                Operation::Replace { everywhere, pattern, with: self.operand(b"}", Quoting::None)? }
            }
            _ => Operation::Other(self.operand(b"}", Quoting::None)?),
        })
    }

    fn operand(&mut self, stops: &[u8], quoting: Quoting) -> Lexed<Word> {
        let mut word = Word::default();
        self.pieces_until(&mut word, stops, quoting).map(|()| word)
    }

    fn pieces_until(&mut self, word: &mut Word, stops: &[u8], quoting: Quoting) -> Lexed<()> {
        while self.peek().is_some_and(|byte| !stops.contains(&byte)) {
            self.piece(word, quoting)?;
        }
        Ok(())
    }
}
