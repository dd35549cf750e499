//! Reads lines from stdin, for a loop that must not block on half of one.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Stdin};
use std::os::fd::{AsFd, BorrowedFd};

use crate::stdio::Blocking;
use crate::syntax::MAX_COMMAND_BYTES;

/// The longest line of JSON. It has room for the longest command with every byte written as `\u0000`.
pub(crate) const MAX_LINE_BYTES: usize = 7 * MAX_COMMAND_BYTES;

pub(crate) struct Lines {
    stdin: Option<Stdin>,
    /// What a line has beyond this many bytes is dropped.
    longest: usize,
    whole: VecDeque<Vec<u8>>,
    partial: Vec<u8>,
}

impl Lines {
    pub(crate) fn new(longest: usize) -> Self {
        Self { stdin: Some(std::io::stdin()), longest, whole: VecDeque::new(), partial: Vec::new() }
    }

    /// The descriptor to wait on, or `None` after the end of the input.
    pub(crate) fn source(&self) -> Option<BorrowedFd<'_>> {
        self.stdin.as_ref().map(AsFd::as_fd)
    }

    /// Reads once, and waits for that if no input is there yet.
    pub(crate) fn receive(&mut self) {
        let mut bytes = [0; 16 << 10];
        let length = match self.source().map(|stdin| Blocking(stdin).read(&mut bytes)) {
            Some(Ok(length @ 1..)) => length,
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => return,
            _ => {
                self.stdin = None;
                return self
                    .whole
                    .extend(Some(std::mem::take(&mut self.partial)).filter(|last| !last.is_empty()));
            }
        };
        for piece in bytes[..length].split_inclusive(|byte| *byte == b'\n') {
            if self.partial.len() < self.longest {
                self.partial.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.whole.push_back(std::mem::take(&mut self.partial));
            }
        }
    }

    pub(crate) fn next_line(&mut self) -> Option<Vec<u8>> {
        self.whole.pop_front()
    }

    /// Drops the rest of the input.
    pub(crate) fn give_up(&mut self) {
        (self.stdin, self.whole) = (None, VecDeque::new());
    }
}
