//! Who is calling.

use std::sync::Arc;

use agent_core::hash::sha256;
use agent_core::http::{Url, is_loopback};
use agent_core::tasks::TaskOwner;
use agent_core::{Caller, Faults, Identity, Secret, async_trait};
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::request::Parts;

use super::job::Repeats;
use crate::protocol::Message;

/// A shorter id, such as `1` or `default`, is one that two visitors may both choose.
pub(super) const MIN_UNIQUE_ID_BYTES: usize = 16;
const END_USER: &str = "x-end-user";
const MAX_END_USER_BYTES: usize = 256;
/// What the name of every user that the server makes starts with.
const PREFIX: &str = "a2a";

type Digest = [u8; 32];

/// The application's own way to tell who sent a request, such as checking a JWT or reading what its middleware found.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Returns who is calling, or `None` to answer 401. Callers with the same identity share their tasks.
    ///
    /// An identity with a user stands for one person, whose conversations share a memory. For a service with many
    /// users, give only a tenant. Each `X-End-User` is then a user, and so is each conversation without that header.
    async fn authenticate(&self, request: &Parts) -> Option<Caller>;

    /// The header that holds the credential, for the card. The default, `None`, means a bearer token.
    fn api_key_header(&self) -> Option<&str> {
        None
    }
}

/// Who may call without a credential.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AnonymousAccess {
    Nobody,
    ThisMachine,
    Anybody,
}

pub(super) struct Access {
    tokens: Vec<Token>,
    authenticator: Option<Box<dyn Authenticator>>,
    anonymous: AnonymousAccess,
    tenant: Option<String>,
}

/// A caller that is known by its token.
struct Token {
    /// Comparing digests tells an observer of timing nothing about a token.
    digest: Digest,
    name: String,
    identity: Identity,
    /// What the names of its users start with.
    prefix: Arc<str>,
}

/// An admitted caller.
pub(super) struct Principal {
    caller: Caller,
    end_user: Option<Arc<str>>,
    users: Users,
    has_credential: bool,
}

/// How a caller's runs get their user.
enum Users {
    /// The application has named the person.
    Given,
    /// Each end user is a user under this prefix, and so is each conversation without one.
    Under(Arc<str>),
    /// Each conversation is a user, and also a tenant unless the server has one.
    Anonymous { tenant: Option<String> },
}

pub(super) enum Refusal {
    Unauthorized,
    EndUser(&'static str),
}

impl Principal {
    /// The owner of the tasks that it gives to this agent. Without an end user, it covers all of the caller's tasks.
    pub(super) fn owner(&self, agent: &Arc<str>) -> TaskOwner {
        let identity = self.caller.identity();
        let caller =
            serde_json::to_string(&(identity.tenant(), identity.user())).unwrap_or_default();
        TaskOwner {
            agent: Arc::clone(agent),
            caller: caller.into(),
            end_user: self.end_user.clone(),
        }
    }

    /// Anonymous callers cannot be told apart, so knowing a task's or a conversation's id is their only proof.
    pub(super) fn is_anonymous(&self) -> bool {
        matches!(self.users, Users::Anonymous { .. })
    }

    /// How this message is compared with an earlier one that has its id.
    pub(super) fn repeats(&self, message: &Message) -> Repeats {
        let is_one_person = self.end_user.is_some() || matches!(self.users, Users::Given);
        let is_in_context = message.task_id.is_some() || message.context_id.is_some();
        match (self.has_credential, is_one_person || is_in_context) {
            (true, true) => Repeats::SameSpeaker,
            (true, false) if message.message_id.len() >= MIN_UNIQUE_ID_BYTES => Repeats::AnySpeaker,
            _ => Repeats::Ignored,
        }
    }

    /// The run's caller for this end user and conversation. No prefix has `@` or `/`, so no two names collide.
    pub(super) fn into_caller(self, end_user: Option<&str>, context_id: &str) -> Caller {
        match (self.users, end_user) {
            (Users::Given, _) => self.caller,
            (Users::Under(prefix), Some(user)) => self.caller.user([&*prefix, "@", user].concat()),
            (Users::Under(prefix), None) => self.caller.user([&*prefix, "/", context_id].concat()),
            (Users::Anonymous { tenant }, _) => {
                let user = format!("{PREFIX}/{context_id}");
                Caller::new(tenant.unwrap_or_else(|| user.clone()), user)
            }
        }
    }
}

impl Access {
    pub(super) fn new(
        callers: Vec<(String, Secret)>,
        authenticator: Option<Box<dyn Authenticator>>,
        anonymous: AnonymousAccess,
        tenant: Option<String>,
        faults: &mut Faults,
    ) -> Self {
        let mut tokens: Vec<Token> = Vec::new();
        for (name, token) in callers {
            let (token, field) = (token.expose().trim(), format!("callers.{name}"));
            let digest = sha256(token);
            if token.is_empty() {
                faults.add(field, "the token is empty");
            } else if let Some(Token { name: other, .. }) =
                tokens.iter().find(|it| it.digest == digest)
            {
                faults.add(field, format!("has the same token as `{other}`: give each its own"));
            }
            let escaped = name.replace('%', "%25").replace('/', "%2F").replace('@', "%40");
            let identity = own_identity(tenant.as_deref(), &format!("{PREFIX}:{name}"));
            tokens.push(Token {
                digest,
                name,
                identity,
                prefix: format!("{PREFIX}:{escaped}").into(),
            });
        }
        Self { tokens, authenticator, anonymous, tenant }
    }

