use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agent_core::ModelErrorKind as Kind;
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::*;

fn failing(status: u16, error: serde_json::Value) -> ResponseTemplate {
    json_reply(status, json!({"error": error})).insert_header("retry-after-ms", "1")
}

#[tokio::test]
async fn each_failure_has_its_kind_its_cause_and_its_number_of_attempts() {
    let html = |status| ResponseTemplate::new(status).set_body_raw("<h1>Hi</h1>", "text/html");
    let cases = [
        (recorded("error-wrong-key.401.json"), Kind::Unauthorized, "HTTP 401: Invalid API Key", 1),
        (recorded("error-context-overflow.400.json"), Kind::ContextOverflow, "6021 tokens", 1),
        (
            failing(400, json!({"message": "prompt is too long: 9 > 8"})),
            Kind::ContextOverflow,
            "9 > 8",
            1,
        ),
        (failing(429, json!({"message": "Slow down"})), Kind::RateLimited, "Slow down", 2),
        (
            failing(429, json!({"message": "Pay", "code": "insufficient_quota"})),
            Kind::RateLimited,
            "Pay",
            1,
        ),
        (failing(529, json!({"message": "Overloaded"})), Kind::Server, "Overloaded", 2),
        (failing(409, json!("Locked")), Kind::Server, "Locked", 2),
        (
            failing(500, json!("Broken")).insert_header("x-should-retry", "false"),
            Kind::Server,
            "Broken",
            1,
        ),
        (
            json_reply(400, json!([{"error": {"message": "Listed"}}])),
            Kind::Rejected,
            "400: Listed",
            1,
        ),
        (
            json_reply(200, json!({"error": {"message": "Inside", "code": 400}})),
            Kind::Rejected,
            "Inside",
            1,
        ),
        (
            stream([
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
            ]),
            Kind::Server,
            "Busy",
            2,
        ),
        (
            failing(
                400,
                json!({"message": "Provider returned error", "metadata": {"raw": "No tools"}}),
            ),
            Kind::Rejected,
            "error: No tools",
            1,
        ),
        (failing(400, json!("unknown variant `image_url`")), Kind::Rejected, "`media = false`", 1),
        (failing(500, json!("image input is not supported")), Kind::Rejected, "`media = false`", 1),
        (
            failing(
                400,
                json!({"message": "Failed to call a function", "code": "tool_use_failed"}),
            )
            .insert_header("x-should-retry", "false"),
            Kind::BadReply,
            "Failed to call a function",
            2,
        ),
        (
            failing(400, json!({"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]})),
            Kind::Unauthorized,
            "check the API key",
            1,
        ),
        (failing(400, json!("Incorrect API key provided.")), Kind::Unauthorized, "API key", 1),
        (failing(402, json!("Insufficient Balance")), Kind::RateLimited, "Balance", 1),
        (failing(400, json!("Please use /v1/responses instead.")), Kind::Rejected, "set `api", 1),
        (html(404), Kind::Rejected, "usually ends in /v1", 1),
        (html(200), Kind::BadReply, "check `provider` and `base_url`", 1),
        (json_reply(200, json!({"choices": []})), Kind::BadReply, "it has no", 1),
        (raw_stream("data: {\"choices\n\n"), Kind::BadReply, "not JSON", 1),
    ];
    let checks = cases.into_iter().map(async |(reply, kind, cause, attempts)| {
        let server = Server::replying([reply]).await;
        for model in [server.openai(), server.responses(), server.anthropic()] {
            let error = hello().streamed(model.retries(1)).await.0.unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
            assert!(error.to_string().contains(cause), "{error}");
        }
        assert_eq!(server.requests().await.len(), 3 * attempts, "{cause}");
    });
    join_all(checks).await;
}

#[tokio::test]
async fn errors_show_no_key_and_no_control_characters() {
    let said = json!({"message": "\u{1b}[2Jkeys hunter/1 and hunter2 \u{202e}hunter3"});
    for reply in [failing(401, said.clone()), stream([json!({"error": said})])] {
        let server = Server::replying([reply]).await;
        let url = format!("{}?apiKey=hunter2", server.url());
        let model = server.openai().base_url(url).api_key("hunter/1").retries(0);
        let model = model.header("Gateway-Auth", "Bearer hunter3");
        let shown = format!("{:?}", model.clone().build().unwrap());
        let error = hello().plain(model).await.unwrap_err();
        let shown = format!("{shown} {error} {error:?}");
        assert!(shown.contains("keys [redacted] and [redacted]"), "{shown}");
        assert!(!shown.contains("hunter") && !shown.contains(['\u{1b}', '\u{202e}']));
    }
}

#[tokio::test]
async fn a_stream_is_tried_again_only_before_it_has_shown_text() {
    let silent = stream([chunk(json!({"role": "assistant", "content": ""}))]);
    let spoken = stream([chunk(json!({"content": "Hel"})), finish("error")]);
    let server = Server::replying([silent, spoken, fine()]).await;
    let (result, pieces) = hello().streamed(server.openai().retries(5)).await;
    assert_eq!(result.unwrap_err().kind(), Kind::Server);
    assert_eq!(pieces, ["Hel"]);
    assert_eq!(server.requests().await.len(), 2);
}

#[tokio::test]
async fn callers_that_are_throttled_together_wait_in_full_and_come_back_apart() {
    let arrivals = Arc::new(Mutex::new(HashMap::<Vec<u8>, Vec<Instant>>::new()));
    let log = Arc::clone(&arrivals);
    let throttle_once = move |request: &wiremock::Request| {
        let mut log = log.lock().unwrap();
        let times = log.entry(request.body.clone()).or_default();
        times.push(Instant::now());
        match times.len() {
            1 => ResponseTemplate::new(429).insert_header("retry-after", "2"),
            _ => fine(),
        }
    };
    let server = Server(MockServer::start().await);
    Mock::given(any()).respond_with(throttle_once).mount(&server.0).await;
    let children = (0..5).map(async |n| ask([n.to_string().into()]).plain(server.openai()).await);
    assert!(join_all(children).await.iter().all(Result::is_ok));

    let arrivals = arrivals.lock().unwrap();
    let waits = arrivals.values().map(|times| (times[1] - times[0]).as_millis());
    let waits: HashSet<_> = waits.collect();
    assert!(waits.len() > 1 && waits.iter().all(|wait| *wait >= 2000), "{waits:?}");
}

#[tokio::test]
async fn requests_past_the_concurrency_limit_wait() {
    let pause = Duration::from_millis(100);
    let server = Server::replying([fine().set_delay(pause)]).await;
    let model = server.openai().max_concurrent_requests(2).build().unwrap();
    let (start, ask) = (Instant::now(), hello());
    let replies = join_all((0..6).map(|_| ask.send(&model, None))).await;
    assert!(replies.iter().all(Result::is_ok) && start.elapsed() >= 3 * pause);
}

#[tokio::test]
async fn a_reply_is_capped_whether_streamed_or_not() {
    let word = json!({"content": "word ".repeat(20)});
    let long = json!({"content": "word ".repeat(400)});
    let calls = (0..2000).map(|n| call_chunk(json!({"index": n, "function": {"name": "a"}})));
    for (reply, cap, cause) in [
        (stream(vec![chunk(word); 20]), 1000, "max_reply_bytes"),
        (completion(long, "stop"), 1000, "max_reply_bytes"),
        (stream(calls), usize::MAX, "over 1024 tool calls"),
    ] {
        let server = Server::replying([reply]).await;
        let error = hello().plain(server.openai().max_reply_bytes(cap)).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

/// Starts a stream, and then sends `filler` ten times a second for as long as anyone listens.
async fn endless(filler: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_u8().await.unwrap();
        let mut next = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
        while socket.write_all(next.as_bytes()).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
            next = filler;
        }
    });
    url
}

#[tokio::test]
async fn a_silent_stream_and_an_endless_one_time_out() {
    let checks = [("", "after 1s"), (": ping\n\n", "after 2s")].map(async |(filler, cause)| {
        let model = agent_models::ChatModel::openai("small").base_url(endless(filler).await);
        let model = model.idle_timeout(Duration::from_secs(1)).timeout(Duration::from_secs(2));
        let error = hello().streamed(model.retries(0)).await.0.unwrap_err();
        assert_eq!(error.kind(), Kind::Timeout);
        assert!(error.to_string().contains(cause), "{error}");
    });
    join_all(checks).await;
}

#[tokio::test]
async fn a_server_that_is_not_running_is_named() {
    let bound_but_deaf = TcpSocket::new_v4().unwrap();
    bound_but_deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", bound_but_deaf.local_addr().unwrap());
    let model = agent_models::ChatModel::openai("small").base_url(&url).retries(0);
    let error = hello().plain(model).await.unwrap_err();
    assert_eq!(error.kind(), Kind::Unreachable);
    assert!(error.to_string().starts_with(&format!("small at {url}: cannot connect")));
}

#[tokio::test]
async fn gemini_names_its_wait_in_the_body() {
    let details =
        json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.5s"}]);
    let throttled = json_reply(429, json!([{"error": {"message": "Quota", "details": details}}]));
    let server = Server::replying([throttled, fine()]).await;
    let start = Instant::now();
    hello().plain(server.openai()).await.unwrap();
    assert!(start.elapsed() >= Duration::from_millis(1500));
}
