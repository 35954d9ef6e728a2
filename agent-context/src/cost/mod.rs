//! What a message costs, in the unit of a limit.

mod counter;
mod counts;

use agent_core::{Message, Part, ToolDefinition};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use counter::Counter;
pub(crate) use counts::Counts;

/// What a request costs beyond its text. The defaults are OpenAI's, in tokens.
///
/// ```
/// let costs = agent_context::Costs::default().media(85).call(10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Costs {
    /// For the request as a whole: 3.
    pub request: usize,
    /// For each message, its role included: 4.
    pub message: usize,
    /// For a participant's name, on top of its text: 1.
    pub name: usize,
    /// For each tool call, on top of its name and arguments: 3.
    pub call: usize,
    /// For each image, recording or file, whatever its length: 765, a 1024 by 1024 image on GPT-4o.
    pub media: usize,
    /// For each tool definition, on top of its name, description and the JSON of its parameters: 10.
    pub tool: usize,
}

impl Costs {
    /// Text alone, which is the default under a character limit.
    pub const NONE: Self = Self { request: 0, message: 0, name: 0, call: 0, media: 0, tool: 0 };

    /// Sets the cost of the request as a whole.
    pub const fn request(mut self, cost: usize) -> Self {
        self.request = cost;
        self
    }

    /// Sets the cost of each message.
    pub const fn message(mut self, cost: usize) -> Self {
        self.message = cost;
        self
    }

    /// Sets the cost of a participant's name.
    pub const fn name(mut self, cost: usize) -> Self {
        self.name = cost;
        self
    }

    /// Sets the cost of each tool call.
    pub const fn call(mut self, cost: usize) -> Self {
        self.call = cost;
        self
    }

    /// Sets the cost of each image, recording or file.
    pub const fn media(mut self, cost: usize) -> Self {
        self.media = cost;
        self
    }

    /// Sets the cost of each tool definition.
    pub const fn tool(mut self, cost: usize) -> Self {
        self.tool = cost;
        self
    }
}

impl Default for Costs {
    fn default() -> Self {
        Self { request: 3, message: 4, name: 1, call: 3, media: 765, tool: 10 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unit {
    Messages,
    Chars,
    Tokens(Counter),
}

/// Prices messages. Two meters that are equal give the same prices, and so share their counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Meter {
    pub(crate) unit: Unit,
    pub(crate) costs: Costs,
}

impl Meter {
    pub(crate) fn message(&self, message: &Message) -> usize {
        if self.unit == Unit::Messages {
            return usize::from(!message.role.is_system());
        }
        let costs = &self.costs;
        let texts = message.content.texts().map(|text| self.text(text));
        let others = message.content.parts().iter().map(|part| match part {
            Part::Text { .. } => 0,
            Part::Opaque(data) => total(data.iter().map(|(_, json)| self.opaque(json))),
            _ => costs.media,
        });
        let name = message.name.iter();
        let name = name.map(|name| total([costs.name, self.text(name)]));
        let calls = message.tool_calls.iter();
        let calls = calls
            .map(|call| total([costs.call, self.text(&call.name), self.text(&call.arguments)]));
        total(texts.chain(others).chain(name).chain(calls)).saturating_add(costs.message)
    }

    fn tool(&self, tool: &ToolDefinition) -> usize {
        let texts = [&tool.name, &tool.description, &tool.parameters.to_string()];
        total(texts.map(|text| self.text(text))).saturating_add(self.costs.tool)
    }

    /// A part in a syntax that we do not know is media if its type says so, and otherwise its JSON is text.
    fn opaque(&self, json: &Value) -> usize {
        const MEDIA: [&str; 5] = ["image", "audio", "video", "file", "document"];
        match json["type"].as_str() {
            Some(kind) if MEDIA.iter().any(|media| kind.contains(media)) => self.costs.media,
            _ => self.text(&json.to_string()),
        }
    }

    fn text(&self, text: &str) -> usize {
        match &self.unit {
            Unit::Messages => 0,
            Unit::Chars => text.chars().count(),
            Unit::Tokens(counter) => counter.count(text),
        }
    }
}

/// A sum that cannot overflow, whatever a user's counter or costs say.
pub(crate) fn total(costs: impl IntoIterator<Item = usize>) -> usize {
    costs.into_iter().fold(0, usize::saturating_add)
}
