//! What went wrong in an attempt, whether to try again, and how to tell the user.

mod overflow;

use std::time::Duration;

use agent_core::http::{self, ErrorKind, Retryable};
use agent_core::secret::Redactor;
use agent_core::terminal::OneLine;
use agent_core::{ModelError, ModelErrorKind as Kind};
use serde_json::Value;

use self::overflow::Overflow;
use super::reply::items;

const MAX_MESSAGE_BYTES: usize = 2000;
/// Gemini and xAI refuse a key with status 400.
const KEY_PHRASES: [&str; 4] =
    ["api_key_invalid", "api key not valid", "api key expired", "incorrect api key"];
const QUOTA_PHRASES: [&str; 2] = ["insufficient_quota", "credit balance is too low"];
/// Groq's codes for a reply that the model itself got wrong.
const GENERATION_ERRORS: [&str; 3] =
    ["tool_use_failed", "json_validate_failed", "output_parse_failed"];
/// What servers mention when they refuse an attachment.
const MEDIA_PHRASES: [&str; 5] = ["image", "audio", "multimodal", "content[].type", "content part"];
/// The HTTP status that each named error corresponds to. An error inside a stream has only its name.
const NAMED_ERRORS: [(&str, u16); 8] = [
    ("authentication_error", 401),
    ("billing_error", 402),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("rate_limit", 429),
    ("too_many_requests", 429),
    ("invalid_", 400),
    ("content_filter", 400),
];

#[derive(Debug)]
pub(super) struct Failure {
    kind: Kind,
    message: String,
    status: Option<u16>,
    details: Box<Details>,
    remedy: Option<&'static str>,
    is_transient: bool,
    retry_after: Option<Duration>,
}

/// What the server said besides its message.
#[derive(Debug, Default)]
struct Details {
    /// The error's code, its type and the parameter at fault, in lower case.
    labels: String,
    overflow: Overflow,
    /// Whether some of the reply was already streamed to the caller, so that the request must not be sent
    /// again.
    is_after_text: bool,
}

impl Failure {
    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            status: None,
            details: Box::default(),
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

    /// Reads an error that the server reported. `status` is `None` if the error came with status 200.
    pub(super) fn reported(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let text = [error, &error["message"], &error["detail"]];
        let message = text.into_iter().find_map(Value::as_str).unwrap_or(body);
        // OpenRouter's own message says only that the provider behind it failed.
        let cause = error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}"));
        let message = message.to_owned() + &cause.unwrap_or_default();

        let details = items(&error["details"]);
        let labels = [&error["code"], &error["type"], &error["param"]].into_iter();
        let labels = labels.chain(details.iter().map(|detail| &detail["reason"]));
        let labels = Vec::from_iter(labels.filter_map(Value::as_str)).join(" ").to_lowercase();
        // Only these are searched for known phrases, since the rest of a body may quote the conversation.
        let text = format!("{} {labels}", message.to_lowercase());

