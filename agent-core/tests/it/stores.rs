//! Conversations in a `ThreadStore`.

use std::time::Duration;

use agent_core::*;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn a_thread_continues_only_for_the_same_tenant_user_and_root() {
    let store = Store::default();
    let model = (0..7).fold(script(), |model, _| model.say("Yes."));
    let root = assistant("root", &model).build().unwrap();
    let child = assistant("child", &model).parent(root.clone()).build().unwrap();
    let stranger = assistant("stranger", &model).build().unwrap();
    let runs = [
        (root.run(ana(), "1"), 2),
        (child.run(ana(), "2"), 4),
        (stranger.run(ana(), "3"), 2),
        (root.run(Caller::new("acme", "bo").thread("t"), "4"), 2),
        (root.run(Caller::from(Identity::for_tenant("acme")).thread("t"), "5"), 2),
        (root.run(Caller::new("acme", "ana"), "6"), 2),
        (root.run(ana(), "7"), 6),
    ];
    for (run, length) in runs {
        assert_eq!(run.store(store.clone()).await.unwrap().history.len(), length);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn approving_many_times_runs_the_call_once() {
    let (store, refunds) = (Store::default(), Counter::default());
    let model = script().call("refund", json!({})).say("Done.");
    let agent =
        assistant("a", &model).tool(refunds.tool("refund").require_approval()).build().unwrap();
    let approval =
        agent.run(ana(), "Go.").store(store.clone()).await.unwrap().pending()[0].approve();

    let click = || agent.resume(ana(), [approval.clone()]).store(store.clone()).into_future();
    let mut completed = 0;
    for click in (0..16).map(|_| tokio::spawn(click())).collect::<Vec<_>>() {
        match click.await.unwrap() {
            Ok(_) => completed += 1,
            Err(failed) => assert!(failed.error.is_conflict(), "{failed}"),
        }
    }
    assert!(matches!(click().await.unwrap_err().error, Error::NotPending));
    assert_eq!((completed, refunds.get()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_long_run_keeps_its_thread_and_a_crashed_one_loses_it_but_not_its_results() {
    let store = Store::default();
    let naps = [1, 100, 2].map(|secs| ("sleep", json!({"secs": secs})));
    let agent = assistant("a", &script().calls(naps).say("Back.")).tool(sleeper()).build().unwrap();
    let running = tokio::spawn(agent.run(ana(), "Go.").store(store.clone()).into_future());
    sleep(Duration::from_secs(90)).await;
    assert!(matches!(
        agent.run(ana(), "Me too.").store(store.clone()).await.unwrap_err().error,
        Error::Busy
    ));

    let disk = store.after_crash().await;
    running.abort();
    assert!(matches!(
        agent.run(ana(), "Hello?").store(disk.clone()).await.unwrap_err().error,
        Error::Busy
    ));
    sleep(Duration::from_secs(31)).await;
    let history = agent.run(ana(), "Hello?").store(disk).await.unwrap().history;
    assert!(
        matches!(&results(&history)[..], [one, lost, two] if one == "1" && lost.contains("interrupted") && two == "2")
    );
    assert_valid(&history);
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_is_not_pending_again_after_a_crash() {
    let store = Store::default();
    let agent = assistant("a", &script().call("sleep", json!({"secs": 100})))
        .tool(sleeper().require_approval())
        .build()
        .unwrap();
    let approval =
        agent.run(ana(), "Go.").store(store.clone()).await.unwrap().pending()[0].approve();
    let running =
        tokio::spawn(agent.resume(ana(), [approval.clone()]).store(store.clone()).into_future());
    sleep(Duration::from_secs(1)).await;
    let disk = store.after_crash().await;
    running.abort();
    sleep(Duration::from_secs(31)).await;
    assert!(matches!(
        agent.resume(ana(), [approval]).store(disk).await.unwrap_err().error,
        Error::NotPending
    ));
}

#[tokio::test]
async fn a_store_that_fails_stops_the_run_before_the_next_effect_and_says_why() {
    let (store, emails) = (Store::default(), Counter::default());
    let doomed = store.clone();
    let fill = tool("fill", "", move |_: Nothing| {
        doomed.break_down();
        async { Ok(()) }
    });
    let model = script().call("fill", json!({})).call("email", json!({}));
    let agent = assistant("a", &model).tool(fill).tool(emails.tool("email")).build().unwrap();
    let failed = agent.run(ana(), "Go.").store(store).await.unwrap_err();
    assert_eq!(
        (&*failed.to_string(), emails.get()),
        ("the conversation store failed: the disk is full", 0)
    );
    assert_eq!(results(&failed.history)[0], "Done.");
}

#[tokio::test]
async fn the_log_holds_exactly_the_history() {
    let store = Store::default();
    let child = assistant("child", &script().say("Answer.")).build().unwrap();
    let model = script().calls([("refund", json!({})), ("child", json!({"task": "Look."}))]);
    let agent = assistant("a", &model)
        .delegate(child)
        .tool(Counter::default().tool("refund").require_approval())
        .build()
        .unwrap();
    let outcome = agent.run(ana(), "Go.").store(store.clone()).await.unwrap();
    let key = agent.thread_key(Identity::new("acme", "ana"), "t").unwrap();
    assert_eq!(store.history(&key).await.unwrap(), outcome.history);

    let both = agent.run(ana(), "Go.").store(store).history(outcome.history).await.unwrap_err();
    assert!(both.to_string().contains("not both"));
}

#[tokio::test]
async fn starting_a_stream_reports_a_conflict_before_any_event() {
    let (store, agent) = (Store::default(), assistant("a", &script().hang()).build().unwrap());
    let mut holder = agent.run(ana(), "Go.").store(store.clone()).start().await.unwrap();
    assert!(
        agent.run(ana(), "Me too.").store(store).start().await.unwrap_err().error.is_conflict()
    );
    assert_eq!(holder.next().await.unwrap().kind, EventKind::Started);
    assert_eq!(
        agent.resume(ana(), [Decision::approve("1")]).start().await.unwrap_err().error.code(),
        "invalid"
    );
}

#[tokio::test]
async fn a_stored_pause_cannot_be_resumed_behind_the_stores_back() {
    let refunds = Counter::default();
    let agent = assistant("a", &script().call("refund", json!({})))
        .tool(refunds.tool("refund").require_approval())
        .build()
        .unwrap();
    let agent =
        Registry::builder().agent(agent).store(Store::default()).build().unwrap().get("a").unwrap();
    let paused = agent.run(ana(), "Go.").await.unwrap();
    let failed = agent
        .resume(ana(), [paused.pending()[0].approve()])
        .history(paused.history)
        .await
        .unwrap_err();
    assert!(failed.to_string().contains("kept in a store") && refunds.get() == 0);
}

#[tokio::test(start_paused = true)]
async fn a_run_stops_when_it_cannot_renew_its_lease() {
    let (store, emails) = (Store::default(), Counter::default());
    let model = script().call("sleep", json!({"secs": 60})).call("email", json!({}));
    let child =
        assistant("child", &model).tool(sleeper()).tool(emails.tool("email")).build().unwrap();
    let running = tokio::spawn(
        Pipeline::builder("p")
            .step(child)
            .build()
            .unwrap()
            .run(ana(), "Go.")
            .store(store.clone())
            .into_future(),
    );
    sleep(Duration::from_secs(1)).await;
    store.break_down();
    let start = tokio::time::Instant::now();
    assert!(matches!(running.await.unwrap().unwrap_err().error, Error::Store(_)));
    assert!(emails.get() == 0 && start.elapsed() < Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_handoff_is_remembered_when_the_run_is_dropped() {
    let store = Store::default();
    let billing = assistant("billing", &script().hang().say("Billing here.")).build().unwrap();
    let desk = assistant("desk", &script().call("transfer_to_billing", json!({})))
        .handoff(billing)
        .build()
        .unwrap();
    tokio::time::timeout(Duration::from_secs(1), desk.run(ana(), "Go.").store(store.clone()))
        .await
        .unwrap_err();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(desk.run(ana(), "Hello?").store(store).await.unwrap().text(), "Billing here.");
}

#[tokio::test]
async fn a_log_in_a_newer_format_is_refused_and_left_alone() {
    let (store, lease) = (Store::default(), store::Lease::new("newer", Duration::ZERO));
    let key = ThreadKey::new(Identity::new("acme", "ana"), "a", "t");
    let mut batch = store::Batch::default();
    let body = r#"{"format": 3, "record": "anything"}"#.to_owned();
    batch.rows.push(store::Row { seq: 1, body, ..Default::default() });
    store.claim(&key, &lease).await.unwrap();
    store.append(&key, &lease, &batch).await.unwrap();

    let agent = assistant("a", &script()).build().unwrap();
    let failed = agent.run(ana(), "Go.").store(store.clone()).await.unwrap_err();
    assert!(failed.to_string().contains("format version 3"));
    assert_eq!(
        store.read(&key, store::Rows::After { seq: 0, limit: 9 }).await.unwrap(),
        batch.rows
    );
}
