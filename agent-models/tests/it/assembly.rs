//! Streams that are split, labelled, cut and damaged at random.

use std::iter;

use agent_core::ModelErrorKind;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const RECORDINGS: [(&str, Adapter); 2] = [
    ("chat-parallel-stream.200.sse", Server::openai),
    ("messages-tool-stream.200.sse", Server::anthropic),
];

fn words(random: &mut Rng) -> String {
    let pieces = ["a", " ", "é", "世", "🙂", "{", "}", "\"", "\\", "\n", "data: ", "[DONE]"];
    let count = random.usize(1..12);
    iter::repeat_with(|| *random.choice(&pieces).unwrap()).take(count).collect()
}

fn split(text: &str, random: &mut Rng) -> Vec<String> {
    let mut pieces = vec![String::new()];
    for character in text.chars() {
        if random.u8(..4) == 0 {
            pieces.push(String::new());
        }
        pieces.last_mut().unwrap().push(character);
    }
    pieces
}

fn some_calls(random: &mut Rng) -> Vec<(&'static str, String)> {
    let count = random.usize(1..5);
    let call = |_| {
        let arguments = json!({"q": words(random), "more": {"n": [{}, {}]}});
        (["find", "look"][random.usize(..2)], arguments.to_string())
    };
    (0..count).map(call).collect()
}

/// The ways in which servers label a call's fragments: its index and id, given its position and
/// whether this is its first fragment.
const LABELS: [fn(usize, bool) -> Value; 9] = [
    |n, first| json!({"index": n, "id": first.then(|| format!("c{n}"))}),
    |n, _| json!({"index": n + 1, "id": format!("c{n}")}),
    |n, _| json!({"index": n, "id": ""}),
    |n, _| json!({"index": n, "id": "same"}),
    |n, _| json!({"id": format!("c{n}")}),
    |n, _| json!({"index": 0, "id": format!("c{n}")}),
    // These cannot tell interleaved calls apart.
    |n, first| json!({"index": 0, "id": first.then(|| format!("c{n}"))}),
    |n, first| json!({"id": first.then(|| format!("c{n}"))}),
    |n, first| json!({"index": n, "id": format!("c{n}{first}")}),
];

#[tokio::test]
async fn chunks_give_the_same_reply_however_they_are_split_and_labelled() {
    for seed in 0..270 {
        let random = &mut Rng::with_seed(seed);
        let style = seed as usize % LABELS.len();
        let (text, expected) = (words(random), some_calls(random));
        let repeats_name = style < 8 && random.bool();
        let mut queues: Vec<Vec<Value>> = Vec::new();
        for (n, (name, arguments)) in expected.iter().enumerate() {
            let fragments = split(arguments, random).into_iter().enumerate().map(|(at, piece)| {
                let mut call = LABELS[style](n, at == 0);
                let name = (at == 0 || repeats_name).then_some(name);
                call["function"] = json!({"name": name, "arguments": piece});
                call_chunk(call)
            });
            queues.push(fragments.collect());
        }
        let mut events: Vec<_> =
            split(&text, random).iter().map(|t| chunk(json!({"content": t}))).collect();
        if style < 6 {
            events.extend(queues.iter_mut().map(|queue| queue.remove(0)));
            while queues.iter().any(|queue| !queue.is_empty()) {
                let queue = &mut queues[random.usize(..expected.len())];
                events.extend(queue.drain(..queue.len().min(1)));
            }
        }
        events.extend(queues.into_iter().flatten().chain([finish("stop")]));

        let server = Server::replying([stream(events)]).await;
        let (response, pieces) = hello().streamed(server.openai()).await;
        let response = response.unwrap();
        let expected: Vec<_> = expected.iter().map(|(name, json)| (*name, &**json)).collect();
        assert_eq!((pieces.concat(), calls(&response)), (text, expected), "seed {seed}");
        let ids = response.message.tool_calls.iter().map(|call| &call.id);
        let ids: std::collections::HashSet<_> = ids.filter(|id| !id.is_empty()).collect();
        assert_eq!(ids.len(), response.message.tool_calls.len());
    }
}

