//! What the readers of both APIs share.

use std::collections::HashSet;

use agent_core::{
    Content, Finish, Message, ModelErrorKind, ModelResponse, ProviderData, ToolCall, Usage,
};
use serde_json::Value;

use super::failure::Failure;

/// Far more than a model writes. It bounds the search for the call that a fragment belongs to.
const MAX_PIECES: usize = 1024;

/// A reply whose opaque data has yet to be filed under its provider.
#[derive(Default)]
pub(super) struct Reply {
    pub(super) text: String,
    pub(super) calls: Vec<(ToolCall, Option<Value>)>,
    pub(super) opaque: Option<Value>,
    pub(super) usage: Usage,
    pub(super) finish: Finish,
}

impl Reply {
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
        response.message.provider_data = filed(self.opaque);
        response.usage = self.usage;
        response.finish = self.finish;
        response
    }
}

/// Refuses one more call or block when there are `count` already.
pub(super) fn check_room(count: usize) -> Result<(), Failure> {
    if count < MAX_PIECES {
        return Ok(());
    }
    let message = format!("the reply has over {MAX_PIECES} tool calls or blocks");
    Err(Failure::new(ModelErrorKind::BadReply, message))
}

/// The string, or nothing for a field that is absent, null or of another type.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds to a string, or starts one.
pub(super) fn append(target: &mut Value, piece: &str) {
    match target {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}
