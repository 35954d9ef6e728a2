//! Masks secrets, and applies the middleware's text filters, in everything that enters a run.

use std::ops::Range;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::hold_back::JsonHoldBack;
use crate::middleware::TextFilter;
use crate::secret::{Redactor, rewrite_value};
use crate::{Content, Context, Media, Message, Output, Part, ProviderData};

/// JSON that lies deeper in strings of other JSON is masked as plain text. Each level reads it again.
const MAX_NESTING: u8 = 8;

/// The secrets and the filters to apply to some text.
#[derive(Clone, Copy)]
pub(super) struct Mask<'a> {
    pub(super) secrets: Option<&'a Redactor>,
    pub(super) filters: &'a [Arc<dyn TextFilter>],
    /// Whether the text leaves the run, so that no tool or provider needs any of it unchanged.
    is_export: bool,
    /// How many texts of JSON are around the text.
    nesting: u8,
}

impl Context {
    pub(super) fn mask(&self) -> Mask<'_> {
        let secrets = Some(self.redactor()).filter(|secrets| !secrets.is_empty());
        Mask { secrets, filters: &self.node.chain.filters, is_export: false, nesting: 0 }
    }

    pub(super) fn masked(&self, text: &str) -> String {
        self.mask().copy(text)
    }
}

impl Mask<'_> {
    /// Keeps only the filters. Use it for what a user types or a model passes to a tool: neither
    /// can be echoing a secret, and masking a short secret would damage them.
    pub(super) fn without_secrets(self) -> Self {
        Self { secrets: None, ..self }
    }

    /// Also masks the secrets in a message's arguments and provider data.
    pub(super) fn for_export(self) -> Self {
        Self { is_export: true, ..self }
    }

    /// The mask for what goes on to a tool, or back to the provider.
    fn passed_on(self) -> Self {
        if self.is_export { self } else { self.without_secrets() }
    }

    pub(super) fn is_empty(self) -> bool {
        self.secrets.is_none() && self.filters.is_empty()
    }

    fn text(self, text: &mut String) {
        if let Some(secrets) = self.secrets {
            secrets.redact_string(text);
        }
        if self.filters.is_empty() {
            return;
        }
        if self.nesting < MAX_NESTING {
            Self { nesting: self.nesting + 1, ..self.without_secrets() }.json_in_text(text);
        }
        // In JSON, this finds only what spans tokens, such as `"pin": 1234`.
        for filter in self.filters.iter().rev() {
            filter.apply(text);
        }
    }

    fn json_in_text(self, text: &mut String) {
        let (mut masked, mut copied) = (String::new(), 0);
        for Range { start, end } in json_blocks(text) {
            masked += &text[copied..start];
            masked += &JsonHoldBack::default().push(&text[start..end], true, self);
            copied = end;
        }
        if copied > 0 {
            *text = masked + &text[copied..];
        }
    }

    pub(super) fn copy(self, text: &str) -> String {
        let mut text = text.to_owned();
        self.text(&mut text);
        text
    }

    /// Masks the strings, numbers and keys of a JSON value.
    pub(super) fn value(self, value: &mut Value) {
        if !self.is_empty() {
            rewrite_value(value, &|text| self.text(text));
        }
    }

    /// Whether masking would leave the value as it is.
    pub(super) fn keeps(self, value: &Value) -> bool {
        self.is_empty() || {
            let mut masked = value.clone();
            self.value(&mut masked);
            masked == *value
        }
    }

    /// Masks JSON text so that it stays valid, and keeps its layout.
    pub(super) fn json(self, json: &mut String) {
        if self.is_empty() {
            return;
        }
        if serde_json::from_str::<IgnoredAny>(json).is_ok() {
            *json = JsonHoldBack::default().push(json, true, self);
        } else {
            self.text(json);
        }
    }

    /// Filters the arguments that code gives a tool, and returns them as JSON for the log. Code may
    /// pass a secret on purpose, so that is masked only in the JSON.
    pub(super) fn arguments(self, arguments: &mut Value) -> String {
        self.without_secrets().value(arguments);
        let mut json = arguments.to_string();
        Self { filters: &[], ..self }.json(&mut json);
        json
    }

    pub(super) fn content(self, content: &mut Content) {
        if self.is_empty() {
            return;
        }
        content.texts_mut().for_each(|text| self.text(text));
        if let Content::Parts(parts) = content {
            parts.retain(|part| !matches!(part, Part::Opaque(data) if !self.keeps_data(data)));
            for part in parts {
                match part {
                    Part::Media(media) => self.media(media),
                    Part::Text { provider_data, .. } => self.provider_data(provider_data),
                    Part::Opaque(_) => {}
                }
            }
        }
    }

    pub(super) fn message(self, message: &mut Message) {
        if self.is_empty() {
            return;
        }
        self.content(&mut message.content);
        self.provider_data(&mut message.provider_data);
        for call in &mut message.tool_calls {
            self.passed_on().json(&mut call.arguments);
            self.provider_data(&mut call.provider_data);
        }
    }

    pub(super) fn output(self, output: &mut Output) {
        match &mut output.data {
            Some(data) => {
                self.value(data);
                self.json(&mut output.text);
            }
            None => self.text(&mut output.text),
        }
        output.media.iter_mut().for_each(|media| self.media(media));
    }

    fn media(self, media: &mut Media) {
        // Bytes that happen to spell a short secret must not be damaged.
        if media.inline().is_none() {
            self.text(&mut media.url);
        }
        if let Some(name) = &mut media.filename {
            self.text(name);
        }
    }

    fn keeps_data(self, data: &ProviderData) -> bool {
        data.iter().all(|(_, value)| self.passed_on().keeps(value))
    }

    /// Drops provider data that a filter would change. A provider signs its reasoning, and refuses
    /// any that was edited.
    fn provider_data(self, data: &mut ProviderData) {
        if !self.keeps_data(data) {
            *data = ProviderData::default();
        }
    }
}

/// The JSON objects and arrays that begin a line: a whole text, a code block, or JSON Lines.
fn json_blocks(text: &str) -> Vec<Range<usize>> {
    let (mut blocks, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let mut lines_read = 1;
        if rest.starts_with(['{', '[']) {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            if let Some(Err(error)) = values.next() {
                lines_read = error.line().saturating_sub(1).max(1);
            } else {
                let start = text.len() - rest.len();
                blocks.push(start..start + values.byte_offset());
                rest = &rest[values.byte_offset()..];
            }
        }
        rest = rest.splitn(lines_read + 1, '\n').nth(lines_read).unwrap_or_default().trim_start();
    }
    blocks
}
