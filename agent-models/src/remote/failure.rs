//! What went wrong in an attempt, whether to try again, and how to tell the user.

use std::time::Duration;

use agent_core::http::{self, ErrorKind, Retryable};
use agent_core::terminal::OneLine;
use agent_core::{ModelError, ModelErrorKind as Kind, Redactor};
use serde_json::Value;

const MAX_MESSAGE_BYTES: usize = 2000;
/// How servers say that a request does not fit the context. They share no code for it.
const OVERFLOW_SIGNS: [&str; 8] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context limit",
    "prompt is too long",
    "request_too_large",
    "exceeds the maximum number of tokens",
];
/// What servers mention when they refuse an attachment.
const MEDIA_SIGNS: [&str; 5] = ["image", "audio", "multimodal", "content[].type", "content part"];
/// The statuses that named errors stand for, when they come inside a stream.
const NAMED_ERRORS: [(&str, u16); 6] = [
    ("invalid_request_error", 400),
    ("authentication_error", 401),
    ("billing_error", 402),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("rate_limit_error", 429),
];

#[derive(Debug)]
pub(super) struct Failure {
    kind: Kind,
    pub(super) message: String,
    pub(super) status: Option<u16>,
    remedy: Option<&'static str>,
    is_transient: bool,
    retry_after: Option<Duration>,
}

impl Failure {
    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            status: None,
            remedy: None,
            is_transient: false,
            retry_after: None,
        }
    }

    pub(super) fn malformed(fault: &str) -> Self {
        let message = format!("the reply cannot be read: {fault}");
        Self::new(Kind::BadReply, message).remedy("check `provider` and `base_url`")
    }

    pub(super) fn cut() -> Self {
        Self::new(Kind::BadReply, "the stream ended before the reply did").transient()
    }

    pub(super) fn timeout(limit: Duration) -> Self {
        let failure = Self::new(Kind::Timeout, format!("timed out after {limit:?}"));
        let remedy = "a slow model needs a higher `timeout_secs` or `idle_timeout_secs`";
        failure.remedy(remedy).transient()
    }

    pub(super) fn too_large(limit: usize) -> Self {
        let message = format!("the reply is over the limit of {limit} bytes");
        Self::new(Kind::BadReply, message).remedy("raise `max_reply_bytes`, or set `max_tokens`")
    }

    /// An error in the server's own words. `status` is `None` when it came with a 200.
    pub(super) fn reported(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let said = [error, &error["message"], &error["detail"]];
        let message = said.into_iter().find_map(Value::as_str).unwrap_or(body);
        // OpenRouter's own message says only that the provider behind it failed.
        let cause = error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}"));
        let message = message.to_owned() + &cause.unwrap_or_default();

        let code = error["code"].as_u64().and_then(|code| code.try_into().ok());
        let named = NAMED_ERRORS.iter().find(|(name, _)| error["type"] == *name);
        let meant = status.or(code).or(named.map(|(_, status)| *status));
        let body = body.to_lowercase();
        let failure = |kind| Self { status, ..Self::new(kind, &*message) };
        let refused_media = || {
            failure(Kind::Rejected)
                .remedy("if the model cannot read an attachment, set `media = false`")
        };
        match meant.unwrap_or(500) {
            _ if body.contains("insufficient_quota") => failure(Kind::RateLimited),
            429 => failure(Kind::RateLimited).transient(),
            401 | 403 => failure(Kind::Unauthorized).remedy("check the API key"),
            _ if OVERFLOW_SIGNS.iter().any(|sign| body.contains(sign)) => {
                failure(Kind::ContextOverflow).remedy("give the agent a lower context limit")
            }
            404 | 405 => failure(Kind::Rejected)
                .remedy("check `model`, and `base_url`, which usually ends in /v1"),
            408 => failure(Kind::Timeout).transient(),
            // OpenAI's 409 is a lock that timed out.
            409 => failure(Kind::Server).transient(),
            // llama.cpp's answer to media that its model cannot read.
            500 if body.contains("input is not supported") => refused_media(),
            501 | 505 => failure(Kind::Server),
            500.. => failure(Kind::Server).transient(),
            _ if MEDIA_SIGNS.iter().any(|sign| body.contains(sign)) => refused_media(),
            _ => failure(Kind::Rejected),
        }
    }

    fn remedy(mut self, remedy: &'static str) -> Self {
        self.remedy = Some(remedy);
        self
    }

    fn transient(mut self) -> Self {
        self.is_transient = true;
        self
    }

    pub(super) fn final_if(mut self, is_final: bool) -> Self {
        self.is_transient &= !is_final;
        self
    }

    pub(super) fn masked(mut self, redactor: &Redactor) -> Self {
        redactor.redact_string(&mut self.message);
        self
    }

    pub(super) fn into_error(self, subject: &str) -> ModelError {
        let said = &self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        // The server's words may be printed on a terminal.
        let said = OneLine(said.trim()).to_string();
        let status = self.status.map(|status| format!("HTTP {status}"));
        let pieces = [subject, status.as_deref().unwrap_or_default(), &said];
        let pieces: Vec<_> = pieces.into_iter().filter(|piece| !piece.is_empty()).collect();
        let remedy = self.remedy.map(|remedy| format!(" ({remedy})"));
        let error = ModelError::new(self.kind, pieces.join(": ") + &remedy.unwrap_or_default());
        match self.status {
            Some(status) => error.with_status(status),
            None => error,
        }
    }
}

impl From<http::Error> for Failure {
    fn from(error: http::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Status { status, body } => {
                let mut failure = Self::reported(Some(status.as_u16()), body);
                failure.is_transient = error.should_retry().unwrap_or(failure.is_transient);
                failure.retry_after = error.retry_after();
                return failure;
            }
            ErrorKind::Timeout(limit) => return Self::timeout(*limit),
            ErrorKind::TooLarge { limit } => return Self::too_large(*limit),
            ErrorKind::InvalidBody(fault) => return Self::malformed(fault),
            ErrorKind::Connect(_) | ErrorKind::Forbidden => Kind::Unreachable,
            ErrorKind::Credential(_) => Kind::Unauthorized,
            ErrorKind::Interrupted(_) => Kind::BadReply,
            _ => Kind::Other,
        };
        let mut failure = Self::new(kind, error.kind().to_string());
        failure.remedy = (kind == Kind::Unreachable).then_some("check `base_url` and the server");
        failure.is_transient = error.is_transient();
        failure.retry_after = error.retry_after();
        failure
    }
}

impl Retryable for Failure {
    fn is_transient(&self) -> bool {
        self.is_transient
    }

    fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
