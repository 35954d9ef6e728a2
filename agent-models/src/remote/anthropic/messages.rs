//! A conversation as Anthropic's `messages`.

use agent_core::{Media, MediaKind, Message, Part};
use serde_json::{Value, json};

use crate::remote::conversation::{Call, Entry};
use crate::remote::media::{IMAGE_TYPES, PDF, readable_parts, user_parts};
use crate::remote::reply::{items, text};

/// Stands in where the API demands a user's message, and one that is not blank.
const NOTHING_SAID: &str = "[No message.]";

pub(super) fn write(entries: &[Entry<'_>], data_key: &str) -> Vec<Value> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut add = |role, blocks: Vec<Value>| match turns.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, earlier)) if *last == role => earlier.extend(blocks),
        _ => turns.push((role, blocks)),
    };
    if !matches!(entries.first(), Some(Entry::User(_))) {
        add("user", vec![text_block(NOTHING_SAID)]);
    }
    for entry in entries {
        match entry {
            Entry::User(message) => add("user", user(message)),
            Entry::Assistant(message, calls) => {
                add("assistant", assistant(message, calls, data_key));
                add("user", calls.iter().map(result).collect());
            }
        }
    }
    // Recent models refuse to go on from an assistant's message.
    if matches!(entries.last(), Some(Entry::Assistant(_, calls)) if calls.is_empty()) {
        add("user", vec![text_block(NOTHING_SAID)]);
    }
    let turns = turns.into_iter().map(|(role, blocks)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    });
    turns.collect()
}

pub(super) fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// The API refuses a block of blank text.
fn unless_blank(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| text_block(text))
}

fn user(message: &Message) -> Vec<Value> {
    let mut blocks = blocks(&user_parts(message, accepts));
    if blocks.is_empty() {
        blocks.push(text_block(NOTHING_SAID));
    }
    if let Some(name) = &message.name {
        blocks.insert(0, text_block(&format!("{name}:")));
    }
    blocks
}

/// Puts the text and the calls back between the opaque blocks, where the reply's layout had them.
fn assistant(message: &Message, calls: &[Call<'_>], data_key: &str) -> Vec<Value> {
    let said = message.text();
    let mut rest = &*said;
    let mut calls = calls.iter().map(tool_use);
    let mut blocks = Vec::new();
    for slot in message.provider_data.get(data_key).map_or(&[][..], items) {
        match text(&slot["type"]) {
            "text" => {
                let length = slot["bytes"].as_u64().and_then(|n| n.try_into().ok());
                let split = length.and_then(|length| rest.split_at_checked(length));
                let piece;
                (piece, rest) = split.unwrap_or((rest, ""));
                blocks.extend(unless_blank(piece));
            }
            "tool_use" => blocks.extend(calls.next()),
            _ => blocks.push(slot.clone()),
        }
    }
    blocks.extend(unless_blank(rest).into_iter().chain(calls));
    blocks
}

fn tool_use(call: &Call<'_>) -> Value {
    let input = call.arguments().unwrap_or_default();
    json!({ "type": "tool_use", "id": call.id, "name": call.name(), "input": input })
}

fn result(call: &Call<'_>) -> Value {
    let result = call.result();
    let mut blocks = blocks(&readable_parts(&result, accepts));
    let mut json = json!({ "type": "tool_result", "tool_use_id": call.id });
    json["content"] = match &mut blocks[..] {
        [] => "[No output.]".into(),
        [only] if only["type"] == "text" => only["text"].take(),
        _ => blocks.into(),
    };
    if result.is_error {
        json["is_error"] = true.into();
    }
    json
}

fn blocks(parts: &[Part]) -> Vec<Value> {
    let block = |part: &Part| match part {
        Part::Text { text, .. } => unless_blank(text),
        Part::Media(media) => Some(media_block(media)),
        _ => None,
    };
    parts.iter().filter_map(block).collect()
}

fn media_block(media: &Media) -> Value {
    let source = match media.inline() {
        Some((media_type, data)) => {
            json!({ "type": "base64", "media_type": media_type, "data": data })
        }
        None => json!({ "type": "url", "url": media.url }),
    };
    let kind = if media.kind == MediaKind::Image {
        "image"
    } else {
        "document"
    };
    Value::from_iter([("type", Value::from(kind)), ("source", source)])
}

fn accepts(media: &Media) -> bool {
    let path = || media.url.split(['?', '#']).next().unwrap_or_default();
    match (media.kind, media.inline()) {
        (MediaKind::Image, None) => true,
        (MediaKind::Image, Some((media_type, _))) => IMAGE_TYPES.contains(&media_type),
        (MediaKind::File, None) => path().to_lowercase().ends_with(".pdf"),
        (MediaKind::File, Some((media_type, _))) => media_type == PDF,
        _ => false,
    }
}
