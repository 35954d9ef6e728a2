//! BM25 over documents, each with a share of its neighbours' words, and over whole threads.

use std::mem::take;

use super::Rules;
use super::query::{Query, documents_with};
use crate::index::{Index, NOWHERE, Node, Posting, Totals};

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
            if conversational {
                scorer.fetch_nodes(postings);
                threads_with_term += scorer.count_in_threads(postings);
            }
            if conversational && rules.neighbours {
                scorer.score_with_neighbours(postings, in_documents, document_norm);
            } else {
                scorer.score_alone(postings, in_documents, document_norm);
            }
        }
        for scorer in &mut scorers {
            scorer.score_threads(weight * idf(threads_with_term, threads), thread_norm);
        }
    }
    scorers.into_iter().map(|scorer| scorer.scores).collect()
}

/// What an occurrence counts for each of a turn's neighbours. An answer seldom repeats its question,
/// and a speaker stays on a subject across a reply.
fn shares(node: Node) -> [u8; 4] {
    [6 * u8::from(node.asks()), 3, 2, 1]
}

struct Scorer<'a> {
    index: &'a Index,
    scores: Scores,
    /// Occurrences of the current term, and all zero between terms.
    counts: Vec<u8>,
    thread_counts: Vec<u32>,
    /// The node of each posting of the current term.
    nodes: Vec<Node>,
    /// The threads that hold the current term.
    threads: Vec<usize>,
}

impl<'a> Scorer<'a> {
    fn new(index: &'a Index) -> Self {
        let (slots, threads) = (index.slots(), index.threads.len());
        Self {
            index,
            scores: Scores { documents: vec![0.0; slots], threads: vec![0.0; threads] },
            counts: vec![0; slots],
            thread_counts: vec![0; threads],
            nodes: Vec::new(),
            threads: Vec::new(),
        }
    }

    /// In a loop of their own, the cache misses overlap.
    fn fetch_nodes(&mut self, postings: &[Posting]) {
        let nodes = &self.index.nodes[..];
        self.nodes.clear();
        self.nodes.extend(postings.iter().map(|posting| nodes[posting.slot()]));
    }

    fn score_alone(&mut self, postings: &[Posting], weight: f32, norm: Norm) {
        let (lengths, scores) = (&self.index.lengths[..], &mut self.scores.documents[..]);
        for posting in postings {
            let slot = posting.slot();
            scores[slot] += weight * norm.saturate(posting.count() as f32, lengths[slot].into());
        }
    }

    fn score_with_neighbours(&mut self, postings: &[Posting], weight: f32, norm: Norm) {
        let (links, lengths) = (&self.index.links[..], &self.index.lengths[..]);
        // One length for all three lets one bounds check serve them.
        let (counts, scores) =
            (&mut self.counts[..lengths.len()], &mut self.scores.documents[..lengths.len()]);
        for (posting, node) in postings.iter().zip(&self.nodes) {
            let own = posting.slot();
            let occurrences = posting.count().min((u8::MAX / WHOLE).into()) as u8;
            for (slot, share) in node.neighbours(links, own).into_iter().zip(shares(*node)) {
                let share = if slot == own { 0 } else { share * occurrences };
                counts[slot] = counts[slot].saturating_add(share);
            }
            counts[own] = counts[own].saturating_add(WHOLE * occurrences);
        }
        let norm = norm.scaled(WHOLE.into());
        // A slot that is visited again has a count of zero by then, and gains nothing.
        let mut score = |slot: usize| {
            scores[slot] +=
                weight * norm.saturate(take(&mut counts[slot]).into(), lengths[slot].into());
        };
        for (posting, node) in postings.iter().zip(&self.nodes) {
            score(posting.slot());
            for slot in node.neighbours(links, posting.slot()) {
                score(slot);
            }
        }
    }

    /// Gives the number of threads that hold the term.
    fn count_in_threads(&mut self, postings: &[Posting]) -> usize {
        self.threads.resize(postings.len(), 0);
        let (counts, threads) = (&mut self.thread_counts[..], &mut self.threads[..]);
        let mut found = 0;
        for (posting, node) in postings.iter().zip(&self.nodes) {
            let thread = node.thread() as usize;
            // Written every time and kept only if new, since a branch would be a coin toss.
            threads[found] = thread;
            found += usize::from((counts[thread] == 0) & (thread != NOWHERE as usize));
            counts[thread] += posting.count();
        }
        counts[NOWHERE as usize] = 0;
        self.threads.truncate(found);
        found
    }

    fn score_threads(&mut self, weight: f32, norm: Norm) {
        let (counts, scores) = (&mut self.thread_counts[..], &mut self.scores.threads[..]);
        let threads = &self.index.threads[..];
        for &thread in &self.threads {
            scores[thread] += weight
                * norm.saturate(take(&mut counts[thread]) as f32, threads[thread].length as f32);
        }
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
        Norm { base: self.k1 * (1.0 - self.b), per_word: self.k1 * self.b / mean_length }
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
        Self { base: self.base * factor, per_word: self.per_word * factor }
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
