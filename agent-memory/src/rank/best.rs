//! Keeps the best of the documents that are offered.

use std::cmp::Reverse;

use foldhash::HashSet;

use crate::index::Details;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranked {
    /// The position of the document's index among those searched.
    pub(crate) index: usize,
    pub(super) slot: usize,
    pub(crate) details: Details,
    pub(crate) score: f32,
}

impl Ranked {
    /// Greater for what was said later, and then for what was stored later.
    pub(super) fn recency(&self) -> (i64, u64, usize) {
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

pub(super) struct Best {
    limit: Limit,
    /// The best first, and the newer of two that tie.
    pub(super) ranked: Vec<Ranked>,
    /// A lower score cannot get in.
    pub(super) threshold: f32,
}

impl Best {
    pub(super) fn new(limit: Limit) -> Self {
        Self { limit, ranked: Vec::new(), threshold: 0.0 }
    }

    pub(super) fn offer(&mut self, offered: impl Iterator<Item = Ranked>) {
        let order = |ranked: &Ranked| Reverse((ranked.score.to_bits(), ranked.recency()));
        self.ranked.extend(offered.filter(|ranked| ranked.score >= self.threshold));
        if self.limit.distinct {
            let mut seen = HashSet::default();
            self.ranked.sort_unstable_by_key(order);
            self.ranked.retain(|ranked| seen.insert(ranked.details.text));
        }
        if self.ranked.len() > self.limit.count {
            self.threshold =
                self.ranked.select_nth_unstable_by_key(self.limit.count, order).1.score;
            self.ranked.truncate(self.limit.count);
        }
        self.ranked.sort_unstable_by_key(order);
    }
}
