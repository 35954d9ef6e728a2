use agent_core::{Finish, Media, MediaKind, Message, ModelErrorKind, Part, ToolCall, Usage};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

const STALE: &str = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a \
    different conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\".";

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn refused(message: &str) -> ResponseTemplate {
    json_reply(
        400,
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}}),
    )
}

fn thoughtful_blocks() -> Value {
    json!([
        {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"},
        text("Één. "),
        {"type": "tool_use", "id": "a", "name": "look", "input": {"at": 1}},
        {"type": "redacted_thinking", "data": "c2VhbGVk"},
        text("Two."),
    ])
}

/// A server that first replies with thinking, and the next request of that conversation.
async fn after_thinking(then: impl IntoIterator<Item = ResponseTemplate>) -> (Server, Ask) {
    let first = json_reply(200, json!({"content": thoughtful_blocks(), "stop_reason": "tool_use"}));
    let server = Server::replying([first].into_iter().chain(then)).await;
    let reply = hello().plain(server.anthropic()).await.unwrap().message;
    let reloaded = serde_json::from_str(&serde_json::to_string(&reply).unwrap()).unwrap();
    (server, ask(["Hello".into(), reloaded, Message::tool_result("a", "ok")]))
}

#[tokio::test]
async fn recorded_replies_read_the_same_plain_and_streamed() {
    for file in ["messages-tool.200.json", "messages-tool-stream.200.sse"] {
        let server = Server::replying([recorded(file)]).await;
        let response = hello().streamed(server.anthropic()).await.0.unwrap();
        let [(name, arguments)] = calls(&response)[..] else { panic!("{response:?}") };
        assert_eq!((name, &*arguments.replace(' ', "")), ("get_weather", r#"{"city":"Paris"}"#));
        let usage = response.usage;
        assert_eq!(
            (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens),
            (165, 164, 31)
        );
        assert!(response.message.provider_data.is_empty());
    }
}

#[tokio::test]
async fn a_request_has_the_shape_that_the_api_demands() {
    let server = Server::replying([fine()]).await;
    let history = [
        Message::system("Be brief."),
        Message::system("Ana likes tea."),
        calling(&["a"]).with_calls([ToolCall::new("functions.look:1", "look", "[")]),
        Message::tool_result("a", ""),
        Message::tool_error("functions.look:1", "No luck"),
        Message::user([Part::text(" "), Part::text("Go on")]),
    ];
    ask(history).tool(json!({})).plain(server.anthropic().api_key("key1")).await.unwrap();

    let request = &server.requests().await[0];
    assert_eq!(request.url.path(), "/v1/messages");
    assert_eq!(request.headers["x-api-key"], "key1");
    assert_eq!(request.headers["anthropic-version"], "2023-06-01");
    let body = server.last_body().await;
    let id = body["messages"][1]["content"][1]["id"].as_str().unwrap();
    assert!(id.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let cached =
        |text| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let call = |id| json!({"type": "tool_use", "id": id, "name": "look", "input": {}});
    assert_eq!(
        body,
        json!({
            "model": "small",
            "max_tokens": 16384,
            "system": [cached("Be brief."), text("Ana likes tea.")],
            "tools": [{"name": "tool0", "description": "A tool.", "input_schema": {"type": "object", "properties": {}}}],
            "messages": [
                {"role": "user", "content": [text("[No message.]")]},
                {"role": "assistant", "content": [call("a"), call(id)]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": "[No output.]"},
                    {"type": "tool_result", "tool_use_id": id, "content": "No luck", "is_error": true},
                    cached("Go on"),
                ]},
            ],
        })
    );
}

#[tokio::test]
async fn a_conversation_ends_with_the_user() {
    let server = Server::replying([fine()]).await;
    let handed_over = ask(["Hello".into(), Message::assistant("Over to you.")]);
    handed_over.plain(server.anthropic()).await.unwrap();
    assert_eq!(server.last_body().await["messages"][2]["role"], "user");
}

#[tokio::test]
async fn images_and_documents_are_blocks_and_other_media_a_note() {
    let server = Server::replying([fine()]).await;
    let media = [
        Media::from_bytes("image/png", b"png"),
        Media::from_url(MediaKind::File, "https://files.example/a.PDF?v=1"),
        Media::from_bytes("audio/wav", b"wav"),
    ];
    let ask = ask([Message::user(media.map(Part::from))]);
    ask.plain(server.anthropic().prompt_caching(false)).await.unwrap();
    assert_eq!(
        server.last_body().await["messages"][0]["content"],
        json!([
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}},
            {"type": "document", "source": {"type": "url", "url": "https://files.example/a.PDF?v=1"}},
            text("[An attachment of type audio/wav, which you cannot open.]"),
        ])
    );
}

#[tokio::test]
async fn thinking_goes_back_in_its_place_and_only_to_its_own_server() {
    let (server, mut next) = after_thinking([fine()]).await;
    assert_eq!(next.messages[1].text(), "Één. Two.");
    next.plain(server.anthropic()).await.unwrap();
    assert_eq!(server.last_body().await["messages"][1]["content"], thoughtful_blocks());

    let other = Server::replying([fine()]).await;
    for model in [other.anthropic(), other.openai()] {
        next.plain(model).await.unwrap();
        assert!(!other.last_body().await.to_string().contains("thinking"));
    }

    next.messages[1].content = "Cut".into();
    next.plain(server.anthropic()).await.unwrap();
    let body = server.last_body().await.to_string();
    assert!(body.contains("Cut") && !body.contains("Two"), "{body}");
}

#[tokio::test]
async fn stale_thinking_is_dropped_by_the_server_from_its_first_objection_on() {
    let (server, next) = after_thinking([refused(STALE), fine()]).await;
    let model = server.anthropic().header("Anthropic-Beta", "own").build().unwrap();
    next.send(&model, None).await.unwrap();
    next.send(&model, None).await.unwrap();

    let (requests, bodies) = (server.requests().await, server.bodies().await);
    assert_eq!(requests.len(), 4);
    assert_eq!(bodies[1].get("thinking"), None);
    for (request, body) in requests.iter().zip(&bodies).skip(2) {
        assert_eq!(request.headers["anthropic-beta"], "own,thinking-binding-controls-2026-08-01");
        assert_eq!(body["thinking"]["block_binding"]["prefix_mismatch_behavior"], "drop_block");
        assert_eq!(body["messages"][1]["content"], thoughtful_blocks());
    }
}

#[tokio::test]
async fn stale_thinking_is_left_out_where_the_server_cannot_drop_it() {
    let no_beta = refused("thinking.enabled.block_binding: Extra inputs are not permitted");
    let (server, next) = after_thinking([refused(STALE), no_beta, fine()]).await;
    let thinking = json!({"type": "enabled", "budget_tokens": 1024});
    next.plain(server.anthropic().extra_body("thinking", thinking)).await.unwrap();

    let bodies = server.bodies().await;
    assert_eq!(bodies[2]["thinking"]["budget_tokens"], 1024);
    assert!(!bodies[3].to_string().contains("thinking"));
    assert_eq!(bodies[3]["messages"][1]["content"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn objections_do_not_go_on_for_ever() {
    for (message, requests) in [(STALE, 3), ("temperature: out of range", 1)] {
        let (server, next) = after_thinking([refused(message)]).await;
        let error = next.plain(server.anthropic()).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Rejected);
        assert_eq!(server.requests().await.len(), 1 + requests);
    }
}

#[tokio::test]
async fn stop_reasons_and_cache_writes_are_read() {
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300});
    let call = json!({"type": "tool_use", "id": "a", "name": "look", "input": {}});
    for (reason, expected, arguments) in [
        ("max_tokens", Finish::Length, ""),
        ("model_context_window_exceeded", Finish::Length, ""),
        ("refusal", Finish::Refusal, "{}"),
        ("stop_sequence", Finish::Complete, "{}"),
    ] {
        let body = json!({"content": [call], "stop_reason": reason, "usage": usage});
        let server = Server::replying([json_reply(200, body)]).await;
        let response = hello().plain(server.anthropic()).await.unwrap();
        assert_eq!((response.finish, calls(&response)), (expected, vec![("look", arguments)]));
        assert_eq!((response.usage.input_tokens, response.usage.cache_write_tokens), (321, 300));
    }
}

#[tokio::test]
async fn calls_do_not_outlive_a_failed_or_unknown_stop_reason() {
    for (reason, attempts) in [("schema_enforcement_failed", 2), ("something_new", 1)] {
        let call = json!({"type": "tool_use", "id": "a", "name": "look", "input": {}});
        let chat_call = json!({"id": "a", "function": {"name": "look", "arguments": "{}"}});
        let choice = json!({"message": {"tool_calls": [chat_call]}, "finish_reason": reason});
        let body = json!({"content": [call], "stop_reason": reason, "choices": [choice]});
        let server = Server::replying([json_reply(200, body)]).await;
        for model in [server.anthropic(), server.openai()] {
            let error = hello().plain(model.retries(1)).await.unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
        assert_eq!(server.requests().await.len(), 2 * attempts);
    }
}

/// The events of one message, from blocks that each come with one delta.
fn message_events(blocks: &[(Value, Value)], stop_reason: &str) -> Vec<Value> {
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
    for (index, (block, delta)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
    }
    let delta = json!({"stop_reason": stop_reason});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 5}}));
    events
}

