//! BM25 over documents, each with a share of its neighbours' words, and over whole threads.

use std::mem::take;

use super::Rules;
use super::query::{Query, documents_with};
use crate::index::{Index, NOWHERE, Node, Posting, Slot, Totals};

/// A turn is short and says a thing once, so repetition and length tell little.
const TURNS: Bm25 = Bm25 { k1: 0.5, b: 0.25 };
const DOCUMENTS: Bm25 = Bm25 { k1: 1.2, b: 0.75 };

/// People seldom say their own name, so a speaker's name in a text is weak evidence.
const NAME_WEIGHT: f32 = 0.2;
/// A speaker's name that is in more texts than this is a form of address, and no evidence at all.
const MAX_MENTIONS: usize = 500;

/// Shares of an occurrence are counted in tenths, so that a count fits a byte.
const WHOLE: u8 = 10;

/// The scores of one index, by slot.
#[derive(Debug)]
pub(super) struct Scores {
    pub(super) documents: Vec<f32>,
    pub(super) threads: Vec<f32>,
}

/// Scores several indexes as if they were one.
pub(super) fn score(indexes: &[&Index], query: &Query, rules: Rules) -> Vec<Scores> {
    let documents = pooled(indexes, |index| index.document_totals);
    let threads = pooled(indexes, |index| index.thread_totals);
    let conversational = threads.count > 0;
    let document_norm = if conversational { TURNS } else { DOCUMENTS }.norm(documents);
    let thread_norm = DOCUMENTS.norm(threads);
    let mut scorers: Vec<Scorer<'_>> = indexes.iter().map(|index| Scorer::new(index)).collect();
    for &term in &query.terms {
        let is_name = rules.speakers && query.names.contains(&term);
        let weight = if is_name { NAME_WEIGHT } else { 1.0 };
        let with_term = documents_with(term, indexes);
        if is_name && with_term > MAX_MENTIONS && query.has_subject() {
            continue;
        }
        let in_documents = weight * idf(with_term, documents);
        let mut threads_with_term = 0;
        for scorer in &mut scorers {
            let postings = scorer.index.postings(term);
            if conversational && rules.neighbours {
                scorer.score_with_neighbours(postings, in_documents, document_norm);
            } else {
                scorer.score_alone(postings, in_documents, document_norm);
            }
            if conversational {
                threads_with_term += scorer.count_in_threads(postings);
            }
        }
        for scorer in &mut scorers {
            scorer.score_threads(weight * idf(threads_with_term, threads), thread_norm);
        }
    }
    scorers.into_iter().map(Scorer::finish).collect()
}

/// A turn's occurrences of a term, and where they count.
struct Reach {
    /// The turn, the two after it, and the two before it.
    slots: [Slot; 5],
    occurrences: u8,
    asks: bool,
}

impl Reach {
    fn new(posting: Posting, nodes: &[Node]) -> Self {
        let Node {
            next,
            previous,
            asks,
            ..
        } = nodes[posting.slot()];
        Self {
            slots: [
                posting.slot() as Slot,
                next,
                nodes[next as usize].next,
                previous,
                nodes[previous as usize].previous,
            ],
            occurrences: posting.count().min((u8::MAX / WHOLE).into()) as u8,
            asks,
        }
    }

    /// An answer seldom repeats its question, and a speaker stays on a subject across a reply.
    fn shares(&self) -> [u8; 5] {
        [WHOLE, 6 * u8::from(self.asks), 3, 2, 1].map(|share| share * self.occurrences)
    }
}

struct Scorer<'a> {
    index: &'a Index,
    scores: Scores,
    /// Occurrences of the current term, and all zero between terms.
    counts: Vec<u8>,
    thread_counts: Vec<u32>,
    /// The thread of each posting of the current term.
    threads: Vec<usize>,
}

impl<'a> Scorer<'a> {
    fn new(index: &'a Index) -> Self {
        let (slots, threads) = (index.slots(), index.threads.len());
        Self {
            index,
            scores: Scores {
                documents: vec![0.0; slots],
                threads: vec![0.0; threads],
            },
            counts: vec![0; slots],
            thread_counts: vec![0; threads],
            threads: Vec::new(),
        }
    }

