//! Following, cancelling and adding to a turn that another process is running.

use std::time::Duration;

use agent_core::log::Entry;
use agent_core::middleware::{ModelCall, NextModel};
use agent_core::store::ThreadStatus;
use agent_core::testing::ScriptedModel;
use agent_core::*;
use futures_util::TryStreamExt;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

fn napper(model: ScriptedModel) -> Assistant {
    assistant("a", &model).tool(sleeper()).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_run_is_followed_from_where_its_stream_broke_off() {
    let (store, agent) =
        (Store::default(), napper(script().call("sleep", json!({"secs": 9})).say("Rested.")));
    let mut stream = agent.run(ana(), "Go.").store(store.clone()).stream();
    let seq = loop {
        if let Event { kind: EventKind::ToolCall { .. }, seq, .. } = stream.next().await.unwrap() {
            break seq.unwrap();
        }
    };
    tokio::spawn(stream.finish());

    let records: Vec<_> = Threads::new(store).follow(&key("a"), seq).try_collect().await.unwrap();
    let said = records.iter().filter_map(|record| match &record.entry {
        Entry::Message { message, .. } => Some(message.text()),
        _ => None,
    });
    assert!(said.eq(["9", "Rested."]));
    assert!(matches!(records.last().unwrap().entry, Entry::Completed { .. }));
}

#[tokio::test(start_paused = true)]
async fn another_process_cancels_a_run_and_a_cancel_for_a_dead_one_spares_the_next() {
    let (store, agent) =
        (Store::default(), napper(script().call("sleep", json!({"secs": 99})).say("Hello.")));
    let running = tokio::spawn(agent.run(ana(), "Go.").store(store.clone()).into_future());
    sleep(Duration::from_secs(1)).await;
    let disk = store.after_crash().await;

    for store in [&store, &disk] {
        assert!(Threads::new(store.clone()).cancel(&key("a")).await.unwrap());
    }
    let failed =
        tokio::time::timeout(Duration::from_secs(1), running).await.unwrap().unwrap().unwrap_err();
    assert!(matches!(failed.error, Error::Cancelled));
    assert_valid(&failed.history);
    assert_eq!(
        Threads::new(store).info(&key("a")).await.unwrap().unwrap().status(),
        ThreadStatus::Idle
    );

    sleep(Duration::from_secs(31)).await;
    assert_eq!(agent.run(ana(), "Hi.").store(disk).await.unwrap().text(), "Hello.");
}

#[tokio::test(start_paused = true)]
async fn a_message_left_for_a_running_turn_is_read_at_its_next_step_or_gets_a_turn() {
    let (store, model) = (
        Store::default(),
        script().call("sleep", json!({"secs": 2})).say("In blue.").say("Welcome."),
    );
    let agent = napper(model.clone());
    let enqueue = |text| agent.run(ana(), text).store(store.clone()).enqueue();
    assert!(matches!(enqueue("Early.").await, Err(Error::NotRunning)));

    store.state().write_delay = Duration::from_secs(1);
    let running = tokio::spawn(agent.run(ana(), "Paint it.").store(store.clone()).into_future());
    sleep(Duration::from_secs(3)).await;
    assert!(matches!(
        agent.run(ana(), "Me too.").store(store.clone()).await.unwrap_err().error,
        Error::Busy
    ));
    enqueue("Make it blue.").await.unwrap();
    while model.requests().len() < 2 {
        sleep(Duration::from_millis(10)).await;
    }
    // The model has answered, and the write that would free the thread is on its way.
    enqueue("Thanks.").await.unwrap();

    let outcome = running.await.unwrap().unwrap();
    assert_eq!(
        texts(&outcome.history[2..]),
        ["2", "Make it blue.", "In blue.", "Thanks.", "Welcome."]
    );
    assert_eq!(store.history(&key("a")).await.unwrap(), outcome.history);
}

struct Slow(u64);

#[async_trait]
impl Middleware for Slow {
    async fn model(
        &self,
        call: ModelCall<'_>,
        _: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        sleep(ms(self.0)).await;
        next.run(call).await
    }
}

#[tokio::test(start_paused = true)]
async fn an_enqueued_message_is_answered_whenever_it_comes() {
    let mut faults = Vec::new();
    for takes in (205..500).step_by(50) {
        let store = Store::default();
        store.state().write_delay = ms(100);
        let agent = assistant("a", &script().say("A1").say("A2")).build().unwrap();
        let run =
            agent.run(ana(), "Q1").store(store.clone()).lease(ms(900)).middleware(Slow(takes));
        let run = tokio::spawn(run.into_future());
        sleep(ms(200)).await;
        agent.run(ana(), "Q2").store(store.clone()).enqueue().await.unwrap();
        let result = run.await.unwrap().map(drop).map_err(|it| error_chain(&it));
        let stored = texts(&store.history(&key("a")).await.unwrap());
        if result.is_err() || stored != ["Q1", "A1", "Q2", "A2"] {
            faults.push((takes, result, stored));
        }
    }
    assert!(faults.is_empty(), "{faults:?}");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_running_agent_would_never_answer_is_refused() {
    let echo = custom("a", |turn| {
        Box::pin(async move {
            sleep(ms(300)).await;
            Ok(format!("Did {}", turn.request().text()).into())
        })
    });
    let store = Store::default();
    let second = || echo.run(ana(), "Q2").store(store.clone());
    let first = tokio::spawn(echo.run(ana(), "Q1").store(store.clone()).into_future());
    sleep(ms(50)).await;
    assert!(matches!(second().enqueue().await, Err(Error::Busy)));

    assert_eq!(first.await.unwrap().unwrap().text(), "Did Q1");
    assert!(matches!(second().enqueue().await, Err(Error::NotRunning)));
    second().await.unwrap();
    assert_eq!(texts(&store.history(&key("a")).await.unwrap()), ["Q1", "Did Q1", "Q2", "Did Q2"]);
}

#[tokio::test(start_paused = true)]
async fn an_own_agent_of_the_assistant_kind_answers_an_enqueued_message() {
    let model = script().say("A1").say("A2");
    let agent = own_loop(&model, Toolbox::default(), false).of_kind(AgentKind::Assistant);
    let store = Store::default();
    let run = agent.run(ana(), "Q1").store(store.clone()).middleware(Slow(300));
    let run = tokio::spawn(run.into_future());
    sleep(ms(50)).await;
    agent.run(ana(), "Q2").store(store.clone()).enqueue().await.unwrap();
    assert_eq!(texts(&run.await.unwrap().unwrap().history), ["Q1", "A1", "Q2", "A2"]);
}

#[tokio::test(start_paused = true)]
async fn messages_that_a_handoff_overtook_each_get_a_turn() {
    let echo = custom("echo", |turn| {
        Box::pin(async move { Ok(format!("Did {}", turn.request().text()).into()) })
    });
    let model = script().call("transfer_to_echo", json!({}));
    let (agent, store) = (assistant("a", &model).handoff(echo).build().unwrap(), Store::default());
    let run = agent.run(ana(), "Q1").store(store.clone()).middleware(Slow(300));
    let run = tokio::spawn(run.into_future());
    sleep(ms(50)).await;
    for late in ["Q2", "Q3"] {
        agent.run(ana(), late).store(store.clone()).enqueue().await.unwrap();
    }
    run.await.unwrap().unwrap();
    let stored = texts(&store.history(&key("a")).await.unwrap());
    assert_eq!(stored[3..], ["Did Q1", "Q2", "Did Q2", "Q3", "Did Q3"]);
}
