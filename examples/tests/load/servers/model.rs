//! An OpenAI-compatible model that makes a turn's planned calls once, and then answers.

use serde_json::{Value, json};

use super::wire::{Request, Response, pieces};
use super::{act, admit};
use crate::marks::{MODEL_KEY, Tag};
use crate::plan::Service;
use crate::wave::{Seen, Wave};

pub(super) fn respond(wave: &Wave, request: &Request) -> Response {
    let body = request.json();
    let messages = body["messages"].as_array().unwrap();
    let text = |message: &Value| message["content"].to_string();
    // Memories come before the question, and a request to write a cut reply again comes after it.
    let has_tag = |it: &Value| it["role"] == "user" && Tag::all_in(&text(it)).next().is_some();
    let question = messages.iter().rposition(has_tag).unwrap();
    let tag = Tag::all_in(&text(&messages[question])).last().unwrap();
    admit(wave, tag, request, MODEL_KEY);

    let mut users = messages.iter().filter(|it| it["role"] == "user").map(text);
    if users.any(|text| Tag::all_in(&text).any(|recalled| recalled.at(0) != tag.at(0))) {
        wave.saw(Seen::OtherThreadRecalled);
    }
    if request.body.contains(&tag.policy()) {
        wave.saw(Seen::PolicyRecalled);
    }

    let calls =
        messages[question..].iter().all(|it| it["role"] == "user").then(|| calls(wave, tag));
    let streamed = body["stream"] == true;
    let service = if streamed { Service::StreamedModel } else { Service::PlainModel };
    act(wave, tag, service, request, |echo| match (echo, calls) {
        // Providers quote a key when they refuse it.
        (Some(echo), _) => Response::error(401, echo),
        (None, Some(calls)) if streamed => {
            let deltas = calls.iter().map(|call| json!({"tool_calls": [call]}));
            stream(deltas, "tool_calls")
        }
        (None, Some(calls)) => {
            plain(json!({"role": "assistant", "tool_calls": calls}), "tool_calls")
        }
        (None, None) if streamed => {
            let deltas = pieces(&tag.answer()).into_iter();
            stream(deltas.map(|piece| json!({"content": piece})), "stop")
        }
        (None, None) => plain(json!({"role": "assistant", "content": tag.answer()}), "stop"),
    })
}

/// Every conversation gets the same call ids.
fn calls(wave: &Wave, tag: Tag) -> Vec<Value> {
    let planned = wave.plan.step(tag).calls.iter().map(|service| {
        let key = if *service == Service::Courier { "task" } else { "parcel" };
        (service.name(), json!({key: tag.to_string()}))
    });
    let search = ("search_conversation_memory", json!({"query": "parcel policy", "limit": 3}));
    let call = |(index, (name, arguments)): (usize, (&str, Value))| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": function})
    };
    planned.chain([search]).enumerate().map(call).collect()
}

fn plain(message: Value, finish: &str) -> Response {
    Response::json(&json!({"choices": [{"index": 0, "message": message, "finish_reason": finish}]}))
}

fn stream(deltas: impl Iterator<Item = Value>, finish: &str) -> Response {
    let choices = deltas
        .map(|delta| json!({"index": 0, "delta": delta}))
        .chain([json!({"index": 0, "delta": {}, "finish_reason": finish})]);
    let chunks = choices.map(|choice| json!({"choices": [choice]}).to_string());
    Response::events(chunks.chain(["[DONE]".to_owned()]))
}
