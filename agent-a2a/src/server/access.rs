//! Who is calling.

use agent_core::http::{Url, is_loopback};
use agent_core::{Caller, Faults, Identity, Secret, async_trait};
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::request::Parts;

use crate::store::sha256;

/// The application's own way to tell who sent a request, such as checking a JWT or reading what its middleware found.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Whom the run is for, or `None` to answer 401. Callers with the same identity share their tasks and memory.
    async fn authenticate(&self, request: &Parts) -> Option<Caller>;

    /// The header that holds the credential, for the card. The default, `None`, means a bearer token.
    fn api_key_header(&self) -> Option<&str> {
        None
    }
}

/// Who may call without a credential.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anonymous {
    Nobody,
    ThisMachine,
    Anybody,
}

pub(super) struct Access {
    /// Each token's digest and name. Comparing digests tells an observer of timing nothing about a token.
    tokens: Vec<(String, String)>,
    authenticator: Option<Box<dyn Authenticator>>,
    anonymous: Anonymous,
    tenant: Option<String>,
}

/// A caller that was let in.
pub(super) struct Principal {
    pub(super) caller: Caller,
    /// Strangers cannot be told apart, so knowing a task's or a conversation's id is their only proof.
    pub(super) is_stranger: bool,
}

impl Access {
    pub(super) fn new(
        callers: Vec<(String, Secret)>,
        authenticator: Option<Box<dyn Authenticator>>,
        anonymous: Anonymous,
        tenant: Option<String>,
        faults: &mut Faults,
    ) -> Self {
        let mut tokens: Vec<(String, String)> = Vec::new();
        for (name, token) in callers {
            let (token, field) = (token.expose().trim(), format!("callers.{name}"));
            let digest = sha256(token);
            if token.is_empty() {
                faults.add(field, "the token is empty");
            } else if let Some((_, other)) = tokens.iter().find(|(known, _)| *known == digest) {
                faults.add(field, format!("has the same token as `{other}`: give each its own"));
            }
            tokens.push((digest, name));
        }
        Self { tokens, authenticator, anonymous, tenant }
    }

    pub(super) async fn admit(&self, request: &Parts) -> Option<Principal> {
        let known = |caller| Some(Principal { caller, is_stranger: false });
        if let Some(name) = bearer(request).and_then(|token| self.name_of(token)) {
            return known(self.named(format!("a2a:{name}")));
        }
        if let Some(authenticator) = &self.authenticator
            && let Some(caller) = authenticator.authenticate(request).await
        {
            return known(caller);
        }
        let credential_header = self.api_key_header().unwrap_or(AUTHORIZATION.as_str());
        let was_refused = self.has_credentials()
            && (bearer(request).is_some() || request.headers.contains_key(credential_header));
        match self.anonymous {
            // A web page can point its own name at 127.0.0.1, but it cannot choose the `Host` header.
            Anonymous::ThisMachine if is_addressed_to_loopback(request) => {
                known(self.named("a2a".into()))
            }
            Anonymous::Anybody if !was_refused => {
                Some(Principal { caller: self.stranger(""), is_stranger: true })
            }
            _ => None,
        }
    }

    /// The user that a stranger's conversation runs as.
    pub(super) fn stranger(&self, context_id: &str) -> Caller {
        self.named(format!("a2a/{context_id}"))
    }

    /// Never the local identity, whose memory is the operator's.
    fn named(&self, user: String) -> Caller {
        Identity::new(self.tenant.as_ref().unwrap_or(&user).clone(), user).into()
    }

    fn name_of(&self, token: &str) -> Option<&str> {
        let digest = sha256(token);
        self.tokens.iter().find(|(known, _)| *known == digest).map(|(_, name)| name.as_str())
    }

    pub(super) fn api_key_header(&self) -> Option<&str> {
        self.authenticator.as_ref()?.api_key_header()
    }

    fn has_credentials(&self) -> bool {
        !self.tokens.is_empty() || self.authenticator.is_some()
    }

    pub(super) fn is_optional(&self) -> bool {
        self.anonymous != Anonymous::Nobody
    }

    pub(super) fn takes_bearer(&self) -> bool {
        !self.tokens.is_empty() || self.authenticator.is_some() && self.api_key_header().is_none()
    }
}

fn bearer(request: &Parts) -> Option<&str> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// The host and port that the caller asked for.
pub(super) fn authority(request: &Parts) -> Option<&str> {
    let header = || request.headers.get(HOST)?.to_str().ok();
    request.uri.authority().map(|authority| authority.as_str()).or_else(header)
}

fn is_addressed_to_loopback(request: &Parts) -> bool {
    authority(request)
        .and_then(|host| Url::parse(&format!("http://{host}")).ok())
        .is_some_and(|url| is_loopback(&url))
}
