//! BM25 over documents, each with a share of its neighbours' words, and over whole threads.

use std::hint::black_box;
use std::mem::{replace, take};

use super::Rules;
use super::query::{Query, Word};
use super::scan::higher;
use crate::index::{Flags, Index, NO_SLOT, Node, Occurrences, Outline, Posting, Totals};

const DOCUMENTS: Bm25 = Bm25 { k1: 0.9, b: 0.75 };
const THREADS: Bm25 = Bm25 { k1: 1.2, b: 0.75 };
const TURNS: Bm25 = Bm25 { k1: 0.55, b: 0.45 };
/// A turn's length is measured against what a person says in one go, and not against the mean: an
/// assistant's long replies would raise that until they passed for normal. A shorter turn
/// gains nothing by it, since those that say least are the shortest.
const USUAL_TURN_WORDS: f32 = 20.0;
/// A longer turn lends its neighbours no more in all than one of this many words.
const MAX_LENT_WORDS: u32 = 30;

/// People seldom say their own name, so a speaker's name in a text is weak evidence.
const NAME_WEIGHT: f32 = 0.2;
/// A speaker's name that is in more texts than this is a form of address, and no evidence at all.
const MAX_MENTIONS: f32 = 500.0;

/// One occurrence, in the fractions by which occurrences are counted.
const WHOLE: f32 = 512.0;

/// Turns are scored this many at a time, since a word counts for the turns around it too.
const BLOCK: usize = 8;

/// The scores of one index, by slot.
#[derive(Debug)]
pub(super) struct Scores {
    pub(super) documents: Vec<f32>,
    pub(super) threads: Vec<f32>,
}

/// Scores several indexes as if they were one. Also gives the weight of each word of the query.
pub(super) fn score(indexes: &[&Index], query: &Query, rules: Rules) -> (Vec<Scores>, Vec<f32>) {
    let documents = pooled(indexes, |outline| outline.document_totals);
    let threads = pooled(indexes, |outline| outline.thread_totals);
    let turns: u64 = indexes.iter().map(|index| index.outline.turns).sum();
    let others =
        Totals { count: documents.count - turns, length: documents.length - threads.length };
    let turn_norm = Norm { min_length: USUAL_TURN_WORDS, ..TURNS.norm(USUAL_TURN_WORDS) };
    let norms = [turn_norm, DOCUMENTS.norm(mean_length(others))];
    let thread_norm = THREADS.norm(mean_length(threads));
    let mut scorers: Vec<Scorer<'_>> =
        indexes.iter().map(|index| Scorer::new(&index.outline)).collect();
    let score_word = |word: &Word| {
        let is_name = rules.speakers && word.is_name;
        let is_address = is_name && word.documents() > MAX_MENTIONS && query.has_subject();
        if is_address || word.documents() == 0.0 {
            return 0.0;
        }
        let weight = word.weight * if is_name { NAME_WEIGHT } else { 1.0 };
        let in_documents = weight * idf(word.documents(), documents);
        for (position, scorer) in scorers.iter_mut().enumerate() {
            for form in &word.forms {
                scorer.count(&form.found[position].postings, form.share, rules);
            }
            scorer.score_documents(in_documents, norms);
        }
        let in_threads = weight * idf(scorers.iter().map(Scorer::threads_found).sum(), threads);
        scorers.iter_mut().for_each(|scorer| scorer.score_threads(in_threads, thread_norm));
        in_documents
    };
    let weights = query.words.iter().map(score_word).collect();
    (scorers.into_iter().map(Scorer::finish).collect(), weights)
}

/// What an occurrence counts for each of a turn's neighbours, in 32nds. An answer seldom repeats its
/// question, and a speaker stays on a subject across a reply.
fn shares(node: Node) -> [u32; 4] {
    let (shares, has) = ([18 * u32::from(node.is(Flags::ASKS)), 10, 5, 3], node.has_neighbours());
    std::array::from_fn(|place| shares[place] * u32::from(has[place]))
}

struct Scorer<'a> {
    outline: &'a Outline,
    scores: Scores,
    /// Occurrences of the current word, and all zero between words.
    counts: Vec<u16>,
    thread_counts: Vec<u32>,
    /// The blocks in which a turn has a count. One may come more than once.
    blocks: Vec<u32>,
    /// The slots of the other documents that have a count.
    others: Vec<u32>,
    /// The threads that have a count, each once.
    threads: Vec<u32>,
    /// The node and length of each posting of the current form.
    fetched: Vec<(Node, u16)>,
}

impl<'a> Scorer<'a> {
    fn new(outline: &'a Outline) -> Self {
        let (slots, threads) = (outline.slots().next_multiple_of(BLOCK), outline.threads.len());
        Self {
            outline,
            scores: Scores { documents: zeros(slots), threads: vec![0.0; threads] },
            counts: zeros(slots),
            thread_counts: vec![0; threads],
            blocks: Vec::new(),
            others: Vec::new(),
            threads: Vec::new(),
            fetched: Vec::new(),
        }
    }

