//! Upgrading a SQLite file, and a store of a user's own.

use std::fs;
use std::path::PathBuf;

use agent_core::Identity;
use agent_core::store::{Listing, ThreadStore};
use agent_memory::store::{InMemoryStore, Namespace, SqliteStore, Store};
use agent_memory::{Entry, Error, Memories, Selection, Timestamp};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::sqlite::assert_intact;
use crate::support::{add, key, lease, releasing, saying};
use crate::upgrade::{self, Old};

struct OldFile {
    _folder: TempDir,
    path: PathBuf,
}

impl OldFile {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("memory.db");
        fs::write(&path, include_bytes!("../fixtures/v1/sqlite.db")).unwrap();
        Self { _folder: folder, path }
    }

    fn connect(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    /// Its entries, as a store of a user's own had them.
    async fn as_own_store(&self) -> InMemoryStore {
        let sql = "SELECT tenant, n.user, kind, root, n.thread, id, text, at
                   FROM entries JOIN namespaces AS n USING (namespace) WHERE kind = 'log' ORDER BY version";
        let (connection, store) = (self.connect(), InMemoryStore::default());
        let mut query = connection.prepare(sql).unwrap();
        for row in query.query_map([], |row| row.try_into()).unwrap() {
            let (tenant, user, kind, root, thread, id, text, at): (
                _,
                _,
                _,
                _,
                _,
                String,
                String,
                _,
            ) = row.unwrap();
            let entry = Entry::new(id, text, Timestamp::from_microsecond(at).unwrap());
            let namespace = Namespace::from_parts([tenant, user, kind, root, thread]);
            store.commit(&namespace, &[], &[entry]).await.unwrap();
        }
        store
    }
}

impl Old for OldFile {
    type Store = SqliteStore;
    const CONTENT: &str = include_str!("../fixtures/v1/sqlite.json");
    const PREFIX: &str = "";

    fn store(&self) -> SqliteStore {
        SqliteStore::new(&self.path)
    }

    fn place(&self) -> String {
        self.path.display().to_string()
    }

    async fn execute(&self, sql: &str) {
        self.connect().execute_batch(sql).unwrap();
    }

    async fn number(&self, sql: &str) -> i64 {
        self.connect().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    async fn version(&self) -> i64 {
        assert_intact(&self.path);
        self.number("PRAGMA user_version").await
    }

    /// SQLite spills a large transaction into the log before it commits.
    async fn is_halfway(&self) -> bool {
        fs::metadata(self.path.with_extension("db-wal")).is_ok_and(|log| log.len() > 100_000)
    }

    async fn multiply(&self, users: usize) {
        let sql = format!(
            "WITH RECURSIVE users (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM users WHERE n < {users})
             INSERT INTO namespaces SELECT namespace + 100 * n, tenant, '=' || n, kind, root, thread, count, latest, 0
             FROM namespaces, users WHERE kind = 'log' AND user = '=ana';
             INSERT INTO entries (namespace, id, at, text) SELECT n.namespace, id, at, text
             FROM namespaces AS n JOIN entries AS e ON e.namespace = n.namespace % 100
             WHERE n.namespace > 100 ORDER BY version"
        );
        self.execute(&sql).await;
    }
}

#[tokio::test]
async fn everything_is_kept() {
    let old = OldFile::new();
    upgrade::everything_is_kept(&old).await;
    assert_eq!(old.number("SELECT count(*) FROM rewrite_due").await, 0);
}

#[tokio::test]
async fn conversations_go_on() {
    upgrade::conversations_go_on(&OldFile::new()).await;
}

#[tokio::test]
async fn a_damaged_conversation_is_named_and_nothing_changes() {
    upgrade::a_damaged_conversation_is_named_and_nothing_changes(&OldFile::new()).await;
}

#[tokio::test]
async fn a_killed_upgrade_is_done_once_by_two_that_race() {
    upgrade::upgrade_if_child(Memories::sqlite).await;
    upgrade::a_killed_upgrade_is_done_once_by_two_that_race(&OldFile::new()).await;
}

#[tokio::test]
async fn an_upgraded_file_has_the_tables_of_a_new_one() {
    let (upgraded, new) = (OldFile::new(), OldFile::new());
    fs::remove_file(&new.path).unwrap();
    let mut shapes = Vec::new();
    for file in [upgraded, new] {
        add(&file.open(), ["tea"]).await;
        let sql = "SELECT group_concat(part, ' ') FROM (
                       SELECT m.name || '.' || c.name || ':' || c.type AS part FROM sqlite_master AS m, pragma_table_info(m.name) AS c
                       UNION SELECT m.name || '.' || c.name FROM sqlite_master AS m, pragma_index_info(m.name) AS c)";
        shapes.push(file.connect().query_row(sql, [], |row| row.get::<_, String>(0)).unwrap());
    }
    assert_eq!(shapes[0], shapes[1]);
}

