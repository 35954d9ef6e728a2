//! Keeps the counts and cost indexes in a history's in-memory cache.

use std::sync::Mutex;

use agent_core::{History, Message};

use super::{CostIndex, Scan};
use crate::Visibility;
use crate::cost::{Counts, Meter};
use crate::filter::Filter;
use crate::lru::Lru;

#[derive(Default)]
struct Cache(Mutex<Lru<MeterCache>>);

/// One meter's counts, and an index for each filter. All limits share them.
struct MeterCache {
    counts: Counts,
    indexes: Lru<(FilterKey, CostIndex)>,
}

struct FilterKey {
    visibility: Visibility,
    agent: Option<String>,
    threshold: Option<usize>,
    too_long: Vec<usize>,
}

impl FilterKey {
    fn new(filter: Filter<'_>) -> Self {
        Self {
            visibility: filter.visibility.clone(),
            agent: filter.agent.map(str::to_owned),
            threshold: filter.summaries.map(|summaries| summaries.threshold),
            too_long: filter.too_long.to_vec(),
        }
    }

    fn is(&self, filter: Filter<'_>) -> bool {
        self.visibility == *filter.visibility
            && self.agent.as_deref() == filter.agent
            && self.threshold == filter.summaries.map(|summaries| summaries.threshold)
            && self.too_long == filter.too_long
    }
}

impl<'m> Scan<'_, 'm, Message> {
    /// Runs `work` on the history's index for this meter and filter.
    pub(crate) fn of_history<T>(
        history: &'m History,
        meter: &Meter,
        filter: Filter<'_>,
        work: impl FnOnce(&mut Scan<'_, 'm, Message>) -> T,
    ) -> T {
        let cache = history.cache::<Cache>();
        let mut meters = cache.0.lock().unwrap_or_else(|poisoned| {
            // A user's counter panicked, perhaps while an index was half updated.
            cache.0.clear_poison();
            let mut meters = poisoned.into_inner();
            *meters = Lru::default();
            meters
        });
        let new_meter =
            || MeterCache { counts: Counts::new(meter.clone()), indexes: Lru::default() };
        let MeterCache { counts, indexes } =
            meters.get(|known| known.counts.meter == *meter, new_meter);
        let new_index = || (FilterKey::new(filter), CostIndex::default());
        let (_, cost_index) = indexes.get(|(key, _)| key.is(filter), new_index);
        work(&mut Scan {
            is_complete: !history.has_earlier(),
            ..Scan::new(history, filter, counts, cost_index)
        })
    }
}
