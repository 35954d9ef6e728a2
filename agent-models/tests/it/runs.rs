//! Providers' slips, as a whole run meets them.

use std::time::Duration;

use agent_core::{Assistant, Caller, CancellationToken, History, Outcome, Run};
use agent_models::ModelBuilder;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

fn forecaster(model: ModelBuilder, tool: impl agent_core::Tool) -> Assistant {
    let assistant = Assistant::builder("forecaster").prompt("You tell the weather.");
    assistant.model(model.build().unwrap()).tool(tool).build().unwrap()
}

/// A streamed run, and the cities that its tool was asked about.
async fn run(model: ModelBuilder, history: History) -> (Outcome, Vec<String>) {
    let (tool, asked) = weather();
    let run = Run::new(forecaster(model, tool), Caller::local(), "The weather?").history(history);
    let outcome = run.stream().finish().await.unwrap();
    (outcome, asked.lock().unwrap().clone())
}

fn weather_call(id: &str, arguments: &str) -> Value {
    json!({"index": 0, "id": id, "function": {"name": "get_weather", "arguments": arguments}})
}

#[tokio::test]
async fn recorded_tool_loops_play_through_both_adapters() {
    let chat = ["chat-parallel-stream.200.sse", "chat-tool-result.200.json"];
    let server = Server::replying(chat.map(recorded)).await;
    let (outcome, asked) = run(server.openai(), History::default()).await;
    assert_eq!(asked, ["Paris", "Rome"]);
    assert!(outcome.text().contains("18"));

    let messages = ["messages-tool-stream.200.sse", "messages-tool-result.200.json"];
    let server = Server::replying(messages.map(recorded)).await;
    let (outcome, asked) = run(server.anthropic(), History::default()).await;
    assert_eq!(asked, ["Paris"]);
    assert_eq!((outcome.usage.input_tokens, outcome.usage.output_tokens), (397, 48));
}

#[tokio::test]
async fn broken_arguments_get_an_error_and_are_never_sent_back() {
    let broken = stream([call_chunk(weather_call("a", r#"{"city":"#)), finish("tool_calls")]);
    for reply in [broken, recorded("chat-tool-cut-stream.200.sse")] {
        let server = Server::replying([reply, fine()]).await;
        let (outcome, asked) = run(server.openai(), History::default()).await;
        assert!(asked.is_empty() && outcome.text() == "Fine.");

        let messages = server.last_body().await["messages"].take();
        let (call, result) = (&messages[2]["tool_calls"][0], &messages[3]);
        assert_eq!(call["function"]["arguments"], "{}");
        assert_eq!(result["tool_call_id"], call["id"]);
        let result = result["content"].as_str().unwrap();
        assert_eq!(result.rfind("Error: "), Some(0), "{result}");
    }
}

#[tokio::test]
async fn the_calls_decide_and_not_the_finish_reason() {
    let call_that_stops =
        stream([call_chunk(weather_call("a", r#"{"city":"Oslo"}"#)), finish("stop")]);
    let no_calls = completion(json!({"content": "Cloudy.", "tool_calls": []}), "tool_calls");
    let server = Server::replying([call_that_stops, no_calls]).await;
    let (outcome, asked) = run(server.openai(), History::default()).await;
    assert_eq!((&*outcome.text(), asked), ("Cloudy.", vec!["Oslo".to_owned()]));
    assert_eq!(server.requests().await.len(), 2);
}

#[tokio::test]
async fn two_calls_at_one_index_both_run() {
    let calls = [weather_call("a", r#"{"city":"Oslo"}"#), weather_call("b", r#"{"city":"Rome"}"#)];
    let reply = stream(calls.map(call_chunk).into_iter().chain([finish("tool_calls")]));
    let server = Server::replying([reply, fine()]).await;
    assert_eq!(run(server.openai(), History::default()).await.1, ["Oslo", "Rome"]);
}

#[tokio::test]
async fn a_thought_signature_outlasts_saving_the_history() {
    let extra = json!({"google": {"thought_signature": "c2ln"}});
    let mut call = weather_call("a", r#"{"city":"Oslo"}"#);
    call.as_object_mut().unwrap().remove("index");
    call["extra_content"] = extra.clone();
    let server = Server::replying([stream([call_chunk(call), finish("stop")]), fine()]).await;
    let (outcome, _) = run(server.openai(), History::default()).await;

    let saved = serde_json::to_string(&outcome.history).unwrap();
    run(server.openai(), serde_json::from_str(&saved).unwrap()).await;
    let call = server.last_body().await["messages"][2]["tool_calls"][0].take();
    assert_eq!((&call["id"], &call["extra_content"]), (&json!("a"), &extra));
}

#[tokio::test]
async fn cancelling_ends_the_wait_for_a_retry() {
    let throttled = ResponseTemplate::new(429).insert_header("retry-after", "100");
    let server = Server::replying([throttled]).await;
    let (agent, token) = (forecaster(server.openai(), weather().0), CancellationToken::new());
    let run = Run::new(agent, Caller::local(), "The weather?").cancel_on(&token);
    let cancel = async {
        while server.requests().await.is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        token.cancel();
    };
    let (ended, ()) = tokio::join!(tokio::time::timeout(Duration::from_secs(20), run), cancel);
    assert!(ended.unwrap().unwrap_err().to_string().contains("cancel"));
    assert_eq!(server.requests().await.len(), 1);
}
