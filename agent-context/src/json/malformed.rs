//! Says what is wrong with one message of a request.

use agent_core::{FormatError, Role};

use super::cursor::{Fields, Invalid};
use super::outline::Format;

#[derive(Debug, thiserror::Error)]
pub(super) enum Malformed {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Chat(#[from] FormatError),
    #[error("expected an object with `role` and `content`")]
    Message,
    #[error("expected an item with a `type`, or a message with a known `role`")]
    Item,
    #[error("`role` is missing or not a string")]
    NoRole,
    #[error("the role {0:?} is not user, assistant or system")]
    Role(String),
    #[error("a `{block}` block belongs in a message with the role {belongs}, not {found}")]
    Misplaced { block: &'static str, belongs: &'static str, found: &'static str },
    #[error("`{0}` is not text or a list of blocks")]
    Content(&'static str),
    #[error("{what} has no `{key}`, or it is not a string")]
    Missing { what: &'static str, key: &'static str },
    #[error("`tool_calls` is not a list of function calls, each with `name` and `arguments`")]
    Calls,
    #[error("this output cannot be paired with a call, so neither can be hidden")]
    Unpaired,
}

impl From<Invalid> for Malformed {
    fn from(_: Invalid) -> Self {
        Self::Message
    }
}

impl Malformed {
    /// Why an item is not a message in Anthropic's format or an item in that of Responses.
    pub(super) fn of_unknown(json: &str, format: Format) -> Self {
        if format == Format::Responses {
            return Self::Item;
        }
        let Ok(fields) = Fields::of(json) else { return Self::Message };
        let Some(name) = fields.text("role") else { return Self::NoRole };
        let Some(role) = super::head::role(&name) else { return Self::Role(name.into_owned()) };
        let has_calls = fields.blocks().any(|(_, block)| block.is("tool_use"));
        let (block, belongs) = match has_calls && role != Role::Assistant {
            true => ("tool_use", "assistant"),
            false => ("tool_result", "user"),
        };
        Self::Misplaced { block, belongs, found: role.as_str() }
    }
}
