//! The run tree: one turn of an agent and of every agent and tool below it.

mod agent_context;
mod budget;
mod call;
mod caller;
mod cancel;
mod completion;
mod context;
mod delegation;
mod deltas;
mod driver;
mod error;
mod event;
mod export;
mod hold_back;
mod input;
mod journal;
mod mask;
mod node;
mod once;
mod outcome;
mod partial_json;
mod remote;
mod round;
mod scope;
mod standalone;
mod stop;
mod stream;
mod task;
mod task_log;
mod trace;
mod tree;
mod turn;
mod turn_loop;
mod variables;
mod waiting;
mod writer;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use agent_context::AgentContext;
pub use budget::{Budget, BudgetLimit};
pub use caller::Caller;
pub use cancel::CancelGuard;
pub use context::Context;
pub use delegation::Consulted;
pub(crate) use error::catch_panic;
pub use error::{Error, PublicError, RunError};
pub use event::{Event, EventKind};
use input::Input;
pub(crate) use journal::{Journal, Log, Request};
pub use outcome::{Outcome, Status};
pub(crate) use remote::cancel_remote_tasks;
pub use remote::{CANCEL_TIMEOUT, Canceller};
pub use stream::RunStream;
use tree::Options;
pub use turn::Turn;
pub(crate) use writer::{Claim, DEFAULT_LEASE, in_time};

use crate::log::RunId;
use crate::{Decision, History, Message, Middleware, Model, Subagent, ThreadStore};

/// A run of an agent that is ready to start. Await it for its [`Outcome`], or [stream](Run::stream)
/// its events.
///
/// ```
/// # use agent_core::{Assistant, Budget, Identity, Subagent, testing::ScriptedModel};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::BoxError> {
/// # let model = ScriptedModel::new().say("Hello, Ana.").say("Ana.");
/// # let agent = Assistant::builder("helper").prompt("Be brief.").model(model).build()?;
/// let first = agent.run(Identity::local(), "I am Ana.").await?;
/// let second = agent
///     .run(Identity::local(), "Who am I?")
///     .history(first.history)
///     .budget(Budget::default().steps(5))
///     .await?;
/// assert_eq!(second.history.len(), 4);
/// # Ok(()) }
/// ```
#[must_use = "a run does nothing unless it is awaited or streamed"]
pub struct Run {
    agent: Arc<dyn Subagent>,
    input: Input,
    history: Option<History>,
    store: Option<Arc<dyn ThreadStore>>,
    lease: Option<Duration>,
    options: Options,
}

impl Run {
    /// Prepares a run that answers `input` in a new turn.
    ///
    /// If the conversation is paused on a question, `input` answers that question instead. If it is
    /// paused only on approvals or results, the message is queued until they are settled, and the
    /// run ends paused.
    pub fn new(agent: impl Subagent, caller: impl Into<Caller>, input: impl Into<Message>) -> Self {
        Self::with_input(Arc::new(agent), caller.into(), Input::Message(input.into()))
    }

    /// Prepares a run that continues a paused turn with these decisions. The identity and the agent
    /// must be the ones that paused.
    ///
    /// Anything that has no decision stays pending. If the run fails before it has acted on a
    /// decision, that item is pending again.
    pub fn resume(
        agent: impl Subagent,
        caller: impl Into<Caller>,
        decisions: impl IntoIterator<Item = Decision>,
    ) -> Self {
        Self::with_input(
            Arc::new(agent),
            caller.into(),
            Input::Decisions(decisions.into_iter().collect()),
        )
    }

    /// Prepares a run that continues a turn which crashed, failed or was stopped. Give it the
    /// turn's [history](Run::history) or [store](Run::store).
    ///
    /// Work that had finished is not repeated, at any depth.
    pub fn retry(agent: impl Subagent, caller: impl Into<Caller>) -> Self {
        Self::with_input(Arc::new(agent), caller.into(), Input::Retry)
    }

