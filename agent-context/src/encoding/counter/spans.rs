//! Lists of the pieces whose counts are still to be found.

use super::layout::BATCH_BYTES;

/// Some whole characters of a batch that no token reaches into or out of.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(super) struct Span {
    pub(super) start: u16,
    pub(super) end: u16,
}

impl Span {
    #[inline(always)]
    pub(super) fn len(self) -> usize {
        usize::from(self.end - self.start)
    }
}

/// Holds back the spans that a look-up misses.
pub(super) struct Sieve(Box<[Span; BATCH_BYTES]>);

impl Sieve {
    pub(super) fn new() -> Self {
        Self(Box::new([Span::default(); BATCH_BYTES]))
    }

    /// Adds up the counts, and returns the spans whose count is zero, which means unknown.
    ///
    /// No branch depends on a count: the processor could not predict it, and would stop
    /// overlapping one look-up's wait for memory with the next's.
    #[inline(always)]
    pub(super) fn sift(&mut self, counts: impl Iterator<Item = (Span, usize)>) -> (usize, &[Span]) {
        let (mut total, mut unknown) = (0, 0);
        for (span, tokens) in counts {
            self.0[unknown % BATCH_BYTES] = span;
            unknown += usize::from(tokens == 0);
            total += tokens;
        }
        (total, &self.0[..unknown])
    }
}
