//! What a paused run waits for, and the decisions that let it go on.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Content;
use crate::terminal::OneLine;

/// One approval, answer or result that a run waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// The id that a [`Decision`] names. It is unique across runs.
    pub id: String,
    /// The key of the agent that waits.
    pub agent: String,
    /// What it waits for.
    #[serde(flatten)]
    pub need: Need,
    /// The request that the call would send, with secrets masked, if its tool has a dry run. An
    /// approval holds only for this request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The messages that the user has sent since the run paused, for the approver to read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
}

/// What a [`Pending`] waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// Permission to make a tool call.
    Approval {
        /// The tool's name.
        tool: String,
        /// The arguments that it would get.
        arguments: Value,
    },
    /// An answer from the user.
    Question {
        /// The question.
        text: String,
    },
    /// A result that only the application can supply, such as that of a long job or a client-side
    /// tool.
    Result {
        /// The tool's name.
        tool: String,
        /// What the application needs to produce or recognise the result.
        details: Value,
    },
}

impl Pending {
    pub(crate) fn new(id: String, agent: String, need: Need) -> Self {
        Self { id, agent, need, request: None, messages: Vec::new() }
    }

    /// Whether this is a question, which the user's next message answers.
    pub fn is_question(&self) -> bool {
        matches!(self.need, Need::Question { .. })
    }

    /// Whether this is a call that needs approval.
    pub fn is_approval(&self) -> bool {
        matches!(self.need, Need::Approval { .. })
    }

    /// Lets the call run.
    pub fn approve(&self) -> Decision {
        Decision::approve(&self.id)
    }

    /// Lets the call run with these arguments in place of the model's.
    pub fn edit(&self, arguments: Value) -> Decision {
        Decision::edit(&self.id, arguments)
    }

    /// Denies the call, declines the question, or stops waiting for the result. The model reads the
    /// reason.
    pub fn deny(&self, reason: impl Into<String>) -> Decision {
        Decision::deny(&self.id, reason)
    }

    /// Answers the question.
    pub fn answer(&self, answer: impl Into<Content>) -> Decision {
        Decision::answer(&self.id, answer)
    }

    /// Supplies the result.
    pub fn supply(&self, result: impl Into<Content>) -> Decision {
        Decision::supply(&self.id, result)
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agent = &self.agent;
        match &self.need {
            Need::Approval { tool, arguments } => {
                write!(f, "{agent} needs approval to call {tool} with {}", OneLine(arguments))
            }
            Need::Question { text } => f.write_str(text),
            Need::Result { tool, details } => {
                write!(f, "{agent} waits for the result of {tool}: {}", OneLine(details))
            }
        }
    }
}

/// The application's reply to one [`Pending`]. No model can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub(crate) id: String,
    pub(crate) verdict: Verdict,
    pub(crate) by: Option<String>,
}

/// What was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The call may run.
    Approved,
    /// The call may run with these arguments, which are JSON text.
    Edited(String),
    /// It was refused, for this reason.
    Denied(String),
    /// The question got this answer.
    Answered(Content),
    /// The application supplied this result.
    Supplied(Content),
}

impl Decision {
    fn new(id: impl Into<String>, verdict: Verdict) -> Self {
        Self { id: id.into(), verdict, by: None }
    }

    /// Lets the pending call with this id run.
    pub fn approve(id: impl Into<String>) -> Self {
        Self::new(id, Verdict::Approved)
    }

    /// Lets the pending call with this id run with other arguments. The model is told of the
    /// change.
    pub fn edit(id: impl Into<String>, arguments: Value) -> Self {
        Self::new(id, Verdict::Edited(arguments.to_string()))
    }

    /// Refuses whatever is pending under this id. The model reads the reason.
    pub fn deny(id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(id, Verdict::Denied(reason.into()))
    }

    /// Answers the pending question with this id.
    pub fn answer(id: impl Into<String>, answer: impl Into<Content>) -> Self {
        Self::new(id, Verdict::Answered(answer.into()))
    }

    /// Supplies the pending result with this id.
    pub fn supply(id: impl Into<String>, result: impl Into<Content>) -> Self {
        Self::new(id, Verdict::Supplied(result.into()))
    }

    /// Names who decided, for the log, when that is not the conversation's user.
    ///
    /// The run still acts as that user. Checking that this person may decide is up to you.
    #[must_use]
    pub fn by(self, person: impl Into<String>) -> Self {
        Self { by: Some(person.into()), ..self }
    }
}
