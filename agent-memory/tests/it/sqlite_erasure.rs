//! What an erasure leaves in SQLite's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use agent_core::ThreadKey;
use agent_core::store::{Attachment, Batch, Removal, ThreadStore};
use agent_memory::{Memories, NewMemory, Scope, Selection, Timestamp};
use fastrand::Rng;
use rusqlite::Connection;

use crate::sqlite::{assert_intact, new_path};
use crate::support::{add, ana, found, key, lease, saying};

const USERS: [&str; 4] = ["walrus", "narwhal", "dugong", "manatee"];

/// How often the word is in the database's files. Another process reads them, since closing a file
/// here would drop the store's locks on it.
fn copies(path: &Path, word: &str) -> usize {
    let files = fs::read_dir(path.parent().unwrap()).unwrap().map(|file| file.unwrap().path());
    let bytes = std::process::Command::new("cat").args(files).output().unwrap().stdout;
    String::from_utf8_lossy(&bytes).matches(word).count()
}

/// Entries of mixed sizes and owners, replaced at random, make SQLite move rows between pages.
async fn churn(memories: &Memories, users: &[&str], rng: &mut Rng) {
    for user in users.repeat(6) {
        let key = key(user, &format!("{user}{}", rng.u8(..4)));
        let mut text = || format!("{user} ").repeat(rng.usize(1..40));
        let (row, file, signal, title) = (text(), text(), text(), text());
        let ids: BTreeSet<u16> = (0..300).map(|_| rng.u16(..1_800)).collect();
        let memory = |id| {
            NewMemory::new(format!("{user} ").repeat(rng.usize(1..40))).id(format!("{id}{user}"))
        };
        memories.add(&key, Scope::Tenant, ids.into_iter().map(memory)).await.unwrap();

        let seq = memories.claim(&key, &lease()).await.unwrap().last_seq + 1;
        let batch = attaching(&rng.u64(..).to_string(), &file, saying(seq, &row));
        memories.append(&key, &lease(), &batch).await.unwrap();
        memories.signal(&key, &signal).await.unwrap();
        memories.set_metadata(&key, &title.into()).await.unwrap();
    }
}

fn attaching(id: &str, text: &str, mut batch: Batch) -> Batch {
    batch.attachments.push(Attachment { id: id.to_owned(), data: format!("data:,{text}") });
    batch.rows[0].attachments.push(id.to_owned());
    batch
}

#[cfg(unix)]
#[tokio::test]
async fn erased_text_and_names_are_gone_from_the_files() {
    let (_folder, path) = &new_path();
    let (memories, mut rng) = (Memories::sqlite(path), Rng::with_seed(1));
    for (gone, user) in USERS.into_iter().enumerate() {
        churn(&memories, &USERS[gone..], &mut rng).await;
        // Nor does a copy come back with later writes.
        assert!(USERS[..gone].iter().all(|user| copies(path, user) == 0));
        assert!(copies(path, user) > 0);
        memories.erase(&Selection::user(&key(user, "").identity)).await.unwrap();
        assert_eq!(copies(path, user), 0, "{user}");
        assert_intact(path);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_file_is_rewritten_only_when_that_is_due() {
    let (_folder, path) = new_path();
    let (memories, nobody) = (Memories::sqlite(&path), Selection::user(&key("eve", "").identity));
    add(&memories, ["tea"]).await;
    let other = Connection::open(&path).unwrap();
    let careless =
        "PRAGMA secure_delete = OFF; CREATE TABLE notes AS SELECT 'walrus'; DROP TABLE notes";
    other.execute_batch(careless).unwrap();
    memories.erase(&nobody).await.unwrap();
    assert_eq!(copies(&path, "walrus") > 0, rusqlite::version_number() >= 3_055_000);

    other.execute_batch("INSERT INTO rewrite_due VALUES ('another program')").unwrap();
    memories.erase(&nobody).await.unwrap();
    assert_eq!(copies(&path, "walrus"), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn a_rewind_and_a_deletion_leave_no_copy() {
    async fn say(memories: &Memories, key: &ThreadKey, seq: u64, word: &str) {
        memories.append(key, &lease(), &attaching(word, word, saying(seq, word))).await.unwrap();
        for scope in Scope::ALL {
            memories.add(key, scope, [NewMemory::new(word).thread(&key.thread)]).await.unwrap();
        }
    }
    let (_folder, path) = new_path();
    let memories = Memories::sqlite(&path);
    memories.claim(&ana(), &lease()).await.unwrap();
    say(&memories, &ana(), 1, "walrus").await;
    let mut rewind = saying(3, "rewound");
    rewind.removal = Some(Removal { seqs: Vec::from_iter(Some(2..3)), since: Timestamp::now() });
    say(&memories, &ana(), 2, "narwhal").await;

    memories.append(&ana(), &lease(), &rewind).await.unwrap();
    assert_eq!((copies(&path, "narwhal"), found(&memories, "walrus narwhal").await.len()), (0, 3));
    assert!(copies(&path, "walrus") > 0);
    assert!(memories.delete(&ana()).await.unwrap());
    assert_eq!(copies(&path, "walrus"), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn a_memory_that_is_removed_by_its_id_leaves_no_copy() {
    let (_folder, path) = new_path();
    let memories = Memories::sqlite(&path);
    add(&memories, [NewMemory::new("walrus").id("pet"), NewMemory::new("tea")]).await;
    assert!(copies(&path, "walrus") > 0);
    assert!(memories.remove(&ana(), Scope::Agent, "pet").await.unwrap());
    assert_eq!(copies(&path, "walrus"), 0);
}

#[tokio::test]
async fn a_rewind_does_not_fail_while_a_backup_holds_the_log() {
    let (_folder, path) = new_path();
    let memories = Memories::sqlite(&path);
    memories.claim(&ana(), &lease()).await.unwrap();
    memories.append(&ana(), &lease(), &saying(1, "walrus")).await.unwrap();
    let backup = Connection::open(&path).unwrap();
    backup.execute_batch("BEGIN; SELECT count(*) FROM records").unwrap();
    let mut rewind = saying(2, "rewound");
    rewind.removal = Some(Removal { seqs: Vec::from_iter(Some(1..2)), since: Timestamp::now() });
    memories.append(&ana(), &lease(), &rewind).await.unwrap();

    backup.execute_batch("COMMIT").unwrap();
    while fs::metadata(path.with_extension("db-wal")).unwrap().len() > 0 {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}
