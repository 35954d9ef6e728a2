//! The one ranking. It reads only the indexes that it is given, so nothing outside them can move
//! a result.

mod keywords;
mod meaning;
mod query;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use self::query::Query;
pub(crate) use self::query::{clip, day, without_names};
use crate::index::{Details, Index, NOWHERE, Vector};

// Added to a keyword score that runs from 0 to 1.
const THREAD_WEIGHT: f32 = 0.4;
const IN_PERIOD: f32 = 0.8;
/// Plans are told just before their day, and events in the week after.
const PERIOD_MARGIN_DAYS: (i32, i32) = (1, 7);

// Factors on the sum.
const NAMED_SPEAKER: f32 = 1.5;
const ANSWERS_WHEN: f32 = 1.5;
const TELLS_TIME: f32 = 1.15;
const ENDS_IN_QUESTION: f32 = 0.85;

/// The rules that ranking adds to BM25. All are on by default, and they leave texts without a
/// thread, speaker or date alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// A turn is also found by the words of the two turns on either side.
    pub neighbours: bool,
    /// A turn gains when its whole thread matches.
    pub threads: bool,
    /// A day or month with its year in the query favours memories from that time.
    pub dates: bool,
    /// A speaker's name in the query favours what that speaker said.
    pub speakers: bool,
    /// A query that begins "when" or "how long" favours turns that mention a time.
    pub when: bool,
    /// Turns that report an event rank above those that end in a question.
    pub statements: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            neighbours: true,
            threads: true,
            dates: true,
            speakers: true,
            when: true,
            statements: true,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranked {
    /// The position of the document's index among those searched.
    pub(crate) index: usize,
    pub(crate) key: u64,
    pub(crate) score: f32,
}

/// Whether a keyword search costs less than handing it to another thread is worth.
pub(crate) fn is_quick(indexes: &[&Index], query: &str) -> bool {
    query.len() <= 1_000 && indexes.iter().map(|index| index.slots()).sum::<usize>() <= 10_000
}

/// The best documents first, and the newer of two that tie.
pub(crate) fn rank(
    indexes: &[&Index],
    text: &str,
    vector: Option<&Vector>,
    rules: Rules,
    limit: usize,
) -> Vec<Ranked> {
    let query = Query::new(text, indexes);
    let keywords = keywords::score(indexes, &query, rules);
    let meaning = vector.map(|vector| meaning::score(indexes, vector, rules.neighbours));
    let document_scale = scale(keywords.iter().map(|scores| &scores.documents[..]));
    let thread_scale = scale(keywords.iter().map(|scores| &scores.threads[..]));
    let thread_weight = THREAD_WEIGHT * f32::from(rules.threads);
    let (before, after) = PERIOD_MARGIN_DAYS;
    let period = query.period.as_ref().filter(|_| rules.dates);
    let period = period.map(|period| period.start() - before..=period.end() + after);
    let highest_factor = highest_factor(&query, rules);

    let mut best = Best::new(limit);
    for (position, (index, keywords)) in indexes.iter().zip(&keywords).enumerate() {
        let meaning = meaning.as_ref().map(|meaning| &meaning[position]);
        for slot in (1..index.slots()).rev() {
            let own = keywords.documents[slot] * document_scale;
            let in_period = period
                .as_ref()
                .is_some_and(|period| period.contains(&index.days[slot]));
            let sum = own
                + meaning.map_or(0.0, |meaning| meaning[slot])
                + IN_PERIOD * f32::from(in_period);
            // Most documents stop here, before their thread and details are fetched from memory.
            if ((sum + thread_weight) * highest_factor < best.threshold) | (sum == 0.0) {
                continue;
            }
            let details = &index.details[slot];
            let score = match index.links[slot].thread {
                NOWHERE => (sum + thread_weight * own) * speaker_factor(details, &query, rules),
                thread => {
                    let thread = keywords.threads[thread as usize] * thread_scale;
                    (sum + thread_weight * thread)
                        * speaker_factor(details, &query, rules)
                        * turn_factor(details, &query, rules)
                }
            };
            best.offer(Ranked {
                index: position,
                key: details.key,
                score,
            });
        }
    }
    best.into_sorted()
}

fn speaker_factor(details: &Details, query: &Query, rules: Rules) -> f32 {
    let named = details
        .name
        .iter()
        .flatten()
        .any(|word| query.names.contains(word));
    factor(rules.speakers && named, NAMED_SPEAKER)
}

fn turn_factor(details: &Details, query: &Query, rules: Rules) -> f32 {
    factor(
        rules.when && query.asks_when && details.tells_time,
        ANSWERS_WHEN,
    ) * factor(rules.statements && details.tells_time, TELLS_TIME)
        * factor(
            rules.statements && details.ends_in_question,
            ENDS_IN_QUESTION,
        )
}

/// No document's factors exceed this, rounding included.
fn highest_factor(query: &Query, rules: Rules) -> f32 {
    let name = query.names.first().map(|word| [*word; 2]);
    let ideal = Details {
        name,
        tells_time: true,
        ..Details::default()
    };
    speaker_factor(&ideal, query, rules) * turn_factor(&ideal, query, rules) * 1.0001
}

fn factor(applies: bool, factor: f32) -> f32 {
    if applies { factor } else { 1.0 }
}

/// What brings the highest of the scores to 1.
fn scale<'a>(scores: impl Iterator<Item = &'a [f32]>) -> f32 {
    // No score is negative, so their bits order as they do, and an integer maximum vectorises.
    let highest = |scores: &[f32]| {
        scores.iter().fold(0, |highest, score| {
            highest.max(score.to_bits().cast_signed())
        })
    };
    match scores.map(highest).max() {
        None | Some(0) => 0.0,
        Some(bits) => f32::from_bits(bits.cast_unsigned()).recip(),
    }
}

/// The best `limit` of the documents offered.
struct Best {
    limit: usize,
    /// The score's bits, the key and the index, with the weakest on top.
    heap: BinaryHeap<Reverse<(u32, u64, usize)>>,
    /// A lower score cannot get in.
    threshold: f32,
}

impl Best {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            heap: BinaryHeap::new(),
            threshold: 0.0,
        }
    }

    fn offer(&mut self, Ranked { index, key, score }: Ranked) {
        if score < self.threshold {
            return;
        }
        self.heap.push(Reverse((score.to_bits(), key, index)));
        if self.heap.len() > self.limit {
            self.heap.pop();
            self.threshold = self
                .heap
                .peek()
                .map_or(f32::MAX, |Reverse((bits, ..))| f32::from_bits(*bits));
        }
    }

    fn into_sorted(self) -> Vec<Ranked> {
        let ranked = |Reverse((bits, key, index))| Ranked {
            index,
            key,
            score: f32::from_bits(bits),
        };
        self.heap
            .into_sorted_vec()
            .into_iter()
            .map(ranked)
            .collect()
    }
}
