//! What the readers of all APIs share.

mod finish_reason;
pub(super) mod layout;
mod progress;
mod tags;

use std::collections::HashSet;

use agent_core::{
    Content, Finish, Message, ModelErrorKind, ModelResponse, ProviderData, ToolCall, Usage,
};
use serde_json::{Map, Value};

pub(super) use self::finish_reason::FinishReason;
pub(super) use self::progress::Progress;
use super::failure::Failure;

/// The most calls or blocks in one reply. It is far more than a model writes, and bounds the search for the
/// call that a fragment belongs to.
const MAX_BLOCKS: usize = 1024;

/// A reply whose provider-specific data has not yet been put under the server's key.
#[derive(Default)]
pub(super) struct Reply {
    pub(super) text: String,
    /// Reasoning that came between tags in the text.
    #[cfg_attr(not(feature = "openai"), expect(dead_code, reason = "only chat sends it back"))]
    pub(super) tagged: String,
    pub(super) calls: Vec<(ToolCall, Option<Value>)>,
    /// The opaque data of an API whose messages have fields.
    pub(super) fields: Map<String, Value>,
    /// The opaque data of an API whose messages have blocks. See [`layout`].
    pub(super) layout: Vec<Value>,
    pub(super) usage: Usage,
    pub(super) finish: Finish,
    pub(super) refusal: Option<String>,
    /// Whether the server wants this sent back, so that it can go on.
    pub(super) is_paused: bool,
}

impl Reply {
    /// Adds what came after a pause.
    pub(super) fn extend(&mut self, mut rest: Self) {
        rest.text.insert_str(0, &self.text);
        rest.layout.splice(..0, self.layout.drain(..));
        rest.usage += self.usage;
        *self = rest;
    }

    pub(super) fn into_response(self, data_key: &str) -> ModelResponse {
        let filed = |data: Option<Value>| match data {
            Some(data) => ProviderData::new(data_key, data),
            None => ProviderData::default(),
        };
        let content = match self.text {
            text if text.is_empty() && !self.calls.is_empty() => Content::None,
            text => Content::Text(text),
        };
        let mut ids = HashSet::new();
        let calls = self.calls.into_iter().map(|(mut call, opaque)| {
            while call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
            }
            // No arguments mean `{}`, unless the reply ended before they began.
            if call.arguments.trim().is_empty() && self.finish != Finish::Length {
                call.arguments = "{}".into();
            }
            call.provider_data = filed(opaque);
            call
        });
        let mut response = ModelResponse::new(Message::assistant(content).with_calls(calls));
        response.message.provider_data = filed(match self.fields.is_empty() {
            true => layout::is_worth_storing(&self.layout).then(|| self.layout.into()),
            false => Some(self.fields.into()),
        });
        response.refusal = self.refusal;
        response.usage = self.usage;
        response.finish = self.finish;
        response
    }
}

/// Fails if a reply that has `count` calls or blocks may not have another.
pub(super) fn check_room(count: usize) -> Result<(), Failure> {
    if count < MAX_BLOCKS {
        return Ok(());
    }
    let message = format!("the reply has over {MAX_BLOCKS} tool calls or blocks");
    Err(Failure::new(ModelErrorKind::BadReply, message))
}

/// The string, or an empty one for a field that is absent, null or of another type.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A call's arguments, which some servers give parsed.
#[cfg(feature = "openai")]
pub(super) fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        parsed => parsed.to_string(),
    }
}

/// Adds to a string, or starts one.
pub(super) fn append(target: &mut Value, piece: &str) {
    match target {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}
