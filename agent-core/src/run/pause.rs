//! A turn that waits for a person, as plain data in its history's notes.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::replay::Effect;
use crate::terminal::OneLine;
use crate::{Error, History, Notes};

const PAUSE_NOTE: &str = "run.pause";

/// One approval or answer that a run waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// Unique across runs, and what a [`Decision`] names.
    pub id: String,
    /// The key of the agent that waits.
    pub agent: String,
    /// What it waits for.
    #[serde(flatten)]
    pub need: Need,
}

/// What a [`Pending`] waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// Leave to make a tool call.
    Approval {
        /// The tool's name.
        tool: String,
        /// The arguments that it would get.
        arguments: Value,
    },
    /// An answer.
    Question {
        /// The question.
        text: String,
    },
}

impl Pending {
    /// Whether this is a question, and not a call that needs approval.
    pub fn is_question(&self) -> bool {
        matches!(self.need, Need::Question { .. })
    }

    /// Lets the call run.
    pub fn approve(&self) -> Decision {
        Decision::approve(&self.id)
    }

    /// Refuses the call or the question. The model reads the reason.
    pub fn deny(&self, reason: impl Into<String>) -> Decision {
        Decision::deny(&self.id, reason)
    }

    /// Answers the question.
    pub fn answer(&self, text: impl Into<String>) -> Decision {
        Decision::answer(&self.id, text)
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.need {
            Need::Approval { tool, arguments } => write!(
                f,
                "{} needs approval to call {tool} with {}",
                self.agent,
                OneLine(arguments)
            ),
            Need::Question { text } => f.write_str(text),
        }
    }
}

/// The top caller's reply to one [`Pending`]. Only the application can make one: no model can.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub(super) id: String,
    pub(super) verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Approved,
    Denied(String),
    Answered(String),
}

impl Decision {
    /// Lets the pending call with this id run.
    pub fn approve(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            verdict: Verdict::Approved,
        }
    }

    /// Refuses the pending call or question with this id. The model reads the reason.
    pub fn deny(id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            verdict: Verdict::Denied(reason.into()),
        }
    }

    /// Answers the pending question with this id.
    pub fn answer(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            verdict: Verdict::Answered(text.into()),
        }
    }

    /// Checks that the decision is one that something pending can take.
    pub(super) fn check(&self, pending: &[Pending]) -> Result<(), Error> {
        let target = pending
            .iter()
            .find(|pending| pending.id == self.id)
            .ok_or(Error::NotPending)?;
        let fault = match (&self.verdict, target.is_question()) {
            (Verdict::Approved, true) => "a question needs an answer, not an approval",
            (Verdict::Answered(_), false) => {
                "a tool call needs to be approved or denied, not answered"
            }
            _ => return Ok(()),
        };
        Err(crate::Faults::one("decisions", fault).into())
    }
}

/// The error that unwinds a tool or an agent to where its progress is saved.
#[derive(Debug, thiserror::Error)]
#[error("the run pauses here for an approval or an answer")]
pub(crate) struct Paused;

/// Where a turn stopped.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PausedTurn {
    /// The agent that was speaking, which after a handoff is not the one that began.
    pub(super) agent: String,
    /// The position of the turn's request.
    pub(super) start: usize,
    pub(super) effects: Vec<Effect>,
    pub(super) pending: Vec<Pending>,
}

impl PausedTurn {
    pub(super) fn save(&self, history: &History) -> Result<(), Error> {
        write_note(history.notes(), PAUSE_NOTE, self)
    }

    /// Takes the pause out of the history, so that it cannot be resumed twice.
    pub(super) fn take(history: &History) -> Result<Option<Self>, Error> {
        history
            .notes()
            .remove(PAUSE_NOTE)
            .map(read_note)
            .transpose()
    }

    pub(super) fn discard(history: &History) {
        history.notes().remove(PAUSE_NOTE);
    }
}

impl History {
    /// The approvals and answers that the conversation waits for, if its last run paused.
    pub fn pending(&self) -> Vec<Pending> {
        let pause = self.notes().get(PAUSE_NOTE);
        pause
            .and_then(|pause| Vec::deserialize(&pause["pending"]).ok())
            .unwrap_or_default()
    }
}

pub(super) fn write_note(notes: &Notes, key: &str, state: &impl Serialize) -> Result<(), Error> {
    notes.set(
        key,
        serde_json::to_value(state).map_err(|error| Error::Store(error.into()))?,
    );
    Ok(())
}

pub(super) fn read_note<T: DeserializeOwned>(note: Value) -> Result<T, Error> {
    serde_json::from_value(note)
        .map_err(|error| Error::Store(format!("the saved pause is damaged: {error}").into()))
}
