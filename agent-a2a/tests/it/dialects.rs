//! How the agents of other frameworks really answer.

use std::time::Duration;

use agent_a2a::protocol::Message;
use agent_core::{Identity, Subagent};
use serde_json::{Value, json};

use crate::support::*;

/// What a direct call and a run both make of this answer.
async fn text_of(answer: Answer) -> String {
    let mock = Mock::start().await;
    mock.on(STREAM, [answer]);
    let agent = mock.agent().await;
    let text = agent.send("go").await.unwrap().text();
    assert_eq!(agent.run(Identity::local(), "go").await.unwrap().text(), text);
    text
}

fn said(id: &str, text: &str) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": text}]})
}

fn piece(text: &str) -> Value {
    let mut update = status("WORKING", text);
    update["statusUpdate"]["status"]["message"] = said("m", text);
    update
}

fn interrupt(question: &str) -> Value {
    let parts = json!([{"kind": "data", "data": {"id": "4f", "value": question}}]);
    json!({"artifactId": question, "name": "Interrupt", "parts": parts})
}

#[tokio::test]
async fn a_question_in_an_artifact_is_asked_once_and_is_no_part_of_the_result() {
    let mut asking = task("INPUT_REQUIRED", "");
    asking["artifacts"] = json!([interrupt("Which colour?")]);
    assert_eq!(text_of(events([json!({"task": asking})])).await, "Which colour?");

    let mock = Mock::start().await;
    let next = json!({"artifactUpdate": {"taskId": "t1", "artifact": interrupt("Which size?")}});
    let asks_again = events([status("WORKING", ""), next, status("INPUT_REQUIRED", "")]);
    mock.on(STREAM, [events([json!({"task": asking})]), asks_again, completes("done")]);
    mock.on(GET, [result(asking)]);
    let (agent, mut history) = (mock.agent().await, agent_core::History::default());
    for expected in ["Which colour?", "Which size?", "done"] {
        let outcome = agent.run(Identity::local(), "go").history(history).await.unwrap();
        assert_eq!(outcome.text(), expected);
        history = outcome.history;
    }
}

#[tokio::test]
async fn a_status_stands_beside_its_artifact_unless_it_repeats_it() {
    let done = |text| {
        let mut update = status("COMPLETED", "");
        update["statusUpdate"]["status"]["message"] = said("m", text);
        update
    };
    let letter = |end| events([status("WORKING", "Writing."), chunk("Dear Ann.", false), end]);
    assert_eq!(
        text_of(letter(status("INPUT_REQUIRED", "Send it?"))).await,
        "Dear Ann.\n\nSend it?"
    );
    assert_eq!(text_of(letter(done("Not sent."))).await, "Dear Ann.\n\nNot sent.");
    assert_eq!(text_of(letter(done("Dear Ann.\n"))).await, "Dear Ann.");
    assert_eq!(text_of(letter(status("COMPLETED", ""))).await, "Dear Ann.");
}

#[tokio::test]
async fn a_models_thoughts_are_no_part_of_its_answer() {
    let parts = json!([{"text": "Hmm.", "metadata": {"adk_thought": true}}, {"text": "Nine."}]);
    let (mut in_artifact, mut in_status) = (snapshot("COMPLETED", "x"), status("COMPLETED", "x"));
    in_artifact["task"]["artifacts"][0]["parts"] = parts.clone();
    in_status["statusUpdate"]["status"]["message"]["parts"] = parts.clone();
    for event in [in_artifact, in_status, json!({"message": {"parts": parts}})] {
        assert_eq!(text_of(events([event])).await, "Nine.");
    }
}

