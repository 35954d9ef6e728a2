//! Optional things that a server refuses.

use std::sync::{Arc, Mutex};

use agent_core::{Message, ModelErrorKind, ToolChoice};
use agent_models::{ChatModel, Dialect};
use serde_json::{Value, json};
use tracing::instrument::WithSubscriber;
use wiremock::ResponseTemplate;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer};

use crate::responses;
use crate::support::*;

fn refused(message: &str) -> ResponseTemplate {
    json_reply(400, json!({"error": {"type": "invalid_request_error", "message": message}}))
}

/// A server that refuses each request that holds one of these texts, with the message beside it.
async fn fussy(dislikes: &[(&'static str, &'static str)]) -> Server {
    let dislikes = dislikes.to_vec();
    let reply = move |request: &wiremock::Request| {
        let body = String::from_utf8_lossy(&request.body);
        let disliked = dislikes.iter().find(|(text, _)| body.contains(text));
        disliked.map_or_else(fine, |(_, message)| refused(message))
    };
    let server = Server(MockServer::start().await);
    Mock::given(any()).respond_with(reply).mount(&server.0).await;
    server
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn everything() -> Ask {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let mut ask = hello().tool(schema.clone()).output(schema);
    (ask.temperature, ask.tool_choice) = (Some(0.2), ToolChoice::Required);
    ask
}

#[tokio::test]
async fn a_refused_thing_is_left_out_from_then_on_with_one_warning() {
    let (chat, responses, messages): (Adapter, Adapter, Adapter) =
        (Server::openai, Server::responses, Server::anthropic);
    let cases = [
        (messages, "temperature", "`temperature` is deprecated for this model."),
        (
            chat,
            "temperature",
            "Unsupported value: 'temperature' does not support 0.2 with this model.",
        ),
        (
            responses,
            "temperature",
            "Unsupported parameter: 'temperature' is not supported with this model.",
        ),
        (messages, "\"strict\":true", "Schema is too complex for compilation."),
        (messages, "\"strict\":true", "Schemas contains too many optional parameters (25)"),
        (responses, "\"strict\":true", "Invalid schema for function 'get_temperature': no `type`."),
        (chat, "\"strict\":true", "tools.0.function.strict: Extra inputs are not permitted"),
        (
            messages,
            "cache_control",
            "messages.0.content.0.cache_control: Extra inputs are not permitted",
        ),
        (messages, "tool_choice", "Thinking may not be enabled when tool_choice forces tool use."),
        (chat, "tool_choice", "Thinking mode does not support this tool_choice"),
        (chat, "response_format", "This model does not support response format `json_schema`."),
        (chat, "parallel_tool_calls", "Unsupported parameter: 'parallel_tool_calls'"),
        (chat, "\"stream\"", "Unrecognized request argument supplied: stream_options"),
        (
            chat,
            "\"max_tokens",
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        ),
        (responses, "encrypted_content", "Encrypted content is not supported with this model."),
    ];
    // With a single subscriber alive, `tracing` lets another test's thread switch the warning off for all.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    for (adapter, thing, message) in cases {
        let server = fussy(&[(thing, message)]).await;
        let model = adapter(&server).strict(true).max_tokens(77).retries(0).build().unwrap();
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
        let twice = async {
            everything().watched(&model).await.0.unwrap();
            everything().watched(&model.clone()).await.0.unwrap();
        };
        twice.with_subscriber(subscriber.with_writer(move || writer.clone()).finish()).await;

        let bodies: Vec<_> = server.bodies().await.iter().map(Value::to_string).collect();
        assert!(bodies.len() == 3 && bodies[1] == bodies[2], "{message}");
        let others =
            ["temperature", "tool_choice", "\"strict\":true", "\"stream\"", ":77", "tool0"];
        for other in others.into_iter().filter(|other| *other != thing) {
            assert!(bodies[2].contains(other), "{message} cost {other}");
        }
        let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
        assert_eq!(log.matches("the model small refused").count(), 1, "{log}");
    }
}

#[tokio::test]
async fn several_things_may_be_refused_in_turn() {
    let server = fussy(&[
        ("temperature", "`temperature` is deprecated for this model."),
        ("tool_choice", "tool_choice: type \"any\" is not supported for this model."),
    ])
    .await;
    everything().plain(server.anthropic()).await.unwrap();
    assert_eq!(server.requests().await.len(), 3);
}

#[tokio::test]
async fn what_the_author_relies_on_is_never_dropped() {
    for (thing, message) in [
        (
            "temperature",
            "Invalid 'temperature': decimal above maximum value. Expected a value <= 2",
        ),
        ("temperature", "temperature: range: 0..1"),
        ("\"store\"", "Unsupported parameter: 'store'"),
        ("max_output_tokens", "Unsupported parameter: max_output_tokens"),
        ("\"tools\"", "This model does not support tools in a restricted region"),
        ("\"seed\"", "Unknown parameter: 'seed'"),
    ] {
        let server = fussy(&[(thing, message)]).await;
        let model = server.responses().strict(true).max_tokens(77).extra_body("seed", 1);
        let error = everything().plain(model).await.unwrap_err();
        assert!(error.kind() == ModelErrorKind::Rejected && error.to_string().contains(message));
        assert_eq!(server.requests().await.len(), 1, "{message}");
    }
}

