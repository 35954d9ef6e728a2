//! OpenAI's Responses API.

use agent_core::{
    Assistant, Caller, Content, Finish, Media, MediaKind, Message, ModelErrorKind as Kind, Part,
    Run,
};
use agent_models::{ChatModel, Dialect};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

pub(crate) fn reasoning(seal: &str) -> Value {
    let summary = json!([{"type": "summary_text", "text": "Hmm."}]);
    json!({"type": "reasoning", "id": format!("rs_{seal}"), "summary": summary, "encrypted_content": seal})
}

pub(crate) fn said(text: &str, phase: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
    json!({
        "type": "message", "id": format!("msg_{phase}"), "role": "assistant",
        "status": "completed", "phase": phase, "content": content,
    })
}

pub(crate) fn call(id: &str) -> Value {
    json!({
        "type": "function_call", "id": format!("fc_{id}"), "call_id": id,
        "name": "get_weather", "arguments": r#"{"city":"Oslo"}"#,
    })
}

fn body(output: &[Value]) -> Value {
    let usage = json!({
        "input_tokens": 100, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 4}, "total_tokens": 109,
    });
    json!({"status": "completed", "error": null, "output": output, "usage": usage})
}

pub(crate) fn response(output: &[Value]) -> ResponseTemplate {
    json_reply(200, body(output))
}

/// The events that OpenAI sends for this output, with a delta for each character.
pub(crate) fn events(output: &[Value]) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"error": null}})];
    for (index, item) in output.iter().enumerate() {
        let (kind, field, whole) = match item["type"].as_str().unwrap() {
            "reasoning" => {
                ("reasoning_summary_text", "encrypted_content", &item["summary"][0]["text"])
            }
            "message" => ("output_text", "content", &item["content"][0]["text"]),
            _ => ("function_call_arguments", "arguments", &item["arguments"]),
        };
        let mut started = item.clone();
        started[field] = if field == "content" { json!([]) } else { json!("") };
        events.push(
            json!({"type": "response.output_item.added", "output_index": index, "item": started}),
        );
        events.extend(whole.as_str().unwrap().chars().map(|piece| {
            let kind = format!("response.{kind}.delta");
            json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": piece})
        }));
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    events.push(json!({"type": "response.completed", "response": body(output)}));
    events
}

fn user(text: &str) -> Value {
    json!({"type": "message", "role": "user", "content": text})
}

fn output(id: &str, output: impl Into<Value>) -> Value {
    json!({"type": "function_call_output", "call_id": id, "output": output.into()})
}

fn without_id(mut item: Value) -> Value {
    item.as_object_mut().unwrap().remove("id");
    item
}

#[tokio::test]
async fn a_request_has_the_shape_that_the_api_demands() {
    let server = Server::replying([fine()]).await;
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let mut ask = ask([Message::system("Be brief."), "Hello".into()]).tool(json!({}));
    ask.temperature = Some(0.5);
    let model = server.responses().dialect(Dialect::OpenAi).api_key("key1").max_tokens(99);
    let model = model.extra_body("reasoning_effort", "low").extra_body("verbosity", "high");
    ask.output(schema.clone()).plain(model).await.unwrap();

    let request = &server.requests().await[0];
    assert_eq!(request.url.path(), "/v1/responses");
    assert_eq!(request.headers["authorization"], "Bearer key1");
    let parameters = json!({"type": "object", "properties": {}});
    let format = json!({"type": "json_schema", "name": "reply", "schema": schema, "strict": false});
    assert_eq!(
        server.last_body().await,
        json!({
            "model": "small", "store": false, "include": ["reasoning.encrypted_content"],
            "max_output_tokens": 99, "temperature": 0.5, "reasoning": {"effort": "low"},
            "text": {"format": format, "verbosity": "high"},
            "tools": [{"type": "function", "name": "tool0", "description": "A tool.", "parameters": parameters, "strict": false}],
            "input": [{"type": "message", "role": "system", "content": "Be brief."}, user("Hello")],
        })
    );
}

