//! The prefilter: which detectors care about the bytes at a place.
//!
//! A hashed table rather than an automaton, since it is built in microseconds and its look-ups do
//! not wait for one another.

use std::num::NonZeroU32;

/// The table is keyed by this many bytes. A hit is then confirmed on up to eight.
pub(super) const GRAM: usize = 3;
const CASE_BITS: u64 = u64::from_ne_bytes([0x20; 8]);
const SLOT_BITS: u32 = 15;
const BUCKETS: usize = 2048;
const BLOCK: usize = 64;

pub(super) struct Index {
    occupied: Box<[u8; 1 << SLOT_BITS]>,
    /// Each bucket's latest trigger.
    heads: Box<[Link; BUCKETS]>,
    triggers: Vec<Trigger>,
    /// Detectors with no fixed start.
    everywhere: Vec<usize>,
}

struct Trigger {
    start: Word,
    /// Selects the byte that must be no lower-case letter, if any.
    next_byte: u64,
    entry: u32,
    next: Link,
}

impl Trigger {
    /// An entry's triggers come one after another, so this adds it once.
    #[inline(always)]
    fn offer(&self, word: Word, entries: &mut Vec<usize>) {
        let next = (word.bits & self.next_byte).unbounded_shr(self.next_byte.trailing_zeros()) as u8;
        let fits = self.start.agrees_with(word) & !next.is_ascii_lowercase();
        if fits && entries.last() != Some(&(self.entry as usize)) {
            entries.push(self.entry as usize);
        }
    }
}

/// A trigger's number, from 1.
type Link = Option<NonZeroU32>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    Exact,
    AnyCase,
    /// In any case, and with no lower-case letter after it: `pass`, but not `passed`.
    WordEnd,
}

/// Up to eight bytes, and which of their bits count.
#[derive(Clone, Copy)]
struct Word {
    bits: u64,
    mask: u64,
}

impl Word {
    fn new(bytes: &[u8]) -> Self {
        match bytes.first_chunk() {
            Some(whole) => Self { bits: u64::from_le_bytes(*whole), mask: u64::MAX },
            None => Self {
                bits: bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
                mask: (1 << (8 * bytes.len())) - 1,
            },
        }
    }

    fn agrees_with(self, other: Self) -> bool {
        (self.bits ^ other.bits) & self.mask & other.mask == 0
    }

    fn bucket(self) -> usize {
        slot((self.bits | CASE_BITS) as u32) % BUCKETS
    }
}

/// The multiplier's low byte is zero, which drops the fourth byte.
fn slot(four_bytes: u32) -> usize {
    (four_bytes.wrapping_mul(0x9e37_7900) >> (32 - SLOT_BITS)) as usize
}

impl Index {
    pub(super) fn new() -> Self {
        Self {
            occupied: Box::new([0; _]),
            heads: Box::new([None; _]),
            triggers: Vec::with_capacity(256),
            everywhere: Vec::new(),
        }
    }

    /// Has `entry` asked wherever the text begins like `start`.
    pub(super) fn add(&mut self, start: &[u8], fit: Fit, entry: usize) {
        let Some(&[a, b, c]) = start.first_chunk::<GRAM>() else {
            return self.everywhere.push(entry);
        };
        let next_byte = if fit == Fit::WordEnd { 0xffu64.unbounded_shl(8 * start.len() as u32) } else { 0 };
        let mut start = Word::new(start);
        let mut spellings = 1;
        if fit != Fit::Exact {
            (start.mask, spellings) = (start.mask & !CASE_BITS, 1 << GRAM);
        }
        for flips in 0..spellings {
            let flipped = |byte: u8, at: u8| {
                if byte.is_ascii_alphabetic() && flips >> at & 1 == 1 { byte ^ 0x20 } else { byte }
            };
            self.occupied[slot(u32::from_le_bytes([flipped(a, 0), flipped(b, 1), flipped(c, 2), 0]))] = 1;
        }
        let head = &mut self.heads[start.bucket()];
        self.triggers.push(Trigger { start, next_byte, entry: entry as u32, next: *head });
        *head = NonZeroU32::new(self.triggers.len() as u32);
    }

    /// The first place from `at` on that may be of interest, with the detectors to ask there.
    pub(super) fn next_place(
        &self,
        bytes: &[u8],
        mut at: usize,
        memo: &mut Memo,
        entries: &mut Vec<usize>,
    ) -> Option<usize> {
        entries.clear();
        while self.everywhere.is_empty() {
            if !(memo.start..memo.end).contains(&at) {
                let Some(block) = bytes[at..].first_chunk() else { break };
                *memo = Memo { start: at, end: at + BLOCK, hits: self.hits(block) };
            }
            let mut hits = memo.hits >> (at - memo.start);
            while hits != 0 {
                let place = at + hits.trailing_zeros() as usize;
                self.add_triggered(Word::new(&bytes[place..]), entries);
                if !entries.is_empty() {
                    return Some(place);
                }
                hits &= hits - 1;
            }
            at = memo.end;
        }
        (at..bytes.len()).find(|&place| {
            self.interested(&bytes[place..], entries);
            !entries.is_empty()
        })
    }

    /// One bit for each place in a block, with no branch to mispredict.
    fn hits(&self, block: &[u8; BLOCK + GRAM]) -> u64 {
        let hit = |at: usize| {
            let four_bytes = block[at..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
            u64::from(self.occupied[slot(four_bytes)])
        };
        let sixteen = |from: usize| (from..from + 16).rev().fold(0, |hits, at| hits * 2 + hit(at)) << from;
        sixteen(0) | sixteen(16) | sixteen(32) | sixteen(48)
    }

    #[inline(always)]
    fn add_triggered(&self, word: Word, entries: &mut Vec<usize>) {
        let mut link = self.heads[word.bucket()];
        while let Some(number) = link {
            let trigger = &self.triggers[number.get() as usize - 1];
            trigger.offer(word, entries);
            link = trigger.next;
        }
    }

    /// Fills `entries` with the detectors to ask about the start of `rest`.
    pub(super) fn interested(&self, rest: &[u8], entries: &mut Vec<usize>) {
        entries.clone_from(&self.everywhere);
        let word = Word::new(rest);
        match rest.len() < GRAM {
            true => self.triggers.iter().for_each(|trigger| trigger.offer(word, entries)),
            false => self.add_triggered(word, entries),
        }
    }
}

/// The hits in the block that was looked up last, for as long as the text does not move.
#[derive(Default)]
pub(super) struct Memo {
    start: usize,
    end: usize,
    hits: u64,
}
