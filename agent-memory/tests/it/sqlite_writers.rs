//! Many writers on one SQLite file, and erasures among them.

use std::path::Path;
use std::time::Duration;

use agent_core::store::{Batch, Rows, ThreadError, ThreadStore};
use agent_memory::store::{Filter, Namespace, SqliteStore, Store};
use agent_memory::{Entry, Error, Memories, NewMemory, Scope, Selection, Timestamp};
use futures_util::FutureExt;
use futures_util::future::join_all;
use rusqlite::Connection;
use tokio::task::unconstrained;
use tokio::time::{sleep, timeout};

use crate::sqlite::new_path;
use crate::support::{add, ana, found, key, lease, releasing, saying};

fn namespace() -> Namespace {
    Namespace::from_parts(["=acme", "", "tenant", "", ""].map(str::to_owned))
}

async fn insert(store: &SqliteStore, ids: &[&str]) -> Result<Vec<u64>, Error> {
    let entry = |id: &&str| Entry::new(*id, "text", Timestamp::UNIX_EPOCH);
    let entries: Vec<Entry> = ids.iter().map(entry).collect();
    store.commit(&namespace(), &[], &entries).await
}

async fn ids(path: &Path) -> Vec<String> {
    let all = Filter::After { version: 0, limit: u32::MAX };
    let entries = SqliteStore::new(path).read(&namespace(), all).await;
    entries.unwrap().into_iter().map(|entry| entry.id).collect()
}

