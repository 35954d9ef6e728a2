//! Lists of the stretches of text whose counts are still to be found.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::batch::BATCH_BYTES;
use super::bits::{self, WIDTH};

/// Some whole characters of a batch, under 64 bytes, that no token reaches into or out of.
#[derive(Clone, Copy)]
pub(super) struct Span([u16; 2]);

impl Span {
    #[inline(always)]
    pub(super) fn start(self) -> u16 {
        self.0[0]
    }

    #[inline(always)]
    pub(super) fn len(self) -> u8 {
        self.0[1] as u8
    }
}

/// No span is a single byte, which is always one token.
const MAX_SPANS: usize = BATCH_BYTES / 2;
/// Listing needs some room beyond the last.
const CAPACITY: usize = MAX_SPANS + WIDTH;

pub(super) struct Spans {
    starts: [u16; CAPACITY],
    ends: [u16; CAPACITY],
    len: usize,
}

impl Spans {
    fn new() -> Box<Self> {
        Box::new(Self { starts: [0; _], ends: [0; _], len: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = Span> {
        let spans = self.starts[..self.len].iter().zip(&self.ends[..self.len]);
        spans.map(|(&start, &end)| Span([start, end.wrapping_sub(start)]))
    }

    #[inline(always)]
    fn get(&self, at: usize) -> Span {
        let start = self.starts[at % MAX_SPANS];
        Span([start, self.ends[at % MAX_SPANS].wrapping_sub(start)])
    }

    #[inline(always)]
    fn push(&mut self, start: usize, len: usize) {
        (self.starts[self.len], self.ends[self.len]) = (start as u16, (start + len) as u16);
        self.len += 1;
    }

    /// Adds a span from each of `starts` to the next of `ends`, in the block at `base`.
    #[inline(always)]
    fn extend<S: Simd>(&mut self, simd: S, base: usize, starts: u64, ends: u64) {
        bits::list(simd, starts, base as u16, &mut self.starts[self.len..]);
        bits::list(simd, ends, base as u16, &mut self.ends[self.len..]);
        self.len += starts.count_ones() as usize;
    }

    /// Removes the spans for which `known` returns true, and returns how many there were. `known` gets each
    /// span with its index.
    ///
    /// No branch and no address depends on an answer until all are in. Otherwise the processor
    /// would stop overlapping one look-up's wait for memory with the next's.
    #[inline(always)]
    pub(super) fn sift(&mut self, mut known: impl FnMut(usize, Span) -> bool) -> usize {
        let mut unknown = [0_u64; MAX_SPANS / 64];
        let firsts = (0..self.len).step_by(64);
        for (first, unknown) in firsts.clone().zip(&mut unknown) {
            let some = first..self.len.min(first + 64);
            *unknown =
                some.rev().fold(0, |bits, at| 2 * bits + u64::from(!known(at, self.get(at))));
        }
        let mut kept = 0;
        for (first, &unknown) in firsts.zip(&unknown) {
            for at in bits::positions(unknown) {
                (self.starts[kept], self.ends[kept]) =
                    (self.starts[first + at], self.ends[first + at]);
                kept += 1;
            }
        }
        std::mem::replace(&mut self.len, kept) - kept
    }
}

/// What a batch was split into.
pub(super) struct Parts {
    /// The number of parts that are plainly one token: single bytes, and groups of digits.
    pub(super) trivial: usize,
    pub(super) spans: Box<Spans>,
    /// The parts that are too long to be spans.
    pub(super) long: Vec<Range<usize>>,
}

impl Parts {
    pub(super) fn new() -> Self {
        Self { trivial: 0, spans: Spans::new(), long: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, part: Range<usize>) {
        match part.len() {
            1 => self.trivial += 1,
            len @ ..WIDTH => self.spans.push(part.start, len),
            _ => self.long.push(part),
        }
    }

    /// Adds the parts from the start of the block at `base` to each of `ends`.
    #[inline(always)]
    pub(super) fn extend<S: Simd>(&mut self, simd: S, base: usize, ends: u64, digits: u64) {
        let starts = (ends | 1) & u64::MAX >> 1 >> ends.leading_zeros();
        let trivial = starts & (ends >> 1 | digits);
        self.trivial += trivial.count_ones() as usize;
        let starts = starts & !trivial;
        // From just after each start, a carry runs on to the next end.
        let ends = (!ends).wrapping_add(starts << 1) & ends;
        self.spans.extend(simd, base, starts, ends);
    }
}
