//! What happens during a run, at every depth.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::error::CODES;
use crate::{Output, Pending, Usage, ViewReport};

/// One thing that happened. It serialises as a flat object with a `type`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The key of the agent that it happened to.
    pub agent: Arc<str>,
    /// How many agents are above that one.
    pub depth: u32,
    /// Tells apart the turns of one run, such as two tasks given to one delegate at once.
    pub turn: u32,
    /// The turn that started this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_turn: Option<u32>,
    /// In a stored run, the last record that was durable by then. [Follow](crate::Threads::follow) from it to miss nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The name of the model, in a `Usage` event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] reports. A run's last event is `Completed`, `Paused` or `Failed`, at depth 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The agent began or resumed its turn.
    Started,
    /// The next piece of what the agent says.
    Text {
        /// The piece.
        text: String,
    },
    /// The next piece of a model's reasoning, which is no part of its answer.
    Reasoning {
        /// The piece.
        text: String,
    },
    /// The next piece of the arguments of a call that the model is still writing.
    ToolArguments {
        /// The call's id, as the provider gave it.
        id: String,
        /// The tool's name.
        name: String,
        /// The piece of JSON text.
        text: String,
    },
    /// As much of a structured answer as has been written. It has not been validated.
    PartialOutput {
        /// The JSON so far, closed where it was cut.
        data: Value,
    },
    /// A tool is about to run.
    ToolCall {
        /// The call's id, unique within its round.
        id: String,
        /// The tool's name.
        name: String,
        /// The arguments, as JSON text.
        arguments: String,
    },
    /// A tool call ended.
    ToolResult {
        /// The call's id.
        id: String,
        /// The tool's name.
        name: String,
        /// What the model gets.
        text: String,
        /// Whether the call failed.
        is_error: bool,
        /// The failure with all its causes, for the operator. It is not serialised.
        #[serde(skip)]
        cause: Option<String>,
    },
    /// The model is shown less than the whole history.
    Trimmed(ViewReport),
    /// A model call used these tokens. The event names the [model](Event::model).
    Usage(Usage),
    /// The text so far did not fit the output schema, and the model tries again.
    Retry {
        /// What was wrong.
        faults: String,
    },
    /// A tool or a remote agent says how it is getting on.
    Progress {
        /// What it says.
        text: String,
    },
    /// Another agent takes over the conversation.
    Handoff {
        /// That agent's key.
        to: String,
    },
    /// The agent answered.
    Completed {
        /// The answer.
        output: Output,
    },
    /// The agent waits for approvals or answers.
    Paused {
        /// What it waits for.
        pending: Vec<Pending>,
    },
    /// The agent failed.
    Failed {
        /// The [kind](crate::Error::code) of failure.
        #[serde(deserialize_with = "known_code")]
        code: Code,
        /// Why, in words that an end user may read.
        error: String,
        /// The failure with all its causes, for the operator. It is not serialised.
        #[serde(skip)]
        cause: String,
    },
}

// The alias keeps serde from trying to borrow it from the input.
type Code = &'static str;

/// A code that a later release adds reads as `unknown`.
fn known_code<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Code, D::Error> {
    let code = String::deserialize(deserializer)?;
    Ok(CODES.into_iter().find(|known| *known == code).unwrap_or("unknown"))
}
