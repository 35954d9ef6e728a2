//! A few thousand bytes of text, split into parts that can be counted apart.

use fearless_simd::prelude::*;

use super::bits::{self, WIDTH, before, between, bit, equal, load, positions};
use super::block::Block;
use super::layout::{Class, Key, SmallKey, code_point};
use super::spans::{Parts, Span};
use super::tables::Vocabulary;

/// A batch has fewer bytes than this. It is a power of two, so that a remainder can stand in for
/// a bounds check.
pub(super) const BATCH_BYTES: usize = 4096;

/// Leaves room for a whole vector at any position.
const PADDED: usize = BATCH_BYTES + WIDTH;

pub(super) struct Batch {
    /// A copy of the text. Here and below, what lies past its end is left from earlier batches.
    bytes: [u8; PADDED],
    /// At each byte beyond ASCII, the class of its character.
    classes: [u8; PADDED],
    /// At the start of each three-byte character, zero if no token joins it to the one before.
    bridged: [u8; PADDED],
    /// Where the characters beyond ASCII start.
    firsts: [u16; PADDED / 2 + WIDTH],
}

impl Batch {
    pub(super) fn new() -> Box<Self> {
        Box::new(Self { bytes: [0; _], classes: [0; _], bridged: [0; _], firsts: [0; _] })
    }

    /// Splits whole pieces from the start of `text` into `parts` and returns their length, which is
    /// zero if the first is too long for a batch.
    #[inline(always)]
    pub(super) fn fill<S: Simd>(
        &mut self,
        simd: S,
        vocabulary: &Vocabulary,
        text: &str,
        parts: &mut Parts,
    ) -> usize {
        let copied = text.floor_char_boundary(BATCH_BYTES - 1);
        self.bytes[..copied].copy_from_slice(&text.as_bytes()[..copied]);
        let ascii = self.bytes[..copied].is_ascii();
        if !ascii {
            self.classify(simd, vocabulary, copied);
        }

        // A block must not look at bytes of the text that were not copied.
        let stop = if copied == text.len() { copied } else { copied - WIDTH };
        let mut at = 0;
        while at < stop {
            let (rest, bytes) = (&text[at..], load(simd, &self.bytes, at));
            let block = Block::new(vocabulary.pattern, rest, bytes, &self.classes[at..]);
            let starts = block.starts();
            if let Some(last) = starts.checked_ilog2() {
                let len = last as usize;
                let cuts = if ascii { 0 } else { self.cuts(simd, at, len) & !1 };
                parts.extend(simd, at, starts | cuts, block.digit);
                at += len;
            } else {
                let end = at + vocabulary.pattern.first_piece(rest);
                if end > copied {
                    break;
                }
                for from in (at + 1..=end).step_by(WIDTH) {
                    for cut in positions(self.cuts(simd, from, end - from) | bit(end - from)) {
                        parts.push(at..from + cut);
                        at = from + cut;
                    }
                }
            }
        }
        at
    }

    /// Fills in `classes` and `bridged`.
    #[inline(always)]
    fn classify<S: Simd>(&mut self, simd: S, vocabulary: &Vocabulary, len: usize) {
        // Listing the characters first leaves one long loop, whose end is mispredicted only once.
        let mut count = 0;
        for at in (0..len).step_by(WIDTH) {
            let firsts = between(load(simd, &self.bytes, at), 0xc0, 0xff) & before(bit(len - at));
            bits::list(simd, firsts, at as u16, &mut self.firsts[count..]);
            count += firsts.count_ones() as usize;
        }
        for &at in &self.firsts[..count] {
            let (index, [a, b, c, d]) = (usize::from(at) % BATCH_BYTES, self.read(at));
            let class = match a {
                0xe0..0xf0 => {
                    let [y, z] = self.read(at.wrapping_sub(2));
                    self.bridged[index] = vocabulary.may_bridge([y, z, a, b, c]).into();
                    Class::of(code_point([a, b, c]))
                }
                ..0xe0 => Class::of(code_point([a, b])),
                0xf0.. => Class::of(code_point([a, b, c, d])),
            };
            self.classes[index..index + 4].fill(class.0);
        }
        // The second byte of the text lacks the two before it that `may_bridge` needs.
        self.bridged[1] = 1;
    }

    /// The places in `len` bytes from `at` where a piece can be cut without changing its tokens.
    ///
    /// In a script without spaces a piece is a whole clause, which never comes again. Its parts
    /// are much like words.
    #[inline(always)]
    fn cuts<S: Simd>(&self, simd: S, at: usize, len: usize) -> u64 {
        let three_byte = between(load(simd, &self.bytes, at), 0xe0, 0xef);
        three_byte & equal(load(simd, &self.bridged, at), 0) & before(bit(len))
    }

    #[inline(always)]
    pub(super) fn bytes(&self, span: Span) -> &[u8] {
        &self.bytes[span.start().into()..][..span.len().into()]
    }

    #[inline(always)]
    pub(super) fn small_key(&self, span: Span) -> SmallKey {
        SmallKey::new(self.read(span.start()), span.len())
    }

    #[inline(always)]
    pub(super) fn key(&self, span: Span) -> Key {
        Key::new(self.read(span.start()), span.len())
    }

    /// `N` bytes from `start` on, which may go beyond the text.
    #[inline(always)]
    pub(super) fn read<const N: usize>(&self, start: u16) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.bytes[usize::from(start) % BATCH_BYTES..][..N]);
        bytes
    }
}
