//! The ways in which a request proves who sends it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use url::Url;

use super::oauth::{CachedToken, TokenSource};
use super::request::{header_value, parse_header};
use super::{Client, OAuth2};
use crate::{BoxError, Secret};

const QUERY_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Supplies credentials that the application obtains itself, such as a cloud's short-lived tokens.
#[async_trait]
pub trait CredentialProvider: Send + Sync {
    /// Returns the credential for one request to `url`. It is called for every request, so cache anything costly.
    async fn credential(&self, url: &Url) -> Result<Credential, BoxError>;
}

/// A token, password or key, with the place where it goes. Clones share a cached OAuth2 token.
///
/// White space around a token or key, such as the line break that ends a file, is not sent.
#[derive(Clone)]
pub struct Credential(Scheme);

#[derive(Clone)]
enum Scheme {
    Fixed(Arc<Fixed>),
    OAuth2(Arc<TokenSource>),
    Provider(Arc<dyn CredentialProvider>),
}

/// A credential whose value is known. It is encoded once, however often it is sent.
pub(super) struct Fixed {
    /// The scheme's name, for `Debug`.
    label: Cow<'static, str>,
    /// Where it goes, or why it cannot be sent.
    pub(super) placement: Result<Placement, String>,
    /// What to mask if the server echoes it.
    pub(super) secrets: Vec<Secret>,
}

pub(super) enum Placement {
    Header(HeaderName, HeaderValue),
    /// A parameter's name and value, both percent-encoded.
    Query(String, String),
    /// `NAME=VALUE`.
    Cookie(String),
}

impl Credential {
    /// Sends `Authorization: Bearer TOKEN`.
    pub fn bearer(token: impl Into<Secret>) -> Self {
        let token = trimmed(token);
        Self::fixed("bearer", authorization("Bearer ", &token), vec![token])
    }

    /// Uses HTTP basic authentication. If the password is empty, the user name is treated as the secret.
    pub fn basic(user: &str, password: impl Into<Secret>) -> Self {
        let password = password.into();
        let encoded = STANDARD.encode(format!("{user}:{}", password.expose())).into();
        let plain = if password.expose().is_empty() { user.into() } else { password };
        Self::fixed("basic", authorization("Basic ", &encoded), vec![plain, encoded])
    }

    /// Sends an API key in the named header.
    pub fn header(name: impl Into<String>, key: impl Into<Secret>) -> Self {
        let (name, key) = (name.into(), trimmed(key));
        let placement =
            parse_header(&name, key.expose()).map(|(name, value)| Placement::Header(name, value));
        Self::fixed(format!("header {name}"), placement, vec![key])
    }

    /// Sends an API key in the named query parameter.
    pub fn query(name: impl Into<String>, key: impl Into<Secret>) -> Self {
        let (name, key) = (name.into(), trimmed(key));
        let encode = |text| utf8_percent_encode(text, QUERY_ESCAPED).to_string();
        let placement = Placement::Query(encode(&name), encode(key.expose()));
        Self::fixed(format!("query {name}"), Ok(placement), vec![key])
    }

    /// Sends an API key in the named cookie.
    pub fn cookie(name: impl Into<String>, key: impl Into<Secret>) -> Self {
        let (name, key) = (name.into(), trimmed(key));
        let placement = match name.contains([';', '=']) || key.expose().contains(';') {
            true => Err(format!("cookie {name:?} would be read as two cookies")),
            false => Ok(Placement::Cookie(format!("{name}={}", key.expose()))),
        };
        Self::fixed(format!("cookie {name}"), placement, vec![key])
    }

    /// Sends a bearer token from an OAuth2 client-credentials grant. The token is kept until shortly before it expires.
    pub fn oauth2(grant: OAuth2) -> Self {
        Self(Scheme::OAuth2(Arc::new(TokenSource::new(grant))))
    }

    /// Sends whatever the application's provider returns for each request.
    pub fn provider(provider: impl CredentialProvider + 'static) -> Self {
        Self(Scheme::Provider(Arc::new(provider)))
    }

    fn fixed(
        label: impl Into<Cow<'static, str>>,
        placement: Result<Placement, String>,
        secrets: Vec<Secret>,
    ) -> Self {
        Self(Scheme::Fixed(Arc::new(Fixed { label: label.into(), placement, secrets })))
    }

    pub(super) fn as_fixed(&self) -> Option<&Fixed> {
        if let Scheme::Fixed(fixed) = &self.0 { Some(fixed) } else { None }
    }

    /// Replaces this credential with its value for one request. Returns its token if that came from a cache.
    pub(super) async fn resolve(
        &mut self,
        client: &Client,
        url: &Url,
    ) -> Result<Option<CachedToken>, BoxError> {
        loop {
            match &self.0 {
                Scheme::Fixed(_) => return Ok(None),
                Scheme::Provider(provider) => *self = provider.credential(url).await?,
                Scheme::OAuth2(source) => {
                    let (token, cached) = source.token(client).await?;
                    let token = trimmed(token);
                    let secrets = vec![source.client_secret().clone(), token.clone()];
                    *self = Self::fixed("bearer", authorization("Bearer ", &token), secrets);
                    return Ok(cached);
                }
            }
        }
    }
}

fn trimmed(secret: impl Into<Secret>) -> Secret {
    let secret = secret.into();
    let text = secret.expose().trim();
    if text.len() < secret.expose().len() { text.into() } else { secret }
}

fn authorization(scheme: &str, secret: &Secret) -> Result<Placement, String> {
    let value = header_value("authorization", &[scheme, secret.expose()].concat())?;
    Ok(Placement::Header(AUTHORIZATION, value))
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match &self.0 {
            Scheme::Fixed(fixed) => &fixed.label,
            Scheme::OAuth2(_) => "oauth2",
            Scheme::Provider(_) => "provider",
        };
        write!(f, "Credential({label})")
    }
}
