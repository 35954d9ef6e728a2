//! Upgrading a PostgreSQL database.

use std::time::Duration;

use agent_memory::store::PostgresStore;
use agent_memory::{Memories, Scope};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::postgres::{connect, empty};
use crate::support::{add, key};
use crate::upgrade::{self, Old};

struct OldDatabase {
    name: &'static str,
    url: String,
    admin: Client,
}

impl OldDatabase {
    async fn new(name: &'static str) -> Self {
        let url = empty(name).await;
        let admin = connect(&url).await;
        admin.batch_execute(include_str!("../fixtures/v1/postgres.sql")).await.unwrap();
        Self { name, url, admin }
    }

    /// Whether another connection to it is like this.
    async fn has_connection(&self, condition: &str) -> bool {
        let sql = format!(
            "SELECT count(*) FROM pg_stat_activity
             WHERE application_name = '{}' AND pid <> pg_backend_pid() AND {condition}",
            self.name
        );
        self.number(&sql).await > 0
    }
}

impl Old for OldDatabase {
    type Store = PostgresStore;
    const CONTENT: &str = include_str!("../fixtures/v1/postgres.json");
    const PREFIX: &str = "agent_memory_";

    fn store(&self) -> PostgresStore {
        PostgresStore::builder(&self.url).build().unwrap()
    }

    fn place(&self) -> String {
        self.url.clone()
    }

    async fn execute(&self, sql: &str) {
        self.admin.batch_execute(sql).await.unwrap();
    }

    async fn number(&self, sql: &str) -> i64 {
        self.admin.query_one(sql, &[]).await.unwrap().get(0)
    }

    async fn version(&self) -> i64 {
        self.number("SELECT version::bigint FROM agent_memory_format").await
    }

    async fn is_halfway(&self) -> bool {
        self.has_connection("query LIKE 'SELECT % %.agent_memory_append(%'").await
    }

    async fn multiply(&self, users: usize) {
        let sql = format!(
            r#"INSERT INTO agent_memory_namespaces OVERRIDING SYSTEM VALUE
               SELECT namespace + 100 * n, tenant, ('=' || n)::bytea, kind, root, thread, count, latest, 0
               FROM agent_memory_namespaces, generate_series(1, {users}) AS n WHERE kind = 'log' AND "user" = '=ana';
               INSERT INTO agent_memory_entries (namespace, id, at, text) SELECT n.namespace, id, at, text
               FROM agent_memory_namespaces AS n JOIN agent_memory_entries AS e ON e.namespace = n.namespace % 100
               WHERE n.namespace > 100 ORDER BY version"#
        );
        self.execute(&sql).await;
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn everything_is_kept() {
    upgrade::everything_is_kept(&OldDatabase::new("v1_kept").await).await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn conversations_go_on() {
    upgrade::conversations_go_on(&OldDatabase::new("v1_going_on").await).await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_damaged_conversation_is_named_and_nothing_changes() {
    let old = OldDatabase::new("v1_damaged").await;
    upgrade::a_damaged_conversation_is_named_and_nothing_changes(&old).await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_killed_upgrade_is_done_once_by_two_that_race() {
    upgrade::upgrade_if_child(|url| Memories::postgres(&url).unwrap()).await;
    let old = OldDatabase::new("v1_killed").await;
    upgrade::a_killed_upgrade_is_done_once_by_two_that_race(&old).await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn an_upgraded_database_has_the_tables_of_a_new_one() {
    let mut shapes = Vec::new();
    for url in [OldDatabase::new("v1_shape").await.url, empty("v2_shape").await] {
        add(&Memories::postgres(&url).unwrap(), ["tea"]).await;
        let sql = "SELECT string_agg(part, ' ' ORDER BY part) FROM (
                       SELECT concat_ws(':', table_name, ordinal_position, column_name, data_type, is_nullable)
                       FROM information_schema.columns WHERE table_schema = current_schema() UNION ALL
                       SELECT tablename || (indexdef LIKE '%UNIQUE%') || substring(indexdef FROM ' USING .*')
                       FROM pg_indexes WHERE schemaname = current_schema()) AS parts (part)";
        shapes.push(connect(&url).await.query_one(sql, &[]).await.unwrap().get::<_, String>(0));
    }
    assert_eq!(shapes[0], shapes[1]);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_write_of_the_old_release_is_waited_for_and_its_next_fails() {
    let old = OldDatabase::new("v1_running").await;
    // Release 0.1 begins every write with this, prepared once for each connection.
    let lock = r#"INSERT INTO agent_memory_namespaces AS n (tenant, "user", kind, root, thread)
                  VALUES ('=acme', '=ana', 'log', '=shop', '=chat')
                  ON CONFLICT (tenant, "user", kind, root, thread) DO UPDATE SET count = n.count"#;
    let running = connect(&old.url).await;
    let lock = running.prepare(lock).await.unwrap();
    running.batch_execute("BEGIN").await.unwrap();
    running.execute(&lock, &[]).await.unwrap();

    // Neither the store's timeout nor a caller that stops waiting ends an upgrade.
    let store = PostgresStore::builder(&old.url).timeout(Duration::from_secs(2)).build().unwrap();
    let (memories, chat) = (Memories::new(store), key("ana", "chat"));
    let first_use = memories.get(&chat, Scope::Agent, "plan");
    assert!(tokio::time::timeout(Duration::from_secs(3), first_use).await.is_err());
    assert!(old.has_connection("wait_event_type = 'Lock'").await);
    let late = r#"INSERT INTO agent_memory_entries (namespace, id, at, text) VALUES
                  (1, 'late', 0, '{"format":1,"record":{"message":{"role":"user","content":"Wait!"}}}'); COMMIT"#;
    running.batch_execute(late).await.unwrap();
    while old.version().await == 1 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }

    let history = agent_core::store::ThreadStore::history(&memories, &chat).await.unwrap();
    assert_eq!(history.last().unwrap().text(), "Wait!");
    let refused = running.execute(&lock, &[]).await.unwrap_err();
    assert_eq!(refused.code(), Some(&SqlState::UNDEFINED_TABLE));
}
