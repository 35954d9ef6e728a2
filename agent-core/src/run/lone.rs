//! Calling a tool by itself, with no agent and no run.

use std::sync::{Arc, Mutex};

use super::node::Node;
use super::tree::{Options, Tree};
use super::{run_id, unique_id};
use crate::log::Verdict;
use crate::{
    BoxError, Budget, Caller, Content, Context, Error, Profile, Reply, Subagent, Turn, lock,
};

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
        let mut tree = Tree::new(Options::new(caller, Budget::default()), thread);
        tree.prepared = Some(Mutex::default());
        tree.journal.lock().state.run = run_id();
        Arc::new(tree)
    }

    /// Approves the next call that needs it. Inside a run this does nothing: only the top caller decides.
    #[must_use]
    pub fn approving(self) -> Self {
        self.preparing(Verdict::Approved)
    }

    /// Answers the next question, or supplies the next result. Inside a run this does nothing.
    #[must_use]
    pub fn answering(self, answer: impl Into<Content>) -> Self {
        self.preparing(Verdict::Answered(answer.into()))
    }

    fn preparing(self, verdict: Verdict) -> Self {
        if let Some(prepared) = &self.tree.prepared {
            lock(prepared).push_back(verdict);
        }
        self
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
