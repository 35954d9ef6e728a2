//! What the servers and the conversations share during a wave: its plan, and a record of what happened.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard};

use crate::marks::Tag;
use crate::plan::{Plan, Service, Trouble};

/// Things that must happen at least once, or some check has had nothing to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Seen {
    Trouble(Trouble),
    Succeeded(Service),
    EchoMasked(Service),
    SecondApprovalRefused,
    FailedTurnRetried,
    HistoryTrimmed,
    OtherThreadRecalled,
    PolicyRecalled,
    RemoteContextReused,
    RemoteTaskCanceled,
    ExchangeStored,
}

impl Seen {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Trouble::all()
            .map(Self::Trouble)
            .chain(Service::WITH_EFFECT.map(Self::Succeeded))
            .chain(Service::WITH_EFFECT.map(Self::EchoMasked))
            .chain([
                Self::SecondApprovalRefused,
                Self::FailedTurnRetried,
                Self::HistoryTrimmed,
                Self::OtherThreadRecalled,
                Self::PolicyRecalled,
                Self::RemoteContextReused,
                Self::RemoteTaskCanceled,
                Self::ExchangeStored,
            ])
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Grouped by how they begin, so that a flood of one kind hides no other.
    pub(crate) wrongs: BTreeMap<String, Vec<String>>,
    pub(crate) seen: BTreeMap<Seen, usize>,
    /// How often each turn has reached each service.
    pub(crate) requests: HashMap<(Tag, Service), usize>,
    pub(crate) approved: HashSet<Tag>,
    pub(crate) runs: usize,
    pub(crate) most_runs_at_once: usize,
}

pub(crate) struct Wave {
    pub(crate) plan: Plan,
    ledger: Mutex<Ledger>,
}

impl Wave {
    pub(crate) fn new(plan: Plan) -> Self {
        Self { plan, ledger: Mutex::default() }
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    pub(crate) fn close(&self) -> Ledger {
        std::mem::take(&mut self.ledger())
    }

    pub(crate) fn saw(&self, kind: Seen) {
        *self.ledger().seen.entry(kind).or_default() += 1;
    }

    /// Notes what fails the test. The wave goes on, so that all of it is reported together.
    pub(crate) fn wrong(&self, tag: Tag, what: impl fmt::Display) {
        let trouble = self.plan.step(tag).trouble;
        let what = what.to_string();
        let mut ledger = self.ledger();
        let alike = ledger.wrongs.entry(format!("{what:.18}")).or_default();
        alike.push(format!("{tag} ({trouble:?}): {what}"));
    }

    /// Checks that the text holds no secret, and nothing of another user or tenant.
    pub(crate) fn inspect(&self, owner: Tag, place: &str, text: &str) {
        if let Some(leak) = owner.leak_in(text) {
            self.wrong(owner, format_args!("{place} shows {leak}: {text:.600}"));
        }
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |wanted: fn(&Trouble) -> bool| -> usize {
            let troubles = self
                .seen
                .iter()
                .filter(|(kind, _)| matches!(kind, Seen::Trouble(it) if wanted(it)));
            troubles.map(|(_, count)| count).sum()
        };
        write!(
            f,
            "{} runs, {} at once, {} requests, {} faults, {} stops",
            self.runs,
            self.most_runs_at_once,
            self.requests.values().sum::<usize>(),
            count(|trouble| trouble.stop().is_none()),
            count(|trouble| trouble.stop().is_some()),
        )?;
        self.wrongs
            .values()
            .try_for_each(|alike| write!(f, "\n  {} like {}", alike.len(), alike[0]))
    }
}
