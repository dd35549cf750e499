//! Compiles a filter into one BPF program with seccompiler, and installs it.
//!
//! seccompiler compiles every rule, and the check of the architecture. This file adds what it cannot express:
//!
//! - The refusal of x32 calls, whose numbers would match no rule.
//! - More than one answer. Each answer's rules are compiled separately, and the programs are joined.
//! - The notify action, which holds a call for the broker, and the listener that the broker reads.
//! - A binary search on the call's number. seccompiler compares it with each call in turn, and the kernel
//!   runs a new filter for every number to learn which are always allowed. That would add a quarter to each start.
//!
//! `shorten` then takes out what the joined programs repeat.

mod shorten;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_JA, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, c_long, sock_filter};
use libc::{ENOSYS, EPERM, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_TRACE, SECCOMP_RET_USER_NOTIF};
use nix::errno::Errno;
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

use super::filter::{Action, Filter, Rule, translate};

/// x32 calls carry x86-64's architecture mark, and this bit in their number.
const X32_CALLS: u32 = 0x4000_0000;
/// The search ends at a group of at most this many calls, which seccompiler's code tells apart.
const GROUP_SIZE: usize = 6;

/// The instructions with which each of seccompiler's programs starts. Once is enough.
const ARCHITECTURE_CHECK: usize = 3;

const LOAD_CALL_NUMBER: sock_filter = statement(BPF_LD | BPF_W | BPF_ABS, 0);
const ALLOW: sock_filter = statement(BPF_RET, SECCOMP_RET_ALLOW);
const NOTIFY: sock_filter = statement(BPF_RET, SECCOMP_RET_USER_NOTIF);
const FAIL_AS_MISSING: sock_filter = statement(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS as u32);

type Code = Vec<sock_filter>;

/// A compiled filter, ready to be installed after the fork.
pub(crate) struct Program {
    code: Code,
    has_listener: bool,
}

impl Program {
    pub(super) fn of(filter: &Filter) -> io::Result<Self> {
        let has_listener = filter.0.values().flatten().any(|(answer, _)| *answer == Action::Ask);
        Ok(Self { code: compile(filter).map_err(io::Error::other)?, has_listener })
    }

    /// Returns the broker's listener, if the program asks one. Only makes a system call.
    pub(crate) fn install(&self) -> nix::Result<Option<OwnedFd>> {
        // Once the broker has a call, a signal must not make the command repeat it.
        let listening = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let flags = if self.has_listener { listening } else { 0 };
        let program = libc::sock_fprog { len: self.code.len() as u16, filter: self.code.as_ptr().cast_mut() };
        // SAFETY: `program` gives the address and length of our instructions, which the kernel only reads.
        let answer = unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
        };
        let listener = Errno::result(answer)? as c_int;
        // SAFETY: with the listener flag, the call returns a new descriptor that nothing else owns.
        Ok(self.has_listener.then(|| unsafe { OwnedFd::from_raw_fd(listener) }))
    }
}

fn compile(filter: &Filter) -> Result<Code, BackendError> {
    // With no rules, seccompiler's program only kills a caller of another architecture.
    let mut code = compile_answer(BTreeMap::new(), Action::Deny)?;
    code.extend([LOAD_CALL_NUMBER, skip_next_if_below(X32_CALLS), FAIL_AS_MISSING]);
    code.extend(search(&Vec::from_iter(&filter.0))?);
    Ok(shorten::shorten(&code))
}

/// Code that answers any call, given its number in the accumulator. `calls` is sorted by number.
fn search(calls: &[(&c_long, &Vec<Rule>)]) -> Result<Code, BackendError> {
    if calls.len() <= GROUP_SIZE {
        return compile_group(calls);
    }
    let (low, high) = calls.split_at(calls.len() / 2);
    let (if_low, if_high) = (search(low)?, search(high)?);
    Ok([vec![skip_next_if_below(*high[0].0 as u32), skip(if_low.len())], if_low, if_high].concat())
}

/// Code that tries the rules of a few calls, strictest answer first, and allows a call that meets none.
fn compile_group(calls: &[(&c_long, &Vec<Rule>)]) -> Result<Code, BackendError> {
    let mut by_answer: BTreeMap<Action, BTreeMap<_, _>> = BTreeMap::new();
    for (call, rules) in calls {
        for answer in BTreeSet::from_iter(rules.iter().map(|(answer, _)| *answer)) {
            by_answer.entry(answer).or_default().insert(**call, translate(rules, answer)?);
        }
    }
    // Most numbers lie between two groups, and need not be compared with each call.
    let end = calls.last().map_or(0, |(call, _)| **call as u32 + 1);
    let mut code = vec![skip_next_if_below(end), ALLOW];
    for (answer, rules) in by_answer {
        code.extend(&compile_answer(rules, answer)?[ARCHITECTURE_CHECK..]);
    }
    code.push(ALLOW);
    Ok(code)
}

/// Code from seccompiler that gives `answer` to a call that meets a rule. Other calls go on to the code after it.
fn compile_answer(rules: BTreeMap<c_long, Vec<SeccompRule>>, answer: Action) -> Result<Code, BackendError> {
    let action = match answer {
        Action::Deny => SeccompAction::Errno(EPERM as u32),
        Action::Missing => SeccompAction::Errno(ENOSYS as u32),
        Action::Pretend => SeccompAction::Errno(0),
        // A placeholder, replaced below.
        Action::Ask => SeccompAction::Trace(0),
    };
    let architecture = std::env::consts::ARCH.try_into()?;
    let compiled =
        BpfProgram::try_from(SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?)?;
    let adapted = compiled.iter().enumerate().map(|(place, it)| match (u32::from(it.code), it.k) {
        (BPF_RET, SECCOMP_RET_ALLOW) => skip(compiled.len() - place - 1),
        (BPF_RET, SECCOMP_RET_TRACE) => NOTIFY,
        _ => sock_filter { code: it.code, jt: it.jt, jf: it.jf, k: it.k },
    });
    Ok(adapted.collect())
}

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn skip(instructions: usize) -> sock_filter {
    statement(BPF_JMP | BPF_JA, instructions as u32)
}

fn skip_next_if_below(number: u32) -> sock_filter {
    sock_filter { jf: 1, ..statement(BPF_JMP | BPF_JGE, number) }
}

#[cfg(test)]
mod tests;
