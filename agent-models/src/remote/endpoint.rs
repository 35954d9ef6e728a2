//! One exchange with a provider: sending, reading plain or streamed, and trying again.

use std::time::Duration;

use agent_core::http::{Client, Credential, Events, Request, Retry, Url};
use agent_core::{ModelError, ModelErrorKind, Secret, TextSink};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::failure::Failure;
use super::{ModelSettings, Provider, stable_hash};

const ERROR_BODY_BYTES: usize = 16 * 1024;
/// What the name of a header or query parameter holds when its value is a secret.
const SECRET_SIGNS: [&str; 6] = ["key", "token", "secret", "auth", "sig", "password"];
/// A connection is reused only if its body was read to the end, which follows the last event.
const WAIT_FOR_CLOSE: Duration = Duration::from_millis(50);

/// Builds up one reply, from a whole body or from events.
pub(super) trait Reader: Default + Send {
    type Reply;

    fn read_body(&mut self, body: Value) -> Result<(), Failure>;

    fn read_event(&mut self, _event: Value) -> Result<(), Failure> {
        Err(Failure::malformed("it is a stream, which was not asked for"))
    }

    /// The reply's text so far. It only grows.
    fn text(&self) -> &str {
        ""
    }

    fn finish(self) -> Result<Self::Reply, Failure>;
}

pub(super) struct Endpoint {
    pub(super) settings: ModelSettings,
    pub(super) base: Url,
    /// The key of this server's opaque data in a message. The path tells apart the providers
    /// behind a gateway, and is hashed because it may hold a secret. OpenAI-compatible gateways
    /// choose the provider by the model's name, so there the name counts too.
    pub(super) data_key: String,
    credential: Option<Credential>,
    client: Client,
    slots: Option<Semaphore>,
}

impl Endpoint {
    pub(super) fn new(
        settings: ModelSettings,
        base: Url,
        credential: Option<Credential>,
        client: Client,
    ) -> Self {
        let path = base.path().trim_end_matches('/');
        let hash = match settings.provider {
            Provider::OpenAi => stable_hash(&format!("{path} {}", settings.model)),
            Provider::Anthropic => stable_hash(path),
        };
        let data_key = format!("{:?}:{}:{hash:016x}", settings.provider, base.authority());
        let slots = settings.max_concurrent_requests;
        Self {
            data_key: data_key.to_lowercase(),
            slots: slots.map(|n| Semaphore::new(Semaphore::MAX_PERMITS.min(n as usize))),
            settings,
            base,
            credential,
            client,
        }
    }

    /// The base URL with `route` added, unless the base already holds it or its `/v1`.
    pub(super) fn url(&self, route: &str) -> Url {
        let base = self.base.path().trim_end_matches('/');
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

    /// Adds the settings' headers, timeout and key.
    pub(super) fn prepare(&self, request: Request) -> Request {
        let mut request = request.timeout(self.settings.timeout());
        for (name, value) in &self.settings.headers {
            request = conceal_if_secret(request.header(name, value), name, value);
        }
        for (name, value) in self.base.query_pairs() {
            request = conceal_if_secret(request, &name, &value);
        }
        self.credential.iter().cloned().fold(request, Request::credential)
    }

    pub(super) async fn exchange<R: Reader>(
        &self,
        request: &Request,
        on_text: Option<TextSink<'_>>,
    ) -> Result<R::Reply, Failure> {
        let attempt = || async {
            let _slot = match &self.slots {
                Some(slots) => slots.acquire().await.ok(),
                None => None,
            };
            let mut attempt = Attempt {
                settings: &self.settings,
                reader: R::default(),
                secrets: Vec::new(),
                on_text,
                shown: 0,
            };
            let limit = self.settings.timeout();
            let read = timeout(limit, attempt.run(&self.client, request)).await;
            let read = read.unwrap_or_else(|_| Err(Failure::timeout(limit)));
            let reply = read.and_then(|()| attempt.reader.finish());
            // Text that was shown cannot be taken back, so another attempt would repeat it.
            reply.map_err(|failure| {
                failure.masked(&attempt.secrets.iter().collect()).final_if(attempt.shown > 0)
            })
        };
        Retry::new(self.settings.retries).run(attempt).await
    }

    pub(super) fn error(&self, failure: Failure) -> ModelError {
        let origin = self.base.origin().ascii_serialization();
        failure.into_error(&format!("{} at {origin}", self.settings.model))
    }
}

struct Attempt<'a, R> {
    settings: &'a ModelSettings,
    reader: R,
    secrets: Vec<Secret>,
    on_text: Option<TextSink<'a>>,
    /// How many bytes of the text `on_text` has had.
    shown: usize,
}

impl<R: Reader> Attempt<'_, R> {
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
            _ => self.on_text.is_some(),
        };
        let limit = self.settings.max_reply_bytes;
        if is_stream {
            let idle = self.settings.idle_timeout();
            return self.read_stream(response.events(limit, idle)).await;
        }
        self.reader.read_body(unless_error(response.json(limit).await?)?)?;
        self.show_new_text();
        Ok(())
    }

    async fn read_stream(&mut self, mut events: Events) -> Result<(), Failure> {
        let limit = self.settings.max_reply_bytes;
        let mut received = 0;
        while let Some(event) = events.next().await.transpose()? {
            received += event.data.len();
            if received > limit {
                return Err(Failure::too_large(limit));
            }
            let name = event.name.as_deref();
            if name == Some("message_stop") || event.data.trim() == "[DONE]" {
                let _closed = timeout(WAIT_FOR_CLOSE, events.next()).await;
                break;
            }
            match name {
                Some("error") => return Err(Failure::reported(None, &event.data)),
                Some("ping") => continue,
                _ if event.data.trim().is_empty() => continue,
                _ => {}
            }
            let event = serde_json::from_str(&event.data).map_err(|error| {
                let message = format!("an event of the stream is not JSON: {error}");
                Failure::new(ModelErrorKind::BadReply, message)
            })?;
            self.reader.read_event(unless_error(event)?)?;
            self.show_new_text();
        }
        Ok(())
    }

    fn show_new_text(&mut self) {
        let text = self.reader.text();
        if let Some(on_text) = self.on_text
            && text.len() > self.shown
        {
            on_text(&text[self.shown..]);
            self.shown = text.len();
        }
    }
}

fn conceal_if_secret(request: Request, name: &str, value: &str) -> Request {
    let name = name.to_ascii_lowercase();
    let is_secret = SECRET_SIGNS.iter().any(|sign| name.contains(sign));
    // A server may echo a token without its `Bearer`.
    match value.split_whitespace().last() {
        Some(secret) if is_secret => request.conceal(secret.into()),
        _ => request,
    }
}

/// Errors also come with status 200, alone or in a list.
fn unless_error(body: Value) -> Result<Value, Failure> {
    let first = body.get(0).unwrap_or(&body);
    match &first["error"] {
        Value::Object(_) | Value::String(_) => Err(Failure::reported(None, &body.to_string())),
        _ if first["object"] == "error" => Err(Failure::reported(None, &body.to_string())),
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
