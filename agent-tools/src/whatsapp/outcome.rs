//! Works out from the Cloud API's answer whether a message was sent.

use std::time::Duration;

use agent_core::Context;
use agent_core::http::{self, ErrorKind, Response, Retryable};
use agent_core::secret::Redactor;
use serde_json::Value;

use super::codes::{Outcome, explain, min_wait};
use crate::request::redactor_for;
use crate::{CallError, limits};

const MAX_REPLY_BYTES: usize = 64 * 1024;

/// A send that did not succeed. It is tried again only when the message surely did not go out.
pub(super) struct Failure {
    pub(super) error: CallError,
    retry_after: Option<Duration>,
}

impl Retryable for Failure {
    fn is_transient(&self) -> bool {
        match &self.error {
            CallError::NotSent { transient, .. } => *transient,
            CallError::Unreachable(error) => error.is_transient(),
            _ => false,
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        match self.error {
            CallError::NotSent { code, .. } => self.retry_after.max(min_wait(code)),
            _ => self.retry_after,
        }
    }
}

/// Reads the answer to a send. If the message was accepted, returns the text for the model.
pub(super) async fn interpret(
    sent: Result<Response, http::Error>,
    context: &Context,
) -> Result<String, Failure> {
    let redactor = redactor_for(sent.as_ref().map_or(&[], Response::secrets), context);
    let error = match sent {
        Ok(response) if response.status().is_success() => {
            let reply = response.json(MAX_REPLY_BYTES).await.unwrap_or_default();
            let receipt = receipt(&reply).ok_or_else(|| Failure {
                error: CallError::UnknownOutcome("the reply holds no message id".into()),
                retry_after: None,
            });
            return Ok(redactor.redact(&receipt?).into_owned());
        }
        Ok(response) => response.into_error(MAX_REPLY_BYTES).await,
        Err(error) => error,
    };
    Err(Failure { retry_after: error.retry_after(), error: to_error(error, &redactor) })
}

fn receipt(reply: &Value) -> Option<String> {
    let message = &reply["messages"][0];
    let id = message["id"].as_str()?;
    Some(match message["message_status"].as_str() {
        None | Some("accepted") => format!("WhatsApp accepted the message for delivery (id {id})."),
        Some(status) => format!(
            "WhatsApp took the message (id {id}) but holds it back ({status}). It may never arrive; do not send it again."
        ),
    })
}

fn to_error(error: http::Error, redactor: &Redactor) -> CallError {
    let ErrorKind::Status { status, body } = error.kind() else {
        return match error.may_have_been_sent() {
            true => CallError::UnknownOutcome(error.to_string()),
            false => CallError::Unreachable(error),
        };
    };
    let reply: Value = serde_json::from_str(body).unwrap_or_default();
    let fault = &reply["error"];
    let detail = (fault["error_data"]["details"].as_str()).or(fault["message"].as_str());
    let mut detail = detail.unwrap_or(body).to_owned();
    redactor.redact_string(&mut detail);
    limits::shorten_error(&mut detail);

    let Some(code) = fault["code"].as_i64() else {
        return match status.is_client_error() {
            true => CallError::Status { status: *status, body: detail },
            false => CallError::UnknownOutcome(format!("HTTP {status}: {detail}")),
        };
    };
    let by_status = if status.is_client_error() { Outcome::Refused } else { Outcome::Unknown };
    let (outcome, cause) = explain(code).unwrap_or((by_status, "WhatsApp reported an error"));
    let explanation = format!("{cause}. Details: {detail}");
    match outcome {
        Outcome::Unknown => {
            CallError::UnknownOutcome(format!("{explanation} (WhatsApp error {code})"))
        }
        _ => CallError::NotSent { code, explanation, transient: outcome == Outcome::Deferred },
    }
}
