//! BM25 over documents, each with a share of its neighbours' words, and over whole threads.

use std::mem::take;

use super::Rules;
use super::query::{Query, documents_with};
use crate::index::{Index, Links, NOWHERE, Posting, Totals};

/// A turn is short and says a thing once, so repetition and length tell little.
const TURNS: Bm25 = Bm25 { k1: 0.5, b: 0.25 };
const DOCUMENTS: Bm25 = Bm25 { k1: 1.2, b: 0.75 };

/// People seldom say their own name, so a speaker's name in a text is weak evidence.
const NAME_WEIGHT: f32 = 0.2;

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
        let mut threads_with_term = 0;
        for scorer in &mut scorers {
            let postings = scorer.index.postings(term);
            let weight = weight * idf(documents_with(term, indexes), documents);
            if conversational && rules.neighbours {
                scorer.score_documents(postings, with_neighbours, weight, document_norm);
            } else {
                scorer.score_documents(postings, |slot, _| [(slot, 1.0)], weight, document_norm);
            }
            threads_with_term += scorer.count_in_threads(postings);
        }
        for scorer in &mut scorers {
            scorer.score_threads(weight * idf(threads_with_term, threads), thread_norm);
        }
    }
    scorers.into_iter().map(Scorer::finish).collect()
}

/// Where a turn's words count, and how much. An answer seldom repeats its question, and a speaker
/// stays on a subject across the other's reply.
fn with_neighbours(slot: usize, links: &Links) -> [(usize, f32); 5] {
    let [next, after_next] = links.after.map(|slot| slot as usize);
    let [previous, before_previous] = links.before.map(|slot| slot as usize);
    let answer = 0.6 * f32::from(links.asks);
    [
        (slot, 1.0),
        (next, answer),
        (after_next, 0.3),
        (previous, 0.2),
        (before_previous, 0.1),
    ]
}

struct Scorer<'a> {
    index: &'a Index,
    scores: Scores,
    /// Occurrences of the current term, and all zero between terms.
    counts: Scores,
    threads_with_term: Vec<usize>,
}

impl<'a> Scorer<'a> {
    fn new(index: &'a Index) -> Self {
        let zeros = || Scores {
            documents: vec![0.0; index.slots()],
            threads: vec![0.0; index.threads.len()],
        };
        Self {
            index,
            scores: zeros(),
            counts: zeros(),
            threads_with_term: Vec::new(),
        }
    }

    fn score_documents<const N: usize>(
        &mut self,
        postings: &[Posting],
        shares: impl Fn(usize, &Links) -> [(usize, f32); N],
        weight: f32,
        norm: Norm,
    ) {
        let shares = |posting: &Posting| shares(posting.slot(), &self.index.links[posting.slot()]);
        let (counts, scores) = (
            &mut self.counts.documents[..],
            &mut self.scores.documents[..],
        );
        for posting in postings {
            for (slot, share) in shares(posting) {
                counts[slot] += share * posting.count() as f32;
            }
        }
        // A slot that is visited again has a count of zero by then, and gains nothing.
        for posting in postings {
            for (slot, _) in shares(posting) {
                scores[slot] += weight
                    * norm.saturate(take(&mut counts[slot]), self.index.lengths[slot] as f32);
            }
        }
    }

    /// Gives the number of threads that hold the term.
    fn count_in_threads(&mut self, postings: &[Posting]) -> usize {
        let counts = &mut self.counts.threads[..];
        self.threads_with_term.resize(postings.len(), 0);
        let mut found = 0;
        for posting in postings {
            let thread = self.index.links[posting.slot()].thread as usize;
            self.threads_with_term[found] = thread;
            found += usize::from((counts[thread] == 0.0) & (thread != NOWHERE as usize));
            counts[thread] += posting.count() as f32;
        }
        self.threads_with_term.truncate(found);
        found
    }

    fn score_threads(&mut self, weight: f32, norm: Norm) {
        for &thread in &self.threads_with_term {
            let count = take(&mut self.counts.threads[thread]);
            self.scores.threads[thread] +=
                weight * norm.saturate(count, self.index.threads[thread].length as f32);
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
