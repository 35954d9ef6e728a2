//! Streams, polling, and what is done when a connection misbehaves.

use std::time::Duration;

use agent_a2a::Error;
use agent_a2a::protocol::{ErrorCode, Message, TaskState, Update};
use serde_json::{Value, json};

use crate::support::*;

async fn answer_to(stream: Answer) -> String {
    let mock = Mock::start().await;
    mock.on(STREAM, [stream]);
    let reply = mock.agent().await.send("go").await.unwrap();
    assert_eq!(mock.calls(), [STREAM]);
    assert_eq!(reply.state(), TaskState::Completed);
    reply.text()
}

fn pings(count: usize) -> impl Iterator<Item = Piece> {
    (0..count).flat_map(|_| [Piece::Wait(Duration::from_millis(200)), raw(": ping\n\n")])
}

fn is_too_large(error: &Error) -> bool {
    match error {
        Error::Interrupted { source, .. } => is_too_large(source),
        other => matches!(other, Error::TooLarge { setting: "max_result_bytes", .. }),
    }
}

#[tokio::test]
async fn an_error_in_place_of_a_stream_is_that_error() {
    let mock = Mock::start().await;
    let as_event =
        Answer::Stream(vec![raw(format!("event: error\ndata: {}\n\n", rpc_error(-32005)))]);
    mock.on(
        STREAM,
        [document(&rpc_error(-32004)), as_event, http(500, &rpc_error(-32603).to_string())],
    );
    let agent = mock.agent().await;
    for code in [
        ErrorCode::UNSUPPORTED_OPERATION,
        ErrorCode::CONTENT_TYPE_NOT_SUPPORTED,
        ErrorCode::INTERNAL_ERROR,
    ] {
        assert_eq!(agent.send("go").await.unwrap_err().code(), Some(code));
    }
    mock.on(GET, [result(task("WORKING", "")), document(&rpc_error(-32001))]);
    mock.on(SUBSCRIBE, [document(&rpc_error(-32001))]);
    let error = agent.subscribe("t1").await.unwrap().finish().await.unwrap_err();
    assert_eq!((error.code(), error.task_id()), (Some(ErrorCode::TASK_NOT_FOUND), Some("t1")));
}

#[tokio::test]
async fn a_refused_message_keeps_its_http_status_and_is_not_sent_again() {
    let mock = Mock::start().await;
    let agent = mock.agent().await;
    for status in [413, 429, 503] {
        mock.on(STREAM, [http(status, "<html>No.</html>")]);
        let error = agent.send("go").await.unwrap_err();
        assert!(
            matches!(&error, Error::Http(error) if error.status().unwrap() == status),
            "{error}"
        );
    }
    assert_eq!(mock.calls().len(), 3);
}

#[tokio::test]
async fn keep_alives_hold_a_stream_open_but_not_past_the_deadline() {
    let mock = Mock::start().await;
    let stream = |count| {
        let pieces = [event(snapshot("WORKING", ""))].into_iter().chain(pings(count));
        Answer::Stream(pieces.chain([event(snapshot("COMPLETED", "late"))]).collect())
    };
    mock.on(STREAM, [stream(7), stream(100)]);
    assert_eq!(
        mock.agent_with(json!({"request_timeout_secs": 1})).await.send("go").await.unwrap().text(),
        "late"
    );
    let error =
        mock.agent_with(json!({"task_timeout_secs": 1})).await.send("go").await.unwrap_err();
    assert_says(error, &["t1", "no result after 1s"]);
    assert_eq!(mock.calls(), [STREAM, STREAM]);
}

#[tokio::test]
async fn every_line_ending_works_a_byte_at_a_time() {
    for ending in ["\n", "\r\n", "\r"] {
        let event =
            format!("data: {}{ending}{ending}", json!({"result": snapshot("COMPLETED", "twö 🙂")}));
        let bytes = event
            .bytes()
            .flat_map(|byte| [Piece::Bytes(vec![byte]), Piece::Wait(Duration::from_micros(1))]);
        assert_eq!(answer_to(Answer::Stream(bytes.collect())).await, "twö 🙂");
    }
}

#[tokio::test]
async fn an_endless_event_is_a_size_error() {
    let mock = Mock::start().await;
    for endless in ["xxxxxxxx", "x\ndata: x"] {
        mock.on(STREAM, [Answer::Stream(vec![raw("data: "), Piece::Forever(endless)])]);
        assert!(is_too_large(&mock.agent().await.send("go").await.unwrap_err()));
    }
}