#[tokio::test]
async fn an_answer_in_pieces_is_whole_however_they_come() {
    const SENTENCE: &str = "The depot opens at nine.";
    let growing = ["The depot ", "The depot opens at ", SENTENCE];
    for pieces in [["The depot ", "opens at ", "nine."], growing] {
        let messages = pieces.map(|text| json!({"message": said(text, text)}));
        let done = [status("COMPLETED", "")];
        assert_eq!(
            text_of(events(pieces.map(piece).into_iter().chain(done.clone()))).await,
            SENTENCE
        );
        assert_eq!(text_of(events(messages.clone())).await, SENTENCE);
        let in_task = [snapshot("WORKING", "")].into_iter().chain(messages).chain(done);
        assert_eq!(text_of(events(in_task)).await, SENTENCE);

        let with_last = |count: usize| {
            let mut task = task("COMPLETED", "");
            task["history"] = pieces[3 - count..].iter().map(|text| said("m", text)).collect();
            result(task)
        };
        let polled = Mock::with_card(json!({"capabilities": {}})).await;
        polled.on(SEND, [result(snapshot("WORKING", ""))]).on(GET, [1, 2, 3].map(with_last));
        assert_eq!(polled.agent().await.send("go").await.unwrap().text(), SENTENCE);
    }
    // Pieces with metadata of their own stay apart, and one that begins as the first did repeats nothing.
    let numbered =
        ["The ", "depot? ", "The depot."].into_iter().enumerate().map(|(index, text)| {
            let mut message = said("m", text);
            message["parts"][0]["metadata"] = json!({"index": index});
            json!({"message": message})
        });
    assert_eq!(text_of(events(numbered)).await, "The depot? The depot.");
    let notes =
        [status("WORKING", "Looking."), status("WORKING", "Nine."), status("COMPLETED", "")];
    assert_eq!(text_of(events(notes)).await, "Nine.");
    let before_task = [json!({"message": said("m", "Nine.")}), snapshot("COMPLETED", "")];
    assert_eq!(text_of(events(before_task)).await, "Nine.");

    let mock = Mock::start().await;
    mock.on(
        STREAM,
        [Answer::Stream(vec![event(json!({"message": said("m", "The depot ")})), Piece::Cut])],
    );
    assert_says(mock.agent().await.send("go").await.unwrap_err(), &["broke"]);
}

#[tokio::test]
async fn a_credential_in_two_pieces_of_a_message_is_masked() {
    let mock = Mock::start().await;
    let pieces = ["s3cr3t", "-token"];
    let in_statuses = events(pieces.map(piece).into_iter().chain([status("COMPLETED", "")]));
    let agent =
        approved(agent_a2a::RemoteAgent::builder("remote", &mock.url).bearer("s3cr3t-token")).await;
    for answer in [in_statuses, events(pieces.map(|text| json!({"message": said("m", text)})))] {
        mock.on(STREAM, [answer]);
        assert_eq!(agent.send("go").await.unwrap().text(), "[redacted]");
        let store = agent_core::store::InMemoryThreads::new();
        agent.run(Identity::local(), "go").store(store.clone()).await.unwrap();
        let stored =
            agent_core::Threads::new(store.clone()).export(&store.keys()[0]).await.unwrap();
        assert!(!format!("{stored:?}").contains("s3cr3t-token"));
    }
}

#[tokio::test]
async fn an_event_without_a_kind_is_known_by_its_fields() {
    assert_eq!(text_of(result(task("COMPLETED", "done"))).await, "done");
    assert_eq!(text_of(result(said("m", "done"))).await, "done");
    let bare = [
        chunk("done", false)["artifactUpdate"].take(),
        status("COMPLETED", "")["statusUpdate"].take(),
    ];
    assert_eq!(text_of(events(bare)).await, "done");
}

#[tokio::test]
async fn a_card_that_names_no_version_is_told_the_output_modes() {
    let mock = Mock::bare().await;
    let card = json!({"name": "Old", "url": mock.url, "defaultOutputModes": ["text"]});
    mock.on(CARD, [document(&card)]).on("message/send", [result(said("m", "hello"))]);
    mock.agent().await.send("go").await.unwrap();
    assert_eq!(
        mock.seen("message/send")[0].params["configuration"]["acceptedOutputModes"],
        json!(["text"])
    );
}

#[tokio::test]
async fn a_slow_direct_reply_has_the_tasks_time_limit() {
    let reply = json!({"message": said("m", "late")});
    let wait = Duration::from_millis(600);
    let late_event = Answer::Stream(vec![Piece::Wait(wait), event(reply.clone())]);
    for answer in [late_event, Answer::Late(wait, Box::new(result(reply)))] {
        let mock = Mock::start().await;
        mock.on(STREAM, [answer]);
        let client = client(json!({}));
        approved(client.agent("remote", &mock.url).anonymous()).await;
        let with = |settings| {
            let limited = crate::support::client(settings).with_store(client.store().clone());
            limited.agent("remote", &mock.url).anonymous().build().unwrap()
        };
        let patient = with(json!({"request_timeout_secs": 0.2}));
        assert_eq!(patient.send(Message::from("go")).await.unwrap().text(), "late");
        assert_eq!(patient.run(Identity::local(), "go").await.unwrap().text(), "late");
        let error = with(json!({"task_timeout_secs": 0.2})).send("go").await.unwrap_err();
        assert_says(error, &["task_timeout_secs"]);
    }
}
