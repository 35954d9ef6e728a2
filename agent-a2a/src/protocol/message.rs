use base64::Engine;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig, STANDARD};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Names, new_id, non_empty, nullable, serde_by_name};

/// Free-form values attached to a message, part, artifact or task.
pub type Metadata = serde_json::Map<String, Value>;

/// One thing said by a caller or an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// The message's id, which the sender chooses.
    #[serde(default, alias = "message_id", deserialize_with = "nullable")]
    pub message_id: String,
    /// Who is speaking.
    #[serde(default)]
    pub role: Sender,
    /// What is said.
    #[serde(default, deserialize_with = "nullable")]
    pub parts: Vec<Part>,
    /// The waiting task that this message answers.
    #[serde(default, alias = "task_id", deserialize_with = "non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// The conversation that this message continues.
    #[serde(default, alias = "context_id", deserialize_with = "non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<String>,
    /// Earlier tasks that this message refers to.
    #[serde(default, alias = "reference_task_ids", deserialize_with = "nullable")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<String>,
    /// The URIs of the extensions that this message uses.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// Free-form values.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

impl Message {
    /// A caller's message with a fresh id.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        Self {
            message_id: new_id(),
            role: Sender::User,
            parts: parts.into_iter().collect(),
            task_id: None,
            context_id: None,
            reference_task_ids: Vec::new(),
            extensions: Vec::new(),
            metadata: Metadata::new(),
        }
    }

    /// Makes this message continue the conversation of `reply`. If the reply's task has not ended, it answers that task.
    #[must_use]
    pub fn after(mut self, reply: &super::Reply) -> Self {
        self.context_id = reply.context_id().map(str::to_owned);
        let open = reply.task().filter(|task| !task.status.state.is_terminal());
        self.task_id = open.map(|task| task.id.clone());
        self
    }

    /// The text parts, joined.
    pub fn text(&self) -> String {
        Part::joined_text(&self.parts)
    }

    pub(crate) fn size(&self) -> usize {
        self.parts.iter().map(Part::size).sum()
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::new([Part::text(text)])
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::new([Part::text(text)])
    }
}

/// Who sent a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sender {
    /// The caller.
    User,
    /// The agent that was called.
    Agent,
    /// Not stated, or newer than this crate.
    #[default]
    Unknown,
}

const SENDERS: Names<Sender> = &[
    (Sender::Unknown, &["ROLE_UNSPECIFIED"]),
    (Sender::User, &["ROLE_USER", "user"]),
    (Sender::Agent, &["ROLE_AGENT", "agent"]),
];
serde_by_name!(Sender, SENDERS);

/// A piece of a message or an artifact.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "AnyPart")]
#[non_exhaustive]
pub struct Part {
    /// The text, file or data.
    pub content: Content,
    /// The name of a file.
    pub filename: Option<String>,
    /// The media type, such as `application/pdf`.
    pub media_type: Option<String>,
    /// Free-form values.
    pub metadata: Metadata,
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(String),
    /// A file's bytes.
    Bytes(Vec<u8>),
    /// Where a file is. This crate never fetches it.
    Url(String),
    /// Structured data.
    Data(Value),
    /// A kind of part newer than this crate.
    Unknown,
}

impl Part {
    /// The least that a part counts for, so that endless empty parts still reach a size limit.
    pub(crate) const MIN_SIZE: usize = 16;

    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    /// A structured part.
    pub fn data(data: Value) -> Self {
        Content::Data(data).into()
    }

    /// A file, sent inline.
    pub fn bytes(bytes: impl Into<Vec<u8>>, media_type: impl Into<String>) -> Self {
        Self { media_type: Some(media_type.into()), ..Content::Bytes(bytes.into()).into() }
    }

    /// A file, sent by reference.
    pub fn url(url: impl Into<String>, media_type: impl Into<String>) -> Self {
        Self { media_type: Some(media_type.into()), ..Content::Url(url.into()).into() }
    }