#[tokio::test]
async fn the_limit_counts_the_whole_result_and_not_its_framing() {
    let mock = Mock::start().await;
    let agent = mock.agent_with(json!({"max_result_bytes": 1000})).await;
    let chunks =
        |count| events((0..count).map(|_| chunk("é", true)).chain([status("COMPLETED", "")]));
    mock.on(STREAM, [chunks(490), chunks(501), result(snapshot("COMPLETED", &"x".repeat(1001)))]);
    assert_eq!(agent.send("go").await.unwrap().text(), "é".repeat(490));
    assert!(is_too_large(&agent.send("go").await.unwrap_err()));
    assert!(is_too_large(&agent.send("go").await.unwrap_err()));

    let direct = json!({"message": {"role": "ROLE_AGENT", "parts": [{"text": "x".repeat(1001)}]}});
    mock.on(STREAM, [events([direct])]).on(GET, [result(task("COMPLETED", &"x".repeat(1001)))]);
    assert!(is_too_large(&agent.send("go").await.unwrap_err()));
    assert!(is_too_large(&agent.get_task("t1").await.unwrap_err()));

    let rewrites = (0..10).map(|_| chunk(&"x".repeat(900), false));
    mock.on(STREAM, [events(rewrites.chain([status("COMPLETED", "")]))]);
    assert_eq!(agent.send("go").await.unwrap().text().len(), 900);
}

#[tokio::test]
async fn a_dropped_stream_is_resumed_from_a_snapshot() {
    for end in [raw(""), Piece::Cut, Piece::Wait(Duration::from_secs(60))] {
        let mock = Mock::start().await;
        let mut so_far = snapshot("WORKING", "");
        so_far["task"]["artifacts"] = task("COMPLETED", "one two ")["artifacts"].clone();
        mock.on(
            STREAM,
            [Answer::Stream(vec![
                event(snapshot("WORKING", "")),
                event(chunk("one ", false)),
                end,
            ])],
        );
        mock.on(SUBSCRIBE, [events([so_far, chunk("three", true), status("COMPLETED", "")])]);
        let agent = mock.agent_with(json!({"request_timeout_secs": 1})).await;
        assert_eq!(agent.send("go").await.unwrap().text(), "one two three");
        assert_eq!(mock.calls(), [STREAM, SUBSCRIBE]);
    }
}

#[tokio::test]
async fn chunks_missed_between_streams_are_fetched() {
    let mock = Mock::start().await;
    mock.on(STREAM, [events([snapshot("WORKING", ""), chunk("one ", false)])]);
    mock.on(SUBSCRIBE, [events([chunk("three", true), status("COMPLETED", "")])]);
    mock.on(GET, [result(task("COMPLETED", "one two three"))]);
    assert_eq!(mock.agent().await.send("go").await.unwrap().text(), "one two three");
}

#[tokio::test]
async fn a_task_that_ended_before_the_reconnect_is_fetched() {
    for code in [-32004, -32602] {
        let mock = Mock::start().await;
        mock.on(STREAM, [events([snapshot("WORKING", "")])])
            .on(SUBSCRIBE, [document(&rpc_error(code))]);
        mock.on(GET, [http(503, "busy"), result(task("COMPLETED", "done"))]);
        assert_eq!(mock.agent().await.send("go").await.unwrap().text(), "done");
        assert_eq!(mock.calls(), [STREAM, SUBSCRIBE, GET, GET]);
    }
}

#[tokio::test]
async fn not_found_is_believed_only_when_reading_the_task_agrees() {
    let mock = Mock::start().await;
    mock.on(STREAM, [events([snapshot("WORKING", "")])]);
    mock.on(SUBSCRIBE, [Answer::Stream(vec![raw(format!("data: {}\n\n", rpc_error(-32001)))])]);
    mock.on(GET, [result(task("INPUT_REQUIRED", "Which?"))]);
    let reply = mock.agent().await.send("go").await.unwrap();
    assert_eq!((reply.state(), &*reply.text()), (TaskState::InputRequired, "Which?"));
}

