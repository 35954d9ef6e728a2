//! Listing and reading stored conversations.

use std::time::Duration;

use agent_core::log::Entry;
use agent_core::store::ThreadStatus;
use agent_core::*;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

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