#[tokio::test]
async fn a_token_limit_is_not_moved_to_a_field_that_the_server_may_ignore() {
    let server = fussy(&[("\"max_tokens", "max_tokens above 50 is not supported")]).await;
    hello().plain(server.openai().max_tokens(77)).await.unwrap_err();
}

#[tokio::test]
async fn nothing_is_remembered_unless_leaving_it_out_helped() {
    let wrongly = || refused("`temperature` is not supported");
    let server = Server::replying([wrongly(), wrongly(), fine()]).await;
    let model = server.openai().build().unwrap();
    everything().send(&model, None).await.unwrap_err();
    everything().send(&model, None).await.unwrap();
    assert_eq!(server.last_body().await["temperature"], 0.2);
}

#[tokio::test]
async fn a_tool_choice_is_sent_in_each_apis_form() {
    let server = Server::replying([fine()]).await;
    let named = [
        json!({"type": "function", "function": {"name": "tool1"}}),
        json!({"type": "function", "name": "tool1"}),
        json!({"type": "tool", "name": "tool1"}),
    ];
    for (choice, expected) in [
        (ToolChoice::Auto, json!([null, null, null])),
        (ToolChoice::None, json!(["none", "none", {"type": "none"}])),
        (ToolChoice::Required, json!(["required", "required", {"type": "any"}])),
        (ToolChoice::Tool("tool1"), json!(named)),
    ] {
        for (at, model) in
            [server.openai(), server.responses(), server.anthropic()].iter().enumerate()
        {
            let mut ask = hello();
            ask.tool_choice = choice;
            ask.plain(model.clone()).await.unwrap();
            assert_eq!(server.last_body().await.get("tool_choice"), None, "there are no tools");
            ask.tool(json!({})).tool(json!({})).plain(model.clone()).await.unwrap();
            assert_eq!(server.last_body().await["tool_choice"], expected[at]);
        }
    }
}

#[tokio::test]
async fn where_none_is_refused_no_tools_are_offered() {
    let server = fussy(&[("tool_choice", "tool_choice is not supported")]).await;
    let (model, mut ask) = (server.openai().build().unwrap(), hello().tool(json!({})));
    for (choice, has_tools) in [(ToolChoice::None, false), (ToolChoice::Auto, true)] {
        ask.tool_choice = choice;
        ask.send(&model, None).await.unwrap();
        assert_eq!(server.last_body().await.get("tools").is_some(), has_tools);
    }
}

#[tokio::test]
async fn stale_reasoning_stays_out_while_later_reasoning_goes_back() {
    let reply = |seal: &str| {
        let signed = json!({"id": seal, "function": {"name": "look"}, "extra_content": {"sealed": format!("<{seal}>")}});
        let thinking =
            json!({"type": "thinking", "thinking": "", "signature": format!("<{seal}>")});
        let body = json!({
            "choices": [{"message": {"tool_calls": [signed]}}],
            "content": [thinking, {"type": "tool_use", "id": seal, "name": "look"}],
            "output": [responses::reasoning(&format!("<{seal}>")), responses::call(seal)],
        });
        json_reply(200, body)
    };
    let cases: [(Adapter, _); 4] = [
        (Server::responses, "The encrypted content gAAA could not be verified."),
        (
            Server::responses,
            "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false.",
        ),
        (Server::anthropic, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (|server| server.openai().dialect(Dialect::Gemini), "Corrupted thought signature."),
    ];
    for (adapter, message) in cases {
        let server = Server::replying([reply("old"), refused(message), reply("new"), fine()]).await;
        let (model, mut ask) = (adapter(&server).build().unwrap(), hello());
        for _ in 0..3 {
            let reply = ask.send(&model, None).await.unwrap().message;
            ask.messages.push(reloaded(&reply));
        }
        let bodies: Vec<_> = server.bodies().await.iter().map(Value::to_string).collect();
        let holds = |seal| Vec::from_iter(bodies.iter().map(|body| body.contains(seal)));
        assert_eq!(holds("<old>"), [false, true, false, false], "{message}");
        assert_eq!(holds("<new>"), [false, false, false, true], "{message}");
        assert!(!bodies[3].contains("fc_old"));
    }
}

#[tokio::test]
async fn a_server_that_writes_reasoning_but_does_not_read_it_gets_none_back() {
    let thoughtful = || completion(json!({"content": "Hi", "reasoning": "Hmm."}), "stop");
    let objection = refused("'messages.1' : property 'reasoning' is unsupported");
    let server = Server::replying([thoughtful(), objection, thoughtful()]).await;
    let (model, mut ask): (ChatModel, _) = (server.openai().build().unwrap(), hello());
    for _ in 0..3 {
        let reply = ask.send(&model, None).await.unwrap().message;
        ask.messages.extend([reply, Message::user("More")]);
    }
    let bodies = server.bodies().await;
    let has_reasoning = bodies.iter().map(|body| body.to_string().contains("Hmm."));
    assert_eq!(Vec::from_iter(has_reasoning), [false, true, false, false]);
}
