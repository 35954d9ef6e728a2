//! Takes an echoed credential out of everything that an agent wrote. Task and context ids stay, to be sent back.

use std::borrow::Cow;

use agent_core::Redactor;
use serde_json::Value;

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
        self.iter_mut().for_each(|item| item.mask(redactor));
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
    let text: String = parts.iter().filter_map(Part::as_text).collect();
    if let Cow::Owned(masked) = redactor.redact(&text) {
        let mut whole = Some(masked);
        parts.retain_mut(|part| match &mut part.content {
            Content::Text(text) => whole.take().map(|whole| *text = whole).is_some(),
            _ => true,
        });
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

macro_rules! mask_fields {
    ($($type:ty: $($($field:ident).+),+;)*) => {$(
        impl Mask for $type {
            fn mask(&mut self, redactor: &Redactor) {
                $(self.$($field).+.mask(redactor);)+
            }
        }
    )*};
}

mask_fields! {
    Part: content, filename, media_type, metadata;
    Task: status.message, artifacts, history, metadata;
    RpcError: message, data;
}
