//! A store in memory that fails when a test says so.

use agent_core::store::{
    Attachment, Batch, Claimed, InMemoryThreads, Lease, Listing, Row, Rows, Signal, TaskFilter,
    TaskInfo, TaskListing, ThreadInfo,
};
use agent_core::store::{ThreadError, ThreadStore};
use agent_core::{Identity, ThreadKey, async_trait};
use serde_json::Value;

/// A moment at which an operation can fail.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    BeforeRows,
    /// The rows are stored, and the answer is lost.
    AfterRows,
    /// Before a conversation's active tasks are listed.
    BeforeQueue,
    /// Before any other operation.
    Other,
}

pub(crate) struct Faulty<F>(pub(crate) InMemoryThreads, pub(crate) F);

impl<F: Fn(Moment) -> Result<(), ThreadError>> Faulty<F> {
    fn store(&self) -> Result<&InMemoryThreads, ThreadError> {
        self.1(Moment::Other).map(|()| &self.0)
    }
}

#[async_trait]
impl<F: Fn(Moment) -> Result<(), ThreadError> + Send + Sync + 'static> ThreadStore for Faulty<F> {
    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        if batch.rows.is_empty() {
            return self.store()?.append(key, lease, batch).await;
        }
        self.1(Moment::BeforeRows)?;
        let signals = self.0.append(key, lease, batch).await;
        self.1(Moment::AfterRows).and(signals)
    }

    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        self.store()?.claim(key, lease).await
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        self.store()?.signal(key, body).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        self.store()?.signals(key, lease).await
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        self.store()?.read(key, rows).await
    }

    async fn attachments(
        &self,
        user: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        self.store()?.attachments(user, ids).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        self.store()?.list(listing).await
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        let is_queue = matches!(listing, TaskListing::Active(_));
        self.1(if is_queue { Moment::BeforeQueue } else { Moment::Other })?;
        self.0.tasks(listing).await
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        self.store()?.count_tasks(filter).await
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        self.store()?.set_metadata(key, metadata).await
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        self.store()?.delete(key).await
    }
}
