//! Errors of a request. None shows its path, its query or a secret.

use std::error::Error as StdError;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, iter};

use reqwest::StatusCode;
use url::Url;

use super::Retryable;
use super::address::Forbidden;
use super::retry::RetryHints;
use crate::BoxError;

/// A failed request. Its message is complete: it names the origin and the innermost cause.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    origin: Option<String>,
    may_have_been_sent: bool,
    hints: RetryHints,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A CA file cannot be used.
    #[error("cannot use the CA file {}: {}", path.display(), innermost(&**source))]
    CaFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: BoxError,
    },
    /// TLS cannot be set up, as on a machine with no CA certificates.
    #[error("cannot set up the HTTP client: {}", innermost(&**.0))]
    Setup(#[source] BoxError),
    /// The request cannot be written as HTTP.
    #[error("invalid request: {0}")]
    InvalidRequest(String),
    /// The [`AddressPolicy`](super::AddressPolicy) forbids the destination.
    #[error("the address policy forbids this destination")]
    Forbidden,
    /// A token endpoint or the application's provider gave no credential.
    #[error("cannot get a credential: {0}")]
    Credential(#[source] BoxError),
    /// The name did not resolve, nothing listens there, or TLS failed.
    #[error("cannot connect: {}", innermost(&**.0))]
    Connect(#[source] BoxError),
    /// The connection broke before the response was whole.
    #[error("the connection broke: {}", innermost(&**.0))]
    Interrupted(#[source] BoxError),
    /// The request, or a silence in an event stream, took longer than this.
    #[error("timed out after {0:?}")]
    Timeout(Duration),
    /// The status was not 2xx.
    #[error("HTTP {status}{}{body}", if body.is_empty() { "" } else { ": " })]
    Status {
        /// The status.
        status: StatusCode,
        /// The start of the body, with the request's secrets masked.
        body: String,
    },
    /// The body, or one event, is over its cap.
    #[error("the response is over the limit of {limit} bytes")]
    TooLarge {
        /// The cap, in bytes.
        limit: usize,
    },
    /// The body is not the JSON or the event stream that was expected.
    #[error("unreadable response: {0}")]
    InvalidBody(String),
}

impl Error {
    pub(super) fn local(kind: ErrorKind) -> Self {
        Self(Box::new(Inner {
            kind,
            origin: None,
            may_have_been_sent: false,
            hints: RetryHints::default(),
        }))
    }

    pub(super) fn unsent(url: &Url, kind: ErrorKind) -> Self {
        let mut error = Self::local(kind);
        let origin = Some(url.origin()).filter(url::Origin::is_tuple);
        error.0.origin = origin.map(|origin| origin.ascii_serialization());
        error
    }

    pub(super) fn sent(url: &Url, kind: ErrorKind) -> Self {
        Self::unsent(url, kind).after_sending()
    }

    pub(super) fn transport(url: &Url, error: reqwest::Error) -> Self {
        let error = error.without_url();
        if causes(&error).any(|cause| cause.is::<Forbidden>()) {
            Self::unsent(url, ErrorKind::Forbidden)
        } else if error.is_builder() {
            Self::unsent(url, ErrorKind::InvalidRequest(innermost(&error)))
        } else if error.is_connect() {
            Self::unsent(url, ErrorKind::Connect(error.into()))
        } else {
            Self::sent(url, ErrorKind::Interrupted(error.into()))
        }
    }

    pub(super) fn after_sending(mut self) -> Self {
        self.0.may_have_been_sent = true;
        self
    }

    pub(super) fn with_hints(mut self, hints: RetryHints) -> Self {
        self.0.hints = hints;
        self
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Whether the server may have received the request, and so may have acted on it.
    pub fn may_have_been_sent(&self) -> bool {
        self.0.may_have_been_sent
    }

    /// The status, if that is the cause.
    pub fn status(&self) -> Option<StatusCode> {
        match self.kind() {
            ErrorKind::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the server asks for a retry, from its `x-should-retry` header.
    pub fn should_retry(&self) -> Option<bool> {
        self.0.hints.should_retry
    }
}

/// Lost connections, timeouts, 408, 429 and 5xx other than 501 and 505 are transient, unless
/// `x-should-retry` says otherwise. The caller must judge whether a retry is also *safe*.
impl Retryable for Error {
    fn is_transient(&self) -> bool {
        self.should_retry().unwrap_or_else(|| match self.kind() {
            ErrorKind::Connect(_) | ErrorKind::Interrupted(_) | ErrorKind::Timeout(_) => true,
            ErrorKind::Status { status, .. } => {
                matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 506..=599)
            }
            ErrorKind::Credential(cause) => cause.downcast_ref().is_some_and(Self::is_transient),
            _ => false,
        })
    }

    fn retry_after(&self) -> Option<Duration> {
        match self.kind() {
            ErrorKind::Credential(cause) => cause.downcast_ref().and_then(Self::retry_after),
            _ => self.0.hints.wait,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.origin {
            Some(origin) => write!(f, "{origin}: {}", self.kind()),
            None => self.kind().fmt(f),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.kind().source()
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn innermost(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
