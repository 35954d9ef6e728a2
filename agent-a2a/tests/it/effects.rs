//! What a parent's model is told of a remote task that gave it no result.

use agent_a2a::RemoteAgent;
use agent_core::store::InMemoryThreads;
use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, Identity, Subagent, Threads};
use serde_json::json;

use crate::support::*;

const FAILED: &str = "Error: the agent `remote` failed: ";
const SENT: &str = "\nThis had been done before it stopped:\n- remote was sent a task, ";

fn parent(remote: RemoteAgent) -> Assistant {
    let model = ScriptedModel::new().call("remote", json!({"task": "Pay."})).say("Done.");
    Assistant::builder("parent").prompt("Help.").model(model).delegate(remote).build().unwrap()
}

/// The result of the parent's call, after the user has answered any question.
async fn told(remote: RemoteAgent) -> String {
    let parent = parent(remote);
    let mut outcome = parent.run(Identity::local(), "Go.").await.unwrap();
    if outcome.output().is_none() {
        outcome = parent.run(Identity::local(), "Yes.").history(outcome.history).await.unwrap();
    }
    outcome.history[2].text().replace(FAILED, "")
}

#[tokio::test]
async fn a_message_that_was_not_delivered_has_had_no_effect() {
    let mock = Mock::start().await;
    mock.on(STREAM, [http(429, "")]);
    let agent = mock.agent().await;
    assert_eq!(
        told(agent.clone()).await,
        "the message was not delivered, so the remote agent has done nothing"
    );
    agent.revoke().unwrap();
    assert_eq!(told(agent).await, "the remote agent is not approved, so nothing was sent to it");
}

#[tokio::test]
async fn a_task_that_was_sent_is_listed_once_with_its_outcome() {
    let asks = events([snapshot("INPUT_REQUIRED", "Sure?")]);
    let cases = [
        (vec![http(502, "")], "was not sent again", "whose outcome is unknown"),
        (vec![events([snapshot("FAILED", "No funds.")])], "No funds.", "which failed"),
        (vec![asks, http(429, "")], "has not acted on it", "whose outcome is unknown"),
    ];
    for (answers, error, outcome) in cases {
        let mock = Mock::start().await;
        mock.on(STREAM, answers).on(GET, [result(task("INPUT_REQUIRED", "Sure?"))]);
        let told = told(mock.agent().await).await;
        assert!(told.ends_with(&format!("{error}{SENT}{outcome}")), "{told}");
    }
}

#[tokio::test]
async fn a_rewind_lists_only_a_task_that_was_sent() {
    let sent = "still stands:\n- remote was sent a task, which succeeded]";
    for (answer, notice) in [(completes("paid"), Some(sent)), (http(429, ""), None)] {
        let (mock, store) = (Mock::start().await, InMemoryThreads::new());
        mock.on(STREAM, [answer]);
        let run = parent(mock.agent().await).run(Caller::local().thread("t"), "Go.");
        run.store(store.clone()).await.unwrap();
        let (threads, key) = (Threads::new(store.clone()), &store.keys()[0]);
        threads.rewind(key, threads.messages(key, None, 9).await.unwrap()[0].id).await.unwrap();
        let left = threads.messages(key, None, 9).await.unwrap().pop();
        let left = left.map(|stored| stored.message.text().into_owned());
        assert_eq!(left.as_deref().and_then(|it| Some(&it[it.find("still")?..])), notice);
    }
}
