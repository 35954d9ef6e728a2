//! Calling a tool by itself, with no agent and no run.

use std::sync::{Arc, Mutex};

use super::node::Node;
use super::tree::{Options, Tree};
use super::{run_id, unique_id};
use crate::log::Verdict;
use crate::sync::lock;
use crate::{BoxError, Budget, Caller, Content, Context, Error, Profile, Reply, Subagent, Turn};

/// Contexts outside any run, for calling a tool by itself.
impl Context {
    /// Creates a context for calling a tool by itself, as in a test. Its agent and its root are
    /// both named `tool`.
    pub fn new(caller: impl Into<Caller>) -> Self {
        let tree = Self::standalone_tree(caller.into());
        let node = Node::first(Arc::new(NoAgent(Profile::new("tool", ""))), &tree);
        Self::from_parts(tree, node)
    }

    /// Creates the context that this agent's tools would get, with its root and its registry's
    /// variables.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Invalid`] if one of the agent's parents cannot be found, or if they form
    /// a cycle.
    pub fn for_agent(agent: impl Subagent, caller: impl Into<Caller>) -> Result<Self, Error> {
        let tree = Self::standalone_tree(caller.into());
        let node = Node::first(Arc::new(agent), &tree);
        node.find_root()?;
        Ok(Self::from_parts(tree, node))
    }

    fn standalone_tree(caller: Caller) -> Arc<Tree> {
        let thread = caller.thread.clone().unwrap_or_else(unique_id);
        let mut tree = Tree::new(Options::new(caller, Budget::default()), thread);
        tree.scripted_verdicts = Some(Mutex::default());
        tree.journal.lock().state.run = run_id();
        Arc::new(tree)
    }

    /// Approves the next call that needs approval. Inside a run this does nothing, since only the
    /// application decides there.
    #[must_use]
    pub fn approving(self) -> Self {
        self.with_verdict(Verdict::Approved)
    }

    /// Answers the next question, or supplies the next result. Inside a run this does nothing.
    #[must_use]
    pub fn answering(self, answer: impl Into<Content>) -> Self {
        self.with_verdict(Verdict::Answered(answer.into()))
    }

    fn with_verdict(self, verdict: Verdict) -> Self {
        if let Some(verdicts) = &self.tree.scripted_verdicts {
            lock(verdicts).push_back(verdict);
        }
        self
    }
}

/// Stands in for the agent when a tool is called by itself.
struct NoAgent(Profile);

#[async_trait::async_trait]
impl Subagent for NoAgent {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, _turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        Err("a context outside a run has no agent".into())
    }
}
