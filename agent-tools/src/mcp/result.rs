//! Converts a server's result to what the model gets.

use agent_core::Media;
use agent_core::http::{JSON_SPARE_BYTES, check_json_size};
use agent_core::template::value_text;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, ServerResult};
use serde::Deserialize;
use serde_json::Value;

const UNKNOWN: &str = "Content of an unknown kind, not shown.";
/// The media types that are passed on to the model. A provider that refuses a file fails the whole request,
/// so the list is short.
const MEDIA_TYPES: [&str; 7] = [
    "application/pdf",
    "audio/mpeg",
    "audio/wav",
    "image/gif",
    "image/jpeg",
    "image/png",
    "image/webp",
];
const MAX_BASE64_BYTES: usize = 5 << 20;
const MAX_MEDIA: usize = 16;

#[derive(Default)]
pub(super) struct Output {
    pub(super) text: String,
    pub(super) media: Vec<Media>,
    pub(super) is_error: bool,
}

impl Output {
    /// Returns `None` if the server's answer is not a tool's result.
    pub(super) fn new(result: ServerResult) -> Option<Self> {
        let result = match result {
            ServerResult::CallToolResult(result) => result,
            ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                CallToolResult::default()
            }
            ServerResult::CustomResult(loose) => parse_leniently(&loose.0),
            _ => return None,
        };
        let mut output = Self { is_error: result.is_error == Some(true), ..Self::default() };
        let mut texts =
            Vec::from_iter(result.content.into_iter().filter_map(|block| output.add(block)));
        let structured =
            result.structured_content.filter(|json| !json.is_null() && !repeats(&texts, json));
        texts.extend(structured.map(|json| json.to_string()));
        output.text = if texts.len() == 1 { texts.remove(0) } else { texts.join("\n") };
        Some(output)
    }

    /// Keeps a block as media, or gives its text.
    fn add(&mut self, block: ContentBlock) -> Option<String> {
        match block {
            ContentBlock::Text(text) => Some(text.text),
            ContentBlock::Image(image) => self.attach(&image.mime_type, image.data),
            ContentBlock::Audio(audio) => self.attach(&audio.mime_type, audio.data),
            ContentBlock::ResourceLink(link) => Some(format!("{}: {}", link.name, link.uri)),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    Some(format!("{uri}:\n{text}"))
                }
                ResourceContents::BlobResourceContents { uri, blob, mime_type, .. } => {
                    let note = self.attach(mime_type.as_deref().unwrap_or("unknown type"), blob);
                    Some(format!("{uri}: {}", note.as_deref().unwrap_or("attached.")))
                }
                _ => Some(UNKNOWN.into()),
            },
            _ => Some(UNKNOWN.into()),
        }
    }

    /// Keeps the media if it can be passed on, and otherwise returns a note about it.
    fn attach(&mut self, media_type: &str, mut base64: String) -> Option<String> {
        base64.retain(|c| !c.is_ascii_whitespace());
        let digits = base64.trim_end_matches('=');
        let is_valid = base64.len().is_multiple_of(4)
            && !digits.is_empty()
            && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
        if is_valid
            && MEDIA_TYPES.contains(&media_type)
            && base64.len() <= MAX_BASE64_BYTES
            && self.media.len() < MAX_MEDIA
        {
            self.media.push(Media::from_base64(media_type, &base64));
            return None;
        }
        Some(format!("Binary content ({media_type}, {} bytes), not shown.", digits.len() * 3 / 4))
    }
}

/// Reads a result one block at a time, when it does not parse as a whole.
fn parse_leniently(loose: &Value) -> CallToolResult {
    let read =
        |block| ContentBlock::deserialize(block).unwrap_or_else(|_| ContentBlock::text(UNKNOWN));
    let mut result = CallToolResult::success(
        loose["content"].as_array().into_iter().flatten().map(read).collect(),
    );
    result.structured_content = loose.get("structuredContent").cloned();
    result.is_error = loose["isError"].as_bool();
    result
}

/// Whether the text already says all that the structured content does.
fn repeats(texts: &[String], structured: &Value) -> bool {
    let spells = |text: &String, value: &Value| {
        *text == value_text(value)
            || (check_json_size(text.as_bytes(), JSON_SPARE_BYTES).is_ok()
                && serde_json::from_str::<Value>(text).is_ok_and(|read| read == *value))
    };
    // The Python SDK wraps any value that is not an object, and puts each item of a list in a text block of
    // its own.
    let wrapped = structured
        .as_object()
        .filter(|fields| fields.len() == 1)
        .and_then(|fields| fields.values().next());
    let wrapped =
        wrapped.filter(|_| structured.get("result").or(structured.get("content")).is_some());
    [structured].into_iter().chain(wrapped).any(|value| {
        let items =
            value.as_array().filter(|items| !items.is_empty() && items.len() == texts.len());
        texts.iter().any(|text| spells(text, value))
            || items
                .is_some_and(|items| texts.iter().zip(items).all(|(text, item)| spells(text, item)))
    })
}
