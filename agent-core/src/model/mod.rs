//! What the loop needs from a language model.

mod cost;
mod error;
mod request;
mod response;
mod size;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use cost::{Cost, Price};
#[cfg(feature = "runtime")]
pub(crate) use error::SavedError;
pub use error::{ModelError, ModelErrorKind};
pub use request::{Delta, DeltaSink, ModelRequest, TextSink, ToolChoice};
pub use response::{Finish, ModelResponse, Usage};

/// A language model. One method serves awaited and streamed runs.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// The model's name, as its provider knows it.
    fn name(&self) -> &str;

    /// The provider's name, for traces.
    fn provider(&self) -> &str {
        "custom"
    }

    /// Returns the model's next message. Dropping the future cancels the request.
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

/// The description of a tool that a model is given.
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

    /// Checks that every provider would accept this as a tool's name.
    ///
    /// # Errors
    ///
    /// Fails unless it is 1 to 64 ASCII letters, digits, `_` or `-`.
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