/// Starts the writes while another connection has the lock, so that they wait together.
async fn behind_a_lock<F: Future>(path: &Path, writes: F) -> F::Output {
    let other = Connection::open(path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut writes = Box::pin(writes);
    assert!(timeout(Duration::from_millis(200), unconstrained(&mut writes)).await.is_err());
    other.execute_batch("COMMIT").unwrap();
    writes.await
}

/// The transactions in the write-ahead log: https://www.sqlite.org/fileformat.html#wal_file_format
fn commits(path: &Path) -> usize {
    let log = std::fs::read(path.with_extension("db-wal")).unwrap();
    let page = u32::from_be_bytes(log[8..12].try_into().unwrap()) as usize;
    let frames = log[32..].chunks(24 + page);
    frames.filter(|frame| frame[4..8] != [0; 4]).count()
}

#[tokio::test]
async fn writes_that_wait_together_share_a_commit() {
    let (_folder, path) = new_path();
    let store = SqliteStore::new(&path);
    insert(&store, &["first"]).await.unwrap();
    let before = commits(&path);
    let writes = (0..200).map(async |number| insert(&store, &[&number.to_string()]).await);
    let written = behind_a_lock(&path, join_all(writes)).await;
    assert!(written.iter().all(Result::is_ok));
    assert!((1..=2).contains(&(commits(&path) - before)));
    assert_eq!(ids(&path).await.len(), 201);
}

#[tokio::test]
async fn a_write_that_fails_leaves_nothing_and_spares_its_group() {
    for (culprit, conflicts) in [("first", true), ("refused", false)] {
        let (_folder, path) = new_path();
        let store = SqliteStore::new(&path);
        insert(&store, &["first"]).await.unwrap();
        // As a full disk does, this ends the whole transaction.
        let trigger = "CREATE TRIGGER refuse BEFORE INSERT ON entries WHEN new.id = 'refused'
                       BEGIN SELECT RAISE(ROLLBACK, 'no'); END";
        Connection::open(&path).unwrap().execute_batch(trigger).unwrap();
        let writes: [&[&str]; 4] = [&["a"], &["b"], &["half", culprit], &["c"]];
        let written = behind_a_lock(&path, join_all(writes.map(|ids| insert(&store, ids)))).await;
        let succeeded: Vec<bool> = written.iter().map(Result::is_ok).collect();
        assert_eq!(succeeded, [true, true, false, true]);
        assert_eq!(matches!(written[2], Err(Error::Conflict)), conflicts);
        assert_eq!(ids(&path).await, ["first", "a", "b", "c"]);
        assert_eq!(store.head(&namespace()).await.unwrap().count, 4);
    }
}

#[tokio::test]
async fn a_dropped_write_is_whole_or_absent_and_holds_up_no_other() {
    let (_folder, path) = new_path();
    let store = SqliteStore::new(&path);
    insert(&store, &["first"]).await.unwrap();
    let writes = async {
        assert!(insert(&store, &["one", "two"]).now_or_never().is_none());
        insert(&store, &["last"]).await
    };
    behind_a_lock(&path, writes).await.unwrap();
    let ids = ids(&path).await;
    assert!(ids == ["first", "last"] || ids == ["first", "one", "two", "last"], "{ids:?}");
}

#[tokio::test]
async fn a_crowd_can_replace_one_memory() {
    let (_folder, path) = new_path();
    let memories = Memories::sqlite(path);
    let write = |number| add(&memories, [NewMemory::new(format!("visitor {number}")).id("last")]);
    let written = join_all((0..300).map(write)).await;
    assert_eq!(written.iter().map(|added| added.replaced).sum::<usize>(), 299);
    assert_eq!(found(&memories, "visitor").await.len(), 1);
}

#[test]
fn a_store_outlives_a_runtime_that_shuts_down() {
    let (_folder, path) = new_path();
    let store = SqliteStore::new(&path);
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let stopped = runtime().handle().clone();
    assert!(stopped.block_on(insert(&store, &["lost"])).is_err());
    runtime().block_on(insert(&store, &["kept"])).unwrap();
}

#[tokio::test]
async fn a_long_rewrite_gives_way_to_a_conversation_in_another_process() {
    let (_folder, path) = new_path();
    let eraser = Memories::new(SqliteStore::new(&path).with_rewrite_patience(Duration::ZERO));
    let (server, bob) = (Memories::sqlite(&path), key("bob", "one"));
    let bulk = (0..300).map(|id| NewMemory::new("x".repeat(100_000)).id(id.to_string()));
    server.add(&bob, Scope::Agent, bulk).await.unwrap();
    add(&server, ["tea"]).await;
    let lease = lease();
    server.claim(&bob, &lease).await.unwrap();
    Connection::open(&path)
        .unwrap()
        .execute("INSERT INTO rewrite_due VALUES ('test')", [])
        .unwrap();

    let selection = Selection::user(&ana().identity);
    let error = eraser.erase(&selection).await.unwrap_err();
    assert!(matches!(error, Error::CopiesRemain { .. }), "{error}");
    assert!(found(&server, "tea").await.is_empty());
    server.append(&bob, &lease, &releasing(Batch::default())).await.unwrap();
    eraser.erase(&selection).await.unwrap();
}

#[tokio::test]
async fn conversations_go_on_while_erasures_wait_for_a_backup() {
    let (_folder, path) = new_path();
    let (memories, bob) = (Memories::sqlite(&path), key("bob", "one"));
    let lease = lease();
    add(&memories, ["tea"]).await;
    memories.claim(&bob, &lease).await.unwrap();
    let backup = Connection::open(&path).unwrap();
    backup.execute_batch("BEGIN; SELECT count(*) FROM entries").unwrap();

    let selection = Selection::user(&ana().identity);
    let erasures = join_all((0..20).map(|_| memories.erase(&selection)));
    let conversation = async {
        for seq in 1..=5 {
            sleep(Duration::from_millis(100)).await;
            memories.append(&bob, &lease, &saying(seq, "hello")).await.unwrap();
        }
        backup.execute_batch("COMMIT").unwrap();
    };
    let (erased, ()) = tokio::join!(erasures, conversation);
    let erased = erased.into_iter().map(|erased| erased.unwrap().memories);
    assert_eq!(erased.sum::<usize>(), 1);
}

#[tokio::test]
async fn the_last_instant_of_all_can_be_read_back() {
    let (_folder, path) = new_path();
    let memories = Memories::sqlite(path);
    add(&memories, [NewMemory::new("tea").at(Timestamp::MAX)]).await;
    assert_eq!(found(&memories, "tea").await, ["tea"]);
}

#[tokio::test]
async fn a_name_that_is_too_long_is_the_callers_fault() {
    let (_folder, path) = new_path();
    let read =
        Memories::sqlite(path).read(&key("ana", &"x".repeat(600)), Rows::LastPositions(1)).await;
    assert!(matches!(read, Err(ThreadError::Invalid(_))), "{read:?}");
}