    /// Counts the occurrences of one form of the current word.
    fn count(&mut self, postings: &[Posting], share: f32, rules: Rules) {
        let outline @ Outline { nodes, lengths, .. } = self.outline;
        // In a loop of their own, the cache misses overlap.
        let fetch = |posting: &Posting| (nodes[posting.slot()], lengths[posting.slot()]);
        self.fetched.clear();
        self.fetched.extend(postings.iter().map(fetch));

        let (one, counts) = ((share * WHOLE) as u32, &mut self.counts[..]);
        let most_lent = MAX_LENT_WORDS * u32::from(rules.neighbours);
        let add = |count: &mut u16, more: u32| *count = count.saturating_add(more as u16);
        // Blocks and threads are written every time and kept only if new, since a branch would
        // often be mispredicted.
        let (mut threads_found, mut blocks_found) = (self.threads.len(), self.blocks.len());
        self.threads.resize(threads_found + postings.len(), NO_SLOT);
        self.blocks.resize(blocks_found + 5 * postings.len(), 0);
        let (blocks, mut last_block) = (&mut self.blocks[..], u32::MAX);
        let mut mark = |slot: usize| {
            let block = (slot / BLOCK) as u32;
            blocks[blocks_found] = block;
            blocks_found += usize::from(replace(&mut last_block, block) != block);
        };
        for (posting, &(node, length)) in postings.iter().zip(&self.fetched) {
            let (own, count, thread) = (posting.slot(), one * posting.count(), node.thread());
            if thread == NO_SLOT {
                add(&mut counts[own], count);
                self.others.push(own as u32);
                continue;
            }
            let lent = count * most_lent / u32::from(length).max(MAX_LENT_WORDS);
            let [next, second_next, previous, second_previous] =
                shares(node).map(|share| lent * share / 32);
            let amounts = [second_previous, previous, count, next, second_next, 0, 0, 0];
            let around =
                counts.get_mut(own.wrapping_sub(2)..).and_then(<[_]>::first_chunk_mut::<8>);
            if let Some(around) = around.filter(|_| node.has_adjacent_neighbours()) {
                around.iter_mut().zip(amounts).for_each(|(count, more)| add(count, more));
                [own - 2, own + 2].into_iter().for_each(&mut mark);
            } else {
                let [next, second_next, previous, second_previous] = outline.neighbours(node, own);
                for (slot, more) in
                    [second_previous, previous, own, next, second_next].into_iter().zip(amounts)
                {
                    add(&mut counts[slot], more);
                    mark(slot);
                }
            }
            let in_thread = &mut self.thread_counts[thread as usize];
            self.threads[threads_found] = thread;
            threads_found += usize::from(*in_thread == 0);
            *in_thread = in_thread.saturating_add(count);
        }
        self.threads.truncate(threads_found);
        self.blocks.truncate(blocks_found);
    }

    /// Scoring a slot takes its count, so it gains nothing if it comes again.
    fn score_documents(&mut self, weight: f32, [turns, others]: [Norm; 2]) {
        let (counts, scores) = (&mut self.counts[..], &mut self.scores.documents[..]);
        let lengths = &self.outline.lengths[..];
        for slot in self.others.drain(..).map(|slot| slot as usize) {
            scores[slot] +=
                weight * others.saturate(take(&mut counts[slot]).into(), lengths[slot].into());
        }

        let (lengths, rest) = lengths.as_chunks::<BLOCK>();
        let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0));
        let (counts, scores) =
            (counts.as_chunks_mut::<BLOCK>().0, scores.as_chunks_mut::<BLOCK>().0);
        for block in self.blocks.drain(..).map(|block| block as usize) {
            let (counts, lengths) =
                (take(&mut counts[block]), *lengths.get(block).unwrap_or(&last));
            for (lane, score) in scores[block].iter_mut().enumerate() {
                *score += weight * turns.saturate(counts[lane].into(), lengths[lane].into());
            }
        }
    }

    fn finish(mut self) -> Scores {
        self.scores.documents.truncate(self.outline.slots());
        self.scores
    }

    /// How many threads hold the current word, with those of other forms counted in part.
    fn threads_found(&self) -> f32 {
        let count =
            |thread: &u32| u64::from(self.thread_counts[*thread as usize].min(WHOLE as u32));
        self.threads.iter().map(count).sum::<u64>() as f32 / WHOLE
    }

    fn score_threads(&mut self, weight: f32, norm: Norm) {
        let (counts, scores) = (&mut self.thread_counts[..], &mut self.scores.threads[..]);
        let threads = &self.outline.threads[..];
        for thread in self.threads.drain(..).map(|thread| thread as usize) {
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
    fn norm(self, usual_length: f32) -> Norm {
        let k1 = self.k1 * WHOLE;
        Norm { base: k1 * (1.0 - self.b), per_word: k1 * self.b / usual_length, min_length: 0.0 }
    }
}

#[derive(Clone, Copy)]
struct Norm {
    base: f32,
    per_word: f32,
    min_length: f32,
}

impl Norm {
    fn saturate(self, count: f32, length: f32) -> f32 {
        count / (count + self.base + self.per_word * higher(length, self.min_length))
    }
}

/// Zeros that are written. Fresh memory that is first read and then written faults twice a page.
fn zeros<T: Copy + Default>(count: usize) -> Vec<T> {
    let mut zeros = black_box(Vec::with_capacity(count));
    zeros.resize(count, T::default());
    zeros
}

fn idf(with_word: f32, totals: Totals) -> f32 {
    let all = totals.count as f32;
    let with_word = with_word.min(all);
    ((all - with_word + 0.5) / (with_word + 0.5)).ln_1p()
}

fn mean_length(totals: Totals) -> f32 {
    totals.length.max(1) as f32 / totals.count.max(1) as f32
}

fn pooled(indexes: &[&Index], totals: impl Fn(&Outline) -> Totals) -> Totals {
    Totals {
        count: indexes.iter().map(|index| totals(&index.outline).count).sum(),
        length: indexes.iter().map(|index| totals(&index.outline).length).sum(),
    }
}
