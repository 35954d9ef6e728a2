//! HTTP requests that a model can make, declared by an author.

mod auth;
mod body;
mod builder;
mod compact;
mod failure;
mod query;
mod reply;
mod settings;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_core::http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use agent_core::http::{self, Client, Request, Retry, Url};
use agent_core::{Context, Tool, ToolDefinition, ToolResult, async_trait};
use serde_json::Value;

pub use self::auth::{Auth, OAuth2Settings};
pub use self::builder::WebhookBuilder;
pub use self::settings::{BodyFormat, Method, WebhookSettings};

#[cfg(feature = "openapi")]
pub(crate) use self::{body::DescribedBody, builder::Described};

use self::auth::Authenticator;
use self::body::Body;
use self::failure::Failure;
use self::reply::{Reply, ReplyProcessor};
use crate::CallError;
use crate::request::{
    Approval, Headers, Signature, UrlTemplate, Values, redactor_for, require_encryption,
};

/// Parsing a larger reply could hold up the runtime's other tasks for tens of milliseconds.
const LARGE_REPLY_BYTES: usize = 2 << 20;

/// A tool that makes one HTTP request. Cheap to clone.
///
/// ```
/// use agent_tools::Webhook;
/// use serde_json::json;
///
/// let order_status = Webhook::get("order-status", "https://shop.example/orders/#{order_id}")
///     .description("Looks up one order.")
///     .header("Authorization", "Bearer #{access_token}")
///     .parameter("order_id", json!({ "type": "string" }))
///     .jmespath_query("{state: status, eta: delivery.date}")
///     .build()?;
/// # Ok::<(), agent_core::Faults>(())
/// ```
#[derive(Clone)]
pub struct Webhook(Arc<Compiled>);

struct Compiled {
    signature: Signature,
    method: http::Method,
    url: UrlTemplate,
    declared_url: String,
    headers: Headers,
    body: Body,
    auth: Option<Arc<Authenticator>>,
    allow_http: bool,
    processor: ReplyProcessor,
    mock: Option<String>,
    approval: Option<Approval>,
    idempotent: bool,
    timeout: Duration,
    retry: Retry,
    max_reply_bytes: usize,
    client: Client,
}

/// One call's request, before its credential is added.
struct Draft<'a> {
    url: Url,
    headers: HeaderMap,
    body: Option<String>,
    values: Values<'a>,
}

impl Webhook {
    /// Starts a GET webhook.
    pub fn get(name: impl Into<String>, url: impl Into<String>) -> WebhookBuilder {
        WebhookSettings::new(name, Method::Get, url).into()
    }

    /// Starts a POST webhook.
    pub fn post(name: impl Into<String>, url: impl Into<String>) -> WebhookBuilder {
        WebhookSettings::new(name, Method::Post, url).into()
    }

    /// Starts a PUT webhook.
    pub fn put(name: impl Into<String>, url: impl Into<String>) -> WebhookBuilder {
        WebhookSettings::new(name, Method::Put, url).into()
    }

    /// Starts a PATCH webhook.
    pub fn patch(name: impl Into<String>, url: impl Into<String>) -> WebhookBuilder {
        WebhookSettings::new(name, Method::Patch, url).into()
    }

    /// Starts a DELETE webhook.
    pub fn delete(name: impl Into<String>, url: impl Into<String>) -> WebhookBuilder {
        WebhookSettings::new(name, Method::Delete, url).into()
    }

    /// The URL as it was declared, with its placeholders unfilled.
    pub fn url(&self) -> &str {
        &self.0.declared_url
    }

    /// Whether it answers with its `mock_response`, and sends nothing.
    pub fn is_mock(&self) -> bool {
        self.0.mock.is_some()
    }
}

impl Compiled {
    fn draft<'a>(&'a self, arguments: Value, context: &'a Context) -> Result<Draft<'a>, CallError> {
        let (mut values, written) = self.signature.read(arguments, context)?;
        let url = self.url.render(&mut values)?;
        let mut headers = self.headers.render(&mut values)?;
        let body = self.body.render(written, &mut values)?.map(|(content_type, body)| {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
            body
        });
        Ok(Draft { url, headers, body, values })
    }

