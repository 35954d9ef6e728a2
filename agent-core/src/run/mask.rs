//! Takes secrets, and what middleware filters out, from everything that enters a run.

use serde_json::Value;

use crate::{Content, Context, Media, Message, Output, Part, ProviderData};

impl Context {
    pub(super) fn masks_anything(&self) -> bool {
        !self.node.redactor.is_empty() || !self.node.chain.filters.is_empty()
    }

    pub(super) fn mask(&self, text: &mut String) {
        self.node.redactor.redact_string(text);
        self.node.chain.filters.iter().rev().for_each(|filter| filter.apply(text));
    }

    pub(super) fn masked(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.mask(&mut text);
        text
    }

    /// Masks the strings, numbers and keys of a JSON value.
    pub(super) fn mask_value(&self, value: &mut Value) {
        if !self.masks_anything() {
            return;
        }
        match value {
            Value::String(text) => self.mask(text),
            Value::Number(number) => {
                let (text, masked) = (number.to_string(), self.masked(&number.to_string()));
                if masked != text {
                    *value = Value::String(masked);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    self.mask(&mut key);
                    self.mask_value(&mut field);
                    fields.insert(key, field);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub(super) fn is_clean(&self, value: &Value) -> bool {
        !self.masks_anything() || {
            let mut masked = value.clone();
            self.mask_value(&mut masked);
            masked == *value
        }
    }

    /// Masks JSON text so that it stays JSON. Text that needs no mask stays as it was written.
    pub(super) fn mask_json(&self, json: &mut String) {
        if !self.masks_anything() {
            return;
        }
        match serde_json::from_str::<Value>(json) {
            // Parsing may round a long number, so the text itself is looked at as well.
            Ok(value) if self.is_clean(&value) && self.masked(json) == *json => {}
            Ok(mut value) => {
                self.mask_value(&mut value);
                *json = value.to_string();
            }
            Err(_) => self.mask(json),
        }
    }

    pub(super) fn mask_content(&self, content: &mut Content) {
        if !self.masks_anything() {
            return;
        }
        content.texts_mut().for_each(|text| self.mask(text));
        if let Content::Parts(parts) = content {
            parts.retain(|part| !matches!(part, Part::Opaque(data) if !self.is_clean_data(data)));
            for part in parts {
                match part {
                    Part::Media(media) => self.mask_media(media),
                    Part::Text { provider_data, .. } => self.drop_unless_clean(provider_data),
                    Part::Opaque(_) => {}
                }
            }
        }
    }

    pub(super) fn mask_message(&self, message: &mut Message) {
        if !self.masks_anything() {
            return;
        }
        self.mask_content(&mut message.content);
        self.drop_unless_clean(&mut message.provider_data);
        for call in &mut message.tool_calls {
            self.mask_json(&mut call.arguments);
            self.drop_unless_clean(&mut call.provider_data);
        }
    }

    pub(super) fn mask_output(&self, output: &mut Output) {
        match &mut output.data {
            Some(data) => {
                self.mask_value(data);
                self.mask_json(&mut output.text);
            }
            None => self.mask(&mut output.text),
        }
        output.media.iter_mut().for_each(|media| self.mask_media(media));
    }

    fn mask_media(&self, media: &mut Media) {
        // Bytes that happen to spell a short secret must not be damaged.
        if media.inline().is_none() {
            self.mask(&mut media.url);
        }
        media.filename.iter_mut().for_each(|name| self.mask(name));
    }

    fn is_clean_data(&self, data: &ProviderData) -> bool {
        data.iter().all(|(_, value)| self.is_clean(value))
    }

    /// A provider signs its reasoning and refuses any that was edited, so it goes whole or stays whole.
    fn drop_unless_clean(&self, data: &mut ProviderData) {
        if !self.is_clean_data(data) {
            *data = ProviderData::default();
        }
    }
}
