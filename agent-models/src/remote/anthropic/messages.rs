//! A conversation as Anthropic's `messages`.

use std::borrow::Cow;

use agent_core::{Media, MediaKind, Message, Part};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::remote::conversation::{Call, Entry};
use crate::remote::endpoint::Endpoint;
use crate::remote::media::{
    IMAGE_TYPES, PDF, Piece, is_blank, is_on_the_web, join, only_text, result_pieces, user_pieces,
};
use crate::remote::reply::{items, text};

/// One message on the wire. It borrows its text, since a window is written at every step.
#[derive(Serialize)]
pub(super) struct Turn<'a> {
    role: &'static str,
    pub(super) content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: Cow<'a, str>,
        input: Input<'a>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Output<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    /// A block of a reply, which goes back as it came.
    #[serde(untagged)]
    Opaque(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Input<'a> {
    Written(&'a RawValue),
    Empty(Map<String, Value>),
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Output<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Block<'a>>),
}

/// A block, which may end a prefix for the cache.
#[derive(Serialize)]
pub(super) struct Marked<'a> {
    #[serde(flatten)]
    pub(super) block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cache_control: Option<Ephemeral>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
pub(super) struct Ephemeral {}

impl<'a> From<Block<'a>> for Marked<'a> {
    fn from(block: Block<'a>) -> Self {
        Self { block, cache_control: None }
    }
}

impl<'a> Block<'a> {
    pub(super) fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text { text: text.into() }
    }

    fn of_piece(piece: Piece<'a>) -> Option<Self> {
        let media = match piece {
            Piece::Text(text) => return Some(Self::Text { text }),
            Piece::Accepted(Part::Media(media)) => media,
            Piece::Accepted(_) => return None,
        };
        let source = match media.inline() {
            Some((media_type, data)) => Source::Base64 { media_type, data },
            None => Source::Url { url: &media.url },
        };
        Some(match media.kind {
            MediaKind::Image => Self::Image { source },
            _ => Self::Document { source },
        })
    }
}

pub(super) fn write<'a>(entries: &'a [Entry<'a>], endpoint: &Endpoint) -> Vec<Turn<'a>> {
    let reads_media = endpoint.settings.media.unwrap_or(true);
    let accepts = |part: &Part| matches!(part, Part::Media(media) if reads_media && accepts(media));
    let mut turns: Vec<Turn<'a>> = Vec::with_capacity(entries.len() * 2);
    let mut add = |role, block: Block<'a>| match turns.last_mut() {
        Some(last) if last.role == role => last.content.push(block.into()),
        _ => turns.push(Turn { role, content: vec![block.into()] }),
    };
    for entry in entries {
        match entry {
            Entry::User(message) => {
                let speaker = message.name.iter().map(|name| Piece::text(format!("{name}:")));
                let pieces = speaker.chain(user_pieces(message, accepts));
                pieces.filter_map(Block::of_piece).for_each(|block| add("user", block));
            }
            Entry::Assistant(message, calls) => {
                assistant(message, calls, &endpoint.data_key, |block| add("assistant", block));
                calls.iter().for_each(|call| add("user", result(call, accepts)));
            }
        }
    }
    turns
}

/// Puts the text and the calls back between the opaque blocks, where the reply's layout had them.
fn assistant<'a>(
    message: &'a Message,
    calls: &'a [Call<'a>],
    data_key: &str,
    mut add: impl FnMut(Block<'a>),
) {
    let unless_blank = |text: Cow<'a, str>| (!is_blank(&text)).then_some(Block::Text { text });
    let mut rest = only_text(message);
    let mut calls = calls.iter().map(tool_use);
    for slot in message.provider_data.get(data_key).map_or(&[][..], items) {
        let block = match text(&slot["type"]) {
            "text" => {
                let length = slot["bytes"].as_u64().and_then(|n| n.try_into().ok());
                let length = length.filter(|length| rest.is_char_boundary(*length));
                let length = length.unwrap_or(rest.len());
                unless_blank(take_start(&mut rest, length))
            }
            "tool_use" => calls.next(),
            "" => None,
            _ => Some(Block::Opaque(slot)),
        };
        block.into_iter().for_each(&mut add);
    }
    unless_blank(rest).into_iter().chain(calls).for_each(add);
}

fn take_start<'a>(text: &mut Cow<'a, str>, length: usize) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => {
            let start;
            (start, *text) = text.split_at(length);
            start.into()
        }
        Cow::Owned(text) => text.drain(..length).collect(),
    }
}

fn tool_use<'a>(call: &'a Call<'a>) -> Block<'a> {
    Block::ToolUse {
        id: &call.id,
        name: call.name(),
        input: call.arguments().map_or(Input::Empty(Map::new()), Input::Written),
    }
}

fn result<'a>(call: &'a Call<'a>, accepts: impl Fn(&Part) -> bool) -> Block<'a> {
    let pieces = result_pieces(call.result(), accepts);
    let (content, is_error) = if pieces.iter().all(Piece::is_text) {
        (Output::Text(join(pieces)), call.result().is_error)
    } else {
        // The API refuses media beside `is_error`, so words take the flag's place.
        let flag = call.result().is_error.then(|| Piece::text("Error:"));
        let blocks = flag.into_iter().chain(pieces).filter_map(Block::of_piece);
        (Output::Blocks(blocks.collect()), false)
    };
    Block::ToolResult { tool_use_id: &call.id, content, is_error }
}

fn accepts(media: &Media) -> bool {
    let path = || media.url.split(['?', '#']).next().unwrap_or_default();
    match (media.kind, media.inline()) {
        (MediaKind::Image, None) => is_on_the_web(media),
        (MediaKind::Image, Some((media_type, _))) => IMAGE_TYPES.contains(&media_type),
        (MediaKind::File, None) => is_on_the_web(media) && path().to_lowercase().ends_with(".pdf"),
        (MediaKind::File, Some((media_type, _))) => media_type == PDF,
        _ => false,
    }
}