    /// Sets the file name.
    #[must_use]
    pub fn named(mut self, filename: impl Into<String>) -> Self {
        self.filename = Some(filename.into());
        self
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn joined_text(parts: &[Self]) -> String {
        parts.iter().filter_map(Self::as_text).collect()
    }

    /// Adds a chunk to these parts. Text that continues a text part is joined to it.
    pub(crate) fn append(parts: &mut Vec<Self>, chunk: &[Self]) {
        for part in chunk {
            match (parts.last_mut(), part.as_text()) {
                (
                    Some(Self { content: Content::Text(text), filename, media_type, metadata }),
                    Some(more),
                ) if (&*filename, &*media_type, &*metadata)
                    == (&part.filename, &part.media_type, &part.metadata) =>
                {
                    text.push_str(more);
                }
                _ => parts.push(part.clone()),
            }
        }
    }

    /// The bytes that this part counts toward a size limit.
    pub(crate) fn size(&self) -> usize {
        let content = match &self.content {
            Content::Text(text) => text.len().max(1),
            Content::Url(url) => url.len().max(Self::MIN_SIZE),
            Content::Bytes(bytes) => bytes.len().max(Self::MIN_SIZE),
            Content::Data(data) => data.to_string().len().max(Self::MIN_SIZE),
            Content::Unknown => Self::MIN_SIZE,
        };
        content + labels_size([&self.filename, &self.media_type], &self.metadata)
    }
}

pub(super) fn labels_size(labels: [&Option<String>; 2], metadata: &Metadata) -> usize {
    let labels = labels.into_iter().flatten().map(String::len);
    labels.chain(metadata.iter().map(|(key, value)| key.len() + value.to_string().len())).sum()
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, filename: None, media_type: None, metadata: Metadata::new() }
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        match &self.content {
            Content::Text(text) => map.serialize_entry("text", text)?,
            Content::Bytes(bytes) => map.serialize_entry("raw", &STANDARD.encode(bytes))?,
            Content::Url(url) => map.serialize_entry("url", url)?,
            Content::Data(data) => map.serialize_entry("data", data)?,
            Content::Unknown => {}
        }
        if let Some(filename) = &self.filename {
            map.serialize_entry("filename", filename)?;
        }
        if let Some(media_type) = &self.media_type {
            map.serialize_entry("mediaType", media_type)?;
        }
        if !self.metadata.is_empty() {
            map.serialize_entry("metadata", &self.metadata)?;
        }
        map.end()
    }
}

/// The fields of a part in either version. 0.3 nests those of a file under `file`, with other names.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyPart {
    text: Option<String>,
    #[serde(alias = "bytes")]
    raw: Option<String>,
    #[serde(alias = "uri")]
    url: Option<String>,
    #[serde(deserialize_with = "even_null")]
    data: Option<Value>,
    file: Option<Box<AnyPart>>,
    #[serde(alias = "name", deserialize_with = "non_empty")]
    filename: Option<String>,
    #[serde(alias = "mimeType", alias = "media_type", deserialize_with = "non_empty")]
    media_type: Option<String>,
    #[serde(deserialize_with = "nullable")]
    metadata: Metadata,
}

fn even_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

impl TryFrom<AnyPart> for Part {
    type Error = String;

    fn try_from(mut part: AnyPart) -> Result<Self, String> {
        if let Some(file) = part.file {
            part = AnyPart { metadata: part.metadata, ..*file };
        }
        let content = match (part.text, part.raw, part.url, part.data) {
            (Some(text), ..) => Content::Text(text),
            (_, Some(raw), ..) => {
                Content::Bytes(decode(&raw).map_err(|e| format!("a file is not base64: {e}"))?)
            }
            (_, _, Some(url), _) => Content::Url(url),
            (.., Some(data)) => Content::Data(data),
            _ => Content::Unknown,
        };
        let AnyPart { filename, media_type, metadata, .. } = part;
        Ok(Self { content, filename, media_type, metadata })
    }
}

/// ProtoJSON allows either alphabet, with or without padding.
fn decode(text: &str) -> Result<Vec<u8>, base64::DecodeError> {
    const ANY_PADDING: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const PLAIN: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, ANY_PADDING);
    const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::URL_SAFE, ANY_PADDING);
    PLAIN.decode(text).or_else(|_| URL_SAFE.decode(text))
}
