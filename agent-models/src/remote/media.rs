//! A message's content, with text in place of anything that the provider would refuse.

use std::borrow::Cow;

use agent_core::media_type::essence;
use agent_core::{Content, Media, MediaKind, Message, Part, Role};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::conversation::NO_MESSAGE;

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PDF: &str = "application/pdf";

pub(super) enum Piece<'a> {
    /// Never blank, which several providers refuse.
    Text(Cow<'a, str>),
    /// A part that the provider reads as it is.
    Accepted(&'a Part),
}

impl<'a> Piece<'a> {
    pub(super) fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }
}

/// Splits a message into pieces, with text in place of each part that the provider does not accept. A refused
/// attachment would fail this request and every later one of the conversation.
fn pieces<'a>(message: &'a Message, accepts: impl Fn(&Part) -> bool) -> Vec<Piece<'a>> {
    if let Content::Text(text) = &message.content {
        return Vec::from_iter((!is_blank(text)).then(|| Piece::text(text)));
    }
    let piece = |part: &'a Part| match part {
        Part::Text { text, .. } if is_blank(text) => None,
        part if accepts(part) => Some(Piece::Accepted(part)),
        Part::Text { text, .. } => Some(Piece::text(text)),
        Part::Media(media) => Some(Piece::text(as_text(media))),
        // An assistant's opaque parts are its reasoning, so they need no placeholder.
        _ if message.role == Role::Assistant => None,
        _ => Some(Piece::text("[An attachment, which you cannot open.]")),
    };
    message.content.parts().iter().filter_map(piece).collect()
}

/// The pieces of a user's message. A tool result that has lost its call is sent this way too, with a label.
pub(super) fn user_pieces(message: &Message, accepts: impl Fn(&Part) -> bool) -> Vec<Piece<'_>> {
    if message.role == Role::Tool {
        let mut pieces = result_pieces(message, accepts);
        pieces.insert(0, Piece::text("[The result of an earlier tool call:]"));
        return pieces;
    }
    or_else(pieces(message, accepts), NO_MESSAGE)
}

/// Like [`user_pieces`], with the speaker's name first, for an API that has no field for a name.
pub(super) fn named_user_pieces(
    message: &Message,
    accepts: impl Fn(&Part) -> bool,
) -> impl Iterator<Item = Piece<'_>> {
    let speaker = message.name.iter().map(|name| Piece::text(format!("{name}:")));
    speaker.chain(user_pieces(message, accepts))
}

pub(super) fn result_pieces(result: &Message, accepts: impl Fn(&Part) -> bool) -> Vec<Piece<'_>> {
    let is_accepted_media = |part: &Part| matches!(part, Part::Media(_)) && accepts(part);
    or_else(pieces(result, is_accepted_media), "[No output.]")
}

fn or_else<'a>(mut pieces: Vec<Piece<'a>>, stand_in: &'a str) -> Vec<Piece<'a>> {
    if pieces.is_empty() {
        pieces.push(Piece::text(stand_in));
    }
    pieces
}

/// The message as plain text, for a role that can hold nothing else.
pub(super) fn only_text(message: &Message) -> Cow<'_, str> {
    match &message.content {
        Content::Text(text) => text.into(),
        _ => join(pieces(message, |_| false)),
    }
}

/// The texts among the pieces, as paragraphs.
pub(super) fn join<'a>(pieces: impl IntoIterator<Item = Piece<'a>>) -> Cow<'a, str> {
    let texts = pieces.into_iter().filter_map(|piece| match piece {
        Piece::Text(text) => Some(text),
        Piece::Accepted(_) => None,
    });
    let joined = texts.reduce(|joined, text| (joined.into_owned() + "\n\n" + &text).into());
    joined.unwrap_or_default()
}

pub(super) fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

/// Whether a provider can fetch it.
fn is_on_the_web(media: &Media) -> bool {
    media.url.starts_with("https://") || media.url.starts_with("http://")
}

/// Whether it is an image of a usual type or a PDF, in the message or on the web.
pub(super) fn is_image_or_pdf(media: &Media) -> bool {
    let path = || media.url.split(['?', '#']).next().unwrap_or_default();
    match (media.kind, media.inline()) {
        (MediaKind::Image, None) => is_on_the_web(media),
        (MediaKind::Image, Some((media_type, _))) => IMAGE_TYPES.contains(&media_type),
        (MediaKind::File, None) => is_on_the_web(media) && path().to_lowercase().ends_with(".pdf"),
        (MediaKind::File, Some((media_type, _))) => media_type == PDF,
        _ => false,
    }
}

fn as_text(media: &Media) -> String {
    let name = media.filename.as_deref().unwrap_or("An attachment");
    let Some((media_type, data)) = media.inline() else {
        // An imported file may hold bare base64 here.
        let url = Some(&*media.url).filter(|url| url.contains("://") && !url.starts_with("data:"));
        let place = url.map(|url| format!(" at {url}")).unwrap_or_default();
        return format!("[{name}{place}, which you cannot open.]");
    };
    let essence = essence(media_type);
    let is_text = essence.starts_with("text/") || essence.ends_with("json");
    let bytes = is_text.then(|| STANDARD.decode(data).ok()).flatten();
    match bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
        Some(text) => format!("[{name} of type {media_type}:]\n{text}"),
        None => format!("[{name} of type {media_type}, which you cannot open.]"),
    }
}
