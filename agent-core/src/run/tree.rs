//! What every agent and tool in one run shares: the caller, the log, the budget, and the means to
//! stop.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::journal::Journal;
use super::stop::{Reason, Stop};
use super::stream::EventSender;
use crate::log::Verdict;
use crate::sync::lock;
use crate::tasks::Outputs;
use crate::{
    Budget, BudgetLimit, Caller, Cost, Error, Event, Faults, Middleware, Model, Notes, Usage,
    Variables,
};

pub(super) type Listener = Box<dyn Fn(&Event) + Send + Sync>;

/// The settings of a run that reach every level.
pub(super) struct Options {
    pub(super) caller: Caller,
    pub(super) budget: Budget,
    pub(super) model: Option<Arc<dyn Model>>,
    pub(super) middleware: Vec<Arc<dyn Middleware>>,
    pub(super) listeners: Vec<Listener>,
    /// The run's stream, which takes each event after the listeners have seen it.
    pub(super) stream: Option<EventSender>,
    pub(super) cancel: Option<CancellationToken>,
    pub(super) suspend: Option<CancellationToken>,
    pub(super) trace_content: bool,
    pub(super) outputs: Option<Outputs>,
    pub(super) is_new_task: bool,
}

impl Options {
    pub(super) fn new(caller: Caller, budget: Budget) -> Self {
        Self {
            caller,
            budget,
            model: None,
            middleware: Vec::new(),
            listeners: Vec::new(),
            stream: None,
            cancel: None,
            suspend: None,
            trace_content: false,
            outputs: None,
            is_new_task: false,
        }
    }
}

pub(super) struct Tree {
    pub(super) options: Options,
    pub(super) thread: String,
    pub(super) deadline: Instant,
    pub(super) journal: Arc<Journal>,
    /// The top conversation's notes, once it is loaded.
    pub(super) notes: OnceLock<Notes>,
    /// The variables that earlier runs of this turn were given.
    pub(super) inherited: OnceLock<Variables>,
    pub(super) cleanups: Mutex<Vec<JoinHandle<()>>>,
    /// The clean-ups to run if the conversation is erased during the run.
    pub(super) erasures: Mutex<Vec<BoxFuture<'static, ()>>>,
    /// Set only outside a run: the decisions that a test has scripted.
    pub(super) scripted_verdicts: Option<Mutex<VecDeque<Verdict>>>,
    /// The waits whose decisions no code has read yet. Nothing can have acted on those.
    pub(super) unused_decisions: Mutex<BTreeSet<u64>>,
    /// The failure that kept a decision from being acted on.
    pub(super) decision_error: Mutex<Option<Error>>,
    /// A failure that lets the turn finish, and is reported at its end.
    pub(super) deferred_error: Mutex<Option<Error>>,
    /// Why a provider last refused to answer.
    pub(super) explanation: Mutex<Option<String>>,
    usage: Mutex<Usage>,
    /// Why the run's cost is not known. It is set only if the cost is capped.
    unknown_cost: OnceLock<String>,
    steps: AtomicU32,
    tool_calls: AtomicU32,
    turns: AtomicU32,
}

impl Tree {
    pub(super) fn new(mut options: Options, thread: String) -> Self {
        Self {
            deadline: Instant::now() + options.budget.duration(),
            journal: Arc::new(Journal::new(Stop::new(options.cancel.take().unwrap_or_default()))),
            options,
            thread,
            notes: OnceLock::new(),
            inherited: OnceLock::new(),
            cleanups: Mutex::default(),
            erasures: Mutex::default(),
            scripted_verdicts: None,
            unused_decisions: Mutex::default(),
            decision_error: Mutex::default(),
            deferred_error: Mutex::default(),
            explanation: Mutex::default(),
            usage: Mutex::default(),
            unknown_cost: OnceLock::new(),
            steps: AtomicU32::new(0),
            tool_calls: AtomicU32::new(0),
            turns: AtomicU32::new(0),
        }
    }

