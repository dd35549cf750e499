//! Walks the text once, asks the detectors, and works out how much of it is settled.

use std::ops::Range;

use super::catalogue::Catalogue;
use super::detect::pattern::Walker;
use super::detect::private_key::{self, Line};
use super::index::Batch;
use super::text::{Read, Seen, Text, Wait};

pub(super) struct Found {
    pub(super) span: Range<usize>,
    pub(super) entry: usize,
}

pub(super) struct Scanner<'a> {
    pub(super) catalogue: &'a Catalogue,
    /// Every place before this one has been decided.
    pub(super) cursor: usize,
    /// The entry of the private key that has been read as far as the cursor.
    open_key: Option<usize>,
    memories: Vec<Memory>,
    found: Vec<Found>,
    interested: Vec<usize>,
    answers: Vec<(usize, Seen)>,
}

#[derive(Default)]
struct Memory {
    resume_at: usize,
    walker: Walker,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(catalogue: &'a Catalogue) -> Self {
        Self {
            catalogue,
            cursor: 0,
            open_key: None,
            memories: catalogue.entries.iter().map(|_| Memory::default()).collect(),
            found: Vec::new(),
            interested: Vec::new(),
            answers: Vec::new(),
        }
    }

    /// One that goes on from the same place, and leaves this one as it is.
    pub(super) fn fork(&self) -> Self {
        let found = self.found.iter().map(|found| Found { span: found.span.clone(), ..*found }).collect();
        Self { cursor: self.cursor, open_key: self.open_key, found, ..Self::new(self.catalogue) }
    }

    /// Returns the place before which no further match can start.
    pub(super) fn advance(&mut self, text: Text) -> usize {
        match self.decide(text) {
            Ok(()) => text.bytes.len(),
            Err(Wait { hold }) => self.earliest_start(text, hold),
        }
    }

    /// The matches that start before `settled`, in order.
    pub(super) fn take_before(&mut self, settled: usize) -> impl Iterator<Item = Found> {
        self.found.sort_by_key(|found| (found.span.start, found.entry));
        let count = self.found.partition_point(|found| found.span.start < settled);
        self.found.drain(..count)
    }

    /// The text has lost its first `count` bytes.
    pub(super) fn forget(&mut self, count: usize) {
        self.cursor -= count;
        for found in &mut self.found {
            found.span = found.span.start - count..found.span.end - count;
        }
        for memory in &mut self.memories {
            memory.resume_at = memory.resume_at.saturating_sub(count);
            memory.walker.forget_places();
        }
    }

    fn decide(&mut self, text: Text) -> Read<()> {
        let mut batch = Batch::new();
        loop {
            self.follow_key(text)?;
            let place =
                self.catalogue.index.next_place(text.bytes, self.cursor, &mut batch, &mut self.interested);
            self.cursor = place.unwrap_or(text.bytes.len());
            if place.is_none() {
                return Ok(());
            }
            // All answers at a place count together or not at all, since it is asked again.
            self.ask(text, self.cursor)?;
            self.cursor += 1;
            while let Some((entry, seen)) = self.answers.pop() {
                let span = match seen {
                    Seen::Nothing => continue,
                    Seen::NothingBefore(place) => {
                        self.memories[entry].resume_at = place;
                        continue;
                    }
                    Seen::Match(span) => span,
                    Seen::KeyStart(span) => {
                        (self.cursor, self.open_key) = (span.end, Some(entry));
                        span
                    }
                };
                self.memories[entry].resume_at = span.end;
                self.found.push(Found { span, entry });
            }
        }
    }

    fn follow_key(&mut self, text: Text) -> Read<()> {
        while let Some(entry) = self.open_key {
            let line = private_key::next_line(text.holding(self.cursor), self.cursor, true)?;
            if !matches!(line, Line::Body(_)) {
                self.open_key = None;
            }
            if let Line::Body(end) | Line::Last(end) = line {
                // Overlaps the part before, so that the key gets one marker.
                self.found.push(Found { span: self.cursor - 1..end, entry });
                self.cursor = end;
            }
        }
        Ok(())
    }

    /// Asks the interested detectors. If any of them waits, holds what any of them may claim.
    fn ask(&mut self, text: Text, at: usize) -> Read<()> {
        self.answers.clear();

        let mut hold = None;
        for &entry in &self.interested {
            let memory = &mut self.memories[entry];
            if at < memory.resume_at {
                continue;
            }
            match self.catalogue.entries[entry].look(text, at, &mut memory.walker) {
                Ok(Seen::Nothing) => {}
                Ok(seen) => self.answers.push((entry, seen)),
                Err(wait) => hold = Some(wait.hold.min(hold.unwrap_or(usize::MAX))),
            }
        }
        hold.map_or(Ok(()), |hold| Err(Wait { hold: hold.min(self.first_answer()) }))
    }

    fn first_answer(&self) -> usize {
        let starts = self.answers.iter().filter_map(|(_, seen)| match seen {
            Seen::Match(span) | Seen::KeyStart(span) => Some(span.start),
            _ => None,
        });
        starts.min().unwrap_or(usize::MAX)
    }

    /// A detector that waits after `Password: ` holds none of it, but another one might.
    fn earliest_start(&mut self, text: Text, mut hold: usize) -> usize {
        let mut at = self.cursor + 1;
        while at < hold {
            self.catalogue.index.interested(&text.bytes[at..], &mut self.interested);
            hold = hold.min(self.ask(text, at).map_or_else(|wait| wait.hold, |()| self.first_answer()));
            at += 1;
        }
        hold
    }
}
