//! What a tool or an agent can know and do during a run.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tracing::Instrument;

use super::node::{Node, Place};
use super::replay::{Effect, EffectLog};
use super::tree::{Options, Tree};
use super::{trace, unique_id};
use crate::variables::descend;
use crate::{
    AgentRef, BoxError, Budget, Caller, Error, Event, EventKind, History, Identity, Limit, Model,
    ModelRequest, ModelResponse, Notes, Profile, Redactor, Registry, Reply, Subagent, Template,
    ThreadKey, Turn, Variable, VariableError, lock,
};

const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);

/// A tool's or an agent's handle on the run. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub(super) tree: Arc<Tree>,
    pub(super) node: Arc<Node>,
    pub(super) effects: Arc<EffectLog>,
}

/// Contexts outside any run, for calling a tool by itself.
impl Context {
    /// A context whose agent and root are both `tool`.
    pub fn new(caller: impl Into<Caller>) -> Self {
        let tree = Self::lone_tree(caller.into());
        let node = Node::first(Arc::new(Nobody(Profile::new("tool", ""))), &tree);
        Self::from_parts(tree, node)
    }

    /// The context that this agent's tools would get, with its root and its registry's variables.
    pub fn for_agent(agent: impl Subagent, caller: impl Into<Caller>) -> Result<Self, Error> {
        let tree = Self::lone_tree(caller.into());
        let node = Node::first(Arc::new(agent), &tree);
        node.find_root()?;
        Ok(Self::from_parts(tree, node))
    }

    fn lone_tree(caller: Caller) -> Arc<Tree> {
        let thread = caller.thread.clone().unwrap_or_else(unique_id);
        Arc::new(Tree::new(Options::new(caller, Budget::default()), thread))
    }
}

/// Who is calling, and with what.
impl Context {
    /// The run's tenant and user.
    pub fn identity(&self) -> &Identity {
        &self.tree.options.caller.identity
    }

    /// The key of the agent that is running, or whose tool is.
    pub fn agent(&self) -> &str {
        &self.node.agent.profile().key
    }

    /// The conversation's name.
    pub fn thread(&self) -> &str {
        &self.tree.thread
    }

    /// What this agent's data for this conversation is stored under.
    pub fn thread_key(&self) -> ThreadKey {
        ThreadKey::new(self.identity().clone(), self.node.root(), self.thread())
    }

    /// The host's value of this type, given with [`Caller::value`].
    pub fn value<T: 'static>(&self) -> Result<&T, BoxError> {
        let found = self
            .tree
            .options
            .caller
            .values
            .iter()
            .find_map(|value| value.downcast_ref());
        found.ok_or_else(|| {
            format!(
                "the run has no `{}`: pass one with `Caller::value`",
                std::any::type_name::<T>()
            )
            .into()
        })
    }

    /// Looks among the secrets, the run's values, agents' outputs and saved responses, and the project's values.
    pub fn variable(&self, name: &str) -> Result<Variable<'_>, VariableError> {
        let own = &self.tree.options.caller.variables;
        let project = self.node.registry.as_ref().map(Registry::variables);
        let derived = || {
            let saved = |name| {
                self.scopes()
                    .find_map(|notes| notes.get(&variable_note(name)))
            };
            saved(name).or_else(|| {
                name.split_once('.')
                    .and_then(|(name, path)| descend(&saved(name)?, path).cloned())
            })
        };
        (own.secret(name).map(Variable::Secret))
            .or_else(|| own.get(name).map(Variable::Given))
            .or_else(|| project?.secret(name).map(Variable::Secret))
            .or_else(|| derived().map(Variable::Derived))
            .or_else(|| project?.get(name).map(Variable::Given))
            .ok_or_else(|| VariableError::Missing(name.to_owned()))
    }

    /// A variable's value for text that a model will read, which a secret's never is.
    pub fn public_variable(&self, name: &str) -> Result<Cow<'_, Value>, VariableError> {
        match self.variable(name)? {
            Variable::Secret(_) => Err(VariableError::Secret(name.to_owned())),
            public => Ok(public.expose()),
        }
    }

    /// Fills the placeholders of an author's text with [public variables](Context::public_variable).
    pub fn render(&self, template: &str) -> Result<String, BoxError> {
        Ok(Template::parse(template)?.render(|name| self.public_variable(name))?)
    }

    /// Keeps a value for the rest of the conversation. It never hides one that the run was given.
    pub fn save_variable(&self, name: &str, mut value: Value) {
        self.redactor().redact_value(&mut value);
        self.scopes()
            .for_each(|notes| notes.set(&variable_note(name), value.clone()));
    }

    /// The notes of this agent's conversation, and of each one above it. Reading the nearest first
    /// keeps two tasks that run at once from seeing each other's variables in place of their own.
    pub(super) fn scopes(&self) -> impl Iterator<Item = &Notes> {
        self.node
            .lineage()
            .filter_map(|node| node.notes.as_ref())
            .chain([self.notes()])
    }

    /// The notes of the top conversation, which last across turns and processes.
    pub fn notes(&self) -> &Notes {
        self.tree.notes.get_or_init(Notes::default)
    }

    /// Masks the secrets of the run and the project.
    pub fn redactor(&self) -> &Redactor {
        &self.node.redactor
    }
}

