//! The OAuth2 client-credentials grant (RFC 6749, section 4.4).

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::response::Deadline;
use super::{Client, Credential, Request};
use crate::{BoxError, Secret};

const MAX_REPLY_BYTES: usize = 256 * 1024;
const UNSTATED_LIFETIME: Duration = Duration::from_secs(300);
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// Where and how to get an access token. Pass it to [`Credential::oauth2`].
#[derive(Clone)]
#[must_use]
pub struct OAuth2 {
    token_url: Url,
    client_id: String,
    client_secret: Secret,
    scopes: Vec<String>,
    parameters: Vec<(String, String)>,
    secret_in_body: bool,
}

impl OAuth2 {
    /// Starts a grant that authenticates with HTTP basic, which every conforming server accepts.
    pub fn new(
        token_url: Url,
        client_id: impl Into<String>,
        client_secret: impl Into<Secret>,
    ) -> Self {
        Self {
            token_url,
            client_id: client_id.into(),
            client_secret: client_secret.into(),
            scopes: Vec::new(),
            parameters: Vec::new(),
            secret_in_body: false,
        }
    }

    /// Adds scopes to ask for.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Adds a form field to the token request, such as `audience`.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }

    /// Sends the id and secret as form fields, for servers that want them there.
    pub fn secret_in_body(mut self) -> Self {
        self.secret_in_body = true;
        self
    }

    fn request(&self) -> Request {
        let secret = self.client_secret.expose();
        let scope = self.scopes.join(" ");
        let mut fields = vec![("grant_type", "client_credentials")];
        fields.extend((!scope.is_empty()).then_some(("scope", &*scope)));
        fields.extend(self.parameters.iter().map(|(k, v)| (&**k, &**v)));

        let mut request = Request::post(self.token_url.clone())
            .header("accept", "application/json")
            .conceal(self.client_secret.clone())
            .no_redirects();
        if self.secret_in_body {
            fields.extend([("client_id", &*self.client_id), ("client_secret", secret)]);
        } else {
            let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
            let (id, secret): (String, String) = (encode(&self.client_id), encode(secret));
            request = request.credential(Credential::basic(&id, secret));
        }
        request.form(fields)
    }

    async fn fetch(&self, client: &Client) -> Result<Token, BoxError> {
        let request = self.request();
        let (fetched, deadline) = (Instant::now(), Deadline::after(request.timeout));
        let response = client.follow(&request, deadline).await?;
        let response = response.error_for_status().await?;
        let reply: Value = response.json(MAX_REPLY_BYTES).await?;

        let value = reply["access_token"].as_str().filter(|t| !t.is_empty());
        let value = value.ok_or("the token endpoint's reply has no `access_token`")?;
        // RFC 6749, 7.1: a token of a type that the client does not know must not be used.
        let kind = reply["token_type"].as_str().unwrap_or_default();
        if !kind.is_empty() && !kind.eq_ignore_ascii_case("bearer") {
            let fault = format!("the token is of type {:?}", &kind[..kind.floor_char_boundary(32)]);
            return Err(format!("{fault}, and only bearer tokens can be used").into());
        }
        let seconds = match &reply["expires_in"] {
            Value::String(seconds) => seconds.parse().ok(),
            seconds => seconds.as_f64(),
        };
        let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let lifetime = lifetime.unwrap_or(UNSTATED_LIFETIME);
        Ok(Token {
            value: value.into(),
            fetched,
            usable_for: lifetime - RENEWAL_MARGIN.min(lifetime / 2),
        })
    }
}

impl fmt::Debug for OAuth2 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth2")
            .field("origin", &self.token_url.origin().ascii_serialization())
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

struct Token {
    value: Secret,
    fetched: Instant,
    usable_for: Duration,
}

pub(super) struct TokenSource {
    grant: OAuth2,
    /// Held while fetching, so that requests which start together share one token.
    current: Mutex<Option<Token>>,
}

impl TokenSource {
    pub(super) fn new(grant: OAuth2) -> Self {
        let current = Mutex::default();
        Self { grant, current }
    }

    pub(super) fn client_secret(&self) -> &Secret {
        &self.grant.client_secret
    }

    pub(super) async fn token(
        self: &Arc<Self>,
        client: &Client,
    ) -> Result<(Secret, Option<CachedToken>), BoxError> {
        let mut current = self.current.lock().await;
        if let Some(token) = &*current
            && token.fetched.elapsed() < token.usable_for
        {
            let (source, fetched) = (Arc::clone(self), token.fetched);
            return Ok((token.value.clone(), Some(CachedToken { source, fetched })));
        }
        let token = current.insert(self.grant.fetch(client).await?);
        Ok((token.value.clone(), None))
    }
}

/// A token that was fetched for an earlier request, and may have been revoked since.
pub(super) struct CachedToken {
    source: Arc<TokenSource>,
    fetched: Instant,
}

impl CachedToken {
    /// Forgets the token, unless another request has replaced it already.
    pub(super) async fn discard(self) {
        let mut current = self.source.current.lock().await;
        current.take_if(|token| token.fetched == self.fetched);
    }
}
