//! Byte-pair merging of many short spans side by side.
//!
//! Merging waits on memory, so it is arranged to ask for little:
//!
//! - Spans take turns, which fills one's wait for a look-up with work on the others.
//! - Merges happen in order of rank, so the early ones are all made from a small table before the
//!   large one is touched.
//! - A character starts as one token when its bytes are sure to become that.
//! - Only the number of tokens is wanted, so a last merge is counted and not made.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::batch::Batch;
use super::bits::{before, bit, positions};
use super::layout::{EARLY_RANKS, Key, NO_RANK, Rank};
use super::spans::Span;
use super::tables::{Merges, Vocabulary};

/// The most spans that take turns.
const LANES: usize = 32;

/// The bits of a candidate that hold its position.
const POSITION_BITS: u32 = 6;
const NO_CANDIDATE: u32 = NO_RANK << POSITION_BITS;

/// A span of under `N` bytes, partly merged. `N` is 16 or 64.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Lane<const N: usize> {
    /// At the start of each token, the rank of merging it with the next, then the position. The
    /// least is the merge to make.
    candidates: [u32; N],
    /// At the start of each token, its rank. Just past the span, `NO_RANK`.
    tokens: [Rank; N],
    /// A bit for the start of each token and for the end of the span.
    starts: u64,
    /// The two pairs that the last merge made, as `[position, left, right]`, while their table entries are
    /// being prefetched.
    awaited: [[u32; 3]; 2],
}

impl<const N: usize> Lane<N> {
    const EMPTY: Self =
        Self { candidates: [0; N], tokens: [0; N], starts: 0, awaited: Self::NONE_AWAITED };

    /// No pair starts at the last position.
    const NONE_AWAITED: [[u32; 3]; 2] = [[N as u32 - 1, NO_RANK, NO_RANK]; 2];

    /// Whether a span is known to be at least two tokens. One that has a key was already looked up whole.
    const AT_LEAST_TWO: bool = N - 1 <= Key::MAX_LEN;

    #[inline(always)]
    fn load(&mut self, vocabulary: &Vocabulary, batch: &Batch, span: Span) {
        let (bytes, len) = (batch.read::<N>(span.start()), usize::from(span.len()));
        self.tokens = bytes.map(Rank::from);
        self.tokens[len % N] = NO_RANK;
        self.starts = u64::MAX >> (63 - len);
        if bytes.is_ascii() {
            // Looking past the span is cheaper than mispredicting its end.
            let mut ranks = [NO_RANK; N];
            for at in 0..N - 1 {
                ranks[at] = vocabulary.merge_bytes(bytes[at], bytes[at + 1]);
            }
            for (at, rank) in ranks.into_iter().enumerate() {
                self.set_candidate(at, if at + 1 < len { rank } else { NO_RANK });
            }
        } else {
            self.join_characters(vocabulary, batch, span);
            self.candidates = [NO_CANDIDATE; N];
            self.find_candidates(&vocabulary.early);
        }
    }

    /// Joins the bytes of each character that would become one token before a neighbour could merge with any
    /// of them. Doing so early changes nothing, since every merge that uses that token has a later rank.
    #[inline(always)]
    fn join_characters(&mut self, vocabulary: &Vocabulary, batch: &Batch, span: Span) {
        let (mut at, mut left_crossing) = (0, NO_RANK);
        while at < usize::from(span.len()) {
            let [a, b, c, d] = batch.read(span.start() + at as u16);
            let (len, rank, right_crossing) = match a {
                0xe0..0xf0 => (3, vocabulary.character([a, b, c]), vocabulary.first_crossing(c, d)),
                0xc0..0xe0 => (2, vocabulary.merge_bytes(a, b), vocabulary.first_crossing(b, c)),
                _ => (1, NO_RANK, vocabulary.first_crossing(a, b)),
            };
            if rank < left_crossing.min(right_crossing) {
                self.tokens[at % N] = rank;
                self.starts &= !((before(bit(len)) & !1) << at);
            }
            (at, left_crossing) = (at + len, right_crossing);
        }
    }

    #[inline(always)]
    fn count(&self) -> usize {
        self.starts.count_ones() as usize - 1
    }

    /// Starts to fetch what `find_candidates` will read.
    #[inline(always)]
    fn prefetch<S: Simd, const B: usize>(&mut self, simd: S, merges: &Merges<B>) {
        self.awaited = Self::NONE_AWAITED;
        if Self::AT_LEAST_TWO && self.count() == 2 {
            return;
        }
        let mut at = 0;
        for next in positions(self.starts & !1 & !(1 << (self.starts | 1).ilog2())) {
            merges.prefetch(simd, self.tokens[at % N], self.tokens[next % N]);
            at = next;
        }
    }

