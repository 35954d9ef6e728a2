//! A webhook as an author declares it.

use std::collections::BTreeMap;

use agent_core::http;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Auth;
use crate::limits::{default_result_chars, default_timeout_secs};

/// An HTTP request that a model can make.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct WebhookSettings {
    /// The tool's name: 1 to 64 letters, digits, `_` or `-`.
    pub name: String,
    /// What it does and when to use it. The model may use any `#{variable}` shown here.
    #[serde(default)]
    pub description: String,
    /// GET by default.
    #[serde(default)]
    pub method: Method,
    /// Where the request goes. It may hold `#{placeholders}`.
    pub url: String,
    /// Header values, which may hold placeholders.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The placeholders that the model supplies, each with its JSON Schema. `required: false` or a
    /// `default` makes one optional; `style` and `explode` say how a list or an object is written, as in OpenAPI.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// The JSON Schema of the body that the model writes.
    pub body_schema: Option<Value>,
    /// A body that the author writes, with placeholders. Beside `body_schema`, it sets keys that
    /// the model neither sees nor overrides.
    pub body: Option<Value>,
    /// How the body is encoded.
    #[serde(default)]
    pub body_format: BodyFormat,
    /// Credentials, by reference to secrets.
    pub auth: Option<Auth>,
    /// Lets secrets go over plain HTTP to another machine.
    #[serde(default)]
    pub allow_http: bool,
    /// A JMESPath query that turns a successful JSON reply into what the model gets.
    pub jmespath_query: Option<String>,
    /// Variables to keep for the rest of the conversation, each with its JMESPath query on the reply.
    #[serde(default)]
    pub save: BTreeMap<String, String>,
    /// Answers with `mock_response`, and opens no connection.
    #[serde(default)]
    pub mock_response_enabled: bool,
    /// The reply while `mock_response_enabled` is on.
    pub mock_response: Option<Value>,
    /// Pauses the run until the caller approves each call.
    #[serde(default)]
    pub require_approval: bool,
    /// Whether a call that a crash cut off may be sent again. By default only a GET without `require_approval` may.
    pub idempotent: Option<bool>,
    /// How long one attempt may take, from connecting to the end of the reply.
    #[serde(default = "default_timeout_secs")]
    pub timeout_secs: f64,
    /// Further attempts after a lost connection, a timeout, 408, 429 or 5xx. Set it only for a
    /// request that is safe to repeat.
    #[serde(default)]
    pub retries: u32,
    /// The wait before the first retry, which then doubles.
    #[serde(default = "default_retry_wait_secs")]
    pub retry_wait_secs: f64,
    /// The largest reply, after decompression.
    #[serde(default = "default_reply_bytes")]
    pub max_reply_bytes: usize,
    /// The most that the model gets, after the query. A longer result is cut, and says so.
    #[serde(default = "default_result_chars")]
    pub max_result_chars: usize,
}

const fn default_retry_wait_secs() -> f64 {
    0.5
}

const fn default_reply_bytes() -> usize {
    16 << 20
}

impl WebhookSettings {
    /// A request with every other setting at its default.
    pub fn new(name: impl Into<String>, method: Method, url: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            method,
            url: url.into(),
            headers: BTreeMap::new(),
            parameters: BTreeMap::new(),
            body_schema: None,
            body: None,
            body_format: BodyFormat::default(),
            auth: None,
            allow_http: false,
            jmespath_query: None,
            save: BTreeMap::new(),
            mock_response_enabled: false,
            mock_response: None,
            require_approval: false,
            idempotent: None,
            timeout_secs: default_timeout_secs(),
            retries: 0,
            retry_wait_secs: default_retry_wait_secs(),
            max_reply_bytes: default_reply_bytes(),
            max_result_chars: default_result_chars(),
        }
    }
}

/// An HTTP method. Files may write it in lower case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are HTTP's own")]
pub enum Method {
    #[default]
    #[serde(alias = "get", alias = "Get")]
    Get,
    #[serde(alias = "post", alias = "Post")]
    Post,
    #[serde(alias = "put", alias = "Put")]
    Put,
    #[serde(alias = "patch", alias = "Patch")]
    Patch,
    #[serde(alias = "delete", alias = "Delete")]
    Delete,
    #[serde(alias = "head", alias = "Head")]
    Head,
    #[serde(alias = "options", alias = "Options")]
    Options,
}

impl From<Method> for http::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Get => Self::GET,
            Method::Post => Self::POST,
            Method::Put => Self::PUT,
            Method::Patch => Self::PATCH,
            Method::Delete => Self::DELETE,
            Method::Head => Self::HEAD,
            Method::Options => Self::OPTIONS,
        }
    }
}

/// How a body is encoded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BodyFormat {
    /// `application/json`.
    #[default]
    Json,
    /// `application/x-www-form-urlencoded`. A list repeats its key, and nested keys go in brackets.
    Form,
}
