//! What an agent can know and do during a run, beyond what a tool can.

use std::ops::Deref;
use std::sync::Arc;

use super::node::{Node, Place};
use super::scope::Scope;
use super::tree::Tree;
use crate::log::{Entry, Origin};
use crate::{
    AgentRef, BudgetLimit, Context, Error, EventKind, Faults, Model, Registry, Subagent,
    ViewReport, lock,
};

/// An agent's handle on the run: a [`Context`] that can also call models, delegate and stream an answer.
#[derive(Clone, Debug)]
pub struct AgentContext(Context);

impl Deref for AgentContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

impl AgentContext {
    /// Lets a tool that belongs to this agent act as the agent does, such as by delegating.
    /// What it does is recorded under that tool's call.
    pub fn for_call(&self, call: &Context) -> Self {
        Self(call.clone())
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
        inherited.ok_or_else(|| Faults::one(self.agent(), crate::registry::NO_MODEL).into())
    }

    /// The agent that this one means by a key or holds directly.
    pub fn resolve(&self, agent: &AgentRef) -> Result<Arc<dyn Subagent>, Error> {
        self.node.resolve(agent)
    }

    /// The agents that every assistant in this one's registry can hand off to.
    pub fn global_agents(&self) -> &[Arc<dyn Subagent>] {
        self.node.registry.as_ref().map_or(&[], Registry::globals)
    }

    /// Gives the conversation's later turns to this agent, even if the present one never ends.
    pub fn set_speaker(&self, agent: &AgentRef) -> Result<(), Error> {
        if self.depth() == 0 {
            self.record(Entry::Speaker { path: self.handed_to(agent)?.node.path() });
        }
        Ok(())
    }

    /// Lets the turn go on, and fails the run at its end.
    pub fn fail_later(&self, error: Error) {
        lock(&self.tree.deferred).get_or_insert(error);
    }

    /// Says that the model is shown less than the whole history.
    pub fn emit_trimmed(&self, report: ViewReport) {
        self.emit(|| EventKind::Trimmed(report));
    }

    /// Says that the text so far is not the answer, and why the model has to try again.
    pub fn emit_retry(&self, faults: &str) {
        self.take_shown_text();
        self.emit(|| EventKind::Retry { faults: self.masked(faults) });
    }
}

/// Moving about the tree.
impl AgentContext {
    pub(super) fn first(agent: Arc<dyn Subagent>, tree: &Arc<Tree>) -> Self {
        Self(Context::from_parts(Arc::clone(tree), Node::first(agent, tree)))
    }

    pub(super) fn below(&self, agent: Arc<dyn Subagent>) -> Result<Self, Error> {
        let (here, most) = (self.node.place, self.tree.options.budget.depth);
        if here.depth >= most {
            return Err(self.tree.exhaust(BudgetLimit::Depth(most)));
        }
        let (depth, turn) = (here.depth + 1, self.tree.next_turn());
        let place = Place { depth, turn, parent_turn: Some(here.turn) };
        Ok(self.at(Node::after(&self.node, agent, place)?))
    }

    pub(super) fn handed_to(&self, agent: &AgentRef) -> Result<Self, Error> {
        Ok(self.at(self.node.successor(self.resolve(agent)?)?))
    }

    fn at(&self, node: Node) -> Self {
        Self(Context::from_parts(Arc::clone(&self.tree), node))
    }

    /// Follows recorded handoffs to the last agent of the path, which must still exist.
    pub(super) fn along(&self, path: &[Arc<str>]) -> Result<Self, Error> {
        let mut speaker = self.clone();
        for (index, key) in path.iter().enumerate() {
            let is_needed = index + 1 == path.len() || speaker.node.find(key).is_some();
            if is_needed && speaker.node.key() != key {
                speaker = speaker.handed_to(&AgentRef::Key(key.to_string()))?;
            }
        }
        Ok(speaker)
    }

    /// The same agent, for a pass through this turn.
    pub(super) fn in_turn(&self, origin: Origin) -> Self {
        let scope = Scope::replaying(&self.tree.journal.lock().state, origin.turn, origin);
        Self(self.with_scope(scope))
    }
}
