//! Look-ups in the tables that the build script wrote. They are read in place from the executable, so there
//! is nothing to load.

use fearless_simd::Simd;

use super::layout::{
    BRIDGE_ROWS, BUCKETS, CLASS_BLOCK, CLASS_BLOCKS, COMMON_SLOTS, Class, EARLY_BUCKETS, Hash, Key,
    NO_RANK, Pair, RANK_BITS, Rank, SmallKey, bridge, byte_pair, code_point,
};
use super::pattern::Pattern;

/// Keeps every entry within one cache line.
#[repr(align(64))]
struct Aligned<T: ?Sized>(T);

/// The entries in a file from the build script.
macro_rules! table {
    ($($name:literal),+) => {{
        const FILE: &Aligned<[u8]> =
            &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/", $($name),+)));
        FILE.0.as_chunks().0
    }};
}

/// Like `table!`, for a table whose length is part of its type.
macro_rules! array {
    ($($name:literal),+) => {
        table!($($name),+).first_chunk().unwrap()
    };
}

macro_rules! vocabulary {
    ($name:literal, $pattern:expr) => {
        Vocabulary {
            pattern: $pattern,
            common: array!($name, ".common"),
            words: PerfectTable {
                pilots: array!($name, ".words.pilots"),
                slots: table!($name, ".words"),
            },
            early: PerfectTable {
                pilots: array!($name, ".early.pilots"),
                slots: table!($name, ".early"),
            },
            late: PerfectTable {
                pilots: array!($name, ".late.pilots"),
                slots: table!($name, ".late"),
            },
            byte_pairs: array!($name, ".byte_pairs"),
            characters: array!($name, ".characters"),
            crossings: array!($name, ".crossings"),
            bridges: array!($name, ".bridges"),
        }
    };
}

#[cfg(feature = "o200k_base")]
pub(super) static O200K_BASE: Vocabulary = vocabulary!("o200k_base", Pattern::O200k);
#[cfg(feature = "cl100k_base")]
pub(super) static CL100K_BASE: Vocabulary = vocabulary!("cl100k_base", Pattern::Cl100k);

impl Class {
    #[inline(always)]
    pub(super) fn of(code_point: u32) -> Self {
        static INDEX: &[[u8; 1]; (char::MAX as usize + 1) / CLASS_BLOCK] = array!("classes.index");
        static BLOCKS: &[[u8; CLASS_BLOCK]; CLASS_BLOCKS] = array!("classes");
        let [block] = INDEX[code_point as usize / CLASS_BLOCK];
        Self(BLOCKS[usize::from(block)][code_point as usize % CLASS_BLOCK])
    }
}

#[derive(Clone, Copy)]
pub(super) struct PerfectTable<const WIDTH: usize, const N: usize> {
    pilots: &'static [[u8; 2]; N],
    slots: &'static [[u8; WIDTH]],
}

impl<const WIDTH: usize, const N: usize> PerfectTable<WIDTH, N> {
    /// The only entry that can have this hash.
    #[inline(always)]
    fn candidate(&self, hash: Hash) -> &'static [u8; WIDTH] {
        let pilot = u16::from_le_bytes(self.pilots[hash.bucket(N)]);
        &self.slots[hash.slot(pilot, self.slots.len())]
    }
}

/// Pairs of tokens, each with the token that it merges into.
pub(super) type Merges<const N: usize> = PerfectTable<8, N>;

impl<const N: usize> Merges<N> {
    /// `NO_RANK` if the pair is not here.
    #[inline(always)]
    pub(super) fn get(&self, left: Rank, right: Rank) -> Rank {
        let pair = Pair::new(left, right);
        let entry = u64::from_le_bytes(*self.candidate(pair.hash()));
        // Any other pair leaves bits above the rank.
        (entry ^ pair.0 << RANK_BITS).min(NO_RANK.into()) as Rank
    }

    /// Starts to fetch what `get` will read.
    #[inline(always)]
    pub(super) fn prefetch<S: Simd>(&self, simd: S, left: Rank, right: Rank) {
        prefetch(simd, &self.candidate(Pair::new(left, right).hash())[0]);
    }
}

/// A look-up in the table of words, whose entry may still be on its way from memory.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    key: [u8; 16],
    entry: &'static [u8; 16],
}

impl Probe {
    pub(super) const EMPTY: Self = Self { key: [0; 16], entry: &[u8::MAX; 16] };

    #[inline(always)]
    pub(super) fn is_token(&self) -> bool {
        self.key == *self.entry
    }
}

/// Starts to fetch `entry` into the cache. Stable Rust has this hint for x86 only.
#[inline(always)]
fn prefetch<S: Simd>(simd: S, entry: &u8) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = simd.level().as_sse2() {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn hint(_sse2: Sse2, entry: &u8) {
                _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(entry).cast());
            }
        );
        hint(sse2, entry);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (simd, entry);
}

/// One encoding's tokens. A hot loop takes a copy, whose addresses can stay in registers.
#[derive(Clone, Copy)]
pub(super) struct Vocabulary {
    pub(super) pattern: Pattern,
    common: &'static [[u8; 8]; COMMON_SLOTS],
    words: PerfectTable<16, BUCKETS>,
    pub(super) early: Merges<EARLY_BUCKETS>,
    pub(super) late: Merges<BUCKETS>,
    byte_pairs: &'static [[u8; 4]; 1 << 16],
    characters: &'static [[u8; 4]; 1 << 16],
    crossings: &'static [[u8; 4]; 1 << 16],
    bridges: &'static [[u8; 8]; BRIDGE_ROWS],
}

impl Vocabulary {
    /// True for most of the short tokens that are often used, and for nothing but tokens.
    #[inline(always)]
    pub(super) fn is_common(&self, key: SmallKey) -> bool {
        u64::from_le_bytes(self.common[key.slot()]) == key.0
    }

    /// Starts to look for a token of up to 15 bytes.
    #[inline(always)]
    pub(super) fn probe<S: Simd>(&self, simd: S, key: Key) -> Probe {
        let entry = self.words.candidate(key.hash());
        prefetch(simd, &entry[0]);
        Probe { key: key.0.to_le_bytes(), entry }
    }

    /// The token that two tokens merge into, or `NO_RANK`.
    pub(super) fn merge(&self, left: Rank, right: Rank) -> Rank {
        match self.early.get(left, right) {
            NO_RANK => self.late.get(left, right),
            rank => rank,
        }
    }

    /// The same as `merge`, and quicker, for tokens of one byte.
    #[inline(always)]
    pub(super) fn merge_bytes(&self, left: u8, right: u8) -> Rank {
        Rank::from_le_bytes(self.byte_pairs[byte_pair(left, right)])
    }

    /// The token that is this three-byte character, or `NO_RANK`.
    #[inline(always)]
    pub(super) fn character(&self, utf8: [u8; 3]) -> Rank {
        Rank::from_le_bytes(self.characters[usize::from(code_point(utf8) as u16)])
    }

    /// The rank of the first merge that can join part of a character to its neighbour, where two
    /// characters meet with these bytes.
    #[inline(always)]
    pub(super) fn first_crossing(&self, left: u8, right: u8) -> Rank {
        Rank::from_le_bytes(self.crossings[byte_pair(left, right)])
    }

    /// False only if no token reaches across the start of a three-byte character, given the two
    /// bytes before it and its own.
    #[inline(always)]
    pub(super) fn may_bridge(&self, around: [u8; 5]) -> bool {
        let (row, bit) = bridge(around);
        u64::from_le_bytes(self.bridges[row]) >> bit & 1 == 1
    }
}