fn variable_note(name: &str) -> String {
    format!("run.variable.{name}")
}

/// Events, time and cancellation.
impl Context {
    /// Whether anything listens to the run's events, so that streaming is worth it.
    pub fn is_streaming(&self) -> bool {
        !self.tree.options.listeners.is_empty()
    }

    /// Streams the next piece of an agent's answer.
    pub fn emit_text(&self, text: &str) {
        if !text.is_empty() {
            self.node.spoke.store(true, Ordering::Relaxed);
            self.emit(|| EventKind::Text {
                text: self.redactor().redact(text).into_owned(),
            });
        }
    }

    /// Says how the work is getting on. No model sees it.
    pub fn emit_progress(&self, text: &str) {
        self.emit(|| EventKind::Progress {
            text: self.redactor().redact(text).into_owned(),
        });
    }

    pub(crate) fn emit(&self, kind: impl FnOnce() -> EventKind) {
        if self.is_streaming() {
            let Place {
                depth,
                turn,
                parent_turn,
            } = self.node.place;
            let event = Event {
                agent: Arc::clone(&self.node.agent.profile().key),
                depth,
                turn,
                parent_turn,
                kind: kind(),
            };
            self.tree
                .options
                .listeners
                .iter()
                .for_each(|listener| listener(&event));
        }
    }

    /// When the run's time is up.
    pub fn deadline(&self) -> tokio::time::Instant {
        self.tree.deadline
    }

    /// Resolves when the run is cancelled or ends, for tasks that a tool spawned itself.
    pub async fn cancelled(&self) {
        self.tree.options.stop.cancelled().await;
    }

    /// Runs `cleanup` if the guard is dropped before it is [disarmed](CancelGuard::disarm), as it is when the
    /// run is cancelled, runs out or is dropped. The run waits up to two seconds for it.
    pub fn on_cancel(&self, cleanup: impl Future<Output = ()> + Send + 'static) -> CancelGuard {
        CancelGuard {
            tree: Arc::clone(&self.tree),
            cleanup: Some(Box::pin(cleanup)),
        }
    }
}

/// Models.
impl Context {
    /// Calls a model as one step of the run: within its budget, traced, and with its text streamed as events.
    pub async fn complete(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        self.tree.spend_step()?;
        if !self.is_streaming() {
            return self.complete_aside(model, request).await;
        }
        let streamed = AtomicBool::new(false);
        let on_text = |text: &str| {
            streamed.store(true, Ordering::Relaxed);
            self.emit_text(text);
        };
        let response = self
            .request(
                model,
                ModelRequest {
                    on_text: Some(&on_text),
                    ..request
                },
            )
            .await?;
        if !streamed.into_inner() {
            self.emit_text(&response.message.text());
        }
        self.emit(|| EventKind::Usage(response.usage));
        Ok(response)
    }

