//! The one trait that local, remote and composite agents share.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use crate::{
    BoxError, Budget, Caller, Context, Decision, Error, Faults, Identity, Message, Middleware,
    Model, Output, Registry, Run, ThreadKey, ToolDefinition, Turn,
};

/// Anything that can take a turn in a conversation.
///
/// An agent holds no conversation and serves many runs at once. Budget, cancellation, events and
/// pauses reach it through the turn's [context](Turn::context).
///
/// ```
/// use agent_core::{BoxError, Identity, Profile, Reply, Subagent, Turn, async_trait};
///
/// #[derive(Clone)]
/// struct Shouter(Profile);
///
/// #[async_trait]
/// impl Subagent for Shouter {
///     fn profile(&self) -> &Profile {
///         &self.0
///     }
///
///     async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
///         Ok(turn.request().text().to_uppercase().into())
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let shouter = Shouter(Profile::new("shouter", "Repeats things loudly."));
/// assert_eq!(shouter.run(Identity::local(), "hello").await?.text(), "HELLO");
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Subagent: Send + Sync + 'static {
    /// Returns the agent's key, description and links to other agents.
    fn profile(&self) -> &Profile;

    /// Answers the turn's request.
    ///
    /// After a pause, a crash or a failure, this is called again from the top, and the context
    /// returns the recorded results of work that had finished. If the run is cancelled, the future
    /// is dropped.
    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError>;

    /// Prepares a run that answers `input`. Await it, or [stream](Run::stream) it. See
    /// [`Run::new`].
    fn run(&self, caller: impl Into<Caller>, input: impl Into<Message>) -> Run
    where
        Self: Clone,
    {
        Run::new(self.clone(), caller, input)
    }

    /// Prepares a run that [continues a paused turn](Run::resume). Give it the paused
    /// [history](Run::history) or [store](Run::store).
    fn resume(
        &self,
        caller: impl Into<Caller>,
        decisions: impl IntoIterator<Item = Decision>,
    ) -> Run
    where
        Self: Clone,
    {
        Run::resume(self.clone(), caller, decisions)
    }

    /// Prepares a run that [continues a turn](Run::retry) which crashed or failed.
    fn retry(&self, caller: impl Into<Caller>) -> Run
    where
        Self: Clone,
    {
        Run::retry(self.clone(), caller)
    }

    /// Returns the key under which a conversation with this agent is stored.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Invalid`] if one of the agent's parents cannot be found, or if they form
    /// a cycle.
    fn thread_key(&self, identity: Identity, thread: &str) -> Result<ThreadKey, Error>
    where
        Self: Clone,
    {
        Ok(Context::for_agent(self.clone(), Caller::from(identity).thread(thread))?.thread_key())
    }
}

#[async_trait]
impl<A: Subagent + ?Sized> Subagent for Arc<A> {
    fn profile(&self) -> &Profile {
        (**self).profile()
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        (**self).respond(turn).await
    }
}

impl fmt::Debug for dyn Subagent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subagent").field(&self.profile().key).finish()
    }
}

/// An agent's key, description, settings and links to other agents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The key that other agents, events and stores use for it: 1 to 64 ASCII letters, digits, `_`
    /// or `-`.
    pub key: Arc<str>,
    /// The name that people see.
    pub name: String,
    /// What it is for. A model reads this to choose between agents.
    pub description: String,
    /// Its parent. The agent's data is stored under the key of its topmost parent. This does not
    /// make it the parent's delegate.
    pub parent: Option<AgentRef>,
    /// Whether every assistant in its [`Registry`] can hand off to it.
    pub global: bool,
    /// The agents that it gives tasks to.
    pub delegates: Vec<AgentRef>,
    /// The agents that may take over its conversation.
    pub handoffs: Vec<AgentRef>,
    /// The agents that it runs in a fixed order.
    pub steps: Vec<AgentRef>,
    /// Its own tools.
    pub tools: Vec<Arc<ToolDefinition>>,
    /// Its own model, which the agents under it may inherit.
    pub model: Option<Arc<dyn Model>>,
    /// The budget of runs that start with it.
    pub budget: Budget,
    /// The middleware for this agent and every agent below it, outermost first.
    pub middleware: Vec<Arc<dyn Middleware>>,
    /// Whether a stored conversation is loaded whole before the agent responds. That is the
    /// default.
    ///
    /// If not, [`Turn::history`] has the present turn and perhaps more, and [`Turn::load_earlier`]
    /// fetches the rest.
    pub reads_whole_history: bool,
    /// How a run and a registry treat the agent. The default is [`AgentKind::Custom`].
    pub kind: AgentKind,
    /// Cancels a [remote task](crate::AgentContext::set_remote_task) of this agent whose turn was given up.
    pub canceller: Option<Arc<dyn crate::tasks::Canceller>>,
    pub(crate) registry: Option<Registry>,
}

