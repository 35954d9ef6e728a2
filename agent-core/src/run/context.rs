//! What a tool or an agent can know and do during a run.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::Instrument;

use super::effects::{Effect, EffectLog};
use super::node::{Node, Place};
use super::trace;
use super::trail::Trail;
use super::tree::Tree;
use crate::{
    AgentRef, BoxError, BudgetLimit, Error, Event, EventKind, History, Identity, Model,
    ModelRequest, ModelResponse, Notes, Redactor, Registry, Subagent, ThreadKey, lock,
};

/// A tool's or an agent's handle on the run. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub(super) tree: Arc<Tree>,
    pub(super) node: Arc<Node>,
    pub(super) effects: Arc<EffectLog>,
    /// The id of the tool call that this context is for.
    pub(super) call_id: Option<Arc<str>>,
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

    /// The host's value of this type, given with [`Caller::value`](crate::Caller::value).
    pub fn value<T: 'static>(&self) -> Result<&T, BoxError> {
        let found = self.tree.options.caller.values.iter().find_map(|value| value.downcast_ref());
        found.ok_or_else(|| {
            format!(
                "the run has no `{}`: pass one with `Caller::value`",
                std::any::type_name::<T>()
            )
            .into()
        })
    }

    /// The note that says who was last handed a conversation that began with this turn's first agent.
    pub(super) fn speaker_note(&self) -> String {
        format!("run.speaker.{}", self.node.first_speaker())
    }

    /// Gives the conversation's later turns to this agent.
    pub(crate) fn set_speaker(&self, key: &str) {
        self.own_notes().set(&self.speaker_note(), key);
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

/// Events.
impl Context {
    /// Whether anything listens to the run's events, so that streaming is worth it.
    pub fn is_streaming(&self) -> bool {
        !self.tree.options.listeners.is_empty()
    }

    /// Streams the next piece of an agent's answer.
    pub fn emit_text(&self, text: &str) {
        if self.is_streaming() && !text.is_empty() {
            let safe = {
                let mut held = lock(&self.node.held_text);
                let held = held.get_or_insert_default();
                held.push_str(text);
                self.redactor().redact_prefix(held)
            };
            self.emit_masked_text(safe);
        }
    }

    /// Streams what was held back, now that no more follows.
    pub(super) fn flush_text(&self) {
        let rest = lock(&self.node.held_text).as_mut().map(std::mem::take);
        self.emit_masked_text(rest.unwrap_or_default());
    }

    fn emit_masked_text(&self, text: String) {
        if !text.is_empty() {
            self.emit(|| EventKind::Text { text });
        }
    }

    pub(super) fn has_spoken(&self) -> bool {
        lock(&self.node.held_text).is_some()
    }

    /// Says how the work is getting on. No model sees it.
    pub fn emit_progress(&self, text: &str) {
        self.emit(|| EventKind::Progress { text: self.redactor().redact(text).into_owned() });
    }

    pub(crate) fn emit(&self, kind: impl FnOnce() -> EventKind) {
        if self.is_streaming() {
            let Place { depth, turn, parent_turn } = self.node.place;
            let event = Event {
                agent: Arc::clone(&self.node.agent.profile().key),
                depth,
                turn,
                parent_turn,
                kind: kind(),
            };
            self.tree.options.listeners.iter().for_each(|listener| listener(&event));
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
        let response =
            self.request(model, ModelRequest { on_text: Some(&on_text), ..request }).await?;
        if !streamed.into_inner() {
            self.emit_text(&response.message.text());
        }
        self.flush_text();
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
        if let Some(model) =
            self.tree.options.model.as_ref().or(self.node.agent.profile().model.as_ref())
        {
            return Ok(Arc::clone(model));
        }
        let inherited =
            self.node.ancestors()?.iter().find_map(|ancestor| ancestor.profile().model.clone());
        inherited.ok_or_else(|| crate::Faults::one(self.agent(), crate::registry::NO_MODEL).into())
    }
}

/// Moving about the tree.
impl Context {
    pub(super) fn from_parts(tree: Arc<Tree>, node: Node) -> Self {
        Self { tree, node: Arc::new(node), effects: Arc::default(), call_id: None }
    }

    /// The same place, with an effect log of its own.
    pub(super) fn with_effects(&self, effects: Vec<Effect>, call_id: Option<&str>) -> Self {
        Self {
            tree: Arc::clone(&self.tree),
            node: Arc::clone(&self.node),
            effects: Arc::new(EffectLog::new(effects)),
            call_id: call_id.map(Arc::from),
        }
    }

    pub(super) fn below(&self, agent: Arc<dyn Subagent>, history: &History) -> Result<Self, Error> {
        let (here, most) = (self.node.place, self.tree.options.budget.depth);
        if here.depth >= most {
            return Err(self.tree.exhaust(BudgetLimit::Depth(most)));
        }
        let place = Place {
            depth: here.depth + 1,
            turn: self.tree.next_turn(),
            parent_turn: Some(here.turn),
        };
        let mut node = Node::after(&self.node, agent, place)?;
        node.notes = Some(history.notes().share());
        node.trail = Some(Trail::of(self.own_notes(), self.call_id.as_deref()));
        Ok(Self::from_parts(Arc::clone(&self.tree), node))
    }

    pub(super) fn handed_to(&self, agent: &AgentRef) -> Result<Self, Error> {
        Ok(Self::from_parts(
            Arc::clone(&self.tree),
            Node::after(&self.node, self.resolve(agent)?, self.node.place)?,
        ))
    }

    pub(crate) fn resolve(&self, agent: &AgentRef) -> Result<Arc<dyn Subagent>, Error> {
        self.node.resolve(agent)
    }

    /// Lets the turn go on, and fails the run at its end.
    pub(crate) fn fail_later(&self, error: Error) {
        lock(&self.tree.deferred).get_or_insert(error);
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
