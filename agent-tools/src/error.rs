//! Why a call failed, in words that a model may read.

use agent_core::VariableError;
use agent_core::http::{self, StatusCode};
use agent_core::schema::Violations;

/// Why a webhook or a WhatsApp template failed. Downcast a tool's error to get it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The arguments break the tool's schema. Nothing was sent.
    #[error("invalid arguments: {0}")]
    Arguments(#[from] Violations),
    /// A placeholder has no value. Nothing was sent.
    #[error(transparent)]
    Variable(#[from] VariableError),
    /// A value is not allowed where it would go, such as `..` in a path. Nothing was sent.
    #[error("`{name}` {problem}; nothing was sent")]
    Value {
        /// The placeholder or the setting.
        name: String,
        /// What is wrong, without the value.
        problem: &'static str,
    },
    /// A secret would have crossed the network unencrypted. Nothing was sent.
    #[error(
        "a secret would go unencrypted, so nothing was sent: use an https:// URL, \
         or set `allow_http` if the network is trusted"
    )]
    Unencrypted,
    /// The server answered with a status other than 2xx.
    #[error("HTTP {status}{}{body}", if body.is_empty() { "" } else { ": " })]
    Status {
        /// The status.
        status: StatusCode,
        /// The start of the body, with secrets masked.
        body: String,
    },
    /// There was no answer, and the request had no effect.
    #[error(transparent)]
    Unreachable(http::Error),
    /// The request may have had its effect.
    #[error("{0}; it may have taken effect, so do not simply repeat it")]
    UnknownOutcome(String),
    /// The request succeeded, but its reply was too large, broke off or did not suit the query.
    #[error("the request succeeded (HTTP {status}), but its reply is unusable: {reason}")]
    UnusableReply {
        /// The status.
        status: StatusCode,
        /// What is wrong with the reply.
        reason: String,
    },
    /// WhatsApp did not accept the message.
    #[error("not sent: {explanation} (WhatsApp error {code})")]
    NotSent {
        /// The Cloud API's error code.
        code: i64,
        /// The cause and the remedy, with the API's own details.
        explanation: String,
        /// Whether the same message may be accepted later.
        transient: bool,
    },
}

impl CallError {
    pub(crate) fn value(name: &str, problem: &'static str) -> Self {
        let name = name.to_owned();
        Self::Value { name, problem }
    }
}
