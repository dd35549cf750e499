//! Compiles rules into one short BPF program, and installs it.
//!
//! seccompiler compiles the comparisons of arguments. It has one action for a filter, no
//! notification, no test for any of several bits and no check for x32, so those are added here.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_int, c_long};
use nix::errno::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch, sock_filter,
};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: (TargetArch, u32) = (TargetArch::x86_64, 0xc000_003e);
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: (TargetArch, u32) = (TargetArch::aarch64, 0xc000_00b7);
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("wardsh knows the system calls of x86-64 and aarch64 only");

/// x32 calls carry x86-64's architecture mark, and this bit in their number.
const X32_CALLS: u32 = 0x4000_0000;
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

/// In order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    Deny,
    Missing,
    /// Success, with nothing done. Only for rules on arguments.
    Pretend,
    Ask,
}

impl Answer {
    fn code(self) -> u32 {
        match self {
            Self::Deny => libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            Self::Missing => libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            Self::Pretend => libc::SECCOMP_RET_ERRNO,
            Self::Ask => libc::SECCOMP_RET_USER_NOTIF,
        }
    }
}

pub(super) struct Test(u8, SeccompCmpArgLen, SeccompCmpOp, u64);

/// The kernel reads only the low half of an `int`, so the high half must not count.
fn int(argument: u8, operator: SeccompCmpOp, value: c_int) -> Test {
    Test(argument, SeccompCmpArgLen::Dword, operator, u64::from(value as u32))
}

pub(super) fn is(argument: u8, value: c_int) -> Test {
    int(argument, SeccompCmpOp::Eq, value)
}

pub(super) fn is_not(argument: u8, value: c_int) -> Test {
    int(argument, SeccompCmpOp::Ne, value)
}

pub(super) fn masked(argument: u8, mask: c_int, value: c_int) -> Test {
    int(argument, SeccompCmpOp::MaskedEq(mask as u64), value)
}

pub(super) fn all_bits(argument: u8, bits: c_int) -> Test {
    masked(argument, bits, bits)
}

#[derive(Default)]
pub(super) struct Filter(BTreeMap<Answer, Rules>);

#[derive(Default)]
struct Rules {
    always: Vec<c_long>,
    any_bit: Vec<(c_long, u8, c_int)>,
    compared: BTreeMap<c_long, Vec<Vec<Test>>>,
}

impl Filter {
    pub(super) fn always(&mut self, calls: &[c_long], answer: Answer) {
        self.0.entry(answer).or_default().always.extend(calls);
    }

    pub(super) fn if_any_bit(&mut self, call: c_long, argument: u8, bits: c_int, answer: Answer) {
        self.0.entry(answer).or_default().any_bit.push((call, argument, bits));
    }

