//! Real providers' recorded replies, read by the adapters and compared with the official SDKs' reading.
//!
//! The recordings are from the test suites of pydantic-ai, rig and vercel/ai.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

use agent_core::{Finish, Message, ModelResponse};
use serde_json::{Value, json};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::*;

/// The recordings that are read differently on purpose, each with the reason.
const DIFFERENCES: [(&str, &str); 2] = [
    (
        "pydantic-ai/test_groq/test_groq_model_web_search_tool_stream#0",
        "Its usage is only in `x_groq`, which OpenAI's SDK does not read. The tokens were billed.",
    ),
    (
        "vercel-ai/anthropic/anthropic-tool-no-args.json#0",
        "Its text starts with a `<thinking>` block, which is reasoning and not the answer.",
    ),
];

fn recordings(api: &str) -> Vec<Value> {
    let folder = std::env::var("SHARED_DATA").expect("SHARED_DATA names the data sets' folder");
    let file = std::fs::File::open(format!("{folder}/recordings/{api}.jsonl.gz")).unwrap();
    let lines = BufReader::new(flate2::read::GzDecoder::new(file)).lines();
    lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

/// Gives the reply that was loaded once, and after it an empty one that adds nothing.
#[derive(Clone, Default)]
struct Player {
    next: Arc<Mutex<Option<ResponseTemplate>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Player {
    fn load(&self, recording: &Value) {
        let status = u16::try_from(recording["status"].as_u64().unwrap()).unwrap();
        let [body, media_type] =
            ["body", "content_type"].map(|key| recording[key].as_str().unwrap());
        *self.next.lock().unwrap() =
            Some(ResponseTemplate::new(status).set_body_raw(body, media_type));
        self.requests.lock().unwrap().clear();
    }
}

impl wiremock::Respond for Player {
    fn respond(&self, request: &wiremock::Request) -> ResponseTemplate {
        self.requests.lock().unwrap().push(String::from_utf8(request.body.clone()).unwrap());
        let empty = json!({"choices": [{"message": {}}], "content": [], "output": []});
        self.next.lock().unwrap().take().unwrap_or_else(|| json_reply(200, empty))
    }
}

fn parsed(arguments: &str) -> Value {
    match arguments.trim() {
        "" => json!({}),
        text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    }
}

/// The SDK's reading. An id that it lacks is null, since the adapters make one up.
fn theirs(expected: &Value) -> Value {
    if expected["ending"] == "error" {
        return json!({"ending": "error"});
    }
    let calls = expected["calls"].as_array().unwrap().iter().map(|call| {
        let id = call["id"].as_str().filter(|id| !id.is_empty());
        json!([id, call["name"], parsed(call["arguments"].as_str().unwrap_or_default())])
    });
    let count = |name: &str| expected["usage"][name].as_u64().unwrap_or(0);
    let input = count("input_tokens");
    json!({
        "ending": expected["ending"],
        "text": expected.get("answer").unwrap_or(&expected["text"]),
        "calls": Value::from_iter(calls),
        "usage": [input, count("output_tokens").max(count("total_tokens").saturating_sub(input))],
    })
}

fn ours(response: Option<&ModelResponse>, requests: usize, theirs: &Value) -> Value {
    let Some(response) = response else {
        return json!({"ending": "error"});
    };
    let calls = response.message.tool_calls.iter().enumerate().map(|(at, call)| {
        let id = theirs["calls"][at][0].is_string().then_some(&call.id);
        json!([id, call.name, parsed(&call.arguments)])
    });
    json!({
        "ending": match response.finish {
            _ if requests > 1 => "paused",
            Finish::Complete => "done",
            Finish::Length => "cut",
            _ => "refused",
        },
        "text": response.message.text(),
        "calls": Value::from_iter(calls),
        "usage": [response.usage.input_tokens, response.usage.output_tokens],
    })
}

/// Every signature and piece of encrypted reasoning in a recorded body.
fn seals(body: &str) -> Vec<String> {
    fn collect(json: &Value, found: &mut Vec<String>) {
        for (key, value) in json.as_object().into_iter().flatten() {
            let is_seal = ["signature", "encrypted_content", "thought_signature"].contains(&&**key);
            found.extend(value.as_str().filter(|seal| is_seal && !seal.is_empty()).map(Into::into));
            collect(value, found);
        }
        json.as_array().into_iter().flatten().for_each(|item| collect(item, found));
    }
    let events = body.lines().filter_map(|line| line.strip_prefix("data:"));
    let mut found = Vec::new();
    for json in events.chain([body]).filter_map(|text| serde_json::from_str::<Value>(text).ok()) {
        // A Responses stream seals an item anew in each event, and the one to keep is in `.done`.
        let kind = json["type"].as_str().unwrap_or_default();
        if !kind.starts_with("response.") || kind == "response.output_item.done" {
            collect(&json, &mut found);
        }
    }
    found
}

async fn replay(api: &str, count: usize, adapter: Adapter) {
    let (player, server) = (Player::default(), MockServer::builder().disable_request_recording());
    let server = Server(server.start().await);
    Mock::given(any()).respond_with(player.clone()).mount(&server.0).await;
    let model = adapter(&server).retries(0).build().unwrap();

    let all = recordings(api);
    assert_eq!(all.len(), count);
    let (mut differing, mut sealed) = (Vec::new(), 0);
    for recording in &all {
        let id = recording["id"].as_str().unwrap();
        player.load(recording);
        let (result, seen) = hello().watched(&model).await;
        let theirs = theirs(&recording["expected"]);
        let ours = ours(result.as_ref().ok(), player.requests.lock().unwrap().len(), &theirs);
        if ours != theirs {
            println!("{id}\n  SDK:  {theirs}\n  ours: {ours} {:?}", result.as_ref().err());
            differing.push(id);
        }
        let Ok(response) = result else { continue };

        assert_eq!(seen.text, response.message.text(), "{id}");
        assert_eq!(seen.usage.unwrap_or_default(), response.usage, "{id}");
        for (at, call) in response.message.tool_calls.iter().enumerate() {
            let streamed = seen.calls.get(&at).map_or("", |(_, arguments)| arguments);
            assert_eq!(parsed(streamed), parsed(&call.arguments), "{id}");
        }

        let calls = response.message.tool_calls.clone();
        let seals = seals(recording["body"].as_str().unwrap());
        if !calls.is_empty() && !seals.is_empty() {
            let results = calls.iter().map(|call| Message::tool_result(&call.id, "ok"));
            let next =
                ask(["Hello".into(), reloaded(&response.message)].into_iter().chain(results));
            next.send(&model, None).await.unwrap();
            let sent = player.requests.lock().unwrap().pop().unwrap();
            assert!(seals.iter().all(|seal| sent.contains(seal)), "{id} lost its reasoning");
            sealed += 1;
        }
    }

    let agreeing = count - differing.len();
    println!("{api}: {agreeing} of {count} agree; {sealed} sent their sealed reasoning back");
    let listed = all.iter().filter_map(|recording| recording["id"].as_str());
    let listed = listed.filter(|id| DIFFERENCES.iter().any(|(known, _)| known == id));
    assert_eq!(differing, Vec::from_iter(listed));
    assert!(agreeing * 100 >= count * 99 && sealed > 0);
}

#[tokio::test]
#[ignore = "needs the recordings in SHARED_DATA"]
async fn chat_completions() {
    replay("chat", 902, Server::openai).await;
}

#[tokio::test]
#[ignore = "needs the recordings in SHARED_DATA"]
async fn messages() {
    replay("messages", 398, Server::anthropic).await;
}

#[tokio::test]
#[ignore = "needs the recordings in SHARED_DATA"]
async fn responses() {
    replay("responses", 356, Server::responses).await;
}
