//! What an agent can know and do during a run, beyond what a tool can.

use std::ops::Deref;
use std::sync::Arc;

use super::node::{Node, Place};
use super::scope::Scope;
use super::tree::Tree;
use crate::log::{Entry, Origin};
use crate::sync::lock;
use crate::{
    AgentRef, BudgetLimit, Context, Error, EventKind, Faults, Model, Registry, Subagent, ViewReport,
};

/// An agent's handle on the run. It dereferences to a [`Context`], and can also call models,
/// delegate to other agents and stream an answer.
#[derive(Clone, Debug)]
pub struct AgentContext(Context);

impl Deref for AgentContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

impl AgentContext {
    /// Converts the context of one of this agent's tool calls to an `AgentContext`, so that the
    /// tool can delegate or call a model. Whatever the tool does with it is recorded under its
    /// call.
    pub fn for_call(&self, call: &Context) -> Self {
        Self(call.clone())
    }

    /// Returns the model that this agent should use. That is the [run's](crate::Run::model) if it
    /// has one, then the agent's own, and then that of its nearest ancestor.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Invalid`] if none of them has a model, or if a parent cannot be found.
    pub fn model(&self) -> Result<Arc<dyn Model>, Error> {
        if let Some(model) =
            self.tree.options.model.as_ref().or(self.node.agent.profile().model.as_ref())
        {
            return Ok(Arc::clone(model));
        }
        let inherited =
            self.node.ancestors()?.iter().find_map(|ancestor| ancestor.profile().model.clone());
        inherited.ok_or_else(|| Faults::one(self.agent(), crate::registry::NO_MODEL).into())
    }

    /// Returns the agent that a reference stands for. A key is looked up in the registry, and then
    /// among the agents that this run's agents hold directly.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Invalid`] if no agent has the key.
    pub fn resolve(&self, agent: &AgentRef) -> Result<Arc<dyn Subagent>, Error> {
        self.node.resolve(agent)
    }

    /// The agents that every assistant in this one's registry can hand off to.
    pub fn global_agents(&self) -> &[Arc<dyn Subagent>] {
        self.node.registry.as_ref().map_or(&[], Registry::globals)
    }

    /// Sends the conversation's later turns to `agent`, even if the current turn never finishes. In
    /// a delegate it does nothing.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Invalid`] if `agent`, or one of its parents, cannot be found.
    pub fn set_speaker(&self, agent: &AgentRef) -> Result<(), Error> {
        if self.depth() == 0 {
            self.record(Entry::Speaker { path: self.after_handoff(agent)?.node.path() });
        }
        Ok(())
    }

    /// Makes the run fail with this error once the turn has finished. Only the first such error is
    /// kept.
    pub fn fail_later(&self, error: Error) {
        lock(&self.tree.deferred_error).get_or_insert(error);
    }

    /// Emits a [`Trimmed`](EventKind::Trimmed) event, which says that the model is shown less than
    /// the whole history.
    pub fn emit_trimmed(&self, report: ViewReport) {
        self.emit(|| EventKind::Trimmed(report));
    }

    /// Emits a [`Retry`](EventKind::Retry) event, which tells listeners to discard the text
    /// streamed so far, and why.
    ///
    /// The faults may quote a reply that nothing has checked. So if a middleware
    /// [withholds text](Context::withholds_text), the event has a fixed sentence in their place.
    pub fn emit_retry(&self, faults: &str) {
        self.take_streamed_text();
        let faults = if self.withholds_text() { "the reply could not be used" } else { faults };
        self.emit(|| EventKind::Retry { faults: self.masked(faults) });
    }
}

/// Making the contexts of other agents in the tree.
impl AgentContext {
    pub(super) fn first(agent: Arc<dyn Subagent>, tree: &Arc<Tree>) -> Self {
        Self(Context::from_parts(Arc::clone(tree), Node::first(agent, tree)))
    }

    pub(super) fn child(&self, agent: Arc<dyn Subagent>) -> Result<Self, Error> {
        let (here, most) = (self.node.place, self.tree.options.budget.depth);
        if here.depth >= most {
            return Err(self.tree.exhaust(BudgetLimit::Depth(most)));
        }
        let (depth, turn) = (here.depth + 1, self.tree.next_turn());
        let place = Place { depth, turn, parent_turn: Some(here.turn) };
        Ok(self.at(Node::after(&self.node, agent, place)?))
    }

    pub(super) fn after_handoff(&self, agent: &AgentRef) -> Result<Self, Error> {
        Ok(self.at(self.node.successor(self.resolve(agent)?)?))
    }

    fn at(&self, node: Node) -> Self {
        Self(Context::from_parts(Arc::clone(&self.tree), node))
    }

    /// Follows a recorded chain of handoffs. An agent in the middle is skipped if it no longer
    /// exists, but the last one must exist.
    pub(super) fn follow_handoffs(&self, path: &[Arc<str>]) -> Result<Self, Error> {
        let mut speaker = self.clone();
        for (index, key) in path.iter().enumerate() {
            let is_needed = index + 1 == path.len() || speaker.node.find(key).is_some();
            if is_needed && speaker.node.key() != key {
                speaker = speaker.after_handoff(&AgentRef::Key(key.to_string()))?;
            }
        }
        Ok(speaker)
    }

    /// The same agent's context for one attempt at this turn.
    pub(super) fn in_turn(&self, origin: Origin) -> Self {
        let scope = Scope::replaying(&self.tree.journal.lock().state, origin.turn, origin);
        Self(self.with_scope(scope))
    }
}
