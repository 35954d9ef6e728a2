//! Models behind an HTTP API.

mod adapter;
mod aliases;
#[cfg(feature = "anthropic")]
mod anthropic;
mod builder;
mod conversation;
mod endpoint;
mod failure;
mod media;
mod ollama;
#[cfg(feature = "openai")]
mod openai;
mod optional;
mod providers;
mod reply;
mod schema;
mod settings;
mod tool_cache;

use std::sync::Arc;

use agent_core::hash::stable_hash;
use agent_core::{Model, ModelError, ModelRequest, ModelResponse, async_trait};

pub use builder::ModelBuilder;
#[cfg(feature = "openai")]
pub use openai::RemoteEmbedder;
pub use providers::{Api, Dialect, Provider};
pub use settings::ModelSettings;

/// A chat model on a provider's server, or on your own. Clones share connections and limits.
#[derive(Clone, Debug)]
pub struct ChatModel(Arc<dyn Model>);

impl ChatModel {
    /// Starts building a model of this provider, which gives the base URL, the dialect and the variable that
    /// the key is read from.
    ///
    /// ```
    /// use agent_models::{ChatModel, Provider};
    ///
    /// let model = ChatModel::builder(Provider::Ollama, "qwen3").build()?;
    /// # Ok::<(), agent_core::Faults>(())
    /// ```
    pub fn builder(provider: Provider, model: impl Into<String>) -> ModelBuilder<Self> {
        ModelSettings::new(provider, model).into()
    }

    /// Starts building a model on an OpenAI-compatible server. Without a [`base_url`](ModelBuilder::base_url)
    /// the server is OpenAI's own, and the key is read from `OPENAI_API_KEY`.
    #[cfg(feature = "openai")]
    pub fn openai(model: impl Into<String>) -> ModelBuilder<Self> {
        Self::builder(Provider::OpenAi, model)
    }

    /// Starts building a model on Anthropic's Messages API. Without a [`base_url`](ModelBuilder::base_url)
    /// the server is Anthropic's own, and the key is read from `ANTHROPIC_API_KEY`.
    #[cfg(feature = "anthropic")]
    pub fn anthropic(model: impl Into<String>) -> ModelBuilder<Self> {
        Self::builder(Provider::Anthropic, model)
    }
}

#[async_trait]
impl Model for ChatModel {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn provider(&self) -> &str {
        self.0.provider()
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        self.0.complete(request).await
    }
}