    fn with_input(agent: Arc<dyn Subagent>, caller: Caller, input: Input) -> Self {
        let options = Options::new(caller, agent.profile().budget);
        Self { agent, input, history: None, store: None, lease: None, options }
    }

    /// Continues this conversation. The [`Outcome`] or the [`RunError`] gives it back with the new
    /// messages.
    pub fn history(mut self, history: impl Into<History>) -> Self {
        self.history = Some(history.into());
        self
    }

    /// Loads the [caller's thread](Caller::thread) from this store and saves it there. No other run
    /// can use the thread until this one ends.
    pub fn store(mut self, store: impl ThreadStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Sets how long a stored thread stays busy after this run's process has died. The default is
    /// 30 seconds.
    ///
    /// It is also how long the run keeps trying to write while the store is unavailable.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Adds middleware for every agent in the run. It runs inside any that you added earlier, and
    /// outside the agents' own.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.options.middleware.push(Arc::new(middleware));
        self
    }

    /// Replaces the agent's own budget.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Replaces every model in the tree with this one, so that a test reaches no real server.
    ///
    /// That includes summarisers, fallbacks and models that a middleware chooses. If this model
    /// fails, it is not asked again in a fallback's place. A [`Replay`](crate::middleware::Replay)
    /// still answers from its recording.
    pub fn model(mut self, model: impl Model) -> Self {
        self.options.model = Some(Arc::new(model));
        self
    }

    /// Ends the run with [`Error::Cancelled`] when the token is cancelled.
    pub fn cancel_on(mut self, token: &CancellationToken) -> Self {
        self.options.cancel = Some(token.child_token());
        self
    }

    /// Ends the run with [`Error::Suspended`] when the token is cancelled. Use it to stop for a
    /// deploy.
    ///
    /// The turn is left as a crash would leave it, except that its thread is free at once. Remote
    /// tasks keep running.
    pub fn suspend_on(mut self, token: &CancellationToken) -> Self {
        self.options.suspend = Some(token.clone());
        self
    }

    /// Calls `listener` with each event as it happens, after any listener that was added before.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.options.listeners.push(Box::new(listener));
        self
    }

    /// Puts messages, arguments and results into the run's `tracing` spans.
    pub fn trace_content(mut self) -> Self {
        self.options.trace_content = true;
        self
    }

    /// Returns the run as a stream of events. The run starts when the stream is first polled.
    pub fn stream(self) -> RunStream {
        RunStream::new(self)
    }

    /// Like [`Run::stream`], but first waits until the thread is claimed and the input is accepted.
    /// A web handler can then report a [conflict](Error::is_conflict) in its status code.
    ///
    /// # Errors
    ///
    /// Fails if the run ends before its agent starts, as when the thread is [busy](Error::Busy) or
    /// a guardrail [refuses](Error::Blocked) the input.
    pub async fn start(self) -> Result<RunStream, RunError> {
        self.stream().started().await
    }

    /// Queues the message for the turn that is running on the stored thread, in any process,
    /// instead of starting a new turn. The model reads the message at its next step.
    ///
    /// A [task's message](Run::submit) is stored whether or not a turn is running, and is [taken
    /// up](Run::take_up) when the tasks before it are done. For a task, this resolves once the task
    /// has recorded the message, or another that came first.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::NotRunning`] if no turn is running: send the message as a new turn.
    /// Fails with [`Error::Busy`] if the running agent is not an
    /// [assistant](crate::AgentKind::Assistant), since it would never read the message. It also
    /// fails if a guardrail refuses the message, or if the run has no store.
    pub async fn enqueue(self) -> Result<(), Error> {
        driver::enqueue(self).await
    }
}

impl IntoFuture for Run {
    type Output = Result<Outcome, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(driver::drive(self))
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("agent", &self.agent)
            .field("caller", &self.options.caller)
            .finish_non_exhaustive()
    }
}

fn unique_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

fn run_id() -> RunId {
    uuid::Uuid::new_v4().as_u64_pair().into()
}
