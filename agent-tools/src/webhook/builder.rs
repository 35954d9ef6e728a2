//! Declaring a webhook in Rust.

use std::sync::Arc;
use std::time::Duration;

use agent_core::Faults;
use agent_core::http::{Client, Credential};
use agent_core::settings::{self, within};
use serde_json::Value;

use super::auth::Authenticator;
use super::body::{Body, DescribedBody};
use super::reply::ReplyProcessor;
use super::{Auth, BodyFormat, Compiled, Method, Webhook, WebhookSettings};
use crate::limits;
use crate::request::{Approval, Headers, Parameters, Signature, UrlTemplate};

/// Waits between retries stop doubling at this many times the first.
const LONGEST_WAIT: u32 = 16;

/// Builds a webhook by filling in [`WebhookSettings`], which explains each setting. Use `From` to start from
/// loaded settings.
#[derive(Debug, Clone)]
#[must_use]
pub struct WebhookBuilder {
    settings: WebhookSettings,
    client: Client,
    credential: Option<Credential>,
}

/// What an API's description says about a webhook, in place of `parameters` and `body_schema`.
pub(crate) struct Described<'a> {
    pub(crate) parameters: Parameters,
    pub(crate) body: Option<DescribedBody>,
    /// The webhook whose credential it shares, so that one OAuth2 token serves the whole API.
    pub(crate) sibling: &'a Webhook,
}

impl From<WebhookSettings> for WebhookBuilder {
    fn from(settings: WebhookSettings) -> Self {
        Self { settings, client: Client::default(), credential: None }
    }
}

impl WebhookBuilder {
    crate::setters::http_setters!(timeout = "each attempt. The default is 30 s");

    /// Sets the description, which tells the model what the tool does and when to use it.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.settings.description = description.into();
        self
    }

    /// Adds a header, whose value may hold placeholders.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.headers.insert(name.into(), value.into());
        self
    }

    /// Declares `#{name}` as an argument that the model supplies, with this JSON Schema.
    pub fn parameter(mut self, name: impl Into<String>, schema: Value) -> Self {
        self.settings.parameters.insert(name.into(), schema);
        self
    }

    /// Lets the model write the body, with this JSON Schema. [`agent_core::schema::schema_of`] gives a Rust type's
    /// schema.
    pub fn body_schema(mut self, schema: Value) -> Self {
        self.settings.body_schema = Some(schema);
        self
    }

    /// Fixes the body, or those keys of it that the model must not write.
    pub fn body(mut self, body: Value) -> Self {
        self.settings.body = Some(body);
        self
    }

    /// Sends the body as a form.
    pub fn form(mut self) -> Self {
        self.settings.body_format = BodyFormat::Form;
        self
    }

    /// Authenticates with secrets of the run or the project.
    pub fn auth(mut self, auth: Auth) -> Self {
        self.settings.auth = Some(auth);
        self
    }

    /// Authenticates with a credential that the application holds, in place of [`auth`](Self::auth).
    pub fn credential(mut self, credential: Credential) -> Self {
        self.credential = Some(credential);
        self
    }

    /// Gives the model only what this JMESPath query takes from the reply.
    pub fn jmespath_query(mut self, query: impl Into<String>) -> Self {
        self.settings.jmespath_query = Some(query.into());
        self
    }

    /// Keeps what a JMESPath query takes from the reply as `#{variable}`.
    pub fn save(mut self, variable: impl Into<String>, query: impl Into<String>) -> Self {
        self.settings.save.insert(variable.into(), query.into());
        self
    }

    /// Answers with this reply, and opens no connection.
    pub fn mock_response(mut self, reply: Value) -> Self {
        self.settings.mock_response = Some(reply);
        self.settings.mock_response_enabled = true;
        self
    }

    /// Sets whether a call that a crash interrupted may be sent again, under the same `#{run.call_id}`.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.settings.idempotent = Some(idempotent);
        self
    }

    /// Sets how many times a transient failure is retried, up to 10. Use it only for a request that is safe
    /// to repeat.
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retries = retries;
        self
    }

    /// Sets the wait before the first retry, 0.5 s by default. It then doubles.
    pub fn retry_wait(mut self, wait: Duration) -> Self {
        self.settings.retry_wait_secs = wait.as_secs_f64();
        self
    }

    /// Limits the reply after decompression, to 16 MiB by default.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_reply_bytes = bytes;
        self
    }

    /// Limits what the model gets, to 200,000 characters by default.
    pub fn max_result_chars(mut self, chars: usize) -> Self {
        self.settings.max_result_chars = chars;
        self
    }

    /// Compiles every template, schema and query. It opens no connection.
    ///
    /// # Errors
    ///
    /// Returns every fault, such as a malformed URL, schema or query, or a parameter that is never used.
    pub fn build(self) -> Result<Webhook, Faults> {
        self.build_with(None)
    }

    pub(crate) fn build_with(self, described: Option<Described<'_>>) -> Result<Webhook, Faults> {
        let compiled = crate::compile(|faults| self.compile(described, faults))?;
        Ok(Webhook(Arc::new(compiled)))
    }

    fn compile(self, described: Option<Described<'_>>, faults: &mut Faults) -> Option<Compiled> {
        let settings = &self.settings;
        let (mut parameters, body, sibling) = match described {
            Some(Described { parameters, body, sibling }) => (parameters, body, Some(sibling)),
            None => (Parameters::new(&settings.parameters, faults), None, None),
        };
        let url = faults.check("url", UrlTemplate::new(&settings.url, &mut parameters));
        let (body, body_schema) = Body::new(settings, body, &mut parameters, faults);
        // This comes before the headers and `auth` are parsed, so that an approval does not list their saved
        // values, which may be session tokens.
        let approval = (settings.require_approval).then(|| Approval::new(&parameters));
        let headers = Headers::new(&settings.headers, &mut parameters, faults);
        let auth = (settings.auth.as_ref())
            .and_then(|auth| Authenticator::new(auth, &mut parameters, faults));
        let mut signature =
            Signature::new(&settings.name, &settings.description, parameters, body_schema, faults);
        let mut auth = self.credential.map(Authenticator::Given).or(auth).map(Arc::new);
        if let (Some(sibling), Some(signature)) = (sibling, &mut signature) {
            signature.show_no_variables();
            auth.clone_from(&sibling.0.auth);
        }
        let processor = ReplyProcessor::new(settings, faults);

        let mock = settings.mock_response.as_ref().filter(|_| settings.mock_response_enabled);
        if settings.mock_response_enabled && mock.is_none() {
            faults.add(
                "mock_response",
                "is missing: give the reply, or turn `mock_response_enabled` off",
            );
        }
        let timeout = faults.check("timeout_secs", settings::timeout(settings.timeout_secs));
        let retry = faults.check("retries", limits::retry(settings.retries));
        let wait = faults.check("retry_wait_secs", settings::timeout(settings.retry_wait_secs));
        let max_bytes = within(settings.max_reply_bytes, 1..=usize::MAX);
        Some(Compiled {
            max_reply_bytes: faults.check("max_reply_bytes", max_bytes)?,
            signature: signature?,
            method: settings.method.into(),
            url: url?,
            declared_url: settings.url.clone(),
            headers,
            body,
            auth,
            allow_http: settings.allow_http,
            processor,
            mock: mock.map(Value::to_string),
            approval,
            idempotent: (settings.idempotent)
                .unwrap_or(settings.method == Method::Get && !settings.require_approval),
            timeout: timeout?,
            retry: retry?.backoff(wait?, wait? * LONGEST_WAIT),
            client: self.client,
        })
    }
}
