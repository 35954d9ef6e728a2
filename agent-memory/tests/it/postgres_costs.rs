//! What a call costs on PostgreSQL, in round trips and in rows read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use agent_core::store::{Listing, Removal, Rows, TaskFilter, TaskListing, TaskOwner, ThreadStore};
use agent_core::{FinishedTurn, Memory, Message};
use agent_memory::store::{Filter, IndexChange, Namespace, Page, Pages, PostgresStore, Store};
use agent_memory::{Entry, Memories, MemorySettings, Selection, Timestamp};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::postgres::{connect, empty};
use crate::support::{ana, lease, releasing, saying};

/// The URL by way of a relay for one connection, which counts the server's ReadyForQuery messages.
async fn counting(url: &str) -> (String, Arc<AtomicUsize>) {
    let address = url.split(['@', '/']).nth(3).unwrap();
    let server = TcpStream::connect(address).await.unwrap();
    let (relay, count) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
    let url = url.replace(address, &relay.local_addr().unwrap().to_string());
    let trips: Arc<AtomicUsize> = Arc::clone(&count);
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = relay.accept().await.unwrap().0.into_split();
        let (mut from_server, mut to_server) = server.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
        while let Ok(kind) = from_server.read_u8().await {
            let length = from_server.read_u32().await.unwrap();
            let mut body = vec![0; length as usize - 4];
            from_server.read_exact(&mut body).await.unwrap();
            trips.fetch_add(usize::from(kind == b'Z'), SeqCst);
            to_client
                .write_all(&[&[kind][..], &length.to_be_bytes(), &body].concat())
                .await
                .unwrap();
        }
    });
    (url, count)
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_turn_is_four_round_trips_even_on_a_new_connection() {
    let url = empty("trips").await;
    Memories::postgres(&url).unwrap().delete(&ana()).await.unwrap();
    let (url, trips) = counting(&url).await;
    let store = Memories::postgres(&url).unwrap();
    store.list(&Listing::One(ana())).await.unwrap();

    let before = trips.load(SeqCst);
    store.claim(&ana(), &lease()).await.unwrap();
    store.read(&ana(), Rows::LastPositions(20)).await.unwrap();
    store.append(&ana(), &lease(), &saying(1, "Hello.")).await.unwrap();
    store.append(&ana(), &lease(), &releasing(saying(2, "Hello to you."))).await.unwrap();
    assert_eq!(trips.load(SeqCst) - before, 4);
}

/// 50,000 small conversations with their memories, half of them Ana's. Beside them is her large
/// thread, and a large scope that her tenant shares.
const CROWD: &str = r#"
    INSERT INTO agent_memory_threads (tenant, "user", root, name, holder, lease_end, last_seq, updated)
    SELECT '=acme'::bytea, '=ana'::bytea, '=shop'::bytea, '=one'::bytea, ''::bytea, 0, 30000, 0 UNION ALL
    SELECT '=acme', '=ana', '=shop', ('=t' || n)::bytea, '', 0, 2, n FROM generate_series(1, 25000) AS n UNION ALL
    SELECT ('=t' || n)::bytea, '=ana', '=shop', '=one', '', 0, 2, n FROM generate_series(1, 25000) AS n;
    INSERT INTO agent_memory_records
    SELECT thread, seq, seq, seq IN (1, 29990), NULL, '{}' FROM agent_memory_threads, generate_series(1, last_seq) AS seq;
    INSERT INTO agent_memory_attachments SELECT tenant, "user", thread, 1, 'data:,' FROM agent_memory_threads;
    INSERT INTO agent_memory_signals (thread, body) SELECT thread, '{}' FROM agent_memory_threads WHERE last_seq = 2;
    INSERT INTO agent_memory_tasks
    SELECT thread::text::bytea, thread, name, 'shop', tenant, NULL, 'completed', updated, 2, '[1,2]'
    FROM agent_memory_threads WHERE last_seq = 2;

    INSERT INTO agent_memory_partitions (tenant, "user", kind, root, thread, count)
    SELECT '=acme', '', 'tenant', '', '', 100000 UNION ALL
    SELECT tenant, "user", 'thread'::bytea, root, name, 2 FROM agent_memory_threads WHERE last_seq = 2;
    INSERT INTO agent_memory_entries (namespace, id, at, "user", text)
    SELECT namespace, n::text::bytea, 0, CASE WHEN count > 2 THEN 'bob'::bytea END, 'tea'
    FROM agent_memory_partitions, generate_series(1, count) AS n ORDER BY namespace, n;
    INSERT INTO agent_memory_pages SELECT namespace, version, 'page' FROM agent_memory_entries WHERE id = '1' OR "user" = 'bob';
    INSERT INTO agent_memory_vectors (namespace, version, model, data)
    SELECT namespace, version, 'model', '' FROM agent_memory_entries WHERE id = '1' OR "user" = 'bob';
"#;

