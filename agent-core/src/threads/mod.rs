//! Stored conversations: listing, reading, following, editing and deleting them, from any process.

mod edit;
mod follow;
mod reader;
mod removed;
mod tasks;
mod transcript;

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub use follow::Follow;
pub(crate) use reader::Reader;
pub use transcript::{Transcript, TurnInfo};

use crate::log::{Entry, Record, codec};
use crate::store::{Listing, Rows};
pub use crate::store::{ThreadInfo, ThreadStatus};
use crate::{
    Identity, Media, Memory, Message, Pending, Subagent, ThreadError, ThreadKey, ThreadStore,
};

/// The conversations in a store. Cheap to clone.
///
/// ```
/// # use agent_core::{Assistant, Caller, Identity, Subagent, Threads, testing::ScriptedModel};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::BoxError> {
/// # let store = agent_core::store::InMemoryThreads::new();
/// # let agent = Assistant::builder("support").prompt("Help.").model(ScriptedModel::new().say("Hello.")).build()?;
/// let ana = Identity::new("acme", "ana");
/// agent.run(Caller::from(ana.clone()).thread("t1"), "Hi").store(store.clone()).await?;
///
/// let threads = Threads::new(store);
/// for thread in threads.list(&ana, "support", None, 20).await? {
///     let page = threads.messages(&thread.key, None, 50).await?;
///     assert_eq!(page[1].message.text(), "Hello.");
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Threads {
    store: Arc<dyn ThreadStore>,
    memories: Vec<Arc<dyn Memory>>,
}

/// A message of a stored conversation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredMessage {
    /// Names it for [`Threads::fork`] and [`Threads::rewind`]. No other message of the thread ever has it.
    pub id: u64,
    /// Its place in the conversation, from 0.
    pub position: usize,
    /// When it was stored.
    pub at: Timestamp,
    /// The message. Its files are addresses, which [`Threads::attachment`] reads.
    #[serde(flatten)]
    pub message: Message,
}

impl Threads {
    /// The conversations in this store.
    pub fn new(store: impl ThreadStore) -> Self {
        Self { store: Arc::new(store), memories: Vec::new() }
    }

    /// The conversations in the store of the [`Registry`](crate::Registry) that gave this agent, if it has one.
    pub fn of(agent: &dyn Subagent) -> Option<Self> {
        let store = agent.profile().registry.as_ref()?.store()?;
        Some(Self { store, memories: Vec::new() })
    }

    /// The store, to give to a run.
    pub fn store(&self) -> Arc<dyn ThreadStore> {
        Arc::clone(&self.store)
    }

    /// Makes rewinding and deleting also erase from this memory. It is not needed for memories that the store itself keeps.
    #[must_use]
    pub fn memory(mut self, memory: impl Memory) -> Self {
        self.memories.push(Arc::new(memory));
        self
    }

    fn reader(&self, key: &ThreadKey) -> Reader {
        Reader { store: Arc::clone(&self.store), key: key.clone() }
    }

    /// A user's conversations under this root agent, the most recently active first. No message is read.
    ///
    /// For the next page, pass the last of this one as `after`.
    pub async fn list(
        &self,
        identity: &Identity,
        root: &str,
        after: Option<&ThreadInfo>,
        limit: u32,
    ) -> Result<Vec<ThreadInfo>, ThreadError> {
        let before = after.map(|last| (last.updated, last.key.thread.clone()));
        let (identity, root) = (identity.clone(), root.to_owned());
        self.store.list(&Listing::OfUser { identity, root, before, limit }).await
    }

    /// Anyone's conversations whose turn was cut off by a crash or [suspended](crate::Run::suspend_on),
    /// to [continue](crate::Run::retry) at start-up. A crashed one is here once its lease has lapsed.
    ///
    /// Turns that failed or were cancelled are not among them. Pages work as in [`Threads::list`].
    pub async fn interrupted(
        &self,
        after: Option<&ThreadInfo>,
        limit: u32,
    ) -> Result<Vec<ThreadInfo>, ThreadError> {
        self.store.list(&Listing::Abandoned { before: after.map(|last| last.updated), limit }).await
    }

    /// One conversation as a list shows it, if it exists.
    pub async fn info(&self, key: &ThreadKey) -> Result<Option<ThreadInfo>, ThreadError> {
        self.reader(key).info().await
    }

    /// Replaces your own data about a conversation that exists, such as its title.
    pub async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        self.store.set_metadata(key, metadata).await
    }

    /// What a conversation waits for, with anything that the user has written meanwhile.
    pub async fn pending(&self, key: &ThreadKey) -> Result<Vec<Pending>, ThreadError> {
        Ok(self.reader(key).state().await?.pending())
    }

    /// Up to `limit` messages in order: the last ones, or those just before this position. No file is read.
    pub async fn messages(
        &self,
        key: &ThreadKey,
        before: Option<usize>,
        limit: u32,
    ) -> Result<Vec<StoredMessage>, ThreadError> {
        let rows = match before.map(|position| position as u64) {
            Some(end) => Rows::Positions(end.saturating_sub(limit.into())..end),
            None => Rows::LastPositions(limit),
        };
        let mut messages = Vec::new();
        for row in self.reader(key).rows(rows).await? {
            if let Record { seq: id, at, entry: Entry::Message { position, message, .. }, .. } =
                codec::decode(&row)?
            {
                messages.push(StoredMessage { id, position, at, message });
            }
        }
        messages.sort_unstable_by_key(|message| message.position);
        Ok(messages)
    }

    /// The file that one of this user's stored messages refers to. Any other media is given back as it is.
    pub async fn attachment(
        &self,
        identity: &Identity,
        media: &Media,
    ) -> Result<Media, ThreadError> {
        let Some(id) = codec::attachment_id(media) else { return Ok(media.clone()) };
        let file = self.store.attachments(identity, &[id.to_owned()]).await?.pop();
        Ok(Media { url: file.ok_or(ThreadError::NotFound)?.data, ..media.clone() })
    }

    /// Every record of a conversation, with its files, to hand over to its user.
    pub async fn export(&self, key: &ThreadKey) -> Result<Vec<Record>, ThreadError> {
        let (reader, mut rows) = (self.reader(key), Vec::new());
        let keep = |row: crate::store::Row| {
            rows.extend((!row.is_snapshot).then_some(row));
            Ok(())
        };
        reader.scan(0, keep).await?;
        reader.whole(&rows).await
    }

    /// Erases a conversation with its files and memories, and stops any run on it. Says whether it existed.
    pub async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        // The conversation goes first. That stops its run, which could else store memories behind us.
        let existed = self.store.delete(key).await?;
        self.forget(key, None).await?;
        Ok(existed)
    }

    async fn forget(&self, key: &ThreadKey, since: Option<Timestamp>) -> Result<(), ThreadError> {
        for memory in &self.memories {
            memory.forget(key, since).await.map_err(ThreadError::Backend)?;
        }
        Ok(())
    }
}
