//! The ways in which a request proves who sends it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::BoxFuture;
use reqwest::header::COOKIE;
use url::Url;

use super::oauth::{CachedToken, TokenSource};
use super::{Client, ErrorKind, OAuth2, Request};
use crate::{BoxError, Secret};

/// Supplies credentials that the host obtains itself, such as a cloud's short-lived tokens.
#[async_trait]
pub trait CredentialProvider: Send + Sync {
    /// The credential for one request to `url`. It is asked every time, so cache what is costly.
    async fn credential(&self, url: &Url) -> Result<Credential, BoxError>;
}

/// A token, password or key, with the place where it goes. Clones share a cached OAuth2 token.
///
/// White space around a token or key, such as the line break that ends a file, is not sent.
#[derive(Clone)]
pub struct Credential(Scheme);

#[derive(Clone)]
enum Scheme {
    Bearer(Secret),
    Basic { encoded: Secret, plain: Secret },
    Header(String, Secret),
    Query(String, Secret),
    Cookie(String, Secret),
    OAuth2(Arc<TokenSource>),
    Provider(Arc<dyn CredentialProvider>),
}

impl Credential {
    /// `Authorization: Bearer TOKEN`.
    pub fn bearer(token: impl Into<Secret>) -> Self {
        Self(Scheme::Bearer(trimmed(token)))
    }

    /// HTTP basic authentication. With an empty password, the user name is taken to be a key.
    pub fn basic(user: &str, password: impl Into<Secret>) -> Self {
        let password = password.into();
        let encoded = STANDARD.encode(format!("{user}:{}", password.expose()));
        let plain = match password.expose() {
            "" => user.into(),
            _ => password,
        };
        let encoded = encoded.into();
        Self(Scheme::Basic { encoded, plain })
    }

    /// An API key in the named header.
    pub fn header(name: impl Into<String>, key: impl Into<Secret>) -> Self {
        Self(Scheme::Header(name.into(), trimmed(key)))
    }

    /// An API key in the named query parameter.
    pub fn query(name: impl Into<String>, key: impl Into<Secret>) -> Self {
        Self(Scheme::Query(name.into(), trimmed(key)))
    }

    /// An API key in the named cookie.
    pub fn cookie(name: impl Into<String>, key: impl Into<Secret>) -> Self {
        Self(Scheme::Cookie(name.into(), trimmed(key)))
    }

    /// A bearer token from an OAuth2 client-credentials grant, kept until shortly before it expires.
    pub fn oauth2(grant: OAuth2) -> Self {
        Self(Scheme::OAuth2(Arc::new(TokenSource::new(grant))))
    }

    /// Whatever the host's provider returns for each request.
    pub fn provider(provider: impl CredentialProvider + 'static) -> Self {
        Self(Scheme::Provider(Arc::new(provider)))
    }

    /// Puts the credential into the request, and returns its token if that came from a cache.
    pub(super) fn apply<'a>(
        &'a self,
        client: &'a Client,
        request: &'a mut Request,
    ) -> BoxFuture<'a, Result<Option<CachedToken>, ErrorKind>> {
        Box::pin(async move {
            match &self.0 {
                Scheme::OAuth2(source) => {
                    let token = source.token(client).await;
                    let (token, cached) = token.map_err(ErrorKind::Credential)?;
                    request.secrets.push(source.client_secret().clone());
                    Self::bearer(token).place(request)?;
                    Ok(cached)
                }
                Scheme::Provider(provider) => {
                    let provided = provider.credential(&request.url).await;
                    let provided = provided.map_err(ErrorKind::Credential)?;
                    provided.apply(client, request).await
                }
                _ => self.place(request).map(|()| None),
            }
        })
    }

    /// Places a credential whose value is at hand.
    pub(super) fn place(&self, request: &mut Request) -> Result<(), ErrorKind> {
        let mut authorize = |scheme: &str, secret: &Secret| {
            request.set_header("authorization", &format!("{scheme} {}", secret.expose()))
        };
        let (placed, secret) = match &self.0 {
            Scheme::Bearer(token) => (authorize("Bearer", token), token),
            Scheme::Basic { encoded, plain } => {
                let placed = authorize("Basic", encoded);
                request.secrets.push(plain.clone());
                (placed, encoded)
            }
            Scheme::Header(name, key) => (request.set_header(name, key.expose()), key),
            Scheme::Cookie(name, key) => (add_cookie(request, name, key.expose()), key),
            Scheme::Query(name, key) => {
                request.query_keys.push((name.clone(), key.clone()));
                (Ok(()), key)
            }
            Scheme::OAuth2(_) | Scheme::Provider(_) => return Ok(()),
        };
        request.secrets.push(secret.clone());
        placed.map_err(ErrorKind::InvalidRequest)
    }
}

fn trimmed(secret: impl Into<Secret>) -> Secret {
    secret.into().expose().trim().into()
}

fn add_cookie(request: &mut Request, name: &str, value: &str) -> Result<(), String> {
    if name.contains([';', '=']) || value.contains(';') {
        return Err(format!("cookie {name:?} would be read as two cookies"));
    }
    let earlier = request.headers.get(COOKIE).map(|cookies| {
        let cookies = String::from_utf8_lossy(cookies.as_bytes());
        format!("{cookies}; ")
    });
    let earlier = earlier.unwrap_or_default();
    request.set_header("cookie", &format!("{earlier}{name}={value}"))
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Scheme::Bearer(_) => f.write_str("Credential(bearer)"),
            Scheme::Basic { .. } => f.write_str("Credential(basic)"),
            Scheme::Header(name, _) => write!(f, "Credential(header {name})"),
            Scheme::Query(name, _) => write!(f, "Credential(query {name})"),
            Scheme::Cookie(name, _) => write!(f, "Credential(cookie {name})"),
            Scheme::OAuth2(_) => f.write_str("Credential(oauth2)"),
            Scheme::Provider(_) => f.write_str("Credential(provider)"),
        }
    }
}
