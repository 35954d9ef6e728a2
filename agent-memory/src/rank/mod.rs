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

use self::best::Best;
pub(crate) use self::best::{Limit, Ranked};
use self::keywords::Scores;
pub(crate) use self::period::day;
use self::query::Query;
pub(crate) use self::query::{clip, without_names};
pub use self::rules::Rules;
use self::scan::Peaks;
use crate::index::{Index, NOWHERE, Vector};
use crate::text::Tokenizer;

// Added to a keyword score that runs from 0 to 1.
const THREAD_WEIGHT: f32 = 0.35;
/// A reply spells out the subject of the turn that it answers.
const REPLY_WEIGHT: f32 = 0.2;
const IN_PERIOD: f32 = 0.8;
/// Plans are told just before their day, and events in the week after.
const PERIOD_MARGIN_DAYS: (i32, i32) = (1, 7);

// Factors on the sum.
const NAMED_SPEAKER: f32 = 1.6;
const ASSISTANT: f32 = 0.75;
/// A turn that ends in a question counts for `words / (words + this)`: a long one also tells.
const ASKING_WORDS: f32 = 2.5;

/// What a search found.
#[derive(Debug)]
pub(crate) struct Ranking {
    /// The best first, and the newer of two that tie.
    pub(crate) best: Vec<Ranked>,
    /// A newer statement with the words of the best, which may also be among them.
    pub(crate) update: Option<Ranked>,
}

/// Whether a keyword search is over in about a millisecond, and so may run on the async runtime.
pub(crate) fn is_quick(indexes: &[&Index], text: &str) -> bool {
    let postings = |term| indexes.iter().map(|index| index.most_postings(term)).sum::<usize>();
    text.len() <= 1_000
        && indexes.iter().map(|index| index.slots()).sum::<usize>() <= 200_000
        && Tokenizer::default().terms(text).into_iter().map(postings).sum::<usize>() <= 25_000
}

pub(crate) fn rank(
    indexes: &[&Index],
    text: &str,
    vector: Option<&Vector>,
    rules: Rules,
    limit: Limit,
) -> Ranking {
    let ranker = Ranker::new(indexes, Query::new(text, indexes), vector, rules);
    let best = ranker.best(limit);
    let statement = |index: usize, slot: usize| {
        let details = &indexes[index].details[slot];
        let states = !details.by_assistant && !details.ends_in_question;
        states.then(|| ranker.ranked(index, slot, ranker.sum(index, slot)))
    };
    let first = best.first().filter(|_| rules.dates);
    Ranking {
        update: first.and_then(|first| update::find(indexes, &ranker.query, first, statement)),
        best,
    }
}

struct Ranker<'a> {
    indexes: &'a [&'a Index],
    query: Query<'a>,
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
        query: Query<'a>,
        vector: Option<&Vector>,
        rules: Rules,
    ) -> Self {
        let (mut scores, weights) = keywords::score(indexes, &query, rules);
        let unit = highest_or_one(scores.iter().map(|scores| &scores.documents[..]));
        let thread_unit = highest_or_one(scores.iter().map(|scores| &scores.threads[..]));
        for (scores, index) in scores.iter_mut().zip(indexes) {
            proximity::score(index, &query, &weights, |slot, gain| {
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
            let (first, last) =
                (period.start() - PERIOD_MARGIN_DAYS.0, period.end() + PERIOD_MARGIN_DAYS.1);
            for (scores, index) in scores.iter_mut().zip(indexes) {
                for (score, day) in scores.documents.iter_mut().zip(&index.days) {
                    *score += if (first <= *day) & (*day <= last) { unit * IN_PERIOD } else { 0.0 };
                }
            }
        }
        let thread_weight = THREAD_WEIGHT * f32::from(rules.threads);
        let reply_weight = REPLY_WEIGHT * f32::from(rules.neighbours);
        Self { indexes, query, rules, scores, unit, thread_weight, reply_weight, thread_unit }
    }

    /// The best are ranked first. They set a bar that most others cannot reach by any bonus, and
    /// those are then passed over without a look at their thread or details.
    fn best(&self, limit: Limit) -> Vec<Ranked> {
        let peaks = Vec::from_iter(self.scores.iter().map(|scores| Peaks::new(&scores.documents)));
        let highest = peaks.iter().map(Peaks::highest).fold(0.0, f32::max) / self.unit;
        let highest_bonus = self.thread_weight + self.reply_weight * highest;
        // With room for rounding.
        let highest_factor =
            1.0001 * factor(self.rules.speakers && !self.query.names.is_empty(), NAMED_SPEAKER);
        let (mut best, mut ceiling) = (Best::new(limit), f32::INFINITY);
        for band in [0.7, 0.5, 0.0] {
            let hopeless = best.threshold / highest_factor - highest_bonus;
            let floor = self.unit * hopeless.max(band);
            for (index, peaks) in peaks.iter().enumerate() {
                let slots = peaks.between(floor, ceiling).into_iter();
                let mut sums = Vec::from_iter(slots.map(|slot| (slot, self.sum(index, slot))));
                sums.retain(|(_, sum)| sum * highest_factor >= best.threshold);
                best.offer(sums.into_iter().map(|(slot, sum)| self.ranked(index, slot, sum)));
            }
            if hopeless >= band {
                break;
            }
            ceiling = floor;
        }
        best.ranked
    }

    /// A document's score with what its surroundings add. One in no thread is its own thread.
    fn sum(&self, index: usize, slot: usize) -> f32 {
        let (scores, index) = (&self.scores[index], self.indexes[index]);
        let (own, node) = (scores.documents[slot] / self.unit, index.nodes[slot]);
        if node.thread() == NOWHERE {
            return own + self.thread_weight * own.min(1.0);
        }
        let thread = scores.threads[node.thread() as usize] / self.thread_unit;
        let [next, ..] = node.neighbours(&index.links, slot);
        let reply = if next == slot { 0.0 } else { scores.documents[next] / self.unit };
        own + self.thread_weight * thread + self.reply_weight * reply
    }

    fn ranked(&self, index: usize, slot: usize, sum: f32) -> Ranked {
        let Index { details, nodes, lengths, .. } = self.indexes[index];
        let (details, words) = (details[slot], f32::from(lengths[slot]));
        let named = details.name.iter().any(|word| self.query.names.contains(word));
        let asks = details.ends_in_question && nodes[slot].thread() != NOWHERE;
        let score = sum
            * factor(self.rules.speakers && named, NAMED_SPEAKER)
            * factor(self.rules.speakers && details.by_assistant, ASSISTANT)
            * factor(self.rules.statements && asks, words / (words + ASKING_WORDS));
        Ranked { index, slot, details, score }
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
