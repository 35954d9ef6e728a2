//! The run tree: one turn of an agent and of every agent and tool below it.

mod budget;
mod caller;
mod cancel;
mod context;
mod delegation;
mod driver;
mod effects;
mod error;
mod event;
mod journal;
mod lone;
mod node;
mod outcome;
mod pause;
mod replay;
mod round;
mod scope;
mod stream;
mod trace;
mod trail;
mod tree;
mod turn;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use budget::{Budget, BudgetLimit};
pub use caller::Caller;
pub use cancel::CancelGuard;
pub use context::Context;
pub(crate) use delegation::{Errand, Heard};
pub(crate) use error::catch_panic;
pub use error::{Error, RunError};
pub use event::{Event, EventKind};
pub use outcome::{Outcome, Status};
pub use pause::{Decision, Need, Pending};
pub(crate) use round::last_round;
pub use stream::RunStream;
use tree::Options;
pub use turn::Turn;

use crate::{History, Message, Model, Subagent, ThreadStore};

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
    options: Options,
}

enum Input {
    Message(Message),
    Decisions(Vec<Decision>),
    Retry,
}

impl Run {
    /// A new turn. If the conversation waits for an answer, `input` is that answer. If it waits only
    /// for approvals, those calls are given up.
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

    /// Another try at an assistant's turn that failed before its answer, from its history or store.
    /// It goes on from the results that it has.
    pub fn retry(agent: impl Subagent, caller: impl Into<Caller>) -> Self {
        Self::with_input(Arc::new(agent), caller.into(), Input::Retry)
    }

    fn with_input(agent: Arc<dyn Subagent>, caller: Caller, input: Input) -> Self {
        let options = Options::new(caller, agent.profile().budget);
        Self { agent, input, history: None, store: None, options }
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

    /// Replaces the agent's own budget.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Makes every assistant in the tree use this model.
    pub fn model(mut self, model: impl Model) -> Self {
        self.options.model = Some(Arc::new(model));
        self
    }

    /// Ends the run with [`Error::Cancelled`] when the token is cancelled.
    pub fn cancel_on(mut self, token: &CancellationToken) -> Self {
        self.options.stop = token.child_token();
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
