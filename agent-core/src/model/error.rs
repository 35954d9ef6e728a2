//! Why a model gave no reply.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::BoxError;

/// A request to a model that gave no reply.
#[derive(thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    status: Option<u16>,
    context_limit: Option<u64>,
    input_tokens: Option<u64>,
    per_minute: bool,
    source: Option<BoxError>,
}

/// The kinds of [`ModelError`] that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The server could not be reached.
    Unreachable,
    /// It did not answer in time.
    Timeout,
    /// It did not accept the key.
    Unauthorized,
    /// Too many requests, or no quota left.
    RateLimited,
    /// The request does not fit the model's context.
    ContextOverflow,
    /// It refused the request for another reason.
    Rejected,
    /// It failed on its own side.
    Server,
    /// The reply was cut, too large or malformed.
    BadReply,
    /// Anything else.
    Other,
}

impl ModelError {
    /// Creates an error. The message must not hold a secret.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            status: None,
            context_limit: None,
            input_tokens: None,
            per_minute: false,
            source: None,
        }
    }

    /// Adds the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Adds the cause.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Adds the limit that an overflow error names, in tokens.
    #[must_use]
    pub fn with_context_limit(mut self, tokens: u64) -> Self {
        self.context_limit = Some(tokens);
        self
    }

    /// Adds the size of the request that an overflow error names, in tokens.
    #[must_use]
    pub fn with_input_tokens(mut self, tokens: u64) -> Self {
        self.input_tokens = Some(tokens);
        self
    }

    /// Sets whether the limit that overflowed is one on tokens per minute.
    #[must_use]
    pub fn with_per_minute(mut self, per_minute: bool) -> Self {
        self.per_minute = per_minute;
        self
    }

    /// What kind of failure it was.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The HTTP status, if the server gave one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// After an overflow, the most input tokens that the provider says it takes.
    ///
    /// Where the error counts room for the reply against the window, that room is already taken
    /// off.
    pub fn context_limit(&self) -> Option<u64> {
        self.context_limit
    }

    /// After an overflow, the input tokens that the provider counted in the request.
    pub fn input_tokens(&self) -> Option<u64> {
        self.input_tokens
    }

    /// Whether the request exceeded the account's tokens per minute, rather than the model's
    /// context window.
    pub fn is_per_minute(&self) -> bool {
        self.per_minute
    }

    /// Whether the model is down, overloaded or rate-limited, so that a fallback model may answer.
    ///
    /// It is false when the request or the key was at fault.
    pub fn is_unavailable(&self) -> bool {
        use ModelErrorKind::{BadReply, RateLimited, Server, Timeout, Unreachable};
        matches!(self.kind, Unreachable | Timeout | RateLimited | Server | BadReply)
    }
}

/// A [`ModelError`] without its cause, so that it can be saved and given again.
#[cfg(feature = "runtime")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedError {
    kind: ModelErrorKind,
    message: String,
    status: Option<u16>,
    context_limit: Option<u64>,
    input_tokens: Option<u64>,
    #[serde(default)]
    per_minute: bool,
}

#[cfg(feature = "runtime")]
impl SavedError {
    /// Saves the error with `message` in place of its own.
    pub(crate) fn new(error: &ModelError, message: String) -> Self {
        let &ModelError { kind, status, context_limit, input_tokens, per_minute, .. } = error;
        Self { kind, message, status, context_limit, input_tokens, per_minute }
    }

    pub(crate) fn to_error(&self) -> ModelError {
        let Self { kind, message, status, context_limit, input_tokens, per_minute } = self.clone();
        ModelError { kind, message, status, context_limit, input_tokens, per_minute, source: None }
    }
}

// `main` prints this, so it leaves out what is not set.
impl fmt::Debug for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut error = f.debug_struct("ModelError");
        error.field("kind", &self.kind).field("message", &self.message);
        let numbers = [
            ("status", self.status.map(u64::from)),
            ("context_limit", self.context_limit),
            ("input_tokens", self.input_tokens),
        ];
        for (name, number) in numbers {
            if let Some(number) = number {
                error.field(name, &number);
            }
        }
        if self.per_minute {
            error.field("per_minute", &true);
        }
        if let Some(source) = &self.source {
            error.field("source", source);
        }
        error.finish()
    }
}
