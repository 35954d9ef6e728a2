//! Writes a conversation as the `messages` of chat completions.

use std::borrow::Cow;

use agent_core::{Media, MediaKind, Message, Part, ProviderData};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::reader::{THINKING_PARTS, THINKING_SIGNATURE, THINKING_TAGGED};
use crate::remote::Dialect;
use crate::remote::adapter::Draft;
use crate::remote::conversation::{Call, Entry, identifier};
use crate::remote::media::{
    Piece, is_blank, is_image_or_pdf, join, only_text, result_pieces, user_pieces,
};
use crate::remote::openai::{Tool, result_text};
use crate::remote::optional::Feature;

const AUDIO_TYPES: [&str; 3] = ["audio/wav", "audio/mpeg", "audio/mp3"];
/// Google's documented placeholder signature, for calls that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

/// One message on the wire. It borrows its text, since a window is written at every step.
#[derive(Default, Serialize)]
pub(super) struct WireMessage<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'static str>,
    #[serde(flatten)]
    opaque: Option<Opaque<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireCall<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

/// The stored fields to send back on a message, except those that belong in `content`.
struct Opaque<'a>(&'a Map<String, Value>);

impl Serialize for Opaque<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let in_content = [THINKING_PARTS, THINKING_SIGNATURE, THINKING_TAGGED];
        serializer.collect_map(self.0.iter().filter(|(field, _)| !in_content.contains(&&***field)))
    }
}

impl<'a> WireMessage<'a> {
    fn text(role: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Self { role, content: Some(Content::Text(text.into())), ..Self::default() }
    }

    /// Marks the end of the message for Claude's cache, if it has any content to carry the mark.
    fn mark(&mut self) -> Option<()> {
        let mut parts = match self.content.take()? {
            Content::Text(text) => json!([{ "type": "text", "text": text }]),
            Content::Parts(parts) => parts,
        };
        if let Some(Value::Object(last)) = parts.as_array_mut().and_then(|parts| parts.last_mut()) {
            last.insert("cache_control".into(), json!({ "type": "ephemeral" }));
        }
        self.content = Some(Content::Parts(parts));
        Some(())
    }
}

pub(super) fn write<'a>(draft: &Draft<'a, Tool>) -> Vec<WireMessage<'a>> {
    let (conversation, dialect) = (draft.conversation, draft.endpoint.dialect);
    let mut writer = Writer {
        draft,
        dialect,
        attachments: Vec::new(),
        written: Vec::with_capacity(conversation.entries.len() * 2),
    };
    let marks = dialect == Dialect::OpenRouter && draft.endpoint.is_claude() && draft.marks_cache();
    let cache_points = conversation.cache_points().filter(|_| marks);
    // Chat templates may refuse a system message anywhere but first, and a role twice in a row.
    if !conversation.system.is_empty() {
        let system = join(conversation.system.iter().map(|text| Piece::text(&**text)));
        writer.written.push(WireMessage::text("system", system));
        writer.mark_if(marks);
    }
    let is_same_message = |entry: &Entry<'_>, next: &Entry<'_>| match (entry, next) {
        (Entry::Assistant(_, calls), Entry::Assistant(..)) => calls.is_empty(),
        (entry, next) => matches!((entry, next), (Entry::User(_), Entry::User(_))),
    };
    let mut at = 0;
    for group in conversation.entries.chunk_by(is_same_message) {
        writer.mark_if(cache_points.is_some_and(|points| points.contains(&at)));
        at += group.len();
        match group {
            [.., Entry::Assistant(last, calls)] => {
                writer.user(&[]);
                writer.assistant(group, last, calls);
                calls.iter().for_each(|call| writer.result(call));
            }
            _ => writer.user(group),
        }
    }
    writer.user(&[]);
    writer.mark_if(marks);
    writer.written
}

struct Writer<'a, 'd> {
    draft: &'d Draft<'a, Tool>,
    dialect: Dialect,
    /// A result can hold only text, so its media wait here for the next user's message.
    attachments: Vec<Piece<'a>>,
    written: Vec<WireMessage<'a>>,
}

