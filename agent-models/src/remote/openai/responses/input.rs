//! Writes a conversation as the Responses API's `input`.

use std::borrow::Cow;

use agent_core::{Media, MediaKind, Message, Part, ProviderData};
use serde::Serialize;
use serde_json::Value;

use super::items::texts;
use crate::remote::Dialect;
use crate::remote::adapter::Draft;
use crate::remote::conversation::{Call, Entry};
use crate::remote::media::{
    Piece, is_image_or_pdf, join, named_user_pieces, only_text, result_pieces,
};
use crate::remote::openai::{Tool, result_text};
use crate::remote::reply::items;
use crate::remote::reply::layout::{self, Placed};

/// One item on the wire. It borrows its text, since a window is written at every step.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
    },
    /// An assistant's text that is not tied to reasoning.
    #[serde(rename = "message")]
    AssistantText {
        role: &'static str,
        content: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    /// An assistant's text in the form that the server gave it.
    #[serde(rename = "message")]
    LinkedText {
        role: &'static str,
        content: [Block<'a>; 1],
        status: &'static str,
        id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        call_id: &'a str,
        name: Cow<'a, str>,
        arguments: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Content<'a>,
    },
    /// An item of a reply, which goes back as it came.
    #[serde(untagged)]
    Opaque(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block<'a> {
    InputText {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        prompt_cache_breakpoint: Option<Breakpoint>,
    },
    InputImage {
        image_url: &'a str,
        detail: &'a str,
    },
    InputFile {
        filename: &'a str,
        file_data: &'a str,
    },
    #[serde(rename = "input_file")]
    FileUrl {
        file_url: &'a str,
    },
    OutputText {
        text: Cow<'a, str>,
        annotations: [(); 0],
    },
}

#[derive(Serialize)]
#[serde(tag = "mode", rename = "explicit")]
pub(super) struct Breakpoint {}

pub(super) fn write<'a>(draft: &Draft<'a, Tool>) -> Vec<Item<'a>> {
    let (conversation, endpoint) = (draft.conversation, draft.endpoint);
    let is_openai = endpoint.dialect == Dialect::OpenAi;
    let accepts = |part: &Part| matches!(part, Part::Media(media) if endpoint.reads_media() && is_image_or_pdf(media));
    let mut input = Vec::with_capacity(conversation.entries.len() * 2);
    if !conversation.system.is_empty() {
        let system = join(conversation.system.iter().map(|text| Piece::text(&**text)));
        input.push(Item::Message { role: "system", content: Content::Text(system) });
    }
    // From GPT-5.6, a prefix is cached only where a mark is or a request ended.
    let cache_points = conversation.cache_points().filter(|_| is_openai && draft.marks_cache());
    // Chat templates may refuse a role twice in a row, so a user's pieces gather here.
    let mut user_pieces = Vec::new();
    for (at, entry) in conversation.entries.iter().enumerate() {
        if cache_points.is_some_and(|points| points.contains(&at)) {
            input.iter_mut().rev().find_map(Item::mark);
        }
        match entry {
            Entry::User(message) => user_pieces.extend(named_user_pieces(message, accepts)),
            Entry::Assistant(message, calls) => {
                input.extend(user(std::mem::take(&mut user_pieces)));
                assistant(message, calls, draft, &mut input);
                for call in calls {
                    let mut pieces = result_pieces(call.result(), accepts);
                    // Other servers take only text in a result.
                    let output = if is_openai && !pieces.iter().all(Piece::is_text) {
                        pieces.splice(..0, call.result().is_error.then(|| Piece::text("Error:")));
                        Content::of(pieces)
                    } else {
                        Content::Text(result_text(call, pieces, &mut user_pieces))
                    };
                    input.push(Item::FunctionCallOutput { call_id: &call.id, output });
                }
            }
        }
    }
    input.extend(user(user_pieces));
    input
}

