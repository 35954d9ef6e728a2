//! Masks with a bit for each of 64 bytes. Bit 0 is the first byte, so `mask << 1` reads "the byte
//! before is in `mask`".

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u16x8};

/// The bytes that a mask covers.
pub(super) const WIDTH: usize = 64;

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, bytes: &[u8], at: usize) -> u8x64<S> {
    u8x64::from_slice(simd, &bytes[at..at + WIDTH])
}

#[inline(always)]
pub(super) fn equal<S: Simd>(vector: u8x64<S>, byte: u8) -> u64 {
    vector.simd_eq(byte).to_bitmask()
}

#[inline(always)]
pub(super) fn between<S: Simd>(vector: u8x64<S>, low: u8, high: u8) -> u64 {
    (vector - low).simd_le(high - low).to_bitmask()
}

/// The one bit `at`, or none if that is beyond the mask.
#[inline(always)]
pub(super) fn bit(at: usize) -> u64 {
    if at < WIDTH { 1 << at } else { 0 }
}

/// The bits before the first of `mask`; all of them if it has none.
#[inline(always)]
pub(super) fn before(mask: u64) -> u64 {
    !mask & mask.wrapping_sub(1)
}

/// The first bit of each run.
#[inline(always)]
pub(super) fn firsts(runs: u64) -> u64 {
    runs & !(runs << 1)
}

/// Extends each seed to the end of the run that it is in. An addition's carry does the walking.
#[inline(always)]
pub(super) fn extend(seeds: u64, runs: u64) -> u64 {
    runs & !runs.wrapping_add(seeds) | seeds
}

/// Keeps the seeds whose run is followed by one of `closers`. Each seed is the first bit of a run.
#[inline(always)]
pub(super) fn closed(seeds: u64, runs: u64, closers: u64) -> u64 {
    let mut seeds = seeds & u64::MAX.unbounded_shr(closers.leading_zeros());
    // That drops the runs after the last closer. Earlier ones that end otherwise are rare.
    for end in positions(runs.wrapping_add(seeds) & !runs & !closers) {
        seeds ^= bit((seeds & before(bit(end)) | 1).ilog2() as usize);
    }
    seeds
}

/// The positions of the bits, lowest first.
#[inline(always)]
pub(super) fn positions(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (mask != 0).then_some(mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(at)
    })
}

/// Writes `base` plus the position of each set bit to `out`, followed by garbage. At most 32 bits may be set,
/// and `out` needs room for 64. No branch depends on the mask.
#[inline(always)]
pub(super) fn list<S: Simd>(simd: S, mask: u64, base: u16, out: &mut [u16]) {
    let out = &mut out[..WIDTH];
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        let all = u8x64::from_fn(simd, |at| at as u8);
        let listed = all.compress(fearless_simd::mask8x64::from_bitmask(simd, mask));
        return (simd.widen_u8x64(listed).0 + base).store_slice(&mut out[..WIDTH / 2]);
    }
    // Elsewhere there is no such instruction, and a table does eight bits at a time.
    static IN_BYTE: [[u16; 8]; 256] = {
        let (mut table, mut bits) = ([[0; 8]; 256], 0);
        while bits < 256 * 8 {
            let (byte, bit) = (bits / 8, bits % 8);
            if byte >> bit & 1 == 1 {
                table[byte][(byte as u32 & ((1 << bit) - 1)).count_ones() as usize] = bit as u16;
            }
            bits += 1;
        }
        table
    };
    let (mut base, mut count) = (u16x8::splat(simd, base), 0);
    for byte in mask.to_le_bytes() {
        let listed = u16x8::from_slice(simd, &IN_BYTE[usize::from(byte)]) + base;
        listed.store_slice(&mut out[count..][..8]);
        (base, count) = (base + 8, count + byte.count_ones() as usize);
    }
}
