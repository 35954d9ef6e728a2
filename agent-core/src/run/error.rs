//! The ways in which a run fails.

use std::fmt;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::window::TooLong;
use crate::{
    BoxError, BudgetLimit, Faults, History, ModelError, ModelErrorKind, Refusal, ThreadError,
    ToolError, Usage, VariableError,
};

/// Why a run failed. A tool's failure does not fail the run: the model gets it as the call's
/// result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run was cancelled.
    #[error("the run was cancelled")]
    Cancelled,
    /// The run was [suspended](crate::Run::suspend_on), and its turn can be continued.
    #[error("the run was suspended, and can be continued")]
    Suspended,
    /// A guardrail or another middleware refused to let the run go on.
    #[error(transparent)]
    Blocked(#[from] Refusal),
    /// The budget ran out.
    #[error("the run reached its limit of {0}")]
    Budget(BudgetLimit),
    /// Another run is using the thread.
    #[error("another run is using this thread: try again when it has ended")]
    Busy,
    /// A message was [enqueued](crate::Run::enqueue), but no turn is running.
    #[error("no turn is running on this thread: send the message as a new turn")]
    NotRunning,
    /// Nothing is waiting for this decision, most likely because the run was already resumed.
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
    /// Memory could not be read or written. After a failed write the turn still finishes, so the
    /// history has the answer.
    #[error("memory failed: {0}")]
    Memory(#[source] BoxError),
    /// The conversation could not be read or saved.
    #[error("the conversation store failed: {0}")]
    Store(#[source] BoxError),
    /// A middleware failed with an error of its own.
    #[error("a middleware failed: {0}")]
    Middleware(#[source] BoxError),
    /// An agent failed with an error of its own. Downcast the source to get it.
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
    /// Makes an [`Error::Output`] from the model's last reply and what is wrong with it.
    pub fn output(reply: impl Into<String>, faults: impl Into<String>) -> Self {
        Self::Output { reply: reply.into(), faults: faults.into() }
    }

    /// Whether the run failed because of what another run did. A web service should answer 409.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Busy | Self::NotPending | Self::NotRunning)
    }

    /// Whether the run's lease lapsed and another run took its thread, which now has the turn.
    pub fn is_taken_over(&self) -> bool {
        matches!(self.lost_thread(), Some(LostThread::TakenOver))
    }

    /// Whether the run's conversation was erased while it ran.
    pub fn is_erased(&self) -> bool {
        matches!(self.lost_thread(), Some(LostThread::Erased))
    }

    fn lost_thread(&self) -> Option<&LostThread> {
        if let Self::Store(source) = self { source.downcast_ref() } else { None }
    }

    /// The variant's name in snake case, for clients to branch on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Suspended => "suspended",
            Self::Blocked(_) => "blocked",
            Self::NotRunning => "not_running",
            Self::Middleware(_) => "middleware",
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

    /// Returns a message that is safe to show to end users. It leaves out details such as a
    /// server's address or a database's path.
    ///
    /// The error of an agent, a policy or a middleware is left out unless it is a [`PublicError`].
    pub fn public_message(&self) -> String {
        match self {
            Self::Agent { source, .. } | Self::Policy(source) | Self::Middleware(source)
                if source.is::<PublicError>() =>
            {
                self.to_string()
            }
            Self::Policy(error) if error.source().is_some_and(|cause| cause.is::<TooLong>()) => {
                TooLong.to_string()
            }
            Self::Model(error) if error.kind() == ModelErrorKind::ContextOverflow => {
                TooLong.to_string()
            }
            Self::Agent { agent, .. } => format!("the agent `{agent}` failed"),
            Self::Policy(_) => "the model's context could not be prepared".into(),
            Self::Middleware(_) => "a middleware failed".into(),
            Self::Model(_) => "the model gave no reply".into(),
            Self::Memory(_) => "memory failed".into(),
            Self::Store(_) => "the conversation store failed".into(),
            other => other.to_string(),
        }
    }
}

/// Why a run's thread is no longer its own.
#[derive(Debug, thiserror::Error)]
pub(super) enum LostThread {
    #[error("the run's thread was erased")]
    Erased,
    #[error("the run's thread was taken over")]
    TakenOver,
}

impl From<ThreadError> for Error {
    fn from(error: ThreadError) -> Self {
        match error {
            ThreadError::Conflict => Self::Busy,
            ThreadError::Invalid(faults) => Self::Invalid(faults),
            ThreadError::NotFound => Self::Store(error.into()),
            ThreadError::Unavailable(source) | ThreadError::Backend(source) => Self::Store(source),
        }
    }
}

/// Every [code](Error::code).
pub(super) const CODES: [&str; 18] = [
    "agent",
    "blocked",
    "budget",
    "busy",
    "cancelled",
    "cut_short",
    "invalid",
    "memory",
    "middleware",
    "model",
    "not_pending",
    "not_running",
    "output",
    "policy",
    "refused",
    "store",
    "suspended",
    "variable",
];

/// An error whose message end users and a parent agent's model may read. Return it from your own
/// agent, policy or middleware. The message of any other error is hidden from them.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct PublicError {
    message: String,
    source: Option<BoxError>,
}

impl PublicError {
    /// Creates an error with a message that anyone may read.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), source: None }
    }

    /// Adds a cause, which only the operator sees.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }
}

/// A failed run, with a valid history that can be continued.
#[non_exhaustive]
pub struct RunError {
    /// Why it failed.
    pub error: Error,
    /// The conversation so far. Each call that was cut off has an "interrupted" result, which is
    /// removed if you continue the turn.
    pub history: History,
    /// The tokens that the run had used.
    pub usage: Usage,
    /// The conversation's name.
    pub thread: String,
    /// With [`Error::Refused`], the reason that the provider gave, if any.
    pub explanation: Option<String>,
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)?;
        if let Some(explanation) = &self.explanation {
            write!(f, ": {explanation}")?;
        }
        Ok(())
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

/// Converts a panic in the user's code to an error. The panic's message becomes the cause, which
/// only the operator sees.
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
