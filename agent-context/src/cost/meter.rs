//! Prices messages and tool definitions.

use std::sync::Arc;

use agent_core::hash::stable_hash;
use agent_core::{MediaKind, Message, Part, Role, ToolDefinition};
use serde::Serialize;
use serde_json::Value;

use super::{ChatTemplate, Costs, Counter, Feature, Price, Rates, Tally};

/// A text of at least this many bytes with no white space is taken to be encrypted or a signature, which
/// providers do not tokenize as text.
const OPAQUE_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Messages,
    Chars,
    Tokens(Counter),
}

/// Computes costs in the unit of a limit. Equal meters give the same costs, and so share a cache.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Meter {
    pub(crate) unit: Unit,
    costs: Costs,
    template: ChatTemplate,
    pub(crate) rates: Rates,
}

impl Meter {
    pub(crate) fn new(unit: Unit, costs: Option<Costs>) -> Self {
        let (costs, template) = match (&unit, costs) {
            (Unit::Messages, _) | (Unit::Chars, None) => (Costs::NONE, ChatTemplate::Plain),
            (_, Some(costs)) => (costs, ChatTemplate::Plain),
            (Unit::Tokens(counter), None) => (counter.template.costs(), counter.template),
        };
        Self { unit, costs, template, rates: Rates::new() }
    }

    /// The room to leave for a prompt that the provider may add. It is a guess, so it takes little of a small window.
    pub(crate) fn margin(&self, capacity: usize, has_tools: bool) -> usize {
        self.template.hidden_prompt(has_tools).min(capacity / 8)
    }

    /// Whether its prices are meant to be too high, so that a provider's reports may lower them.
    pub(crate) fn errs_high(&self) -> bool {
        self.template.tool_use().is_some() || self.unit == Unit::Tokens(Counter::estimate())
    }

    /// Keeps the estimate's allowance for instructions on tool use, which is a guess, from filling a small window.
    pub(crate) fn bound_tool_use(&mut self, most: usize) {
        let is_estimate = self.unit == Unit::Tokens(Counter::estimate());
        if let Some(allowance) =
            self.template.tool_use().filter(|allowance| is_estimate && *allowance > most)
        {
            self.rates.insert(Feature::ToolUse, most as f64 / allowance as f64);
        }
    }

    /// Names a note in the history after this meter and these settings. The meter's rates do not affect the
    /// name.
    pub(crate) fn note_name(&self, settings: impl Serialize) -> String {
        let unit = match &self.unit {
            Unit::Messages => ("messages", None),
            Unit::Chars => ("chars", None),
            Unit::Tokens(counter) => counter.name(),
        };
        let Costs { request, message, name, call, media, tool } = self.costs;
        // Not through a `Value`, whose order of keys depends on how serde_json was built. Plain data always serialises.
        let json =
            serde_json::to_vec(&(unit, [request, message, name, call, media, tool], settings));
        format!("{:016x}", stable_hash(json.unwrap_or_default()))
    }

    pub(crate) fn request(&self) -> usize {
        Price::of(&self.rates, |price| self.measure_request(price))
    }

    pub(crate) fn message(&self, message: &Message) -> usize {
        if self.unit == Unit::Messages {
            return usize::from(!message.role.is_system());
        }
        Price::of(&self.rates, |price| self.measure_message(message, price))
    }

    pub(crate) fn tools(&self, tools: &[Arc<ToolDefinition>]) -> usize {
        Price::of(&self.rates, |price| self.measure_tools(tools, price))
    }

    pub(crate) fn text(&self, text: &str) -> usize {
        Price::of(&self.rates, |price| self.measure_text(text, price))
    }

    pub(crate) fn measure_request(&self, tally: &mut impl Tally) {
        tally.add(Feature::Request, self.costs.request);
    }