    /// Calls a model for the loop's own ends: its tokens count, but it is no step and is not streamed.
    pub(crate) async fn complete_aside(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        let response = self.request(model, request).await?;
        self.emit(|| EventKind::Usage(response.usage));
        Ok(response)
    }

    async fn request(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        self.tree.check_tokens()?;
        let span = trace::chat(self, model, &request);
        let result = model.complete(request).instrument(span.clone()).await;
        trace::record_reply(self, &span, &result);
        let response = result?;
        self.tree.add_usage(response.usage);
        Ok(response)
    }

    /// The run's override, or else the model of this agent or its nearest ancestor that has one.
    pub fn model(&self) -> Result<Arc<dyn Model>, Error> {
        if let Some(model) = self.tree.options.model.as_ref().or(self
            .node
            .agent
            .profile()
            .model
            .as_ref())
        {
            return Ok(Arc::clone(model));
        }
        let inherited = self
            .node
            .ancestors()?
            .iter()
            .find_map(|ancestor| ancestor.profile().model.clone());
        inherited.ok_or_else(|| crate::Faults::one(self.agent(), crate::registry::NO_MODEL).into())
    }
}

/// Moving about the tree.
impl Context {
    pub(super) fn from_parts(tree: Arc<Tree>, node: Node) -> Self {
        Self {
            tree,
            node: Arc::new(node),
            effects: Arc::default(),
        }
    }

    /// The same place, with an effect log of its own.
    pub(super) fn with_effects(&self, effects: Vec<Effect>) -> Self {
        Self {
            tree: Arc::clone(&self.tree),
            node: Arc::clone(&self.node),
            effects: Arc::new(EffectLog::new(effects)),
        }
    }

    pub(super) fn below(&self, agent: Arc<dyn Subagent>, history: &History) -> Result<Self, Error> {
        let (here, most) = (self.node.place, self.tree.options.budget.depth);
        if here.depth >= most {
            return Err(self.tree.exhaust(Limit::Depth(most)));
        }
        let place = Place {
            depth: here.depth + 1,
            turn: self.tree.next_turn(),
            parent_turn: Some(here.turn),
        };
        let mut node = Node::after(&self.node, agent, place)?;
        node.notes = Some(history.notes().share());
        Ok(Self::from_parts(Arc::clone(&self.tree), node))
    }

    pub(super) fn handed_to(&self, agent: Arc<dyn Subagent>) -> Result<Self, Error> {
        Ok(Self::from_parts(
            Arc::clone(&self.tree),
            Node::after(&self.node, agent, self.node.place)?,
        ))
    }

    pub(crate) fn resolve(&self, agent: &AgentRef) -> Result<Arc<dyn Subagent>, Error> {
        self.node.resolve(agent)
    }

    pub(crate) fn global_agents(&self) -> &[Arc<dyn Subagent>] {
        self.node.registry.as_ref().map_or(&[], Registry::globals)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("agent", &self.agent())
            .field("identity", self.identity())
            .finish_non_exhaustive()
    }
}

/// Undoes work elsewhere, such as a remote task, if it is dropped. See [`Context::on_cancel`].
#[must_use = "dropping the guard runs the clean-up at once"]
pub struct CancelGuard {
    tree: Arc<Tree>,
    cleanup: Option<BoxFuture<'static, ()>>,
}

impl CancelGuard {
    /// Says that the work ended by itself, so there is nothing to undo.
    pub fn disarm(mut self) {
        self.cleanup = None;
    }
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        if let (Some(cleanup), Ok(runtime)) =
            (self.cleanup.take(), tokio::runtime::Handle::try_current())
        {
            let bounded = async {
                tokio::time::timeout(CLEANUP_TIMEOUT, cleanup)
                    .await
                    .unwrap_or_default()
            };
            lock(&self.tree.cleanups).push(runtime.spawn(bounded));
        }
    }
}

impl fmt::Debug for CancelGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelGuard").finish_non_exhaustive()
    }
}

/// Stands in for the agent when a tool is called by itself.
struct Nobody(Profile);

#[async_trait::async_trait]
impl Subagent for Nobody {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, _turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        Err("a context outside a run has no agent".into())
    }
}
