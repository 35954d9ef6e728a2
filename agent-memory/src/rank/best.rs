//! Keeps the best of the documents that are offered, and puts them in order.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::update;
use crate::index::{Details, Index, Lookup, Missing};

#[derive(Clone, Copy, Debug)]
pub(super) struct Scored {
    /// The position of the document's index among those searched.
    pub(super) index: usize,
    pub(super) slot: usize,
    pub(super) score: f32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranked {
    /// The position of the document's index among those searched.
    pub(crate) index: usize,
    pub(crate) details: Details,
    pub(crate) score: f32,
}

impl Ranked {
    /// Greater for what was said later, and then for what was stored later.
    fn recency(&self) -> (i64, u64, usize) {
        (self.details.at, self.details.key, self.index)
    }
}

/// How many documents a search gives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub(crate) count: usize,
    /// Whether only the best of equal texts counts.
    pub(crate) distinct: bool,
}

impl From<usize> for Limit {
    fn from(count: usize) -> Self {
        Self { count, distinct: false }
    }
}

/// What a search found.
#[derive(Debug)]
pub(crate) struct Ranking {
    /// The best first, and the newer of two that tie.
    pub(crate) best: Vec<Ranked>,
    /// What is given whatever its score: a newer statement with the words of the best, and the
    /// document that is closest in meaning. They may also be among the best.
    pub(crate) reserved: Vec<Ranked>,
}

/// The best `limit`, where reserved items that are missing take the last places, but not the first.
pub(crate) fn with_reserved<T, K: PartialEq>(
    mut best: Vec<T>,
    reserved: Vec<T>,
    limit: usize,
    key: impl Fn(&T) -> &K,
) -> Vec<T> {
    best.truncate(limit);
    let mut kept = Vec::new();
    for item in reserved {
        let place = best.iter().position(|other| key(other) == key(&item));
        if place.is_none() && best.len() >= limit {
            let Some(last) = (1..limit).rfind(|place| !kept.contains(place)) else { break };
            best[last] = item;
            kept.push(last);
        } else {
            kept.push(place.unwrap_or(best.len()));
            best.extend(place.is_none().then_some(item));
        }
    }
    best
}

/// What scores alone can tell. Times and texts are read only for these documents.
#[derive(Debug)]
pub(crate) struct Shortlist {
    count: usize,
    /// The best `count`, and those that tie with the last of them.
    pub(super) best: Vec<Scored>,
    /// The newest of these is the update.
    pub(super) updates: Vec<Scored>,
    pub(super) closest: Option<Scored>,
    /// A lower score cannot get in.
    pub(super) threshold: f32,
}

impl Shortlist {
    pub(super) fn new(count: usize) -> Self {
        Self {
            count: count.max(1),
            best: Vec::new(),
            updates: Vec::new(),
            closest: None,
            threshold: 0.0,
        }
    }

    pub(super) fn offer(&mut self, offered: impl Iterator<Item = Scored>) {
        self.best.extend(offered.filter(|scored| scored.score >= self.threshold));
        if self.best.len() >= self.count {
            let order = |scored: &Scored| Reverse(scored.score.to_bits());
            self.threshold = self.best.select_nth_unstable_by_key(self.count - 1, order).1.score;
            self.best.retain(|scored| scored.score >= self.threshold);
        }
    }

    /// `None` if equal texts took so many places that a longer list is needed.
    pub(crate) fn rank(
        &self,
        indexes: &[&Index],
        limit: Limit,
    ) -> Result<Option<Ranking>, Missing> {
        let updates = update::most_recent(&self.updates, indexes)?;
        let mut lookup = Lookup::new(indexes);
        let mut ranked = |scored: &[Scored]| {
            let mut ranked = Vec::with_capacity(scored.len());
            for run in scored.chunk_by(|left, right| left.index == right.index) {
                let details = lookup.details(run[0].index, run.iter().map(|scored| scored.slot));
                let join =
                    |(&Scored { index, score, .. }, details)| Ranked { index, details, score };
                ranked.extend(run.iter().zip(details).map(join));
            }
            ranked
        };
        let best = ranked(&self.best);
        let newest = ranked(&updates).into_iter().max_by_key(Ranked::recency);
        let closest = ranked(self.closest.as_slice());
        let mut best = lookup.finish(best)?;

        best.sort_unstable_by_key(|ranked| Reverse((ranked.score.to_bits(), ranked.recency())));
        if limit.distinct {
            let mut seen = HashSet::default();
            best.retain(|ranked| seen.insert(ranked.details.text));
        }
        if best.len() < limit.count && self.best.len() >= self.count {
            return Ok(None);
        }
        best.truncate(limit.count);
        let update = newest.zip(best.first()).and_then(|(newest, first)| {
            let differs = newest.details.text != first.details.text;
            (differs && newest.recency() > first.recency()).then_some(newest)
        });
        Ok(Some(Ranking { best, reserved: update.into_iter().chain(closest).collect() }))
    }
}