fn user(pieces: Vec<Piece<'_>>) -> Option<Item<'_>> {
    (!pieces.is_empty()).then(|| Item::Message { role: "user", content: Content::of(pieces) })
}

/// Writes an assistant's message. The server refuses reasoning without the item that followed it, and an
/// item's id without its reasoning. So both are sent back together, and only if the message still has all its
/// parts.
fn assistant<'a>(
    message: &'a Message,
    calls: &'a [Call<'a>],
    draft: &Draft<'a, Tool>,
    input: &mut Vec<Item<'a>>,
) {
    let stored = message.provider_data.get(draft.data_key).map_or(&[][..], items);
    let mut placed = Vec::new();
    layout::place(only_text(message), calls, stored, |block| placed.push(block));
    let mut reasoning = stored.iter().filter(|item| item["type"] == "reasoning");
    let is_linked = !placed.iter().any(|block| matches!(block, Placed::Gap))
        && reasoning.next().is_some_and(|first| draft.options.send_back(first));

    let id = |slot: &'a Value| slot["id"].as_str().filter(|_| is_linked);
    input.extend(placed.into_iter().filter_map(|block| match block {
        Placed::Text(text, slot) => {
            let (role, phase) = ("assistant", slot["phase"].as_str());
            Some(match id(slot) {
                Some(id) => {
                    let content = [Block::OutputText { text, annotations: [] }];
                    Item::LinkedText { role, content, status: "completed", id, phase }
                }
                None => Item::AssistantText { role, content: text, phase },
            })
        }
        Placed::Call(call, slot) => Some(Item::FunctionCall {
            call_id: &call.id,
            name: call.name(),
            arguments: call.arguments_text(),
            id: id(slot),
        }),
        Placed::Opaque(item) if is_linked => Some(Item::Opaque(item)),
        // Commentary, which needs no reasoning once it has no id.
        Placed::Opaque(item) if item["type"] == "message" => Some(Item::AssistantText {
            role: "assistant",
            content: texts(item).collect(),
            phase: item["phase"].as_str(),
        }),
        Placed::Opaque(_) | Placed::Gap => None,
    }));
}

impl Item<'_> {
    /// Marks the end of the item for the cache, if it is input that ends in text.
    fn mark(&mut self) -> Option<()> {
        let (Self::Message { content, .. } | Self::FunctionCallOutput { output: content, .. }) =
            self
        else {
            return None;
        };
        if let Content::Text(text) = content {
            *content = Content::Blocks(vec![Block::text(std::mem::take(text))]);
        }
        let Content::Blocks(blocks) = content else { return None };
        let Block::InputText { prompt_cache_breakpoint, .. } = blocks.last_mut()? else {
            return None;
        };
        *prompt_cache_breakpoint = Some(Breakpoint {});
        Some(())
    }
}

impl<'a> Content<'a> {
    fn of(pieces: Vec<Piece<'a>>) -> Self {
        if pieces.iter().all(Piece::is_text) {
            return Self::Text(join(pieces));
        }
        let block = |piece| match piece {
            Piece::Text(text) => Some(Block::text(text)),
            Piece::Accepted(Part::Media(media)) => Some(Block::media(media)),
            Piece::Accepted(_) => None,
        };
        Self::Blocks(pieces.into_iter().filter_map(block).collect())
    }
}

impl<'a> Block<'a> {
    fn text(text: Cow<'a, str>) -> Self {
        Self::InputText { text, prompt_cache_breakpoint: None }
    }

    fn media(media: &'a Media) -> Self {
        match (media.kind, media.inline()) {
            (MediaKind::Image, _) => {
                let imported = media.provider_data.get(ProviderData::OPENAI);
                let detail = imported.and_then(|part| part["image_url"]["detail"].as_str());
                Self::InputImage { image_url: &media.url, detail: detail.unwrap_or("auto") }
            }
            (_, Some(_)) => Self::InputFile {
                filename: media.filename.as_deref().unwrap_or("document.pdf"),
                file_data: &media.url,
            },
            (_, None) => Self::FileUrl { file_url: &media.url },
        }
    }
}
