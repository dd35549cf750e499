//! The prefilter: which detectors care about the three bytes at a place.
//!
//! A hashed table rather than an automaton, since it is built in microseconds and its look-ups do
//! not wait for one another.

pub(super) const GRAM: usize = 3;
const SLOT_BITS: u32 = 15;
const BUCKETS: usize = 512;
const BLOCK: usize = 16;

pub(super) struct Index {
    occupied: Box<[u8; 1 << SLOT_BITS]>,
    /// Each bucket's latest trigger.
    heads: Vec<Option<u32>>,
    triggers: Vec<Trigger>,
    /// Detectors with no fixed start.
    everywhere: Vec<usize>,
}

struct Trigger {
    gram: u32,
    entry: u32,
    next: Option<u32>,
}

/// Drops the fourth byte and the letter case. Detectors check the exact bytes.
fn fold(four: [u8; 4]) -> u32 {
    u32::from_le_bytes(four) | 0xff20_2020
}

fn gram(bytes: &[u8]) -> u32 {
    let byte = |at| bytes.get(at).copied().unwrap_or(0);
    fold([byte(0), byte(1), byte(2), 0])
}

fn slot(gram: u32) -> usize {
    (gram.wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
}

impl Index {
    pub(super) fn new() -> Self {
        Self {
            occupied: Box::new([0; 1 << SLOT_BITS]),
            heads: vec![None; BUCKETS],
            triggers: Vec::with_capacity(256),
            everywhere: Vec::new(),
        }
    }

    /// Has `entry` asked wherever the text begins like `start`.
    pub(super) fn add(&mut self, start: &[u8], entry: usize) {
        if start.len() < GRAM {
            return self.everywhere.push(entry);
        }
        let (gram, entry) = (gram(start), entry as u32);
        let head = &mut self.heads[slot(gram) % BUCKETS];
        if head.map(|at| &self.triggers[at as usize]).is_some_and(|t| (t.gram, t.entry) == (gram, entry)) {
            return;
        }
        self.occupied[slot(gram)] = 1;
        let next = head.replace(self.triggers.len() as u32);
        self.triggers.push(Trigger { gram, entry, next });
    }

    /// The first place from `at` on that may be of interest. The last few always are.
    pub(super) fn next_place(&self, bytes: &[u8], mut at: usize) -> usize {
        if !self.everywhere.is_empty() {
            return at;
        }
        while let Some(block) = bytes[at..].first_chunk::<{ BLOCK + GRAM }>() {
            let mut hits = 0u32;
            for i in (0..BLOCK).rev() {
                let gram = fold([block[i], block[i + 1], block[i + 2], block[i + 3]]);
                hits = hits * 2 + u32::from(self.occupied[slot(gram)]);
            }
            if hits != 0 {
                return at + hits.trailing_zeros() as usize;
            }
            at += BLOCK;
        }
        at
    }

    /// Fills `entries` with the detectors to ask about the start of `rest`.
    pub(super) fn interested(&self, rest: &[u8], entries: &mut Vec<usize>) {
        entries.clone_from(&self.everywhere);
        let gram = gram(rest);
        if rest.len() < GRAM {
            let arrived = (1 << (8 * rest.len())) - 1;
            let begun = self.triggers.iter().filter(|trigger| (trigger.gram ^ gram) & arrived == 0);
            return entries.extend(begun.map(|trigger| trigger.entry as usize));
        }
        let mut next = self.heads[slot(gram) % BUCKETS];
        while let Some(trigger) = next.map(|at| &self.triggers[at as usize]) {
            if trigger.gram == gram {
                entries.push(trigger.entry as usize);
            }
            next = trigger.next;
        }
    }
}
