//! A turn that waits for a person, as plain data in its history's notes.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::effects::Effect;
use crate::terminal::OneLine;
use crate::{Content, Error, History, Notes};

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
    pub fn answer(&self, answer: impl Into<Content>) -> Decision {
        Decision::answer(&self.id, answer)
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
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub(super) id: String,
    pub(super) verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Approved,
    Denied(String),
    Answered(Content),
}

impl Decision {
    /// Lets the pending call with this id run.
    pub fn approve(id: impl Into<String>) -> Self {
        Self { id: id.into(), verdict: Verdict::Approved }
    }

    /// Refuses the pending call or question with this id. The model reads the reason.
    pub fn deny(id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { id: id.into(), verdict: Verdict::Denied(reason.into()) }
    }

    /// Answers the pending question with this id.
    pub fn answer(id: impl Into<String>, answer: impl Into<Content>) -> Self {
        Self { id: id.into(), verdict: Verdict::Answered(answer.into()) }
    }

    /// Checks that the decision is one that something pending can take.
    pub(super) fn check(&self, pending: &[Pending]) -> Result<(), Error> {
        let target =
            pending.iter().find(|pending| pending.id == self.id).ok_or(Error::NotPending)?;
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

/// A [`Pending`] as it is saved. Its arguments are text, so that no number or depth of theirs can
/// make the conversation unreadable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SavedPending {
    pub(super) id: String,
    agent: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    /// The tool's arguments, or else the question.
    text: String,
}

impl From<Pending> for SavedPending {
    fn from(Pending { id, agent, need }: Pending) -> Self {
        match need {
            Need::Approval { tool, arguments } => {
                Self { id, agent, tool: Some(tool), text: arguments.to_string() }
            }
            Need::Question { text } => Self { id, agent, tool: None, text },
        }
    }
}

impl From<SavedPending> for Pending {
    fn from(SavedPending { id, agent, tool, text }: SavedPending) -> Self {
        let need = match tool {
            Some(tool) => Need::Approval {
                tool,
                arguments: serde_json::from_str(&text).unwrap_or(Value::String(text)),
            },
            None => Need::Question { text },
        };
        Self { id, agent, need }
    }
}

/// Where a turn stopped.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PausedTurn {
    /// The agent that was speaking, which after a handoff is not the one that began.
    pub(super) agent: String,
    /// The position of the turn's request.
    pub(super) start: usize,
    /// The history's length. A message that is added later gives the pause up.
    pub(super) length: usize,
    pub(super) effects: Vec<Effect>,
    pub(super) pending: Vec<SavedPending>,
}

impl PausedTurn {
    pub(super) fn save(&self, history: &History) -> Result<(), Error> {
        write_note(history.notes(), PAUSE_NOTE, self)
    }

    /// Takes the pause out of the history, so that it cannot be resumed twice.
    pub(super) fn take(history: &History) -> Result<Self, Error> {
        let paused: Self = read_note(history.notes().remove(PAUSE_NOTE).ok_or(Error::NotPending)?)?;
        if paused.start < history.len() { Ok(paused) } else { Err(Error::NotPending) }
    }

    pub(super) fn discard(history: &History) {
        history.notes().remove(PAUSE_NOTE);
    }
}

impl History {
    /// The approvals and answers that the conversation waits for, if its last run paused.
    pub fn pending(&self) -> Vec<Pending> {
        let pause = self.notes().get(PAUSE_NOTE).filter(|pause| pause["length"] == self.len());
        let saved =
            pause.and_then(|pause| Vec::<SavedPending>::deserialize(&pause["pending"]).ok());
        saved.into_iter().flatten().map(Pending::from).collect()
    }
}

pub(super) fn write_note(notes: &Notes, key: &str, state: &impl Serialize) -> Result<(), Error> {
    notes.set(key, serde_json::to_value(state).map_err(|error| Error::Store(error.into()))?);
    Ok(())
}

pub(super) fn read_note<T: DeserializeOwned>(note: Value) -> Result<T, Error> {
    serde_json::from_value(note)
        .map_err(|error| Error::Store(format!("the saved pause is damaged: {error}").into()))
}
