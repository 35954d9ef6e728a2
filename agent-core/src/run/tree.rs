//! What every agent and tool in one run shares: the caller, the budget, and the means to stop.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::pause::Verdict;
use crate::{
    Budget, BudgetLimit, Caller, Decision, Error, Event, Model, Notes, Pending, Usage, lock,
};

pub(super) type Listener = Box<dyn Fn(&Event) + Send + Sync>;

/// The settings of a run that reach every level.
pub(super) struct Options {
    pub(super) caller: Caller,
    pub(super) budget: Budget,
    pub(super) model: Option<Arc<dyn Model>>,
    pub(super) listeners: Vec<Listener>,
    pub(super) stop: CancellationToken,
    pub(super) trace_content: bool,
}

impl Options {
    pub(super) fn new(caller: Caller, budget: Budget) -> Self {
        Self {
            caller,
            budget,
            model: None,
            listeners: Vec::new(),
            stop: CancellationToken::new(),
            trace_content: false,
        }
    }
}

pub(super) struct Tree {
    pub(super) options: Options,
    pub(super) thread: String,
    pub(super) deadline: Instant,
    /// The top conversation's notes, once it is loaded.
    pub(super) notes: OnceLock<Notes>,
    pub(super) cleanups: Mutex<Vec<JoinHandle<()>>>,
    /// Outside a run, the decisions that a test made beforehand.
    pub(super) prepared: Option<Mutex<VecDeque<Verdict>>>,
    /// A failure that lets the turn finish, and is reported at its end.
    pub(super) deferred: Mutex<Option<Error>>,
    verdicts: Mutex<HashMap<String, Verdict>>,
    /// Whether the run has used a decision or done anything that cannot be taken back.
    acted: AtomicBool,
    exhausted: OnceLock<BudgetLimit>,
    usage: Mutex<Usage>,
    steps: AtomicU32,
    tool_calls: AtomicU32,
    turns: AtomicU32,
}

impl Tree {
    pub(super) fn new(options: Options, thread: String) -> Self {
        Self {
            deadline: Instant::now() + options.budget.duration(),
            options,
            thread,
            notes: OnceLock::new(),
            cleanups: Mutex::default(),
            prepared: None,
            deferred: Mutex::default(),
            verdicts: Mutex::default(),
            acted: AtomicBool::new(false),
            exhausted: OnceLock::new(),
            usage: Mutex::default(),
            steps: AtomicU32::new(0),
            tool_calls: AtomicU32::new(0),
            turns: AtomicU32::new(0),
        }
    }

    pub(super) fn next_turn(&self) -> u32 {
        self.turns.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn decide(&self, decisions: impl IntoIterator<Item = Decision>) {
        lock(&self.verdicts)
            .extend(decisions.into_iter().map(|decision| (decision.id, decision.verdict)));
    }

    pub(super) fn take_verdict(&self, id: &str) -> Option<Verdict> {
        lock(&self.verdicts).remove(id).inspect(|_| self.mark_acted())
    }

    pub(super) fn mark_acted(&self) {
        self.acted.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_acted(&self) -> bool {
        self.acted.load(Ordering::Relaxed)
    }

    /// Whether a decision for any of these has yet to be acted on.
    pub(super) fn decides_any(&self, pending: &[Pending]) -> bool {
        pending.iter().any(|pending| lock(&self.verdicts).contains_key(&pending.id))
    }

    pub(super) fn usage(&self) -> Usage {
        *lock(&self.usage)
    }

    pub(super) fn add_usage(&self, usage: Usage) {
        *lock(&self.usage) += usage;
    }

    /// Stops the whole tree, so that no tool can swallow the error and carry on.
    pub(super) fn exhaust(&self, limit: BudgetLimit) -> Error {
        let first = *self.exhausted.get_or_init(|| limit);
        self.options.stop.cancel();
        Error::Budget(first)
    }

    fn stop_reason(&self) -> Error {
        self.exhausted.get().map_or(Error::Cancelled, |limit| Error::Budget(*limit))
    }

    fn time_out(&self) -> Error {
        self.exhaust(BudgetLimit::Time(self.options.budget.duration()))
    }

    /// Resolves when the run is cancelled or its budget runs out.
    pub(super) async fn stopped(&self) -> Error {
        match tokio::time::timeout_at(self.deadline, self.options.stop.cancelled()).await {
            Ok(()) => self.stop_reason(),
            Err(_) => self.time_out(),
        }
    }

    /// The same as [`Tree::stopped`], for work that never yields.
    pub(super) fn check_running(&self) -> Result<(), Error> {
        if self.options.stop.is_cancelled() {
            Err(self.stop_reason())
        } else if Instant::now() >= self.deadline {
            Err(self.time_out())
        } else {
            Ok(())
        }
    }

    pub(super) fn check_tokens(&self) -> Result<(), Error> {
        self.check_running()?;
        let most = self.options.budget.tokens;
        if self.usage().total_tokens() < most {
            Ok(())
        } else {
            Err(self.exhaust(BudgetLimit::Tokens(most)))
        }
    }

    pub(super) fn spend_step(&self) -> Result<(), Error> {
        let most = self.options.budget.steps;
        self.spend(&self.steps, 1, most, BudgetLimit::Steps(most))
    }

    pub(super) fn spend_tool_calls(&self, count: usize) -> Result<(), Error> {
        let most = self.options.budget.tool_calls;
        self.spend(
            &self.tool_calls,
            count.try_into().unwrap_or(u32::MAX),
            most,
            BudgetLimit::ToolCalls(most),
        )
    }

    fn spend(
        &self,
        spent: &AtomicU32,
        count: u32,
        most: u32,
        limit: BudgetLimit,
    ) -> Result<(), Error> {
        let within = |spent: u32| spent.checked_add(count).filter(|total| *total <= most);
        spent
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, within)
            .map(drop)
            .map_err(|_| self.exhaust(limit))
    }
}
