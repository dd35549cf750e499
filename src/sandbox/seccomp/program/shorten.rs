//! Makes a BPF program shorter, without changing any answer. The kernel compiles the filter at each start, in a
//! time that grows with its length.

use std::collections::HashMap;

use libc::{BPF_JA, BPF_JMP, BPF_LD, BPF_RET, sock_filter};

use super::{Code, skip};

/// The bits of an instruction's code that give its class.
const CLASS: u32 = 7;

/// Leaves out plain jumps, loads of what is loaded already, code that nothing reaches, and code that is there twice.
pub(super) fn shorten(code: &[sock_filter]) -> Code {
    let successors = successors(code);
    // It is written from the end, so a position counts back from there.
    let (mut reversed, mut positions, mut known) = (Code::new(), vec![0; code.len()], HashMap::new());
    for (at, next) in successors.iter().enumerate().rev() {
        let Some(next) = next else { continue };
        let (instruction, next) = (code[at], Vec::from_iter(next.iter().map(|next| positions[*next])));
        let key = (instruction.code, instruction.k, next.clone());
        positions[at] = *known.entry(key).or_insert_with(|| emit(&mut reversed, instruction, &next));
    }
    reversed.reverse();
    reversed
}

/// Adds an instruction that goes on at the positions in `next`, and returns its own.
fn emit(reversed: &mut Code, instruction: sock_filter, next: &[usize]) -> usize {
    // A branch skips at most 255 instructions. The other branch's jump may add one.
    let reach = if next.len() == 2 { 254 } else { 0 };
    let mut within_reach = |position: &usize| match reversed.len() - 1 - position {
        distance if distance > reach => {
            reversed.push(skip(distance));
            reversed.len() - 1
        }
        _ => *position,
    };
    let next = Vec::from_iter(next.iter().map(&mut within_reach));
    let distance =
        |branch: usize| next.get(branch).map_or(0, |position| (reversed.len() - 1 - position) as u8);
    reversed.push(sock_filter { jt: distance(0), jf: distance(1), ..instruction });
    reversed.len() - 1
}

/// For each instruction that can be reached, the instructions that do something after it.
fn successors(code: &[sock_filter]) -> Vec<Option<Vec<usize>>> {
    // The offset that the accumulator was loaded from, if that is the same on every way to an instruction.
    let mut loaded: Vec<Option<Option<u32>>> = vec![None; code.len()];
    loaded[0] = Some(None);
    let follow = |(at, instruction): (usize, &sock_filter)| {
        let (before, after) = (loaded[at]?, at + 1);
        let (held, next) = match u32::from(instruction.code) & CLASS {
            BPF_RET => (None, vec![]),
            BPF_JMP => {
                (before, vec![after + usize::from(instruction.jt), after + usize::from(instruction.jf)])
            }
            BPF_LD => (Some(instruction.k), vec![after]),
            _ => (None, vec![after]),
        };
        let next = Vec::from_iter(next.into_iter().map(|next| first_with_effect(code, next, held)));
        for next in &next {
            loaded[*next] = Some(loaded[*next].map_or(held, |other| other.filter(|_| other == held)));
        }
        Some(next)
    };
    code.iter().enumerate().map(follow).collect()
}

fn first_with_effect(code: &[sock_filter], mut at: usize, loaded: Option<u32>) -> usize {
    loop {
        match (u32::from(code[at].code), code[at].k) {
            (operation, distance) if operation == BPF_JMP | BPF_JA => at += 1 + distance as usize,
            (operation, offset) if operation & CLASS == BPF_LD && loaded == Some(offset) => at += 1,
            _ => return at,
        }
    }
}
