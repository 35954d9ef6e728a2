//! Messages as HTTP+JSON has them in A2A 0.3, which is neither 1.0's form nor that of JSON-RPC in 0.3.
//!
//! The official Python SDK puts a file's base64 text where its bytes belong, so it is encoded twice
//! on the wire. That SDK cannot read a file in any other form.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::protocol::{Content, Message, Part, compact};

pub(super) fn write(message: &Message) -> Value {
    compact(json!({
        "messageId": message.message_id,
        "role": message.role,
        "content": message.parts.iter().map(write_part).collect::<Value>(),
        "taskId": message.task_id,
        "contextId": message.context_id,
        "extensions": message.extensions,
        "metadata": message.metadata,
    }))
}

fn write_part(part: &Part) -> Value {
    let file = |key: &str, content: &str| {
        ("file", compact(json!({key: content, "name": part.filename, "mimeType": part.media_type})))
    };
    let (kind, content) = match &part.content {
        Content::Text(text) => ("text", json!(text)),
        Content::Bytes(bytes) => file("fileWithBytes", &STANDARD.encode(STANDARD.encode(bytes))),
        Content::Url(url) => file("fileWithUri", url),
        Content::Data(data) if data.is_object() => ("data", json!({"data": data})),
        // 0.3 has only objects.
        Content::Data(data) => ("data", json!({"data": {"value": data}})),
        Content::Unknown => ("text", json!("")),
    };
    compact(json!({kind: content, "metadata": part.metadata}))
}

/// Rewrites a result in the form that the protocol's types read.
pub(super) fn upgrade(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(upgrade),
        Value::Object(fields) => {
            if let Some(parts) = fields.remove("content") {
                fields.insert("parts".into(), parts);
            }
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("parts", Value::Array(parts)) => parts.iter_mut().for_each(upgrade_part),
                    // These fields lead from a result to its parts.
                    ("task" | "statusUpdate" | "artifactUpdate" | "status", field)
                    | ("message" | "history" | "artifact" | "artifacts", field) => upgrade(field),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

fn upgrade_part(part: &mut Value) {
    if let Some(data) = part.pointer_mut("/data/data").map(Value::take) {
        part["data"] = data;
    }
    let Some(file) = part.get_mut("file").and_then(Value::as_object_mut) else { return };
    if let Some(url) = file.remove("fileWithUri") {
        file.insert("url".into(), url);
    }
    if let Some(Value::String(encoded)) = file.remove("fileWithBytes") {
        let inner = STANDARD.decode(&encoded).ok().filter(|inner| STANDARD.decode(inner).is_ok());
        let inner = inner.and_then(|inner| String::from_utf8(inner).ok());
        file.insert("raw".into(), inner.unwrap_or(encoded).into());
    }
}