    pub(super) async fn admit(&self, request: &Parts) -> Result<Principal, Refusal> {
        let named = self.identify(request).await;
        let has_credential = named.is_some();
        let (caller, users) =
            named.or_else(|| self.unnamed(request)).ok_or(Refusal::Unauthorized)?;
        let end_user = match (end_user(request)?, &users) {
            (Some(_), Users::Anonymous { .. }) => {
                let fault =
                    "Without a credential, anybody could name any user: leave out `X-End-User`.";
                return Err(Refusal::EndUser(fault));
            }
            (Some(named), Users::Given) if caller.identity().user() != Some(named) => {
                let fault = "This credential is one user's own: leave out `X-End-User`.";
                return Err(Refusal::EndUser(fault));
            }
            (_, Users::Given) => None,
            (named, _) => named.map(Arc::from),
        };
        Ok(Principal { caller, end_user, users, has_credential })
    }

    async fn identify(&self, request: &Parts) -> Option<(Caller, Users)> {
        if let Some(token) = bearer(request).and_then(|token| self.find(token)) {
            return Some((token.identity.clone().into(), Users::Under(Arc::clone(&token.prefix))));
        }
        let caller = self.authenticator.as_ref()?.authenticate(request).await?;
        let is_person = caller.identity().user().is_some();
        // Anonymous callers may be of the same tenant and choose their context ids, so the prefix differs from theirs.
        let users =
            if is_person { Users::Given } else { Users::Under(format!("{PREFIX}-tenant").into()) };
        Some((caller, users))
    }

    fn unnamed(&self, request: &Parts) -> Option<(Caller, Users)> {
        let credential_header = self.api_key_header().unwrap_or(AUTHORIZATION.as_str());
        let was_refused = self.has_credentials()
            && (bearer(request).is_some() || request.headers.contains_key(credential_header));
        let caller = |user: &str| own_identity(self.tenant.as_deref(), user).into();
        match self.anonymous {
            // A web page can point its own name at 127.0.0.1, but it cannot choose the `Host` header.
            AnonymousAccess::ThisMachine if is_addressed_to_loopback(request) => {
                Some((caller(PREFIX), Users::Under(PREFIX.into())))
            }
            AnonymousAccess::Anybody if !was_refused => Some((
                caller(&format!("{PREFIX}/")),
                Users::Anonymous { tenant: self.tenant.clone() },
            )),
            _ => None,
        }
    }

    fn find(&self, token: &str) -> Option<&Token> {
        let digest = sha256(token);
        self.tokens.iter().find(|known| known.digest == digest)
    }

    pub(super) fn api_key_header(&self) -> Option<&str> {
        self.authenticator.as_ref()?.api_key_header()
    }

    fn has_credentials(&self) -> bool {
        !self.tokens.is_empty() || self.authenticator.is_some()
    }

    pub(super) fn is_optional(&self) -> bool {
        self.anonymous != AnonymousAccess::Nobody
    }

    pub(super) fn takes_bearer(&self) -> bool {
        !self.tokens.is_empty() || self.authenticator.is_some() && self.api_key_header().is_none()
    }
}

/// The identity of a caller itself. It is never the local one, whose memory is the operator's.
fn own_identity(tenant: Option<&str>, user: &str) -> Identity {
    Identity::new(tenant.unwrap_or(user), user)
}

/// An empty or repeated header is a fault in the caller, which must not merge its users.
fn end_user(request: &Parts) -> Result<Option<&str>, Refusal> {
    let mut values = request.headers.get_all(END_USER).iter();
    let Some(value) = values.next() else { return Ok(None) };
    let name = str::from_utf8(value.as_bytes())
        .ok()
        .filter(|name| (1..=MAX_END_USER_BYTES).contains(&name.len()));
    match (name, values.next()) {
        (Some(name), None) => Ok(Some(name)),
        _ => Err(Refusal::EndUser("Send `X-End-User` once, with 1 to 256 bytes of UTF-8.")),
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