/// What a run and a [`Registry`] may assume of an agent. An agent of your own can be of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentKind {
    /// The agent talks with a model, and works out its next step from the messages alone.
    ///
    /// - Its running turn accepts [enqueued](Run::enqueue) messages, which it should read with
    ///   [`Turn::read_queued`]. One that comes too late for that gets another turn.
    /// - Its failed turn can be [retried](Run::retry) from a plain list of messages.
    /// - A registry checks that it has a model, and that the tool names of its delegates and
    ///   handoffs are distinct.
    Assistant,
    /// The agent takes `{"tool": NAME, "arguments": {...}}` as its request.
    /// An assistant that delegates to it is offered its [tools](Profile::tools) directly.
    Proxy,
    /// Nothing is assumed, so [`Run::enqueue`] refuses a message for its running turn. A message
    /// that comes while it is paused is stored before its answer.
    Custom,
}

impl Profile {
    /// Creates a profile with no parent, tools or links to other agents.
    pub fn new(key: impl AsRef<str>, description: impl Into<String>) -> Self {
        Self {
            key: key.as_ref().into(),
            name: key.as_ref().to_owned(),
            description: description.into(),
            parent: None,
            global: false,
            delegates: Vec::new(),
            handoffs: Vec::new(),
            steps: Vec::new(),
            tools: Vec::new(),
            kind: AgentKind::Custom,
            model: None,
            budget: Budget::default(),
            middleware: Vec::new(),
            reads_whole_history: true,
            canceller: None,
            registry: None,
        }
    }

    /// Checks the profile by itself. A [`Registry`] also checks the agents that it refers to.
    ///
    /// # Errors
    ///
    /// Returns a fault for an invalid key, an empty name or an unusable budget.
    pub fn validate(&self) -> Result<(), Faults> {
        self.faults().finish()
    }

    /// The faults that [`validate`](Self::validate) reports, for a builder to add its own to.
    pub fn faults(&self) -> Faults {
        let mut faults = Faults::default();
        faults.check("key", ToolDefinition::check_name(&self.key));
        if self.name.trim().is_empty() && !self.key.is_empty() {
            faults.add("name", "is empty: give a display name, or leave it out to use the key");
        }
        faults.nest("budget", self.budget.validate());
        faults
    }

    /// Iterates over the agents that this one refers to, each with the name of the field that
    /// refers to it.
    pub fn links(&self) -> impl Iterator<Item = (&'static str, &AgentRef)> {
        let fields = [
            ("parent", self.parent.as_slice()),
            ("delegates", &self.delegates),
            ("handoffs", &self.handoffs),
            ("steps", &self.steps),
        ];
        fields.into_iter().flat_map(|(field, links)| links.iter().map(move |link| (field, link)))
    }

    /// The agents that this one holds directly, and not by key.
    pub(crate) fn held_agents(&self) -> impl Iterator<Item = &Arc<dyn Subagent>> {
        self.links().filter_map(|(_, link)| link.held())
    }
}

/// A reference to another agent: either the agent itself, or its key in a [`Registry`]. Use keys
/// for agents that refer to each other.
#[derive(Clone, Debug)]
pub enum AgentRef {
    /// Looked up when it is needed.
    Key(String),
    /// Held directly.
    Agent(Arc<dyn Subagent>),
}

impl AgentRef {
    /// The key of the agent that is meant.
    pub fn key(&self) -> &str {
        match self {
            Self::Key(key) => key,
            Self::Agent(agent) => &agent.profile().key,
        }
    }

    /// The agent itself, unless only its key is known.
    pub fn held(&self) -> Option<&Arc<dyn Subagent>> {
        match self {
            Self::Key(_) => None,
            Self::Agent(agent) => Some(agent),
        }
    }
}

impl<A: Subagent> From<A> for AgentRef {
    fn from(agent: A) -> Self {
        Self::Agent(Arc::new(agent))
    }
}

impl From<&str> for AgentRef {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<String> for AgentRef {
    fn from(key: String) -> Self {
        Self::Key(key)
    }
}

impl<'de> Deserialize<'de> for AgentRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::Key)
    }
}

impl JsonSchema for AgentRef {
    fn schema_name() -> Cow<'static, str> {
        "AgentKey".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

/// How an agent ends its part of a turn. Text and an [`Output`] convert into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Reply {
    /// The answer.
    Done(Output),
    /// Another agent takes over the conversation, for this turn and those that follow.
    Handoff(AgentRef),
}

impl<T: Into<Output>> From<T> for Reply {
    fn from(output: T) -> Self {
        Self::Done(output.into())
    }
}
