//! Models behind an HTTP API.

#[cfg(feature = "anthropic")]
mod anthropic;
mod builder;
mod conversation;
mod endpoint;
mod failure;
mod media;
#[cfg(feature = "openai")]
mod openai;
mod reply;
mod schema;
mod settings;
mod tool_cache;

use std::sync::Arc;

use agent_core::{Model, ModelError, ModelRequest, ModelResponse, async_trait};

pub use builder::ModelBuilder;
#[cfg(feature = "openai")]
pub use openai::RemoteEmbedder;
pub use settings::{Dialect, ModelSettings, Provider};

/// A chat model on a provider's server, or on your own. Clones share connections and limits.
#[derive(Clone, Debug)]
pub struct ChatModel(Arc<dyn Model>);

impl ChatModel {
    /// A model that speaks OpenAI's chat API. Without a [`base_url`](ModelBuilder::base_url) it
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

/// FNV-1a, which gives the same value in every process and release.
fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
