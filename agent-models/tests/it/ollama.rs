//! Ollama, which accepts a request of any length and drops what does not fit.

use agent_core::{Assistant, Error, History, Identity, Message, ModelErrorKind, Subagent};
use agent_models::{ChatModel, Provider};
use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer};

use crate::support::*;

const WINDOW: usize = 4096;

/// Half as many again as the library's rough count, and for Cyrillic half as many.
fn count(text: &str) -> usize {
    text.chars().count() * 3 / 10
}

fn tokens(request: &wiremock::Request) -> usize {
    let body: Value = request.body_json().unwrap();
    let messages = body["messages"].as_array().unwrap();
    messages.iter().map(|message| 5 + count(message["content"].as_str().unwrap())).sum()
}

async fn ollama(names_window: bool) -> (Server, Assistant) {
    let server = Server(MockServer::start().await);
    let chat = |request: &wiremock::Request| {
        let choice = json!({"message": {"content": "Noted."}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": tokens(request).min(WINDOW), "completion_tokens": 2});
        json_reply(200, json!({"choices": [choice], "usage": usage}))
    };
    Mock::given(path("/v1/chat/completions")).respond_with(chat).mount(&server.0).await;
    let loaded = json!({"models": [
        {"name": "small:8b", "context_length": 99_999},
        {"name": "small:latest", "context_length": WINDOW},
    ]});
    let generate = |request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        match body["prompt"].as_str().filter(|_| body["truncate"] == false).map(count) {
            Some(tokens) if tokens > WINDOW => {
                json_reply(400, json!({"error": "the input length exceeds the context length"}))
            }
            _ => json_reply(200, json!({"done": true})),
        }
    };
    if names_window {
        Mock::given(path("/api/generate")).respond_with(generate).mount(&server.0).await;
        Mock::given(path("/api/ps")).respond_with(json_reply(200, loaded)).mount(&server.0).await;
    }
    let model = ChatModel::builder(Provider::Ollama, "small").base_url(server.url());
    (server, Assistant::builder("a").prompt("Hi.").model(model.build().unwrap()).build().unwrap())
}

async fn sizes(server: &Server) -> Vec<usize> {
    let requests = server.requests().await;
    requests.iter().filter(|it| it.url.path().starts_with("/v1")).map(tokens).collect()
}

#[tokio::test]
async fn a_conversation_that_grows_never_passes_the_window() {
    let ((server, agent), mut history) = (ollama(true).await, History::default());
    for _ in 0..30 {
        let run = agent.run(Identity::local(), "word ".repeat(200)).history(history);
        history = run.await.unwrap().history;
    }
    let largest = sizes(&server).await.into_iter().max().unwrap();
    assert!((WINDOW * 3 / 4..WINDOW).contains(&largest), "{largest}");
}

#[tokio::test]
async fn a_long_history_is_cut_and_a_long_message_is_refused() {
    let (server, agent) = ollama(true).await;
    let turn = [Message::user("word ".repeat(200)), Message::assistant("Noted.")];
    let history: History = turn.iter().cycle().take(200).cloned().collect();
    agent.run(Identity::local(), "And?").history(history).await.unwrap();
    // Nothing has been reported yet, so this cut is by the rough count.
    assert!(matches!(sizes(&server).await[..], [sent] if sent * 2 / 3 < WINDOW));

    let failed = agent.run(Identity::local(), "word ".repeat(9000)).await.unwrap_err();
    let Error::Model(error) = failed.error else { panic!("{failed:?}") };
    assert_eq!(
        (error.kind(), error.context_limit()),
        (ModelErrorKind::ContextOverflow, Some(4096))
    );
    assert_eq!(sizes(&server).await.len(), 1);
}

#[tokio::test]
async fn a_proxy_without_the_native_api_still_answers() {
    let (_server, agent) = ollama(false).await;
    assert_eq!(agent.run(Identity::local(), "word ".repeat(9000)).await.unwrap().text(), "Noted.");
}

#[tokio::test]
async fn a_message_that_only_seems_too_long_is_sent_and_is_checked_only_once() {
    let (server, agent) = ollama(true).await;
    let first = agent.run(Identity::local(), "слово ".repeat(1_800)).await.unwrap();
    agent.run(Identity::local(), "Ещё?").history(first.history).await.unwrap();
    let bodies = server.requests().await.into_iter().filter_map(|it| it.body_json::<Value>().ok());
    assert_eq!(bodies.filter(|body| body["truncate"] == false).count(), 1);

    // What that conversation showed does not hold for one in English.
    agent.run(Identity::local(), "word ".repeat(5_000)).await.unwrap_err();
}
