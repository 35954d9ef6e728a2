//! The PostgreSQL store, on the server that `.ci/services/postgres.sh` starts.

use std::env;
use std::time::Duration;

use agent_core::error_chain;
use agent_core::store::{ThreadError, ThreadStore};
use agent_memory::store::PostgresStore;
use agent_memory::{Error, Memories, NewMemory, Scope, Timestamp, conformance};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio_postgres::{Client, NoTls};

use crate::support::{add, ana, found, lease};

pub(crate) async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub(crate) fn server() -> String {
    env::var("AGENT_MEMORY_POSTGRES_URL").expect("AGENT_MEMORY_POSTGRES_URL names a server")
}

/// The URL of an empty schema, with connections that go by the same name. No test here
/// stops the server, so none waits for its disk.
pub(crate) async fn empty(name: &str) -> String {
    let sql = format!("DROP SCHEMA IF EXISTS {name} CASCADE; CREATE SCHEMA {name}");
    connect(&server()).await.batch_execute(&sql).await.unwrap();
    format!(
        "{}?application_name={name}&options=-csynchronous_commit%3Doff%20-csearch_path%3D{name}",
        server()
    )
}

pub(crate) async fn failure(memories: &Memories) -> String {
    let error = memories.add(&ana(), Scope::Agent, ["tea"]).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable { .. }), "{error:?}");
    error_chain(&error)
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn conforms() {
    let url = empty("conforms").await;
    conformance::check(PostgresStore::builder(&url).build().unwrap()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn conforms_when_the_default_isolation_is_strict() {
    let url = empty("strict").await + "%20-cdefault_transaction_isolation%3Dserializable";
    conformance::check(PostgresStore::builder(&url).build().unwrap()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn servers_start_at_once_and_see_each_others_writes() {
    let url = empty("many_servers").await;
    let servers = [(); 6].map(|()| Memories::postgres(&url).unwrap());
    join_all(
        servers.iter().enumerate().map(|(number, server)| add(server, [format!("tea {number}")])),
    )
    .await;
    for server in &servers {
        assert_eq!(found(server, "tea").await.len(), 6);
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_lost_connection_is_a_clear_error_and_the_next_call_recovers() {
    let url = empty("lost").await;
    let (memories, locker, admin) =
        (Memories::postgres(&url).unwrap(), connect(&url).await, connect(&server()).await);
    add(&memories, ["coffee"]).await;
    locker.batch_execute("BEGIN; LOCK agent_memory_entries").await.unwrap();
    let cut = async {
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'lost' AND wait_event_type = 'Lock'";
        while admin.query(sql, &[]).await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let (message, ()) = tokio::join!(failure(&memories), cut);
    assert!(message.contains("check that the server is running"), "{message}");
    locker.batch_execute("COMMIT").await.unwrap();
    assert_eq!(found(&memories, "tea coffee").await, ["coffee"]);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_server_that_freezes_in_a_write_does_not_block_the_others() {
    let url = empty("frozen").await;
    let [frozen, other] = [(); 2].map(|()| Memories::postgres(&url).unwrap());
    add(&frozen, ["milk"]).await;
    // It is frozen after each of its steps in turn.
    let mut write = Box::pin(add(&frozen, ["coffee"]));
    for step in 0.. {
        if write.as_mut().now_or_never().is_some() {
            assert!(step >= 2);
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
        assert_eq!(add(&other, [format!("tea {step}")]).await.added, 1);
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_write_that_its_run_stopped_waiting_for_does_not_land_after_the_erasure() {
    let url = empty("in_flight").await;
    let (memories, admin) = (Memories::postgres(&url).unwrap(), connect(&url).await);
    add(&memories, ["milk"]).await;
    // The lock lets reads through, and keeps the write in flight on the server.
    admin.batch_execute("BEGIN; LOCK agent_memory_partitions IN EXCLUSIVE MODE").await.unwrap();
    let is_waiting = async {
        let sql = "SELECT 1 FROM pg_locks WHERE NOT granted
                   AND relation = 'agent_memory_partitions'::regclass";
        while admin.query(sql, &[]).await.unwrap().is_empty() {}
    };
    tokio::select! {
        _ = add(&memories, [NewMemory::new("secret").thread("one")]) => panic!("it did not wait"),
        () = is_waiting => {}
    }
    let release = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        admin.batch_execute("COMMIT").await.unwrap();
    };
    let key = ana();
    let (erased, ()) = tokio::join!(memories.erase_since(&key, Timestamp::MIN), release);
    assert_eq!(erased.unwrap(), 1);
    assert_eq!(found(&memories, "secret milk").await, ["milk"]);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_wrong_password_is_explained_and_never_shown() {
    let memories = Memories::postgres(&server().replace('@', "hunter2@")).unwrap();
    let message = format!("{} {memories:?}", failure(&memories).await);
    assert!(
        message.contains("check the user, password") && !message.contains("hunter2"),
        "{message}"
    );
    assert!(matches!(memories.claim(&ana(), &lease()).await, Err(ThreadError::Backend(_))));
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_newer_format_is_refused() {
    let url = empty("newer").await;
    add(&Memories::postgres(&url).unwrap(), ["tea"]).await;
    connect(&url).await.batch_execute("UPDATE agent_memory_format SET version = 3").await.unwrap();
    let result = Memories::postgres(&url).unwrap().get(&ana(), Scope::Agent, "id").await;
    assert!(matches!(result, Err(Error::Format { .. })));
}

#[tokio::test]
async fn a_server_that_never_answers_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://user@{}/database", silent.local_addr().unwrap());
    let store = PostgresStore::builder(&url).timeout(Duration::from_millis(50)).build().unwrap();
    let memories = Memories::new(store);
    assert!(failure(&memories).await.contains("did not answer within 50ms"));
    assert!(matches!(memories.claim(&ana(), &lease()).await, Err(ThreadError::Unavailable(_))));
}

#[test]
fn a_bad_url_is_refused_without_showing_it() {
    let urls = [
        "mysql://user:hunter2@localhost/db",
        "postgres://user:p@hunter2@localhost/db",
        "postgres://user:p?hunter2=x@localhost/db?x=y",
        "postgres://user:hunter2@/db",
        "postgres://user:hunter2@localhost/db?sslmode=sometimes",
        "postgres://user:hunter2@localhost/db?sslrootcert=/no/such/file",
        "postgres://user:hunter2@localhost/db?sslcert=/without/a/key",
        "postgres://user:hunter2@localhost/db?sslcert=/no/such/file&sslkey=/no/such/file",
    ];
    for url in urls {
        let message = Memories::postgres(url).expect_err(url).to_string();
        assert!(message.starts_with("url: ") && !message.contains("hunter2"), "{message}");
    }
}
