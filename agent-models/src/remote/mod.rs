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
#[cfg(feature = "openai")]
mod openai;
mod optional;
mod providers;
mod reply;
mod schema;
mod settings;
mod tool_cache;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_core::{Model, ModelError, ModelRequest, ModelResponse, async_trait, stable_hash};

pub use builder::ModelBuilder;
#[cfg(feature = "openai")]
pub use openai::RemoteEmbedder;
pub use providers::{Api, Dialect, Provider};
pub use settings::ModelSettings;

/// A chat model on a provider's server, or on your own. Clones share connections and limits.
#[derive(Clone, Debug)]
pub struct ChatModel(Arc<dyn Model>);

impl ChatModel {
    /// A model of a provider that is known by name. The name gives the base URL, the dialect and
    /// the variable that the key is read from.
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

    /// A model on an OpenAI-compatible server. Without a [`base_url`](ModelBuilder::base_url) it
    /// is OpenAI's own, and the key is read from `OPENAI_API_KEY`.
    #[cfg(feature = "openai")]
    pub fn openai(model: impl Into<String>) -> ModelBuilder<Self> {
        ModelSettings::new(Provider::OpenAi, model).into()
    }

    /// A model that speaks Anthropic's Messages API. Without a
    /// [`base_url`](ModelBuilder::base_url) it is Anthropic's own, and the key is read from
    /// `ANTHROPIC_API_KEY`.
    #[cfg(feature = "anthropic")]
    pub fn anthropic(model: impl Into<String>) -> ModelBuilder<Self> {
        ModelSettings::new(Provider::Anthropic, model).into()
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

/// Locks a mutex that guards plain data, which a panic elsewhere cannot leave half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
