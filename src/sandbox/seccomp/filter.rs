//! The types that the rules are written in, and their translation into seccompiler's.

use std::collections::BTreeMap;

use libc::{c_int, c_long};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BackendError, SeccompCondition, SeccompRule};

/// What the kernel does with a call that meets a rule. If it meets several, the first in this list wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    /// Fails with `EPERM`.
    Deny,
    /// Fails with `ENOSYS`, as if the kernel lacked the call.
    Missing,
    /// Reports success, with nothing done.
    Pretend,
    /// Holds the call until the broker answers.
    Ask,
}

/// A condition on one argument of a call, counted from 0.
///
/// The kernel reads only the low half of an `int`, so only `NotNull` looks at the high half.
#[derive(Clone, Copy)]
pub(super) enum Test {
    Masked { argument: u8, mask: c_int, value: c_int },
    IsNot { argument: u8, value: c_int },
    AnyBit { argument: u8, bits: c_int },
    NotNull { argument: u8 },
}

pub(super) fn masked(argument: u8, mask: c_int, value: c_int) -> Test {
    Test::Masked { argument, mask, value }
}

pub(super) fn is(argument: u8, value: c_int) -> Test {
    masked(argument, !0, value)
}

pub(super) fn is_not(argument: u8, value: c_int) -> Test {
    Test::IsNot { argument, value }
}

pub(super) fn all_bits(argument: u8, bits: c_int) -> Test {
    masked(argument, bits, bits)
}

pub(super) fn any_bit(argument: u8, bits: c_int) -> Test {
    Test::AnyBit { argument, bits }
}

impl Test {
    /// The conditions of which any one meets this test. seccompiler has no "any bit", so that takes one per bit.
    fn alternatives(self) -> Result<Vec<SeccompCondition>, BackendError> {
        let wide = |value: c_int| u64::from(value.cast_unsigned());
        let condition = match self {
            Self::Masked { argument, mask: -1, value } => {
                SeccompCondition::new(argument, Dword, Eq, wide(value))
            }
            Self::Masked { argument, mask, value } => {
                SeccompCondition::new(argument, Dword, MaskedEq(wide(mask)), wide(value))
            }
            Self::IsNot { argument, value } => SeccompCondition::new(argument, Dword, Ne, wide(value)),
            Self::NotNull { argument } => SeccompCondition::new(argument, Qword, Ne, 0),
            Self::AnyBit { argument, bits } => {
                let each = (0..c_int::BITS).map(|place| 1 << place).filter(|bit| wide(bits) & bit != 0);
                return each.map(|bit| SeccompCondition::new(argument, Dword, MaskedEq(bit), bit)).collect();
            }
        };
        Ok(vec![condition?])
    }
}

/// The answer to a call that meets all of the tests.
pub(super) type Rule = (Action, Vec<Test>);

/// The rules of one mode, by call. A call that meets none of its rules is allowed.
#[derive(Default)]
pub(super) struct Filter(pub(super) BTreeMap<c_long, Vec<Rule>>);

impl Filter {
    pub(super) fn always(&mut self, calls: &[c_long], answer: Action) {
        calls.iter().for_each(|call| self.add(*call, Vec::new(), answer));
    }

    pub(super) fn if_any_bit(&mut self, call: c_long, argument: u8, bits: c_int, answer: Action) {
        self.add(call, vec![any_bit(argument, bits)], answer);
    }

    pub(super) fn deny_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.add(call, all.into(), Action::Deny);
    }

    pub(super) fn ask_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.add(call, all.into(), Action::Ask);
    }

    pub(super) fn pretend_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.add(call, all.into(), Action::Pretend);
    }

    pub(super) fn deny_unless_null(&mut self, call: c_long, argument: u8) {
        self.deny_if(call, [Test::NotNull { argument }]);
    }

    pub(super) fn add(&mut self, call: c_long, all: Vec<Test>, answer: Action) {
        self.0.entry(call).or_default().push((answer, all));
    }
}

/// Translates the rules of one call that give `answer`. To seccompiler, an empty list means "always".
pub(super) fn translate(rules: &[Rule], answer: Action) -> Result<Vec<SeccompRule>, BackendError> {
    let mut translated = Vec::new();
    for (_, tests) in rules.iter().filter(|(given, _)| *given == answer) {
        if tests.is_empty() {
            return Ok(Vec::new());
        }
        for conditions in combinations(tests)? {
            translated.push(SeccompRule::new(conditions)?);
        }
    }
    Ok(translated)
}

/// Every way to pick one alternative from each test.
fn combinations(tests: &[Test]) -> Result<Vec<Vec<SeccompCondition>>, BackendError> {
    let Some((last, others)) = tests.split_last() else { return Ok(vec![Vec::new()]) };
    let (starts, ends) = (combinations(others)?, last.alternatives()?);
    Ok(starts.iter().flat_map(|start| ends.chunks(1).map(move |end| [start, end].concat())).collect())
}
