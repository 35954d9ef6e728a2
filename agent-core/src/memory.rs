//! What the loop needs from long-term memory.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{BoxError, Message, Recalled, ThreadKey, Tool};

/// One agent's long-term memory. The key always comes from the run, never from a model.
#[async_trait]
pub trait Memory: Send + Sync + 'static {
    /// Finds memories that are relevant to the user's latest message. It is called once before each
    /// turn.
    async fn recall(&self, key: &ThreadKey, query: &str) -> Result<Recalled, BoxError>;

    /// Stores a finished turn. If the turn is retried, it is passed again, and should be stored
    /// only once.
    async fn remember(&self, key: &ThreadKey, turn: FinishedTurn<'_>) -> Result<(), BoxError>;

    /// Stores a message that is about to be summarised. Returns a sentence that tells the model how
    /// to fetch it, or `None` if the model cannot.
    async fn archive(
        &self,
        key: &ThreadKey,
        message: &Message,
    ) -> Result<Option<String>, BoxError> {
        let _ = (key, message);
        Ok(None)
    }

    /// Erases what was stored from this conversation at or after `since`. With `None`, it erases
    /// all of it.
    ///
    /// [`Threads`](crate::Threads) calls it to rewind or delete. The default implementation fails,
    /// so that text which should be erased is never silently kept.
    async fn forget(&self, key: &ThreadKey, since: Option<Timestamp>) -> Result<(), BoxError> {
        let _ = (key, since);
        Err("this memory cannot forget: implement `Memory::forget`".into())
    }

    /// Tools with which the model can look things up itself.
    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }
}

#[async_trait]
impl<M: Memory + ?Sized> Memory for Arc<M> {
    async fn recall(&self, key: &ThreadKey, query: &str) -> Result<Recalled, BoxError> {
        (**self).recall(key, query).await
    }

    async fn remember(&self, key: &ThreadKey, turn: FinishedTurn<'_>) -> Result<(), BoxError> {
        (**self).remember(key, turn).await
    }

    async fn archive(
        &self,
        key: &ThreadKey,
        message: &Message,
    ) -> Result<Option<String>, BoxError> {
        (**self).archive(key, message).await
    }

    async fn forget(&self, key: &ThreadKey, since: Option<Timestamp>) -> Result<(), BoxError> {
        (**self).forget(key, since).await
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        (**self).tools()
    }
}

impl fmt::Debug for dyn Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memory")
    }
}

/// A turn that an agent has answered or handed off.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FinishedTurn<'a> {
    /// The agent's key.
    pub agent: &'a str,
    /// The position of the first message in its conversation. A delegate's is always 0.
    pub position: usize,
    /// The user's message and all that followed. The prompt and recalled memories are not among
    /// them.
    pub messages: &'a [Message],
    /// When it ended, by the conversation's own clock. A rewind [forgets](Memory::forget) by this
    /// time.
    pub at: Timestamp,
}

impl<'a> FinishedTurn<'a> {
    /// Creates a finished turn, for testing a [`Memory`] by itself.
    pub fn new(agent: &'a str, position: usize, messages: &'a [Message]) -> Self {
        Self { agent, position, messages, at: Timestamp::now() }
    }

    /// The messages that this agent should store, with their positions. It leaves out other agents'
    /// replies and tool results from before a handoff.
    pub fn own_messages(&self) -> impl Iterator<Item = (usize, &'a Message)> {
        let is_own =
            |message: &Message| message.sender.as_deref().is_none_or(|sender| sender == self.agent);
        (self.position..).zip(self.messages).filter(move |(_, message)| is_own(message))
    }
}
