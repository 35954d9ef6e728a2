//! The one ranking. It reads only the indexes that it is given, so nothing outside them can move
//! a result.

mod best;
mod keywords;
mod meaning;
mod period;
mod proximity;
mod query;
mod rules;
mod scan;
mod update;

pub(crate) use self::best::{Limit, Ranked, Ranking};
use self::best::{Scored, Shortlist};
use self::keywords::Scores;
pub(crate) use self::period::day;
pub(crate) use self::query::{Query, clip};
pub use self::rules::Rules;
use self::scan::Peaks;
use crate::index::{Index, NOWHERE, Traits, Vector};

// Added to a keyword score that runs from 0 to 1.
const THREAD_WEIGHT: f32 = 0.35;
/// A reply spells out the subject of the turn that it answers.
const REPLY_WEIGHT: f32 = 0.2;
const IN_PERIOD: f32 = 0.6;

// Factors on the sum.
const NAMED_SPEAKER: f32 = 1.6;
const ASSISTANT: f32 = 0.75;
/// A turn that ends in a question counts for `words / (words + this)`: a long one also tells.
const ASKING_WORDS: f32 = 2.5;

/// Whether a keyword search is over in about a millisecond, and so may run on the async runtime.
pub(crate) fn is_quick(indexes: &[&Index], query: &Query) -> bool {
    let slots: usize = indexes.iter().map(|index| index.outline.slots()).sum();
    slots <= 200_000 && query.postings() <= 25_000
}

/// Scores every document, and keeps about `count` of the best.
pub(crate) fn shortlist(
    indexes: &[&Index],
    query: &Query,
    vector: Option<&Vector>,
    rules: Rules,
    count: usize,
) -> Shortlist {
    let ranker = Ranker::new(indexes, query, vector, rules);
    let mut list = ranker.best(count);
    let first = list.best.iter().max_by_key(|best| (best.score.to_bits(), best.index, best.slot));
    if let Some(first) = first.filter(|_| rules.dates) {
        let score = |index, slot| ranker.scored(index, slot, ranker.sum(index, slot));
        list.updates = update::candidates(indexes, query, *first, score);
    }
    list
}

struct Ranker<'a> {
    indexes: &'a [&'a Index],
    query: &'a Query,
    rules: Rules,
    scores: Vec<Scores>,
    /// The best keyword score. Other signals are brought to its scale, which saves rewriting all.
    unit: f32,
    thread_weight: f32,
    reply_weight: f32,
    thread_unit: f32,
}

impl<'a> Ranker<'a> {
    fn new(
        indexes: &'a [&'a Index],
        query: &'a Query,
        vector: Option<&Vector>,
        rules: Rules,
    ) -> Self {
        let (mut scores, weights) = keywords::score(indexes, query, rules);
        let unit = highest_or_one(scores.iter().map(|scores| &scores.documents[..]));
        let thread_unit = highest_or_one(scores.iter().map(|scores| &scores.threads[..]));
        for (number, scores) in scores.iter_mut().enumerate() {
            proximity::score(indexes, number, query, &weights, |slot, gain| {
                scores.documents[slot] += unit * gain
            });
        }
        if let Some(vector) = vector {
            let closeness = meaning::score(indexes, vector, rules.neighbours);
            for (scores, closeness) in scores.iter_mut().zip(closeness) {
                for (score, closeness) in scores.documents.iter_mut().zip(closeness) {
                    *score += unit * closeness;
                }
            }
        }
        if let Some(period) = query.period.as_ref().filter(|_| rules.dates) {
            let (first, last) = (*period.near.start(), *period.near.end());
            for (scores, days) in scores.iter_mut().zip(&period.days) {
                for (score, day) in scores.documents.iter_mut().zip(days) {
                    *score += if (first <= *day) & (*day <= last) { unit * IN_PERIOD } else { 0.0 };
                }
            }
        }
        let thread_weight = THREAD_WEIGHT * f32::from(rules.threads);
        let reply_weight = REPLY_WEIGHT * f32::from(rules.neighbours);
        Self { indexes, query, rules, scores, unit, thread_weight, reply_weight, thread_unit }
    }

    /// The best are ranked first. They set a bar that most others cannot reach by any bonus, and
    /// those are then passed over without a look at their thread or speaker.
    fn best(&self, count: usize) -> Shortlist {
        let peaks = Vec::from_iter(self.scores.iter().map(|scores| Peaks::new(&scores.documents)));
        let highest = peaks.iter().map(Peaks::highest).fold(0.0, f32::max) / self.unit;
        let highest_bonus = self.thread_weight + self.reply_weight * highest;
        // With room for rounding.
        let highest_factor =
            1.0001 * factor(self.rules.speakers && self.query.has_names(), NAMED_SPEAKER);
        let (mut best, mut ceiling) = (Shortlist::new(count), f32::INFINITY);
        for band in [0.7, 0.5, 0.0] {
            let hopeless = best.threshold / highest_factor - highest_bonus;
            let floor = self.unit * hopeless.max(band);
            for (index, peaks) in peaks.iter().enumerate() {
                let slots = peaks.between(floor, ceiling).into_iter();
                let mut sums = Vec::from_iter(slots.map(|slot| (slot, self.sum(index, slot))));
                sums.retain(|(_, sum)| sum * highest_factor >= best.threshold);
                best.offer(sums.into_iter().map(|(slot, sum)| self.scored(index, slot, sum)));
            }
            if hopeless >= band {
                break;
            }
            ceiling = floor;
        }
        best
    }

    /// A document's score with what its surroundings add. One in no thread is its own thread.
    fn sum(&self, index: usize, slot: usize) -> f32 {
        let (scores, outline) = (&self.scores[index], &self.indexes[index].outline);
        let (own, node) = (scores.documents[slot] / self.unit, outline.nodes[slot]);
        if node.thread() == NOWHERE {
            return own + self.thread_weight * own.min(1.0);
        }
        let thread = scores.threads[node.thread() as usize] / self.thread_unit;
        let [next, ..] = outline.neighbours(node, slot);
        let reply = if next == slot { 0.0 } else { scores.documents[next] / self.unit };
        own + self.thread_weight * thread + self.reply_weight * reply
    }

    fn scored(&self, index: usize, slot: usize, sum: f32) -> Scored {
        let outline = &self.indexes[index].outline;
        let (node, words) = (outline.nodes[slot], f32::from(outline.lengths[slot]));
        let named = self.query.names(index, slot);
        let asks = node.is(Traits::ENDS_IN_QUESTION) && node.thread() != NOWHERE;
        let score = sum
            * factor(self.rules.speakers && named, NAMED_SPEAKER)
            * factor(self.rules.speakers && node.is(Traits::BY_ASSISTANT), ASSISTANT)
            * factor(self.rules.statements && asks, words / (words + ASKING_WORDS));
        Scored { index, slot, score }
    }
}

fn factor(applies: bool, factor: f32) -> f32 {
    if applies { factor } else { 1.0 }
}

fn highest_or_one<'a>(scores: impl Iterator<Item = &'a [f32]>) -> f32 {
    Some(scores.map(scan::highest).fold(0.0, f32::max))
        .filter(|highest| *highest > 0.0)
        .unwrap_or(1.0)
}