    pub(super) fn next_turn(&self) -> u32 {
        self.turns.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn usage(&self) -> Usage {
        *lock(&self.usage)
    }

    pub(super) fn add_usage(&self, usage: Usage) {
        *lock(&self.usage) += usage;
    }

    /// Notes a reply that a cap on cost cannot count, so that the next model call fails.
    pub(super) fn note_unknown_cost(&self, model: &str, usage: Usage) {
        if self.options.budget.cost.is_none() {
            return;
        }
        let fault = match usage.cost {
            None => "has no `price`",
            Some(cost) if cost == Cost::default() && usage.total_tokens() == 0 => {
                "reported no usage"
            }
            Some(_) => return,
        };
        self.unknown_cost.get_or_init(|| format!("the model `{model}` {fault}"));
    }

    /// Cancelled when the run stops, for any reason.
    pub(super) fn stop(&self) -> &CancellationToken {
        self.journal.stop.token()
    }

    pub(super) fn halt(&self, reason: Reason) -> Error {
        self.journal.stop.halt(reason)
    }

    pub(super) fn exhaust(&self, limit: BudgetLimit) -> Error {
        self.halt(Reason::Budget(limit))
    }

    /// Whether the run is stopping and leaves its turn for another to continue.
    pub(super) fn is_suspended(&self) -> bool {
        self.check_running().is_err() && self.journal.stop.leaves_work_to_another()
    }

    /// Erases what this run stored elsewhere if its conversation was erased, since it may have stored
    /// that just after the erasure.
    pub(super) async fn forget_if_erased(&self) {
        if !self.journal.stop.is_erased() {
            return;
        }
        let erasures = std::mem::take(&mut *lock(&self.erasures));
        futures_util::future::join_all(erasures).await;
    }

    /// Resolves when the run is cancelled or suspended, or its budget runs out.
    pub(super) async fn stopped(&self) -> Error {
        let suspended = async {
            match &self.options.suspend {
                Some(token) => token.cancelled().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.stop().cancelled() => self.journal.stop.error(),
            () = suspended => self.halt(Reason::Suspended),
            () = tokio::time::sleep_until(self.deadline) => self.time_out(),
        }
    }

    fn time_out(&self) -> Error {
        self.exhaust(BudgetLimit::Time(self.options.budget.duration()))
    }

    /// Checks what [`Tree::stopped`] waits for. It catches work that never yields.
    pub(super) fn check_running(&self) -> Result<(), Error> {
        if self.stop().is_cancelled() {
            Err(self.journal.stop.error())
        } else if self.options.suspend.as_ref().is_some_and(CancellationToken::is_cancelled) {
            Err(self.halt(Reason::Suspended))
        } else if Instant::now() >= self.deadline {
            Err(self.time_out())
        } else {
            Ok(())
        }
    }

    /// Checks that the token and cost budgets allow another model call.
    pub(super) fn check_usage(&self) -> Result<(), Error> {
        self.check_running()?;
        let (budget, usage) = (&self.options.budget, self.usage());
        if usage.total_tokens() >= budget.tokens {
            return Err(self.exhaust(BudgetLimit::Tokens(budget.tokens)));
        }
        match (budget.cost, self.unknown_cost.get()) {
            (Some(most), _) if usage.cost >= Some(most) => {
                Err(self.exhaust(BudgetLimit::Cost(most)))
            }
            (Some(_), Some(reason)) => {
                Err(Faults::one("budget.cost", format!("cannot be kept, since {reason}")).into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn spend_step(&self) -> Result<(), Error> {
        let most = self.options.budget.steps;
        self.spend(&self.steps, 1, most, BudgetLimit::Steps(most))
    }

    pub(super) fn refund_step(&self) {
        self.steps.fetch_sub(1, Ordering::Relaxed);
    }

    pub(super) fn spend_tool_calls(&self, count: usize) -> Result<(), Error> {
        let most = self.options.budget.tool_calls;
        let count = count.try_into().unwrap_or(u32::MAX);
        self.spend(&self.tool_calls, count, most, BudgetLimit::ToolCalls(most))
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
