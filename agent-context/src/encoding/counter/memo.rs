//! Remembers the counts of pieces that had to be merged, in bounded memory.

use foldhash::HashMap;

use super::layout::Key;

const SHORT_SLOTS: usize = 1 << 14;

/// The most bytes of long pieces that are kept.
const LONG_BYTES: usize = 256 * 1024;

/// A key leaves its last byte free for the count.
const COUNT_SHIFT: usize = 8 * Key::MAX_LEN;

pub(super) struct Memo {
    /// Each slot has one key and its count. A newer entry replaces an older one.
    short: Vec<u128>,
    /// Pieces too long for a key; emptied when full.
    long: HashMap<Box<[u8]>, usize>,
    long_bytes: usize,
}

impl Memo {
    pub(super) fn new() -> Self {
        Self { short: vec![0; SHORT_SLOTS], long: HashMap::default(), long_bytes: 0 }
    }

    /// The count, or zero if it is not known.
    #[inline(always)]
    pub(super) fn short(&self, key: Key) -> usize {
        let difference = self.short[slot(key)] ^ key.0;
        // An empty slot matches the key of a piece that is too long, but its count is zero.
        let found = difference << 8 == 0;
        std::hint::select_unpredictable(found, (difference >> COUNT_SHIFT) as usize, 0)
    }

    #[inline(always)]
    pub(super) fn insert_short(&mut self, key: Key, tokens: usize) {
        self.short[slot(key)] = key.0 | (tokens as u128) << COUNT_SHIFT;
    }

    pub(super) fn long(&self, piece: &[u8]) -> Option<usize> {
        self.long.get(piece).copied()
    }

    pub(super) fn insert_long(&mut self, piece: &[u8], tokens: usize) {
        if self.long_bytes + piece.len() > LONG_BYTES {
            self.long.clear();
            self.long_bytes = 0;
        }
        self.long_bytes += piece.len();
        self.long.insert(piece.into(), tokens);
    }
}

#[inline(always)]
fn slot(key: Key) -> usize {
    key.hash().bucket(SHORT_SLOTS)
}