#[tokio::test]
async fn a_stream_that_cannot_be_resumed_is_an_error_with_the_task_id() {
    let gives_up = async |subscription, get| {
        let mock = Mock::start().await;
        mock.on(STREAM, [events([snapshot("SUBMITTED", ""), status("WORKING", "")])]);
        mock.on(SUBSCRIBE, [subscription]).on(GET, [get]);
        let error =
            mock.agent_with(json!({"request_timeout_secs": 1})).await.send("go").await.unwrap_err();
        assert_eq!(error.task_id(), Some("t1"), "{error}");
        assert_eq!(mock.seen(STREAM).len(), 1);
    };
    let working = || result(task("WORKING", ""));
    tokio::join!(
        gives_up(events([]), http(404, "")),
        gives_up(events([snapshot("WORKING", "")]), working()),
        gives_up(Answer::Stream(pings(1000).collect()), working()),
    );

    let mock = Mock::start().await;
    mock.on(STREAM, [events([])]);
    assert_says(
        mock.agent().await.send("go").await.unwrap_err(),
        &["ended before it named a task"],
    );
    assert_eq!(mock.calls(), [STREAM]);
}

#[tokio::test]
async fn a_quiet_task_behind_a_proxy_that_cuts_streams_is_followed_to_its_end() {
    let mock = Mock::start().await;
    let held = || {
        Answer::Stream(
            [event(snapshot("WORKING", ""))]
                .into_iter()
                .chain(pings(6))
                .chain([Piece::Cut])
                .collect(),
        )
    };
    mock.on(STREAM, [held()])
        .on(SUBSCRIBE, [held(), held(), held(), completes("done")])
        .on(GET, [result(task("WORKING", ""))]);
    assert_eq!(
        mock.agent_with(json!({"request_timeout_secs": 1})).await.send("go").await.unwrap().text(),
        "done"
    );
}

#[tokio::test]
async fn without_streaming_a_task_is_polled_past_the_request_timeout() {
    let mock = Mock::with_card(json!({"capabilities": {}})).await;
    let polls = (0..9).map(|_| result(task("THINKING_HARD", "")));
    mock.on(SEND, [result(snapshot("SUBMITTED", ""))])
        .on(GET, polls.chain([result(task("COMPLETED", "done"))]));
    let agent = mock.agent_with(json!({"request_timeout_secs": 1})).await;
    assert_eq!(agent.send("go").await.unwrap().text(), "done");
    let [sent] = &mock.seen(SEND)[..] else { panic!("{:?}", mock.calls()) };
    assert_eq!(sent.params["configuration"]["returnImmediately"], true);
}

#[tokio::test]
async fn an_answer_carries_both_ids_and_the_next_request_only_the_context() {
    let mock = Mock::start().await;
    let mut asked = task("INPUT_REQUIRED", "Which?");
    asked["artifacts"] = task("COMPLETED", "Draft: ")["artifacts"].clone();
    let repeated_then_done =
        events([json!({"task": asked}), chunk("blue", true), status("COMPLETED", "")]);
    mock.on(
        STREAM,
        [events([status("INPUT_REQUIRED", "Which?")]), repeated_then_done, completes("next")],
    );
    mock.on(GET, [result(asked)]);

    let agent = mock.agent().await;
    let question = agent.send("ask").await.unwrap();
    let done = agent.send(Message::from("blue").after(&question)).await.unwrap();
    assert_eq!(done.text(), "Draft: blue");
    agent.send(Message::from("more").after(&done)).await.unwrap();

    let ids = |seen: &Seen| {
        json!([seen.params["message"]["taskId"], seen.params["message"]["contextId"]])
    };
    let sent: Value = mock.seen(STREAM).iter().map(ids).collect();
    assert_eq!(sent, json!([[null, null], ["t1", "c1"], [null, "c1"]]));
}

#[tokio::test]
async fn a_polled_task_that_still_shows_the_old_question_is_not_asking_again() {
    let mock = Mock::with_card(json!({"capabilities": {}})).await;
    let asking = |question| result(task("INPUT_REQUIRED", question));
    mock.on(SEND, [result(snapshot("INPUT_REQUIRED", "Which?"))])
        .on(GET, [asking("Which?"), asking("Which?"), asking("How many?")]);
    let agent = mock.agent().await;
    let question = agent.send("ask").await.unwrap();
    assert_eq!(
        agent.send(Message::from("blue").after(&question)).await.unwrap().text(),
        "How many?"
    );
}

