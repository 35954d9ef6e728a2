//! What happens during a run, at every depth.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::error::CODES;
use crate::{Output, Pending, Usage, ViewReport};

/// Something that happened during a run. It serialises as a flat object with a `type`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The key of the agent that it happened to.
    pub agent: Arc<str>,
    /// That agent's depth in the run tree. The top agent has depth 0.
    pub depth: u32,
    /// The number of the agent's turn within this run. It tells apart two tasks that one delegate
    /// works on at once.
    pub turn: u32,
    /// For a delegate, the number of the turn that gave it its task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_turn: Option<u32>,
    /// In a stored run, the sequence number of the last saved record. After a lost connection,
    /// [follow](crate::Threads::follow) from it to miss nothing.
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
    /// The next piece of a model's reasoning, which is not part of its answer.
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
        /// The result's text, as the model reads it.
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
    /// The model is writing its reply again, so discard the text so far. The usual cause is a reply
    /// that did not fit the output schema.
    Retry {
        /// What was wrong.
        faults: String,
    },
    /// A tool or a remote agent reports its progress.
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
    /// The agent waits for approvals, answers or results.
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
