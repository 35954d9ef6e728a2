//! Masks an echoed credential in everything that an agent wrote, except task and context ids, which are sent back.

use std::borrow::Cow;

use agent_core::secret::Redactor;
use serde_json::Value;

use super::dialects::{is_in_pieces, join_pieces};
use crate::protocol::{Artifact, Content, Message, Metadata, Part, RpcError, Task, Update};

pub(super) trait Mask {
    fn mask(&mut self, redactor: &Redactor);
}

impl Mask for String {
    fn mask(&mut self, redactor: &Redactor) {
        redactor.redact_string(self);
    }
}

impl Mask for Value {
    fn mask(&mut self, redactor: &Redactor) {
        redactor.redact_value(self);
    }
}

impl Mask for Metadata {
    fn mask(&mut self, redactor: &Redactor) {
        self.values_mut().for_each(|value| value.mask(redactor));
    }
}

impl<T: Mask> Mask for Option<T> {
    fn mask(&mut self, redactor: &Redactor) {
        if let Some(item) = self {
            item.mask(redactor);
        }
    }
}

impl<T: Mask> Mask for Vec<T> {
    fn mask(&mut self, redactor: &Redactor) {
        self.iter_mut().for_each(|item| item.mask(redactor));
    }
}

impl Mask for Content {
    fn mask(&mut self, redactor: &Redactor) {
        match self {
            Self::Text(text) | Self::Url(text) => text.mask(redactor),
            Self::Data(data) => data.mask(redactor),
            Self::Bytes(bytes) => {
                if let Ok(text) = str::from_utf8(bytes) {
                    *bytes = redactor.redact(text).into_owned().into();
                }
            }
            Self::Unknown => {}
        }
    }
}

/// Masks each part, and then their text as one: agents keep each chunk as a part, so a secret may lie across several.
fn mask_parts(parts: &mut Vec<Part>, redactor: &Redactor) {
    parts.mask(redactor);
    if parts.len() < 2 {
        return;
    }
    let text = Part::joined_text(parts);
    if let Cow::Owned(masked) = redactor.redact(&text) {
        set_text(parts, masked);
    }
}

/// Puts the text in the first text part, and drops the other text parts.
pub(super) fn set_text(parts: &mut Vec<Part>, text: String) {
    let mut whole = Some(text);
    parts.retain_mut(|part| match &mut part.content {
        Content::Text(text) => whole.take().map(|whole| *text = whole).is_some(),
        _ => true,
    });
}

impl Mask for Task {
    fn mask(&mut self, redactor: &Redactor) {
        if !redactor.is_empty() && is_in_pieces(self) {
            let mut joined = self.clone();
            join_pieces(&mut joined);
            let text = joined.final_message().map(Message::text).unwrap_or_default();
            if let Cow::Owned(_) = redactor.redact(&text) {
                *self = joined;
            }
        }
        self.status.message.mask(redactor);
        self.artifacts.mask(redactor);
        self.history.mask(redactor);
        self.metadata.mask(redactor);
    }
}

impl Mask for Artifact {
    fn mask(&mut self, redactor: &Redactor) {
        mask_parts(&mut self.parts, redactor);
        self.name.mask(redactor);
        self.description.mask(redactor);
        self.metadata.mask(redactor);
    }
}

impl Mask for Message {
    fn mask(&mut self, redactor: &Redactor) {
        mask_parts(&mut self.parts, redactor);
        self.message_id.mask(redactor);
        self.metadata.mask(redactor);
    }
}

impl Mask for Update {
    fn mask(&mut self, redactor: &Redactor) {
        match self {
            Self::Task(task) => task.mask(redactor),
            Self::Message(message) => message.mask(redactor),
            Self::Status(update) => update.status.message.mask(redactor),
            Self::Artifact(update) => update.artifact.mask(redactor),
        }
    }
}

impl Mask for Part {
    fn mask(&mut self, redactor: &Redactor) {
        self.content.mask(redactor);
        self.filename.mask(redactor);
        self.media_type.mask(redactor);
        self.metadata.mask(redactor);
    }
}

impl Mask for RpcError {
    fn mask(&mut self, redactor: &Redactor) {
        self.message.mask(redactor);
        self.data.mask(redactor);
    }
}