#[tokio::test]
async fn whole_calls_with_neither_id_nor_index_stay_apart() {
    let call =
        |name, arguments| call_chunk(json!({"function": {"name": name, "arguments": arguments}}));
    let events = [
        call("look", json!(r#"{"at":1}"#)),
        call("look", json!({"at": 2})),
        call("wait", json!("")),
        call("rest", Value::Null),
        finish("stop"),
    ];
    let server = Server::replying([stream(events)]).await;
    let response = hello().plain(server.openai()).await.unwrap();
    let expected =
        [("look", r#"{"at":1}"#), ("look", r#"{"at":2}"#), ("wait", "{}"), ("rest", "{}")];
    assert_eq!(calls(&response), expected);
}

#[tokio::test]
async fn events_give_the_same_message_as_a_plain_reply() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let mut blocks = Vec::new();
        for (n, (name, arguments)) in some_calls(random).into_iter().enumerate() {
            let input: Value = arguments.parse().unwrap();
            blocks.push(
                json!({"type": "thinking", "thinking": words(random), "signature": words(random)}),
            );
            blocks.push(json!({"type": "text", "text": words(random)}));
            blocks.push(
                json!({"type": "tool_use", "id": format!("c{n}"), "name": name, "input": input}),
            );
        }
        random.shuffle(&mut blocks);

        let mut events = vec![json!({"type": "ping"})];
        for (index, block) in blocks.iter().enumerate() {
            let (mut start, mut deltas) = (block.clone(), Vec::new());
            for field in ["thinking", "signature", "text", "input"] {
                let (kind, key, whole, empty) = match block.get(field) {
                    None => continue,
                    Some(Value::String(text)) => (field, field, text.clone(), json!("")),
                    Some(input) => ("input_json", "partial_json", input.to_string(), json!({})),
                };
                start[field] = empty;
                deltas.extend(split(&whole, random).into_iter().map(|piece| {
                    let delta = json!({"type": format!("{kind}_delta"), key: piece});
                    json!({"type": "content_block_delta", "index": index, "delta": delta})
                }));
            }
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            events.extend(deltas);
        }
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}));

        let server =
            Server::replying([stream(events), json_reply(200, json!({"content": blocks}))]).await;
        let (streamed, pieces) = hello().streamed(server.anthropic()).await;
        let plain = hello().plain(server.anthropic()).await.unwrap();
        assert_eq!(pieces.concat(), plain.message.text());
        assert_eq!(streamed.unwrap(), plain, "seed {seed}");
    }
}

#[tokio::test]
async fn a_stream_cut_anywhere_before_its_finish_reason_is_an_error() {
    let mut random = Rng::with_seed(3);
    for (file, adapter) in RECORDINGS {
        let whole = recording(file);
        let reason = whole.find(r#"_reason":"tool_"#).unwrap();
        let end = reason + whole[reason..].find("\n\n").unwrap() + 2;
        let cuts = iter::repeat_with(|| whole[..random.usize(..end)].to_owned()).take(40);
        let early_done =
            whole[..whole[..reason].rfind("\n\n").unwrap()].to_owned() + "\n\ndata: [DONE]\n\n";
        for cut in cuts.chain([early_done]) {
            let server = Server::replying([raw_stream(cut)]).await;
            let error = hello().plain(adapter(&server).retries(0)).await.unwrap_err();
            assert_eq!(error.kind(), ModelErrorKind::BadReply);
        }
        let server = Server::replying([raw_stream(&whole[..end])]).await;
        assert!(!calls(&hello().plain(adapter(&server)).await.unwrap()).is_empty());
    }
}

/// Replaces one value, at any depth, with one of another type.
pub(crate) fn damage(value: &mut Value, random: &mut Rng) {
    let mut children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if !children.is_empty() && random.u8(..6) > 0 {
        return damage(children.swap_remove(random.usize(..children.len())), random);
    }
    let odd = json!([null, true, -1, u64::MAX, "", "#", [], [[]], {}, {"$ref": "#"}]);
    *value = odd[random.usize(..10)].clone();
}

#[tokio::test]
async fn a_damaged_stream_gives_an_error_or_a_reply_that_can_be_sent_back() {
    let (mut random, mut replies) = (Rng::with_seed(4), 0);
    for (file, adapter) in RECORDINGS.into_iter().cycle().take(300) {
        let whole = recording(file);
        let data = whole.lines().filter_map(|line| line.strip_prefix("data: ")?.parse().ok());
        let mut events: Vec<Value> = data.collect();
        for _ in 0..4 {
            let at = random.usize(..events.len());
            damage(&mut events[at], &mut random);
        }
        let server = Server::replying([stream(events), fine()]).await;
        if let Ok(response) = hello().streamed(adapter(&server).retries(0)).await.0 {
            ask([response.message]).plain(adapter(&server)).await.unwrap();
            replies += 1;
        }
    }
    assert!((30..270).contains(&replies), "{replies}");
}
