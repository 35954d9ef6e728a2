//! A remote agent in the run tree.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_a2a::protocol::TaskState;
use agent_a2a::{Client, RemoteAgent, Store};
use agent_core::middleware::OutputGuardrail;
use agent_core::testing::ScriptedModel;
use agent_core::{
    Assistant, Budget, Caller, CancellationToken, Error, EventKind, History, Identity, Media,
    Message, Part, Refusal, Subagent,
};
use serde_json::{Value, json};

use crate::support::*;

fn parent(model: &ScriptedModel, remote: RemoteAgent, answers: bool) -> Assistant {
    Assistant::builder("parent")
        .prompt("Help.")
        .model(model.clone())
        .delegate(remote)
        .answers_delegates(answers)
        .build()
        .unwrap()
}

async fn asking() -> Mock {
    let mock = Mock::start().await;
    mock.on(
        STREAM,
        [events([snapshot("INPUT_REQUIRED", "Which colour?")]), completes("painted blue")],
    );
    mock.on(GET, [result(task("INPUT_REQUIRED", "Which colour?"))]);
    mock
}

async fn working() -> Mock {
    let mock = Mock::start().await;
    mock.on(
        STREAM,
        [Answer::Stream(vec![
            event(snapshot("WORKING", "")),
            Piece::Wait(Duration::from_secs(60)),
        ])],
    );
    mock.on(CANCEL, [result(task("CANCELED", ""))]);
    mock
}

fn sent(mock: &Mock, field: &str) -> Value {
    mock.seen(STREAM).iter().map(|seen| seen.params["message"][field].clone()).collect()
}

/// The text and the progress notes of a run.
async fn watched(agent: &RemoteAgent) -> (Vec<String>, Vec<String>) {
    let (mut texts, mut notes, mut run) =
        (Vec::new(), Vec::new(), agent.run(Identity::local(), "go").stream());
    while let Some(event) = run.next().await {
        match event.kind {
            EventKind::Text { text } => texts.push(text),
            EventKind::Progress { text } => notes.push(text),
            _ => {}
        }
    }
    (texts, notes)
}

#[tokio::test]
async fn a_remote_agent_gets_the_task_and_nothing_else() {
    let mock = Mock::start().await;
    mock.on(STREAM, [completes("deployed")]);
    let model = ScriptedModel::new().call("remote", json!({"task": "Deploy."})).say("Done.");
    let caller = Caller::new("private-tenant", "private-user")
        .thread("private-thread")
        .variable("v", "private")
        .secret("s", "private-key");
    let outcome =
        parent(&model, mock.agent().await, false).run(caller, "Something private.").await.unwrap();
    assert_eq!(outcome.history[2].text(), "deployed");
    assert_eq!(sent(&mock, "parts"), json!([[{"text": "Deploy."}]]));
    assert!(!format!("{:?}", mock.all_seen()).contains("private"));
}

#[tokio::test]
async fn files_and_data_pass_both_ways() {
    let mock = Mock::start().await;
    let mut done = snapshot("COMPLETED", "x");
    done["task"]["artifacts"][0]["parts"] = json!([{"text": "See:"}, {"raw": "AP/+", "mediaType": "image/png", "filename": "b.png"}, {"data": {"n": 1}}]);
    mock.on(STREAM, [events([done])]);
    let request =
        Message::user([Part::text("Look."), Media::from_bytes("image/png", [1, 2, 3]).into()]);
    let outcome = mock.agent().await.run(Identity::local(), request).await.unwrap();
    assert_eq!(
        sent(&mock, "parts"),
        json!([[{"text": "Look."}, {"raw": "AQID", "mediaType": "image/png"}]])
    );
    let output = outcome.output().unwrap();
    assert_eq!(output.text, "See:\n\n[file b.png, 3 bytes]\n\n{\"n\":1}");
    assert_eq!(
        (output.media[0].inline(), &output.data),
        (Some(("image/png", "AP/+")), &Some(json!({"n": 1})))
    );
}

