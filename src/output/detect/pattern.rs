//! A regex that is compiled on first use, and can say that it needs more text.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::OnceLock;

use regex_automata::Anchored;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;

use crate::output::text::{LONGEST_SECRET, Read, Text};
use crate::profile::output::compile;

const NEVER_GIVES_UP: &str = "with no quit bytes and no limit on cache clears, a lazy DFA cannot fail";
/// A shorter walk is cheaper to repeat than to remember.
const SHORTEST_TRAIL: usize = 16;

pub(in crate::output) struct Pattern {
    regex: Cow<'static, str>,
    compiled: OnceLock<Box<DFA>>,
}

/// One stream's working memory for one pattern.
#[derive(Default)]
pub(in crate::output) struct Walker(Option<Box<Walk>>);

struct Walk {
    cache: Cache,
    /// The states of the furthest walk after its last match, from `trail_start` on. A later walk that
    /// meets it jumps to its end, so trying `.*x` at every place stays linear.
    trail: VecDeque<LazyStateID>,
    trail_start: usize,
    /// This walk's states since it last matched or joined the trail.
    steps: Vec<LazyStateID>,
}

impl Walker {
    pub(in crate::output) fn forget_places(&mut self) {
        if let Some(walk) = &mut self.0 {
            walk.trail.clear();
        }
    }
}

impl Pattern {
    /// `regex` is built in and tested, or was checked when the profile was loaded.
    pub(in crate::output) fn new(regex: impl Into<Cow<'static, str>>) -> Self {
        Self { regex: regex.into(), compiled: OnceLock::new() }
    }

    /// The end of the longest match that starts at `at`.
    pub(super) fn longest(&self, text: Text, at: usize, walker: &mut Walker) -> Read<Option<usize>> {
        let dfa =
            self.compiled.get_or_init(|| Box::new(compile(&self.regex).expect("the regex was checked")));
        let walk = walker.0.get_or_insert_with(|| {
            Box::new(Walk {
                cache: dfa.create_cache(),
                trail: VecDeque::new(),
                trail_start: 0,
                steps: Vec::new(),
            })
        });
        let clears = walk.cache.clear_count();
        let longest = walk.longest(dfa, text, at);
        // Clearing the cache renumbers the states.
        if walk.cache.clear_count() != clears {
            walk.trail.clear();
        }
        longest
    }
}

impl Walk {
    fn longest(&mut self, dfa: &DFA, text: Text, start: usize) -> Read<Option<usize>> {
        let clears = self.cache.clear_count();
        let config =
            start::Config::new().anchored(Anchored::Yes).look_behind(text.before(start).last().copied());
        let mut state = dfa.start_state(&mut self.cache, &config).expect(NEVER_GIVES_UP);
        let limit = text.bytes.len().min(start + LONGEST_SECRET);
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
        if state.is_dead() || at == start + LONGEST_SECRET {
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

    /// After a token and its newline the automaton is not yet dead, but has nowhere to go.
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
