//! An attempt that brought no success, and what the model is told of it.

use std::time::Duration;

use agent_core::Redactor;
use agent_core::http::{self, ErrorKind, Response, Retryable};

use super::compact::compact;
use crate::CallError;

const ERROR_BODY_BYTES: usize = 4096;

pub(super) struct Failure {
    error: http::Error,
    redactor: Redactor,
}

impl Failure {
    pub(super) async fn unless_success(
        sent: Result<Response, http::Error>,
    ) -> Result<Response, Self> {
        let (redactor, error) = match sent {
            Ok(response) if response.status().is_success() => return Ok(response),
            Ok(response) => (
                response.redactor(),
                response.into_error(ERROR_BODY_BYTES).await,
            ),
            Err(error) => (Redactor::default(), error),
        };
        Err(Self { error, redactor })
    }

    /// `may_have_acted` says that this attempt, or an earlier one, may have changed something.
    pub(super) fn explain(self, may_have_acted: bool) -> CallError {
        let error = match self.error.kind() {
            ErrorKind::Status { status, body } => {
                let body = match body.contains('\0') {
                    true => "binary content, not shown".into(),
                    false => self.redactor.redact(&compact(body.clone())).into_owned(),
                };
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
