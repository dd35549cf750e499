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
const WORD: usize = 8;
const BLOCK: usize = 64;
const MOST_PLACES: usize = 4096;
const MOST_HITS: usize = 256;

pub(super) struct Index {
    occupied: Box<[u8; 1 << SLOT_BITS]>,
    buckets: Box<[Bucket; BUCKETS]>,
    triggers: Vec<Trigger>,
    /// Detectors with no fixed start.
    everywhere: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Bucket {
    latest: Link,
    /// The fourth and fifth bytes that its triggers accept, as `class` bits.
    followers: [u16; 2],
}

/// One of sixteen bits, the same for both cases of a letter.
fn class(byte: u8) -> u16 {
    1 << (byte & 15)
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

    /// Hashed apart from `slot`, so that the two seldom err together.
    fn bucket(self) -> usize {
        ((self.bits | CASE_BITS) as u32).wrapping_mul(0x85eb_cb00) as usize >> (32 - BUCKETS.ilog2())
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
            buckets: Box::new([Bucket { latest: None, followers: [0; 2] }; _]),
            triggers: Vec::with_capacity(256),
            everywhere: Vec::new(),
        }
    }

    /// Has `entry` asked wherever the text begins like `start`.
    pub(super) fn add(&mut self, start: &[u8], fit: Fit, entry: usize) {
        let Some(&[a, b, c]) = start.first_chunk::<GRAM>() else {
            return self.everywhere.push(entry);
        };
        let followers = [GRAM, GRAM + 1].map(|at| start.get(at).map_or(u16::MAX, |&byte| class(byte)));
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
        let bucket = &mut self.buckets[start.bucket()];
        bucket.followers = [0, 1].map(|at| bucket.followers[at] | followers[at]);
        self.triggers.push(Trigger { start, next_byte, entry: entry as u32, next: bucket.latest });
        bucket.latest = NonZeroU32::new(self.triggers.len() as u32);
    }

    /// The first place from `at` on that may be of interest, with the detectors to ask there.
    pub(super) fn next_place(
        &self,
        bytes: &[u8],
        mut at: usize,
        batch: &mut Batch,
        entries: &mut Vec<usize>,
    ) -> Option<usize> {
        entries.clear();
        while self.everywhere.is_empty() {
            while let Some(&offset) = batch.hits[..batch.count].get(batch.taken) {
                batch.taken += 1;
                let place = batch.start + usize::from(offset);
                if place >= at {
                    self.add_triggered(Word::new(&bytes[place..]), entries);
                    if !entries.is_empty() {
                        return Some(place);
                    }
                }
            }
            at = at.max(batch.end);
            if bytes.len() - at < BLOCK + WORD {
                break;
            }
            self.refill(batch, bytes, at);
        }
        (at..bytes.len()).find(|&place| {
            self.interested(&bytes[place..], entries);
            !entries.is_empty()
        })
    }

    /// Looks up many places before any is confirmed, so that no branch waits for a look-up.
    fn refill(&self, batch: &mut Batch, bytes: &[u8], start: usize) {
        let (mut offset, mut count) = (0, 0);
        while let Some(block) = bytes[start + offset..]
            .first_chunk()
            .filter(|_| offset < MOST_PLACES && count + BLOCK <= MOST_HITS)
        {
            let mut hits = self.hits(block);
            let total = count + hits.count_ones() as usize;
            // Writing a few too many is cheaper than a mispredicted end of the loop.
            loop {
                for hit in &mut batch.hits[count..count + 4] {
                    *hit = offset as u16 + hits.trailing_zeros() as u16;
                    hits &= hits.wrapping_sub(1);
                }
                count += 4;
                if hits == 0 {
                    break;
                }
            }
            (offset, count) = (offset + BLOCK, total);
        }
        // Most hits are accidents of the hash, or words such as `tokio`.
        let mut kept = 0;
        for at in 0..count {
            batch.hits[kept] = batch.hits[at];
            let place = start + usize::from(batch.hits[at]);
            let word = Word::new(&bytes[place..]);
            let ([.., fourth, fifth, _, _, _], [fourths, fifths]) =
                (word.bits.to_le_bytes(), self.buckets[word.bucket()].followers);
            kept += usize::from((fourths & class(fourth) != 0) & (fifths & class(fifth) != 0));
        }
        (batch.start, batch.end, batch.count, batch.taken) = (start, start + offset, kept, 0);
    }

    /// One bit for each place in a block, with no branch to mispredict.
    fn hits(&self, block: &[u8; BLOCK + WORD]) -> u64 {
        let hit = |at: usize| {
            let four_bytes = block[at..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
            u64::from(self.occupied[slot(four_bytes)])
        };
        let sixteen = |from: usize| (from..from + 16).rev().fold(0, |hits, at| hits * 2 + hit(at)) << from;
        sixteen(0) | sixteen(16) | sixteen(32) | sixteen(48)
    }

    #[inline(always)]
    fn add_triggered(&self, word: Word, entries: &mut Vec<usize>) {
        let mut link = self.buckets[word.bucket()].latest;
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

/// The table's hits in one stretch of a text.
pub(super) struct Batch {
    start: usize,
    end: usize,
    /// Offsets from `start`.
    hits: [u16; MOST_HITS],
    count: usize,
    taken: usize,
}

impl Batch {
    pub(super) fn new() -> Self {
        Self { start: 0, end: 0, hits: [0; _], count: 0, taken: 0 }
    }
}
