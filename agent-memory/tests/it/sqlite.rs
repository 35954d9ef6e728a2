//! The SQLite store, with real files and real processes.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use agent_memory::store::SqliteStore;
use agent_memory::{Error, Memories, NewMemory, Scope, Selection, conformance};
use fastrand::Rng;
use tempfile::TempDir;

use crate::support::{add, ana, found};

pub(crate) fn new_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data/memory.db");
    (folder, path)
}

/// Runs `test` again in a process of its own, where [`write_if_child`] takes over.
fn child(test: &str, shell_setup: &str, path: &Path, name: usize) -> Child {
    let mut command = Command::new("sh");
    command
        .arg("-c")
        .arg(format!("{shell_setup} exec \"$@\""))
        .arg("sh")
        .arg(env::current_exe().unwrap());
    command.args(["--exact", &format!("sqlite::{test}"), "--nocapture"]);
    command.env("CHILD_DATABASE", path).env("CHILD_NAME", name.to_string());
    command.stdout(Stdio::piped()).spawn().unwrap()
}

/// In a child, writes `count` memories or until one fails, prints each outcome, and exits.
async fn write_if_child(count: usize) {
    let (Some(path), Ok(name)) = (env::var_os("CHILD_DATABASE"), env::var("CHILD_NAME")) else {
        return;
    };
    let memories = Memories::sqlite(path);
    for number in 0..count {
        let id = format!("p{name}n{number}");
        let memory = NewMemory::new(format!("{id} {}", "filler ".repeat(700))).id(&id);
        match memories.add(&ana(), Scope::Agent, [memory]).await {
            Ok(_) => println!("\nstored {id}"),
            Err(error) => {
                println!("\nfailed {error}");
                break;
            }
        }
    }
    std::process::exit(0);
}

fn output(child: &mut Child) -> impl Iterator<Item = String> + use<> {
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.filter(|line| line.starts_with("stored ") || line.starts_with("failed "))
}

/// The lines that a child would have printed for what the store holds.
async fn stored(path: &Path) -> HashSet<String> {
    let export = Memories::sqlite(path).export(&Selection::user(&ana().identity)).await.unwrap();
    export.memories.iter().map(|memory| format!("stored {}", memory.entry.id)).collect()
}

pub(crate) fn assert_intact(path: &Path) {
    let verdict =
        rusqlite::Connection::open(path)
            .unwrap()
            .query_row("PRAGMA integrity_check", [], |row| row.get(0));
    assert_eq!(verdict, Ok("ok".to_owned()));
}

#[tokio::test]
async fn conforms() {
    let (_folder, path) = new_path();
    conformance::check(SqliteStore::new(path)).await.unwrap();
}

#[tokio::test]
async fn nothing_is_made_until_first_use_and_then_it_is_private() {
    let (folder, path) = new_path();
    let memories = Memories::sqlite(&path);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    add(&memories, ["tea"]).await;
    #[cfg(unix)]
    for file in fs::read_dir(path.parent().unwrap()).unwrap() {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&file.unwrap().metadata().unwrap()) & 0o077,
            0
        );
    }
    drop(memories);
    assert_eq!(found(&Memories::sqlite(&path), "tea").await, ["tea"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_hundred_kills_lose_no_acknowledged_write() {
    write_if_child(10_000).await;
    let ((_folder, path), mut rng) = (new_path(), Rng::with_seed(1));
    let mut acknowledged = HashSet::new();
    for round in 0..100 {
        let mut writer = child("a_hundred_kills_lose_no_acknowledged_write", "", &path, round);
        let mut lines = output(&mut writer);
        // The first few are killed while they start, perhaps in the middle of making the tables.
        acknowledged.extend(lines.by_ref().take(usize::from(round >= 10)));
        std::thread::sleep(Duration::from_micros(rng.u64(..8_000)));
        writer.kill().unwrap();
        writer.wait().unwrap();
        acknowledged.extend(lines);
    }
    assert!(acknowledged.len() >= 90);
    assert_eq!(acknowledged.difference(&stored(&path).await).next(), None);
    assert_intact(&path);
}

#[cfg(unix)]
#[tokio::test]
async fn processes_create_and_write_one_file_at_once() {
    write_if_child(25).await;
    let (_folder, path) = new_path();
    let writers: Vec<Child> = (0..6)
        .map(|name| child("processes_create_and_write_one_file_at_once", "", &path, name))
        .collect();
    let (reader, mut acknowledged) = (Memories::sqlite(&path), HashSet::new());
    for mut writer in writers {
        for line in output(&mut writer) {
            assert_eq!(found(&reader, line.strip_prefix("stored ").expect(&line)).await.len(), 1);
            acknowledged.insert(line);
        }
        writer.wait().unwrap();
    }
    assert_eq!((acknowledged.len(), stored(&path).await), (150, acknowledged));
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_cannot_grow_is_a_clear_error_and_loses_nothing() {
    write_if_child(10_000).await;
    let (_folder, path) = new_path();
    let mut writer = child(
        "a_file_that_cannot_grow_is_a_clear_error_and_loses_nothing",
        "trap '' XFSZ; ulimit -f 1000;",
        &path,
        0,
    );
    let mut lines: Vec<String> = output(&mut writer).collect();
    writer.wait().unwrap();
    let failure = lines.pop().unwrap();
    assert!(
        failure.contains("disk is full") && failure.contains(path.to_str().unwrap()),
        "{failure}"
    );
    assert!(!lines.is_empty());
    assert_eq!(stored(&path).await, lines.into_iter().collect());
    assert_eq!(add(&Memories::sqlite(&path), ["room again"]).await.added, 1);
    assert_intact(&path);
}

#[tokio::test]
async fn waiting_for_a_lock_does_not_block_the_runtime() {
    let (_folder, path) = new_path();
    let memories = Memories::sqlite(&path);
    add(&memories, ["tea"]).await;
    let other = rusqlite::Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let unlock = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        assert_eq!(found(&memories, "tea").await, ["tea"]);
        other.execute_batch("COMMIT").unwrap();
    };
    assert_eq!(tokio::join!(add(&memories, ["more tea"]), unlock).0.added, 1);
}

#[tokio::test]
async fn a_file_of_another_format_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [text, foreign, newer] = ["text", "foreign", "newer"].map(|name| folder.path().join(name));
    fs::write(&text, "These are my notes, and no database.").unwrap();
    rusqlite::Connection::open(&foreign)
        .unwrap()
        .execute_batch("CREATE TABLE orders (id)")
        .unwrap();
    add(&Memories::sqlite(&newer), ["tea"]).await;
    rusqlite::Connection::open(&newer)
        .unwrap()
        .execute_batch("PRAGMA user_version = 3; PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    for path in [text, foreign, newer] {
        let before = fs::read(&path).unwrap();
        let error = Memories::sqlite(&path).add(&ana(), Scope::Agent, ["more"]).await.unwrap_err();
        assert!(matches!(error, Error::Format { .. }), "{error}");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}
