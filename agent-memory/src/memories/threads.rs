//! Passes conversations on to the store, and erases their memories when they are deleted or rewound.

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

/// How long a removal waits for stray copies to be destroyed, which goes on if it takes longer.
const SCRUB_PATIENCE: Duration = Duration::from_secs(2);

impl Memories {
    pub(super) fn conversations(&self) -> Result<&dyn Conversations, Error> {
        let remedy = "keeps no conversations; return them from `Store::conversations`, or give the run another store";
        self.store.conversations().ok_or_else(|| Faults::one("store", remedy).into())
    }

    /// For a change that is written by now, and that must not fail because a backup holds on to the
    /// old bytes.
    pub(super) async fn scrub_briefly(&self) {
        let store = std::sync::Arc::clone(&self.store);
        let scrub = tokio::spawn(async move {
            if let Err(error) = store.scrub().await {
                tracing::warn!(error = error_chain(&error), "stray copies of removed text remain");
            }
        });
        drop(tokio::time::timeout(SCRUB_PATIENCE, scrub).await);
    }

    async fn append_and_forget(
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
        self.scrub_briefly().await;
        Ok(signals)
    }
}

#[async_trait]
impl ThreadStore for Memories {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        let claimed = self.conversations()?.claim(key, lease).await?;
        self.leases.insert(key, lease);
        Ok(claimed)
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        // A release that is cut off must not leave its lease here.
        let was_held = batch.release && self.leases.remove(key, lease);
        let signals = self.append_and_forget(key, lease, batch).await;
        if was_held && signals.as_ref().is_ok_and(|unread| !unread.is_empty()) {
            self.leases.insert(key, lease);
        } else if signals.as_ref().is_err_and(ThreadError::is_lease_lost) {
            self.leases.remove(key, lease);
        }
        signals
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        self.conversations()?.signal(key, body).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        let signals = self.conversations()?.signals(key, lease).await;
        if signals.as_ref().is_err_and(ThreadError::is_lease_lost) {
            self.leases.remove(key, lease);
        }
        signals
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

/// A conflict over memories does not mean that another run holds the thread, so it can be retried.
fn thread_error(error: Error) -> ThreadError {
    match error {
        Error::Conflict => ThreadError::Unavailable(error.into()),
        other => other.into(),
    }
}
