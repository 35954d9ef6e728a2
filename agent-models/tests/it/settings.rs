use agent_core::Model;
use agent_models::{ChatModel, ModelBuilder, ModelSettings, Provider};
use serde_json::{Value, json};

use crate::support::*;

fn settings(json: Value) -> ModelSettings {
    serde_json::from_value(json).unwrap()
}

#[tokio::test]
async fn a_profile_gives_a_model() {
    let server = Server::replying([fine()]).await;
    let profile = settings(json!({
        "provider": "openai", "model": "qwen3", "base_url": server.url(),
        "headers": {"X-Title": "Shop"}, "timeout_secs": 30.5,
        "extra_body": {"top_p": 0.5, "options": {"seed": null}},
    }));
    let model = profile.build().unwrap();
    hello().send(&model, None).await.unwrap();

    assert_eq!((model.provider(), model.name()), ("openai", "qwen3"));
    assert_eq!(server.last_body().await["top_p"], 0.5);
    assert_eq!(server.last_body().await["options"], json!({}));
    assert_eq!(server.requests().await[0].headers["x-title"], "Shop");
}

#[test]
fn files_and_builders_share_their_defaults() {
    let read = settings(json!({"provider": "anthropic", "model": "small"}));
    assert_eq!(read, ModelSettings::new(Provider::Anthropic, "small"));
}

#[test]
fn every_fault_is_reported_at_once_without_any_secret() {
    let profile = settings(json!({
        "provider": "anthropic", "model": " ", "base_url": "localhost:11434/hunter2",
        "api_key_env": "sk-hunter2", "timeout_secs": 0, "api": "chat", "dialect": "gemini",
        "headers": {"Authorization": "hunter2", "X-Note": "hunter2\n"}, "extra_body": {"stream": true},
    }));
    let faults = profile.build().unwrap_err();
    let fields: Vec<_> = faults.iter().map(|fault| &*fault.field).collect();
    let expected = "model base_url api_key_env timeout_secs api dialect headers.Authorization headers.X-Note extra_body.stream";
    assert_eq!(fields.join(" "), expected);
    assert!(!format!("{faults} {profile:?}").contains("hunter2"));
}

#[test]
fn a_time_limit_out_of_range_is_a_fault() {
    for secs in [0.0, -1.0, 1e-12, 1e18, f64::INFINITY, f64::NAN] {
        let mut profile = ModelSettings::new(Provider::OpenAi, "small");
        (profile.timeout_secs, profile.idle_timeout_secs) = (secs, secs);
        assert_eq!(profile.validate().unwrap_err().iter().count(), 2, "{secs}");
    }
}

#[test]
fn a_missing_key_names_its_variable() {
    let faults = ChatModel::anthropic("small").environment(|_| None).build().unwrap_err();
    assert!(faults.to_string().contains("ANTHROPIC_API_KEY is not set"));
}

#[tokio::test]
async fn another_server_gets_only_the_key_that_was_named_for_it() {
    let server = Server::replying([fine()]).await;
    let lookup = |name: &str| Some(format!("from {name}\n"));
    hello().plain(server.openai().environment(lookup)).await.unwrap();
    hello().plain(server.openai().api_key_env("OWN_KEY").environment(lookup)).await.unwrap();

    let requests = server.requests().await;
    assert!(!requests[0].headers.contains_key("authorization"));
    assert_eq!(requests[1].headers["authorization"], "Bearer from OWN_KEY");
}

#[tokio::test]
async fn the_order_of_chaining_never_sends_the_providers_key_elsewhere() {
    let server = Server::replying([fine()]).await;
    let model = ChatModel::openai("small").environment(|_| Some("hunter2".into()));
    hello().plain(model.base_url(server.url())).await.unwrap();
    assert!(!server.requests().await[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_base_url_may_be_written_in_any_usual_way() {
    let server = Server::replying([fine()]).await;
    for (provider, base, expected) in [
        (Provider::OpenAi, "/v1/", "/v1/chat/completions"),
        (Provider::OpenAi, "", "/chat/completions"),
        (Provider::OpenAi, "/v1/chat/completions", "/v1/chat/completions"),
        (Provider::OpenAi, "/chat", "/chat/chat/completions"),
        (Provider::OpenAi, "/openai?api-version=1", "/openai/chat/completions?api-version=1"),
        (Provider::Anthropic, "", "/v1/messages"),
        (Provider::Anthropic, "/anthropic/", "/anthropic/v1/messages"),
        (Provider::Anthropic, "/v1", "/v1/messages"),
    ] {
        let model = ModelBuilder::from(ModelSettings::new(provider, "small"));
        hello().plain(model.base_url(format!("{}{base}", server.0.uri()))).await.unwrap();
        let url = server.requests().await.pop().unwrap().url;
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        assert_eq!(format!("{}{query}", url.path()), expected);
    }
}

#[tokio::test]
async fn a_providers_name_gives_its_dialect_and_a_key_that_stays_at_home() {
    let server = Server::replying([fine()]).await;
    for (provider, variable) in [
        ("gemini", Some("GEMINI_API_KEY")),
        ("mistral", Some("MISTRAL_API_KEY")),
        ("deepseek", Some("DEEPSEEK_API_KEY")),
        ("groq", Some("GROQ_API_KEY")),
        ("openrouter", Some("OPENROUTER_API_KEY")),
        ("xai", Some("XAI_API_KEY")),
        ("ollama", None),
    ] {
        let profile = settings(json!({"provider": provider, "model": "small"}));
        assert_eq!(profile.key_variable(), variable);
        let model =
            ModelBuilder::<ChatModel>::from(profile).environment(|_| Some("hunter2".into()));
        assert_eq!(model.clone().build().unwrap().provider(), provider);

        let ask = hello().tool(json!({}));
        ask.streamed(model.base_url(server.url())).await.0.unwrap();
        let request = server.requests().await.pop().unwrap();
        assert!(!request.headers.contains_key("authorization"));
        let named = server.last_body().await;
        let dialect = serde_json::from_value(provider.into()).unwrap();
        ask.streamed(server.openai().dialect(dialect)).await.0.unwrap();
        assert_eq!((named.get("parallel_tool_calls"), &named), (None, &server.last_body().await));
    }
}

#[tokio::test]
async fn a_profile_chooses_its_api_and_its_price() {
    let reply = json!({"output": [], "usage": {"input_tokens": 1000, "output_tokens": 100}});
    let server = Server::replying([json_reply(200, reply)]).await;
    let profile = settings(json!({
        "provider": "openai", "model": "small", "base_url": server.url(), "api": "responses",
        "price": {"input": 2.5, "cached_input": 0.25, "output": 10},
    }));
    let usage = hello().send(&profile.build().unwrap(), None).await.unwrap().usage;
    assert_eq!(usage.cost.unwrap().as_f64(), 0.0035);
    assert_eq!(server.requests().await[0].url.path(), "/v1/responses");
}