    fn request(&self, mut draft: Draft<'_>, context: &Context) -> Result<Request, CallError> {
        if self.auth.is_some() || !draft.values.secrets.is_empty() {
            require_encryption(&draft.url, self.allow_http)?;
        }
        let mut request = Request::new(self.method.clone(), draft.url).timeout(self.timeout);
        for (name, value) in context.trace_headers() {
            request = request.header(&name, &value);
        }
        request = request.headers(draft.headers);
        if let Some(body) = draft.body {
            request = request.body(body);
        }
        if let Some(auth) = &self.auth {
            request = request.credential(auth.credential(&mut draft.values, self.allow_http)?);
        }
        Ok(draft.values.secrets.into_iter().fold(request, Request::conceal))
    }

    /// The request as text, with its secrets masked.
    fn show(&self, draft: &mut Draft<'_>, context: &Context) -> String {
        let mut shown = format!("{} {}\n", self.method, draft.url);
        for (name, value) in &draft.headers {
            shown += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
        }
        shown.extend(self.auth.as_ref().map(|auth| auth.show(&mut draft.values) + "\n"));
        shown.extend(draft.body.as_ref().map(|body| format!("\n{body}\n")));
        let hidden = [&draft.values.secrets[..], &draft.values.session_tokens].concat();
        redactor_for(&hidden, context).redact(&shown).into_owned()
    }

    async fn send(&self, request: &Request, context: &Context) -> Result<Reply, CallError> {
        let in_doubt = AtomicBool::new(false);
        let attempt = || async {
            let sent = self.client.send(request).await;
            Failure::check(sent).await.inspect_err(|failure| {
                in_doubt.fetch_or(failure.may_have_taken_effect(), Ordering::Relaxed);
            })
        };
        match self.retry.run(attempt).await {
            Ok(response) => Ok(Reply::read(response, self.max_reply_bytes).await),
            Err(failure) => {
                let may_have_acted = in_doubt.into_inner() && !self.method.is_safe();
                Err(failure.explain(may_have_acted, context))
            }
        }
    }
}

#[async_trait]
impl Tool for Webhook {
    fn definition(&self) -> &ToolDefinition {
        &self.0.signature.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let webhook = &*self.0;
        let to_approve = (webhook.approval.as_ref()).map(|approval| (approval, arguments.clone()));
        let mut draft = webhook.draft(arguments, context)?;
        let to_approve = to_approve.map(|asked| (asked, webhook.show(&mut draft, context)));
        // Nobody is asked to approve a request that cannot be made.
        let request =
            webhook.mock.is_none().then(|| webhook.request(draft, context)).transpose()?;
        if let Some(((approval, arguments), request)) = to_approve {
            let arguments = approval.describe(&webhook.signature, arguments, context)?;
            context.approval_of_request(&self.definition().name, &arguments.into(), &request)?;
        }
        let reply = match request {
            Some(request) => webhook.send(&request, context).await?,
            None => Reply::mock(webhook.mock.clone().unwrap_or_default()),
        };
        if reply.len() <= LARGE_REPLY_BYTES {
            return Ok(webhook.processor.process(reply, context)?.into());
        }
        let (webhook, context) = (Arc::clone(&self.0), context.clone());
        let processing =
            tokio::task::spawn_blocking(move || webhook.processor.process(reply, &context));
        Ok(processing.await??.into())
    }

    /// Each attempt has its own timeout.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn read_only(&self) -> bool {
        self.0.idempotent && self.0.method.is_safe() && !self.needs_approval()
    }

    fn idempotent(&self) -> bool {
        self.0.idempotent
    }

    fn needs_approval(&self) -> bool {
        self.0.approval.is_some()
    }

    fn checks_arguments(&self) -> bool {
        true
    }

    async fn dry_run(&self, arguments: Value, context: &Context) -> ToolResult<String> {
        Ok(self.0.show(&mut self.0.draft(arguments, context)?, context))
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Webhook").field(&self.definition().name).finish()
    }
}
