//! The adapters against a real model. Run them under `scripts/local-model/serve.sh`.

use agent_core::{Assistant, Caller, EventKind, Message, ModelErrorKind, Run};
use agent_models::{Api, ChatModel, ModelBuilder};
use serde_json::{Value, json};

use crate::support::{ask, weather};

fn live(model: ModelBuilder) -> ModelBuilder {
    let url = std::env::var("LOCAL_MODEL_URL").expect("run under scripts/local-model/serve.sh");
    model.base_url(url).max_tokens(96)
}

fn responses() -> ModelBuilder {
    ChatModel::openai("smollm2").api(Api::Responses)
}

/// Runs a tool loop awaited and then streamed, and returns the cities that were looked up.
async fn forecast(model: ModelBuilder, question: &str) -> Vec<String> {
    let (tool, asked) = weather();
    let agent = Assistant::builder("forecaster").prompt("You are a helpful assistant.");
    let agent =
        agent.model(live(model).build().unwrap()).temperature(0.0).tool(tool).build().unwrap();

    let awaited = Run::new(agent.clone(), Caller::local(), question).await.unwrap();
    let mut run = Run::new(agent, Caller::local(), question).stream();
    let mut pieces = Vec::new();
    while let Some(event) = run.next().await {
        if let EventKind::Text { text } = event.kind {
            pieces.push(text);
        }
    }
    let streamed = run.finish().await.unwrap();
    for outcome in [&awaited, &streamed] {
        println!("{question} {asked:?} {:?} {:?}", outcome.text(), outcome.usage);
        assert!(outcome.text().contains("18") && outcome.usage.output_tokens > 0);
    }
    assert!(pieces.len() > 1 && pieces.concat() == streamed.text());
    asked.lock().unwrap().clone()
}

#[tokio::test]
#[ignore = "needs a real model"]
async fn chat_makes_two_calls_at_once_and_sees_a_result() {
    let asked =
        forecast(ChatModel::openai("smollm2"), "What is the weather in Paris and in Rome?").await;
    assert_eq!(asked, ["Paris", "Rome", "Paris", "Rome"]);
}

#[tokio::test]
#[ignore = "needs a real model"]
async fn responses_makes_two_calls_at_once_and_sees_a_result() {
    let asked = forecast(responses(), "What is the weather in Paris and in Rome?").await;
    assert_eq!(asked, ["Paris", "Rome", "Paris", "Rome"]);
}

#[tokio::test]
#[ignore = "needs a real model"]
async fn a_conversation_passes_through_all_three_apis() {
    let mut chat = ask([Message::user("My name is Ana. Say hello in three words.")]);
    chat.temperature = Some(0.0);
    for model in [responses(), ChatModel::openai("smollm2"), ChatModel::anthropic("smollm2")] {
        chat.messages.push(chat.plain(live(model)).await.unwrap().message);
        chat.messages.push("What is my name?".into());
    }
    let reply = chat.plain(live(responses())).await.unwrap().message;
    println!("{:?}", reply.text());
    assert!(reply.text().contains("Ana"));
}

#[tokio::test]
#[ignore = "needs a real model"]
async fn messages_calls_a_tool_and_answers() {
    let asked = forecast(ChatModel::anthropic("smollm2"), "What is the weather in Paris?").await;
    assert_eq!(asked, ["Paris", "Paris"]);
}

#[tokio::test]
#[ignore = "needs a real model"]
async fn chat_holds_a_reply_to_its_schema() {
    let schema = json!({"type": "object", "properties": {"capital": {"type": "string"}}, "required": ["capital"]});
    let mut ask = ask([Message::user("What is the capital of France? Answer in JSON.")])
        .output(schema.clone());
    ask.temperature = Some(0.0);
    let reply = ask.plain(live(ChatModel::openai("smollm2")).strict(true)).await.unwrap().message;
    println!("{:?}", reply.text());
    assert!(jsonschema::is_valid(&schema, &reply.text().parse::<Value>().unwrap()));
}

#[tokio::test]
#[ignore = "needs a real model"]
async fn all_report_an_overflow() {
    for model in [responses(), ChatModel::openai("smollm2"), ChatModel::anthropic("smollm2")] {
        let error = ask(["word ".repeat(6000).into()]).plain(live(model)).await.unwrap_err();
        println!("{error}");
        assert_eq!(error.kind(), ModelErrorKind::ContextOverflow);
        assert!(error.context_limit() == Some(4096) && error.input_tokens() > Some(6000));
    }
}