#[tokio::test]
async fn an_agent_calls_a_tool_and_its_reasoning_goes_back_with_the_call() {
    let first = [reasoning("one"), said("Let me look.", "commentary"), call("a"), call("b")];
    let second = [reasoning("two"), said("It is 18 °C.", "final_answer")];
    for serve in [response, |output: &[Value]| stream(events(output))] {
        let server = Server::replying([serve(&first), serve(&second)]).await;
        let (tool, asked) = weather();
        let agent = Assistant::builder("forecaster").prompt("Help.").tool(tool);
        let agent = agent.model(server.responses().build().unwrap()).build().unwrap();
        let outcome = Run::new(agent, Caller::local(), "Oslo?").await.unwrap();

        assert_eq!(outcome.text(), "It is 18 °C.");
        assert_eq!(*asked.lock().unwrap(), ["Oslo", "Oslo"]);
        let input = server.last_body().await["input"].as_array().unwrap().clone();
        assert_eq!(input[2..6], first);
        assert_eq!([&input[6]["call_id"], &input[7]["call_id"]], ["a", "b"]);
    }
}

#[tokio::test]
async fn a_stream_gives_reasoning_arguments_and_usage_apart_from_the_answer() {
    let items =
        [reasoning("one"), said("Wait.", "commentary"), said("Één", "final_answer"), call("a")];
    // Some servers give no positions, leave items out of the last event, or close an item never or twice.
    let quirks: [fn(&mut Vec<Value>); 6] = [
        |_| {},
        |events| events.iter_mut().for_each(|event| event["output_index"] = Value::Null),
        |events| events.last_mut().unwrap()["response"]["output"] = json!([]),
        |events| events.retain(|event| event["type"] != "response.output_item.done"),
        |events| events.insert(events.len() - 1, events[events.len() - 2].clone()),
        |events| events.last_mut().unwrap()["response"]["output"] = json!([call("a")]),
    ];
    for quirk in quirks {
        let mut events = events(&items);
        quirk(&mut events);
        let server = Server::replying([stream(events), response(&items)]).await;
        let model = server.responses().build().unwrap();
        let (streamed, plain) = (hello().watched(&model).await, hello().watched(&model).await);
        assert_eq!(server.last_body().await["stream"], true);
        assert_eq!(streamed.1, plain.1);
        let (response, seen) = (streamed.0.unwrap(), streamed.1);
        assert_eq!(response, plain.0.unwrap());

        assert_eq!((&*seen.text, &*seen.reasoning), ("Één", "Hmm.Wait."));
        assert_eq!(seen.calls[&0], ("a get_weather".into(), r#"{"city":"Oslo"}"#.into()));
        let usage = response.usage;
        assert_eq!(
            (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens),
            (100, 60, 30)
        );
        assert_eq!((usage.output_tokens, usage.reasoning_tokens, seen.usage), (9, 4, Some(usage)));
    }
}

#[tokio::test]
async fn reasoning_that_only_the_last_event_holds_keeps_its_place() {
    let items = [reasoning("one"), said("Hi.", "final_answer")];
    let mut unsealed = events(&items);
    for event in unsealed.iter_mut().filter(|event| event["item"]["type"] == "reasoning") {
        event["item"]["encrypted_content"] = Value::Null;
    }
    let mut unannounced = events(&items);
    unannounced.retain(|event| event["output_index"] != 0);
    for events in [unsealed, unannounced] {
        let server = Server::replying([stream(events)]).await;
        let reply = hello().plain(server.responses()).await.unwrap().message;
        ask([reply]).plain(server.responses()).await.unwrap();
        let input = server.last_body().await["input"].as_array().unwrap().clone();
        assert_eq!(input[1..input.len() - 1], items);
    }
}

#[tokio::test]
async fn calls_keep_their_order_when_a_stream_closes_them_all_at_the_end() {
    let server = Server::replying([recorded("responses-parallel-stream.200.sse")]).await;
    let response = hello().plain(server.responses()).await.unwrap();
    let arguments = Vec::from_iter(calls(&response).into_iter().map(|(_, arguments)| arguments));
    assert_eq!(arguments, [r#"{"city": "Paris"}"#, r#"{"city": "Rome"}"#]);
}

#[tokio::test]
async fn commentary_that_is_labelled_late_is_taken_back() {
    let mut events = events(&[said("Wait.", "commentary"), said("Done.", "final_answer")]);
    events[1]["item"]["phase"] = Value::Null;
    let server = Server::replying([stream(events)]).await;
    let (response, seen) = hello().watched(&server.responses().build().unwrap()).await;
    assert_eq!(
        (&*response.unwrap().message.text(), &*seen.text, seen.restarts),
        ("Done.", "Done.", 1)
    );
}

#[tokio::test]
async fn reasoning_never_goes_back_without_what_followed_it() {
    let mut bare = reasoning("one");
    bare["encrypted_content"] = Value::Null;
    let answer =
        json!({"type": "message", "role": "assistant", "content": "Hi.", "phase": "final_answer"});
    let keep: fn(&mut Message) = |_| {};
    let hi = || said("Hi.", "final_answer");
    for (items, change, expected) in [
        (vec![reasoning("one"), hi()], keep, vec![reasoning("one"), hi()]),
        (vec![hi(), reasoning("one")], keep, vec![answer.clone()]),
        (vec![bare, hi()], keep, vec![answer.clone()]),
        (vec![hi(), reasoning("one"), call("a")], |m| m.tool_calls.clear(), vec![answer]),
        (
            vec![reasoning("one"), hi(), call("a")],
            |message| message.content = Content::None,
            vec![
                without_id(call("a")),
                output("a", format!("Error: {}", Message::interrupted("a").text())),
            ],
        ),
    ] {
        let server = Server::replying([response(&items)]).await;
        let mut reply = reloaded(&hello().plain(server.responses()).await.unwrap().message);
        change(&mut reply);
        ask(["Hello".into(), reply, "More".into()]).plain(server.responses()).await.unwrap();
        let expected = [vec![user("Hello")], expected, vec![user("More")]].concat();
        assert_eq!(server.last_body().await["input"], json!(expected));
    }
}

#[tokio::test]
async fn a_conversation_goes_on_under_any_other_api_or_model() {
    let chat_call =
        json!({"id": "a", "function": {"name": "get_weather", "arguments": r#"{"city":"Oslo"}"#}});
    let thinking = json!({"type": "thinking", "thinking": "Hmm.", "signature": "sealed"});
    let tool_use =
        json!({"type": "tool_use", "id": "a", "name": "get_weather", "input": {"city": "Oslo"}});
    let reply = json!({
        "choices": [{"message": {"reasoning_content": "sealed", "tool_calls": [chat_call]}}],
        "content": [thinking, tool_use],
        "output": [reasoning("sealed"), call("a")],
    });
    let server = Server::replying([json_reply(200, reply)]).await;
    let larger = ChatModel::openai("large").base_url(format!("{}/responses", server.url()));
    let models = [server.responses(), larger, server.openai(), server.anthropic()];
    for (first, writer) in models.iter().enumerate() {
        let stored = reloaded(&hello().plain(writer.clone()).await.unwrap().message);
        let next = ask(["Hello".into(), stored, Message::tool_result("a", "Cloudy")]);
        for (second, reader) in models.iter().enumerate() {
            next.plain(reader.clone()).await.unwrap();
            let body = server.last_body().await;
            let text = body.to_string();
            assert!(text.contains("Oslo") && text.contains("Cloudy"), "{text}");
            assert_eq!(text.contains("sealed"), first == second, "{text}");
            if second < 2 && first != second {
                assert_eq!(
                    body["input"],
                    json!([user("Hello"), without_id(call("a")), output("a", "Cloudy")])
                );
            }
        }
    }
}

#[tokio::test]
async fn media_go_as_input_parts_and_in_results_where_the_server_takes_them() {
    let png = || Part::from(Media::from_bytes("image/png", b"png"));
    let attached = [
        png(),
        Media::from_bytes("application/pdf", b"pdf").into(),
        Media::from_url(MediaKind::File, "https://files.example/a.pdf").into(),
        Media::from_bytes("audio/wav", b"wav").into(),
    ];
    let ask = ask([Message::user(attached), calling(&["a"]), Message::tool_error("a", [png()])]);
    let server = Server::replying([fine()]).await;
    ask.plain(server.responses().dialect(Dialect::OpenAi)).await.unwrap();
    let image =
        json!({"type": "input_image", "image_url": "data:image/png;base64,cG5n", "detail": "auto"});
    let text = |text| json!({"type": "input_text", "text": text});
    let input = &server.last_body().await["input"];
    assert_eq!(
        input[0]["content"],
        json!([
            image,
            {"type": "input_file", "filename": "document.pdf", "file_data": "data:application/pdf;base64,cGRm"},
            {"type": "input_file", "file_url": "https://files.example/a.pdf"},
            text("[An attachment of type audio/wav, which you cannot open.]"),
        ])
    );
    assert_eq!(input[2], output("a", json!([text("Error:"), image])));

    ask.plain(server.responses()).await.unwrap();
    let input = &server.last_body().await["input"];
    assert_eq!(input[2], output("a", "Error: [The attachments follow.]"));
    assert_eq!(input[3]["content"], json!([text("[Attached to the result of look:]"), image]));
    ask.plain(server.responses().media(false)).await.unwrap();
    assert!(!server.last_body().await.to_string().contains("base64"));
}

#[tokio::test]
async fn strict_mode_closes_schemas_and_its_nulls_are_removed_again() {
    let schema = json!({"type": "object", "properties": {"note": {"type": "string"}}});
    let mut call = call("a");
    (call["name"], call["arguments"]) = ("tool0".into(), r#"{"note":null}"#.into());
    let server =
        Server::replying([response(&[said(r#"{"note":null}"#, "final_answer"), call])]).await;
    let ask = hello().tool(schema.clone()).output(schema);
    let response = ask.plain(server.responses().strict(true)).await.unwrap();
    assert_eq!((&*response.message.text(), calls(&response)), ("{}", vec![("tool0", "{}")]));
    let body = server.last_body().await;
    for (holder, schema) in [(&body["tools"][0], "parameters"), (&body["text"]["format"], "schema")]
    {
        assert_eq!(
            (&holder["strict"], &holder[schema]["required"]),
            (&json!(true), &json!(["note"]))
        );
    }
}

#[tokio::test]
async fn an_unfinished_reply_never_passes_for_whole() {
    let ended = |kind: &str, response: Value| {
        let mut events = events(&[call("a")]);
        *events.last_mut().unwrap() = json!({"type": kind, "response": response});
        stream(events)
    };
    let incomplete =
        |reason| ended("response.incomplete", json!({"incomplete_details": {"reason": reason}}));
    let failed =
        |code| ended("response.failed", json!({"error": {"code": code, "message": "No."}}));
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let error = |code| stream([json!({"type": "error", "code": code, "message": "No."})]);
    for (reply, expected) in [
        (incomplete("max_output_tokens"), Ok(Finish::Length)),
        (incomplete("reasoning_deadline_exceeded"), Ok(Finish::Length)),
        (incomplete("content_filter"), Ok(Finish::Refusal)),
        (response(&[refusal]), Ok(Finish::Refusal)),
        (failed("server_error"), Err(Kind::Server)),
        (failed("rate_limit_exceeded"), Err(Kind::RateLimited)),
        (failed("invalid_prompt"), Err(Kind::Rejected)),
        (error("context_length_exceeded"), Err(Kind::ContextOverflow)),
        (ended("response.in_progress", json!({})), Err(Kind::BadReply)),
        (json_reply(200, json!({"status": "queued", "output": []})), Err(Kind::BadReply)),
    ] {
        let server = Server::replying([reply]).await;
        let result = hello().plain(server.responses().retries(0)).await;
        assert_eq!(result.map(|response| response.finish).map_err(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn a_damaged_stream_gives_an_error_or_a_reply_that_can_be_sent_back() {
    let whole =
        events(&[reasoning("one"), said("A", "commentary"), said("B", "final_answer"), call("a")]);
    let (mut random, mut replies) = (fastrand::Rng::with_seed(5), 0);
    for _ in 0..300 {
        let mut events = whole.clone();
        for _ in 0..6 {
            crate::assembly::damage(&mut events[random.usize(..whole.len())], &mut random);
        }
        let server = Server::replying([stream(events), fine()]).await;
        let model = server.responses().retries(0).build().unwrap();
        if let Ok(response) = hello().watched(&model).await.0 {
            ask([response.message]).send(&model, None).await.unwrap();
            replies += 1;
        }
    }
    assert!(replies > 30, "{replies}");
}
