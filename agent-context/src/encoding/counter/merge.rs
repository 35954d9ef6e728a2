//! Byte-pair merging of many short pieces side by side.
//!
//! Each merge in a piece waits for the table look-ups of the one before. Taking turns between
//! pieces fills that wait with work on the others.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::batch::Batch;
use super::layout::{NO_RANK, Rank};
use super::spans::Span;
use super::tables::Vocabulary;

/// The pieces that take turns.
const LANES: usize = 32;

/// The bits of a candidate that hold its position.
const POSITION_BITS: u32 = 6;
const NO_CANDIDATE: u32 = NO_RANK << POSITION_BITS;

/// A piece of under `N` bytes, partly merged. `N` is 16, 32 or 64.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Lane<const N: usize> {
    /// At the start of each token, the rank of merging it with the next, then the position. The
    /// least is the merge to make.
    candidates: [u32; N],
    /// At the start of each token, its rank. Just past the piece, `NO_RANK`.
    tokens: [Rank; N],
    /// A bit for the start of each token and for the end of the piece.
    starts: u64,
}

impl<const N: usize> Lane<N> {
    #[inline(always)]
    fn load(&mut self, vocabulary: &Vocabulary, piece: &[u8]) {
        self.candidates = [NO_CANDIDATE; N];
        for (at, &[left, right]) in piece.array_windows().enumerate() {
            self.tokens[at % N] = left.into();
            self.tokens[(at + 1) % N] = right.into();
            self.set_candidate(at, vocabulary.merge_bytes(left, right));
        }
        self.tokens[piece.len() % N] = NO_RANK;
        self.starts = u64::MAX >> (63 - piece.len());
    }

    #[inline(always)]
    fn set_candidate(&mut self, at: usize, rank: Rank) {
        self.candidates[at % N] = rank << POSITION_BITS | at as u32;
    }

    #[inline(always)]
    fn best<S: Simd>(&self, simd: S) -> u32 {
        let mut least = u32x16::splat(simd, NO_CANDIDATE);
        for chunk in self.candidates.as_chunks::<16>().0 {
            least = least.min(u32x16::from_slice(simd, chunk));
        }
        least.reduce_min()
    }

    #[inline(always)]
    fn merge(&mut self, vocabulary: &Vocabulary, candidate: u32) {
        let (rank, at) = (candidate >> POSITION_BITS, candidate as usize % N);
        let later = self.starts & !1 << at;
        let absorbed = later.trailing_zeros() as usize;
        let next = (later & later.wrapping_sub(1)).trailing_zeros() as usize;
        // With no token before, the end of the piece stands in: it merges with nothing.
        let earlier = self.starts & !(u64::MAX << at);
        let previous = std::hint::select_unpredictable(earlier == 0, self.starts, earlier);
        let previous = (previous | 1).ilog2() as usize;

        self.starts ^= 1 << absorbed;
        self.tokens[at] = rank;
        self.candidates[absorbed % N] = NO_CANDIDATE;
        self.set_candidate(previous, vocabulary.merge(self.tokens[previous % N], rank));
        self.set_candidate(at, vocabulary.merge(rank, self.tokens[next % N]));
    }
}

/// A queue of spans of under `N` bytes, and the lanes to merge them in.
pub(super) struct Merger<const N: usize> {
    queue: Vec<Span>,
    lanes: Box<[Lane<N>; LANES]>,
}

impl<const N: usize> Merger<N> {
    pub(super) fn new() -> Self {
        let lane = Lane {
            candidates: [0; N],
            tokens: [0; N],
            starts: 0,
        };
        Self {
            queue: Vec::new(),
            lanes: Box::new([lane; LANES]),
        }
    }

    pub(super) fn takes(&self, span: Span) -> bool {
        span.len() < N
    }

    pub(super) fn push(&mut self, span: Span) {
        self.queue.push(span);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Empties the queue, tells `counted` each span's number of tokens, and returns the sum.
    #[inline(always)]
    pub(super) fn count<S: Simd>(
        &mut self,
        simd: S,
        vocabulary: &Vocabulary,
        batch: &Batch,
        mut counted: impl FnMut(Span, usize),
    ) -> usize {
        let mut total = 0;
        for spans in self.queue.chunks(LANES) {
            for (lane, &span) in self.lanes.iter_mut().zip(spans) {
                lane.load(vocabulary, batch.bytes(span));
            }
            merge_in_turns(simd, vocabulary, &mut self.lanes, spans.len());
            for (lane, &span) in self.lanes.iter().zip(spans) {
                let tokens = lane.starts.count_ones() as usize - 1;
                counted(span, tokens);
                total += tokens;
            }
        }
        self.queue.clear();
        total
    }
}

/// Merges the first `busy` lanes until none has a candidate left.
#[inline(always)]
fn merge_in_turns<S: Simd, const N: usize>(
    simd: S,
    vocabulary: &Vocabulary,
    lanes: &mut [Lane<N>; LANES],
    mut busy: usize,
) {
    let mut turns: [(u32, u32); LANES] = std::array::from_fn(|lane| (lane as u32, NO_CANDIDATE));
    while busy > 0 {
        for turn in 0..std::mem::take(&mut busy) {
            let (lane, _) = turns[turn % LANES];
            let best = lanes[lane as usize % LANES].best(simd);
            // The next lane overwrites one that has finished.
            turns[busy % LANES] = (lane, best);
            busy += usize::from(best < NO_CANDIDATE);
        }
        for &(lane, best) in &turns[..busy] {
            lanes[lane as usize % LANES].merge(vocabulary, best);
        }
    }
}