impl<'a> Writer<'a, '_> {
    fn mark_if(&mut self, marks: bool) {
        if marks {
            self.written.iter_mut().rev().find_map(WireMessage::mark);
        }
    }

    /// The stored data that came from this server, unless it has since rejected that data.
    fn opaque(&self, data: &'a ProviderData) -> Option<&'a Value> {
        let options = self.draft.options;
        let data = data.get(self.draft.data_key);
        data.filter(|data| options.send(Feature::ReasoningFields) && options.send_back(data))
    }

    /// Writes the waiting attachments and these entries as one user message, if there is anything to write.
    fn user(&mut self, group: &'a [Entry<'a>]) {
        let mut pieces = std::mem::take(&mut self.attachments);
        let name = match group {
            [only] if pieces.is_empty() => self.name(only.message()),
            _ => None,
        };
        for message in group.iter().map(Entry::message) {
            let speaker = message.name.as_ref().filter(|_| name.is_none());
            pieces.extend(speaker.map(|speaker| Piece::text(format!("{speaker}:"))));
            pieces.extend(user_pieces(message, |part| self.accepts(part)));
        }
        if pieces.is_empty() {
            return;
        }
        // Mistral refuses a user's message straight after a result.
        let follows_result = self.written.last().is_some_and(|last| last.role == "tool");
        if follows_result && self.dialect == Dialect::Mistral {
            self.written.push(WireMessage::text("assistant", "Noted."));
        }
        // Plain text is the one form that every server reads.
        let content = match pieces.iter().all(Piece::is_text) {
            true => Content::Text(join(pieces)),
            false => Content::Parts(parts(pieces, self.dialect)),
        };
        self.written.push(WireMessage {
            role: "user",
            content: Some(content),
            name,
            ..WireMessage::default()
        });
    }

    fn assistant(&mut self, group: &'a [Entry<'a>], last: &'a Message, calls: &'a [Call<'a>]) {
        let texts = group.iter().map(|entry| only_text(entry.message()));
        let text = join(texts.filter(|text| !is_blank(text)).map(Piece::Text));
        let opaque = self.opaque(&last.provider_data);
        let field = |name| opaque.and_then(|fields| fields.get(name));
        let content = match (field(THINKING_PARTS), field(THINKING_TAGGED).and_then(Value::as_str))
        {
            (Some(thought), _) => {
                let mut thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": thought }] });
                if let Some(signature) = field(THINKING_SIGNATURE) {
                    thinking["signature"] = signature.clone();
                }
                let said = (!text.is_empty()).then(|| json!({ "type": "text", "text": text }));
                Some(Content::Parts([thinking].into_iter().chain(said).collect()))
            }
            (None, Some(thought)) => {
                Some(Content::Text(format!("<think>{thought}</think>{text}").into()))
            }
            (None, None) => (!text.is_empty()).then_some(Content::Text(text)),
        };
        // Gemini and DeepSeek demand their own reasoning, which another model's messages lack.
        let mut tool_calls: Vec<_> = calls.iter().map(|call| self.call(call)).collect();
        if let (Dialect::Gemini, [first, ..]) = (self.dialect, &mut tool_calls[..]) {
            let placeholder = || json!({ "google": { "thought_signature": NO_SIGNATURE } });
            first.extra_content.get_or_insert_with(|| Cow::Owned(placeholder()));
        }
        let is_lacking = self.dialect == Dialect::DeepSeek && field("reasoning_content").is_none();
        self.written.push(WireMessage {
            role: "assistant",
            content,
            name: self.name(last),
            tool_calls,
            tool_call_id: None,
            reasoning_content: is_lacking.then_some(""),
            opaque: opaque.and_then(Value::as_object).map(Opaque),
        });
    }

    fn call(&self, call: &'a Call<'a>) -> WireCall<'a> {
        let opaque = self.opaque(&call.call.provider_data);
        let extra_content = opaque.and_then(|fields| fields.get("extra_content"));
        WireCall {
            id: &call.id,
            function: Function { name: call.name(), arguments: call.arguments_text() },
            extra_content: extra_content.map(Cow::Borrowed),
        }
    }

    fn result(&mut self, call: &'a Call<'a>) {
        let pieces = result_pieces(call.result(), |part| self.accepts(part));
        let text = result_text(call, pieces, &mut self.attachments);
        self.written
            .push(WireMessage { tool_call_id: Some(&call.id), ..WireMessage::text("tool", text) });
    }

    /// The speaker's name, except for Mistral and Groq, which refuse the field.
    fn name(&self, message: &'a Message) -> Option<Cow<'a, str>> {
        let name = message.name.as_deref().map(identifier);
        name.filter(|_| !matches!(self.dialect, Dialect::Mistral | Dialect::Groq))
    }

    /// Whether the server takes this part. Parts that were imported from OpenAI's format go only to servers
    /// that may have written them.
    fn accepts(&self, part: &Part) -> bool {
        let is_imported = |data: &ProviderData| {
            data.get(ProviderData::OPENAI).is_some()
                && matches!(self.dialect, Dialect::OpenAi | Dialect::OpenRouter | Dialect::Generic)
        };
        match part {
            _ if !self.draft.endpoint.reads_media() => false,
            Part::Media(media) => self.accepts_media(media),
            Part::Text { provider_data, .. } | Part::Opaque(provider_data) => {
                is_imported(provider_data)
            }
            _ => false,
        }
    }

    fn accepts_media(&self, media: &Media) -> bool {
        let reads_only_images =
            matches!(self.dialect, Dialect::Groq | Dialect::XAi | Dialect::Ollama);
        match (media.kind, media.inline()) {
            (MediaKind::Image, None) if media.url.starts_with("gs://") => {
                self.dialect == Dialect::Gemini
            }
            (MediaKind::Image, _) => is_image_or_pdf(media),
            _ if reads_only_images => false,
            (MediaKind::Audio, Some((media_type, _))) => AUDIO_TYPES.contains(&media_type),
            (MediaKind::File, Some(_)) => is_image_or_pdf(media),
            _ => false,
        }
    }
}

fn parts(pieces: Vec<Piece<'_>>, dialect: Dialect) -> Value {
    let part = |piece| match piece {
        Piece::Text(text) => Part::text(text),
        Piece::Accepted(Part::Media(media)) if media.kind == MediaKind::File => pdf(media, dialect),
        Piece::Accepted(Part::Media(media))
            if media.kind == MediaKind::Audio && dialect == Dialect::Mistral =>
        {
            let data = media.inline().map(|(_, data)| data);
            verbatim(json!({ "type": "input_audio", "input_audio": data }))
        }
        Piece::Accepted(part) => part.clone(),
    };
    let parts: Vec<_> = pieces.into_iter().map(part).collect();
    Message::user(parts).to_openai()["content"].take()
}

/// A PDF in the dialect's own form. Gemini and Mistral refuse OpenAI's `file` part.
fn pdf(media: &Media, dialect: Dialect) -> Part {
    match dialect {
        Dialect::Gemini => Media::from_url(MediaKind::Image, &media.url).into(),
        Dialect::Mistral => verbatim(json!({ "type": "document_url", "document_url": media.url })),
        _ => {
            let mut named = media.clone();
            named.filename.get_or_insert_with(|| "document.pdf".into());
            named.into()
        }
    }
}

fn verbatim(part: Value) -> Part {
    Part::Opaque(ProviderData::new(ProviderData::OPENAI, part))
}
