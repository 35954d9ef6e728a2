//! Ranks memories and passages. It reads only the indexes that it is given, so no other tenant's
//! data can affect a result.

mod best;
mod keywords;
mod period;
mod proximity;
mod query;
mod rules;
mod scan;
mod semantic;
mod update;

pub(crate) use self::best::{Limit, Ranked, Ranking, with_reserved};
use self::best::{Scored, Shortlist};
use self::keywords::Scores;
pub(crate) use self::period::day;
pub(crate) use self::query::{Query, clip};
pub use self::rules::Rules;
use self::scan::BlockMax;
use crate::index::{Flags, Index, NO_SLOT, Vector};

// Added to a keyword score that runs from 0 to 1.
const THREAD_WEIGHT: f32 = 0.35;
/// A reply spells out the subject of the turn that it answers.
const REPLY_WEIGHT: f32 = 0.2;
const IN_PERIOD: f32 = 0.6;

// Factors on the sum.
const NAMED_SPEAKER: f32 = 1.6;
const ASSISTANT: f32 = 0.75;
/// A turn that ends in a question counts for `words / (words + this)`: a long one also states facts.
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
    let score = |index, slot| ranker.scored(index, slot, ranker.sum(index, slot));
    list.closest = ranker.closest.map(|(index, slot)| score(index, slot));
    if let Some(first) = first.filter(|_| rules.dates) {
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
    /// The index and slot of the document that is closest in meaning.
    closest: Option<(usize, usize)>,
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
        let (mut closest, mut highest) = (None, 0.0);
        if let Some(vector) = vector {
            let closeness = semantic::score(indexes, vector, rules.neighbours);
            for (index, (scores, closeness)) in scores.iter_mut().zip(closeness).enumerate() {
                for (slot, closeness) in closeness.into_iter().enumerate() {
                    scores.documents[slot] += unit * closeness;
                    if closeness > highest {
                        (closest, highest) = (Some((index, slot)), closeness);
                    }
                }
            }
        }
        if let Some(period) = query.period.as_ref().filter(|_| rules.dates) {
            let (first, last) = (*period.near.start(), *period.near.end());
            for (scores, days) in scores.iter_mut().zip(&period.days) {
                let (stored, tail) = scores.documents[1..].split_at_mut(days.stored.len());
                for (scores, days) in [(stored, &days.stored[..]), (tail, &days.tail[..])] {
                    for (score, day) in scores.iter_mut().zip(days) {
                        *score += unit * IN_PERIOD * f32::from((first <= *day) & (*day <= last));
                    }
                }
            }
        }
        let thread_weight = THREAD_WEIGHT * f32::from(rules.threads);
        let reply_weight = REPLY_WEIGHT * f32::from(rules.neighbours);
        Self {
            indexes,
            query,
            rules,
            scores,
            unit,
            thread_weight,
            reply_weight,
            thread_unit,
            closest,
        }
    }

    /// Ranks the highest keyword scores first. They set a threshold that most other documents cannot
    /// reach with any bonus, so those are skipped without reading their thread or speaker.
    fn best(&self, count: usize) -> Shortlist {
        let peaks =
            Vec::from_iter(self.scores.iter().map(|scores| BlockMax::new(&scores.documents)));
        let highest = peaks.iter().map(BlockMax::highest).fold(0.0, f32::max) / self.unit;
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
        if node.thread() == NO_SLOT {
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
        let asks = node.is(Flags::ENDS_IN_QUESTION) && node.thread() != NO_SLOT;
        let score = sum
            * factor(self.rules.speakers && named, NAMED_SPEAKER)
            * factor(self.rules.speakers && node.is(Flags::BY_ASSISTANT), ASSISTANT)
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
