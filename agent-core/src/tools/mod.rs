//! Tools, which let a model call your code (function calling).

mod function;
mod toolbox;
mod toolset;
mod wrapped;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

pub use function::{FunctionTool, ToolFunction, tool};
pub use toolbox::Toolbox;
pub(crate) use toolbox::{CheckedTool, no_such_tool};
pub use toolset::{Offer, Toolset};
pub use wrapped::{ToolExt, Wrapped};

use crate::{BoxError, Content, Context, ToolDefinition};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// What a tool returns. The model reads an error's message. The error's causes go only to the run's
/// events.
pub type ToolResult<T = ToolOutput> = Result<T, BoxError>;

/// Something that a model can call. For a plain function, use [`tool`].
///
/// ```
/// use agent_core::{Context, Tool, ToolDefinition, ToolResult, async_trait};
/// use serde_json::Value;
///
/// /// Its schema is known only at run time.
/// struct Echo(ToolDefinition);
///
/// #[async_trait]
/// impl Tool for Echo {
///     fn definition(&self) -> &ToolDefinition {
///         &self.0
///     }
///
///     async fn call(&self, arguments: Value, _context: &Context) -> ToolResult {
///         Ok(arguments.into())
///     }
/// }
/// ```
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// The name, description and schema that the model sees.
    fn definition(&self) -> &ToolDefinition;

    /// Runs the tool. If an agent makes the call, the arguments have already been validated against
    /// the schema.
    async fn call(&self, arguments: Value, context: &Context) -> ToolResult;

    /// How long a call may take. The default is two minutes. With `None`, only the run's budget
    /// applies.
    fn timeout(&self) -> Option<Duration> {
        Some(DEFAULT_TIMEOUT)
    }

    /// Whether a call changes nothing. The default is `false`.
    fn read_only(&self) -> bool {
        false
    }

    /// Whether a call that a crash cut off may be made again, under the same
    /// [id](Context::call_id). If not, the model is told that the call's outcome is unknown. By
    /// default only a read-only tool is idempotent.
    fn idempotent(&self) -> bool {
        self.read_only()
    }

    /// Whether every call asks for [approval](Context::approval) before it does anything.
    /// Such a call is known not to have run until it has been approved.
    fn needs_approval(&self) -> bool {
        false
    }

    /// Whether the tool, or the server behind it, validates its own arguments. If so, its schema is
    /// shown to the model but not enforced.
    fn checks_arguments(&self) -> bool {
        false
    }

    /// Returns the request that [`Tool::call`] would send, with secrets masked, without sending it.
    /// By default a tool has no dry run, and this fails.
    async fn dry_run(&self, arguments: Value, context: &Context) -> ToolResult<String> {
        let _ = (arguments, context);
        Err(NoDryRun(self.definition().name.clone()).into())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the tool `{0}` has no dry run")]
struct NoDryRun(String);

#[async_trait]
impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn definition(&self) -> &ToolDefinition {
        (**self).definition()
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        (**self).call(arguments, context).await
    }

    fn timeout(&self) -> Option<Duration> {
        (**self).timeout()
    }

    fn read_only(&self) -> bool {
        (**self).read_only()
    }

    fn idempotent(&self) -> bool {
        (**self).idempotent()
    }

    fn needs_approval(&self) -> bool {
        (**self).needs_approval()
    }

    fn checks_arguments(&self) -> bool {
        (**self).checks_arguments()
    }

    async fn dry_run(&self, arguments: Value, context: &Context) -> ToolResult<String> {
        (**self).dry_run(arguments, context).await
    }
}

impl fmt::Debug for dyn Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.definition().name).finish()
    }
}

/// What the model gets back from a tool. Text, JSON and [`Content`] convert into it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The result.
    pub content: Content,
    /// Whether it must never be summarised.
    pub protected: bool,
    /// Whether it is the agent's answer, so that the model is not called again.
    pub ends_turn: bool,
}

impl ToolOutput {
    /// Serialises a value as JSON. A string is sent without quotes, and `()` as "Done.".
    ///
    /// # Errors
    ///
    /// Fails if the value cannot be serialised.
    pub fn json<T: Serialize>(value: &T) -> Result<Self, serde_json::Error> {
        let json = serde_json::to_string(value)?;
        Ok(match json.as_str() {
            "null" if size_of::<T>() == 0 => "Done.".into(),
            string if string.starts_with('"') => serde_json::from_str::<String>(string)?.into(),
            _ => json.into(),
        })
    }

    /// Keeps the result from ever being summarised.
    #[must_use]
    pub fn protect(mut self) -> Self {
        self.protected = true;
        self
    }

    /// Makes the result the agent's answer.
    #[must_use]
    pub fn end_turn(mut self) -> Self {
        self.ends_turn = true;
        self
    }

    /// The result's text.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        self.content.text()
    }
}

impl From<Content> for ToolOutput {
    fn from(content: Content) -> Self {
        Self { content, protected: false, ends_turn: false }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Content::Text(text).into()
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for ToolOutput {
    fn from(json: Value) -> Self {
        match json {
            Value::String(text) => text.into(),
            other => other.to_string().into(),
        }
    }
}

/// A tool's error that has a message for the model, and a separate cause for the operator.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    message: String,
    source: Option<BoxError>,
}

impl ToolError {
    /// Creates an error with a message that the model may read.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), source: None }
    }

    /// Adds a cause, which the model never sees.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }
}
