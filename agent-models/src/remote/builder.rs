//! Builds a chat model or an embedder from its settings.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use agent_core::env::EnvVar;
use agent_core::http::{Client, Credential};
use agent_core::{Faults, Price, Secret};
use serde_json::Value;

use super::adapter::Adapter;
use super::endpoint::Endpoint;
use super::{Api, ChatModel, Dialect, ModelSettings, Provider};

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Builds a chat model or an embedder by filling in [`ModelSettings`]. `build` reports every fault at once.
#[derive(Clone)]
#[must_use]
pub struct ModelBuilder<T = ChatModel> {
    settings: ModelSettings,
    credential: Option<Credential>,
    environment: Arc<Lookup>,
    client: Client,
    builds: PhantomData<fn() -> T>,
}

impl<T> From<ModelSettings> for ModelBuilder<T> {
    fn from(settings: ModelSettings) -> Self {
        Self {
            settings,
            credential: None,
            environment: Arc::new(|name| std::env::var(name).ok()),
            client: Client::default(),
            builds: PhantomData,
        }
    }
}

impl<T> ModelBuilder<T> {
    /// Sets where the API is, such as `http://127.0.0.1:11434/v1`. The provider's usual key is then not sent.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.settings.base_url = Some(url.into());
        self
    }

    /// Sets the API key.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        self.credential = Some(self.usual_credential(key.into()));
        self
    }

    /// Names the environment variable that holds the API key.
    pub fn api_key_env(mut self, name: impl Into<String>) -> Self {
        self.settings.api_key_env = Some(name.into());
        self
    }

    /// Looks the key's variable up with this function, in place of the process's environment.
    pub fn environment(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.environment = Arc::new(lookup);
        self
    }

    /// Authenticates in another way than the provider's usual one, such as with OAuth2.
    pub fn credential(mut self, credential: Credential) -> Self {
        self.credential = Some(credential);
        self
    }

    /// Sends through this client, which may be a `reqwest::Client`.
    pub fn client(mut self, client: impl Into<Client>) -> Self {
        self.client = client.into();
        self
    }

    /// Sets the time limit for one attempt. The default is 600 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout_secs = timeout.as_secs_f64();
        self
    }

    /// Sets how many times a transient failure is retried. The default is 2.
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retries = retries;
        self
    }

    /// Limits how many requests are in flight at once, across all clones of the model.
    pub fn max_concurrent_requests(mut self, requests: u32) -> Self {
        self.settings.max_concurrent_requests = Some(requests);
        self
    }

    /// Limits the size of one reply. The default is 64 MiB.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_reply_bytes = bytes;
        self
    }

    /// Adds a header to every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.headers.insert(name.into(), value.into());
        self
    }

    /// Adds a field to every request's body. Objects are merged, and `null` removes a field.
    pub fn extra_body(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.settings.extra_body.insert(field.into(), value.into());
        self
    }

    fn usual_credential(&self, key: Secret) -> Credential {
        match self.settings.provider {
            Provider::Anthropic => Credential::header("x-api-key", key),
            _ => Credential::bearer(key),
        }
    }

    fn endpoint(self) -> Result<Endpoint, Faults> {
        let mut faults = self.settings.validate().err().unwrap_or_default();
        let credential = self.credential.clone().or_else(|| {
            let variable = EnvVar::new(self.settings.key_variable()?).ok()?;
            let key = faults.check("api_key_env", variable.read_with(&*self.environment))?;
            Some(self.usual_credential(key))
        });
        match self.settings.parsed_base_url() {
            Ok(base) if faults.is_empty() => {
                Ok(Endpoint::new(self.settings, base, credential, self.client))
            }
            _ => Err(faults),
        }
    }
}

impl ModelBuilder<ChatModel> {
    /// Chooses which of OpenAI's APIs to use. The default is [`Api::Responses`] on OpenAI's and Azure's own
    /// hosts, and [`Api::Chat`] elsewhere.
    pub fn api(mut self, api: Api) -> Self {
        self.settings.api = Some(api);
        self
    }

    /// Sets what a million tokens cost, so that each reply's usage has a `cost`.
    pub fn price(mut self, price: Price) -> Self {
        self.settings.price = Some(price);
        self
    }

    /// Limits the tokens in one reply.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.settings.max_tokens = Some(tokens);
        self
    }

    /// Sets how long a stream may be silent. The default is 300 s.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout_secs = timeout.as_secs_f64();
        self
    }

    /// Asks the provider to enforce the schemas of arguments and output (constrained decoding), where a
    /// schema allows it.
    pub fn strict(mut self, strict: bool) -> Self {
        self.settings.strict = strict;
        self
    }

    /// Sets whether the prompt and the conversation are marked for caching, with providers that need marks.
    /// The default is true.
    pub fn prompt_caching(mut self, caching: bool) -> Self {
        self.settings.prompt_caching = caching;
        self
    }

    /// Sets whether the model reads images, audio and PDFs. If it does not, it gets a note in place of each.
    pub fn media(mut self, reads_media: bool) -> Self {
        self.settings.media = Some(reads_media);
        self
    }

    /// Sets which kind of OpenAI-compatible server this is, when its URL does not show that.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.settings.dialect = Some(dialect);
        self
    }

    /// Builds the model. It opens no connection.
    ///
    /// # Errors
    ///
    /// Returns every fault of the settings, including a key variable that is not set and a provider whose
    /// Cargo feature is off.
    pub fn build(self) -> Result<ChatModel, Faults> {
        let endpoint = self.endpoint()?;
        let api = endpoint.settings.api.unwrap_or_else(|| Api::default_at(&endpoint.base));
        let api = (endpoint.settings.provider != Provider::Anthropic).then_some(api);
        Ok(ChatModel(match api {
            #[cfg(feature = "openai")]
            Some(Api::Chat) => Arc::new(Adapter::<super::openai::Chat>::new(endpoint)),
            #[cfg(feature = "openai")]
            Some(Api::Responses) => Arc::new(Adapter::<super::openai::Responses>::new(endpoint)),
            #[cfg(feature = "anthropic")]
            None => Arc::new(Adapter::<super::anthropic::Messages>::new(endpoint)),
            #[cfg(not(all(feature = "anthropic", feature = "openai")))]
            api => {
                let feature = if api.is_some() { "openai" } else { "anthropic" };
                let remedy =
                    format!("is not built in: switch on agent-models' feature `{feature}`");
                return Err(Faults::one("provider", remedy));
            }
        }))
    }
}

#[cfg(feature = "openai")]
impl ModelBuilder<super::RemoteEmbedder> {
    /// Asks for shorter vectors, from a model that can make them.
    pub fn dimensions(self, dimensions: u32) -> Self {
        self.extra_body("dimensions", dimensions)
    }

    /// Builds the embedder. It opens no connection.
    ///
    /// # Errors
    ///
    /// Returns every fault of the settings, including a key variable that is not set. Anthropic is a fault
    /// too, since it has no embeddings.
    pub fn build(self) -> Result<super::RemoteEmbedder, Faults> {
        if self.settings.provider == Provider::Anthropic {
            return Err(Faults::one("provider", "has no embeddings: use `openai`"));
        }
        self.endpoint().map(super::RemoteEmbedder::new)
    }
}

impl<T> fmt::Debug for ModelBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelBuilder").field("model", &self.settings.model).finish_non_exhaustive()
    }
}
