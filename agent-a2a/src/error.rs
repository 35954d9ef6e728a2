use std::io;
use std::path::PathBuf;
use std::time::Duration;

use agent_core::terminal::OneLine;
use agent_core::{BoxError, Faults, http};

use crate::card::CardError;
use crate::protocol::{ErrorCode, Message, RpcError, TaskState};
use crate::trust::Trust;

/// What can go wrong with a remote agent. Each message is complete, holds no credential, and is safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings are wrong.
    #[error(transparent)]
    Invalid(#[from] Faults),
    /// The agent came from a file, and `role` does not let this project call others.
    #[error(
        "Remote agents are not enabled: set `role = \"consume\"` (or \"both\") under [a2a] in agents.toml"
    )]
    NotEnabled,
    /// The trusted keys cannot be used.
    #[error("cannot use the trusted keys: {0}")]
    Keys(String),
    /// The agent is not approved, so nothing was sent to it.
    #[error("{}", .0.remedy())]
    Pending(Box<Trust>),
    /// The card to be approved is no longer the one that was downloaded last.
    #[error("the card changed while it was being reviewed; review it again")]
    ReviewOutdated,
    /// No card was found.
    #[error("no agent card at {tried} ({}); check the endpoint", OneLine(source))]
    CardNotFound {
        /// The URLs that were tried.
        tried: String,
        /// What the first of them answered.
        source: http::Error,
    },
    /// The card needs a credential, and none of those that can be sent without a card was accepted.
    #[error(
        "the card at {url} needs a credential ({}); check the endpoint, and give one that says where it goes, such as `credentials: {{ auth: {{ bearer_env: NAME }} }}`",
        OneLine(source)
    )]
    CardProtected {
        /// Where it was refused.
        url: String,
        /// What the server answered.
        source: http::Error,
    },
    /// The card was downloaded and cannot be used.
    #[error("the card at {url} is refused: {source}")]
    Card {
        /// Where it came from.
        url: String,
        /// Why it is refused.
        source: CardError,
    },
    /// The request for the card was redirected, and not followed.
    #[error("the request for the card was redirected to {url}, which {fault}")]
    Redirect {
        /// Where it led.
        url: String,
        /// What is wrong with that.
        fault: &'static str,
    },
    /// The card asks for a credential that was not given, so nothing was sent.
    #[error("cannot authenticate to `{agent}`: {}", OneLine(reason))]
    Credentials {
        /// The agent.
        agent: String,
        /// Which schemes are unmet, and why.
        reason: String,
    },
    /// The card says that the agent cannot do this.
    #[error("the agent does not offer {0}")]
    Unsupported(&'static str),
    /// The HTTP request failed.
    #[error("{}", OneLine(.0))]
    Http(#[source] http::Error),
    /// The agent answered with an error.
    #[error("the agent answered {}", OneLine(.0))]
    Rpc(#[from] RpcError),
    /// The agent's answer is not A2A.
    #[error("the agent's answer is not valid A2A: {}", OneLine(.0))]
    InvalidResponse(String),
    /// A card or a result is over its limit.
    #[error("the answer is over the limit of {limit} bytes; if it is expected, raise `{setting}`")]
    TooLarge {
        /// The limit.
        limit: usize,
        /// The setting that controls the limit.
        setting: &'static str,
    },
    /// The task did not end in the time allowed.
    #[error("no result after {0:?}; if it takes longer, raise `task_timeout_secs`")]
    Timeout(Duration),
    /// The agent dropped a task's stream and has shown no progress since, as when it crashes.
    #[error("the agent dropped the stream, and the task has not changed in {0:?}")]
    Stalled(Duration),
    /// The task could not be answered, or followed to its end. It may still be running: ask with its id.
    #[error("the remote task {} gave no result: {source}", OneLine(task_id))]
    Interrupted {
        /// The task.
        task_id: String,
        /// The cause.
        source: Box<Error>,
    },
    /// A task that was delegated in a run ended without a result.
    #[error("the remote task {} is {state}{}{}", OneLine(task_id), if reason.is_empty() { "" } else { ": " }, OneLine(reason))]
    Unsuccessful {
        /// The task.
        task_id: String,
        /// Failed, canceled, rejected, or awaiting an authorisation.
        state: TaskState,
        /// The agent's own words.
        reason: String,
    },
    /// The store cannot be read or written.
    #[error("cannot use {}: {source}", path.display())]
    Store {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        source: io::Error,
    },
    /// The application's [`Database`](crate::Database) failed.
    #[error("the database of remote agents failed: {}", OneLine(.0))]
    Database(#[source] BoxError),
    /// The store is a [`Database`](crate::Database), which only `async` methods can use.
    #[error("the store is a database: call the method whose name ends in `_async`")]
    NeedsAsync,
}

impl Error {
    /// The JSON-RPC code, if the agent answered with one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Rpc(error) => Some(error.code),
            Self::Interrupted { source, .. } => source.code(),
            _ => None,
        }
    }

    /// The id of the task that the error concerns, if one had begun.
    pub fn task_id(&self) -> Option<&str> {
        match self {
            Self::Interrupted { task_id, .. } | Self::Unsuccessful { task_id, .. } => Some(task_id),
            _ => None,
        }
    }

    /// This error without its task's id.
    pub(crate) fn cause(&self) -> &Self {
        match self {
            Self::Interrupted { source, .. } => source,
            other => other,
        }
    }

    /// Attaches a task's id to this error.
    pub(crate) fn of_task(self, task_id: &str) -> Self {
        match self {
            Self::Interrupted { .. } => self,
            _ => Self::Interrupted { task_id: task_id.to_owned(), source: Box::new(self) },
        }
    }

    /// Attaches the id of the task that this message answers, if there is one.
    pub(crate) fn of_message(self, message: &Message) -> Self {
        match &message.task_id {
            Some(id) => self.of_task(id),
            None => self,
        }
    }

    /// Converts an HTTP error. If a size limit was exceeded, the result names its setting.
    pub(crate) fn from_read(error: http::Error, setting: &'static str, limit: usize) -> Self {
        match error.kind() {
            http::ErrorKind::TooLarge { .. } => Self::TooLarge { limit, setting },
            _ => Self::Http(error),
        }
    }
}

impl http::Retryable for Error {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Http(error) if error.is_transient())
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Http(error) => error.retry_after(),
            _ => None,
        }
    }
}
