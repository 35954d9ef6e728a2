//! A message's parts, with text in place of any media that the provider would refuse.

use agent_core::{Content, Media, Message, Part, Role};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub(super) const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
pub(super) const PDF: &str = "application/pdf";

/// A refused attachment would fail this request and every later one of the conversation.
pub(super) fn readable_parts(message: &Message, accepts: impl Fn(&Media) -> bool) -> Vec<Part> {
    match &message.content {
        Content::None => Vec::new(),
        Content::Text(text) => vec![Part::text(text)],
        Content::Parts(parts) => {
            let readable = |part: &Part| match part {
                Part::Media(media) if !accepts(media) => Part::text(as_text(media)),
                part => part.clone(),
            };
            parts.iter().map(readable).collect()
        }
    }
}

/// The same for a user's turn, where a tool result that has lost its call says what it is.
pub(super) fn user_parts(message: &Message, accepts: impl Fn(&Media) -> bool) -> Vec<Part> {
    let mut parts = readable_parts(message, accepts);
    if message.role == Role::Tool {
        parts.insert(0, Part::text("[The result of an earlier tool call:]"));
    }
    parts
}

fn as_text(media: &Media) -> String {
    let name = media.filename.as_deref().unwrap_or("An attachment");
    let Some((media_type, data)) = media.inline() else {
        let url = Some(&*media.url).filter(|url| !url.starts_with("data:"));
        let place = url.map(|url| format!(" at {url}")).unwrap_or_default();
        return format!("[{name}{place}, which you cannot open.]");
    };
    let is_text = media_type.starts_with("text/") || media_type.ends_with("json");
    let bytes = is_text.then(|| STANDARD.decode(data).ok()).flatten();
    match bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
        Some(text) => format!("[{name} of type {media_type}:]\n{text}"),
        None => format!("[{name} of type {media_type}, which you cannot open.]"),
    }
}
