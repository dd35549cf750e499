//! Compiles a filter into one short BPF program, and installs it.
//!
//! The kernel takes half a microsecond to install each instruction, on every start. So the program
//! is a binary search on the call's number, which ends in the tests of that call alone.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
use libc::{c_int, c_long, sock_filter};
use nix::errno::Errno;

use super::filter::{Answer, Filter, Rule, Test};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;

/// x32 calls carry x86-64's architecture mark, and this bit in their number.
const X32_CALLS: u32 = 0x4000_0000;
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const LOAD: u32 = BPF_LD | BPF_W | BPF_ABS;
/// A jump reaches 255 instructions. An answer that is further away than this is written again.
const NEAR: usize = 128;

pub(in crate::sandbox) struct Program {
    code: Vec<sock_filter>,
    has_listener: bool,
}

impl Program {
    pub(super) fn of(filter: &Filter) -> io::Result<Self> {
        let rules_of = |call: c_long| filter.0.get(&call).map_or(&[][..], Vec::as_slice);
        let starts = [0].into_iter().chain(filter.0.keys().flat_map(|call| [*call, call + 1]));
        let mut ranges: Vec<(c_long, &[Rule])> = starts.map(|call| (call, rules_of(call))).collect();
        ranges.dedup_by_key(|(_, rules)| *rules);
        let mut writer = Writer::default();
        writer.whole(&ranges).ok_or_else(|| io::Error::other("the seccomp filter is too long"))?;
        let has_listener = filter.0.values().flatten().any(|(answer, _)| *answer == Answer::Ask);
        Ok(Self { code: writer.backwards.into_iter().rev().collect(), has_listener })
    }

