//! The prefilter: which detectors care about the bytes at a place.
//!
//! A hashed table rather than an automaton, since it is built in microseconds and its look-ups do
//! not wait for one another.

/// The table is keyed by this many bytes.
pub(super) const GRAM: usize = 3;
/// A hit in the table is confirmed on up to this many.
const WORD: usize = 8;
const SLOT_BITS: u32 = 15;
const BUCKETS: usize = 2048;
const BLOCK: usize = 64;

pub(super) struct Index {
    occupied: Box<[u8; 1 << SLOT_BITS]>,
    /// Each bucket's latest trigger.
    heads: Box<[u32; BUCKETS]>,
    /// The first one matches nothing, and ends every chain.
    triggers: Vec<Trigger>,
    /// Detectors with no fixed start.
    everywhere: Vec<usize>,
}

struct Trigger {
    start: Word,
    entry: u32,
    next: u32,
}

/// Up to eight bytes, without their letter case. Detectors check the exact bytes.
#[derive(Clone, Copy, PartialEq)]
struct Word {
    folded: u64,
    present: u64,
}

impl Word {
    fn new(bytes: &[u8]) -> Self {
        let (word, present) = match bytes.first_chunk() {
            Some(whole) => (u64::from_le_bytes(*whole), u64::MAX),
            None => (
                bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
                (1 << (8 * bytes.len())) - 1,
            ),
        };
        Self { folded: word | u64::from_ne_bytes([0x20; WORD]), present }
    }

    fn agrees_with(self, other: Self) -> bool {
        (self.folded ^ other.folded) & self.present & other.present == 0
    }

    fn slot(self) -> usize {
        slot(self.folded as u32)
    }
}

/// The multiplier's low byte is zero, which drops the fourth byte.
fn slot(four_bytes: u32) -> usize {
    ((four_bytes | 0x2020_2020).wrapping_mul(0x9e37_7900) >> (32 - SLOT_BITS)) as usize
}

impl Index {
    pub(super) fn new() -> Self {
        let mut triggers = Vec::with_capacity(256);
        triggers.push(Trigger { start: Word { folded: 0, present: u64::MAX }, entry: 0, next: 0 });
        Self { occupied: Box::new([0; _]), heads: Box::new([0; _]), triggers, everywhere: Vec::new() }
    }

    /// Has `entry` asked wherever the text begins like `start`.
    pub(super) fn add(&mut self, start: &[u8], entry: usize) {
        if start.len() < GRAM {
            return self.everywhere.push(entry);
        }
        let start = Word::new(start);
        self.occupied[start.slot()] = 1;
        let next = std::mem::replace(&mut self.heads[start.slot() % BUCKETS], self.triggers.len() as u32);
        self.triggers.push(Trigger { start, entry: entry as u32, next });
    }

    /// The first place from `at` on that may be of interest. The last few always are.
    pub(super) fn next_place(&self, bytes: &[u8], mut at: usize, memo: &mut Memo) -> usize {
        if !self.everywhere.is_empty() {
            return at;
        }
        loop {
            if !(memo.start..memo.end).contains(&at) {
                let Some(block) = bytes[at..].first_chunk() else { break };
                *memo = Memo { start: at, end: at + BLOCK, hits: self.hits(block) };
            }
            let mut hits = memo.hits >> (at - memo.start);
            while hits != 0 {
                let place = at + hits.trailing_zeros() as usize;
                if self.triggered(Word::new(&bytes[place..])).next().is_some() {
                    return place;
                }
                hits &= hits - 1;
            }
            at = memo.end;
        }
        let is_wanted = |rest: &[u8]| rest.len() < GRAM || self.triggered(Word::new(rest)).next().is_some();
        (at..bytes.len()).find(|&place| is_wanted(&bytes[place..])).unwrap_or(at)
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

    fn triggered(&self, word: Word) -> impl Iterator<Item = &Trigger> {
        let first = &self.triggers[self.heads[word.slot() % BUCKETS] as usize];
        let chain = std::iter::successors(Some(first), |last| {
            (last.next != 0).then(|| &self.triggers[last.next as usize])
        });
        chain.filter(move |trigger| trigger.start.agrees_with(word))
    }

    /// Fills `entries` with the detectors to ask about the start of `rest`.
    pub(super) fn interested(&self, rest: &[u8], entries: &mut Vec<usize>) {
        entries.clear();
        let (word, entry) = (Word::new(rest), |trigger: &Trigger| trigger.entry as usize);
        match rest.len() < GRAM {
            true => entries
                .extend(self.triggers.iter().filter(|trigger| trigger.start.agrees_with(word)).map(entry)),
            false => self.triggered(word).for_each(|trigger| entries.push(entry(trigger))),
        }
        entries.dedup();
        self.everywhere.iter().for_each(|&entry| entries.push(entry));
    }
}

/// The hits in the block that was looked up last, for as long as the text does not move.
#[derive(Default)]
pub(super) struct Memo {
    start: usize,
    end: usize,
    hits: u64,
}
