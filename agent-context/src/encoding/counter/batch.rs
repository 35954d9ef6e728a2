//! A few thousand bytes of text, split into spans that can be counted apart.

use fearless_simd::Simd;

use super::bits::{self, WIDTH, before, between, bit, equal, load};
use super::layout::{BATCH_BYTES, Class, Key, SmallKey};
use super::spans::Span;
use super::tables::Vocabulary;
use super::window::Window;

/// Leaves room for a whole vector at any position.
const PADDED: usize = BATCH_BYTES + WIDTH;

pub(super) struct Batch {
    /// A copy of the text. Here and below, what lies past its end is left from earlier batches.
    bytes: [u8; PADDED],
    /// At each byte beyond ASCII, the class of its character.
    classes: [u8; PADDED],
    /// At the start of each three-byte character, zero if no token joins it to the one before.
    bridged: [u8; PADDED],
    /// Where each span ends, after a zero for the start of the first.
    bounds: [u16; PADDED],
    spans: usize,
}

impl Batch {
    pub(super) fn new() -> Box<Self> {
        Box::new(Self {
            bytes: [0; _],
            classes: [0; _],
            bridged: [0; _],
            bounds: [0; _],
            spans: 0,
        })
    }

    /// Takes whole pieces from the start of `text` and returns their length, which is zero if the
    /// first is too long for a batch.
    #[inline(always)]
    pub(super) fn fill<S: Simd>(&mut self, simd: S, vocabulary: &Vocabulary, text: &str) -> usize {
        let copied = text.floor_char_boundary(BATCH_BYTES - 1);
        self.bytes[..copied].copy_from_slice(&text.as_bytes()[..copied]);
        let ascii = self.bytes[..copied].is_ascii();
        if !ascii {
            self.classify(simd, vocabulary, copied);
        }

        // A window must not look at bytes of the text that were not copied.
        let stop = if copied == text.len() {
            copied
        } else {
            copied - WIDTH
        };
        let mut at = 0;
        (self.bounds[0], self.spans) = (0, 0);
        while at < stop {
            let (rest, bytes) = (&text[at..], load(simd, &self.bytes, at));
            let starts = Window::new(vocabulary.pattern, rest, bytes, &self.classes[at..]).starts();
            if let Some(last) = starts.checked_ilog2() {
                let len = last as usize;
                let cuts = if ascii {
                    0
                } else {
                    self.cuts(simd, at, len) & !1
                };
                self.add_bounds(simd, starts | cuts, at);
                at += len;
            } else {
                let end = at + vocabulary.pattern.first_piece(rest);
                if end > copied {
                    break;
                }
                for from in (at + 1..=end).step_by(WIDTH) {
                    let len = end - from;
                    self.add_bounds(simd, self.cuts(simd, from, len) | bit(len), from);
                }
                at = end;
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
            count += bits::list(simd, firsts, at, &mut self.bounds[count..]);
        }
        for &at in &self.bounds[..count] {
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
    fn add_bounds<S: Simd>(&mut self, simd: S, mask: u64, at: usize) {
        self.spans += bits::list(simd, mask, at, &mut self.bounds[self.spans + 1..]);
    }

    #[inline(always)]
    pub(super) fn spans(&self) -> impl Iterator<Item = Span> {
        self.bounds[..=self.spans]
            .array_windows()
            .map(|&[start, end]| Span { start, end })
    }

    #[inline(always)]
    pub(super) fn bytes(&self, span: Span) -> &[u8] {
        &self.bytes[span.start.into()..span.end.into()]
    }

    #[inline(always)]
    pub(super) fn small_key(&self, span: Span) -> SmallKey {
        SmallKey::new(self.read(span.start), span.len())
    }

    #[inline(always)]
    pub(super) fn key(&self, span: Span) -> Key {
        Key::new(self.read(span.start), span.len())
    }

    /// `N` bytes from `start` on, which may go beyond the text.
    #[inline(always)]
    pub(super) fn read<const N: usize>(&self, start: u16) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.bytes[usize::from(start) % BATCH_BYTES..][..N]);
        bytes
    }
}

/// Decodes one character of two or more bytes.
#[inline(always)]
fn code_point<const N: usize>(utf8: [u8; N]) -> u32 {
    let first = u32::from(utf8[0] & 0x7f >> N);
    (utf8[1..].iter()).fold(first, |bits, &byte| bits << 6 | u32::from(byte & 0x3f))
}
