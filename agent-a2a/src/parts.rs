//! Converts between A2A's parts and the content of a run.

use std::borrow::Cow;

use agent_core::media_type::essence;
use agent_core::{Media, MediaKind, Output};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;

use crate::protocol::{Content, Part};

const UNKNOWN_MEDIA_TYPE: &str = "application/octet-stream";

/// The text and files of a message, and nothing else that it carries.
pub(crate) fn from_content(content: &agent_core::Content) -> Vec<Part> {
    let text = content.text();
    let files: Vec<_> = content.media().map(from_media).collect();
    let text = (!text.is_empty() || files.is_empty()).then(|| Part::text(text));
    text.into_iter().chain(files).collect()
}

pub(crate) fn from_media(media: &Media) -> Part {
    let inline = media
        .inline()
        .and_then(|(media_type, data)| Some(Part::bytes(STANDARD.decode(data).ok()?, media_type)));
    let part = inline.unwrap_or_else(|| Content::Url(media.url.clone()).into());
    Part { filename: media.filename.clone(), ..part }
}

/// Joins sections of parts into one output. Data, text files and links also go into its text, since some readers see only that.
pub(crate) fn to_output<'a>(
    sections: impl IntoIterator<Item = &'a [Part]>,
    text_separator: &str,
) -> Output {
    let (mut output, mut data) = (Output::default(), Vec::new());
    for section in sections {
        let mut separator = "\n\n";
        for part in section {
            let (text, media) = readable(part);
            if !text.is_empty() {
                let is_text = part.as_text().is_some();
                if !output.text.is_empty() {
                    output.text.push_str(if is_text { separator } else { "\n\n" });
                }
                output.text.push_str(&text);
                separator = if is_text { text_separator } else { "\n\n" };
            }
            output.media.extend(media);
            if let Content::Data(value) = &part.content {
                data.push(value.clone());
            }
        }
    }
    output.data = if data.len() > 1 { Some(Value::Array(data)) } else { data.pop() };
    output
}

pub(crate) fn is_text(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.starts_with("text/") || essence == "application/json"
}

/// Decodes a text file by its byte order mark, by the `charset` of its media type, or else as UTF-8.
pub(crate) fn decode<'a>(bytes: &'a [u8], media_type: &str) -> Option<Cow<'a, str>> {
    let mut parameters = media_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let charset = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    let declared = charset
        .and_then(|(_, label)| Encoding::for_label(label.trim().trim_matches('"').as_bytes()));
    let (text, _, is_damaged) = declared.unwrap_or(UTF_8).decode(bytes);
    (!is_damaged && !text.contains('\0')).then_some(text)
}

fn readable(part: &Part) -> (String, Option<Media>) {
    let media_type = part.media_type.as_deref().unwrap_or(UNKNOWN_MEDIA_TYPE);
    let name = part.filename.as_deref().unwrap_or(media_type);
    let named = |mut media: Media| {
        media.filename.clone_from(&part.filename);
        Some(media)
    };
    match &part.content {
        Content::Text(text) => (text.clone(), None),
        Content::Data(data) => (data.to_string(), None),
        Content::Bytes(bytes) => {
            match is_text(media_type).then(|| decode(bytes, media_type)).flatten() {
                Some(text) => (format!("[file {name}]\n{text}"), None),
                None => (
                    format!("[file {name}, {} bytes]", bytes.len()),
                    named(Media::from_bytes(media_type, bytes)),
                ),
            }
        }
        Content::Url(url) => {
            // Some model servers read a `file:` URL from their own disk.
            let media = (url.starts_with("https://") && part.media_type.is_some())
                .then(|| Media::from_url(MediaKind::of(media_type), url));
            (format!("[file {name}: {url}]"), media.and_then(named))
        }
        Content::Unknown => ("[a part of an unknown kind]".into(), None),
    }
}
