//! Storage for conversations, and the trait that a custom store implements.
//!
//! A [`ThreadStore`] keeps numbered [`Row`]s and lets one run at a time add to them. It never looks
//! inside a row, since this crate builds recovery, paging, forking and rewinding on top of it.

#[cfg(feature = "runtime")]
pub mod conformance;
mod data;
#[cfg(feature = "runtime")]
mod in_memory;
mod tasks;
#[cfg(feature = "runtime")]
mod upgrade;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

pub use data::{
    Attachment, Batch, Claimed, Lease, Listing, Progress, Removal, Row, Rows, Signal, ThreadInfo,
    ThreadStatus,
};
#[cfg(feature = "runtime")]
pub use in_memory::InMemoryThreads;
pub use jiff::Timestamp;
#[cfg(feature = "runtime")]
pub(crate) use tasks::place_in_line;
pub use tasks::{TaskFilter, TaskInfo, TaskListing, TaskOwner, TaskRow, TaskState};
#[cfg(feature = "runtime")]
pub use upgrade::upgrade;

use crate::{BoxError, Faults, Identity, ThreadKey};

/// Keeps each conversation as a log, and lets one run at a time write to it.
///
/// Each method is atomic. Leases are timed by one clock, which should be the database's.
#[async_trait]
pub trait ThreadStore: Send + Sync + 'static {
    /// Takes the thread for this lease, creating it if needed, and returns the end of its log.
    ///
    /// It fails with [`ThreadError::Conflict`] while another holder's lease runs. A claim need not
    /// be durable, since every append checks it again.
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError>;

    /// Writes the batch durably and renews the lease, or releases it if the batch says so.
    /// Returns the signals that the batch leaves unread.
    ///
    /// It works for as long as this holder is the last to have claimed the thread, even if its lease
    /// has lapsed or was released. Otherwise it fails with [`ThreadError::Conflict`], or with
    /// [`ThreadError::NotFound`] if the thread was deleted. A batch whose answer was lost is sent
    /// again, so skip rows that are not above the thread's highest sequence number.
    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError>;

    /// Leaves a signal for the run that holds the thread. If no lease is running, it stores nothing
    /// and returns `false`.
    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError>;

    /// Returns the unread signals, oldest first. It fails as [`append`](Self::append) would, and writes nothing.
    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError>;

    /// Reads these rows in order of sequence number, whoever holds the thread. An unknown thread has none.
    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError>;

    /// Reads the user's attachments that have these ids, in any order.
    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError>;

    /// Lists the threads that match, most recently updated first. It reads no rows, and leaves out
    /// threads that never had any.
    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError>;

    /// Lists the tasks that match, from the index that [batches](Batch::tasks) update. It reads no rows.
    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError>;

    /// Counts the tasks that match.
    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError>;

    /// Replaces the application's own data about a thread, without changing when it was updated.
    ///
    /// It needs no lease, and fails with [`ThreadError::NotFound`] if there is no such thread.
    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError>;

    /// Erases the thread, whoever holds it, and returns whether it existed.
    ///
    /// It also erases its tasks, and the attachments that no other thread has. `Memories`, of
    /// agent-memory, erases the thread's memories as well.
    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError>;

    /// Reads the whole conversation. To show a long one, read it in [pages](crate::Threads::messages).
    #[cfg(feature = "runtime")]
    async fn history(&self, key: &ThreadKey) -> Result<crate::History, ThreadError> {
        crate::threads::Reader { store: self, key: key.clone() }.history().await
    }
}

#[async_trait]
impl<S: ThreadStore + ?Sized> ThreadStore for Arc<S> {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        (**self).claim(key, lease).await
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        (**self).append(key, lease, batch).await
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        (**self).signal(key, body).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        (**self).signals(key, lease).await
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        (**self).read(key, rows).await
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        (**self).attachments(identity, ids).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        (**self).list(listing).await
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        (**self).tasks(listing).await
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        (**self).count_tasks(filter).await
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        (**self).set_metadata(key, metadata).await
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        (**self).delete(key).await
    }
}

impl fmt::Debug for dyn ThreadStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ThreadStore")
    }
}

/// Why a [`ThreadStore`] could not do as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ThreadError {
    /// Another run holds the thread.
    #[error("another run holds this thread")]
    Conflict,
    /// The thread, or the message or attachment that was named, does not exist or was deleted.
    #[error("there is no such thread or message")]
    NotFound,
    /// The request is one that the store can never serve, such as a name that is too long.
    #[error(transparent)]
    Invalid(Faults),
    /// The store could not be reached or did not answer in time. A run tries again within its lease.
    #[error(transparent)]
    Unavailable(BoxError),
    /// The store failed in a way that a retry would not fix.
    #[error(transparent)]
    Backend(BoxError),
}

impl ThreadError {
    /// Whether a call with a lease failed because its thread was erased or claimed by another.
    pub fn is_lease_lost(&self) -> bool {
        matches!(self, Self::Conflict | Self::NotFound)
    }
}
