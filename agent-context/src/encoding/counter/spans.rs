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
const MOST_IN_WINDOW: usize = WIDTH / 2;

pub(super) struct Spans {
    /// Plain numbers, so that vectors can be stored here.
    items: [[u16; 2]; BATCH_BYTES / 2 + MOST_IN_WINDOW],
    len: usize,
}

impl Spans {
    fn new() -> Box<Self> {
        Box::new(Self { items: [[0; 2]; _], len: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = Span> {
        self.items[..self.len].iter().map(|&span| Span(span))
    }

    #[inline(always)]
    fn push(&mut self, start: usize, len: usize) {
        self.items[self.len] = [start as u16, len as u16];
        self.len += 1;
    }

    /// Adds a span from each of `starts` to the next of `ends`, in the window at `base`.
    #[inline(always)]
    fn extend<S: Simd>(&mut self, simd: S, base: usize, starts: u64, ends: u64) {
        let (firsts, afters) = (bits::list(simd, starts), bits::list(simd, ends));
        let (front, back) = (firsts + base as u16).interleave(afters - firsts);
        let room = self.items[self.len..][..MOST_IN_WINDOW].as_flattened_mut();
        front.store_slice(&mut room[..MOST_IN_WINDOW]);
        back.store_slice(&mut room[MOST_IN_WINDOW..]);
        self.len += starts.count_ones() as usize;
    }

    /// Removes the spans that `known` picks, and returns how many there were.
    ///
    /// No branch depends on the answer: the processor could not predict it, and would stop
    /// overlapping one look-up's wait for memory with the next's.
    #[inline(always)]
    pub(super) fn sift(&mut self, mut known: impl FnMut(Span) -> bool) -> usize {
        let items = &mut self.items[..self.len];
        let mut kept = 0;
        for at in 0..items.len() {
            let span = items[at];
            let known = known(Span(span));
            items[kept] = span;
            kept += usize::from(!known);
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

    /// Adds the parts from the start of the window at `base` to each of `ends`.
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
