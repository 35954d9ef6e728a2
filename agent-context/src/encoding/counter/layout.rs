//! The layout of the tables, shared by the build script that writes them and the code that reads
//! them.

/// A token's number. Tokens merge in order of rank, and a single byte's rank is its value.
pub(crate) type Rank = u32;

/// The bits in a rank.
pub(crate) const RANK_BITS: u32 = 18;

/// The rank of a pair that does not merge.
pub(crate) const NO_RANK: Rank = (1 << RANK_BITS) - 1;

/// The number of buckets in a perfect hash table of most of a vocabulary.
pub(crate) const BUCKETS: usize = 1 << 15;

/// The merges of lower rank than this have a table of their own, small enough to stay in cache.
pub(crate) const EARLY_RANKS: Rank = 1 << 14;

/// The number of buckets in that table.
pub(crate) const EARLY_BUCKETS: usize = EARLY_RANKS as usize / 4;

/// The number of slots in the table of common tokens.
pub(crate) const COMMON_SLOTS: usize = 1 << 14;

/// The number of 64-bit rows in a bridge filter.
pub(crate) const BRIDGE_ROWS: usize = 1 << 13;

/// The number of code points in a block of the class table.
pub(crate) const CLASS_BLOCK: usize = 128;

/// The number of blocks in the class table: all that a byte of its index can name.
pub(crate) const CLASS_BLOCKS: usize = 256;

const MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93];

/// Up to 15 bytes of UTF-8, inverted and padded with zeros.
///
/// UTF-8 never holds 0xFF, so the padding also tells the length.
#[derive(Clone, Copy)]
pub(crate) struct Key(pub(crate) u128);

impl Key {
    pub(crate) const MAX_LEN: usize = 15;

    /// The key of the first `len` bytes. All that are too long share the key zero.
    #[inline(always)]
    pub(crate) fn new(bytes: [u8; 16], len: u8) -> Self {
        static MASKS: [[u8; 16]; 256] = masks(Key::MAX_LEN);
        let mask = MASKS[usize::from(len)];
        Self(!u128::from_le_bytes(bytes) & u128::from_le_bytes(mask))
    }

    #[inline(always)]
    pub(crate) fn hash(self) -> Hash {
        let (low, high) = (self.0 as u64, (self.0 >> 64) as u64);
        Hash::fold(low ^ MULTIPLIERS[0], high ^ MULTIPLIERS[1])
    }
}

/// A shorter `Key`, for up to eight bytes.
#[derive(Clone, Copy)]
pub(crate) struct SmallKey(pub(crate) u64);

impl SmallKey {
    pub(crate) const MAX_LEN: usize = 8;

    #[inline(always)]
    pub(crate) fn new(bytes: [u8; 8], len: u8) -> Self {
        static MASKS: [[u8; 8]; 256] = masks(SmallKey::MAX_LEN);
        Self(!u64::from_le_bytes(bytes) & u64::from_le_bytes(MASKS[usize::from(len)]))
    }

    /// Its place in the table of common tokens.
    #[inline(always)]
    pub(crate) fn slot(self) -> usize {
        (self.0.wrapping_mul(MULTIPLIERS[0]) >> (64 - COMMON_SLOTS.ilog2())) as usize
    }
}

/// For each length up to `max_len`, a mask of that many bytes. The others are empty.
const fn masks<const WIDTH: usize, const N: usize>(max_len: usize) -> [[u8; WIDTH]; N] {
    let mut masks = [[0; WIDTH]; N];
    let mut len = 0;
    while len < max_len {
        masks[len + 1] = masks[len];
        masks[len + 1][len] = u8::MAX;
        len += 1;
    }
    masks
}

/// Two tokens side by side.
#[derive(Clone, Copy)]
pub(crate) struct Pair(pub(crate) u64);

impl Pair {
    #[inline(always)]
    pub(crate) fn new(left: Rank, right: Rank) -> Self {
        Self(u64::from(left) << RANK_BITS | u64::from(right))
    }

    #[inline(always)]
    pub(crate) fn hash(self) -> Hash {
        Hash::fold(self.0 ^ MULTIPLIERS[0], MULTIPLIERS[1])
    }
}

/// Where an entry lies in a perfect hash table: each bucket has a pilot, chosen so that no two
/// entries share a slot.
#[derive(Clone, Copy)]
pub(crate) struct Hash(u64);

impl Hash {
    #[inline(always)]
    fn fold(a: u64, b: u64) -> Self {
        let product = u128::from(a) * u128::from(b);
        Self(product as u64 ^ (product >> 64) as u64)
    }

    #[inline(always)]
    pub(crate) fn bucket(self, buckets: usize) -> usize {
        (self.0 >> (64 - buckets.ilog2())) as usize
    }

    #[inline(always)]
    pub(crate) fn slot(self, pilot: u16, slots: usize) -> usize {
        let mixed = (self.0 as u32).wrapping_mul(u32::from(pilot));
        ((u64::from(mixed) * slots as u64) >> 32) as usize
    }
}

/// The place of two bytes in a table of all such pairs.
#[inline(always)]
pub(crate) fn byte_pair(left: u8, right: u8) -> usize {
    u16::from_le_bytes([left, right]).into()
}

/// The row and bit of the bridge filter for the two bytes before a position and the three after.
///
/// The outer bytes only choose the bit, so a token that lacks them sets a whole row.
#[inline(always)]
pub(crate) fn bridge([first, a, b, c, last]: [u8; 5]) -> (usize, u32) {
    let inner = u32::from_le_bytes([a, b, c, 0]);
    let row = inner.wrapping_mul(0x9e37_79b1) >> (32 - BRIDGE_ROWS.ilog2());
    (row as usize, (u32::from(first) * 11 + u32::from(last)) % 64)
}

/// What the splitting patterns ask about a character. Each constant is a set of characters.
#[derive(Clone, Copy)]
pub(crate) struct Class(pub(crate) u8);

impl Class {
    /// Upper and title case letters.
    pub(crate) const UPPER: Self = Self(1);
    pub(crate) const LOWER: Self = Self(1 << 1);
    /// Letters with no case, such as Chinese ones.
    pub(crate) const CASELESS: Self = Self(1 << 2);
    /// Combining marks.
    pub(crate) const MARK: Self = Self(1 << 3);
    pub(crate) const NUMBER: Self = Self(1 << 4);
    /// Carriage return and line feed.
    pub(crate) const NEWLINE: Self = Self(1 << 5);
    /// All other white space.
    pub(crate) const BLANK: Self = Self(1 << 6);
    /// Everything else.
    pub(crate) const SYMBOL: Self = Self(1 << 7);
}

/// Decodes one character of two or more bytes.
#[inline(always)]
pub(crate) fn code_point<const N: usize>(utf8: [u8; N]) -> u32 {
    let first = u32::from(utf8[0] & 0x7f >> N);
    (utf8[1..].iter()).fold(first, |bits, &byte| bits << 6 | u32::from(byte & 0x3f))
}
