//! The JSON-RPC binding: versions, method names and errors.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::nullable;

/// The header that names the version of a request.
pub(crate) const VERSION_HEADER: &str = "a2a-version";

/// A version of A2A that this crate speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// 1.0. An agent of a later 1.x is called as 1.0.
    V1,
    /// 0.3.
    V03,
    /// 0.2, whose calls are those of 0.3.
    V02,
}

impl Version {
    /// Reads `major.minor`, and ignores a patch number.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().trim_start_matches('v').split('.');
        match (numbers.next()?, numbers.next()) {
            ("1", _) => Some(Self::V1),
            ("0", Some("3")) => Some(Self::V03),
            ("0", Some("2")) => Some(Self::V02),
            _ => None,
        }
    }

    /// The version as text, such as `1.0`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V1 => "1.0",
            Self::V03 => "0.3",
            Self::V02 => "0.2",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Send,
    Stream,
    Get,
    Cancel,
    List,
    Subscribe,
    ExtendedCard,
}

impl Method {
    #[cfg(feature = "server")]
    pub(crate) fn named(name: &str, version: Version) -> Option<Self> {
        use Method::{Cancel, ExtendedCard, Get, List, Send, Stream, Subscribe};
        let all = [Send, Stream, Get, Cancel, List, Subscribe, ExtendedCard];
        let found = all.into_iter().find(|method| method.name(version) == name);
        found.filter(|method| *method != List || version == Version::V1)
    }

    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }

    pub(crate) fn name(self, version: Version) -> &'static str {
        let (current, legacy) = match self {
            Self::Send => ("SendMessage", "message/send"),
            Self::Stream => ("SendStreamingMessage", "message/stream"),
            Self::Get => ("GetTask", "tasks/get"),
            Self::Cancel => ("CancelTask", "tasks/cancel"),
            Self::List => ("ListTasks", "tasks/list"),
            Self::Subscribe => ("SubscribeToTask", "tasks/resubscribe"),
            Self::ExtendedCard => ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"),
        };
        if version == Version::V1 { current } else { legacy }
    }
}

/// An error that an agent answered with.
#[derive(Clone, Debug, PartialEq, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct RpcError {
    /// What kind of error it is.
    pub code: ErrorCode,
    /// The agent's own words.
    #[serde(default, deserialize_with = "nullable")]
    pub message: String,
    /// Details, in any shape.
    #[serde(default)]
    pub data: Value,
}

/// The detail with which a server invites its caller to send the same request again.
const RETRY_INFO: &str = "type.googleapis.com/google.rpc.RetryInfo";

impl RpcError {
    #[cfg(feature = "server")]
    pub(crate) fn invalid_params(message: impl Into<String>) -> Self {
        ErrorCode::INVALID_PARAMS.with_message(message)
    }

    /// A refusal that has had no effect.
    #[cfg(feature = "server")]
    pub(crate) fn try_again(cause: &str) -> Self {
        let data = serde_json::json!([{"@type": RETRY_INFO, "retryDelay": "1s"}]);
        Self {
            data,
            ..ErrorCode::INTERNAL_ERROR.with_message(format!("{cause} Try again shortly."))
        }
    }

    pub(crate) fn invites_retry(&self) -> bool {
        self.data.as_array().into_iter().flatten().any(|detail| detail["@type"] == RETRY_INFO)
    }
}

/// A JSON-RPC error code, to compare or match with the constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct ErrorCode(pub i64);

macro_rules! error_codes {
    ($($name:ident = $code:literal, $meaning:literal;)*) => {
        impl ErrorCode {
            $(#[doc = concat!($code, ": ", $meaning, ".")] pub const $name: Self = Self($code);)*

            /// The code with this `reason` in a `google.rpc.ErrorInfo`.
            pub(crate) fn named(reason: &str) -> Option<Self> {
                match reason {
                    $(stringify!($name) => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// The `reason` of the code's `google.rpc.ErrorInfo`, and its meaning.
            pub(crate) fn known(self) -> Option<(&'static str, &'static str)> {
                match self {
                    $(Self::$name => Some((stringify!($name), $meaning)),)*
                    _ => None,
                }
            }
        }
    };
}

error_codes! {
    TASK_NOT_FOUND = -32001, "task not found";
    TASK_NOT_CANCELABLE = -32002, "task cannot be canceled";
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003, "push notifications not supported";
    UNSUPPORTED_OPERATION = -32004, "unsupported operation";
    CONTENT_TYPE_NOT_SUPPORTED = -32005, "content type not supported";
    INVALID_AGENT_RESPONSE = -32006, "invalid agent response";
    EXTENDED_AGENT_CARD_NOT_CONFIGURED = -32007, "no extended card";
    EXTENSION_SUPPORT_REQUIRED = -32008, "extension required";
    VERSION_NOT_SUPPORTED = -32009, "version not supported";
    INVALID_REQUEST = -32600, "invalid request";
    METHOD_NOT_FOUND = -32601, "method not found";
    INVALID_PARAMS = -32602, "invalid parameters";
    INTERNAL_ERROR = -32603, "internal error";
    PARSE_ERROR = -32700, "invalid JSON";
}

#[cfg(feature = "server")]
impl ErrorCode {
    pub(crate) fn with_message(self, message: impl Into<String>) -> RpcError {
        RpcError { code: self, message: message.into(), data: Value::Null }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.known().map_or("error", |(_, meaning)| meaning), self.0)
    }
}