/// Calls every function, on the large thread and scope.
async fn use_everything(store: PostgresStore, round: u64) {
    let shared = Namespace::from_parts(["=acme", "", "tenant", "", ""].map(str::to_owned));
    let versions =
        store.read(&shared, Filter::Ids(vec!["7".into(), "29000".into()])).await.unwrap();
    let versions: Vec<_> = versions.iter().map(|entry| entry.version).collect();
    assert_eq!(store.read(&shared, Filter::Versions(versions.clone())).await.unwrap().len(), 2);
    let page = store.read(&shared, Filter::After { version: versions[0].min(100), limit: 2 }).await;
    let removed = page.unwrap()[1].version + 10_000;
    let entry = Entry::new(format!("new {round}"), "tea", Timestamp::now());
    let added = store.commit(&shared, &[removed + round], &[entry]).await.unwrap();
    let mut change = IndexChange::default();
    change.added.clone_from(&added);
    change.pages = vec![Page::new(removed, b"new".into()), Page::new(removed + round, Vec::new())];
    store.commit_indexed(&shared, &[], &[], change).await.unwrap();
    let keys = vec![removed..=removed, removed + 10..=removed + 13];
    assert_eq!(store.read_pages(&shared, keys).await.unwrap().len(), 5);
    store.set_vectors(&shared, "model", vec![(added[0], vec![1.0])]).await.unwrap();
    assert_eq!(store.vectors(&shared, "model", 0, 5).await.unwrap().len(), 5);

    let (memories, key) = (Memories::new(store), ana());
    let seq = memories.claim(&key, &lease()).await.unwrap().last_seq + 1;
    let turn = [Message::user(format!("tea {round}"))];
    let memory = memories.for_agent(MemorySettings::default()).unwrap();
    memory.remember(&key, FinishedTurn::new("shop", 0, &turn)).await.unwrap();
    let reads = [
        Rows::After { seq: 15_000, limit: 5 },
        Rows::Positions(15_000..15_005),
        Rows::LastPositions(5),
        Rows::Numbered(vec![7, 20_000]),
        Rows::FromSnapshot { before: 6 },
    ];
    for rows in reads {
        assert!(!memories.read(&key, rows).await.unwrap().is_empty());
    }
    memories.signal(&key, "{}").await.unwrap();
    let mut batch = releasing(saying(seq, "Hello."));
    batch.signals_read = memories.signals(&key, &lease()).await.unwrap()[0].id;
    batch.removal =
        Some(Removal { seqs: Vec::from_iter(Some(seq - 1..seq)), since: Timestamp::now() });
    batch.rows[0].attachments.push("7".to_owned());
    memories.append(&key, &lease(), &batch).await.unwrap();
    assert_eq!(memories.attachments(&key.identity, &["7".to_owned()]).await.unwrap().len(), 1);
    memories.set_metadata(&key, &"a title".into()).await.unwrap();
    let (identity, root) = (key.identity.clone(), key.root.clone());
    let before = Some((Timestamp::from_microsecond(12_000).unwrap(), String::new()));
    let owner = TaskOwner { agent: "shop".into(), caller: "=acme".into(), end_user: None };
    let all = TaskFilter { owner, thread: None, state: None, since: None };
    let in_thread = TaskFilter { thread: Some("t900".into()), ..all.clone() };
    assert_eq!(memories.count_tasks(&in_thread).await.unwrap(), 1);
    let page = |filter| TaskListing::Page { filter, before: before.clone(), limit: 5 };
    let listings = [
        (TaskListing::One("900".into()), 1),
        (page(all), 5),
        (page(in_thread), 1),
        (TaskListing::Active(key.clone()), 0),
        (TaskListing::Unattended { agent: "shop".into() }, 0),
    ];
    for (listing, count) in listings {
        assert_eq!(memories.tasks(&listing).await.unwrap().len(), count);
    }
    let listings = [
        (Listing::One(key), 1),
        (Listing::OfUser { identity, root, before, limit: 5 }, 5),
        (Listing::Abandoned { before: None, limit: 5 }, 0),
    ];
    for (listing, count) in listings {
        assert_eq!(memories.list(&listing).await.unwrap().len(), count);
    }
    assert!(memories.delete(&crate::support::key("ana", &format!("t{round}"))).await.unwrap());
    let stranger = agent_core::Identity::new(format!("t{round}"), "ana");
    assert_eq!(memories.erase(&Selection::user(&stranger)).await.unwrap().memories, 2);
    memories.erase(&Selection::user(&crate::support::key("eve", "").identity)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn no_call_reads_more_because_the_database_holds_more() {
    let url = empty("crowded").await;
    Memories::postgres(&url).unwrap().delete(&ana()).await.unwrap();
    let admin = connect(&url.replace("name=crowded", "name=admin")).await;
    let tables =
        "SELECT relid::regclass::text FROM pg_stat_user_tables WHERE schemaname = 'crowded'";
    let tables: Vec<String> =
        admin.query(tables, &[]).await.unwrap().iter().map(|row| row.get(0)).collect();
    for table in &tables {
        admin
            .batch_execute(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off)"))
            .await
            .unwrap();
    }
    admin.batch_execute(CROWD).await.unwrap();

    // Rows that a query passed over count too, whether it met them in a table or an index.
    let rows_read = async || -> i64 {
        let open = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'crowded'";
        while !admin.query(open, &[]).await.unwrap().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        admin.batch_execute("SELECT pg_stat_force_next_flush()").await.unwrap();
        let sql = "SELECT ((SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = 'crowded')
                        + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = 'crowded')
                        + (SELECT sum(idx_blks_hit + idx_blks_read) FROM pg_statio_user_indexes WHERE schemaname = 'crowded'))::bigint";
        admin.query_one(sql, &[]).await.unwrap().get(0)
    };
    for (round, statistics) in
        [(1, "SELECT 1".to_owned()), (2, format!("ANALYZE {}", tables.join(", ")))]
    {
        admin.batch_execute(&statistics).await.unwrap();
        let before = rows_read().await;
        use_everything(PostgresStore::builder(&url).build().unwrap(), round).await;
        let read = rows_read().await - before;
        assert!((50..1_000).contains(&read), "{read} rows and index pages after {statistics}");
    }
}