    /// Returns the broker's listener, if the program asks one. Only makes a system call.
    pub(in crate::sandbox) fn install(&self) -> nix::Result<Option<OwnedFd>> {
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

/// Writes from the last instruction to the first, so that the target of each jump is known. A
/// method that branches gives `None` if a target is out of reach.
#[derive(Default)]
struct Writer {
    backwards: Vec<sock_filter>,
}

/// An instruction, by how many follow it.
#[derive(Clone, Copy)]
struct Label(usize);

impl Writer {
    fn whole(&mut self, ranges: &[(c_long, &[Rule])]) -> Option<Label> {
        let (search, missing) = (self.search(ranges)?, self.give(Answer::Missing.code()));
        self.branch(BPF_JGE, X32_CALLS, missing, search)?;
        let (native, kill) = (self.write(LOAD, NUMBER_OFFSET), self.give(libc::SECCOMP_RET_KILL_PROCESS));
        self.branch(BPF_JEQ, ARCHITECTURE, native, kill)?;
        Some(self.write(LOAD, ARCHITECTURE_OFFSET))
    }

    /// `ranges` holds the first number of each run of calls that have the same rules.
    fn search(&mut self, ranges: &[(c_long, &[Rule])]) -> Option<Label> {
        if let [(_, rules)] = ranges {
            return self.first_that_holds(rules);
        }
        let (low, high) = ranges.split_at(ranges.len() / 2);
        let (if_high, if_low) = (self.search(high)?, self.search(low)?);
        self.branch(BPF_JGE, high[0].0 as u32, if_high, if_low)
    }

    fn first_that_holds(&mut self, rules: &[Rule]) -> Option<Label> {
        let allow = self.give(Answer::Allow.code());
        rules.iter().try_rfold(allow, |otherwise, (answer, tests)| {
            let answer = self.give(answer.code());
            tests.iter().try_rfold(answer, |then, test| self.test(*test, then, otherwise))
        })
    }

    fn test(&mut self, test: Test, then: Label, otherwise: Label) -> Option<Label> {
        let (if_equal, if_not) = if test.is_equal { (then, otherwise) } else { (otherwise, then) };
        if test.value == 0 {
            self.branch(BPF_JSET, test.mask, if_not, if_equal)?;
        } else {
            self.branch(BPF_JEQ, test.value, if_equal, if_not)?;
            if test.mask != u32::MAX {
                self.write(BPF_ALU | BPF_AND, test.mask);
            }
        }
        Some(self.write(LOAD, test.offset))
    }

    fn give(&mut self, action: u32) -> Label {
        let mut near = self.backwards.iter().enumerate().rev().take(NEAR);
        match near.find(|(_, known)| (u32::from(known.code), known.k) == (BPF_RET, action)) {
            Some((place, _)) => Label(place),
            None => self.write(BPF_RET, action),
        }
    }

    fn branch(&mut self, comparison: u32, k: u32, then: Label, otherwise: Label) -> Option<Label> {
        let here = self.backwards.len();
        let distance = |Label(target)| u8::try_from(here - target - 1).ok();
        let (jt, jf) = (distance(then)?, distance(otherwise)?);
        self.backwards.push(sock_filter { code: (BPF_JMP | comparison) as u16, jt, jf, k });
        Some(Label(here))
    }

    fn write(&mut self, code: u32, k: u32) -> Label {
        self.backwards.push(sock_filter { code: code as u16, jt: 0, jf: 0, k });
        Label(self.backwards.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::super::filter::{is, is_not, masked};
    use super::*;
    use crate::profile::Tier;
    use crate::sandbox::Mode;

    /// `seccomp_data`: the number, the architecture, the instruction pointer and six arguments.
    type Call = [u32; 16];

    /// Runs the program as the kernel would.
    fn run(program: &Program, call: &Call) -> u32 {
        let (mut at, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program.code[at];
            let branch = |holds: bool| usize::from(if holds { jt } else { jf });
            at += 1;
            match u32::from(code) {
                BPF_RET => return k,
                LOAD => value = call[k as usize / 4],
                code if code == BPF_ALU | BPF_AND => value &= k,
                code if code == BPF_JMP | BPF_JEQ => at += branch(value == k),
                code if code == BPF_JMP | BPF_JGE => at += branch(value >= k),
                code if code == BPF_JMP | BPF_JSET => at += branch(value & k != 0),
                code => panic!("instruction {code:#x}"),
            }
        }
    }

    /// Tries each number, with arguments made of the values that its rules test for.
    fn assert_gives_the_strictest_answer(filter: &Filter, random: &mut fastrand::Rng) {
        let program = Program::of(filter).unwrap();
        for number in 0..500 {
            let rules = filter.0.get(&number.into()).map_or(&[][..], Vec::as_slice);
            let tests: Vec<&Test> = rules.iter().flat_map(|(_, tests)| tests).collect();
            for _ in 0..=4 * tests.len() {
                let mut call: Call = [0; _];
                (call[0], call[1]) = (number, ARCHITECTURE);
                for test in &tests {
                    let word = &mut call[test.offset as usize / 4];
                    *word = random.choice([*word, test.value, test.mask, !test.mask | test.value]).unwrap();
                }
                let holds = |it: &Test| (call[it.offset as usize / 4] & it.mask == it.value) == it.is_equal;
                let met = rules.iter().filter(|(_, tests)| tests.iter().all(holds));
                let expected = met.map(|(answer, _)| *answer).min().unwrap_or(Answer::Allow);
                assert_eq!(run(&program, &call), expected.code(), "{call:?}");
                call[0] |= X32_CALLS;
                assert_eq!(run(&program, &call), Answer::Missing.code());
                call[1] = 0x4000_0003;
                assert_eq!(run(&program, &call), libc::SECCOMP_RET_KILL_PROCESS);
            }
        }
    }

    #[test]
    fn random_rules_are_kept() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let mut filter = Filter::default();
            for _ in 0..60 {
                let answer = random.choice([Answer::Deny, Answer::Missing, Answer::Pretend, Answer::Ask]);
                let tests = [is(0, 2), is(1, 0), is_not(1, 3), masked(2, 6, 0), masked(0, 3, 2)];
                let tests = tests.into_iter().filter(|_| random.u8(..5) == 0).collect();
                filter.add(random.i64(0..100), tests, answer.unwrap());
            }
            assert_gives_the_strictest_answer(&filter, &mut random);
        }
    }

    #[test]
    fn the_rules_of_every_mode_fit_and_are_kept() {
        let mut random = fastrand::Rng::with_seed(1);
        for landlock_abi in [2, 3, 6, 9, 10] {
            for switches in 0..1 << 7 {
                let [is_full, is_brokered, wants_gate, is_read_only, lists_programs, has_seal, makes_sockets] =
                    std::array::from_fn(|bit| switches >> bit & 1 == 1);
                let tier = if is_full { Tier::Full } else { Tier::Basic };
                let mode = Mode {
                    wants_noexec: true,
                    tier,
                    landlock_abi,
                    is_brokered,
                    wants_gate,
                    is_read_only,
                    lists_programs,
                    has_seal,
                };
                assert_gives_the_strictest_answer(&super::super::rules(mode, makes_sockets), &mut random);
            }
        }
    }

    #[test]
    fn a_pointer_is_null_only_if_both_halves_are() {
        let mut filter = Filter::default();
        filter.deny_unless_null(7, 1);
        let program = Program::of(&filter).unwrap();
        for (low, high, expected) in [(0, 0, Answer::Allow), (8, 0, Answer::Deny), (0, 8, Answer::Deny)] {
            let call = [7, ARCHITECTURE, 1, 1, 1, 1, low, high, 1, 1, 1, 1, 1, 1, 1, 1];
            assert_eq!(run(&program, &call), expected.code());
        }
    }
}