#[tokio::test]
async fn chunks_and_states_become_events() {
    let mock = Mock::start().await;
    let agent = approved(RemoteAgent::builder("remote", &mock.url).bearer("s3cr3t-token")).await;
    let done = || status("COMPLETED", "");
    mock.on(
        STREAM,
        [events([
            snapshot("WORKING", ""),
            status("WORKING", "Half way."),
            chunk("a", false),
            chunk("b", true),
            chunk("abc", false),
            done(),
        ])],
    );
    assert_eq!(
        watched(&agent).await,
        (
            vec!["a".into(), "b".into(), "c".into()],
            vec!["working".into(), "working: Half way.".into()]
        )
    );

    mock.on(
        STREAM,
        [events([chunk("key s3cr3t", false), chunk("-token", true), chunk(" ends", true), done()])],
    );
    assert_eq!(watched(&agent).await.0.concat(), "key [redacted] ends");
    mock.on(STREAM, [events([snapshot("INPUT_REQUIRED", "Which?")])]);
    assert_eq!(watched(&agent).await.1, ["awaiting parent input: Which?"]);
}

#[tokio::test]
async fn the_top_caller_answers_a_question_from_another_process() {
    let (mock, folder) = (asking().await, tempfile::tempdir().unwrap());
    let builder = || {
        Client::default()
            .with_store(Store::folder(folder.path()))
            .agent("remote", &mock.url)
            .anonymous()
    };
    let model = ScriptedModel::new().call("remote", json!({"task": "Paint."}));
    let paused = parent(&model, approved(builder()).await, false)
        .run(Identity::local(), "Go.")
        .await
        .unwrap();
    assert_eq!(paused.text(), "Which colour?");
    let saved = serde_json::to_string(&paused.history).unwrap();

    let model = ScriptedModel::new().say("It is blue.");
    let history: History = serde_json::from_str(&saved).unwrap();
    let done = parent(&model, builder().build().unwrap(), false)
        .run(Identity::local(), "blue")
        .history(history)
        .await
        .unwrap();
    assert_eq!(done.history[2].text(), "painted blue");
    assert_eq!(sent(&mock, "parts"), json!([[{"text": "Paint."}], [{"text": "blue"}]]));
    assert_eq!(
        (sent(&mock, "taskId"), sent(&mock, "contextId")),
        (json!([null, "t1"]), json!([null, "c1"]))
    );

    let exchanges = Store::folder(folder.path()).exchanges(&Identity::local()).unwrap();
    assert_says(&exchanges[0], &["remote  completed", "task t1", "> blue", "< painted blue"]);
    assert_says(&exchanges[1], &["awaiting parent input", "> Paint.", "< Which colour?"]);
}

#[tokio::test]
async fn a_question_or_reason_that_a_guardrail_refuses_is_neither_shown_nor_kept() {
    for state in ["INPUT_REQUIRED", "FAILED"] {
        let (mock, store) = (Mock::start().await, Store::in_memory());
        mock.on(STREAM, [events([snapshot(state, "Which colour?")])]);
        mock.on(GET, [result(task(state, "Which colour?"))]);
        let client = Client::default().with_store(store.clone());
        let agent = approved(client.agent("remote", &mock.url).anonymous()).await;
        let guardrail = OutputGuardrail::new(async |text, _| {
            if text.contains("colour") {
                Err(Refusal::new("off_topic", "No."))?
            }
            Ok(())
        });
        let mut events = agent.run(Identity::local(), "Paint.").middleware(guardrail).stream();
        while let Some(event) = events.next().await {
            assert!(!format!("{event:?}").contains("Which colour?"), "{event:?}");
        }
        let failed = events.finish().await.unwrap_err();
        assert!(matches!(failed.error, Error::Blocked(_)), "{failed:?}");
        assert!(!serde_json::to_string(&failed.history).unwrap().contains("Which colour?"));
        assert_eq!(store.exchanges(&Identity::local()).unwrap()[0].received, "");
    }
}

