//! A failed attempt, and the error that the model is given for it.

use std::time::Duration;

use agent_core::http::{self, ErrorKind, Response, Retryable};
use agent_core::{Context, Secret};

use super::compact::compact;
use crate::request::redactor_for;
use crate::{CallError, limits};

/// Far more is read than is shown, so that the cut comes after masking.
const READ_BYTES: usize = 64 * 1024;

pub(super) struct Failure {
    error: http::Error,
    secrets: Vec<Secret>,
}

impl Failure {
    pub(super) async fn check(sent: Result<Response, http::Error>) -> Result<Response, Self> {
        let (secrets, error) = match sent {
            Ok(response) if response.status().is_success() => return Ok(response),
            Ok(response) => (response.secrets().to_vec(), response.into_error(READ_BYTES).await),
            Err(error) => (Vec::new(), error),
        };
        Err(Self { error, secrets })
    }

    /// Whether the server may have done the work: it gave no answer, a gateway lost its answer,
    /// or it pointed to the result on another origin.
    pub(super) fn may_have_taken_effect(&self) -> bool {
        match self.error.status() {
            Some(status) => matches!(status.as_u16(), 302 | 303 | 502 | 504),
            None => self.error.may_have_been_sent(),
        }
    }

    /// Converts the failure to the model's error. `may_have_acted` says that this attempt, or an earlier one,
    /// may have changed something.
    pub(super) fn explain(self, may_have_acted: bool, context: &Context) -> CallError {
        let error = match self.error.kind() {
            ErrorKind::Status { status, body } => {
                let mut body = match body.contains('\0') {
                    true => "binary content, not shown".into(),
                    false => compact(body.clone()),
                };
                redactor_for(&self.secrets, context).redact_string(&mut body);
                limits::shorten_error(&mut body);
                let status = *status;
                CallError::Status { status, body }
            }
            _ => CallError::Unreachable(self.error),
        };
        match may_have_acted {
            true => CallError::UnknownOutcome(error.to_string()),
            false => error,
        }
    }
}

impl Retryable for Failure {
    fn is_transient(&self) -> bool {
        self.error.is_transient()
    }

    fn retry_after(&self) -> Option<Duration> {
        self.error.retry_after()
    }
}