#[tokio::test]
async fn chunks_add_up_whatever_the_first_one_says() {
    let done = || status("COMPLETED", "");
    assert_eq!(answer_to(events([chunk("a", true), chunk("b", true), done()])).await, "ab");
    assert_eq!(
        answer_to(events([chunk("a", false), chunk("b", false), chunk("c", true), done()])).await,
        "bc"
    );
    assert_eq!(answer_to(events([chunk("a", false), snapshot("COMPLETED", "")])).await, "a");
}

#[tokio::test]
async fn an_answer_is_found_outside_artifacts_too() {
    assert_eq!(answer_to(events([status("WORKING", "42"), status("COMPLETED", "")])).await, "42");
    let mut in_history = snapshot("COMPLETED", "");
    in_history["task"]["history"] = json!([{"role": "ROLE_AGENT", "parts": [{"text": "42"}]}]);
    assert_eq!(answer_to(result(in_history)).await, "42");
}

#[tokio::test]
async fn unknown_events_states_fields_and_nulls_do_no_harm() {
    let odd = json!({"task": {"id": "t1", "contextId": null, "generation": 3, "artifacts": null, "status": {"state": "NEW"}}});
    let stream = events([
        odd,
        json!({"heartbeat": {}}),
        json!({"kind": "novel"}),
        chunk("ok", false),
        status("COMPLETED", ""),
    ]);
    assert_eq!(answer_to(stream).await, "ok");
}

#[tokio::test]
async fn updates_are_a_stream_that_can_be_spawned() {
    use futures_util::TryStreamExt;
    let mock = Mock::start().await;
    mock.on(STREAM, [completes("done")]);
    let updates = mock.agent().await.stream("go").await.unwrap().into_stream();
    let updates: Vec<_> = tokio::spawn(updates.try_collect()).await.unwrap().unwrap();
    assert!(matches!(updates[..], [Update::Task(_), Update::Artifact(_), Update::Status(_)]));
}

#[tokio::test]
async fn damaged_events_never_panic_or_pass_for_a_result() {
    let mock = Mock::start().await;
    let agent = mock.agent().await;
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..200 {
        let mut stream = [snapshot("WORKING", "busy"), chunk("a", false), chunk("b", true)];
        mutate(&mut stream[random.usize(..3)], &mut random);
        mock.on(
            STREAM,
            [Answer::Stream(
                stream
                    .map(event)
                    .into_iter()
                    .chain([raw(format!("data: {}\n\n", rpc_error(-32603)))])
                    .collect(),
            )],
        );
        let error = agent.send("go").await.unwrap_err().to_string();
        assert!(!error.contains('\u{1b}'), "{error:?}");
    }
}

#[tokio::test]
async fn the_end_of_another_task_is_not_the_end_of_ours() {
    let other =
        |event: Value| serde_json::from_str(&event.to_string().replace("t1", "t2")).unwrap();
    let stream = events([
        snapshot("WORKING", ""),
        chunk("ours", false),
        other(chunk("theirs", true)),
        other(status("COMPLETED", "")),
        other(snapshot("COMPLETED", "theirs")),
        chunk(", whole", true),
        status("COMPLETED", ""),
    ]);
    assert_eq!(answer_to(stream).await, "ours, whole");
}

#[tokio::test]
async fn a_keep_alive_may_be_an_event() {
    let ping = || raw("event: ping\ndata: 2027-01-02 09:00:00\n\n");
    let stream = vec![ping(), event(chunk("ok", false)), ping(), event(status("COMPLETED", ""))];
    assert_eq!(answer_to(Answer::Stream(stream)).await, "ok");
}

#[tokio::test]
async fn every_error_after_a_task_has_begun_names_it() {
    let mock = Mock::start().await;
    let agent = mock.agent_with(json!({"max_result_bytes": 100})).await;
    mock.on(STREAM, [events([status("INPUT_REQUIRED", "Which?")]), http(502, "")])
        .on(SEND, [http(502, ""), result(snapshot("COMPLETED", &"x".repeat(101)))])
        .on(GET, [result(task("INPUT_REQUIRED", "Which?"))]);
    let answer = Message::from("blue").after(&agent.send("ask").await.unwrap());
    for failed in
        [agent.send(answer.clone()).await, agent.submit(answer).await, agent.submit("go").await]
    {
        assert_eq!(failed.unwrap_err().task_id(), Some("t1"));
    }
}
