//! The places at which a worker can be killed.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use agent_core::store::*;
use agent_core::{Identity, ThreadKey, async_trait};
use agent_memory::Memories;
use serde_json::Value;

static LEFT: AtomicUsize = AtomicUsize::new(usize::MAX);

pub(crate) fn die_after(boundaries: Option<usize>) {
    LEFT.store(boundaries.unwrap_or(usize::MAX), SeqCst);
}

/// Does the work between two boundaries.
pub(crate) async fn bounded<T>(what: &str, work: impl Future<Output = T>) -> T {
    pass("before", what);
    let done = work.await;
    pass("after", what);
    done
}

fn pass(side: &str, what: &str) {
    println!("@ boundary {side} {what}");
    if LEFT.fetch_sub(1, SeqCst) == 0 {
        // This thread runs every task, so nothing more happens until the parent's signal comes.
        println!("@ dying {side} {what}");
        loop {
            std::thread::park();
        }
    }
}

/// A store with a boundary on each side of each write.
pub(crate) struct Watched(pub(crate) Memories);

#[async_trait]
impl ThreadStore for Watched {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        let claimed = self.0.claim(key, lease).await?;
        pass("after", "the claim");
        Ok(claimed)
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let write = self.0.append(key, lease, batch);
        // Renewals come when the clock says, and would make the boundaries differ from run to run.
        if batch.rows.is_empty() { write.await } else { bounded("a write", write).await }
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        self.0.signal(key, body).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        self.0.signals(key, lease).await
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        self.0.read(key, rows).await
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        self.0.attachments(identity, ids).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        ThreadStore::list(&self.0, listing).await
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        self.0.tasks(listing).await
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        self.0.count_tasks(filter).await
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        self.0.set_metadata(key, metadata).await
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        self.0.delete(key).await
    }
}
