//! The conformance suite passes a right store, and names the fault of each broken one.
#![cfg(test)]
#![cfg(feature = "runtime")]

use std::time::Duration;

use agent_core::store::{
    Attachment, Batch, Claimed, InMemoryThreads, Lease, Listing, Row, Rows, Signal, TaskFilter,
    TaskInfo, TaskListing, ThreadError, ThreadInfo, ThreadStore, conformance,
};
use agent_core::{Identity, ThreadKey, async_trait};
use serde_json::Value;

/// Mistakes that are easily made in a store on a database.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    FoldsCase,
    CutsNamesAtNul,
    TakesNoUserForAnEmptyName,
    SharesAttachmentsInATenant,
    ChecksAndThenClaims,
    LetsAnyHolderAppend,
    CountsSecondsAsMilliseconds,
    OverflowsOnALongLease,
    RepeatsARemoval,
    RemovesInAStepOfItsOwn,
    ReleasesOverASignal,
    ReformatsJson,
    OrdersByPosition,
    CapsAPage,
    IgnoresTheNameInACursor,
}

struct Broken(InMemoryThreads, Flaw);

impl Broken {
    fn identity(&self, identity: &Identity) -> Identity {
        match (self.1, identity.user()) {
            (Flaw::TakesNoUserForAnEmptyName, None) => identity.clone().with_user(""),
            _ => identity.clone(),
        }
    }

    fn key(&self, key: &ThreadKey) -> ThreadKey {
        let thread = match self.1 {
            Flaw::FoldsCase => key.thread.to_lowercase(),
            Flaw::CutsNamesAtNul => key.thread.split('\0').next().unwrap().to_owned(),
            _ => key.thread.clone(),
        };
        ThreadKey::new(self.identity(&key.identity), &key.root, thread)
    }

    fn lease(&self, lease: &Lease) -> Lease {
        match self.1 {
            Flaw::CountsSecondsAsMilliseconds => Lease::new(&lease.holder, lease.duration / 1_000),
            Flaw::OverflowsOnALongLease => Lease::new(&lease.holder, lease.duration * 2 / 2),
            Flaw::LetsAnyHolderAppend => Lease::new("anyone", lease.duration),
            _ => lease.clone(),
        }
    }
}

#[async_trait]
impl ThreadStore for Broken {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        let (key, lease) = (self.key(key), self.lease(lease));
        let was_free = self.0.list(&Listing::One(key.clone())).await?.pop();
        let was_free = was_free.is_some_and(|info| !info.is_held);
        tokio::task::yield_now().await;
        match self.0.claim(&key, &lease).await {
            Err(_) if was_free && self.1 == Flaw::ChecksAndThenClaims => Ok(Claimed::default()),
            claim => claim,
        }
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let (key, lease, mut batch) = (self.key(key), self.lease(lease), batch.clone());
        if matches!(self.1, Flaw::RepeatsARemoval | Flaw::RemovesInAStepOfItsOwn) {
            let mut removal = Batch::default();
            removal.removal = batch.removal.take();
            self.0.append(&key, &lease, &removal).await?;
        }
        if self.1 == Flaw::RemovesInAStepOfItsOwn {
            tokio::task::yield_now().await;
        }
        for row in batch.rows.iter_mut().filter(|_| self.1 == Flaw::ReformatsJson) {
            row.body = serde_json::from_str::<Value>(&row.body).unwrap().to_string();
        }
        let unread = self.0.append(&key, &lease, &batch).await?;
        if self.1 == Flaw::ReleasesOverASignal && batch.release && !unread.is_empty() {
            self.0.append(&key, &Lease::new(lease.holder, Duration::ZERO), &batch).await?;
        }
        Ok(unread)
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        self.0.signal(&self.key(key), body).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        self.0.signals(&self.key(key), &self.lease(lease)).await
    }

    async fn read(&self, key: &ThreadKey, wanted: Rows) -> Result<Vec<Row>, ThreadError> {
        let mut rows = self.0.read(&self.key(key), wanted.clone()).await?;
        match (self.1, wanted) {
            (Flaw::OrdersByPosition, Rows::Positions(_)) => rows.sort_by_key(|row| row.position),
            (Flaw::CapsAPage, _) => rows.truncate(1_000),
            _ => {}
        }
        Ok(rows)
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        let found = self.0.attachments(&self.identity(identity), ids).await?;
        match identity.tenant() {
            Some(tenant) if found.is_empty() && self.1 == Flaw::SharesAttachmentsInATenant => {
                self.0.attachments(&Identity::for_tenant(tenant), ids).await
            }
            _ => Ok(found),
        }
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        let mut listing = listing.clone();
        if let Listing::OfUser { before: Some((_, name)), .. } = &mut listing
            && self.1 == Flaw::IgnoresTheNameInACursor
        {
            name.clear();
        }
        self.0.list(&listing).await
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        self.0.tasks(listing).await
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        self.0.count_tasks(filter).await
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        self.0.set_metadata(&self.key(key), metadata).await
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        self.0.delete(&self.key(key)).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_in_memory_conforms_and_is_left_empty() {
    let store = InMemoryThreads::new();
    tokio::spawn(conformance::check(store.clone())).await.unwrap().unwrap();
    assert_eq!(store.keys(), []);
}

#[tokio::test(start_paused = true)]
async fn each_flaw_fails_the_check_that_is_about_it() {
    let flaws = [
        (Flaw::FoldsCase, "names_are_compared_whole"),
        (Flaw::CutsNamesAtNul, "names_are_compared_whole"),
        (Flaw::TakesNoUserForAnEmptyName, "names_are_compared_whole"),
        (Flaw::SharesAttachmentsInATenant, "attachments_belong_to_one_user"),
        (Flaw::ChecksAndThenClaims, "one_of_many_wins_a_claim"),
        (Flaw::LetsAnyHolderAppend, "only_the_last_claimant_writes"),
        (Flaw::CountsSecondsAsMilliseconds, "a_lease_lasts_as_long_as_asked"),
        (Flaw::OverflowsOnALongLease, "a_lease_lasts_as_long_as_asked"),
        (Flaw::RepeatsARemoval, "a_repeated_batch_changes_nothing"),
        (Flaw::RemovesInAStepOfItsOwn, "a_reader_sees_whole_batches"),
        (Flaw::ReleasesOverASignal, "an_unread_signal_keeps_the_lease"),
        (Flaw::ReformatsJson, "rows_come_back_as_written"),
        (Flaw::OrdersByPosition, "rows_are_read_by_position"),
        (Flaw::CapsAPage, "rows_are_read_by_number"),
        (Flaw::IgnoresTheNameInACursor, "a_users_threads_come_in_pages"),
    ];
    for (flaw, check) in flaws {
        let faults = conformance::check(Broken(InMemoryThreads::new(), flaw)).await.unwrap_err();
        assert!(faults.iter().any(|fault| fault.field == check), "{flaw:?}: {faults}");
        assert!(faults.iter().count() < 8, "{flaw:?} should not fail the others: {faults}");
    }
}
