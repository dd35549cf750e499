//! One stream of output: takes it in pieces, and releases what is settled.

use super::scanner::{Found, Scanner};
use super::text::{LOOK_BEHIND, Text};
use super::visible::{Aside, Sieve};
use super::{Redactor, Summary, shape};
use crate::profile::output::Mode;

/// Bounds the buffer, however much is pushed at once.
const PIECE: usize = 64 << 10;
/// Moving the buffer's contents is worth it only now and then.
const KEPT_UNMOVED: usize = 4096;

pub(crate) struct Stream<'a> {
    redactor: &'a Redactor,
    may_block: bool,
    sieve: Sieve,
    /// Visible text: a little history, then what is held back.
    text: Vec<u8>,
    aside: Aside,
    scanner: Option<Scanner<'a>>,
    /// The text before this place has been written or replaced.
    released: usize,
    /// The text's length when it was last scanned.
    scanned: usize,
    /// A pause released text that may yet turn out to start a secret.
    is_cut: bool,
    summary: Summary,
}

impl<'a> Stream<'a> {
    pub(super) fn new(redactor: &'a Redactor, sieve: Sieve, may_block: bool) -> Self {
        Self {
            redactor,
            may_block,
            sieve,
            text: Vec::new(),
            aside: Aside::default(),
            scanner: None,
            released: 0,
            scanned: 0,
            is_cut: false,
            summary: Summary::default(),
        }
    }

    /// Appends to `out` all that can no longer turn out to be part of a secret.
    pub(crate) fn push(&mut self, input: &[u8], out: &mut Vec<u8>) {
        for piece in input.chunks(PIECE) {
            self.take(piece, false, out);
        }
    }

    /// Releases what is held back as if the output ended here, for a person who waits for it. The
    /// rest of a secret that this cuts in two is still replaced, unless it `forgets` the start.
    pub(crate) fn pause(&mut self, forgets: bool, out: &mut Vec<u8>) {
        let end = self.text.len();
        if self.released < end {
            let fresh = || Scanner::new(self.redactor.catalogue());
            let mut scanner = self.scanner.as_ref().map_or_else(fresh, Scanner::fork);
            scanner.advance(Text::new(&self.text, true));
            scanner.take_before(end).for_each(|found| self.replace(found, out));
            self.is_cut = self.released < end;
        }
        self.release(end, out);
        if forgets {
            (self.text, self.aside, self.scanner) = Default::default();
            (self.released, self.scanned, self.is_cut) = (0, 0, false);
        }
    }

    /// Goes on with the secrets of a newer redactor of the same profile.
    pub(crate) fn renew(&mut self, redactor: &'a Redactor) {
        if redactor.known != self.redactor.known {
            (self.redactor, self.scanner) = (redactor, None);
        }
    }

    pub(crate) fn finish(mut self, out: &mut Vec<u8>) -> Summary {
        self.take(&[], true, out);
        self.summary
    }

    fn take(&mut self, piece: &[u8], is_last: bool, out: &mut Vec<u8>) {
        if self.summary.blocked_by.is_some() {
            return;
        }
        let arrived = self.text.len();
        self.sieve.sift(piece, is_last, &mut self.text, &mut self.aside);
        if self.text.is_empty() {
            return self.release(0, out);
        }
        if !is_last && self.is_dripping(arrived) {
            return;
        }
        let mut scanner = self.scanner.take().unwrap_or_else(|| Scanner::new(self.redactor.catalogue()));
        let settled = scanner.advance(Text::new(&self.text, is_last));
        for found in scanner.take_before(settled) {
            self.replace(found, out);
            if self.summary.blocked_by.is_some() {
                return;
            }
        }
        self.release(settled, out);
        let done = settled.min(scanner.cursor).saturating_sub(LOOK_BEHIND);
        if done > KEPT_UNMOVED {
            self.text.drain(..done);
            self.released -= done;
            self.aside.forget(done);
            scanner.forget(done);
        }
        self.scanned = self.text.len();
        self.scanner = Some(scanner);
    }

    /// A long token that arrives byte by byte is not read again from its start for each.
    fn is_dripping(&self, arrived: usize) -> bool {
        let held = self.scanned.saturating_sub(self.released);
        held > 256
            && self.text.len() - self.scanned < held / 4
            && self.text[arrived..].iter().all(|&byte| shape::is_token_byte(byte))
    }

    fn replace(&mut self, Found { span, entry }: Found, out: &mut Vec<u8>) {
        let entry = &self.redactor.catalogue().entries[entry];
        // A match that overlaps the one before widens it, under the same marker.
        if span.start >= self.released || self.is_cut && span.end > self.released {
            self.is_cut = false;
            self.release(span.start, out);
            self.redactor.marker.write(&entry.kind, entry.mode, &self.text[span.clone()], out);
            self.summary.add(&entry.kind, 1);
        }
        self.released = self.released.max(span.end);
        if self.may_block && entry.mode == Mode::Block {
            self.summary.blocked_by = Some(entry.kind.to_string());
        }
    }

    /// Writes the text up to `end`, with what was set aside back in its places.
    fn release(&mut self, end: usize, out: &mut Vec<u8>) {
        let mut copy_to = |place: usize, out: &mut Vec<u8>| {
            if place > self.released {
                out.extend_from_slice(&self.text[self.released..place]);
                self.released = place;
            }
        };
        while let Some((place, bytes)) = self.aside.take_up_to(end) {
            copy_to(place, out);
            out.extend_from_slice(bytes);
        }
        copy_to(end, out);
    }
}
