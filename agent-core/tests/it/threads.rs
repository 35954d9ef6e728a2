//! Listing, reading, following, forking and rewinding stored conversations.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::log::Entry;
use agent_core::middleware::{ModelCall, NextModel};
use agent_core::store::ThreadStatus;
use agent_core::testing::ScriptedModel;
use agent_core::*;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

fn saying(replies: usize) -> ScriptedModel {
    (1..=replies).fold(script(), |model, number| model.say(format!("A{number}")))
}

fn with_file(text: &str, bytes: &str) -> Message {
    Message::user([Part::text(text), Media::from_bytes("application/pdf", bytes).into()])
}

async fn id_of(threads: &Threads, key: &ThreadKey, text: &str) -> u64 {
    let messages = threads.messages(key, None, 999).await.unwrap();
    messages.iter().rfind(|stored| stored.message.text() == text).unwrap().id
}

async fn stored_text(store: &Store, key: &ThreadKey) -> String {
    let rows = store.read(key, store::Rows::After { seq: 0, limit: u32::MAX }).await.unwrap();
    rows.into_iter().map(|row| row.body).collect()
}

#[tokio::test(start_paused = true)]
async fn a_list_has_status_and_metadata_and_reads_no_message() {
    let (store, down) = (Store::default(), ModelError::new(ModelErrorKind::Server, "down"));
    let model = script().say("Hi.").call("refund", json!({})).fail(down).hang();
    let agent = assistant("a", &model)
        .tool(Counter::default().tool("refund").require_approval())
        .build()
        .unwrap();
    for name in ["idle", "paused", "failed", "running"] {
        tokio::spawn(
            agent
                .run(ana().thread(name), with_file("Read.", "pdf"))
                .store(store.clone())
                .into_future(),
        );
        sleep(Duration::from_millis(10)).await;
    }
    let (threads, identity) = (Threads::new(store.clone()), key("a").identity);
    threads
        .set_metadata(&ThreadKey::new(identity.clone(), "a", "idle"), &json!({"title": "Hello"}))
        .await
        .unwrap();

    store.state().rows_read = 0;
    let mut all = threads.list(&identity, "a", None, 3).await.unwrap();
    all.extend(threads.list(&identity, "a", all.last(), 3).await.unwrap());
    use ThreadStatus::*;
    assert!(all.iter().map(|it| it.status()).eq([Running, Interrupted, Paused, Idle]));
    assert_eq!((&all[3].metadata["title"], store.state().rows_read), (&json!("Hello"), 0));
    assert!(threads.interrupted(None, 9).await.unwrap().is_empty());
    assert!(threads.list(&Identity::new("acme", "bo"), "a", None, 9).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn pages_are_in_call_order_and_leave_files_in_the_store() {
    let naps = [2, 1].map(|secs| ("sleep", json!({"secs": secs})));
    let (store, model) = (Store::default(), script().calls(naps).say("A1").say("A2"));
    let agent = assistant("a", &model).tool(sleeper()).build().unwrap();
    for text in ["Q1", "Q2"] {
        agent.run(ana(), with_file(text, "the same pdf")).store(store.clone()).await.unwrap();
    }
    assert_eq!(last_seen(&model)[1], with_file("Q1", "the same pdf"));
    assert!(!stored_text(&store, &key("a")).await.contains("base64"));

    let threads = Threads::new(store.clone());
    store.state().attachments_read = 0;
    let late = threads.messages(&key("a"), None, 4).await.unwrap();
    let early = threads.messages(&key("a"), Some(late[0].position), 4).await.unwrap();
    let all: Vec<_> = early.iter().chain(&late).collect();
    assert!(all.iter().map(|it| it.message.text()).eq(["Q1", "", "2", "1", "A1", "Q2", "A2"]));
    assert!(all[0].at < all[6].at && store.state().attachments_read == 0);

    let [first, second] = [0, 5].map(|at| all[at].message.content.media().next().unwrap());
    assert_eq!(first, second);
    let file = threads.attachment(&key("a").identity, first).await.unwrap();
    assert_eq!(file, Media::from_bytes("application/pdf", "the same pdf"));
    let stranger = threads.attachment(&Identity::new("acme", "bo"), first).await;
    assert!(matches!(stranger, Err(ThreadError::NotFound)));
}

#[tokio::test]
async fn a_transcript_has_every_depth_and_usage_by_model() {
    let paid = |text| ModelResponse::new(Message::assistant(text)).with_usage(Usage::new(10, 1));
    let child = assistant("child", &script().call("email", json!({})).respond(paid("Sent.")))
        .tool(Counter::default().tool("email"));
    let model = script().call("child", task()).respond(paid("Done."));
    let store = Store::default();
    assistant("a", &model)
        .delegate(child.build().unwrap())
        .build()
        .unwrap()
        .run(ana(), "Go.")
        .store(store.clone())
        .await
        .unwrap();

    let transcript = Threads::new(store).transcript(&key("a")).await.unwrap();
    let [top, child] = &transcript.turns[..] else { panic!() };
    assert_eq!((&*child.agent, child.depth, child.parent), ("child", 1, Some(top.id)));
    let is_email =
        |it: &&log::Record| matches!(&it.entry, Entry::Call { tool, .. } if tool == "email");
    assert_eq!(transcript.records.iter().find(is_email).unwrap().turn, child.id);
    assert_eq!(transcript.usage["scripted"], Usage::new(20, 2));
}

/// Keeps the text of each turn with its time.
#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<(Timestamp, String)>>>);

#[async_trait]
impl Memory for Diary {
    async fn recall(&self, _: &ThreadKey, _: &str) -> Result<Recalled, BoxError> {
        Ok(Recalled::default())
    }
    async fn remember(&self, _: &ThreadKey, turn: FinishedTurn<'_>) -> Result<(), BoxError> {
        self.0.lock().unwrap().push((turn.at, turn.messages[0].text().into()));
        Ok(())
    }
    async fn forget(&self, _: &ThreadKey, since: Option<Timestamp>) -> Result<(), BoxError> {
        self.0.lock().unwrap().retain(|(at, _)| since.is_some_and(|since| *at < since));
        Ok(())
    }
}

#[tokio::test]
async fn a_memory_that_is_stored_just_after_its_conversation_was_deleted_goes_too() {
    struct Late(Diary, Threads);
    #[async_trait]
    impl Memory for Late {
        async fn recall(&self, key: &ThreadKey, query: &str) -> Result<Recalled, BoxError> {
            self.0.recall(key, query).await
        }
        async fn remember(&self, key: &ThreadKey, turn: FinishedTurn<'_>) -> Result<(), BoxError> {
            assert!(self.1.delete(key).await?);
            self.0.remember(key, turn).await
        }
        async fn forget(&self, key: &ThreadKey, since: Option<Timestamp>) -> Result<(), BoxError> {
            self.0.forget(key, since).await
        }
    }
    let (store, diary) = (Store::default(), Diary::default());
    let memory = Late(diary.clone(), Threads::new(store.clone()).memory(diary.clone()));
    let agent = assistant("a", &script().say("Noted.")).memory(memory).build().unwrap();
    let failed = agent.run(ana(), "My IBAN is DE02.").store(store).await.unwrap_err();
    assert!(error_chain(&failed).contains("erased"), "{failed}");
    assert_eq!(*diary.0.lock().unwrap(), []);
}

#[tokio::test]
async fn a_rewind_removes_text_everywhere_and_tells_the_model_what_stands() {
    let (store, diary, refunds) = (Store::default(), Diary::default(), Counter::default());
    let arguments = json!({"order": "A-7", "reason": "my SECRET reason"});
    let child = assistant(
        "child",
        &script().call("refund", arguments).call("look", json!({})).say("SECRET done"),
    )
    .tool(refunds.tool("refund"))
    .tool(refunds.tool("look").assume_read_only());
    let model = saying(1).call("child", json!({"task": "SECRET task"})).say("SECRET answer");
    let model =
        (0..9).fold(model, |model, _| model.say("Later.")).say("Edited.").say("Edited again.");
    let agent = assistant("a", &model)
        .delegate(child.build().unwrap())
        .memory(diary.clone())
        .build()
        .unwrap();
    let secret = with_file("SECRET question", "secret pdf");
    for message in ["Q1".into(), secret.clone()].into_iter().chain(vec!["More.".into(); 9]) {
        agent.run(ana(), message).store(store.clone()).await.unwrap();
    }
    let (threads, key) = (Threads::new(store.clone()).memory(diary.clone()), key("a"));
    let stored = threads.messages(&key, Some(3), 1).await.unwrap().remove(0);
    assert!(stored_text(&store, &key).await.contains("snapshot"));

    assert_eq!(threads.rewind(&key, stored.id).await.unwrap(), secret);
    assert!(!stored_text(&store, &key).await.contains("SECRET"));
    assert!(
        threads
            .attachment(&key.identity, stored.message.content.media().next().unwrap())
            .await
            .is_err()
    );
    assert!(diary.0.lock().unwrap().iter().map(|it| &it.1).eq(["Q1"]));
    assert!(matches!(threads.rewind(&key, stored.id).await, Err(ThreadError::NotFound)));

    let told = r#"child called refund({"order":"A-7","reason":"…"}), which succeeded]"#;
    agent.run(ana(), "Q2").store(store.clone()).await.unwrap();
    let seen = texts(&last_seen(&model));
    assert!(
        matches!(&seen[1..], [q1, _, notice, q2] if q1 == "Q1" && notice.ends_with(told) && q2 == "Q2"),
        "{seen:?}"
    );

    // An earlier rewind removes that notice, and not what it said.
    threads.rewind(&key, id_of(&threads, &key, "Q1").await).await.unwrap();
    agent.run(ana(), "Q0").store(store).await.unwrap();
    assert!(last_seen(&model)[1].text().ends_with(told));
}

#[tokio::test]
async fn a_reply_is_regenerated_without_its_tools_running_again() {
    let (store, emails) = (Store::default(), Counter::default());
    let model =
        script().call("email", json!({})).say("Sent.").say("It is sent.").say("I had sent it.");
    let agent = assistant("a", &model).tool(emails.tool("email")).build().unwrap();
    agent.run(ana(), "Go.").store(store.clone()).await.unwrap();
    let (threads, key) = (Threads::new(store.clone()), key("a"));

    threads.rewind(&key, id_of(&threads, &key, "Sent.").await).await.unwrap();
    assert_eq!(threads.info(&key).await.unwrap().unwrap().status(), ThreadStatus::Idle);
    let again = agent.retry(ana()).store(store.clone()).await.unwrap();
    assert_eq!(texts(&again.history), ["Go.", "", "email ran", "It is sent."]);

    threads.rewind(&key, id_of(&threads, &key, "email ran").await).await.unwrap();
    let history = agent.retry(ana()).store(store).await.unwrap().history;
    assert!(
        history.len() == 3 && history[1].text().contains("a called email") && emails.get() == 1
    );
}

#[tokio::test]
async fn a_rewind_takes_queued_messages_and_pending_approvals_with_it() {
    let (store, model) = (Store::default(), script().call("refund", json!({})).say("Done."));
    let agent = assistant("a", &model)
        .tool(Counter::default().tool("refund").require_approval())
        .build()
        .unwrap();
    let paused = agent.run(ana(), "Go.").store(store.clone()).await.unwrap();
    agent.run(ana(), "SECRET").store(store.clone()).await.unwrap();

    let copy = store.after_crash().await;
    let (threads, key) = (Threads::new(copy.clone()), key("a"));
    threads.rewind(&key, id_of(&threads, &key, "Go.").await).await.unwrap();
    assert!(
        copy.history(&key).await.unwrap().is_empty()
            && threads.pending(&key).await.unwrap().is_empty()
    );

    agent.resume(ana(), [paused.pending()[0].approve()]).store(store.clone()).await.unwrap();
    let threads = Threads::new(store.clone());
    threads.rewind(&key, id_of(&threads, &key, "SECRET").await).await.unwrap();
    assert!(!stored_text(&store, &key).await.contains("SECRET"));
    assert_eq!(results(&store.history(&key).await.unwrap()), ["refund ran"]);
}

#[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
struct Summary(String);

impl Note for Summary {
    const KEY: &'static str = "test.summary";
}

#[tokio::test]
async fn a_fork_keeps_the_speaker_variables_and_summaries_but_no_approval_and_outlives_its_source()
{
    let (store, refunds) = (Store::default(), Counter::default());
    let note = tool("note", "", |_: Nothing, context: Context| async move {
        context.notes().write_at(0, &Summary("A file.".into()));
        context.save_variable("order", 7.into());
        Ok(())
    });
    let model = script()
        .say("Billing here.")
        .call("refund", json!({}))
        .say("In the fork.")
        .say("In the other.");
    let billing = assistant("billing", &model)
        .prompt("Order #{order}")
        .tool(refunds.tool("refund").require_approval());
    let desk =
        assistant("a", &script().call("note", json!({})).call("transfer_to_billing", json!({})));
    let desk = desk.tool(note).handoff(billing.build().unwrap()).build().unwrap();
    desk.run(ana(), with_file("Q1", "pdf")).store(store.clone()).await.unwrap();
    desk.run(ana(), "Refund.").store(store.clone()).await.unwrap();

    let (threads, source) = (Threads::new(store.clone()), key("a"));
    let whole = threads.fork(&source, None, "whole").await.unwrap();
    let early = threads
        .fork(&source, Some(id_of(&threads, &source, "Billing here.").await), "early")
        .await
        .unwrap();
    assert!(matches!(threads.fork(&source, None, "early").await, Err(ThreadError::Invalid(_))));
    assert_eq!(threads.pending(&source).await.unwrap().len(), 1);
    threads.delete(&source).await.unwrap();

    for (fork, answer, length) in [(early, "In the fork.", 8), (whole, "In the other.", 11)] {
        let outcome =
            desk.run(ana().thread(fork.thread), "Next.").store(store.clone()).await.unwrap();
        assert_eq!((&*outcome.text(), outcome.history.len()), (answer, length));
        assert_eq!(outcome.history.notes().read_at(0), Some(Summary("A file.".into())));
        assert_eq!(last_seen(&model)[..2], [Message::system("Order 7"), with_file("Q1", "pdf")]);
        assert_valid(&outcome.history);
    }
    assert_eq!(refunds.get(), 0);
}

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

#[tokio::test]
async fn regenerating_does_not_reuse_an_approval_or_repeat_once_work() {
    let (paid, store) = (Counter::default(), Store::default());
    let counter = paid.clone();
    let agent = custom("a", move |turn| {
        let counter = counter.clone();
        Box::pin(async move {
            turn.context().approval("refund", &json!({"order": 7}))?;
            turn.push(Message::assistant("Refunding."));
            turn.context()
                .once("refund", async {
                    counter.bump();
                    Ok(())
                })
                .await?;
            Ok(Output::from("Done.").into())
        })
    });
    let paused = agent.run(ana(), "Go.").store(store.clone()).await.unwrap();
    agent.resume(ana(), [paused.pending()[0].approve()]).store(store.clone()).await.unwrap();
    Threads::new(store.clone())
        .rewind(&key("a"), id_of(&Threads::new(store.clone()), &key("a"), "Refunding.").await)
        .await
        .unwrap();
    assert_eq!(agent.retry(ana()).store(store).await.unwrap_err().error.code(), "invalid");
    assert_eq!(paid.get(), 1);
}

#[tokio::test]
async fn regenerating_a_proxy_does_not_call_again() {
    let (paid, store) = (Counter::default(), Store::default());
    let agent = Proxy::builder("a").tool(paid.tool("pay")).build().unwrap();
    agent.run(ana(), r#"{"tool":"pay"}"#).store(store.clone()).await.unwrap();
    Threads::new(store.clone())
        .rewind(&key("a"), id_of(&Threads::new(store.clone()), &key("a"), "").await)
        .await
        .unwrap();
    assert_eq!(agent.retry(ana()).store(store).await.unwrap_err().error.code(), "invalid");
    assert_eq!(paid.get(), 1);
}

#[tokio::test]
async fn a_pipelines_removed_reply_is_gone() {
    let step = assistant("writer", &script().say("PRIVATE")).build().unwrap();
    let (agent, store) = (Pipeline::builder("a").step(step).build().unwrap(), Store::default());
    agent.run(ana(), "Go.").store(store.clone()).await.unwrap();
    Threads::new(store.clone())
        .rewind(&key("a"), id_of(&Threads::new(store.clone()), &key("a"), "PRIVATE").await)
        .await
        .unwrap();
    assert_eq!(stored_text(&store, &key("a")).await.matches("PRIVATE").count(), 0);
}

#[tokio::test]
async fn a_rewind_of_an_upgraded_thread_says_what_stands() {
    let call = Message::assistant(Content::None).with_calls([ToolCall::new("c", "refund", "{}")]);
    let old =
        [Message::user("Go."), call, Message::tool_result("c", "ok"), Message::assistant("Done.")];
    let old = old.map(|it| (jiff::Timestamp::now(), json!({"message": it}).to_string()));
    let (mut batch, store) = (store::upgrade(old).unwrap(), Store::default());
    batch.release = true;
    let lease = store::Lease::new("upgrade", ms(1000));
    store.claim(&key("a"), &lease).await.unwrap();
    store.append(&key("a"), &lease, &batch).await.unwrap();
    Threads::new(store.clone())
        .rewind(&key("a"), id_of(&Threads::new(store.clone()), &key("a"), "Go.").await)
        .await
        .unwrap();
    let left = texts(&store.history(&key("a")).await.unwrap());
    assert!(left.concat().contains("refund"), "{left:?}");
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
async fn a_message_left_for_a_custom_agent_enters() {
    let agent = custom("a", |_| {
        Box::pin(async move {
            sleep(ms(300)).await;
            Ok(Output::from("Done.").into())
        })
    });
    let store = Store::default();
    let run = tokio::spawn(agent.run(ana(), "Q1").store(store.clone()).into_future());
    sleep(ms(50)).await;
    agent.run(ana(), "Q2").store(store.clone()).enqueue().await.unwrap();
    run.await.unwrap().unwrap();
    assert_eq!(texts(&store.history(&key("a")).await.unwrap()), ["Q1", "Done.", "Q2"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_rewind_leaves_the_thread_free() {
    let (agent, store) =
        (assistant("a", &script().say("A1").say("A2")).build().unwrap(), Store::default());
    store.state().write_delay = ms(5);
    agent.run(ana(), "Q1").store(store.clone()).await.unwrap();
    Threads::new(store.clone()).rewind(&key("a"), 999).await.unwrap_err();
    agent.run(ana(), "Q2").store(store).await.map_err(|it| it.error).unwrap();
}

#[tokio::test]
async fn a_rewound_fork_does_not_count_its_sources_usage() {
    let paid = |text| ModelResponse::new(Message::assistant(text)).with_usage(Usage::new(10, 1));
    let agent = assistant("a", &script().respond(paid("A1")).respond(paid("A2"))).build().unwrap();
    let store = Store::default();
    for text in ["Q1", "Q2"] {
        agent.run(ana(), text).store(store.clone()).await.unwrap();
    }
    let threads = Threads::new(store.clone());
    let fork = threads.fork(&key("a"), None, "f").await.unwrap();
    threads
        .rewind(&fork, id_of(&Threads::new(store.clone()), &key("a"), "Q2").await)
        .await
        .unwrap();
    let usage = threads.transcript(&fork).await.unwrap().usage;
    assert!(usage.is_empty(), "{usage:?}");
}
