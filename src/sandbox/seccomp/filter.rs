//! Rules on system calls and their arguments.

use std::collections::BTreeMap;

use libc::{c_int, c_long};

const ARGUMENTS_OFFSET: u32 = 16;

/// In order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    Deny,
    Missing,
    /// Success, with nothing done.
    Pretend,
    Ask,
    Allow,
}

impl Answer {
    pub(super) fn code(self) -> u32 {
        match self {
            Self::Deny => libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            Self::Missing => libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            Self::Pretend => libc::SECCOMP_RET_ERRNO,
            Self::Ask => libc::SECCOMP_RET_USER_NOTIF,
            Self::Allow => libc::SECCOMP_RET_ALLOW,
        }
    }
}

/// Holds if `word & mask == value` is the same as `is_equal`, for the word at `offset` in `seccomp_data`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Test {
    pub(super) offset: u32,
    pub(super) mask: u32,
    pub(super) value: u32,
    pub(super) is_equal: bool,
}

/// The kernel reads only the low half of an `int`, so the high half must not count.
pub(super) fn masked(argument: u8, mask: c_int, value: c_int) -> Test {
    let offset = ARGUMENTS_OFFSET + 8 * u32::from(argument);
    Test { offset, mask: mask as u32, value: (value & mask) as u32, is_equal: true }
}

pub(super) fn is(argument: u8, value: c_int) -> Test {
    masked(argument, !0, value)
}

pub(super) fn is_not(argument: u8, value: c_int) -> Test {
    Test { is_equal: false, ..is(argument, value) }
}

pub(super) fn all_bits(argument: u8, bits: c_int) -> Test {
    masked(argument, bits, bits)
}

pub(super) fn any_bit(argument: u8, bits: c_int) -> Test {
    Test { is_equal: false, ..masked(argument, bits, 0) }
}

/// The answer to a call that meets all of the tests.
pub(super) type Rule = (Answer, Vec<Test>);

/// Each call's rules, strictest first.
#[derive(Default)]
pub(super) struct Filter(pub(super) BTreeMap<c_long, Vec<Rule>>);

impl Filter {
    pub(super) fn always(&mut self, calls: &[c_long], answer: Answer) {
        calls.iter().for_each(|call| self.add(*call, Vec::new(), answer));
    }

    pub(super) fn if_any_bit(&mut self, call: c_long, argument: u8, bits: c_int, answer: Answer) {
        self.add(call, vec![any_bit(argument, bits)], answer);
    }

    pub(super) fn deny_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.add(call, all.into(), Answer::Deny);
    }

    pub(super) fn ask_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.add(call, all.into(), Answer::Ask);
    }

    pub(super) fn pretend_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.add(call, all.into(), Answer::Pretend);
    }

    pub(super) fn deny_unless_null(&mut self, call: c_long, pointer: u8) {
        let low = is_not(pointer, 0);
        self.deny_if(call, [low]);
        self.deny_if(call, [Test { offset: low.offset + 4, ..low }]);
    }

    pub(super) fn add(&mut self, call: c_long, all: Vec<Test>, answer: Answer) {
        let rules = self.0.entry(call).or_default();
        rules.insert(rules.partition_point(|(other, _)| *other <= answer), (answer, all));
    }
}