    pub(crate) fn measure_message(&self, message: &Message, tally: &mut impl Tally) {
        tally.add(Feature::Message, self.costs.message);
        for text in message.content.texts() {
            self.measure_text(text, tally);
            if message.role == Role::Tool && self.template.tool_use().is_some() {
                let escapes = count(text, b"\"") / 2 + count(text, b"\\\n\r\t");
                tally.add(Feature::Escapes, escapes);
            }
        }
        for part in message.content.parts() {
            match part {
                Part::Text { .. } => {}
                Part::Media(media) => self.measure_media(media.kind, &media.url, tally),
                Part::Opaque(data) => {
                    data.iter().for_each(|(_, json)| self.measure_part(json, tally))
                }
                _ => tally.add(Feature::Image, self.costs.media),
            }
        }
        if let Some(name) = &message.name {
            tally.add(Feature::Message, self.costs.name);
            self.measure_text(name, tally);
        }
        for call in &message.tool_calls {
            // A template may write the arguments again with spaces.
            let spaces = self.template.tool_use().map_or(0, |_| count(&call.arguments, b",:"));
            tally.add(Feature::Call, self.costs.call.saturating_add(spaces));
            self.measure_text(&call.name, tally);
            self.measure_text(&call.arguments, tally);
            if let Some(header) = self.template.call_header(message.tool_calls.len()) {
                tally.add(Feature::Call, header);
                self.measure_text(&call.name, tally);
            }
        }
        if message.role == Role::Assistant {
            let of_calls = message.tool_calls.iter().flat_map(|call| call.provider_data.iter());
            for (_, json) in message.provider_data.iter().chain(of_calls) {
                tally.add(Feature::Reasoning, self.reasoning(json));
            }
        }
    }

    pub(crate) fn measure_tools(&self, tools: &[Arc<ToolDefinition>], tally: &mut impl Tally) {
        tally.add(
            Feature::ToolUse,
            self.template.tool_use().filter(|_| !tools.is_empty()).unwrap_or(0),
        );
        for tool in tools {
            let parameters = tool.parameters.to_string();
            // A template may wrap the definition, and write it again with a line for each field.
            let layout =
                self.template.tool_use().map_or(0, |_| 30 + 2 * count(&parameters, b",:[]{}"));
            tally.add(Feature::Schema, self.costs.tool.saturating_add(layout));
            for text in [&tool.name, &tool.description, &parameters] {
                self.measure_text(text, tally);
            }
        }
    }

    fn measure_text(&self, text: &str, tally: &mut impl Tally) {
        match &self.unit {
            Unit::Messages => {}
            Unit::Chars => tally.add(Feature::Counted, text.chars().count()),
            Unit::Tokens(counter) => counter.measure(text, tally),
        }
    }

    fn measure_media(&self, kind: MediaKind, source: &str, tally: &mut impl Tally) {
        if kind == MediaKind::Image {
            return tally.add(Feature::Image, self.costs.media);
        }
        let end = &source.as_bytes()[source.len().saturating_sub(256)..];
        let hash = stable_hash(end) ^ source.len() as u64;
        tally.add(Feature::File(hash as u16), self.template.file().unwrap_or(self.costs.media));
    }

    /// Measures a part in an unknown syntax. It counts as media or reasoning if its type says so, and
    /// otherwise as the text of its JSON.
    fn measure_part(&self, json: &Value, tally: &mut impl Tally) {
        let is_any = |kinds: &[&str]| {
            json["type"].as_str().is_some_and(|kind| kinds.iter().any(|word| kind.contains(word)))
        };
        let holds_text = matches!(json["source"]["type"].as_str(), Some("text" | "content"));
        if is_any(&["image", "screenshot"]) {
            self.measure_media(MediaKind::Image, "", tally);
        } else if is_any(&["audio", "video", "file", "document"]) && !holds_text {
            self.measure_media(MediaKind::File, &json.to_string(), tally);
        } else if is_any(&["thinking", "reasoning", "compaction"]) {
            tally.add(Feature::Reasoning, self.reasoning(json));
        } else {
            self.measure_text(&json.to_string(), tally);
        }
    }

    /// The cost of the reasoning that is sent back to a provider. Labels and ids never reach the model, so
    /// they are free.
    fn reasoning(&self, json: &Value) -> usize {
        let is_counted = |key: &str| {
            !key.ends_with("id")
                && !["type", "status", "format", "phase", "arguments"].contains(&key)
        };
        match json {
            Value::String(text) if self.is_opaque(text) => text.len() / 4,
            Value::String(text) => Price::of(&Rates::new(), |price| self.measure_text(text, price)),
            Value::Array(items) => super::total(items.iter().map(|item| self.reasoning(item))),
            Value::Object(fields) => {
                let counted = fields.iter().filter(|(key, _)| is_counted(key));
                super::total(counted.map(|(_, value)| self.reasoning(value)))
            }
            _ => 0,
        }
    }

    fn is_opaque(&self, text: &str) -> bool {
        let is_code =
            text.len() >= OPAQUE_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_code && matches!(self.unit, Unit::Tokens(_))
    }
}

fn count(text: &str, any_of: &[u8]) -> usize {
    text.bytes().filter(|byte| any_of.contains(byte)).count()
}
