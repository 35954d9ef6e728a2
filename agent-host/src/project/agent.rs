//! An agent that has been started.

use std::sync::Arc;

use agent_core::{
    BoxError, History, Identity, Profile, Reply, Subagent, ThreadKey, ThreadStore, Threads, Turn,
    async_trait,
};
use agent_memory::Memories;

use crate::Error;

/// A project's agent, ready to [run](Subagent::run). Its conversations go to the project's default database. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Agent {
    agent: Arc<dyn Subagent>,
    root: String,
    conversations: Memories,
}

impl Agent {
    pub(super) fn new(agent: Arc<dyn Subagent>, root: String, conversations: Memories) -> Self {
        Self { agent, root, conversations }
    }

    /// The project's conversations. This agent's are under [`Agent::thread_key`].
    pub fn threads(&self) -> Threads {
        Threads::new(self.conversations.clone()).agent(self)
    }

    /// The key that one of this agent's conversations is stored under.
    pub fn thread_key(&self, identity: &Identity, thread: &str) -> ThreadKey {
        ThreadKey::new(identity.clone(), &self.root, thread)
    }

    /// Reads a whole conversation, with its [pending approvals and questions](History::pending). An unknown thread is empty.
    pub async fn history(&self, identity: &Identity, thread: &str) -> Result<History, Error> {
        Ok(self.conversations.history(&self.thread_key(identity, thread)).await?)
    }
}

#[async_trait]
impl Subagent for Agent {
    fn profile(&self) -> &Profile {
        self.agent.profile()
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        self.agent.respond(turn).await
    }
}
