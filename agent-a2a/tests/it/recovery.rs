//! A delegation whose run crashed, was suspended or failed.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::time::Duration;

use agent_a2a::RemoteAgent;
use agent_core::store::{InMemoryThreads, Lease};
use agent_core::testing::ScriptedModel;
use agent_core::{
    Assistant, Caller, CancellationToken, Error, EventKind, Identity, Outcome, RunError, Subagent,
    ThreadError, ThreadKey, ThreadStore, error_chain,
};
use serde_json::{Value, json};

use crate::faulty_store::{Faulty, Moment};
use crate::support::*;

fn user() -> Caller {
    Caller::local().thread("one")
}

/// Runs a message, dies at a write, and continues in another process. `None` means that the run needed no more writes.
async fn crash_and_continue(
    agent: &RemoteAgent,
    store: &InMemoryThreads,
    message: &str,
    writes: isize,
) -> Option<Result<Outcome, RunError>> {
    const LEASE: Duration = Duration::from_millis(300);
    let writes_left = AtomicIsize::new(writes);
    let dying = Faulty(store.clone(), move |moment| {
        let cost = isize::from(moment == Moment::BeforeRows);
        let is_dead = writes_left.fetch_sub(cost, Ordering::Relaxed) < cost;
        if is_dead { Err(ThreadError::Backend("the process is dead".into())) } else { Ok(()) }
    });
    let crashed = agent.run(user(), message).store(dying).lease(LEASE).await.err()?;
    assert!(matches!(crashed.error, Error::Store(_)), "{crashed}");
    tokio::time::sleep(LEASE).await;
    Some(agent.retry(user()).store(store.clone()).await)
}

#[tokio::test]
async fn after_a_crash_at_any_write_the_message_has_been_sent_once_at_most() {
    let polled = [result(snapshot("SUBMITTED", ""))];
    let direct = [events([json!({"message": {"parts": [{"text": "done"}]}})])];
    let check = async |method: &str, answers: [Answer; 1]| {
        let mut seen = Vec::new();
        for writes in 1.. {
            let mock =
                Mock::with_card(json!({"capabilities": {"streaming": method == STREAM}})).await;
            mock.on(method, answers.clone()).on(GET, [result(task("COMPLETED", "done"))]);
            let (agent, store) = (mock.agent().await, InMemoryThreads::new());
            let Some(ended) = crash_and_continue(&agent, &store, "go", writes).await else { break };
            let sent = mock.seen(method).len();
            assert!(sent <= 1 && mock.seen(CANCEL).is_empty(), "{writes}: {:?}", mock.calls());
            match &ended {
                Ok(outcome) => assert_eq!((&*outcome.text(), sent), ("done", 1)),
                Err(failed) => assert_says(failed.error.public_message(), &["outcome unknown"]),
            }
            seen.push(ended.is_ok());
        }
        // Only the write that holds the agent's first answer can be missed.
        assert_eq!(seen.iter().filter(|is_done| !**is_done).count(), 1, "{seen:?}");
        assert!(seen.ends_with(&[true, true]), "{seen:?}");
    };
    tokio::join!(check(STREAM, [completes("done")]), check(SEND, polled), check(STREAM, direct));
}

#[tokio::test]
async fn after_a_crash_at_any_write_an_answer_is_sent_once_and_its_task_is_followed() {
    for writes in 1.. {
        let (mock, store) = (Mock::start().await, InMemoryThreads::new());
        let asking = || result(task("INPUT_REQUIRED", "Which?"));
        mock.on(STREAM, [events([snapshot("INPUT_REQUIRED", "Which?")]), completes("blue")]);
        // The task is slow to show that it has its answer.
        mock.on(GET, [asking(), asking(), result(task("COMPLETED", "blue"))]);
        let agent = mock.agent().await;
        agent.run(user(), "go").store(store.clone()).await.unwrap();
        let Some(ended) = crash_and_continue(&agent, &store, "blue", writes).await else {
            return assert!(writes > 3);
        };
        assert_eq!(ended.unwrap().text(), "blue");
        assert_eq!((mock.seen(STREAM).len(), mock.seen(CANCEL).len()), (2, 0), "{writes}");
    }
}

