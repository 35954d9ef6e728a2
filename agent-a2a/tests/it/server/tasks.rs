use agent_a2a::protocol::{Content, ErrorCode, Message, Reply, TaskQuery, TaskState};
use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, ModelResponse, ToolCall};

use super::*;
use crate::support::assert_says;

async fn begin(agent: &RemoteAgent, text: &str) -> String {
    agent.submit(text).await.unwrap().task().unwrap().id.clone()
}

#[tokio::test]
async fn answers_come_as_text_data_files_or_a_bare_message() {
    let agent = connect(puppet()).await;
    assert_eq!(agent.send("stream").await.unwrap().text(), "one twö three 🙂");
    assert_eq!(agent.send("flood").await.unwrap().text(), "x".repeat(1000));
    assert_eq!(agent.send("data").await.unwrap().sections(), [[Part::data(json!({"count": 42}))]]);
    assert!(matches!(
        agent.send("parts").await.unwrap().sections()[..],
        [[Part { content: Content::Bytes(_), .. }, _, _]]
    ));
    for reply in [agent.send("message hello").await, agent.submit("message hello").await] {
        assert!(
            matches!(reply.unwrap(), Reply::Message(message) if message.text() == "hello" && message.context_id.is_some())
        );
    }
    let asking = Message::from("id");
    assert_eq!(agent.send(asking.clone()).await.unwrap().text(), asking.message_id);
    let mixed = Message::new([
        Part::text("a"),
        Part::text("b"),
        Part::data(json!([1])),
        Part::bytes(*b"c", "text/plain").named("c.txt"),
    ]);
    assert_eq!(agent.send(mixed).await.unwrap().text(), "a\nb\n\n[1]\n\n[file c.txt]\nc");
}

#[tokio::test]
async fn what_an_assistant_says_before_a_tool_call_is_not_its_answer() {
    let aside = agent_core::Message::assistant("Let me ask.").with_calls([ToolCall::new(
        "1",
        "puppet",
        r#"{"task": "private"}"#,
    )]);
    let model = ScriptedModel::new().respond(ModelResponse::new(aside)).say("Done.");
    let desk = Assistant::builder("desk")
        .prompt("Help.")
        .model(model)
        .delegate(Puppet(Profile::new("puppet", "")));
    let url = start(Server::new(desk.build().unwrap())).await;
    let events =
        results(post(&url, "SendStreamingMessage", message("Go.")).send().await.unwrap()).await;
    assert!(!json!(events).to_string().contains("private"));
    let task = call(&url, "GetTask", json!({"id": events[0]["task"]["id"]})).await;
    assert_eq!(
        task["result"]["artifacts"],
        json!([{"artifactId": "answer", "parts": [{"text": "Done."}]}])
    );
}

#[tokio::test]
async fn a_failure_tells_the_caller_nothing_private_and_a_rejection_its_reason() {
    let agent = connect(puppet()).await;
    for word in ["fail", "panic"] {
        let reply = agent.send(word).await.unwrap();
        assert_eq!(reply.state(), TaskState::Failed);
        assert!(!format!("{reply:?}").contains("private"));
    }
    let reply = agent.send("reject").await.unwrap();
    assert_eq!((reply.state(), &*reply.text()), (TaskState::Rejected, "Not my job."));
}

#[tokio::test]
async fn a_waiting_task_holds_up_no_other_in_its_conversation() {
    let agent = connect(puppet()).await;
    let asked = agent.send("ask").await.unwrap();
    let mut aside = Message::from("aside").after(&asked);
    aside.task_id = None;
    assert_eq!(agent.send(aside).await.unwrap().text(), "aside");

    let answer = || agent.send(Message::from("blue").after(&asked));
    let (first, second) = tokio::join!(answer(), answer());
    assert!(first.is_ok() != second.is_ok());
    let answered = first.or(second).unwrap();
    assert_eq!(answered.text(), "answer: blue");
    assert_eq!(
        agent.send(Message::from("recall").after(&answered)).await.unwrap().text(),
        "ask|Which colour?|aside|aside|ask|answer: blue|recall"
    );

    let history = agent.get_task(&asked.task().unwrap().id).await.unwrap().history;
    assert_eq!(
        history.iter().map(Message::text).collect::<Vec<_>>(),
        ["ask", "Which colour?", "blue"]
    );
}

