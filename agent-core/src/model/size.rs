//! A rough count of tokens, which needs no tokenizer.

use serde_json::Value;

use crate::{Message, Part, ToolDefinition};

const PER_MESSAGE: usize = 5;
const PER_MEDIA: usize = 1_000;

impl Message {
    /// About how many tokens the message adds to a request. This may be too high or too low.
    pub fn rough_tokens(&self) -> usize {
        let calls = (self.tool_calls.iter())
            .map(|call| PER_MESSAGE + text_cost(&call.name) + text_cost(&call.arguments));
        let media =
            self.content.parts().iter().filter(|part| !matches!(part, Part::Text { .. })).count();
        let reasoning = self.provider_data.iter().map(|(_, json)| json_bytes(json) / 4);
        PER_MESSAGE
            + PER_MEDIA * media
            + self.content.texts().map(text_cost).chain(calls).chain(reasoning).sum::<usize>()
    }
}

impl ToolDefinition {
    /// About how many tokens the tool adds to a request. This may be too high or too low.
    pub fn rough_tokens(&self) -> usize {
        let texts = text_cost(&self.name) + text_cost(&self.description);
        PER_MESSAGE + texts + json_bytes(&self.parameters) / 3
    }
}

/// Estimates what common tokenizers count. Words are cheap, and numbers, codes and punctuation are
/// not.
fn text_cost(text: &str) -> usize {
    let tenths = text.bytes().map(|byte| match byte {
        b' ' | b'a'..=b'z' => 2,
        0x80.. => 3,
        _ => 6,
    });
    tenths.sum::<usize>().div_ceil(10)
}

fn json_bytes(json: &Value) -> usize {
    match json {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(json_bytes).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| key.len() + 3 + json_bytes(value)).sum()
        }
        _ => 4,
    }
}
