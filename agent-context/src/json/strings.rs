//! Finds where the strings of a JSON text end, 64 bytes at a time, and checks what is in them.
//!
//! Reading ahead keeps the length of one string from holding up the reading of the next.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use super::Invalid;
use crate::simd::level;

const BLOCK: usize = 64;
/// How many blocks in which strings end are read ahead.
const AHEAD: usize = 16;

/// A string's closing quote.
pub(super) struct End {
    pub(super) at: usize,
    pub(super) has_escapes: bool,
}

/// The ends of a text's strings, in order.
#[derive(Default)]
pub(super) struct Ends {
    current: Block,
    ahead: [Block; AHEAD],
    /// Those of `ahead` that are yet to be the current one.
    unread: Range<usize>,
    scanned: usize,
    carry: Carry,
}

/// A bit for each of the 64 bytes from `start` on.
#[derive(Clone, Copy, Default)]
struct Block {
    start: usize,
    ends: u64,
    /// Set for each end whose string has escapes.
    with_escapes: u64,
}

/// The state that one block carries into the next.
#[derive(Clone, Copy, Default)]
struct Carry {
    is_escaped: bool,
    in_string: bool,
    has_escapes: bool,
}

impl Ends {
    /// The end of the next string. Fails if there is none, or if this string or one soon after it is
    /// malformed.
    #[inline(always)]
    pub(super) fn next(&mut self, text: &str) -> Result<End, Invalid> {
        if self.current.ends == 0 {
            if self.unread.is_empty() {
                self.read_ahead(text.as_bytes())?;
            }
            self.current = self.ahead[self.unread.start % AHEAD];
            self.unread.start += 1;
        }
        let Block { start, ends, with_escapes } = self.current;
        self.current.ends &= ends - 1;
        let end = ends.trailing_zeros();
        Ok(End { at: start + end as usize, has_escapes: with_escapes >> end & 1 == 1 })
    }

    /// Goes on from `at`, which is outside any string.
    pub(super) fn restart(&mut self, at: usize) {
        *self = Self { scanned: at, ..Self::default() };
    }

    #[inline(never)]
    fn read_ahead(&mut self, bytes: &[u8]) -> Result<(), Invalid> {
        dispatch!(level(), simd => self.scan(simd, bytes))
    }

    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, bytes: &[u8]) -> Result<(), Invalid> {
        let (mut at, mut carry, mut len) = (self.scanned, self.carry, 0);
        while len < AHEAD && at < bytes.len() {
            let rest = &bytes[at..];
            let block = match rest.first_chunk::<BLOCK>() {
                Some(block) => u8x64::from_slice(simd, block),
                None => {
                    let mut padded = [b' '; BLOCK];
                    padded[..rest.len()].copy_from_slice(rest);
                    u8x64::from_slice(simd, &padded)
                }
            };
            let (ends, with_escapes) = ends_in(block, rest, &mut carry)?;
            self.ahead[len] = Block { start: at, ends, with_escapes };
            (at, len) = (at + BLOCK, len + usize::from(ends != 0));
        }
        (self.scanned, self.carry, self.unread) = (at, carry, 0..len);
        if len > 0 { Ok(()) } else { Err(Invalid) }
    }
}

/// Returns two masks for the block at the start of `rest`: its closing quotes, and those of them whose string
/// has escapes.
#[inline(always)]
fn ends_in<S: Simd>(
    block: u8x64<S>,
    rest: &[u8],
    carry: &mut Carry,
) -> Result<(u64, u64), Invalid> {
    let quotes = block.simd_eq(b'"').to_bitmask();
    let backslashes = block.simd_eq(b'\\').to_bitmask();
    let escaped = escaped(backslashes, &mut carry.is_escaped);
    let usual = quotes | backslashes | block.simd_eq(b'n').to_bitmask();
    check_escapes(rest, escaped & !usual)?;

    // A string is from its opening quote up to its closing one.
    let quotes = quotes & !escaped;
    let mut inside = quotes ^ u64::from(carry.in_string);
    for shift in [1, 2, 4, 8, 16, 32] {
        inside ^= inside << shift;
    }
    carry.in_string = inside >> 63 == 1;
    if block.simd_le(0x1f).to_bitmask() & inside != 0 {
        return Err(Invalid);
    }
    // Adding a bit inside a run carries on to just after it.
    let after_escapes;
    (after_escapes, carry.has_escapes) =
        inside.overflowing_add(backslashes & inside | u64::from(carry.has_escapes));
    Ok((quotes & !inside, after_escapes))
}

/// The bytes that follow an odd number of backslashes. `carry` says whether the first byte does, and is
/// updated for the next block.
#[inline(always)]
fn escaped(backslashes: u64, carry: &mut bool) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = backslashes & !u64::from(*carry);
    let followers = backslashes << 1 | u64::from(*carry);
    // Adding a run's first bit clears the run. That leaves the runs which start on an even bit.
    let odd_starts = backslashes & !followers & !EVEN;
    let even_runs;
    (even_runs, *carry) = backslashes.overflowing_add(odd_starts);
    (EVEN ^ even_runs << 1) & followers
}

#[inline(always)]
fn check_escapes(bytes: &[u8], mut escaped: u64) -> Result<(), Invalid> {
    while escaped != 0 {
        match bytes.get(escaped.trailing_zeros() as usize..) {
            Some([b'/' | b'b' | b'f' | b'r' | b't', ..]) => {}
            Some([b'u', rest @ ..])
                if rest
                    .first_chunk::<4>()
                    .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) => {}
            _ => return Err(Invalid),
        }
        escaped &= escaped - 1;
    }
    Ok(())
}

/// The text of a string that has been checked, given with its quotes.
#[inline]
pub(super) fn text(quoted: &str) -> Result<Cow<'_, str>, Invalid> {
    let inner = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).ok_or(Invalid)?;
    if inner.contains('\\') { unescape(quoted).map(Cow::Owned) } else { Ok(Cow::Borrowed(inner)) }
}

/// Decodes a quoted string. A tool's JSON result has an escape every few bytes, so this copies sixteen bytes
/// at a time and only then looks for a backslash.
pub(super) fn unescape(quoted: &str) -> Result<String, Invalid> {
    const ONES: u128 = u128::MAX / 0xff;
    let (mut rest, mut text) =
        (&quoted.as_bytes()[1..quoted.len() - 1], vec![0; quoted.len() + 16]);
    let mut len = 0;
    while !rest.is_empty() {
        let word = rest.first_chunk::<16>().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        text[len..len + 16].copy_from_slice(&word);
        // Sets the high bit of the first backslash, and perhaps of later bytes.
        let others = u128::from_le_bytes(word) ^ (ONES * u128::from(b'\\'));
        let backslashes = others.wrapping_sub(ONES) & !others & ONES << 7;
        let plain = (backslashes.trailing_zeros() as usize / 8).min(rest.len());
        (len, rest) = (len + plain, &rest[plain..]);
        if let [b'\\', escaped, after @ ..] = rest {
            text[len] = match escaped {
                b'"' | b'\\' => *escaped,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                _ => return serde_json::from_str(quoted).map_err(|_| Invalid),
            };
            (len, rest) = (len + 1, after);
        }
    }
    text.truncate(len);
    String::from_utf8(text).map_err(|_| Invalid)
}
