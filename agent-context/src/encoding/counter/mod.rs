//! Counts tokens without producing them.
//!
//! Text is split into spans a batch at a time. Single bytes and numbers are counted during the split. Each of
//! these steps then counts the spans that it can, and leaves the rest to the next, slower one:
//!
//! 1. a small table of the commonest tokens,
//! 2. the table of all tokens of up to 15 bytes,
//! 3. a memo of earlier merges,
//! 4. byte-pair merging.
//!
//! `#[inline(always)]` is what compiles a function for the instruction set that `dispatch!` picks.

mod batch;
mod bits;
mod block;
mod layout;
mod long;
mod memo;
mod merge;
mod pattern;
pub(super) mod pool;
mod spans;
mod tables;
#[cfg(test)]
mod tests;

use fearless_simd::{Level, Simd, dispatch};

use batch::Batch;
use layout::Key;
use memo::Memo;
use merge::Merger;
use spans::Parts;
use tables::{Probe, Vocabulary};

/// The working memory for counting in one encoding.
struct Scratch {
    vocabulary: &'static Vocabulary,
    batch: Box<Batch>,
    parts: Parts,
    probes: Vec<Probe>,
    memo: Memo,
    short: Merger<{ Key::MAX_LEN + 1 }>,
    medium: Merger<64>,
}

impl Scratch {
    fn new(vocabulary: &'static Vocabulary) -> Self {
        Self {
            vocabulary,
            batch: Batch::new(),
            parts: Parts::new(),
            probes: Vec::new(),
            memo: Memo::new(),
            short: Merger::default(),
            medium: Merger::default(),
        }
    }

    fn count(&mut self, level: Level, mut text: &str) -> usize {
        let vocabulary = self.vocabulary;
        let mut tokens = 0;
        while !text.is_empty() {
            let mut len =
                dispatch!(level, simd => self.batch.fill(simd, vocabulary, text, &mut self.parts));
            if len == 0 {
                len = vocabulary.pattern.first_piece(text);
                tokens += long::count(vocabulary, &text.as_bytes()[..len]);
            } else {
                tokens += dispatch!(level, simd => self.look_up(simd, text));
                if !(self.short.is_empty() && self.medium.is_empty()) {
                    tokens += dispatch!(level, simd => self.merge(simd));
                }
            }
            text = &text[len..];
        }
        tokens
    }

    /// Empties `parts`. Counts the spans that are tokens or remembered, and queues the others for merging.
    #[inline(always)]
    fn look_up<S: Simd>(&mut self, simd: S, text: &str) -> usize {
        let (batch, vocabulary) = (&*self.batch, *self.vocabulary);
        let spans = &mut *self.parts.spans;
        let mut total = std::mem::take(&mut self.parts.trivial);

        total += spans.sift(|_, span| vocabulary.is_common(batch.small_key(span)));

        // This table is too large to stay in cache, so every entry is asked for before any is read.
        self.probes.resize(spans.len().max(self.probes.len()), Probe::EMPTY);
        for (probe, span) in self.probes.iter_mut().zip(spans.iter()) {
            *probe = vocabulary.probe(simd, batch.key(span));
        }
        total += spans.sift(|at, _| self.probes[at].is_token());

        spans.sift(|_, span| {
            let tokens = self.memo.short(batch.key(span));
            total += tokens;
            tokens > 0
        });

        for span in spans.iter() {
            if self.short.takes(span) {
                self.short.push(span);
            } else if let Some(tokens) = self.memo.long(batch.bytes(span)) {
                total += tokens;
            } else {
                self.medium.push(span);
            }
        }
        spans.clear();
        for part in self.parts.long.drain(..) {
            let bytes = &text.as_bytes()[part];
            total += self.memo.long(bytes).unwrap_or_else(|| {
                let tokens = long::count(self.vocabulary, bytes);
                self.memo.insert_long(bytes, tokens);
                tokens
            });
        }
        total
    }

    /// Counts the queued spans and remembers them.
    #[inline(always)]
    fn merge<S: Simd>(&mut self, simd: S) -> usize {
        let (batch, vocabulary) = (&*self.batch, *self.vocabulary);
        let short = self.short.count(simd, &vocabulary, batch, |span, tokens| {
            self.memo.insert_short(batch.key(span), tokens);
        });
        let medium = self.medium.count(simd, &vocabulary, batch, |span, tokens| {
            self.memo.insert_long(batch.bytes(span), tokens);
        });
        short + medium
    }
}