#[tokio::test]
async fn a_question_can_be_answered_with_a_file() {
    let agent = connect(puppet()).await;
    let paused = agent.run(agent_core::Identity::local(), "ask-file").await.unwrap();
    let photo = agent_core::Media::from_bytes("image/png", [1, 2, 3]);
    let answer = agent_core::Message::user([photo.clone().into()]);
    let done =
        agent.run(agent_core::Identity::local(), answer).history(paused.history).await.unwrap();
    assert_eq!(done.output().unwrap().media, [photo]);
}

#[tokio::test]
async fn subscribers_get_the_same_events_through_a_pause_to_the_end() {
    let url = start(puppet()).await;
    let id = call(&url, "SendMessage", message("ask")).await["result"]["task"]["id"].take();
    let subscribe = async || post(&url, "SubscribeToTask", json!({"id": id})).send().await.unwrap();
    let (first, second, leaves) = (subscribe().await, subscribe().await, subscribe().await);
    drop(leaves);
    let mut answer = message("blue");
    answer["message"]["taskId"] = id.clone();
    call(&url, "SendMessage", answer).await;

    let events = results(first).await;
    assert_eq!(events, results(second).await);
    assert_eq!(events[0]["task"]["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    assert_eq!(events.last().unwrap()["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
    assert_says(subscribe().await.text().await.unwrap(), &["-32004"]);
}

#[tokio::test]
async fn running_tasks_are_bounded_and_cancelling_frees_a_place() {
    let agent = connect(limited(json!({"max_running_tasks": 1}))).await;
    let asked = agent.send("ask").await.unwrap();
    let slow = begin(&agent, "slow").await;
    let answer = || agent.send(Message::from("blue").after(&asked));
    assert_says(answer().await.unwrap_err(), &["Try again"]);
    // The refusal says that nothing was done, so a run may send its message again.
    let refused = agent.run(agent_core::Identity::local(), "hello").await.unwrap_err();

    let watching = agent.subscribe(&slow).await.unwrap();
    assert_eq!(agent.cancel_task(&slow).await.unwrap().status.state, TaskState::Canceled);
    assert_eq!(watching.finish().await.unwrap().state(), TaskState::Canceled);
    assert_eq!(
        agent.cancel_task(&slow).await.unwrap_err().code(),
        Some(ErrorCode::TASK_NOT_CANCELABLE)
    );
    assert_eq!(answer().await.unwrap().text(), "answer: blue");
    let again = agent.retry(agent_core::Identity::local()).history(refused.history);
    assert_eq!(again.await.unwrap().text(), "hello");
}

#[tokio::test]
async fn lists_are_filtered_and_paged_newest_first() {
    let agent = connect(puppet()).await;
    for text in ["1", "2", "ask", "4", "5"] {
        agent.send(text).await.unwrap();
    }
    let (mut query, mut listed) = (TaskQuery::default().page_size(2), Vec::new());
    for _ in 0..3 {
        let page = agent.list_tasks(&query).await.unwrap();
        assert_eq!(page.total_size, 5);
        query = query.page_token(page.next_page_token);
        listed.extend(page.tasks);
    }
    assert_eq!(
        listed.iter().map(|task| task.history[0].text()).collect::<Vec<_>>(),
        ["5", "4", "ask", "2", "1"]
    );
    assert!(query.page_token.is_none() && listed.iter().all(|task| task.artifacts.is_empty()));

    let query = query
        .status(TaskState::Completed)
        .status_timestamp_after(listed[3].status.timestamp.clone().unwrap())
        .include_artifacts(true)
        .history_length(0);
    let page = agent.list_tasks(&query).await.unwrap();
    assert!(
        page.total_size == 3
            && page.tasks[0].history.is_empty()
            && !page.tasks[0].artifacts.is_empty()
    );
}

#[tokio::test]
async fn a_page_of_large_tasks_ends_early_and_the_next_has_the_rest() {
    let url = start(limited(json!({"max_body_bytes": 8000}))).await;
    call(&url, "SendMessage", message("small")).await;
    for _ in 0..3 {
        call(&url, "SendMessage", message(&"x".repeat(6000))).await;
    }
    let first = call(&url, "ListTasks", json!({})).await["result"].take();
    assert_eq!(first["tasks"].as_array().unwrap().len(), 3);
    let next = call(&url, "ListTasks", json!({"pageToken": first["nextPageToken"]})).await;
    assert_eq!(next["result"]["tasks"][0]["history"][0]["parts"][0]["text"], "small");
}

#[tokio::test]
async fn stopping_without_a_store_cancels_open_tasks_and_closes_their_streams() {
    let listening = limited(json!({"shutdown_grace_secs": 0.1})).bind(0).await.unwrap();
    let (url, (stop, stopped)) = (listening.url(), tokio::sync::oneshot::channel());
    let serving = tokio::spawn(listening.serve_until(async { stopped.await.unwrap() }));
    let stream = post(&url, "SendStreamingMessage", message("slow")).send().await.unwrap();
    stop.send(()).unwrap();
    assert_eq!(
        results(stream).await.last().unwrap()["statusUpdate"]["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    serving.await.unwrap().unwrap();
}

#[tokio::test]
async fn what_was_said_before_a_question_does_not_pass_for_the_answer() {
    let agent = connect(puppet()).await;
    let asked = agent.send("muse").await.unwrap();
    assert_eq!(asked.task().unwrap().artifacts[0].text(), "Let me ask.");
    let done = agent.send(Message::from("yes").after(&asked)).await.unwrap();
    assert_eq!(done.task().unwrap().artifacts[0].text(), "");
}

#[tokio::test]
async fn a_panic_in_the_application_leaves_no_task_running() {
    let agent = connect(puppet().prepare(|_| panic!("on purpose"))).await;
    agent.send("hello").await.unwrap_err();
    assert_eq!(agent.list_tasks(&TaskQuery::default()).await.unwrap().total_size, 0);
}

#[tokio::test]
async fn a_link_of_no_stated_type_reaches_the_agent_as_text() {
    let link = "https://files.example.invalid/a.png";
    let photo = agent_core::Media::from_url(agent_core::MediaKind::Image, link);
    let agent = connect(puppet()).await;
    let run = agent.run(agent_core::Identity::local(), agent_core::Message::user([photo.into()]));
    assert_says(run.await.unwrap().text(), &[link]);
}

#[tokio::test]
async fn data_that_would_take_too_much_memory_is_refused() {
    let agent = connect(puppet()).await;
    let data = |values| Message::new([Part::data(json!(vec![0; values]))]);
    assert_says(agent.send(data(100_001)).await.unwrap_err(), &["JSON values"]);

    let commas_in_text = format!("id \"{}", ",".repeat(100_001));
    assert_eq!(agent.send(commas_in_text).await.unwrap().state(), TaskState::Completed);
}

#[tokio::test]
async fn no_caller_can_supply_a_result_and_no_dead_question_catches_a_later_message() {
    let agent = connect(puppet()).await;
    assert_says(agent.send("job").await.unwrap().text(), &["a result from the application"]);

    let asked = agent.send("flaky").await.unwrap();
    let failed = agent.send(Message::from("yes").after(&asked)).await.unwrap();
    assert_eq!(failed.state(), TaskState::Failed);
    assert_eq!(agent.send(Message::from("hello").after(&failed)).await.unwrap().text(), "hello");
}

#[tokio::test]
async fn a_text_file_is_read_as_people_save_it_or_refused_with_the_cause() {
    let agent = connect(puppet()).await;
    let utf16: Vec<u8> = "\u{feff}né,1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&[u8], _); 5] = [
        ("né,1".as_bytes(), "text/csv"),
        ("né,1".as_bytes(), "Text/Markdown; variant=GFM"),
        ("\u{feff}né,1".as_bytes(), "text/csv"),
        (&utf16, "text/tab-separated-values"),
        (b"n\xe9,1", "text/csv; charset=windows-1252"),
    ];
    let send = |bytes: &[u8], media_type: &str| {
        agent.send(Message::new([Part::bytes(bytes, media_type).named("a")]))
    };
    for (bytes, media_type) in files {
        assert_eq!(send(bytes, media_type).await.unwrap().text(), "[file a]\nné,1");
    }
    for bytes in [&b"n\xe9,1"[..], b"a\0,\0b\0"] {
        assert_says(send(bytes, "text/csv").await.unwrap_err(), &["not UTF-8", "charset"]);
    }
}

#[tokio::test]
async fn a_task_of_ten_thousand_records_takes_no_further_answer() {
    let agent = connect(puppet()).await;
    for (steps, state) in [(100, TaskState::Completed), (10_000, TaskState::Rejected)] {
        let asked = agent.send(format!("toil {steps}")).await.unwrap();
        assert_eq!(asked.state(), TaskState::InputRequired);
        let answered = agent.send(Message::from("yes").after(&asked)).await.unwrap();
        assert_eq!(answered.state(), state, "{}", answered.text());
    }
}
