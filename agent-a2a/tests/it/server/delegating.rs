//! A served agent whose delegate is remote.

use agent_a2a::protocol::TaskState;
use agent_core::Assistant;
use agent_core::store::InMemoryThreads;
use agent_core::testing::ScriptedModel;

use super::replicas::{Replica, in_context};
use super::*;
use crate::support::*;

async fn front(back: &Mock) -> Server {
    let model = ScriptedModel::new().call("remote", json!({"task": "Pay."})).say("Hello.");
    let front = Assistant::builder("front").prompt("Help.").model(model);
    Server::new(front.delegate(back.agent().await).build().unwrap())
}

/// An agent whose task never ends.
async fn working() -> Mock {
    let back = Mock::start().await;
    let working = || {
        let pieces = vec![event(snapshot("WORKING", "")), Piece::Wait(Duration::from_secs(60))];
        [Answer::Stream(pieces)]
    };
    back.on(STREAM, working()).on(SUBSCRIBE, working()).on(GET, [result(task("WORKING", ""))]);
    back.on(CANCEL, [result(task("CANCELED", ""))]);
    back
}

/// Waits until the id of the remote task is in the log.
async fn until_named(store: &InMemoryThreads) {
    let (threads, key) = (agent_core::Threads::new(store.clone()), &store.keys()[0]);
    while !json!(threads.export(key).await.unwrap()).to_string().contains(r#"\"t1\""#) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn cancelling_a_task_cancels_the_remote_task_whose_question_it_waits_on() {
    for is_set_aside in [false, true] {
        let back = working().await;
        back.on(STREAM, [events([snapshot("INPUT_REQUIRED", "Sure?")])]);
        let agent = connect(front(&back).await).await;
        let asked = agent.send(in_context("Go.")).await.unwrap();
        if is_set_aside {
            agent.send(in_context("Hi.")).await.unwrap();
        }
        assert!(back.seen(CANCEL).is_empty());
        agent.cancel_task(&asked.task().unwrap().id).await.unwrap();
        assert_eq!(back.seen(CANCEL).len(), 1);
    }
}

#[tokio::test]
async fn a_cancellation_is_answered_while_the_remote_agent_has_yet_to_answer_its_own() {
    let (back, store) = (working().await, InMemoryThreads::new());
    let canceled = Box::new(result(task("CANCELED", "")));
    back.on(CANCEL, [Answer::Late(Duration::from_secs(60), canceled)]);
    let replica = Replica::start(front(&back).await, &store).await;
    let task = replica.begin("Go.").await;
    until_named(&store).await;
    // A request whose task does not end is answered after five seconds.
    let answer = tokio::time::timeout(Duration::from_secs(4), replica.client.cancel_task(&task.id));
    assert_eq!(answer.await.unwrap().unwrap().status.state, TaskState::Canceled);
    assert_eq!(back.seen(CANCEL).len(), 1);
}

#[tokio::test]
async fn cancelling_a_dead_replicas_task_cancels_its_remote_task_before_the_lease_lapses() {
    let (back, store) = (working().await, InMemoryThreads::new());
    let dying = Replica::start_with(front(&back).await, &store, json!({"lease_secs": 60})).await;
    let task = dying.begin("Go.").await;
    until_named(&store).await;
    drop(dying);
    let other = Replica::start(front(&back).await, &store).await;
    assert!(back.seen(CANCEL).is_empty());
    tokio::select! {
        _ = other.client.cancel_task(&task.id) => panic!("the remote task was left running"),
        () = eventually(|| !back.seen(CANCEL).is_empty()) => {}
    }
}

#[tokio::test]
async fn a_task_that_fails_at_its_fourth_interruption_cancels_its_remote_task() {
    let (back, store) = (working().await, InMemoryThreads::new());
    let start = async || Replica::start(front(&back).await, &store).await;
    let first = start().await;
    let task = first.begin("Go.").await;
    until_named(&store).await;
    drop(first);
    for takeovers in 1..=3 {
        let _dying = start().await;
        eventually(|| back.seen(SUBSCRIBE).len() == takeovers).await;
    }
    assert!(back.seen(CANCEL).is_empty());
    let last = start().await;
    assert_eq!(last.outcome(&task).await.state(), TaskState::Failed);
    eventually(|| back.seen(CANCEL).len() == 1).await;
}
