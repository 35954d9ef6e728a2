//! The counts and ledgers that a history carries.

use std::sync::Mutex;

use agent_core::{History, Message};

use super::{Ledger, Scan};
use crate::Visibility;
use crate::cost::{Counts, Meter};
use crate::lens::Lens;
use crate::recent::Recent;

#[derive(Default)]
struct Cache(Mutex<Recent<MeterCache>>);

/// One meter's counts, shared by the ledgers of all lenses and limits.
struct MeterCache {
    counts: Counts,
    ledgers: Recent<(LensKey, Ledger)>,
}

struct LensKey {
    visibility: Visibility,
    agent: Option<String>,
    threshold: Option<usize>,
    too_long: Vec<usize>,
}

impl LensKey {
    fn new(lens: Lens<'_>) -> Self {
        Self {
            visibility: lens.visibility.clone(),
            agent: lens.agent.map(str::to_owned),
            threshold: lens.summaries.map(|summaries| summaries.threshold),
            too_long: lens.too_long.to_vec(),
        }
    }

    fn is(&self, lens: Lens<'_>) -> bool {
        self.visibility == *lens.visibility
            && self.agent.as_deref() == lens.agent
            && self.threshold == lens.summaries.map(|summaries| summaries.threshold)
            && self.too_long == lens.too_long
    }
}

impl<'m> Scan<'_, 'm, Message> {
    /// Runs `work` on the history's ledger for this meter and lens.
    pub(crate) fn of_history<T>(
        history: &'m History,
        meter: &Meter,
        lens: Lens<'_>,
        work: impl FnOnce(&mut Scan<'_, 'm, Message>) -> T,
    ) -> T {
        let cache = history.cache::<Cache>();
        let mut meters = cache.0.lock().unwrap_or_else(|poisoned| {
            // A user's counter panicked, perhaps halfway through a ledger.
            cache.0.clear_poison();
            let mut meters = poisoned.into_inner();
            *meters = Recent::default();
            meters
        });
        let new_meter =
            || MeterCache { counts: Counts::new(meter.clone()), ledgers: Recent::default() };
        let MeterCache { counts, ledgers } =
            meters.get(|known| known.counts.meter == *meter, new_meter);
        let new_ledger = || (LensKey::new(lens), Ledger::default());
        let (_, ledger) = ledgers.get(|(key, _)| key.is(lens), new_ledger);
        work(&mut Scan {
            is_complete: !history.has_earlier(),
            ..Scan::new(history, lens, counts, ledger)
        })
    }
}
