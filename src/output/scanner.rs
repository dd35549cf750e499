//! Goes through the text once, tries the detectors, and works out how much of the text is settled: sure not
//! to start a match that is still to be found.

use std::ops::Range;

use std::sync::Arc;

use super::catalogue::Catalogue;
use super::detect::pattern::SearchCache;
use super::detect::private_key::{self, After, Line};
use super::index::Batch;
use super::text::{Answer, OrWait, Text, Wait};

/// A match, with its detector's index in the catalogue.
pub(super) struct Found {
    pub(super) span: Range<usize>,
    pub(super) entry: usize,
}

/// The progress of scanning one stream's text, which may still grow.
pub(super) struct Scanner {
    pub(super) catalogue: Arc<Catalogue>,
    /// The position up to which all detectors have answered.
    pub(super) cursor: usize,
    /// The private-key detector's index, while the cursor is inside a key whose end has not been found.
    open_key: Option<usize>,
    states: Vec<DetectorState>,
    found: Vec<Found>,
    candidates: Vec<usize>,
    answers: Vec<(usize, Answer)>,
}

/// What the scanner keeps for one detector between positions.
#[derive(Default)]
struct DetectorState {
    /// The detector is not tried before this position.
    resume_at: usize,
    cache: SearchCache,
}

impl Scanner {
    pub(super) fn new(catalogue: &Arc<Catalogue>) -> Self {
        Self {
            catalogue: Arc::clone(catalogue),
            cursor: 0,
            open_key: None,
            states: catalogue.entries.iter().map(|_| DetectorState::default()).collect(),
            found: Vec::new(),
            candidates: Vec::new(),
            answers: Vec::new(),
        }
    }

    /// Returns a copy that goes on from the same position, so that scanning ahead leaves this one
    /// unchanged.
    pub(super) fn fork(&self) -> Self {
        let found = self.found.iter().map(|found| Found { span: found.span.clone(), ..*found }).collect();
        Self { cursor: self.cursor, open_key: self.open_key, found, ..Self::new(&self.catalogue) }
    }

    /// Scans as far as `text` allows. Returns the position before which no further match can start.
    pub(super) fn advance(&mut self, text: Text) -> usize {
        match self.decide(text) {
            Ok(()) => text.bytes.len(),
            Err(Wait { hold }) => self.earliest_start(text, hold),
        }
    }

    /// Removes and returns the matches that start before `settled`, in order.
    pub(super) fn take_before(&mut self, settled: usize) -> impl Iterator<Item = Found> {
        self.found.sort_by_key(|found| (found.span.start, found.entry));
        let count = self.found.partition_point(|found| found.span.start < settled);
        self.found.drain(..count)
    }

    /// Shifts all positions, after the first `count` bytes of the text were dropped.
    pub(super) fn forget(&mut self, count: usize) {
        self.cursor -= count;
        for found in &mut self.found {
            found.span = found.span.start - count..found.span.end - count;
        }
        for state in &mut self.states {
            state.resume_at = state.resume_at.saturating_sub(count);
            state.cache.forget_positions();
        }
    }

    /// Moves the cursor on and collects matches, until the text ends or a detector needs more of it.
    fn decide(&mut self, text: Text) -> OrWait<()> {
        let mut batch = Batch::new();
        loop {
            self.follow_key(text)?;
            let position =
                self.catalogue.index.next_position(text.bytes, self.cursor, &mut batch, &mut self.candidates);
            self.cursor = position.unwrap_or(text.bytes.len());
            if position.is_none() {
                return Ok(());
            }
            // If one detector waits, no answer is kept, since all are asked again at this position.
            self.ask(text, self.cursor)?;
            self.cursor += 1;
            while let Some((entry, answer)) = self.answers.pop() {
                let span = match answer {
                    Answer::Nothing => continue,
                    Answer::NothingBefore(position) => {
                        self.states[entry].resume_at = position;
                        continue;
                    }
                    Answer::Match(span) => span,
                    Answer::KeyStart(span) => {
                        (self.cursor, self.open_key) = (span.end, Some(entry));
                        span
                    }
                };
                self.states[entry].resume_at = span.end;
                self.found.push(Found { span, entry });
            }
        }
    }

    /// Reads the rest of the private key that the cursor is in, if any.
    fn follow_key(&mut self, text: Text) -> OrWait<()> {
        while let Some(entry) = self.open_key {
            let line = private_key::next_line(text.holding(self.cursor), self.cursor, After::Material)?;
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

    /// Collects the answers of the candidate detectors at `at`. If one needs more text, returns a [`Wait`]
    /// that holds back all that any of them may match.
    fn ask(&mut self, text: Text, at: usize) -> OrWait<()> {
        self.answers.clear();

        let mut hold = None;
        for &entry in &self.candidates {
            let state = &mut self.states[entry];
            if at < state.resume_at {
                continue;
            }
            match self.catalogue.entries[entry].look(text, at, &mut state.cache) {
                Ok(Answer::Nothing) => {}
                Ok(answer) => self.answers.push((entry, answer)),
                Err(wait) => hold = Some(wait.hold.min(hold.unwrap_or(usize::MAX))),
            }
        }
        hold.map_or(Ok(()), |hold| Err(Wait { hold: hold.min(self.first_answer()) }))
    }

    /// The earliest start of a match among the current answers, or `usize::MAX`.
    fn first_answer(&self) -> usize {
        let starts = self.answers.iter().filter_map(|(_, answer)| match answer {
            Answer::Match(span) | Answer::KeyStart(span) => Some(span.start),
            _ => None,
        });
        starts.min().unwrap_or(usize::MAX)
    }

    /// Returns the earliest position where a match may still start, while a detector at the cursor waits
    /// and holds text back from `hold`. That detector lets a name such as `Password: ` through, but another
    /// may match inside the name, so each position up to `hold` is tried too.
    fn earliest_start(&mut self, text: Text, mut hold: usize) -> usize {
        let mut at = self.cursor + 1;
        while at < hold {
            self.catalogue.index.candidates(&text.bytes[at..], &mut self.candidates);
            hold = hold.min(self.ask(text, at).map_or_else(|wait| wait.hold, |()| self.first_answer()));
            at += 1;
        }
        hold
    }
}
