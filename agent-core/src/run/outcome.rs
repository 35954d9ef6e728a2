//! How a run ends when it does not fail.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::{History, Output, Pending, Usage};

/// A run that completed or paused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The answer, or what the run waits for.
    pub status: Status,
    /// The conversation, to pass to the next run or to save as JSON. If a store keeps the
    /// conversation, this holds only its latest messages.
    pub history: History,
    /// The tokens that the whole tree used.
    pub usage: Usage,
    /// The conversation's name.
    pub thread: String,
}

/// Whether a run is done.
#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    /// The run finished with this answer.
    Completed(Output),
    /// The run waits for these items, which may come from any depth. There is at least one.
    Paused(Vec<Pending>),
}

impl Outcome {
    /// What to show the user: the answer, or what the run is waiting for.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.status {
            Status::Completed(output) => Cow::Borrowed(&output.text),
            Status::Paused(pending) => {
                pending.iter().map(Pending::to_string).collect::<Vec<_>>().join("\n").into()
            }
        }
    }

    /// The answer, unless the run paused.
    pub fn output(&self) -> Option<&Output> {
        match &self.status {
            Status::Completed(output) => Some(output),
            Status::Paused(_) => None,
        }
    }

    /// What the run waits for. It is empty if the run completed.
    pub fn pending(&self) -> &[Pending] {
        match &self.status {
            Status::Completed(_) => &[],
            Status::Paused(pending) => pending,
        }
    }

    /// Deserialises the structured answer.
    ///
    /// # Errors
    ///
    /// Fails if the run is paused, or if the answer is not JSON for a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        match self.output() {
            Some(Output { data: Some(data), .. }) => T::deserialize(data),
            Some(output) => serde_json::from_str(&output.text),
            None => Err(serde::de::Error::custom("the run is paused, so it has no answer yet")),
        }
    }
}
