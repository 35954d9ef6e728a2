//! Sends a request to a provider, reads the plain or streamed reply, and retries after transient failures.

use std::time::Duration;

use agent_core::http::{Client, Credential, Events, Request, Retry, Url};
use agent_core::{ModelError, ModelErrorKind, Secret};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::failure::Failure;
use super::reply::Progress;
use super::{Dialect, ModelSettings, Provider};

const ERROR_BODY_BYTES: usize = 16 * 1024;
/// A header or query parameter is taken for a secret if its name contains one of these.
const SECRET_WORDS: [&str; 6] = ["key", "token", "secret", "auth", "sig", "password"];
/// How long to wait for the body to end after the last event. A connection is reused only if its body was
/// read to the end.
const WAIT_FOR_CLOSE: Duration = Duration::from_millis(50);

/// Assembles one reply, from a whole body or from a stream's events.
pub(super) trait Reader: Default + Send {
    type Reply;

    fn read_body(&mut self, body: Value, progress: &mut Progress<'_>) -> Result<(), Failure>;

    fn read_event(&mut self, _: Value, _: &mut Progress<'_>) -> Result<(), Failure> {
        Err(Failure::malformed("it is a stream, which was not asked for"))
    }

    /// Handles a stream's `[DONE]`.
    fn read_done(&mut self) {}

    /// Whether the stream's last event has come.
    fn is_complete(&self) -> bool {
        false
    }

    fn finish(self, progress: &mut Progress<'_>) -> Result<Self::Reply, Failure>;
}

pub(super) struct Endpoint {
    pub(super) settings: ModelSettings,
    pub(super) base: Url,
    pub(super) dialect: Dialect,
    credential: Option<Credential>,
    client: Client,
    permits: Option<Semaphore>,
}

impl Endpoint {
    pub(super) fn new(
        settings: ModelSettings,
        base: Url,
        credential: Option<Credential>,
        client: Client,
    ) -> Self {
        let dialect = settings.dialect.unwrap_or_else(|| match settings.provider {
            Provider::OpenAi => Dialect::of_host(&base),
            named => named.service().dialect,
        });
        let permits = settings.max_concurrent_requests;
        Self {
            dialect,
            permits: permits.map(|n| Semaphore::new(Semaphore::MAX_PERMITS.min(n as usize))),
            settings,
            base,
            credential,
            client,
        }
    }

    pub(super) fn path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    /// The key of this server's opaque data in a message. The hash is of the path, which tells
    /// apart the providers behind a gateway and may hold a secret.
    pub(super) fn data_key(&self, api: &str, hash: u64) -> String {
        format!("{api}:{}:{hash:016x}", self.base.authority()).to_lowercase()
    }

    pub(super) fn reads_media(&self) -> bool {
        self.settings.media.unwrap_or(self.dialect != Dialect::DeepSeek)
    }

    /// Whether Anthropic's rules apply, which they also do to Claude behind a gateway.
    pub(super) fn is_claude(&self) -> bool {
        self.settings.provider == Provider::Anthropic || self.settings.model.contains("claude")
    }

    /// The base URL with `route` appended. If the base already ends in the route, or in the route's `/v1`,
    /// that part is not repeated.
    fn url(&self, route: &str) -> Url {
        let base = self.path();
        let mut known = [route, "/v1"].into_iter().filter(|start| base.ends_with(start));
        let rest = known.find_map(|start| route.strip_prefix(start));
        let mut url = self.base.clone();
        url.set_path(&format!("{base}{}", rest.unwrap_or(route)));
        url
    }

    /// The body with the model's name and the settings' extra fields.
    pub(super) fn body(&self, mut body: Value) -> Value {
        body["model"] = self.settings.model.as_str().into();
        merge_patch(&mut body, &self.settings.extra_body);
        body
    }

    pub(super) fn post(&self, route: &str, body: &impl Serialize) -> Request {
        self.with_settings(Request::post(self.url(route)).json(body))
    }

    /// Asks the server about itself, once. There is no answer if that fails.
    pub(super) async fn query(&self, request: Request) -> Option<Value> {
        let response = self.client.send(&self.with_settings(request)).await.ok();
        let response = response.filter(|response| response.status().is_success())?;
        response.json(self.settings.max_reply_bytes).await.ok()
    }

    /// Adds the settings' headers, timeout and key.
    fn with_settings(&self, request: Request) -> Request {
        let mut request = request.timeout(self.settings.timeout());
        for (name, value) in &self.settings.headers {
            request = conceal_if_secret(request.header(name, value), name, value);
        }
        for (name, value) in self.base.query_pairs() {
            request = conceal_if_secret(request, &name, &value);
        }
        if let Some(credential) = &self.credential {
            request = request.credential(credential.clone());
        }
        request
    }

    /// Sends the request, and again after a transient failure.
    pub(super) async fn exchange<R: Reader>(
        &self,
        request: &Request,
        progress: &mut Progress<'_>,
    ) -> Result<R::Reply, Failure> {
        let (retry, mut retried) = (Retry::new(self.settings.retries), 0);
        loop {
            let failure = match self.attempt::<R>(request, progress).await {
                Ok(reply) => return Ok(reply),
                // Text may have been passed on to people by now, and another attempt would repeat it.
                Err(failure) if progress.has_shown_text() => return Err(failure.after_text()),
                Err(failure) => failure,
            };
            let wait = retry.wait_after(&failure, retried).ok_or(failure)?;
            retried += 1;
            tracing::debug!(retry = retried, ?wait, "waiting to try again");
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt<R: Reader>(
        &self,
        request: &Request,
        progress: &mut Progress<'_>,
    ) -> Result<R::Reply, Failure> {
        let _permit = match &self.permits {
            Some(permits) => permits.acquire().await.ok(),
            None => None,
        };
        progress.restart();
        let settings = &self.settings;
        let mut attempt = Attempt { settings, reader: R::default(), secrets: Vec::new(), progress };
        let read = timeout(settings.timeout(), attempt.run(&self.client, request)).await;
        let read = read.unwrap_or_else(|_| Err(Failure::timeout(settings.timeout())));
        let reply = read.and_then(|()| attempt.reader.finish(attempt.progress));
        reply.map_err(|failure| failure.masked(&attempt.secrets.iter().collect()))
    }

    pub(super) fn error(&self, failure: Failure) -> ModelError {
        let origin = self.base.origin().ascii_serialization();
        failure.into_error(&format!("{} at {origin}", self.settings.model))
    }
}

struct Attempt<'a, 'p, R> {
    settings: &'a ModelSettings,
    reader: R,
    secrets: Vec<Secret>,
    progress: &'a mut Progress<'p>,
}

impl<R: Reader> Attempt<'_, '_, R> {
    async fn run(&mut self, client: &Client, request: &Request) -> Result<(), Failure> {
        let response = client.send(request).await?;
        self.secrets = response.secrets().to_vec();
        if !response.status().is_success() {
            return Err(response.into_error(ERROR_BODY_BYTES).await.into());
        }
        // Some servers stream without being asked, and some do not when they are.
        let is_stream = match response.media_type().as_deref() {
            Some("text/event-stream") => true,
            Some("application/json" | "text/html") => false,
            _ => self.progress.expects_stream,
        };
        let limit = self.settings.max_reply_bytes;
        if is_stream {
            let idle = self.settings.idle_timeout();
            return self.read_stream(response.events(limit, idle)).await;
        }
        self.reader.read_body(check_for_error(response.json(limit).await?)?, self.progress)
    }

    async fn read_stream(&mut self, mut events: Events) -> Result<(), Failure> {
        let limit = self.settings.max_reply_bytes;
        let mut received = 0;
        while let Some(event) = events.next().await.transpose()? {
            received += event.data.len();
            if received > limit {
                return Err(Failure::too_large(limit));
            }
            match (event.name.as_deref(), event.data.trim()) {
                (Some("error"), data) => return Err(Failure::reported(None, data)),
                (Some("ping"), _) | (_, "") => continue,
                (_, "[DONE]") => self.reader.read_done(),
                (_, data) => {
                    let event = serde_json::from_str(data).map_err(|error| {
                        let message = format!("an event of the stream is not JSON: {error}");
                        Failure::new(ModelErrorKind::BadReply, message)
                    })?;
                    self.reader.read_event(check_for_error(event)?, self.progress)?;
                    if !self.reader.is_complete() {
                        continue;
                    }
                }
            }
            let rest = async { while let Some(Ok(_)) = events.next().await {} };
            let _closed = timeout(WAIT_FOR_CLOSE, rest).await;
            break;
        }
        Ok(())
    }
}

fn conceal_if_secret(request: Request, name: &str, value: &str) -> Request {
    let name = name.to_ascii_lowercase();
    let is_secret = SECRET_WORDS.iter().any(|phrase| name.contains(phrase));
    // A server may echo a token without its `Bearer`.
    match value.split_whitespace().last() {
        Some(secret) if is_secret => request.conceal(secret.into()),
        _ => request,
    }
}

/// Fails if the body is an error. Some servers send one with status 200, alone or in a list.
fn check_for_error(body: Value) -> Result<Value, Failure> {
    let first = body.get(0).unwrap_or(&body);
    match &first["error"] {
        Value::Object(_) | Value::String(_) => Err(Failure::reported(None, &body.to_string())),
        _ if first["object"] == "error" || first["type"] == "error" => {
            Err(Failure::reported(None, &body.to_string()))
        }
        _ if body.is_object() => Ok(body),
        _ => Err(Failure::malformed("it is not a JSON object")),
    }
}

/// JSON merge patch (RFC 7386).
fn merge_patch(target: &mut Value, patch: &Map<String, Value>) {
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (field, value) in patch {
        match value {
            Value::Null => drop(target.as_object_mut().map(|fields| fields.remove(field))),
            Value::Object(patch) => merge_patch(&mut target[field], patch),
            value => target[field] = value.clone(),
        }
    }
}
