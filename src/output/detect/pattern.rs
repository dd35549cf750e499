//! A regex that is compiled on first use, and can say that it needs more text.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::OnceLock;

use regex_automata::Anchored;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;

use crate::output::text::{MAX_SECRET, OrWait, Text};
use crate::profile::output::compile;

const NEVER_GIVES_UP: &str = "with no quit bytes and no limit on cache clears, a lazy DFA cannot fail";
/// The fewest states worth saving from a search. A shorter search is cheaper to repeat.
const SHORTEST_TRAIL: usize = 16;

pub(in crate::output) struct Pattern {
    regex: Cow<'static, str>,
    compiled: OnceLock<Box<DFA>>,
}

/// One stream's working memory for one pattern, allocated at the first search.
#[derive(Default)]
pub(in crate::output) struct SearchCache(Option<Box<Search>>);

struct Search {
    cache: Cache,
    /// The DFA's state at each position from `trail_start` on, as the furthest search saw it after its last
    /// match. A later search that reaches the same state at the same position jumps to the end, so trying
    /// `.*x` at every position stays linear.
    trail: VecDeque<LazyStateID>,
    trail_start: usize,
    /// The current search's states since it last matched or joined the trail.
    steps: Vec<LazyStateID>,
}

impl SearchCache {
    /// Drops the saved states, because the text's positions have shifted.
    pub(in crate::output) fn forget_positions(&mut self) {
        if let Some(search) = &mut self.0 {
            search.trail.clear();
        }
    }
}

impl Pattern {
    /// Wraps `regex` without compiling it. It must be valid: built in and tested, or checked when the
    /// profile was loaded.
    pub(in crate::output) fn new(regex: impl Into<Cow<'static, str>>) -> Self {
        Self { regex: regex.into(), compiled: OnceLock::new() }
    }

    /// Returns the end of the longest match that starts at `at`.
    pub(super) fn longest(&self, text: Text, at: usize, cache: &mut SearchCache) -> OrWait<Option<usize>> {
        let dfa =
            self.compiled.get_or_init(|| Box::new(compile(&self.regex).expect("the regex was checked")));
        let search = cache.0.get_or_insert_with(|| {
            Box::new(Search {
                cache: dfa.create_cache(),
                trail: VecDeque::new(),
                trail_start: 0,
                steps: Vec::new(),
            })
        });
        let clears = search.cache.clear_count();
        let longest = search.longest(dfa, text, at);
        // Clearing the cache renumbers the states.
        if search.cache.clear_count() != clears {
            search.trail.clear();
        }
        longest
    }
}

impl Search {
    fn longest(&mut self, dfa: &DFA, text: Text, start: usize) -> OrWait<Option<usize>> {
        let clears = self.cache.clear_count();
        let config =
            start::Config::new().anchored(Anchored::Yes).look_behind(text.before(start).last().copied());
        let mut state = dfa.start_state(&mut self.cache, &config).expect(NEVER_GIVES_UP);
        let limit = text.bytes.len().min(start + MAX_SECRET);
        let (mut at, mut longest, mut has_joined) = (start, None, false);
        self.steps.clear();
        while at < limit {
            state = dfa.next_state(&mut self.cache, state, text.bytes[at]).expect(NEVER_GIVES_UP);
            if state.is_dead() {
                break;
            }
            // A match shows one byte late.
            if state.is_match() {
                (longest, has_joined) = (Some(at), false);
                self.steps.clear();
                at += 1;
                continue;
            }
            let trail_end = self.trail_start + self.trail.len();
            let is_on_trail = self.trail.get(at.wrapping_sub(self.trail_start)) == Some(&state);
            if is_on_trail && trail_end <= limit && self.cache.clear_count() == clears {
                (at, state, has_joined) = (trail_end, self.trail[self.trail.len() - 1], true);
                self.steps.clear();
            } else {
                self.steps.push(state);
                at += 1;
            }
        }
        self.remember(start, at, has_joined);
        if state.is_dead() || at == start + MAX_SECRET {
            return Ok(longest);
        }
        match text.end() {
            Ok(()) if dfa.next_eoi_state(&mut self.cache, state).expect(NEVER_GIVES_UP).is_match() => {
                Ok(Some(at))
            }
            Err(wait) if self.can_go_on(dfa, state) => Err(wait),
            _ => Ok(longest),
        }
    }

    /// Saves the current search's states in the trail, if they extend it or reach further.
    fn remember(&mut self, start: usize, end: usize, has_joined: bool) {
        if has_joined {
            self.trail.extend(&self.steps);
            let passed = start.saturating_sub(self.trail_start);
            self.trail.drain(..passed);
            self.trail_start += passed;
        } else if self.steps.len() >= SHORTEST_TRAIL
            && (self.trail.is_empty() || end > self.trail_start + self.trail.len())
        {
            self.trail.clear();
            self.trail.extend(&self.steps);
            self.trail_start = end - self.steps.len();
        }
    }

    /// Whether any further input could still lead to a match. The DFA dies one byte late, so without this a
    /// token and its newline would be held back.
    fn can_go_on(&mut self, dfa: &DFA, state: LazyStateID) -> bool {
        let clears = self.cache.clear_count();
        dfa.byte_classes().representatives(..).any(|unit| {
            let next = match unit.as_u8() {
                Some(byte) => dfa.next_state(&mut self.cache, state, byte),
                None => dfa.next_eoi_state(&mut self.cache, state),
            };
            !next.expect(NEVER_GIVES_UP).is_dead() || self.cache.clear_count() != clears
        })
    }
}
