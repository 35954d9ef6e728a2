//! Approvals and exchanges in the database of an application's memories.

use agent_core::{Identity, ThreadKey};
use agent_host::RemoteAgentDatabase;
use agent_host::agent_a2a::{Database, Exchange};
use agent_host::agent_memory::{Memories, Selection, Timestamp};
use serde_json::json;

fn exchange(user: &Identity, number: i64) -> Exchange {
    let conversation = ThreadKey::new(user.clone(), "a", format!("t{}", number % 2));
    let exchange = json!({
        "at": Timestamp::from_second(number).unwrap(), "agent": "devops", "conversation": conversation,
        "message_id": format!("m{number}"), "state": "TASK_STATE_SUBMITTED", "sent": "My IBAN.", "received": "",
    });
    serde_json::from_value(exchange).unwrap()
}

async fn exchanges_are_bounded_and_are_no_memories(memories: &Memories) {
    let database = RemoteAgentDatabase::new(memories);
    let (ana, namesake) = (Identity::new("acme", "ana"), Identity::new("other", "ana"));
    database.save_exchange(&exchange(&namesake, 0)).await.unwrap();
    for number in 0..203 {
        database.save_exchange(&exchange(&ana, number)).await.unwrap();
    }
    let newest = Vec::from_iter((3..203).rev().map(|number| exchange(&ana, number)));
    assert_eq!(database.exchanges(&ana).await.unwrap(), newest);

    for everything in [Selection::tenant(&ana), Selection::tenant(&Identity::local())] {
        assert_eq!(memories.export(&everything).await.unwrap().memories, []);
        assert_eq!(memories.erase(&everything).await.unwrap().memories, 0);
    }
    assert_eq!(database.erase_conversation(&newest[0].conversation).await.unwrap(), 100);
    assert_eq!(database.erase_exchanges(&ana).await.unwrap(), 100);
    assert_eq!(database.exchanges(&namesake).await.unwrap().len(), 1);
}

async fn rival_writers_drop_only_the_excess(memories: &Memories) {
    let (database, cem) = (RemoteAgentDatabase::new(memories), Identity::new("acme", "cem"));
    let save = async |number| database.save_exchange(&exchange(&cem, number)).await.unwrap();
    for number in 0..200 {
        save(number).await;
    }
    for first in (200..300).step_by(10) {
        let mut writers = tokio::task::JoinSet::new();
        for number in first..first + 10 {
            let (database, exchange) = (database.clone(), exchange(&cem, number));
            writers.spawn(async move { database.save_exchange(&exchange).await.unwrap() });
        }
        writers.join_all().await;
        assert!(database.exchanges(&cem).await.unwrap().len() >= 200);
    }
    // Saving the same message again replaces it.
    for _ in 0..2 {
        save(300).await;
    }
    let newest = Vec::from_iter((101..=300).rev().map(|number| exchange(&cem, number)));
    assert_eq!(database.exchanges(&cem).await.unwrap(), newest);
}

async fn no_update_revives_an_erased_exchange(memories: &Memories) {
    let (database, ben) = (RemoteAgentDatabase::new(memories), Identity::new("acme", "ben"));
    for number in 0..20 {
        let mut exchange = exchange(&ben, number);
        database.save_exchange(&exchange).await.unwrap();
        exchange.received = "Done.".into();
        database.update_exchange(&exchange).await.unwrap();
        assert_eq!(database.exchanges(&ben).await.unwrap(), [exchange.clone()]);

        let (erased, updated) =
            tokio::join!(database.erase_exchanges(&ben), database.update_exchange(&exchange));
        assert_eq!((erased.unwrap(), updated.unwrap()), (1, ()));
        database.update_exchange(&exchange).await.unwrap();
        assert_eq!(database.exchanges(&ben).await.unwrap(), []);
    }
}

async fn one_of_two_rival_changes_to_an_agent_is_stored(memories: &Memories) {
    let database = RemoteAgentDatabase::new(memories);
    let mut stored = None;
    for round in 0..20 {
        let [one, other] = ["one", "other"].map(|writer| format!("{writer} {round}"));
        let replace = |new| database.replace_agent("devops", stored.as_deref(), new);
        let (first, second) = tokio::try_join!(replace(&one), replace(&other)).unwrap();
        assert_ne!(first, second);
        stored = database.agent("devops").await.unwrap();
        assert_eq!(stored, Some(if first { one } else { other }));
    }
}

async fn check(memories: Memories) {
    exchanges_are_bounded_and_are_no_memories(&memories).await;
    rival_writers_drop_only_the_excess(&memories).await;
    no_update_revives_an_erased_exchange(&memories).await;
    one_of_two_rival_changes_to_an_agent_is_stored(&memories).await;
}

#[tokio::test]
async fn memory_and_sqlite_keep_approvals_and_exchanges() {
    let folder = tempfile::tempdir().unwrap();
    check(Memories::in_memory()).await;
    check(Memories::sqlite(folder.path().join("agents.db"))).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn postgres_keeps_approvals_and_exchanges() {
    let url = std::env::var("AGENT_MEMORY_POSTGRES_URL").unwrap();
    check(Memories::postgres(&format!("{url}?schema=remote_{}", fastrand::u32(..))).unwrap()).await;
}
