//! Stored conversations: listing, reading, following, editing and deleting them, from any process.

mod edit;
mod follow;
mod reader;
mod remote;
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
    Identity, Media, Memory, Message, Pending, Profile, Subagent, ThreadError, ThreadKey,
    ThreadStore,
};

/// Lists, reads, edits and deletes the conversations in a store. It is cheap to clone.
///
/// Each async method fails with a [`ThreadError`] if the store does. A method lists any other
/// reason.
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
    agents: Arc<[Profile]>,
}

/// A message of a stored conversation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredMessage {
    /// The id to pass to [`Threads::fork`] and [`Threads::rewind`]. It is never reused within the
    /// thread.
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
    /// Creates a handle on the conversations in this store.
    pub fn new(store: impl ThreadStore) -> Self {
        Self { store: Arc::new(store), memories: Vec::new(), agents: Arc::default() }
    }

    /// Returns a handle on the store of the [`Registry`](crate::Registry) that this agent came
    /// from, if it has one.
    pub fn of(agent: &dyn Subagent) -> Option<Self> {
        let store = agent.profile().registry.as_ref()?.store()?;
        Some(Self { store, memories: Vec::new(), agents: Arc::default() }.agent(agent))
    }

    /// The store, to give to a run.
    pub fn store(&self) -> Arc<dyn ThreadStore> {
        Arc::clone(&self.store)
    }

    /// Makes `rewind` and `delete` erase from this memory too. You do not need it for memories that
    /// are in the same store as the conversations.
    #[must_use]
    pub fn memory(mut self, memory: impl Memory) -> Self {
        self.memories.push(Arc::new(memory));
        self
    }

    fn reader(&self, key: &ThreadKey) -> Reader {
        Reader { store: Arc::clone(&self.store), key: key.clone() }
    }

    /// Lists a user's conversations under this root agent, most recently active first. It reads no
    /// messages.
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

    /// Lists the conversations, of any user, whose turn was cut off by a crash or
    /// [suspended](crate::Run::suspend_on), so that you can [continue](crate::Run::retry) them. A
    /// crashed turn is listed once its lease has lapsed.
    ///
    /// Turns that failed or were cancelled are not among them, nor are those of
    /// [tasks](crate::tasks), which their server continues. Pages work as in [`Threads::list`].
    pub async fn interrupted(
        &self,
        after: Option<&ThreadInfo>,
        limit: u32,
    ) -> Result<Vec<ThreadInfo>, ThreadError> {
        let (mut found, mut before) = (Vec::new(), after.map(|last| last.updated));
        let mut wanted = limit;
        while wanted > 0 {
            let page = self.store.list(&Listing::Abandoned { before, limit: wanted }).await?;
            let is_last = page.len() < wanted as usize;
            before = page.last().map(|last| last.updated);
            for thread in page {
                // A log that cannot be read is listed, and says why when it is continued.
                let state = self.reader(&thread.key).state().await;
                if !state.is_ok_and(|state| state.task.is_some()) {
                    found.push(thread);
                }
            }
            wanted = if is_last { 0 } else { limit.saturating_sub(found.len() as u32) };
        }
        Ok(found)
    }

    /// Returns one conversation's status and metadata, or `None` if it does not exist.
    pub async fn info(&self, key: &ThreadKey) -> Result<Option<ThreadInfo>, ThreadError> {
        self.reader(key).info().await
    }

    /// Replaces your own data about a conversation, such as its title.
    ///
    /// # Errors
    ///
    /// Fails with [`ThreadError::NotFound`] if the conversation does not exist.
    pub async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        self.store.set_metadata(key, metadata).await
    }

    /// Returns what a conversation waits for, with any messages that the user has sent since it
    /// paused.
    pub async fn pending(&self, key: &ThreadKey) -> Result<Vec<Pending>, ThreadError> {
        Ok(self.reader(key).state().await?.pending())
    }

    /// Returns a page of up to `limit` messages, oldest first. The page ends just before the
    /// position `before`, or at the end of the conversation. It reads no files.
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

    /// Loads the file that one of this user's stored messages refers to. Any other media is
    /// returned unchanged.
    ///
    /// # Errors
    ///
    /// Fails with [`ThreadError::NotFound`] if this user has no such file.
    pub async fn attachment(
        &self,
        identity: &Identity,
        media: &Media,
    ) -> Result<Media, ThreadError> {
        let Some(id) = codec::attachment_id(media) else { return Ok(media.clone()) };
        let file = self.store.attachments(identity, &[id.to_owned()]).await?.pop();
        Ok(Media { url: file.ok_or(ThreadError::NotFound)?.data, ..media.clone() })
    }

    /// Returns every record of a conversation, with its files, for a data export.
    pub async fn export(&self, key: &ThreadKey) -> Result<Vec<Record>, ThreadError> {
        let (reader, mut rows) = (self.reader(key), Vec::new());
        let keep = |row: crate::store::Row| {
            if !row.is_snapshot {
                rows.push(row);
            }
            Ok(())
        };
        reader.scan(0, keep).await?;
        reader.whole(&rows).await
    }

    /// Erases a conversation with its files and memories, and stops any run on it. Returns whether
    /// it existed.
    ///
    /// # Errors
    ///
    /// Fails if a [memory](Threads::memory) cannot forget. The conversation itself is gone by then,
    /// and calling this again retries the memories.
    pub async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        let remote_tasks = self.open_remote_tasks(key).await;
        // Delete the conversation first. That stops its run, which could otherwise store more
        // memories.
        let existed = self.store.delete(key).await?;
        self.cancel_remote_tasks(&key.identity, &remote_tasks).await;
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
