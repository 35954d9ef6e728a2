//! The ways in which a run fails.

use std::fmt;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::{
    BoxError, BudgetLimit, Faults, History, ModelError, ThreadError, ToolError, Usage,
    VariableError,
};

/// Why a run failed. A tool's failure is never one of these: the model gets it as a result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run was cancelled.
    #[error("the run was cancelled")]
    Cancelled,
    /// The budget ran out.
    #[error("the run reached its limit of {0}")]
    Budget(BudgetLimit),
    /// Another run is using the thread.
    #[error("another run is using this thread: try again when it has ended")]
    Busy,
    /// There is no such pause for this caller, most likely because it was resumed already.
    #[error(
        "nothing is waiting for this decision: it was settled already, or belongs to another conversation"
    )]
    NotPending,
    /// The model gave no reply.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The model ran out of output tokens. The history has what it wrote.
    #[error("the model's reply was cut short: raise its output limit, or ask it to continue")]
    CutShort,
    /// The model declined, or a filter stopped it. The history has what it wrote.
    #[error("the model declined to answer, or a content filter stopped it")]
    Refused,
    /// The model never gave a reply that fits the output schema.
    #[error("the reply does not fit the output schema: {faults}")]
    #[non_exhaustive]
    Output {
        /// The last reply.
        reply: String,
        /// What is wrong with it.
        faults: String,
    },
    /// A placeholder could not be filled.
    #[error(transparent)]
    Variable(#[from] VariableError),
    /// The run or its agents are set up wrongly.
    #[error(transparent)]
    Invalid(#[from] Faults),
    /// The context policy could not make a view.
    #[error("the model's context could not be prepared: {0}")]
    Policy(#[source] BoxError),
    /// Memory could not be read, or not be written. After a failed write the turn goes on to its end,
    /// so the history has the answer.
    #[error("memory failed: {0}")]
    Memory(#[source] BoxError),
    /// The conversation could not be read or saved.
    #[error("the conversation store failed: {0}")]
    Store(#[source] BoxError),
    /// An agent failed with an error of its own, which the source downcasts to.
    #[error("the agent `{agent}` failed: {source}")]
    #[non_exhaustive]
    Agent {
        /// Its key.
        agent: String,
        /// Its error.
        source: BoxError,
    },
}

impl Error {
    /// Whether another run got there first, which a web service reports as 409.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Busy | Self::NotPending)
    }

    /// The variant's name in snake case, for clients to branch on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Budget(_) => "budget",
            Self::Busy => "busy",
            Self::NotPending => "not_pending",
            Self::Model(_) => "model",
            Self::CutShort => "cut_short",
            Self::Refused => "refused",
            Self::Output { .. } => "output",
            Self::Variable(_) => "variable",
            Self::Invalid(_) => "invalid",
            Self::Policy(_) => "policy",
            Self::Memory(_) => "memory",
            Self::Store(_) => "store",
            Self::Agent { .. } => "agent",
        }
    }

    /// The message without what only an operator should read, such as a server's address or a database's path.
    pub fn public_message(&self) -> String {
        match self {
            Self::Model(_) => "the model gave no reply".into(),
            Self::Memory(_) => "memory failed".into(),
            Self::Store(_) => "the conversation store failed".into(),
            other => other.to_string(),
        }
    }
}

impl From<ThreadError> for Error {
    fn from(error: ThreadError) -> Self {
        match error {
            ThreadError::Conflict => Self::Busy,
            ThreadError::Invalid(faults) => Self::Invalid(faults),
            ThreadError::Backend(source) => Self::Store(source),
        }
    }
}

/// A failed run, with a valid history that can be continued.
#[non_exhaustive]
pub struct RunError {
    /// Why it failed.
    pub error: Error,
    /// The conversation so far. Calls that were under way have an "interrupted" result.
    pub history: History,
    /// The tokens that it had used.
    pub usage: Usage,
    /// The conversation's name.
    pub thread: String,
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

// Errors get logged, and a conversation does not belong in a log.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunError")
            .field("error", &self.error)
            .field("usage", &self.usage)
            .finish_non_exhaustive()
    }
}

impl std::error::Error for RunError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

/// Turns a panic in a user's code into that code's failure. Its message is for the operator alone.
pub(crate) fn catch_panic<T>(
    culprit: &'static str,
    work: impl Future<Output = Result<T, BoxError>>,
) -> impl Future<Output = Result<T, BoxError>> {
    AssertUnwindSafe(work).catch_unwind().map(move |caught| {
        caught.unwrap_or_else(|panic| {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            Err(ToolError::new(format!("{culprit} crashed"))
                .with_source(text.unwrap_or("a panic"))
                .into())
        })
    })
}