    fn score_alone(&mut self, postings: &[Posting], weight: f32, norm: Norm) {
        let (lengths, scores) = (&self.index.lengths[..], &mut self.scores.documents[..]);
        for posting in postings {
            let slot = posting.slot();
            scores[slot] += weight * norm.saturate(posting.count() as f32, lengths[slot].into());
        }
    }

    fn score_with_neighbours(&mut self, postings: &[Posting], weight: f32, norm: Norm) {
        let (nodes, lengths) = (&self.index.nodes[..], &self.index.lengths[..]);
        // One length for all three lets one bounds check serve them.
        let (counts, scores) = (
            &mut self.counts[..lengths.len()],
            &mut self.scores.documents[..lengths.len()],
        );
        // Fetched in a loop of their own, the nodes' cache misses overlap.
        let reaches: Vec<Reach> = postings
            .iter()
            .map(|posting| Reach::new(*posting, nodes))
            .collect();
        for reach in &reaches {
            for (slot, share) in reach.slots.into_iter().zip(reach.shares()) {
                counts[slot as usize] = counts[slot as usize].saturating_add(share);
            }
        }
        let norm = norm.scaled(WHOLE.into());
        // A slot that is visited again has a count of zero by then, and gains nothing.
        for reach in &reaches {
            for slot in reach.slots.map(|slot| slot as usize) {
                scores[slot] +=
                    weight * norm.saturate(take(&mut counts[slot]).into(), lengths[slot].into());
            }
        }
    }

    /// Gives the number of threads that hold the term.
    fn count_in_threads(&mut self, postings: &[Posting]) -> usize {
        self.threads.clear();
        self.threads.extend(
            postings
                .iter()
                .map(|posting| self.index.nodes[posting.slot()].thread as usize),
        );
        let (counts, mut found) = (&mut self.thread_counts[..], 0);
        for (&thread, posting) in self.threads.iter().zip(postings) {
            found += usize::from((counts[thread] == 0) & (thread != NOWHERE as usize));
            counts[thread] += posting.count();
        }
        counts[NOWHERE as usize] = 0;
        found
    }

    fn score_threads(&mut self, weight: f32, norm: Norm) {
        let (counts, scores) = (&mut self.thread_counts[..], &mut self.scores.threads[..]);
        let threads = &self.index.threads[..];
        for &thread in &self.threads {
            scores[thread] += weight
                * norm.saturate(
                    take(&mut counts[thread]) as f32,
                    threads[thread].length as f32,
                );
        }
    }

    fn finish(mut self) -> Scores {
        self.scores.documents[NOWHERE as usize] = 0.0;
        self.scores
    }
}

#[derive(Clone, Copy)]
struct Bm25 {
    k1: f32,
    b: f32,
}

impl Bm25 {
    fn norm(self, totals: Totals) -> Norm {
        let mean_length = totals.length.max(1) as f32 / totals.count.max(1) as f32;
        Norm {
            base: self.k1 * (1.0 - self.b),
            per_word: self.k1 * self.b / mean_length,
        }
    }
}

#[derive(Clone, Copy)]
struct Norm {
    base: f32,
    per_word: f32,
}

impl Norm {
    /// For counts that are multiplied by `factor`.
    fn scaled(self, factor: f32) -> Self {
        Self {
            base: self.base * factor,
            per_word: self.per_word * factor,
        }
    }

    fn saturate(self, count: f32, length: f32) -> f32 {
        count / (count + self.base + self.per_word * length)
    }
}

fn idf(with_term: usize, totals: Totals) -> f32 {
    let (with_term, all) = (with_term as f32, totals.count as f32);
    ((all - with_term + 0.5) / (with_term + 0.5)).ln_1p()
}

fn pooled(indexes: &[&Index], totals: impl Fn(&Index) -> Totals) -> Totals {
    Totals {
        count: indexes.iter().map(|index| totals(index).count).sum(),
        length: indexes.iter().map(|index| totals(index).length).sum(),
    }
}