fn saying(words: &str) -> (Value, Value) {
    (text(""), json!({"type": "text_delta", "text": words}))
}

#[tokio::test]
async fn a_second_message_start_discards_the_first_message() {
    let thinking =
        |words| (json!({"type": "thinking"}), json!({"type": "thinking_delta", "thinking": words}));
    let call = |id, input| {
        let block = json!({"type": "tool_use", "id": id, "name": "look", "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input}))
    };
    let mut events = message_events(&[thinking("First."), saying("Wai"), call("a", "{\"at")], "");
    events.extend(message_events(&[thinking("Second."), call("b", r#"{"at":1}"#)], "tool_use"));
    let server = Server::replying([stream(events)]).await;
    let (response, seen) = hello().watched(&server.anthropic().build().unwrap()).await;
    let response = response.unwrap();
    assert_eq!((&*response.message.text(), calls(&response)), ("", vec![("look", r#"{"at":1}"#)]));
    assert_eq!((seen.restarts, &*seen.reasoning, &*seen.text), (1, "Second.", ""));
}

#[tokio::test]
async fn a_streamed_compaction_block_goes_back_whole() {
    let delta =
        json!({"type": "compaction_delta", "content": "So far.", "encrypted_content": "c2ln"});
    let blocks = [(json!({"type": "compaction", "content": null}), delta), saying("Hi.")];
    let server = Server::replying([stream(message_events(&blocks, "end_turn"))]).await;
    let reply = hello().plain(server.anthropic()).await.unwrap().message;
    ask([reloaded(&reply)]).plain(server.anthropic()).await.unwrap();
    let whole = json!({"type": "compaction", "content": "So far.", "encrypted_content": "c2ln"});
    assert_eq!(server.last_body().await["messages"][1]["content"], json!([whole, text("Hi.")]));
}

#[tokio::test]
async fn a_paused_turn_goes_on_as_one_reply_but_not_for_ever() {
    let search = json!({"type": "server_tool_use", "id": "s", "name": "search", "input": {}});
    let paused =
        || stream(message_events(&[saying("One."), (search.clone(), json!({}))], "pause_turn"));
    let server =
        Server::replying([paused(), stream(message_events(&[saying(" Two.")], "end_turn"))]).await;
    let (response, seen) = hello().watched(&server.anthropic().build().unwrap()).await;
    let response = response.unwrap();
    assert_eq!((response.finish, &*response.message.text()), (Finish::Complete, "One. Two."));
    assert_eq!(
        (&*seen.text, seen.usage, seen.calls.len()),
        ("One. Two.", Some(Usage::new(20, 10)), 0)
    );
    assert_eq!(response.usage, Usage::new(20, 10));
    let so_far = json!({"role": "assistant", "content": [text("One."), search]});
    assert_eq!(server.last_body().await["messages"].as_array().unwrap()[1..], [so_far]);

    ask([response.message]).plain(server.anthropic()).await.unwrap();
    let whole = json!([text("One."), search, text(" Two.")]);
    assert_eq!(server.last_body().await["messages"][1]["content"], whole);

    let server = Server::replying([paused()]).await;
    assert_eq!(hello().plain(server.anthropic()).await.unwrap().finish, Finish::Length);
    assert_eq!(server.requests().await.len(), 11);
}

#[tokio::test]
async fn a_refusal_keeps_its_explanation() {
    let ending =
        json!({"stop_reason": "refusal", "stop_details": {"explanation": "It could do harm."}});
    let mut whole = ending.clone();
    whole["content"] = json!([]);
    for reply in
        [json_reply(200, whole), stream([json!({"type": "message_delta", "delta": ending})])]
    {
        let server = Server::replying([reply]).await;
        let response = hello().plain(server.anthropic()).await.unwrap();
        assert_eq!(
            (response.finish, response.refusal.unwrap()),
            (Finish::Refusal, "It could do harm.".into())
        );
    }
}

#[tokio::test]
async fn a_type_of_thinking_that_has_no_block_binding_is_not_sent_one() {
    for kind in ["between_tools", "disabled"] {
        let (server, next) = after_thinking([refused(STALE), fine()]).await;
        next.plain(server.anthropic().extra_body("thinking", json!({"type": kind}))).await.unwrap();
        let bodies = server.bodies().await;
        assert_eq!((bodies.len(), &bodies[2]["thinking"]), (3, &json!({"type": kind})));
        assert!(!bodies[2].to_string().contains("signature"));
    }
}

#[tokio::test]
async fn argument_names_that_claude_refuses_get_aliases_both_ways() {
    let long = "x".repeat(65);
    let names = ["DateSent<", "DateSent>", "filter[id]", "größe", &long, "page.size"];
    let properties = serde_json::Map::from_iter(names.map(|name| (name.into(), json!({}))));
    let mut ask = hello().tool(json!({"properties": properties, "required": names}));
    let server = Server::replying([fine()]).await;
    ask.plain(server.anthropic()).await.unwrap();
    let schema = &server.last_body().await["tools"][0]["input_schema"];
    let keys = schema["required"].as_array().unwrap().iter().map(|key| key.as_str().unwrap());
    let keys: Vec<_> = keys.collect();
    for key in &keys {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        assert!(
            key.len() <= 64 && key.bytes().all(is_allowed) && schema["properties"][key].is_object()
        );
    }
    assert_eq!((schema["properties"].as_object().unwrap().len(), keys[5]), (6, "page.size"));

    let numbered = |keys: &[&str]| Value::from_iter(keys.iter().copied().zip(0..));
    let call = json!({"type": "tool_use", "id": "a", "name": "tool0", "input": numbered(&keys)});
    let server = Server::replying([json_reply(200, json!({"content": [call]}))]).await;
    let reply = ask.plain(server.anthropic()).await.unwrap().message;
    assert_eq!(reply.tool_calls[0].arguments.parse::<Value>().unwrap(), numbered(&names));
    ask.messages.push(reply);
    ask.plain(server.anthropic()).await.unwrap();
    assert_eq!(server.last_body().await["messages"][1]["content"], json!([call]));
}
