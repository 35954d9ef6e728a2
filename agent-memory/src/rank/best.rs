//! Keeps the best of the documents that are offered, and puts them in order.

use std::cmp::Reverse;

use foldhash::HashSet;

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
    /// A newer statement with the words of the best, which may also be among them.
    pub(crate) update: Option<Ranked>,
}

/// What scores alone can tell. Times and texts are read only for these documents.
#[derive(Debug)]
pub(crate) struct Shortlist {
    count: usize,
    /// The best `count`, and those that tie with the last of them.
    pub(super) best: Vec<Scored>,
    /// The newest of these is the update.
    pub(super) updates: Vec<Scored>,
    /// A lower score cannot get in.
    pub(super) threshold: f32,
}

impl Shortlist {
    pub(super) fn new(count: usize) -> Self {
        Self { count: count.max(1), best: Vec::new(), updates: Vec::new(), threshold: 0.0 }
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
        let newest = ranked(&self.updates).into_iter().max_by_key(Ranked::recency);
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
        Ok(Some(Ranking { best, update }))
    }
}
