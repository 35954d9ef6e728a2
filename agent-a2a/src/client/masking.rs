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

impl Mask for Artifact {
    fn mask(&mut self, redactor: &Redactor) {
        // Agents keep each chunk as a part, so a secret may lie across two.
        if self.parts.len() > 1 && matches!(redactor.redact(&self.text()), Cow::Owned(_)) {
            let chunks = std::mem::take(&mut self.parts);
            self.append(&chunks);
        }
        self.name.mask(redactor);
        self.description.mask(redactor);
        self.parts.mask(redactor);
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
    Message: message_id, parts, metadata;
    Task: status.message, artifacts, history, metadata;
    RpcError: message, data;
}
