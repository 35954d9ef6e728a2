//! A store that can crash, stall and go away, and that counts what it is asked.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use agent_core::store::*;
use agent_core::{Identity, ThreadKey, async_trait};
use serde_json::Value;
use tokio::time::Instant;

#[derive(Clone, Default)]
pub(crate) struct Store {
    threads: InMemoryThreads,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) writes: Vec<(ThreadKey, Lease, Batch)>,
    pub(crate) rows_read: usize,
    pub(crate) attachments_read: usize,
    pub(crate) write_delay: Duration,
    /// Until then a write is made, and its answer is lost.
    pub(crate) away_until: Option<Instant>,
    is_broken: bool,
}

impl Store {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// What would be on disk if the process died now.
    pub(crate) async fn after_crash(&self) -> Self {
        self.after_writes(usize::MAX).await
    }

    /// What would be on disk if the process had died after this many writes.
    pub(crate) async fn after_writes(&self, count: usize) -> Self {
        let (copy, writes) = (Self::default(), self.state().writes.clone());
        for (key, lease, batch) in writes.into_iter().take(count) {
            copy.claim(&key, &lease).await.unwrap();
            copy.append(&key, &lease, &batch).await.unwrap();
        }
        copy
    }

    pub(crate) fn break_down(&self) {
        self.state().is_broken = true;
    }
}

#[async_trait]
impl ThreadStore for Store {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        let claimed = self.threads.claim(key, lease).await?;
        self.state().rows_read += claimed.rows.len();
        Ok(claimed)
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let delay = self.state().write_delay;
        if self.state().is_broken {
            return Err(ThreadError::Backend("the disk is full".into()));
        }
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let signals = self.threads.append(key, lease, batch).await?;
        self.state().writes.push((key.clone(), lease.clone(), batch.clone()));
        if self.state().away_until.is_some_and(|until| Instant::now() < until) {
            return Err(ThreadError::Unavailable("the connection was lost".into()));
        }
        Ok(signals)
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        self.threads.signal(key, body).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        self.threads.signals(key, lease).await
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        let rows = self.threads.read(key, rows).await?;
        self.state().rows_read += rows.len();
        Ok(rows)
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        self.state().attachments_read += ids.len();
        self.threads.attachments(identity, ids).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        self.threads.list(listing).await
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        self.threads.tasks(listing).await
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        self.threads.count_tasks(filter).await
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        self.threads.set_metadata(key, metadata).await
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        self.threads.delete(key).await
    }
}