#[tokio::test]
async fn a_process_of_the_old_release_fails_afterwards() {
    // Release 0.1 begins every read and write of a namespace with this, and an erasure with the next.
    let statements = [
        "SELECT namespace, count, latest, latest_vector FROM namespaces
         WHERE tenant = ?1 AND user = '=ana' AND kind = 'log' AND root = '=shop' AND thread = '=chat'",
        "SELECT tenant, user, kind, root, thread FROM namespaces WHERE tenant = ?",
    ];
    let old = OldFile::new();
    let running = old.connect();
    let run = |sql| running.prepare_cached(sql)?.exists(["=acme"]);
    assert!(statements.into_iter().all(|sql| run(sql).unwrap()));
    add(&old.open(), ["tea"]).await;
    for sql in statements {
        assert!(run(sql).unwrap_err().to_string().contains("no such table"));
    }
}

#[tokio::test]
async fn a_store_of_ones_own_is_upgraded_on_request() {
    let store = OldFile::new().as_own_store().await;
    let memories = Memories::new(store.clone());
    let [acme, local] = [Identity::for_tenant("acme"), Identity::local()]
        .map(|identity| Selection::tenant(&identity));
    // Until then, an export has the old conversations too.
    assert_eq!(memories.export(&acme).await.unwrap().conversations.len(), 3);
    assert_eq!(memories.upgrade_conversations(&acme).await.unwrap(), 3);
    assert_eq!(memories.upgrade_conversations(&local).await.unwrap(), 1);
    upgrade::assert_has_threads(&memories, OldFile::CONTENT).await;
    assert_eq!(store.namespaces("=acme", None).await.unwrap(), []);
    let (identity, root) = (Identity::new("acme", "ana"), "shop".to_owned());
    let listed = memories.list(&Listing::OfUser { identity, root, before: None, limit: 9 }).await;
    let names: Vec<_> = listed.unwrap().into_iter().map(|info| info.key.thread).collect();
    assert_eq!(names, ["crashed", "paused", "chat"]);

    // As if it had been interrupted between copying the conversations and removing the old ones.
    let again = OldFile::new().as_own_store().await;
    for namespace in again.namespaces("=acme", None).await.unwrap() {
        let all = agent_memory::store::Filter::After { version: 0, limit: 99 };
        store.commit(&namespace, &[], &again.read(&namespace, all).await.unwrap()).await.unwrap();
    }
    assert_eq!(memories.upgrade_conversations(&acme).await.unwrap(), 3);
    upgrade::assert_has_threads(&memories, OldFile::CONTENT).await;
    assert_eq!(memories.upgrade_conversations(&acme).await.unwrap(), 0);
}

#[tokio::test]
async fn a_conversation_that_was_not_upgraded_is_never_overwritten_and_can_be_erased() {
    let (memories, chat) = (Memories::new(OldFile::new().as_own_store().await), key("ana", "chat"));
    memories.claim(&chat, &lease()).await.unwrap();
    memories.append(&chat, &lease(), &releasing(saying(1, "Hello?"))).await.unwrap();
    let ana = Selection::user(&chat.identity);
    let error = memories.upgrade_conversations(&ana).await.unwrap_err();
    assert!(matches!(&error, Error::Upgrade { key, .. } if **key == chat), "{error:?}");
    assert_eq!(memories.erase(&ana).await.unwrap().conversations, 4);
    assert_eq!(memories.upgrade_conversations(&ana).await.unwrap(), 0);
}