        let code = error["code"].as_u64().or(error["status_code"].as_u64());
        let named = NAMED_ERRORS.iter().find(|(name, _)| labels.contains(name));
        let meant = status.or(code.and_then(|code| code.try_into().ok()));
        let meant = meant.or(named.map(|(_, status)| *status)).unwrap_or(500);
        let mut failure = Self { status, ..Self::new(Kind::Other, message) };
        failure.details.labels = labels;
        // Gemini names its wait in the body.
        failure.retry_after = details.iter().find_map(|detail| {
            let secs = detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()?;
            Duration::try_from_secs_f64(secs).ok()
        });
        failure.classify(meant, &text, error)
    }

    fn classify(mut self, status: u16, text: &str, error: &Value) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let media = "if the model cannot read an attachment, set `media = false`";
        let (kind, is_transient, remedy) = match status {
            _ if self.is_generation_error() => (Kind::BadReply, true, None),
            _ if status == 402 || says(&QUOTA_PHRASES) => (Kind::RateLimited, false, None),
            _ if overflow::is_per_minute(text) => (Kind::ContextOverflow, false, None),
            // Groq's 498 is a lack of capacity.
            429 | 498 => (Kind::RateLimited, true, None),
            _ if matches!(status, 401 | 403) || says(&KEY_PHRASES) => {
                (Kind::Unauthorized, false, Some("check the API key"))
            }
            _ if status == 413 || overflow::is_named_in(text) => {
                (Kind::ContextOverflow, false, None)
            }
            404 | 405 => {
                let remedy = "check `model`, `api`, and `base_url`, which usually ends in /v1";
                (Kind::Rejected, false, Some(remedy))
            }
            408 => (Kind::Timeout, true, None),
            // OpenAI's 409 is a lock that timed out.
            409 => (Kind::Server, true, None),
            // llama.cpp's answer to media that its model cannot read.
            500 if says(&["input is not supported"]) => (Kind::Rejected, false, Some(media)),
            501 | 505 => (Kind::Server, false, None),
            500.. => (Kind::Server, true, None),
            _ if says(&["/v1/responses"]) => {
                (Kind::Rejected, false, Some("set `api = \"responses\"`"))
            }
            _ => (Kind::Rejected, false, says(&MEDIA_PHRASES).then_some(media)),
        };
        (self.kind, self.is_transient, self.remedy) = (kind, is_transient, remedy);
        if kind == Kind::ContextOverflow {
            match Overflow::read(text, error) {
                // No cut would help.
                Overflow { limit: Some(0), .. } => {
                    self.kind = Kind::Rejected;
                    self.remedy = Some("`max_tokens` leaves no room for input: lower it");
                }
                overflow => self.details.overflow = overflow,
            }
        }
        self
    }

    fn is_generation_error(&self) -> bool {
        GENERATION_ERRORS.iter().any(|code| self.details.labels.contains(code))
    }

    /// The server's message and labels in lower case, if it rejected the request's content.
    pub(super) fn rejection_text(&self) -> Option<String> {
        (self.kind == Kind::Rejected && !self.details.is_after_text)
            .then(|| format!("{} {}", self.message.to_lowercase(), self.details.labels))
    }

    /// Whether a smaller request might be accepted.
    #[cfg(feature = "openai")]
    pub(super) fn may_be_about_size(&self) -> bool {
        self.kind == Kind::ContextOverflow
            || (self.kind == Kind::Rejected && !matches!(self.status, Some(404 | 405)))
    }

    fn remedy(mut self, remedy: &'static str) -> Self {
        self.remedy = Some(remedy);
        self
    }

    pub(super) fn transient(mut self) -> Self {
        self.is_transient = true;
        self
    }

    pub(super) fn after_text(mut self) -> Self {
        (self.is_transient, self.details.is_after_text) = (false, true);
        self
    }

    pub(super) fn masked(mut self, redactor: &Redactor) -> Self {
        redactor.redact_string(&mut self.message);
        self
    }

    pub(super) fn into_error(self, subject: &str) -> ModelError {
        let text = &self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        // The server's words may be printed on a terminal.
        let text = OneLine(text.trim()).to_string();
        let status = self.status.map(|status| format!("HTTP {status}"));
        let pieces = [subject, status.as_deref().unwrap_or_default(), &text];
        let pieces: Vec<_> = pieces.into_iter().filter(|piece| !piece.is_empty()).collect();
        let remedy = self.remedy.map(|remedy| format!(" ({remedy})"));
        let message = pieces.join(": ") + &remedy.unwrap_or_default();
        let Overflow { limit, input, is_per_minute } = self.details.overflow;
        let mut error = ModelError::new(self.kind, message).with_per_minute(is_per_minute);
        if let Some(status) = self.status {
            error = error.with_status(status);
        }
        if let Some(limit) = limit {
            error = error.with_context_limit(limit);
        }
        if let Some(input) = input {
            error = error.with_input_tokens(input);
        }
        error
    }
}

impl From<http::Error> for Failure {
    fn from(error: http::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Status { status, body } => {
                let mut failure = Self::reported(Some(status.as_u16()), body);
                // `x-should-retry` is about the server's own state, so it is ignored when the model's output
                // was at fault.
                let verdict = error.should_retry().filter(|_| !failure.is_generation_error());
                failure.is_transient = verdict.unwrap_or(failure.is_transient);
                failure.retry_after = error.retry_after().max(failure.retry_after);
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
