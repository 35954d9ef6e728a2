//! What a client's error means for a run: whether to send again, and who may read it.

use agent_core::{BoxError, PublicError};

use crate::Error;
use crate::protocol::{ErrorCode, Message};

/// Whether the message surely did not reach the agent's own code, so that sending it again repeats nothing.
pub(super) fn is_refusal(error: &Error) -> bool {
    match error.cause() {
        Error::Http(error) => {
            let status = error.status().map(|status| status.as_u16());
            !error.may_have_been_sent() || matches!(status, Some(401 | 403..=405 | 413 | 415 | 429))
        }
        Error::Rpc(error) if error.invites_retry() => true,
        Error::Rpc(error) => matches!(
            error.code,
            ErrorCode::PARSE_ERROR
                | ErrorCode::INVALID_REQUEST
                | ErrorCode::METHOD_NOT_FOUND
                | ErrorCode::INVALID_PARAMS
                | ErrorCode::TASK_NOT_FOUND
                | ErrorCode::CONTENT_TYPE_NOT_SUPPORTED
                | ErrorCode::EXTENSION_SUPPORT_REQUIRED
                | ErrorCode::VERSION_NOT_SUPPORTED
        ),
        _ => false,
    }
}

/// Whether only the connection to the task failed, so that a later run may still get its result.
pub(super) fn is_resumable(error: &Error) -> bool {
    matches!(error.cause(), Error::Http(_) | Error::Stalled(_) | Error::Timeout(_))
}

/// Converts the error for a run. End users and a parent's model see no address, and of the server's
/// text only the agent's reason for failing.
pub(super) fn public(error: Error) -> BoxError {
    let message = match error.cause() {
        Error::Unsuccessful { .. } => error.to_string(),
        Error::Pending(_) => "the remote agent is not approved, so nothing was sent to it".into(),
        Error::TooLarge { limit, setting: "max_result_bytes" } => {
            format!("the remote task's result is over the limit of {limit} bytes")
        }
        _ => return error.into(),
    };
    PublicError::new(message).with_source(error).into()
}

pub(super) fn not_delivered(message: &Message) -> PublicError {
    PublicError::new(match message.task_id {
        None => "the message was not delivered, so the remote agent has done nothing",
        Some(_) => "the answer was not delivered, so the remote agent has not acted on it",
    })
}

pub(super) fn outcome_unknown() -> PublicError {
    PublicError::new(
        "outcome unknown: the message may or may not have reached the remote agent, and was not sent again",
    )
}
