//! Rewinding, forking and deleting stored conversations.

use std::sync::{Arc, Mutex};

use agent_core::store::ThreadStatus;
use agent_core::testing::ScriptedModel;
use agent_core::*;
use jiff::Timestamp;
use serde_json::json;

use crate::support::*;

fn saying(replies: usize) -> ScriptedModel {
    (1..=replies).fold(script(), |model, number| model.say(format!("A{number}")))
}

async fn id_of(threads: &Threads, key: &ThreadKey, text: &str) -> u64 {
    let messages = threads.messages(key, None, 999).await.unwrap();
    messages.iter().rfind(|stored| stored.message.text() == text).unwrap().id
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
    let arguments = json!({"card": "4111-1111-1111-1111", "email": "SECRET@shop.example", "iban": "DE89370400440532013000", "order": "A-20250115-000123", "reason": "my SECRET reason"});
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

    let told = r#"child called refund({"card":"…","email":"…","iban":"…","order":"A-20250115-000123","reason":"…"}), which succeeded]"#;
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
