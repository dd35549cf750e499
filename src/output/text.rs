//! Reading ahead in text whose end may not have arrived.
//!
//! A detector reads ahead only through `Text`, so it either gives the answer that it would give
//! for the whole input, or waits. That is why splitting the input cannot change the output.

use std::ops::Range;

/// No detector looks further back than this.
pub(super) const LOOK_BEHIND: usize = 128;
/// The longest token or value that is recognised, and so held back.
pub(super) const LONGEST_SECRET: usize = 8192;

/// The answer depends on bytes still to come. No secret found then will start before `hold`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) hold: usize,
}

pub(super) type Read<T> = Result<T, Wait>;

/// What a detector saw at one place.
pub(super) enum Seen {
    Nothing,
    /// Nothing, and the detector need not be asked before this place: keeps the work linear.
    NothingBefore(usize),
    Match(Range<usize>),
    /// A private key up to the end of its first line.
    KeyStart(Range<usize>),
}

impl Seen {
    /// The verdict on a value that was read to its end.
    pub(super) fn judged(value: Range<usize>, is_secret: bool) -> Self {
        match is_secret {
            true => Self::Match(value),
            false if value.len() > 256 => Self::NothingBefore(value.end - 64),
            false => Self::Nothing,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub(super) bytes: &'a [u8],
    is_whole: bool,
    hold: usize,
}

impl<'a> Text<'a> {
    pub(super) fn new(bytes: &'a [u8], is_whole: bool) -> Self {
        Self { bytes, is_whole, hold: bytes.len() }
    }

    /// The same text, for a reader who is now inside what may be a secret.
    pub(super) fn holding(self, from: usize) -> Self {
        Self { hold: self.hold.min(from), ..self }
    }

    /// For a reader who has run out of bytes: succeeds if there are no more to come.
    pub(super) fn end(self) -> Read<()> {
        if self.is_whole { Ok(()) } else { Err(Wait { hold: self.hold }) }
    }

    pub(super) fn get(self, at: usize) -> Read<Option<u8>> {
        match self.bytes.get(at) {
            Some(&byte) => Ok(Some(byte)),
            None => self.end().map(|()| None),
        }
    }

    pub(super) fn is(self, at: usize, wanted: impl Fn(u8) -> bool) -> Read<bool> {
        Ok(self.get(at)?.is_some_and(wanted))
    }

    /// The end of the run of at most `limit` wanted bytes.
    pub(super) fn run(self, from: usize, limit: usize, wanted: impl Fn(u8) -> bool) -> Read<usize> {
        let mut at = from;
        while at - from < limit && self.is(at, &wanted)? {
            at += 1;
        }
        Ok(at)
    }

    pub(super) fn has(self, at: usize, literal: &[u8]) -> Read<bool> {
        self.compare(at, literal, u8::eq)
    }

    pub(super) fn has_in_any_case(self, at: usize, literal: &[u8]) -> Read<bool> {
        self.compare(at, literal, u8::eq_ignore_ascii_case)
    }

    fn compare(self, at: usize, literal: &[u8], same: impl Fn(&u8, &u8) -> bool) -> Read<bool> {
        for (offset, wanted) in literal.iter().enumerate() {
            if !self.is(at + offset, |byte| same(&byte, wanted))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn before(self, at: usize) -> &'a [u8] {
        &self.bytes[at.saturating_sub(LOOK_BEHIND)..at]
    }

    /// Whether a word starts here. The escapes `\n`, `%3D` and `\u003d` end the word before.
    pub(super) fn starts_word(self, at: usize) -> bool {
        match self.before(at) {
            [.., b'\\', b'n' | b'r' | b't'] | [.., b'\\', b'u', b'0', b'0', _, _] => true,
            [.., b'%', b'0' | b'2' | b'3', low] if low.is_ascii_hexdigit() => true,
            [.., last] => !last.is_ascii_alphanumeric(),
            [] => true,
        }
    }
}
