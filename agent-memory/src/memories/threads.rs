//! Conversations. The store keeps them, and this sees that their memories go when they do.

use std::time::Duration;

use agent_core::store::{
    Attachment, Batch, Claimed, Lease, Listing, Row, Rows, Signal, TaskFilter, TaskInfo,
    TaskListing, ThreadError, ThreadInfo, ThreadStore,
};
use agent_core::{Faults, Identity, ThreadKey, error_chain};
use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use super::Memories;
use crate::store::Conversations;
use crate::{Error, Selection};

/// How long a rewind waits for stray copies to be destroyed, which goes on if it takes longer.
const SCRUB_PATIENCE: Duration = Duration::from_secs(2);

impl Memories {
    pub(super) fn conversations(&self) -> Result<&dyn Conversations, Error> {
        let remedy = "keeps no conversations; return them from `Store::conversations`, or give the run another store";
        self.store.conversations().ok_or_else(|| Faults::one("store", remedy).into())
    }

    /// The batch is written by now, so a backup that holds on to the old bytes must not fail its run.
    async fn scrub_after_rewind(&self) {
        let store = std::sync::Arc::clone(&self.store);
        let scrub = tokio::spawn(async move {
            if let Err(error) = store.scrub().await {
                tracing::warn!(error = error_chain(&error), "a rewind left stray copies");
            }
        });
        drop(tokio::time::timeout(SCRUB_PATIENCE, scrub).await);
    }
}

#[async_trait]
impl ThreadStore for Memories {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        self.conversations()?.claim(key, lease).await
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let conversations = self.conversations()?;
        let Some(removal) = &batch.removal else {
            return conversations.append(key, lease, batch).await;
        };
        // Only the holder may erase, and the renewal keeps others out meanwhile. The memories go
        // first, so that no crash leaves them behind once their messages are gone.
        conversations.append(key, lease, &Batch::default()).await?;
        self.remove_since(key, removal.since).await.map_err(thread_error)?;
        let signals = conversations.append(key, lease, batch).await?;
        self.scrub_after_rewind().await;
        Ok(signals)
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        self.conversations()?.signal(key, body).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        self.conversations()?.signals(key, lease).await
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        self.conversations()?.read(key, rows).await
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        self.conversations()?.attachments(identity, ids).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        self.conversations()?.list(listing).await
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        self.conversations()?.tasks(listing).await
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        self.conversations()?.count_tasks(filter).await
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        self.conversations()?.set_metadata(key, metadata).await
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        // After a crash in between, the thread is still listed, and so can be deleted again.
        self.remove_since(key, Timestamp::MIN).await.map_err(thread_error)?;
        let erased = self.erase(&Selection::thread(key)).await.map_err(thread_error)?;
        Ok(erased.conversations > 0)
    }
}

/// Writers that kept changing the memories are no sign that another run holds the thread.
fn thread_error(error: Error) -> ThreadError {
    match error {
        Error::Conflict => ThreadError::Unavailable(error.into()),
        other => other.into(),
    }
}
