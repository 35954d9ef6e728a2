//! What a message says: text, or a list of text and media.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::ProviderData;

/// The body of a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Content {
    /// Nothing, as when an assistant only calls tools.
    #[default]
    None,
    /// Plain text.
    Text(String),
    /// Text and media, in order.
    Parts(Vec<Part>),
}

impl Content {
    /// Whether this is [`Content::None`].
    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// The parts. Plain text has none.
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::Parts(parts) => parts,
            Self::None | Self::Text(_) => &[],
        }
    }

    /// Each piece of text, in order.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let plain = match self {
            Self::Text(text) => Some(text.as_str()),
            Self::None | Self::Parts(_) => None,
        };
        plain.into_iter().chain(self.parts().iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(text.as_str()),
            Part::Media(_) | Part::Opaque(_) => None,
        }))
    }

    /// Each piece of text, to be changed in place.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let (plain, parts) = match self {
            Self::None => (None, &mut [][..]),
            Self::Text(text) => (Some(text), &mut [][..]),
            Self::Parts(parts) => (None, &mut parts[..]),
        };
        plain.into_iter().chain(parts.iter_mut().filter_map(|part| match part {
            Part::Text { text, .. } => Some(text),
            Part::Media(_) | Part::Opaque(_) => None,
        }))
    }

    /// Each image, recording and file, in order.
    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts().iter().filter_map(|part| match part {
            Part::Media(media) => Some(media),
            Part::Text { .. } | Part::Opaque(_) => None,
        })
    }

    /// All the text, with a line break between parts.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.texts();
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |joined, text| Cow::Owned(joined.into_owned() + "\n" + text))
    }
}

// An untagged derive would copy each text and format it into an error for every variant that it
// tries.
impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list of parts, or null")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Content, E> {
        Ok(Content::None)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Content, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Content, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(parts)).map(Content::Parts)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Vec<Part>> for Content {
    fn from(parts: Vec<Part>) -> Self {
        Self::Parts(parts)
    }
}

impl<const N: usize> From<[Part; N]> for Content {
    fn from(parts: [Part; N]) -> Self {
        Self::Parts(parts.into())
    }
}

/// One piece of a message's body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text. Made with [`Part::text`].
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
        /// Provider-specific data, such as a cache marker.
        #[serde(default, skip_serializing_if = "ProviderData::is_empty")]
        provider_data: ProviderData,
    },
    /// An image, a recording or a file.
    Media(Media),
    /// A part that only its provider understands.
    Opaque(ProviderData),
}

impl Part {
    /// A piece of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), provider_data: ProviderData::default() }
    }
}

impl From<Media> for Part {
    fn from(media: Media) -> Self {
        Self::Media(media)
    }
}

/// The kinds of media that models treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MediaKind {
    /// A picture.
    Image,
    /// A recording.
    Audio,
    /// Any other file.
    File,
}

impl MediaKind {
    /// The kind for a media type such as `image/png`.
    pub fn of(media_type: &str) -> Self {
        match media_type.split_once('/') {
            Some(("image", _)) => Self::Image,
            Some(("audio", _)) => Self::Audio,
            _ => Self::File,
        }
    }
}

/// An image, a recording or a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Media {
    /// Whether it is an image, audio or another file.
    pub kind: MediaKind,
    /// Where it is, or a `data:` URL that holds it.
    pub url: String,
    /// Its file name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filename: Option<String>,
    /// Provider-specific data, such as an image's level of detail.
    #[serde(default, skip_serializing_if = "ProviderData::is_empty")]
    pub provider_data: ProviderData,
}

impl Media {
    /// Creates media that the provider fetches from a URL.
    pub fn from_url(kind: MediaKind, url: impl Into<String>) -> Self {
        Self { kind, url: url.into(), filename: None, provider_data: ProviderData::default() }
    }

    /// Creates media whose bytes are sent inside the message.
    pub fn from_bytes(media_type: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::from_base64(media_type, &STANDARD.encode(bytes))
    }

    /// Like [`Media::from_bytes`], for data that is already in base64.
    pub fn from_base64(media_type: &str, data: &str) -> Self {
        Self::from_url(MediaKind::of(media_type), format!("data:{media_type};base64,{data}"))
    }

    /// The media type and the base64 data, when the message holds the media itself.
    pub fn inline(&self) -> Option<(&str, &str)> {
        self.url.strip_prefix("data:")?.split_once(";base64,")
    }
}
