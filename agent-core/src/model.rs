//! What the loop needs from a language model.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BoxError, Message, MessageRef};

/// A language model. One method serves awaited and streamed runs.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// The model's name, as its provider knows it.
    fn name(&self) -> &str;

    /// The provider's name, for traces.
    fn provider(&self) -> &str {
        "custom"
    }

    /// Gives the model's next message. Dropping the future cancels the request.
    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError>;
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn provider(&self) -> &str {
        (**self).provider()
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        (**self).complete(request).await
    }
}

impl fmt::Debug for dyn Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name()).finish()
    }
}

/// A tool as a model is told about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// 1 to 64 ASCII letters, digits, `_` or `-`.
    pub name: String,
    /// What the tool does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub parameters: Value,
}

impl ToolDefinition {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// Checks a name against the rule that every provider accepts.
    pub fn check_name(name: &str) -> Result<(), InvalidName> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        let valid = (1..=64).contains(&name.len()) && name.bytes().all(allowed);
        if valid { Ok(()) } else { Err(InvalidName(name.to_owned())) }
    }
}

/// A name that cannot be a tool's or an agent's key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0:?} is not a valid name: use 1 to 64 ASCII letters, digits, `_` or `-`")]
pub struct InvalidName(String);

/// Receives a reply's text, a piece at a time.
pub type TextSink<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// One request to a model. It borrows everything.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// What the model sees, system messages included.
    pub messages: &'a [MessageRef<'a>],
    /// The tools that it may call.
    pub tools: &'a [Arc<ToolDefinition>],
    /// The sampling temperature, when one is set.
    pub temperature: Option<f64>,
    /// A JSON Schema for the provider to hold the reply to, if it can. The caller validates the reply anyway.
    pub output_schema: Option<&'a Value>,
    /// When set, the model should stream and pass text here as it comes.
    pub on_text: Option<TextSink<'a>>,
}

impl<'a> ModelRequest<'a> {
    /// A request with these messages and nothing else.
    pub fn new(messages: &'a [MessageRef<'a>]) -> Self {
        Self { messages, tools: &[], temperature: None, output_schema: None, on_text: None }
    }
}

impl fmt::Debug for ModelRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRequest")
            .field("messages", &self.messages)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}

/// A model's whole reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelResponse {
    /// The assistant's message, with its tool calls.
    pub message: Message,
    /// The tokens that the request used.
    pub usage: Usage,
    /// Why the model stopped. Whether tools run is decided by the calls, not by this.
    pub finish: Finish,
}

impl ModelResponse {
    /// A complete reply that reports no usage.
    pub fn new(message: Message) -> Self {
        Self { message, usage: Usage::default(), finish: Finish::Complete }
    }

    /// Sets the tokens that the request used.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sets why the model stopped.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// It had said all that it meant to.
    #[default]
    Complete,
    /// It ran out of output tokens or context.
    Length,
    /// It declined, or a filter stopped it.
    Refusal,
}

/// Tokens used by one request or a whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All input tokens, those read from or written to a cache included.
    pub input_tokens: u64,
    /// All output tokens, reasoning included.
    pub output_tokens: u64,
    /// The input tokens that came from the provider's cache.
    pub cache_read_tokens: u64,
    /// The input tokens that were written to it.
    pub cache_write_tokens: u64,
    /// The output tokens that were spent on reasoning.
    pub reasoning_tokens: u64,
}

impl Usage {
    /// Usage with no caching or reasoning.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // The figures come from servers, so they must not be able to overflow.
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
    }
}

/// A request to a model that gave no reply.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    status: Option<u16>,
    source: Option<BoxError>,
}

/// The kinds of [`ModelError`] that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The server could not be reached.
    Unreachable,
    /// It did not answer in time.
    Timeout,
    /// It did not accept the key.
    Unauthorized,
    /// Too many requests, or no quota left.
    RateLimited,
    /// The request does not fit the model's context.
    ContextOverflow,
    /// It refused the request for another reason.
    Rejected,
    /// It failed on its own side.
    Server,
    /// The reply was cut, too large or malformed.
    BadReply,
    /// Anything else.
    Other,
}

impl ModelError {
    /// An error whose message holds no secret.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, source: None }
    }

    /// Adds the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Adds the cause.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// What kind of failure it was.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The HTTP status, if the server gave one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }
}