#[tokio::test]
async fn a_suspended_run_leaves_its_task_running_and_the_next_picks_it_up() {
    let (mock, store, client) = (Mock::start().await, InMemoryThreads::new(), client(json!({})));
    let note = [snapshot("WORKING", ""), status("WORKING", "Half way.")].map(event);
    mock.on(
        STREAM,
        [Answer::Stream(note.into_iter().chain([Piece::Wait(Duration::from_secs(60))]).collect())],
    );
    mock.on(GET, [result(task("WORKING", ""))]).on(SUBSCRIBE, [completes("deployed")]);
    let model = ScriptedModel::new().call("remote", json!({"task": "Deploy."})).say("Done.");
    let remote = approved(client.agent("remote", &mock.url).anonymous()).await;
    let parent =
        Assistant::builder("parent").prompt("Help.").model(model).delegate(remote).build().unwrap();

    let deploy = CancellationToken::new();
    let run =
        parent.run(user(), "Go.").store(store.clone()).suspend_on(&deploy).on_event(move |event| {
            if matches!(&event.kind, EventKind::Progress { text } if text.contains("Half")) {
                deploy.cancel();
            }
        });
    assert!(matches!(run.await.unwrap_err().error, Error::Suspended));
    let done = parent.retry(user()).store(store).await.unwrap();
    assert_eq!(done.history[2].text(), "deployed");
    assert_eq!(mock.calls(), [STREAM, GET, SUBSCRIBE]);
    let [exchange] = &client.store().exchanges(&Identity::local()).unwrap()[..] else { panic!() };
    assert_says(exchange, &["completed", "> Deploy.", "< deployed"]);
}

#[tokio::test]
async fn a_task_that_could_not_be_followed_or_awaits_authorisation_is_picked_up_by_a_retry() {
    for first in
        [events([snapshot("WORKING", "")]), events([snapshot("AUTH_REQUIRED", "Sign in.")])]
    {
        let mock = Mock::start().await;
        mock.on(STREAM, [first]).on(GET, [http(403, "")]);
        let agent = mock.agent().await;
        let failed = agent.run(user(), "go").await.unwrap_err();
        mock.on(GET, [result(task("COMPLETED", "done"))]);
        assert_eq!(agent.retry(user()).history(failed.history).await.unwrap().text(), "done");
        assert_eq!((mock.seen(STREAM).len(), mock.seen(CANCEL).len()), (1, 0));
    }
}

#[tokio::test]
async fn a_retry_sends_only_a_message_that_surely_was_not_taken() {
    let cases = [
        (http(401, ""), true),
        (http(429, ""), true),
        (document(&rpc_error(-32602)), true),
        (http(502, ""), false),
        (document(&rpc_error(-32603)), false),
        (Answer::Stream(vec![Piece::Cut]), false),
    ];
    for (first, is_sent_again) in cases {
        let mock = Mock::start().await;
        mock.on(STREAM, [first, completes("done")]);
        let agent = mock.agent().await;
        let failed = agent.run(user(), "go").await.unwrap_err();
        assert_eq!(failed.error.public_message().contains("outcome unknown"), !is_sent_again);
        match agent.retry(user()).history(failed.history).await {
            Ok(outcome) => assert!(is_sent_again && outcome.text() == "done"),
            Err(again) => assert!(!is_sent_again && again.to_string().contains("outcome unknown")),
        }
        assert_eq!(mock.seen(STREAM).len(), 1 + usize::from(is_sent_again));
    }
}

