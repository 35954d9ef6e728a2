//! A model's profile, as builders and `agents.toml` fill it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::env::EnvVar;
use agent_core::http::Url;
use agent_core::http::header::{HeaderName, HeaderValue};
use agent_core::settings::timeout;
use agent_core::{Faults, Model, Price};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Api, ChatModel, Dialect, ModelBuilder, Provider};

/// The fields that the library sets itself, so `extra_body` may not.
const RESERVED_FIELDS: [&str; 7] = ["model", "messages", "system", "tools", "stream", "n", "input"];
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// Which model to use and how to reach it: one `[models.NAME]` table.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelSettings {
    /// Who serves the model. `openai` with a `base_url` is any OpenAI-compatible server.
    pub provider: Provider,
    /// The model's name, as the server knows it.
    pub model: String,
    /// Where the API is, such as `http://127.0.0.1:11434/v1`. The default is the provider's own.
    pub base_url: Option<String>,
    /// Which of OpenAI's APIs to use. The default is `responses` on OpenAI's and Azure's own hosts,
    /// and `chat` elsewhere.
    pub api: Option<Api>,
    /// The name of the environment variable that holds the key. Without a `base_url` it is the
    /// provider's usual one, such as `OPENAI_API_KEY`; with one, no key is sent unless this is set.
    pub api_key_env: Option<String>,
    /// The most tokens in one reply. The default is the server's, or 16,384 for Anthropic.
    pub max_tokens: Option<u32>,
    /// What a million tokens cost. With it, usage has a `cost`.
    pub price: Option<Price>,
    /// The longest that one attempt may take, to the end of the reply. The default is 600.
    #[serde(default = "default_timeout_secs")]
    pub timeout_secs: f64,
    /// The longest silence within a stream. The default is 300.
    #[serde(default = "default_idle_timeout_secs")]
    pub idle_timeout_secs: f64,
    /// How many times a transient failure is retried. The default is 2.
    #[serde(default = "default_retries")]
    pub retries: u32,
    /// The most requests under way at once; others wait. The default is no limit.
    pub max_concurrent_requests: Option<u32>,
    /// The most bytes in one reply, streamed or not. The default is 64 MiB.
    #[serde(default = "default_max_reply_bytes")]
    pub max_reply_bytes: usize,
    /// Asks the provider to enforce the schemas of arguments and output, where a schema allows it.
    #[serde(default)]
    pub strict: bool,
    /// Marks the prompt and the conversation for the cache, where a provider needs marks. The default is on.
    #[serde(default = "default_prompt_caching")]
    pub prompt_caching: bool,
    /// Whether the model reads images, audio and PDFs. If not, it gets a note in place of each.
    /// The default is on, except for DeepSeek.
    pub media: Option<bool>,
    /// Which OpenAI-compatible server this is. The default follows from `provider` and `base_url`.
    pub dialect: Option<Dialect>,
    /// More headers for every request. Keys belong in `api_key_env`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// More fields for every request's body, such as `reasoning_effort` or `thinking`.
    #[serde(default)]
    pub extra_body: Map<String, Value>,
}

const fn default_timeout_secs() -> f64 {
    600.0
}

const fn default_idle_timeout_secs() -> f64 {
    300.0
}

const fn default_retries() -> u32 {
    2
}

const fn default_max_reply_bytes() -> usize {
    64 << 20
}

const fn default_prompt_caching() -> bool {
    true
}

impl ModelSettings {
    /// The defaults for one model.
    pub fn new(provider: Provider, model: impl Into<String>) -> Self {
        Self {
            provider,
            model: model.into(),
            base_url: None,
            api: None,
            api_key_env: None,
            max_tokens: None,
            price: None,
            timeout_secs: default_timeout_secs(),
            idle_timeout_secs: default_idle_timeout_secs(),
            retries: default_retries(),
            max_concurrent_requests: None,
            max_reply_bytes: default_max_reply_bytes(),
            strict: false,
            prompt_caching: default_prompt_caching(),
            media: None,
            dialect: None,
            headers: BTreeMap::new(),
            extra_body: Map::new(),
        }
    }

    /// Builds the chat model, with its key from the environment. For more options, such as another source of
    /// variables, start from [`ModelBuilder::from`].
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`validate`](Self::validate), or if the key's variable is not set.
    pub fn build(&self) -> Result<Arc<dyn Model>, Faults> {
        Ok(ModelBuilder::<ChatModel>::from(self.clone()).build()?.0)
    }

    /// The environment variable that building reads, if any.
    pub fn key_variable(&self) -> Option<&str> {
        // The provider's own key must not reach another server by default.
        let usual = self.provider.service().key_variable.filter(|_| self.base_url.is_none());
        self.api_key_env.as_deref().or(usual)
    }

    /// Checks the settings without reading the environment.
    ///
    /// # Errors
    ///
    /// Returns every fault, such as a malformed `base_url`, a limit of zero, or a key among the `headers`.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        if self.model.trim().is_empty() {
            faults.add("model", "is empty: name the model as the server knows it");
        }
        faults.check("base_url", self.parsed_base_url());
        if let Some(name) = &self.api_key_env {
            faults.check("api_key_env", EnvVar::new(name));
        }
        faults.check("timeout_secs", timeout(self.timeout_secs));
        faults.check("idle_timeout_secs", timeout(self.idle_timeout_secs));
        let zeros = [
            ("max_tokens", self.max_tokens == Some(0)),
            ("max_concurrent_requests", self.max_concurrent_requests == Some(0)),
            ("max_reply_bytes", self.max_reply_bytes == 0),
        ];
        for (field, _) in zeros.into_iter().filter(|(_, is_zero)| *is_zero) {
            faults.add(field, "must be at least 1");
        }
        for (field, is_set) in [("api", self.api.is_some()), ("dialect", self.dialect.is_some())] {
            if is_set && self.provider == Provider::Anthropic {
                faults.add(field, "is only for OpenAI-compatible providers: remove it");
            }
        }
        for (name, value) in &self.headers {
            faults.check(format!("headers.{name}"), check_header(name, value));
        }
        for field in RESERVED_FIELDS {
            if self.extra_body.contains_key(field) {
                let remedy = "is set by the library for each request: remove it";
                faults.add(format!("extra_body.{field}"), remedy);
            }
        }
        faults.finish()
    }

    pub(super) fn timeout(&self) -> Duration {
        timeout(self.timeout_secs).unwrap_or_default()
    }

    pub(super) fn idle_timeout(&self) -> Duration {
        timeout(self.idle_timeout_secs).unwrap_or_default()
    }

    pub(super) fn parsed_base_url(&self) -> Result<Url, &'static str> {
        let url = self.base_url.as_deref().unwrap_or(self.provider.service().base_url);
        let url = Url::parse(url).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("must be an http or https URL, such as http://127.0.0.1:11434/v1")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must not hold a user or a password: name the key in `api_key_env`");
        }
        Ok(url)
    }
}

/// Leaves out the URL and the headers, which may hold secrets.
impl fmt::Debug for ModelSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelSettings")
            .field("provider", &self.provider)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}

fn check_header(name: &str, value: &str) -> Result<(), &'static str> {
    let name = HeaderName::try_from(name).map_err(|_| "is not a header name")?;
    if KEY_HEADERS.contains(&name.as_str()) {
        return Err("would hold a key: name its variable in `api_key_env`");
    }
    HeaderValue::from_bytes(value.as_bytes())
        .map(drop)
        .map_err(|_| "holds a line break or a control character")
}
