use agent_core::{Content, Finish, Media, Message, ToolCall};
use agent_models::{ChatModel, Dialect};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) async fn sent(dialect: Dialect, ask: Ask) -> Value {
    let server = Server::replying([fine()]).await;
    ask.plain(server.openai().dialect(dialect)).await.unwrap();
    server.last_body().await
}

#[tokio::test]
async fn a_bare_request_holds_nothing_that_was_not_set() {
    let server = Server::replying([recorded("chat-tool-auto.200.json")]).await;
    let response = hello().plain(server.openai().api_key("key1")).await.unwrap();

    let request = &server.requests().await[0];
    assert_eq!(request.url.path(), "/v1/chat/completions");
    assert_eq!(request.headers["authorization"], "Bearer key1");
    let messages = json!([{"role": "user", "content": "Hello"}]);
    assert_eq!(server.last_body().await, json!({"model": "small", "messages": messages}));
    assert_eq!(calls(&response), [("get_weather", r#"{"city": "Paris"}"#)]);
    assert_eq!(response.message.content, Content::None);
    assert_eq!((response.usage.input_tokens, response.usage.output_tokens), (165, 31));
}

#[tokio::test]
async fn a_recorded_stream_gives_its_text_in_pieces() {
    let server = Server::replying([recorded("chat-text-stream.200.sse")]).await;
    let (response, pieces) = hello().streamed(server.openai()).await;
    assert!(pieces.len() > 3);
    assert_eq!(response.unwrap().message.text(), pieces.concat());
    assert_eq!(server.last_body().await["stream_options"]["include_usage"], true);
}

#[tokio::test]
async fn a_server_may_stream_or_not_whatever_was_asked() {
    let server = Server::replying([fine(), recorded("chat-parallel-stream.200.sse")]).await;
    assert_eq!(hello().streamed(server.openai()).await.1, ["Fine."]);
    let response = hello().plain(server.openai()).await.unwrap();
    assert_eq!(calls(&response).len(), 2);
    assert_eq!((response.usage.input_tokens, response.usage.output_tokens), (168, 49));
}

#[tokio::test]
async fn each_dialect_gets_the_fields_that_it_knows() {
    let server = Server::replying([fine()]).await;
    for (dialect, expected) in [
        (Dialect::Generic, "max_tokens parallel_tool_calls response_format stream_options"),
        (Dialect::OpenAi, "max_completion_tokens response_format stream_options"),
        (Dialect::Gemini, "max_tokens stream_options"),
        (Dialect::Mistral, "max_tokens"),
    ] {
        let mut ask = hello().tool(json!({})).output(json!({"type": "object"}));
        ask.temperature = Some(0.0);
        ask.streamed(server.openai().dialect(dialect).max_tokens(9)).await.0.unwrap();

        let body = server.last_body().await;
        let mut fields: Vec<_> = body.as_object().unwrap().keys().map(String::as_str).collect();
        let common = ["model", "messages", "tools", "stream", "temperature"];
        let mut expected: Vec<_> = expected.split(' ').chain(common).collect();
        fields.sort_unstable();
        expected.sort_unstable();
        assert_eq!(fields, expected);
    }
    let body = sent(Dialect::DeepSeek, hello().output(json!({"type": "object"}))).await;
    assert_eq!(body["response_format"], json!({"type": "json_object"}));
}

#[tokio::test]
async fn an_untidy_history_is_sent_in_an_order_that_servers_accept() {
    let broken = ToolCall::new("b", "no such tool!", r#"{"city":"#);
    let history = [
        Message::system("Be brief."),
        Message::tool_result("gone", "lost"),
        calling(&["a"]).with_calls([broken]),
        Message::user("Hurry"),
        Message::tool_error("b", "no luck"),
        Message::system("Ana likes tea."),
        Message::assistant(" "),
    ];
    let call = |id, name| json!({"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}});
    let interrupted = format!("Error: {}", Message::interrupted("a").text());
    assert_eq!(
        sent(Dialect::Generic, ask(history)).await["messages"],
        json!([
            {"role": "system", "content": "Be brief.\n\nAna likes tea."},
            {"role": "user", "content": "[The result of an earlier tool call:]\n\nlost"},
            {"role": "assistant", "content": null, "tool_calls": [call("a", "look"), call("b", "no_such_tool_")]},
            {"role": "tool", "tool_call_id": "a", "content": interrupted},
            {"role": "tool", "tool_call_id": "b", "content": "Error: no luck"},
            {"role": "user", "content": "Hurry"},
        ])
    );
}

#[tokio::test]
async fn ids_are_unique_acceptable_and_the_same_as_the_conversation_grows() {
    let long = "x".repeat(41);
    let ids = ["call_0", "call_0", "", &long];
    let round = || [calling(&ids)].into_iter().chain(ids.map(|id| Message::tool_result(id, "ok")));
    for (dialect, lengths) in [(Dialect::OpenAi, 1..=40), (Dialect::Mistral, 9..=9)] {
        let short = sent(dialect, ask(round())).await;
        let long = sent(dialect, ask(round().chain(round()))).await;
        let messages = long["messages"].as_array().unwrap();
        assert_eq!(short["messages"].as_array().unwrap()[..], messages[..6]);

        let mut seen = std::collections::HashSet::new();
        for round in messages[1..].chunks(5) {
            for (call, result) in round[0]["tool_calls"].as_array().unwrap().iter().zip(&round[1..])
            {
                let id = call["id"].as_str().unwrap();
                assert!(lengths.contains(&id.len()) && seen.insert(id), "{id}");
                assert_eq!(
                    (&result["tool_call_id"], &result["content"]),
                    (&call["id"], &json!("ok"))
                );
            }
        }
        assert_eq!(seen.len(), 8);
    }
}

#[tokio::test]
async fn reasoning_goes_back_unchanged_and_only_to_its_own_server() {
    let detail = |text| json!({"type": "reasoning.text", "index": 0, "text": text});
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "abc"});
    let reply = stream([
        chunk(json!({"reasoning_content": "Let me ", "reasoning_details": [detail("Let me ")]})),
        chunk(json!({"reasoning_content": "see.", "reasoning_details": [detail("see."), sealed]})),
        chunk(json!({"content": "Four.", "reasoning": null})),
        finish("stop"),
    ]);
    let (server, other) = (Server::replying([reply]).await, Server::replying([fine()]).await);
    let (response, pieces) = hello().streamed(server.openai()).await;
    assert_eq!(pieces, ["Four."]);

    let again = ask([Message::user("Hello"), response.unwrap().message]);
    again.plain(server.openai()).await.unwrap();
    assert_eq!(
        server.last_body().await["messages"][1],
        json!({
            "role": "assistant", "content": "Four.", "reasoning_content": "Let me see.",
            "reasoning_details": [detail("Let me see."), sealed],
        })
    );
    let behind_gateway = server.openai().base_url(format!("{}/other/v1", server.0.uri()));
    for (server, model) in [
        (&other, other.openai()),
        (&other, other.anthropic()),
        (&server, behind_gateway),
        (&server, ChatModel::openai("large").base_url(server.url())),
    ] {
        again.plain(model).await.unwrap();
        assert!(!server.last_body().await.to_string().contains("Let me"));
    }
}

#[tokio::test]
async fn content_may_be_a_list_of_thinking_and_text() {
    let content = json!([
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]},
        {"type": "text", "text": "Four."},
    ]);
    let server = Server::replying([completion(json!({"content": content}), "stop")]).await;
    let reply = hello().plain(server.openai()).await.unwrap().message;
    assert_eq!(reply.text(), "Four.");
    ask([reply]).plain(server.openai()).await.unwrap();
    assert_eq!(
        server.last_body().await["messages"][1],
        json!({"role": "assistant", "content": content})
    );
}

#[tokio::test]
async fn another_models_calls_get_what_each_dialect_demands() {
    let history = || {
        ask([
            "Hello".into(),
            calling(&["a"]),
            Message::tool_result("a", "ok"),
            "Go on".into(),
            Message::assistant("Done."),
        ])
    };
    let gemini = sent(Dialect::Gemini, history()).await;
    let extra = &gemini["messages"][1]["tool_calls"][0]["extra_content"];
    assert_eq!(extra["google"]["thought_signature"], "skip_thought_signature_validator");
    let deepseek = sent(Dialect::DeepSeek, history()).await;
    for at in [1, 4] {
        assert_eq!(deepseek["messages"][at]["reasoning_content"], "");
    }
    assert_eq!(sent(Dialect::Mistral, history()).await["messages"][3]["role"], "assistant");
}

#[tokio::test]
async fn endings_are_told_apart() {
    for (message, reason, expected) in [
        (json!({"content": "No"}), "length", Finish::Length),
        (json!({"content": "No"}), "MAX_TOKENS", Finish::Length),
        (json!({"content": "No"}), "content_filter", Finish::Refusal),
        (json!({"content": "No"}), "content_filter: RECITATION", Finish::Refusal),
        (json!({"content": null, "refusal": "No"}), "stop", Finish::Refusal),
        (json!({"content": "No", "tool_calls": null}), "eos", Finish::Complete),
    ] {
        let server = Server::replying([completion(message, reason)]).await;
        let response = hello().plain(server.openai()).await.unwrap();
        assert_eq!((response.finish, &*response.message.text()), (expected, "No"));
    }
}

#[tokio::test]
async fn an_unfinished_reply_never_passes_for_whole() {
    let filtered = json!({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]});
    let closed_twice = stream([chunk(json!({"content": "No"})), finish("length"), finish("stop")]);
    let malformed = completion(json!({}), "function_call_filter: MALFORMED_FUNCTION_CALL");
    let server = Server::replying([json_reply(200, filtered), closed_twice, malformed]).await;
    for expected in [Finish::Refusal, Finish::Length] {
        assert_eq!(hello().plain(server.openai()).await.unwrap().finish, expected);
    }
    let error = hello().plain(server.openai().retries(0)).await.unwrap_err();
    assert!(error.to_string().contains("malformed_function_call"), "{error}");
}

#[tokio::test]
async fn usage_counts_cached_and_hidden_tokens() {
    let usage = json!({
        "prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 125,
        "prompt_tokens_details": {"cached_tokens": 80},
        "completion_tokens_details": {"reasoning_tokens": 20},
    });
    let reply = stream([finish("stop"), json!({"choices": [], "usage": usage})]);
    let server = Server::replying([reply]).await;
    let usage = hello().plain(server.openai()).await.unwrap().usage;
    assert_eq!((usage.input_tokens, usage.cache_read_tokens), (100, 80));
    assert_eq!((usage.output_tokens, usage.reasoning_tokens), (25, 20));
}

#[tokio::test]
async fn usage_and_done_end_a_stream_that_gives_no_finish_reason() {
    let (hi, usage) = (chunk(json!({"content": "Hi"})), json!({"usage": {"prompt_tokens": 3}}));
    for (ending, is_whole) in [
        (format!("data: {usage}\n\ndata: [DONE]\n\n"), true),
        (format!("data: {usage}\n\n"), false),
        ("data: [DONE]\n\n".into(), false),
    ] {
        let server = Server::replying([raw_stream(format!("data: {hi}\n\n{ending}"))]).await;
        let text = hello().plain(server.openai().retries(0)).await.map(|r| r.message.content);
        assert_eq!(text.ok(), is_whole.then(|| "Hi".into()));
    }
}

#[tokio::test]
async fn groq_reports_errors_and_usage_in_a_field_of_its_own() {
    let ended = |groq: Value| {
        let mut last = finish("stop");
        last["x_groq"] = groq;
        stream([chunk(json!({"content": "Half"})), last])
    };
    let usage = json!({"usage": {"prompt_tokens": 3}, "error": null});
    let server = Server::replying([ended(json!({"error": "over_capacity"})), ended(usage)]).await;
    let error = hello().streamed(server.openai()).await.0.unwrap_err();
    assert!(error.is_unavailable() && error.to_string().contains("over_capacity"), "{error}");
    assert_eq!(hello().plain(server.openai()).await.unwrap().usage.input_tokens, 3);
}

#[tokio::test]
async fn mistral_gets_its_thinking_signature_back_and_audio_as_a_string() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}], "signature": "c2ln"});
    let content = json!([thinking, {"type": "text", "text": "Four."}]);
    let server = Server::replying([completion(json!({"content": content}), "stop")]).await;
    let model = server.openai().dialect(Dialect::Mistral);
    let reply = reloaded(&hello().plain(model.clone()).await.unwrap().message);
    let audio = Message::user([Media::from_bytes("audio/wav", b"wav").into()]);
    ask([audio, reply]).plain(model).await.unwrap();
    let messages = &server.last_body().await["messages"];
    assert_eq!(messages[0]["content"], json!([{"type": "input_audio", "input_audio": "d2F2"}]));
    assert_eq!(messages[1], json!({"role": "assistant", "content": content}));
}
