//! The lexer's position in the text, and the limits on its work.

use super::redirects::PendingDocument;
use super::{Fault, Problem, Span, Word};

/// How deep compound commands, quotes and substitutions may nest.
pub(crate) const MAX_DEPTH: usize = 64;
/// How many words, expansions and operators a command may have.
pub(crate) const MAX_PIECES: usize = 300_000;
/// The limit on parsing work, counted in bytes that are read a second time. The grammar's steps are converted
/// to that unit.
const MAX_WORK: usize = 8 << 20;

pub(super) type Lexed<T> = Result<T, Fault>;

/// The depth and the work that parsing has used. The lexers of a command and of the texts nested in it share
/// one.
#[derive(Default)]
pub(super) struct Budget {
    pub(super) depth: usize,
    pieces: usize,
    work: usize,
    /// The tree-sitter parser. Made on first use, since most commands need none.
    pub(super) parser: Option<tree_sitter::Parser>,
}

impl Budget {
    /// Adds to the work done. Returns false once the budget is spent.
    pub(super) fn charge(&mut self, work: usize) -> bool {
        self.work += work;
        self.work <= MAX_WORK
    }

    pub(super) fn spent(&self) -> usize {
        self.work + 32 * self.pieces
    }
}

/// Reads bash text. Its `sees` methods only look ahead, and its `eat` and `take` methods consume.
pub(super) struct Lexer<'a> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    pub(super) budget: &'a mut Budget,
    /// Here-documents whose bodies start after the next newline.
    pub(super) pending: Vec<PendingDocument>,
    /// Whether the text ended inside a here-document.
    pub(super) has_open_document: bool,
    pub(super) is_in_substitution: bool,
    /// For text that was cut out and unescaped, where it came from.
    origin: Option<Span>,
}

pub(super) fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str, budget: &'a mut Budget) -> Self {
        Self {
            text,
            at: 0,
            budget,
            pending: Vec::new(),
            has_open_document: false,
            is_in_substitution: false,
            origin: None,
        }
    }

    /// The next byte. Like bash, this removes line continuations first.
    pub(super) fn peek(&mut self) -> Option<u8> {
        while self.rest().as_bytes().starts_with(b"\\\n") {
            self.at += 2;
        }
        self.rest().bytes().next()
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Takes the next character as it stands.
    pub(super) fn take_char(&mut self) -> &'a str {
        let rest = self.rest();
        let length = rest.chars().next().map_or(0, char::len_utf8);
        self.at += length;
        &rest[..length]
    }

    /// Takes one character, and those after it that are special nowhere.
    pub(super) fn take_plain(&mut self) -> &'a str {
        let start = self.at;
        self.take_char();
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.,".contains(byte) || *byte >= 0x80;
        self.at += self.rest().bytes().take_while(is_plain).count();
        &self.text[start..self.at]
    }

    pub(super) fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> String {
        let mut taken = String::new();
        while self.peek().is_some_and(&wanted) {
            taken.push_str(self.take_char());
        }
        taken
    }

    /// Takes a variable's name. Empty if none starts here.
    pub(super) fn take_name(&mut self) -> String {
        match self.peek() {
            Some(b'0'..=b'9') => String::new(),
            _ => self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
        }
    }

    /// Consumes `expected` if it comes next, and returns whether it did.
    pub(super) fn eat(&mut self, expected: &str) -> bool {
        self.peek();
        let start = self.at;
        for byte in expected.bytes() {
            if self.peek() != Some(byte) {
                self.at = start;
                return false;
            }
            self.at += 1;
        }
        true
    }

    /// Like [`Self::eat`], for a whole unquoted word.
    pub(super) fn eat_word(&mut self, expected: &str) -> bool {
        self.peek();
        let start = self.at;
        let is_whole =
            self.eat(expected) && self.peek().is_none_or(ends_word) && !self.sees("<(") && !self.sees(">(");
        if !is_whole {
            self.at = start;
        }
        is_whole
    }

    pub(super) fn sees(&mut self, expected: &str) -> bool {
        self.peek();
        let start = self.at;
        let is_there = self.eat(expected);
        self.at = start;
        is_there
    }

    /// Skips blanks and a comment. Call it only where a word could start.
    pub(super) fn skip_blanks(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t')) {
            self.at += 1;
        }
        if self.peek() == Some(b'#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    pub(super) fn skip_lines(&mut self) -> Lexed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_documents()?;
            self.skip_blanks();
        }
        Ok(())
    }

    pub(super) fn span_from(&self, start: usize) -> Span {
        self.origin.unwrap_or([start, self.at])
    }

    pub(super) fn fault(&self, problem: Problem, start: usize) -> Fault {
        let end = self.at.max(start + self.text[start..].chars().next().map_or(0, char::len_utf8));
        Fault { problem, span: self.origin.unwrap_or([start, end]) }
    }

    pub(super) fn error<T>(&self, what: &'static str, start: usize) -> Lexed<T> {
        Err(self.fault(Problem::Syntax(what), start))
    }

    pub(super) fn count_piece(&mut self) -> Lexed<()> {
        self.budget.pieces += 1;
        match self.budget.pieces > MAX_PIECES {
            true => Err(self.fault(Problem::TooManyPieces, self.at)),
            false => Ok(()),
        }
    }

    fn charge(&mut self, work: usize) -> Lexed<()> {
        match self.budget.charge(work) {
            true => Ok(()),
            false => Err(self.fault(Problem::TooMuchWork, self.at)),
        }
    }

    /// Goes back to read some text another way.
    pub(super) fn rewind(&mut self, to: usize) -> Lexed<()> {
        self.charge(4 * (self.at - to))?;
        self.at = to;
        Ok(())
    }

    pub(super) fn descend(&mut self) -> Lexed<()> {
        self.budget.depth += 1;
        match self.budget.depth > MAX_DEPTH {
            true => Err(self.fault(Problem::TooDeep, self.at)),
            false => Ok(()),
        }
    }

    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Lexed<T>) -> Lexed<T> {
        let depth = self.budget.depth;
        let result = self.descend().and_then(|()| read(self));
        self.budget.depth = depth;
        result
    }

    /// Reads text that bash parses only when it runs, so that an error in it spoils only that part.
    pub(super) fn deferred(
        &mut self,
        text: &str,
        start: usize,
        read: impl FnOnce(&mut Lexer) -> Lexed<Word>,
    ) -> Lexed<Word> {
        self.charge(text.len())?;
        let origin = Some(self.span_from(start));
        match (Lexer { origin, ..Lexer::new(text, self.budget) }).nested(|inner| read(inner)) {
            Err(fault) if !fault.problem.is_limit() => Ok(Word::unreadable(fault)),
            result => result,
        }
    }
}
