//! Times `trim_json` on a whole request in each format, beside serde_json only checking the same text.

use std::time::Duration;

use agent_context::{Encoding, Limit, Message, Role, Trimmer};
use agent_core::BoxError;
use benches::timed;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contenders::{Sample, UNRELATED};
use crate::workload::Job;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Format {
    Chat,
    Responses,
    Anthropic,
}

impl Format {
    pub(crate) const ALL: [(Self, &str); 3] = [
        (Self::Chat, "OpenAI chat"),
        (Self::Responses, "OpenAI Responses"),
        (Self::Anthropic, "Anthropic Messages"),
    ];

    fn request(self, history: &[Message]) -> Value {
        let (system, rest) = (history[0].text(), &history[1..]);
        match self {
            Self::Chat => {
                json!({"messages": history.iter().map(Message::to_openai).collect::<Value>()})
            }
            Self::Responses => {
                json!({"instructions": system, "input": rest.iter().flat_map(items).collect::<Value>()})
            }
            Self::Anthropic => {
                let messages = rest.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool).map(|same| {
                    let role = if same[0].role == Role::Assistant { "assistant" } else { "user" };
                    json!({"role": role, "content": same.iter().flat_map(blocks).collect::<Value>()})
                });
                json!({"system": system, "messages": messages.collect::<Value>()})
            }
        }
    }
}

fn items(message: &Message) -> Vec<Value> {
    let text = message.text();
    let said = match &message.tool_call_id {
        Some(id) => Some(json!({"type": "function_call_output", "call_id": id, "output": text})),
        None => (!text.is_empty()).then(|| json!({"role": message.role, "content": text})),
    };
    let calls = message.tool_calls.iter().map(
        |call| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}),
    );
    said.into_iter().chain(calls).collect()
}

fn blocks(message: &Message) -> Vec<Value> {
    let text = message.text();
    let said = match &message.tool_call_id {
        Some(id) => Some(json!({"type": "tool_result", "tool_use_id": id, "content": text})),
        None => (!text.is_empty()).then(|| json!({"type": "text", "text": text})),
    };
    let calls = message.tool_calls.iter().map(|call| {
        let input: Value = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
    });
    said.into_iter().chain(calls).collect()
}

/// Trims the request once, or if not `trims` only checks it.
pub(crate) fn sample(job: &Job, format: Format, trims: bool) -> Result<Sample, BoxError> {
    let text = format.request(&job.build().0).to_string();
    let (_, start_up) = timed(|| Encoding::O200kBase.count(UNRELATED));
    let (kept, first) = timed(|| match trims {
        true => {
            Ok::<_, BoxError>(Trimmer::new(Limit::Tokens(job.tokens)).trim_json(&text)?.json.len())
        }
        false => Ok(serde_json::from_str::<IgnoredAny>(&text).map(|_| text.len())?),
    });
    Ok(Sample { start_up, first, next: Duration::ZERO, kept: kept? })
}