#[tokio::test]
async fn a_message_whose_connection_was_refused_is_sent_by_a_retry() {
    // A socket that is bound and does not listen refuses connections, and keeps its port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (front, url) = (Mock::start().await, format!("http://{}", socket.local_addr().unwrap()));
    let agent =
        approved(RemoteAgent::builder("remote", &front.url).interface_url(url).anonymous()).await;
    let failed = agent.run(user(), "go").await.unwrap_err();
    assert_says(error_chain(&failed), &["not delivered", "cannot connect"]);
    let failed = agent.retry(user()).history(failed.history).await.unwrap_err();

    let calls = Arc::new(AtomicIsize::new(0));
    let counted = Arc::clone(&calls);
    let answer = move || {
        counted.fetch_add(1, Ordering::Relaxed);
        async { axum::Json(json!({"result": snapshot("COMPLETED", "done")})) }
    };
    let router = axum::Router::new().fallback(answer);
    tokio::spawn(axum::serve(socket.listen(8).unwrap(), router).into_future());
    assert_eq!(agent.retry(user()).history(failed.history).await.unwrap().text(), "done");
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_pause_in_format_1_is_answered_without_sending_its_first_message_again() {
    let lines = include_str!("../data/paused-format-1.jsonl").lines();
    let lines =
        lines.map(|line| serde_json::from_str::<Value>(line).unwrap()["record"].to_string());
    let mut batch =
        agent_core::store::upgrade(lines.map(|line| (Default::default(), line))).unwrap();
    batch.release = true;
    let (store, key) = (InMemoryThreads::new(), ThreadKey::new(Identity::local(), "parent", "one"));
    let lease = Lease::new("upgrade", Duration::from_secs(60));
    store.claim(&key, &lease).await.unwrap();
    store.append(&key, &lease, &batch).await.unwrap();

    let mock = Mock::start().await;
    mock.on(STREAM, [completes("painted blue")]);
    let parent =
        Assistant::builder("parent").prompt("Help.").model(ScriptedModel::new().say("Done."));
    let parent = parent.delegate(mock.agent().await).build().unwrap();
    let done = parent.run(user(), "blue").store(store).await.unwrap();
    assert_eq!(done.history[2].text(), "painted blue");
    let [sent] = &mock.seen(STREAM)[..] else { panic!("{:?}", mock.calls()) };
    let message = &sent.params["message"];
    assert_eq!(message["parts"], json!([{"text": "blue"}]));
    assert_eq!(message["taskId"], "f66576e3-5a92-4497-8f91-39bca60fab91");
}

#[tokio::test]
async fn end_users_read_the_agents_reason_and_no_address_or_body() {
    let mock = Mock::start().await;
    let agent = mock.agent().await;
    let cases = [
        (events([status("FAILED", "Out of paint.")]), "Out of paint."),
        (http(500, "private"), "outcome unknown"),
        (http(401, "private"), "not delivered"),
        (events([snapshot("WORKING", "")]), "may still be running"),
    ];
    mock.on(GET, [http(403, "private")]);
    let check = async |words: &str| {
        let failed = agent.run(user(), "go").await.unwrap_err();
        let shown = failed.error.public_message();
        assert_says(&shown, &[words]);
        assert!(!shown.contains("private") && !shown.contains("127.0.0.1"), "{shown}");
        let mut causes =
            std::iter::successors(std::error::Error::source(&failed), |it| it.source());
        assert!(causes.any(|cause| cause.is::<agent_a2a::Error>()), "{}", error_chain(&failed));
    };
    for (answer, words) in cases {
        mock.on(STREAM, [answer]);
        check(words).await;
    }
    agent.revoke().unwrap();
    check("not approved").await;
}

#[tokio::test]
async fn every_call_of_a_run_carries_its_trace() {
    let mock = Mock::with_card(json!({"capabilities": {}})).await;
    mock.on(SEND, [result(snapshot("WORKING", ""))]).on(GET, [result(task("COMPLETED", "done"))]);
    let agent = mock.agent().await;
    assert!(!agent.profile().reads_whole_history);
    agent
        .run(user().trace_headers(|| vec![("traceparent".into(), "00-x".into())]), "go")
        .await
        .unwrap();
    assert!([SEND, GET].iter().all(|call| mock.seen(call)[0].headers["traceparent"] == "00-x"));
}