    /// Looks up every pair of neighbours.
    #[inline(always)]
    fn find_candidates<const B: usize>(&mut self, merges: &Merges<B>) {
        if Self::AT_LEAST_TWO && self.count() == 2 {
            return;
        }
        let mut at = 0;
        for next in positions(self.starts & !1 & !(1 << (self.starts | 1).ilog2())) {
            self.set_candidate(at, merges.get(self.tokens[at % N], self.tokens[next % N]));
            at = next;
        }
    }

    #[inline(always)]
    fn set_candidate(&mut self, at: usize, rank: Rank) {
        self.candidates[at % N] = rank << POSITION_BITS | at as u32;
    }

    #[inline(always)]
    fn best<S: Simd>(&self, simd: S) -> u32 {
        let mut least = u32x16::from_slice(simd, &self.candidates[..16]);
        for chunk in self.candidates[16..].as_chunks::<16>().0 {
            least = least.min(u32x16::from_slice(simd, chunk));
        }
        least.reduce_min()
    }

    /// Makes the best merge if its rank is below `limit`, and tells whether to come back for more.
    #[inline(always)]
    fn step<S: Simd, const B: usize>(&mut self, simd: S, merges: &Merges<B>, limit: Rank) -> bool {
        let is_late = limit == NO_RANK;
        if is_late {
            self.look_up_awaited(merges);
        }
        let best = self.best(simd);
        if Self::AT_LEAST_TWO && (self.count() <= 3) & (best < NO_CANDIDATE) {
            // Where the two tokens meet no longer matters.
            (self.starts, self.candidates) = (0b111, [NO_CANDIDATE; N]);
            return false;
        }
        let wanted = best < limit << POSITION_BITS;
        if wanted {
            self.merge(best);
            if is_late {
                // The large table is seldom in cache. The other lanes take their turns meanwhile.
                self.awaited
                    .iter()
                    .for_each(|&[_, left, right]| merges.prefetch(simd, left, right));
            } else {
                self.look_up_awaited(merges);
            }
        }
        wanted
    }

    #[inline(always)]
    fn look_up_awaited<const B: usize>(&mut self, merges: &Merges<B>) {
        for [at, left, right] in self.awaited {
            self.set_candidate(at as usize, merges.get(left, right));
        }
    }

    #[inline(always)]
    fn merge(&mut self, candidate: u32) {
        let (rank, at) = (candidate >> POSITION_BITS, candidate as usize % N);
        let later = self.starts & !1 << at;
        let absorbed = later.trailing_zeros() as usize;
        let next = (later & later.wrapping_sub(1)).trailing_zeros() as usize;
        // With no token before, the end of the span stands in: it merges with nothing.
        let earlier = self.starts & !(u64::MAX << at);
        let previous = std::hint::select_unpredictable(earlier == 0, self.starts, earlier);
        let previous = (previous | 1).ilog2() as usize;

        self.starts ^= 1 << absorbed;
        self.tokens[at] = rank;
        self.candidates[absorbed % N] = NO_CANDIDATE;
        self.awaited = [
            [previous as u32, self.tokens[previous % N], rank],
            [at as u32, rank, self.tokens[next % N]],
        ];
    }
}

/// A queue of spans of under `N` bytes, and the lanes to merge them in.
#[derive(Default)]
pub(super) struct Merger<const N: usize> {
    queue: Vec<Span>,
    lanes: Vec<Lane<N>>,
}

impl<const N: usize> Merger<N> {
    pub(super) fn takes(&self, span: Span) -> bool {
        usize::from(span.len()) < N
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
            self.lanes.resize(spans.len().max(self.lanes.len()), Lane::EMPTY);
            let lanes = &mut self.lanes[..spans.len()];
            for (lane, &span) in lanes.iter_mut().zip(spans) {
                lane.load(vocabulary, batch, span);
            }
            merge_in_turns(simd, lanes, &vocabulary.early, EARLY_RANKS);
            for lane in lanes.iter_mut() {
                lane.prefetch(simd, &vocabulary.late);
            }
            for lane in lanes.iter_mut() {
                lane.find_candidates(&vocabulary.late);
            }
            merge_in_turns(simd, lanes, &vocabulary.late, NO_RANK);
            for (lane, &span) in lanes.iter().zip(spans) {
                let tokens = lane.count();
                counted(span, tokens);
                total += tokens;
            }
        }
        self.queue.clear();
        total
    }
}

/// Makes every merge of lower rank than `limit`.
#[inline(always)]
fn merge_in_turns<S: Simd, const N: usize, const B: usize>(
    simd: S,
    lanes: &mut [Lane<N>],
    merges: &Merges<B>,
    limit: Rank,
) {
    let mut ring: [u8; LANES] = std::array::from_fn(|lane| lane as u8);
    let (mut front, mut back) = (0, lanes.len());
    while front < back {
        let turn = ring[front % LANES];
        front += 1;
        if lanes[usize::from(turn)].step(simd, merges, limit) {
            ring[back % LANES] = turn;
            back += 1;
        }
    }
}
