//! Writes a conversation as Anthropic's `messages`.

use std::borrow::Cow;

use agent_core::{MediaKind, Part};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Tool;
use crate::remote::adapter::Draft;
use crate::remote::conversation::{Call, Entry};
use crate::remote::media::{
    Piece, is_image_or_pdf, join, named_user_pieces, only_text, result_pieces,
};
use crate::remote::reply::layout::{self, Placed};
use crate::remote::reply::{items, text};

/// One message on the wire. It borrows its text, since a window is written at every step.
#[derive(Serialize)]
pub(super) struct WireMessage<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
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
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Input<'a> {
    Written(&'a RawValue),
    Empty(Map<String, Value>),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Block<'a>>),
}

/// A block with its cache mark, if it has one.
#[derive(Serialize)]
pub(super) struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Ephemeral>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Ephemeral {}

impl<'a> From<Block<'a>> for Marked<'a> {
    fn from(block: Block<'a>) -> Self {
        Self { block, cache_control: None }
    }
}

impl<'a> Block<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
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

/// Which stored thinking blocks the request includes.
#[derive(Clone, Copy, Default)]
pub(super) struct Thinking {
    pub(super) is_sent: bool,
    /// Whether any was left out after the newest user's message.
    pub(super) is_missing_from_open_turn: bool,
}

/// Returns the system blocks, the messages, and which thinking they include.
pub(super) fn write<'a>(
    draft: &Draft<'a, Tool>,
) -> (Vec<Marked<'a>>, Vec<WireMessage<'a>>, Thinking) {
    let conversation = draft.conversation;
    let reads_media = draft.endpoint.reads_media();
    let accepts =
        |part: &Part| matches!(part, Part::Media(media) if reads_media && is_image_or_pdf(media));
    let marks = draft.marks_cache();
    let cache_points = conversation.cache_points().filter(|_| marks);
    let messages = Vec::with_capacity(conversation.entries.len() * 2);
    let mut writer = Writer { draft, messages, thinking: Thinking::default() };
    for (at, entry) in conversation.entries.iter().enumerate() {
        writer.mark_if(cache_points.is_some_and(|points| points.contains(&at)));
        match entry {
            Entry::User(message) => {
                writer.thinking.is_missing_from_open_turn = false;
                let blocks = named_user_pieces(message, accepts).filter_map(Block::of_piece);
                blocks.for_each(|block| writer.add("user", block));
            }
            Entry::Assistant(message, calls) => {
                let layout = message.provider_data.get(draft.data_key).map_or(&[][..], items);
                writer.assistant(only_text(message), calls, layout);
                calls.iter().for_each(|call| writer.add("user", result(call, accepts)));
            }
        }
    }
    writer.mark_if(marks);
    if let Some(paused) = draft.paused {
        writer.assistant(Cow::Borrowed(&paused.text), &[], &paused.layout);
    }

    let mut system: Vec<Marked<'a>> =
        conversation.system.iter().map(|text| Block::text(&**text).into()).collect();
    // The first block is the agent's own prompt, which outlasts any that follow.
    if let Some(prompt) = system.first_mut().filter(|_| marks) {
        prompt.cache_control = Some(Ephemeral {});
    }
    (system, writer.messages, writer.thinking)
}

struct Writer<'a, 'd> {
    draft: &'d Draft<'a, Tool>,
    messages: Vec<WireMessage<'a>>,
    thinking: Thinking,
}

impl<'a> Writer<'a, '_> {
    fn add(&mut self, role: &'static str, block: Block<'a>) {
        match self.messages.last_mut() {
            Some(last) if last.role == role => last.content.push(block.into()),
            _ => self.messages.push(WireMessage { role, content: vec![block.into()] }),
        }
    }

    /// Puts a cache mark on the latest block that can have one. A thinking block cannot.
    fn mark_if(&mut self, marks: bool) {
        let mut blocks = self.messages.iter_mut().flat_map(|message| &mut message.content);
        if marks && let Some(last) = blocks.rfind(|last| !matches!(last.block, Block::Opaque(_))) {
            last.cache_control = Some(Ephemeral {});
        }
    }

    fn assistant(&mut self, said: Cow<'a, str>, calls: &'a [Call<'a>], stored: &'a [Value]) {
        layout::place(said, calls, stored, |placed| {
            let block = match placed {
                Placed::Text(text, _) => Block::Text { text },
                Placed::Call(call, _) => tool_use(call),
                Placed::Opaque(block) if self.keeps(block) => Block::Opaque(block),
                Placed::Opaque(_) | Placed::Gap => return,
            };
            self.add("assistant", block);
        });
    }

    fn keeps(&mut self, block: &Value) -> bool {
        if !matches!(text(&block["type"]), "thinking" | "redacted_thinking") {
            return true;
        }
        let is_kept = self.draft.options.send_back(block);
        self.thinking.is_sent |= is_kept;
        self.thinking.is_missing_from_open_turn |= !is_kept;
        is_kept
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
