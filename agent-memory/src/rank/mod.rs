//! The one ranking. It reads only the indexes that it is given, so nothing outside them can move
//! a result.

mod keywords;
mod meaning;
mod query;
mod scan;

use std::cmp::Reverse;

use self::query::Query;
pub(crate) use self::query::{clip, day, without_names};
use self::scan::Peaks;
use crate::index::{Details, Index, NOWHERE, Vector};
use crate::text::Tokenizer;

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

impl Rules {
    /// Sets [`neighbours`](#structfield.neighbours).
    #[must_use]
    pub fn neighbours(self, neighbours: bool) -> Self {
        Self { neighbours, ..self }
    }

    /// Sets [`threads`](#structfield.threads).
    #[must_use]
    pub fn threads(self, threads: bool) -> Self {
        Self { threads, ..self }
    }

    /// Sets [`dates`](#structfield.dates).
    #[must_use]
    pub fn dates(self, dates: bool) -> Self {
        Self { dates, ..self }
    }

    /// Sets [`speakers`](#structfield.speakers).
    #[must_use]
    pub fn speakers(self, speakers: bool) -> Self {
        Self { speakers, ..self }
    }

    /// Sets [`when`](#structfield.when).
    #[must_use]
    pub fn when(self, when: bool) -> Self {
        Self { when, ..self }
    }

    /// Sets [`statements`](#structfield.statements).
    #[must_use]
    pub fn statements(self, statements: bool) -> Self {
        Self { statements, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranked {
    /// The position of the document's index among those searched.
    pub(crate) index: usize,
    pub(crate) key: u64,
    pub(crate) score: f32,
}

/// Whether a keyword search is over in about a millisecond, and so may run on the async runtime.
pub(crate) fn is_quick(indexes: &[&Index], text: &str) -> bool {
    let postings = |term| query::documents_with(term, indexes);
    text.len() <= 1_000
        && indexes.iter().map(|index| index.slots()).sum::<usize>() <= 200_000
        && Tokenizer::default().terms(text).into_iter().map(postings).sum::<usize>() <= 25_000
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
    let mut scores = keywords::score(indexes, &query, rules);
    // Other signals are brought to the scale of the keyword scores, which saves rewriting those.
    let unit = highest_or_one(scores.iter().map(|scores| &scores.documents[..]));
    let thread_unit = highest_or_one(scores.iter().map(|scores| &scores.threads[..]));
    if let Some(vector) = vector {
        for (scores, closeness) in
            scores.iter_mut().zip(meaning::score(indexes, vector, rules.neighbours))
        {
            scores
                .documents
                .iter_mut()
                .zip(closeness)
                .for_each(|(score, closeness)| *score += unit * closeness);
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
    let highest_factor = highest_factor(&query, rules);
    let mut best = Best::new(limit);
    // The best are ranked first. They set a bar that most others cannot reach by any bonus, and
    // those are then passed over without a look at their thread or details.
    let peaks = Vec::from_iter(scores.iter().map(|scores| Peaks::new(&scores.documents)));
    let mut ceiling = f32::INFINITY;
    for band in [0.7, 0.5, 0.0] {
        let hopeless = best.threshold / highest_factor - thread_weight;
        let floor = unit * hopeless.max(band);
        for (position, (index, scores)) in indexes.iter().zip(&scores).enumerate() {
            let with_context = |slot: usize| {
                let own = scores.documents[slot] / unit;
                let thread = index.nodes[slot].thread();
                let context = if thread == NOWHERE {
                    own.min(1.0)
                } else {
                    scores.threads[thread as usize] / thread_unit
                };
                (slot, own + thread_weight * context, thread != NOWHERE)
            };
            let mut candidates: Vec<_> =
                peaks[position].between(floor, ceiling).into_iter().map(with_context).collect();
            candidates.retain(|(_, sum, _)| sum * highest_factor >= best.threshold);
            let ranked = |(slot, sum, is_turn): (usize, f32, bool)| {
                let details = &index.details[slot];
                let as_turn = factor(is_turn, turn_factor(details, &query, rules));
                Ranked {
                    index: position,
                    key: details.key,
                    score: sum * speaker_factor(details, &query, rules) * as_turn,
                }
            };
            best.offer(candidates.into_iter().map(ranked));
        }
        if hopeless >= band {
            break;
        }
        ceiling = floor;
    }
    best.ranked
}

fn speaker_factor(details: &Details, query: &Query, rules: Rules) -> f32 {
    let named = details.name.iter().flatten().any(|word| query.names.contains(word));
    factor(rules.speakers && named, NAMED_SPEAKER)
}

fn turn_factor(details: &Details, query: &Query, rules: Rules) -> f32 {
    factor(rules.when && query.asks_when && details.tells_time, ANSWERS_WHEN)
        * factor(rules.statements && details.tells_time, TELLS_TIME)
        * factor(rules.statements && details.ends_in_question, ENDS_IN_QUESTION)
}

/// No document's factors exceed this, rounding included.
fn highest_factor(query: &Query, rules: Rules) -> f32 {
    let name = query.names.first().map(|word| [*word; 2]);
    let ideal = Details { name, tells_time: true, ..Details::default() };
    speaker_factor(&ideal, query, rules) * turn_factor(&ideal, query, rules) * 1.0001
}

fn factor(applies: bool, factor: f32) -> f32 {
    if applies { factor } else { 1.0 }
}

fn highest_or_one<'a>(scores: impl Iterator<Item = &'a [f32]>) -> f32 {
    Some(scores.map(scan::highest).fold(0.0, f32::max))
        .filter(|highest| *highest > 0.0)
        .unwrap_or(1.0)
}

/// The best `limit` of the documents offered, in order.
struct Best {
    limit: usize,
    ranked: Vec<Ranked>,
    /// A lower score cannot get in.
    threshold: f32,
}

impl Best {
    fn new(limit: usize) -> Self {
        Self { limit, ranked: Vec::new(), threshold: 0.0 }
    }

    fn offer(&mut self, offered: impl Iterator<Item = Ranked>) {
        let order = |ranked: &Ranked| Reverse((ranked.score.to_bits(), ranked.key, ranked.index));
        self.ranked.extend(offered);
        if self.ranked.len() > self.limit {
            self.threshold = self.ranked.select_nth_unstable_by_key(self.limit, order).1.score;
            self.ranked.truncate(self.limit);
        }
        self.ranked.sort_unstable_by_key(order);
    }
}
