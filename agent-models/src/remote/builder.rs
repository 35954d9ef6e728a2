//! Builds a chat model or an embedder from its settings.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use agent_core::http::{Client, Credential};
use agent_core::{EnvVar, Faults, Price, Secret};
use serde_json::Value;

use super::adapter::Adapter;
use super::endpoint::Endpoint;
use super::{Api, ChatModel, Dialect, ModelSettings, Provider};

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Chains [`ModelSettings`], and reports every fault at once in `build`.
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
    /// Where the API is, such as `http://127.0.0.1:11434/v1`.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.settings.base_url = Some(url.into());
        self
    }

    /// The key itself.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        self.credential = Some(self.usual_credential(key.into()));
        self
    }

    /// The name of the environment variable that holds the key.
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

    /// The longest that one attempt may take. The default is 600 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout_secs = timeout.as_secs_f64();
        self
    }

    /// How often a passing failure is tried again. The default is 2.
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retries = retries;
        self
    }

    /// The most requests under way at once, among all clones of the model.
    pub fn max_concurrent_requests(mut self, requests: u32) -> Self {
        self.settings.max_concurrent_requests = Some(requests);
        self
    }

    /// The most bytes in one reply. The default is 64 MiB.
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
    /// Which of OpenAI's APIs to use. The default is [`Api::Responses`] on OpenAI's and Azure's own
    /// hosts, and [`Api::Chat`] elsewhere.
    pub fn api(mut self, api: Api) -> Self {
        self.settings.api = Some(api);
        self
    }

    /// What a million tokens cost. With it, each reply's usage has a `cost`.
    pub fn price(mut self, price: Price) -> Self {
        self.settings.price = Some(price);
        self
    }

    /// The most tokens in one reply.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.settings.max_tokens = Some(tokens);
        self
    }

    /// The longest silence within a stream. The default is 300 s.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout_secs = timeout.as_secs_f64();
        self
    }

    /// Has the provider hold arguments and output to their schemas, where a schema allows it.
    pub fn strict(mut self, strict: bool) -> Self {
        self.settings.strict = strict;
        self
    }

    /// Whether to mark the prompt and the conversation for the cache, where a provider needs marks.
    /// The default is on.
    pub fn prompt_caching(mut self, caching: bool) -> Self {
        self.settings.prompt_caching = caching;
        self
    }

    /// Whether the model reads images, audio and PDFs. If not, it gets a note in place of each.
    pub fn media(mut self, reads_media: bool) -> Self {
        self.settings.media = Some(reads_media);
        self
    }

    /// Which OpenAI-compatible server this is, when its URL does not tell.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.settings.dialect = Some(dialect);
        self
    }

    /// Builds the model. It opens no connection.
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