#[tokio::test]
async fn a_parents_model_answers_a_question() {
    let mock = asking().await;
    let model = ScriptedModel::new()
        .call("remote", json!({"task": "Paint."}))
        .say("Which colour shall I say?");
    let parent = parent(&model, mock.agent().await, true);
    let history = parent.run(Identity::local(), "Go.").await.unwrap().history;
    let heard = history[2].text().into_owned();
    assert_says(&heard, &["Which colour?"]);

    let answer = json!({"question_id": heard.rsplit(' ').next(), "answer": "blue"});
    let model = ScriptedModel::new().call("remote", answer).say("Done.");
    let outcome =
        parent.run(Identity::local(), "Blue.").history(history).model(model).await.unwrap();
    assert_eq!(outcome.history[6].text(), "painted blue");
    assert_eq!(sent(&mock, "taskId"), json!([null, "t1"]));
}

#[tokio::test]
async fn a_remote_context_belongs_to_one_conversation_of_one_user() {
    let mock = Mock::start().await;
    mock.on(
        STREAM,
        [
            completes("a"),
            completes("b"),
            completes("c"),
            completes("d"),
            document(&rpc_error(-32602)),
            completes("e"),
        ],
    );
    let agent = mock.agent().await;
    let ann = || Caller::new("acme", "ann").thread("one");
    let history = agent.run(ann(), "first").await.unwrap().history;
    agent.run(ann(), "same thread").history(history.clone()).await.unwrap();
    agent.run(ann().thread("two"), "other thread").await.unwrap();
    agent
        .run(Caller::new("acme", "bob").thread("one"), "other user")
        .history(history.clone())
        .await
        .unwrap();
    let refused = agent.run(ann(), "expired").history(history).await.unwrap_err();
    agent.run(ann(), "afresh").history(refused.history).await.unwrap();
    assert_eq!(sent(&mock, "contextId"), json!([null, "c1", null, null, "c1", null]));
}

#[tokio::test]
async fn a_task_without_a_result_fails_the_turn_with_its_reason() {
    let mock = Mock::start().await;
    let agent = mock.agent().await;
    for (state, shown) in [
        ("FAILED", "failed"),
        ("REJECTED", "rejected"),
        ("AUTH_REQUIRED", "awaiting authorisation"),
    ] {
        mock.on(STREAM, [events([chunk("partial", false), status(state, "Because.")])]);
        assert_says(
            agent.run(Identity::local(), "go").await.unwrap_err(),
            &["t1", shown, "Because."],
        );
    }
}

/// Cancels a run once its remote task is under way.
async fn run_and_cancel(agent: &agent_a2a::RemoteAgent) {
    let stop = CancellationToken::new();
    let run = agent.run(Identity::local(), "go").cancel_on(&stop).on_event(move |event| {
        if matches!(event.kind, EventKind::Progress { .. }) {
            stop.cancel();
        }
    });
    assert!(matches!(run.await.unwrap_err().error, Error::Cancelled));
}

#[tokio::test]
async fn cancelling_or_running_out_of_time_cancels_the_remote_task() {
    let (mock, client) = (working().await, Client::default());
    let agent = approved(client.agent("remote", &mock.url).anonymous()).await;
    run_and_cancel(&agent).await;
    let late =
        agent.run(Identity::local(), "go").budget(Budget::default().time(Duration::from_secs(1)));
    assert!(matches!(late.await.unwrap_err().error, Error::Budget(_)));

    assert_eq!(mock.calls(), [STREAM, CANCEL, STREAM, CANCEL]);
    assert_eq!(mock.seen(CANCEL)[0].params["id"], "t1");
    let states: Vec<_> = client
        .store()
        .exchanges(&Identity::local())
        .unwrap()
        .iter()
        .map(|exchange| exchange.state)
        .collect();
    assert_eq!(states, [TaskState::Canceled; 2]);
}

