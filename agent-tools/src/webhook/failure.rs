//! An attempt that brought no success, and what the model is told of it.

use std::time::Duration;

use agent_core::Redactor;
use agent_core::http::{self, ErrorKind, Method, Response, Retryable};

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

    pub(super) fn explain(self, method: &Method) -> CallError {
        match self.error.kind() {
            ErrorKind::Status { status, body } => {
                let mut body = compact(body.clone());
                self.redactor.redact_string(&mut body);
                if body.contains('\0') {
                    body = "binary content, not shown".into();
                }
                CallError::Status {
                    status: *status,
                    body,
                }
            }
            _ if self.error.may_have_been_sent() && !method.is_safe() => {
                CallError::UnknownOutcome(self.error.to_string())
            }
            _ => CallError::Unreachable(self.error),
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
