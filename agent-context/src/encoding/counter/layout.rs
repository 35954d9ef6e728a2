//! The layout of the tables, shared by the build script that writes them and the code that reads
//! them.

/// A token's number. Tokens merge in order of rank, and a single byte's rank is its value.
pub(crate) type Rank = u32;

/// The bits in a rank.
pub(crate) const RANK_BITS: u32 = 18;

/// The rank of a pair that does not merge.
pub(crate) const NO_RANK: Rank = (1 << RANK_BITS) - 1;

/// The number of buckets in a perfect hash table.
pub(crate) const BUCKETS: usize = 1 << 16;

/// A batch of text has fewer bytes than this, and so fewer spans. It is a power of two, so that a
/// remainder can stand in for a bounds check.
pub(crate) const BATCH_BYTES: usize = 4096;

/// The number of slots in the table of common tokens.
pub(crate) const COMMON_SLOTS: usize = 1 << 15;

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
    pub(crate) fn new(bytes: [u8; 16], len: usize) -> Self {
        static MASKS: [[u8; 16]; Key::MAX_LEN + 2] = masks(Key::MAX_LEN);
        let mask = MASKS[len.min(Self::MAX_LEN + 1)];
        Self(!u128::from_le_bytes(bytes) & u128::from_le_bytes(mask))
    }

    #[inline(always)]
    pub(crate) fn hash(self) -> Hash {
        let (low, high) = (self.0 as u64, (self.0 >> 64) as u64);
        Hash::fold(low ^ MULTIPLIERS[0], high ^ MULTIPLIERS[1])
    }
}

/// The same as a `Key`, for up to eight bytes.
#[derive(Clone, Copy)]
pub(crate) struct SmallKey(pub(crate) u64);

impl SmallKey {
    pub(crate) const MAX_LEN: usize = 8;

    #[inline(always)]
    pub(crate) fn new(bytes: [u8; 8], len: usize) -> Self {
        // A mask for every length in a batch saves a comparison in the hottest loop.
        static MASKS: [[u8; 8]; BATCH_BYTES] = masks(SmallKey::MAX_LEN);
        Self(!u64::from_le_bytes(bytes) & u64::from_le_bytes(MASKS[len % BATCH_BYTES]))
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
    pub(crate) fn bucket(self) -> usize {
        (self.0 >> (64 - BUCKETS.ilog2())) as usize
    }

    #[inline(always)]
    pub(crate) fn slot(self, pilot: u16, slots: usize) -> usize {
        let mixed = (self.0 as u32).wrapping_mul(u32::from(pilot));
        ((u64::from(mixed) * slots as u64) >> 32) as usize
    }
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