#[tokio::test]
async fn a_cancelled_run_retries_and_waits_to_cancel_its_task_but_not_for_ever() {
    let check = async |answers: Vec<Answer>, tries, state| {
        let (mock, client) = (working().await, Client::default());
        mock.on(CANCEL, answers);
        let agent = approved(client.agent("remote", &mock.url).anonymous()).await;
        run_and_cancel(&agent).await;
        let exchange = client.store().exchanges(&Identity::local()).unwrap().remove(0);
        assert_eq!((mock.seen(CANCEL).len(), exchange.state), (tries, state));
        assert_eq!(exchange.error.unwrap(), "the run stopped");
    };
    let canceled = || result(task("CANCELED", ""));
    let after = |seconds| Answer::Late(Duration::from_secs(seconds), Box::new(canceled()));
    tokio::join!(
        check(vec![http(503, ""), http(429, ""), canceled()], 3, TaskState::Canceled),
        check(vec![after(3)], 1, TaskState::Canceled),
        check(vec![after(60)], 1, TaskState::Working),
        check(vec![http(503, "")], 4, TaskState::Working),
        check(vec![http(403, "")], 1, TaskState::Working),
    );
}

#[tokio::test]
async fn dropping_the_run_or_giving_up_on_its_result_cancels_the_remote_task() {
    let mock = working().await;
    let agent = mock.agent_with(json!({"max_result_bytes": 100})).await;
    let begun = Arc::new(Mutex::new(false));
    let seen = Arc::clone(&begun);
    let run = agent.run(Identity::local(), "go").on_event(move |event| {
        *seen.lock().unwrap() |= matches!(event.kind, EventKind::Progress { .. })
    });
    let running = tokio::spawn(run.into_future());
    eventually(|| *begun.lock().unwrap()).await;
    running.abort();
    eventually(|| mock.seen(CANCEL).len() == 1).await;

    mock.on(STREAM, [events([snapshot("WORKING", ""), chunk(&"x".repeat(101), false)])]);
    let failed = agent.run(Identity::local(), "go").await.unwrap_err();
    assert_says(agent_core::error_chain(&failed), &["max_result_bytes"]);
    assert_eq!(mock.seen(CANCEL).len(), 2);
}

#[tokio::test]
async fn exchanges_are_bounded_and_are_listed_and_erased_by_user() {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    mock.on(STREAM, [completes("done\u{1b}[2J")]);
    for store in [Store::in_memory(), Store::folder(folder.path())] {
        let agent = approved(
            Client::default().with_store(store.clone()).agent("remote", &mock.url).anonymous(),
        )
        .await;
        let (ann, others) = (
            Identity::new("acme", "../ann"),
            [Identity::new("other", "../ann"), Identity::for_tenant("acme")],
        );
        for number in 0..205 {
            agent.run(ann.clone(), number.to_string()).await.unwrap();
        }
        let kept = store.exchanges(&ann).unwrap();
        assert_eq!((kept.len(), &*kept[0].sent, &*kept[199].sent), (200, "204", "5"));
        assert!(!kept[0].to_string().contains('\u{1b}'));

        for other in &others {
            agent
                .run(
                    Caller::from(other.clone()).secret("s", "hunter2-hunter2"),
                    "hunter2-hunter2 é".repeat(999),
                )
                .await
                .unwrap();
        }
        assert!(store.erase_user(&ann).unwrap() >= 198);
        assert_eq!(store.exchanges(&ann).unwrap(), []);
        for other in &others {
            let [kept] = &store.exchanges(other).unwrap()[..] else { panic!() };
            assert!(kept.sent.len() < 4200 && !kept.sent.contains("hunter2"));
        }
    }
}

#[tokio::test]
async fn a_task_whose_answer_fails_is_canceled() {
    let mock = asking().await;
    let agent = mock.agent().await;
    let paused = agent.run(Identity::local(), "Paint.").await.unwrap();
    mock.on(STREAM, [document(&rpc_error(-32603))]).on(CANCEL, [result(task("CANCELED", ""))]);
    let failed = agent.run(Identity::local(), "blue").history(paused.history).await;
    assert_says(failed.unwrap_err(), &["t1", "-32603"]);
    assert_eq!(mock.calls(), [STREAM, GET, STREAM, CANCEL]);
}