    pub(super) fn deny_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.compare(call, all.into(), Answer::Deny);
    }

    pub(super) fn ask_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.compare(call, all.into(), Answer::Ask);
    }

    pub(super) fn pretend_if(&mut self, call: c_long, all: impl Into<Vec<Test>>) {
        self.compare(call, all.into(), Answer::Pretend);
    }

    pub(super) fn deny_unless_null(&mut self, call: c_long, pointer: u8) {
        self.deny_if(call, [Test(pointer, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)]);
    }

    fn compare(&mut self, call: c_long, all: Vec<Test>, answer: Answer) {
        self.0.entry(answer).or_default().compared.entry(call).or_default().push(all);
    }

    pub(super) fn compile(self) -> io::Result<Program> {
        let has_listener = self.0.contains_key(&Answer::Ask);
        // What holds for a call unless its arguments get an answer first.
        let mut routes: BTreeMap<c_long, Route> = BTreeMap::new();
        let mut by_arguments = Vec::new();
        for (answer, rules) in self.0 {
            let mut fallbacks = Vec::new();
            for call in rules.always {
                if *routes.entry(call).or_insert(Route::Answer(answer)) == Route::Arguments {
                    fallbacks.extend([jump(BPF_JEQ, call as u32, 0, 1), give(answer.code())]);
                }
            }
            for call in rules.any_bit.iter().map(|(call, ..)| call).chain(rules.compared.keys()) {
                routes.entry(*call).or_insert(Route::Arguments);
            }
            by_arguments.extend(fallbacks);
            for (call, argument, bits) in rules.any_bit {
                by_arguments.extend([
                    jump(BPF_JEQ, call as u32, 0, 4),
                    load(ARGUMENTS_OFFSET + 8 * u32::from(argument)),
                    jump(BPF_JSET, bits as u32, 0, 1),
                    give(answer.code()),
                    load(NUMBER_OFFSET),
                ]);
            }
            if !rules.compared.is_empty() {
                by_arguments.extend(by_comparison(rules.compared, answer).map_err(io::Error::other)?);
            }
        }
        let mut code = vec![
            load(ARCHITECTURE_OFFSET),
            jump(BPF_JEQ, ARCHITECTURE.1, 1, 0),
            give(libc::SECCOMP_RET_KILL_PROCESS),
            load(NUMBER_OFFSET),
            jump(BPF_JGE, X32_CALLS, 0, 1),
            give(Answer::Missing.code()),
        ];
        code.extend(by_number(&routes)?);
        code.extend(by_arguments);
        code.push(give(libc::SECCOMP_RET_ALLOW));
        Ok(Program { code, has_listener })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Allow,
    Answer(Answer),
    /// On to the tests that follow the search.
    Arguments,
}

/// A binary search, because the kernel runs the program for every call number as it installs it.
fn by_number(routes: &BTreeMap<c_long, Route>) -> io::Result<BpfProgram> {
    const ENDS: [Route; 5] = [
        Route::Allow,
        Route::Answer(Answer::Deny),
        Route::Answer(Answer::Missing),
        Route::Answer(Answer::Ask),
        Route::Arguments,
    ];
    /// `ranges` holds the first number of each. The ends start at `ends_at`.
    fn search(ranges: &[(c_long, Route)], ends_at: usize, code: &mut BpfProgram) -> Option<()> {
        let (low, high) = ranges.split_at(ranges.len() / 2);
        let next = code.len() + 1;
        let distance = |side: &[(c_long, Route)], if_searched: usize| match side {
            [(_, route)] => u8::try_from(ends_at + ENDS.iter().position(|end| end == route)? - next).ok(),
            _ => u8::try_from(if_searched).ok(),
        };
        code.push(jump(BPF_JGE, high[0].0 as u32, distance(high, low.len() - 1)?, distance(low, 0)?));
        [low, high].into_iter().filter(|side| side.len() > 1).try_for_each(|side| search(side, ends_at, code))
    }
    let route_of = |call: c_long| routes.get(&call).copied().unwrap_or(Route::Allow);
    let starts = [0].into_iter().chain(routes.keys().flat_map(|call| [*call, call + 1]));
    let mut ranges: Vec<(c_long, Route)> = starts.map(|call| (call, route_of(call))).collect();
    ranges.dedup_by_key(|(_, route)| *route);
    let mut code = Vec::new();
    search(&ranges, ranges.len() - 1, &mut code)
        .ok_or_else(|| io::Error::other("the seccomp filter is too long"))?;
    code.push(give(libc::SECCOMP_RET_ALLOW));
    code.extend([Answer::Deny, Answer::Missing, Answer::Ask].map(|answer| give(answer.code())));
    Ok(code)
}

