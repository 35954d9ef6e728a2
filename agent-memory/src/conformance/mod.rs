//! Checks that a store behaves as the built-in ones do. They run this same suite.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Faults> {
//! let my_store = agent_memory::store::InMemoryStore::default();
//! agent_memory::conformance::check(my_store).await?;
//! # Ok(()) }
//! ```

mod contract;
mod erasure;
mod isolation;
mod search;
mod writers;

use std::fmt::Debug;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use agent_core::store::{Lease, Rows, ThreadStore, upgrade};
use agent_core::{BoxError, Faults, Identity, ThreadKey, error_chain};
use futures_util::future::{BoxFuture, join_all};
use jiff::Timestamp;
use uuid::Uuid;

use crate::store::Store;
use crate::{Memories, Scope, Selection};

/// Runs every check, and gives a fault for each that fails, under its name. If the store keeps
/// conversations, that includes [their suite](agent_core::store::conformance).
///
/// It writes only under tenants with random names, and erases them afterwards.
pub async fn check(store: impl Store) -> Result<(), Faults> {
    let store: Arc<dyn Store> = Arc::new(store);
    let mut checks: Vec<BoxFuture<'_, _>> = Vec::new();
    macro_rules! run {
        ($($module:ident::$check:ident),* $(,)?) => {$(
            checks.push(Box::pin(async {
                let fixture = Fixture::new(&store);
                let result = $module::$check(&fixture).await.and(fixture.clear().await);
                (stringify!($check), result.map_err(|error| error_chain(&*error)))
            }));
        )*};
    }
    run!(
        contract::entries_come_back_as_written,
        contract::a_conflict_changes_nothing,
        contract::versions_are_never_reused,
        contract::pages_change_with_their_entries,
        contract::vectors_follow_their_entries,
        isolation::names_are_compared_whole,
        isolation::scopes_share_what_they_should,
        isolation::others_cannot_move_a_score,
        erasure::erasure_takes_all_that_is_selected_and_no_more,
        erasure::memories_are_erased_from_a_time_on,
        search::any_text_is_found,
        search::a_kept_index_ranks_as_a_new_one,
        search::a_stored_index_ranks_as_one_made_from_the_text,
        writers::one_of_many_wins_a_fact,
        writers::concurrent_writes_all_arrive,
    );
    if store.conversations().is_some() {
        run!(
            erasure::a_rewind_or_deletion_takes_its_memories,
            erasure::a_run_remembers_nothing_once_its_thread_is_gone,
            erasure::an_export_has_metadata_and_unread_signals,
            erasure::nothing_of_a_thread_outlasts_it
        );
    }
    // Side by side, so that they share their waits for the disk.
    let mut faults = Faults::default();
    for (name, result) in join_all(checks).await {
        faults.check(name, result);
    }
    if store.conversations().is_some() {
        let memories = Memories::on_shared(Arc::clone(&store));
        faults.nest("conversations", agent_core::store::conformance::check(memories).await);
    }
    faults.finish()
}

type Outcome<T = ()> = Result<T, BoxError>;

/// What follows a check's random name in each of its tenants.
const TENANTS: [&str; 5] = ["", "-corp", ":a", "_corp", "%"];

/// One check's view of the store.
struct Fixture {
    store: Arc<dyn Store>,
    memories: Memories,
    name: String,
}

impl Fixture {
    fn new(store: &Arc<dyn Store>) -> Self {
        Self {
            store: Arc::clone(store),
            memories: Memories::on_shared(Arc::clone(store)),
            name: format!("conformance-{}", Uuid::new_v4()),
        }
    }

    /// The same store with indexes of its own, as another process has.
    fn elsewhere(&self) -> Memories {
        Memories::on_shared(Arc::clone(&self.store))
    }

    fn tenant(&self, suffix: &str) -> Identity {
        Identity::for_tenant(format!("{}{suffix}", self.name))
    }

    fn key(&self, user: &str, root: &str, thread: &str) -> ThreadKey {
        ThreadKey::new(self.tenant("").with_user(user), root, thread)
    }

    fn alice(&self) -> ThreadKey {
        self.key("alice", "shop", "one")
    }

    /// The texts that a search finds, in alphabetical order.
    async fn found(&self, key: &ThreadKey, scopes: &[Scope], query: &str) -> Outcome<Vec<String>> {
        let hits = self.memories.search(key, scopes, query, 1_000).await?;
        let mut texts: Vec<String> = hits.into_iter().map(|hit| hit.text).collect();
        texts.sort_unstable();
        Ok(texts)
    }

    /// Starts a conversation, if the store keeps any, and gives how many that makes: 1 or 0.
    async fn converse(&self, key: &ThreadKey) -> Outcome<usize> {
        if self.store.conversations().is_none() {
            return Ok(0);
        }
        let hello = r#"{"message": {"role": "user", "content": "Hello."}}"#;
        let batch = upgrade([(Timestamp::now(), hello.to_owned())])?;
        self.memories.claim(key, &lease("run")).await?;
        self.memories.append(key, &lease("run"), &batch).await?;
        Ok(1)
    }

    /// How many conversations have this key: 1 or 0.
    async fn conversations(&self, key: &ThreadKey) -> Outcome<usize> {
        let Some(conversations) = self.store.conversations() else { return Ok(0) };
        Ok(conversations.read(key, Rows::After { seq: 0, limit: 1 }).await?.len())
    }

    async fn clear(&self) -> Outcome {
        for suffix in TENANTS {
            self.memories.erase(&Selection::tenant(&self.tenant(suffix))).await?;
        }
        Ok(())
    }
}

fn lease(holder: &str) -> Lease {
    Lease::new(holder, Duration::from_secs(600))
}

#[track_caller]
fn same<A: PartialEq<B> + Debug, B: Debug>(actual: A, expected: B) -> Outcome {
    if actual == expected {
        return Ok(());
    }
    Err(format!("expected {expected:?}, but got {actual:?} (at {})", Location::caller()).into())
}

const NOTHING: [&str; 0] = [];
