//! Remote tasks whose turns are given up while no run is following them.

use agent_a2a::Client;
use agent_a2a::protocol::TaskState;
use agent_core::store::InMemoryThreads;
use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, Identity, Registry, Subagent, ThreadKey, Threads};
use serde_json::json;

use crate::support::*;

/// A stored conversation whose remote delegate has asked a question.
struct Waiting {
    mock: Mock,
    client: Client,
    parent: std::sync::Arc<dyn Subagent>,
    store: InMemoryThreads,
    key: ThreadKey,
}

impl Waiting {
    async fn new() -> Self {
        let (mock, client, store) =
            (Mock::start().await, Client::default(), InMemoryThreads::new());
        mock.on(STREAM, [events([snapshot("INPUT_REQUIRED", "Sure?")]), completes("paid")]);
        mock.on(GET, [result(task("INPUT_REQUIRED", "Sure?"))]);
        mock.on(CANCEL, [result(task("CANCELED", ""))]);
        let model = ScriptedModel::new().call("remote", json!({"task": "Pay."}));
        let model = model.say("One.").say("Two.");
        let parent = Assistant::builder("parent").prompt("Help.").model(model).delegate("remote");
        let remote = approved(client.agent("remote", &mock.url).anonymous()).await;
        let registry = Registry::builder().agent(parent.build().unwrap()).agent(remote);
        let parent = registry.store(store.clone()).build().unwrap().get("parent").unwrap();
        let key = parent.thread_key(Identity::local(), "t").unwrap();
        let waiting = Self { mock, client, parent, store, key };
        assert_eq!(waiting.say("t", "Go.").await, "Sure?");
        waiting
    }

    async fn say(&self, thread: &str, text: &str) -> String {
        self.parent.run(Caller::local().thread(thread), text).await.unwrap().text().to_string()
    }

    fn cancels(&self) -> usize {
        self.mock.seen(CANCEL).iter().filter(|seen| seen.params["id"] == "t1").count()
    }
}

#[tokio::test]
async fn cancelling_rewinding_or_deleting_cancels_a_remote_task_that_waits() {
    for edit in ["cancel", "rewind", "delete"] {
        let waiting = Waiting::new().await;
        let (threads, key) = (Threads::of(&waiting.parent).unwrap(), &waiting.key);
        let first = threads.messages(key, None, 9).await.unwrap()[0].id;
        match edit {
            "cancel" => assert!(threads.cancel(key).await.unwrap()),
            "rewind" => drop(threads.rewind(key, first).await.unwrap()),
            _ => assert!(threads.delete(key).await.unwrap()),
        }
        assert_eq!(waiting.cancels(), 1, "{edit}");
        let exchanges = waiting.client.store().exchanges(&Identity::local()).unwrap();
        assert_eq!(exchanges[0].state, TaskState::Canceled);
        waiting.say("t", "Hello.").await;
        assert_eq!(waiting.cancels(), 1, "{edit}");
    }
}

#[tokio::test]
async fn only_a_transient_failure_to_cancel_is_retried_and_not_for_ever() {
    let check = async |answers: Vec<Answer>, tries, state| {
        let waiting = Waiting::new().await;
        waiting.mock.on(CANCEL, answers);
        assert!(Threads::of(&waiting.parent).unwrap().delete(&waiting.key).await.unwrap());
        let exchanges = waiting.client.store().exchanges(&Identity::local()).unwrap();
        assert_eq!((waiting.cancels(), exchanges[0].state), (tries, state));
    };
    let recovers = vec![http(503, ""), http(429, ""), result(task("CANCELED", ""))];
    tokio::join!(
        check(recovers, 3, TaskState::Canceled),
        check(vec![http(503, "")], 4, TaskState::InputRequired),
        check(vec![http(403, "")], 1, TaskState::InputRequired),
    );
}

#[tokio::test]
async fn the_next_run_cancels_a_task_that_was_given_up_where_its_agent_is_unknown() {
    let waiting = Waiting::new().await;
    assert!(Threads::new(waiting.store.clone()).cancel(&waiting.key).await.unwrap());
    assert_eq!(waiting.cancels(), 0);
    for text in ["Hello.", "Again."] {
        waiting.say("t", text).await;
        assert_eq!(waiting.cancels(), 1);
    }
}

#[tokio::test]
async fn neither_a_fork_nor_a_finished_turn_cancels_anything() {
    let waiting = Waiting::new().await;
    let threads = Threads::of(&waiting.parent).unwrap();
    let fork = threads.fork(&waiting.key, None, "fork").await.unwrap();
    waiting.say("fork", "Hello.").await;
    assert!(threads.delete(&fork).await.unwrap());
    assert_eq!(waiting.say("t", "Yes.").await, "Two.");
    assert!(threads.delete(&waiting.key).await.unwrap());
    assert_eq!((waiting.mock.seen(STREAM).len(), waiting.cancels()), (2, 0));
}

#[tokio::test]
async fn a_new_message_cancels_the_task_of_the_turn_that_it_abandons() {
    let mock = Mock::start().await;
    mock.on(STREAM, [events([snapshot("WORKING", "")]), completes("done")]);
    mock.on(GET, [http(403, "")]).on(CANCEL, [result(task("CANCELED", ""))]);
    let agent = mock.agent().await;
    let failed = agent.run(Identity::local(), "Pay.").await.unwrap_err();
    assert!(mock.seen(CANCEL).is_empty());
    agent.run(Identity::local(), "Never mind.").history(failed.history).await.unwrap();
    assert_eq!(mock.seen(CANCEL).len(), 1);
}