/// seccompiler's program, changed to give our answer and to go on where it would allow.
fn by_comparison(
    calls: BTreeMap<c_long, Vec<Vec<Test>>>,
    answer: Answer,
) -> Result<BpfProgram, seccompiler::BackendError> {
    let condition =
        |Test(argument, width, operator, value)| SeccompCondition::new(argument, width, operator, value);
    let rule =
        |tests: Vec<Test>| SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?);
    let mut rules = BTreeMap::new();
    for (call, alternatives) in calls {
        rules.insert(call, alternatives.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trap, ARCHITECTURE.0)?;
    let mut code = BpfProgram::try_from(filter)?;
    for (to_end, instruction) in code.iter_mut().rev().enumerate() {
        if *instruction == give(libc::SECCOMP_RET_ALLOW) {
            *instruction = jump(BPF_JA, to_end as u32, 0, 0);
        } else if *instruction == give(libc::SECCOMP_RET_TRAP) {
            *instruction = give(answer.code());
        }
    }
    code.push(load(NUMBER_OFFSET));
    Ok(code)
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt, jf, k }
}

fn give(action: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: action }
}

pub(in crate::sandbox) struct Program {
    code: BpfProgram,
    has_listener: bool,
}

impl Program {
    /// Returns the broker's listener, if the program asks one. Only makes a system call.
    pub(in crate::sandbox) fn install(&self) -> nix::Result<Option<OwnedFd>> {
        // Once the broker has a call, a signal must not make the command repeat it.
        let listening = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let flags = if self.has_listener { listening } else { 0 };
        let program =
            libc::sock_fprog { len: self.code.len() as u16, filter: self.code.as_ptr().cast_mut().cast() };
        // SAFETY: seccompiler's instruction has the kernel's layout, and the kernel only reads it.
        let answer = unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
        };
        let listener = Errno::result(answer)? as c_int;
        // SAFETY: with the listener flag, the call returns a new descriptor that nothing else owns.
        Ok(self.has_listener.then(|| unsafe { OwnedFd::from_raw_fd(listener) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs the program as the kernel would, with every argument set to `argument`.
    fn answer(program: &Program, architecture: u32, number: u32, argument: u32) -> u32 {
        let (mut at, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program.code[at].clone();
            let branch = |holds: bool| usize::from(if holds { jt } else { jf });
            at += 1;
            match u32::from(code) {
                BPF_RET => return k,
                code if code == BPF_LD | BPF_W | BPF_ABS => {
                    value = [number, architecture].get(k as usize / 4).copied().unwrap_or(argument);
                }
                code if code == BPF_JMP | BPF_JA => at += k as usize,
                code if code == BPF_JMP | BPF_JEQ => at += branch(value == k),
                code if code == BPF_JMP | BPF_JGE => at += branch(value >= k),
                code if code == BPF_JMP | BPF_JSET => at += branch(value & k != 0),
                code => panic!("instruction {code:#x}"),
            }
        }
    }

    #[test]
    fn every_call_gets_its_strictest_answer() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let (mut filter, mut rules) = (Filter::default(), Vec::new());
            for _ in 0..60 {
                let (call, kind) = (random.i64(0..100), random.u8(0..4));
                let given = [Answer::Deny, Answer::Missing, Answer::Ask][random.usize(..3)];
                match kind {
                    0 => filter.if_any_bit(call, 1, 1, given),
                    1 => filter.compare(call, vec![is(2, 2)], given),
                    _ => filter.always(&[call], given),
                }
                rules.push((call as u32, kind, given));
            }
            let program = filter.compile().unwrap();
            for (number, argument) in (0..110).flat_map(|number| [0, 1, 2].map(|argument| (number, argument)))
            {
                let applies = |(call, kind, _): &&(u32, u8, Answer)| {
                    *call == number && (*kind > 1 || u32::from(*kind) + 1 == argument)
                };
                let expected = rules
                    .iter()
                    .filter(applies)
                    .map(|rule| rule.2)
                    .min()
                    .map_or(libc::SECCOMP_RET_ALLOW, Answer::code);
                assert_eq!(answer(&program, ARCHITECTURE.1, number, argument), expected, "call {number}");
                assert_eq!(
                    answer(&program, ARCHITECTURE.1, number | X32_CALLS, argument),
                    Answer::Missing.code()
                );
            }
            assert_eq!(answer(&program, 0x4000_0003, 1, 0), libc::SECCOMP_RET_KILL_PROCESS);
        }
    }
}
