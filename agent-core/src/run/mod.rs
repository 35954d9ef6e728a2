//! The run tree: one turn of an agent and of every agent and tool below it.

mod agent_context;
mod budget;
mod call;
mod caller;
mod cancel;
mod completion;
mod context;
mod delegation;
mod driver;
mod error;
mod event;
mod input;
mod journal;
mod lone;
mod mask;
mod node;
mod once;
mod outcome;
mod partial_json;
mod play;
mod round;
mod scope;
mod speech;
mod stop;
mod stream;
mod task;
mod task_log;
mod trace;
mod tree;
mod turn;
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
pub use stream::RunStream;
use tree::Options;
pub use turn::Turn;
pub(crate) use writer::{Claim, DEFAULT_LEASE, in_time};

use crate::log::RunId;
use crate::{Decision, History, Message, Middleware, Model, Subagent, ThreadStore};

/// One turn, ready to start. Await it for its [`Outcome`], or [stream](Run::stream) it.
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
    /// A new turn. If the conversation waits for an answer, `input` is that answer. If it waits only
    /// for approvals or results, the message is kept until they have come, and the run is paused.
    pub fn new(agent: impl Subagent, caller: impl Into<Caller>, input: impl Into<Message>) -> Self {
        Self::with_input(Arc::new(agent), caller.into(), Input::Message(input.into()))
    }

    /// The rest of a paused turn, for the same identity and agent. What is not decided stays pending,
    /// and so does everything if the run fails before it acts on any decision.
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

    /// The rest of a turn that crashed, failed or was stopped, from its history or store.
    /// Nothing that had finished is repeated, at any depth.
    pub fn retry(agent: impl Subagent, caller: impl Into<Caller>) -> Self {
        Self::with_input(Arc::new(agent), caller.into(), Input::Retry)
    }

    fn with_input(agent: Arc<dyn Subagent>, caller: Caller, input: Input) -> Self {
        let options = Options::new(caller, agent.profile().budget);
        Self { agent, input, history: None, store: None, lease: None, options }
    }

    /// Goes on from this conversation, which the outcome or the error gives back.
    pub fn history(mut self, history: impl Into<History>) -> Self {
        self.history = Some(history.into());
        self
    }

    /// Loads and saves the [caller's thread](Caller::thread) here, and keeps other runs off it meanwhile.
    pub fn store(mut self, store: impl ThreadStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Sets how long a stored thread stays busy after this run's process has died. The default is 30 seconds.
    ///
    /// It is also how long the run outlasts a store that is away.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Wraps the whole tree in this middleware, inside any that was added before and outside the agents' own.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.options.middleware.push(Arc::new(middleware));
        self
    }

    /// Replaces the agent's own budget.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Replaces every model in the tree with this one.
    pub fn model(mut self, model: impl Model) -> Self {
        self.options.model = Some(Arc::new(model));
        self
    }

    /// Ends the run with [`Error::Cancelled`] when the token is cancelled.
    pub fn cancel_on(mut self, token: &CancellationToken) -> Self {
        self.options.cancel = Some(token.child_token());
        self
    }

    /// Ends the run with [`Error::Suspended`] when the token is cancelled, as before a deploy.
    ///
    /// The turn is left as a crash would leave it, but with its thread free at once. Remote tasks go on.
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

    /// The run as a stream of events.
    pub fn stream(self) -> RunStream {
        RunStream::new(self)
    }

    /// Like [`Run::stream`], but first waits until the thread is claimed and the input accepted, so that
    /// a web handler can answer a [conflict](Error::is_conflict) with a status and not an event.
    pub async fn start(self) -> Result<RunStream, RunError> {
        self.stream().started().await
    }

    /// Instead of taking a turn, leaves the message for the one that is running on the stored thread,
    /// in any process. Its model reads the message at its next step.
    ///
    /// It fails with [`Error::NotRunning`] if there is none.
    ///
    /// A [task's message](Run::submit) is stored whether or not a turn is running, to be [taken up](Run::take_up)
    /// in its turn. This resolves once the task shows it, or another message that came first.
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
