//! Checks that a [`ThreadStore`] behaves as the built-in ones do. They run this same suite.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Faults> {
//! let my_store = agent_core::store::InMemoryThreads::new();
//! agent_core::store::conformance::check(my_store).await?;
//! # Ok(()) }
//! ```

mod attachments;
mod isolation;
mod leases;
mod listing;
mod rows;
mod signals;
mod tasks;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;
use std::panic::Location;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::{Batch, Lease, Listing, Removal, Row, Rows, ThreadError, ThreadInfo, ThreadStore};
use crate::run::catch_panic;
use crate::sync::lock;
use crate::{BoxError, Faults, Identity, ThreadKey, error_chain};

/// Runs every check, and returns a fault, named after the check, for each that fails or panics.
///
/// It writes only under tenants and users with random names, and deletes their threads afterwards.
pub async fn check(store: impl ThreadStore) -> Result<(), Faults> {
    let mut faults = Faults::default();
    macro_rules! run {
        ($($module:ident::$check:ident),* $(,)?) => {$({
            let fixture = Fixture::new(&store);
            let result = catch_panic("the store", Box::pin($module::$check(&fixture))).await;
            let result = result.and(catch_panic("the store", fixture.clear()).await);
            faults.check(stringify!($check), result.map_err(|error| error_chain(&*error)));
        })*};
    }
    run!(
        leases::one_of_many_wins_a_claim,
        leases::only_the_last_claimant_writes,
        leases::an_append_renews_or_releases,
        leases::a_lease_lasts_as_long_as_asked,
        leases::a_deleted_thread_takes_no_write,
        leases::a_thread_without_rows_leaves_no_trace,
        rows::rows_come_back_as_written,
        rows::rows_are_read_by_number,
        rows::rows_are_read_by_position,
        rows::rows_are_read_from_a_snapshot,
        rows::a_removal_takes_its_rows_and_frees_no_number,
        rows::a_repeated_batch_changes_nothing,
        rows::a_reader_sees_whole_batches,
        signals::signals_stay_until_they_are_read,
        signals::a_signal_needs_a_running_lease,
        signals::an_unread_signal_keeps_the_lease,
        signals::no_signal_is_lost_to_a_release,
        attachments::an_attachment_lasts_as_long_as_its_rows,
        attachments::a_missing_attachment_fails_the_whole_batch,
        attachments::a_batch_may_remove_and_add_the_same_attachment,
        attachments::a_copy_races_a_deletion,
        listing::a_listing_tells_where_a_thread_stands,
        listing::metadata_is_replaced_without_a_lease,
        listing::a_users_threads_come_in_pages,
        listing::abandoned_threads_come_in_pages,
        tasks::a_task_is_replaced_and_goes_with_its_last_row,
        tasks::a_callers_tasks_come_in_pages,
        tasks::active_and_stale_tasks_are_found,
        isolation::names_are_compared_whole,
        isolation::attachments_belong_to_one_user,
    );
    faults.finish()
}

type Outcome<T = ()> = Result<T, BoxError>;

/// How many take part in a race.
const RACERS: usize = 8;

/// One check's view of the store.
struct Fixture<'a> {
    store: &'a dyn ThreadStore,
    tenant: String,
    /// The threads to delete afterwards.
    keys: Mutex<BTreeSet<ThreadKey>>,
}

impl<'a> Fixture<'a> {
    fn new(store: &'a dyn ThreadStore) -> Self {
        Self { store, tenant: format!("conformance-{}", Uuid::new_v4()), keys: Mutex::default() }
    }

    fn key_of(&self, identity: Identity, root: &str, thread: &str) -> ThreadKey {
        let key = ThreadKey::new(identity, root, thread);
        lock(&self.keys).insert(key.clone());
        key
    }

    fn key(&self, thread: &str) -> ThreadKey {
        self.key_of(Identity::new(&self.tenant, "alice"), "shop", thread)
    }

    /// Claims the thread, writes the batch and gives the thread back.
    async fn write(&self, key: &ThreadKey, batch: Batch) -> Result<(), ThreadError> {
        self.store.claim(key, &lapsed("writer")).await?;
        self.store.append(key, &lapsed("writer"), &Batch { release: true, ..batch }).await.map(drop)
    }

    async fn rows(&self, key: &ThreadKey) -> Outcome<Vec<Row>> {
        Ok(self.store.read(key, Rows::After { seq: 0, limit: u32::MAX }).await?)
    }

    async fn seqs(&self, key: &ThreadKey, rows: Rows) -> Outcome<Vec<u64>> {
        Ok(self.store.read(key, rows).await?.iter().map(|row| row.seq).collect())
    }

    async fn info(&self, key: &ThreadKey) -> Outcome<ThreadInfo> {
        let mut found = self.store.list(&Listing::One(key.clone())).await?;
        same(found.len(), 1)?;
        Ok(found.remove(0))
    }

    async fn clear(&self) -> Outcome {
        let keys = std::mem::take(&mut *lock(&self.keys));
        for key in keys {
            self.store.delete(&key).await?;
        }
        Ok(())
    }
}

/// A lease that outlasts any check.
fn lasting(holder: &str) -> Lease {
    Lease::new(holder, Duration::from_secs(600))
}

/// A lease that lapses at once, as that of a crashed run does in time.
fn lapsed(holder: &str) -> Lease {
    Lease::new(holder, Duration::ZERO)
}

fn row(seq: u64) -> Row {
    Row { seq, body: format!(r#"{{"number":{seq}}}"#), ..Row::default() }
}

fn adding(rows: impl IntoIterator<Item = Row>) -> Batch {
    Batch { rows: rows.into_iter().collect(), agent: "clerk".to_owned(), ..Batch::default() }
}

fn removing(seqs: impl IntoIterator<Item = Range<u64>>, batch: Batch) -> Batch {
    let removal = Removal { seqs: seqs.into_iter().collect(), since: Timestamp::now() };
    Batch { removal: Some(removal), ..batch }
}

fn releasing() -> Batch {
    Batch { release: true, ..Batch::default() }
}

/// Lets the store's clock move on, so that the next write is later than the last.
async fn tick() {
    tokio::time::sleep(Duration::from_millis(2)).await;
}

#[track_caller]
fn expect(holds: bool, actual: impl Debug, expected: impl Debug) -> Outcome {
    if holds {
        return Ok(());
    }
    // A row or an attachment may be a megabyte long.
    let (actual, expected) = (format!("{actual:?}"), format!("{expected:?}"));
    Err(format!("expected {expected:.600}, but got {actual:.600} (at {})", Location::caller())
        .into())
}

#[track_caller]
fn same<A: PartialEq<B> + Debug, B: Debug>(actual: A, expected: B) -> Outcome {
    expect(actual == expected, actual, expected)
}

#[track_caller]
fn conflict<T: Debug>(result: Result<T, ThreadError>) -> Outcome {
    expect(matches!(result, Err(ThreadError::Conflict)), result, ThreadError::Conflict)
}

#[track_caller]
fn not_found<T: Debug>(result: Result<T, ThreadError>) -> Outcome {
    expect(matches!(result, Err(ThreadError::NotFound)), result, ThreadError::NotFound)
}

const NONE: [u64; 0] = [];
