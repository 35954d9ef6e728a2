//! Matching what the caller has to what the card asks for.

use std::sync::Arc;
use std::time::Duration;

use agent_core::Secret;
use agent_core::env::EnvVar;
use agent_core::http::{Credential, Url};

use super::Client;
use super::oauth::{Grant, TokenOptions};
use crate::address;
use crate::card::{Card, KeyLocation, Requirement, SecurityScheme};

/// Looks up an environment variable.
pub(crate) type Environment = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// A secret, or where to find it once it is needed.
#[derive(Clone, Debug)]
pub(crate) enum SecretSource {
    Given(Secret),
    Variable(EnvVar),
}

/// A credential as the user gave it.
#[derive(Clone, Debug)]
pub(crate) enum Auth {
    /// Sent wherever its scheme says.
    Any(SecretSource),
    Bearer(SecretSource),
    Api(SecretSource),
    Header(String, SecretSource),
    Basic(SecretSource, SecretSource),
    Client(SecretSource, SecretSource, TokenOptions),
    /// Built by the application, which is responsible for its matching the card.
    Placed(Credential),
}

/// A credential for the named scheme, or else for any scheme that it fits.
#[derive(Clone, Debug)]
pub(crate) struct SchemeAuth {
    pub(crate) scheme: Option<String>,
    pub(crate) auth: Auth,
}

pub(super) struct Matcher<'a> {
    pub(super) card: &'a Card,
    pub(super) interface: &'a Url,
    pub(super) configured: &'a [SchemeAuth],
    pub(super) client: &'a Client,
}

impl Matcher<'_> {
    /// The credentials to send. `served` has the card's unsigned requirements too, since the SDKs sign none
    /// without scopes. An unsigned one never waives a signed one: it can only stop a call that has no credential.
    pub(super) fn credentials(&self, served: &[Requirement]) -> Result<Vec<Credential>, String> {
        let requirements =
            if self.configured.is_empty() && self.card.security_requirements.is_empty() {
                served
            } else {
                &self.card.security_requirements
            };
        let mut unmet = Vec::new();
        for requirement in requirements.iter().filter(|requirement| !requirement.is_empty()) {
            let each = requirement.iter().map(|(scheme, scopes)| self.satisfy(scheme, scopes));
            match each.collect::<Result<Vec<_>, _>>() {
                Ok(met) => return Ok(met.into_iter().flatten().chain(self.placed()).collect()),
                Err(reason) => unmet.push(reason),
            }
        }
        if !unmet.is_empty() && !requirements.iter().any(Requirement::is_empty) {
            return Err(unmet.join("; or "));
        }
        self.configured.iter().map(|given| self.unrequested(given)).collect()
    }

    fn placed(&self) -> impl Iterator<Item = Credential> {
        self.configured.iter().filter_map(|given| match &given.auth {
            Auth::Placed(credential) => Some(credential.clone()),
            _ => None,
        })
    }

    /// The credential for one scheme, or none if it is left to the host's own.
    fn satisfy(&self, name: &str, scopes: &[String]) -> Result<Option<Credential>, String> {
        let scheme = self.card.security_schemes.get(name);
        let named = self.configured.iter().find(|given| given.scheme.as_deref() == Some(name));
        let mut unnamed = self.configured.iter().filter(|given| given.scheme.is_none());
        match named.or_else(|| unnamed.find(|given| scheme.is_some_and(|it| given.auth.fits(it)))) {
            Some(given) => self.place(&given.auth, name, scopes).map(Some),
            None if self.placed().next().is_some() => Ok(None),
            None => {
                let wanted = scheme.map_or("a credential".into(), SecurityScheme::to_string);
                Err(format!(
                    "the scheme `{name}` needs {wanted}: add `{name}: VARIABLE_NAME` under `credentials`"
                ))
            }
        }
    }

    /// Places a credential that no requirement asked for: many cards leave theirs out.
    fn unrequested(&self, given: &SchemeAuth) -> Result<Credential, String> {
        let fitting = self.card.security_schemes.iter().find(|(_, scheme)| given.auth.fits(scheme));
        let name = given.scheme.as_ref().or(fitting.map(|(name, _)| name));
        self.place(&given.auth, name.map_or("", String::as_str), &[])
    }

    fn place(&self, auth: &Auth, name: &str, scopes: &[String]) -> Result<Credential, String> {
        let read = |source: &SecretSource| source.read(name, &self.client.environment);
        if let Some(credential) = auth.explicit(read)? {
            return Ok(credential);
        }
        let grant = |id: &SecretSource, secret: &SecretSource, options: &TokenOptions| {
            let scopes =
                if options.scopes.is_empty() { scopes } else { &options.scopes[..] }.to_vec();
            let options = TokenOptions { scopes, ..options.clone() };
            Ok::<_, String>(Grant { client_id: read(id)?, client_secret: read(secret)?, options })
        };
        let resolve = |what: &str, url: &str| {
            address::resolve(url, self.interface)
                .map_err(|fault| format!("the {what} URL of the scheme `{name}` {fault}"))
        };
        Ok(match (auth, self.card.security_schemes.get(name)) {
            (Auth::Any(token), Some(scheme)) if takes_token(scheme) => {
                Credential::bearer(read(token)?)
            }
            (Auth::Any(pair), Some(SecurityScheme::Basic)) => {
                let pair = read(pair)?;
                let split = pair.expose().split_once(':');
                let (user, password) = split.ok_or_else(|| {
                    format!("the scheme `{name}` needs a value of the form user:password")
                })?;
                Credential::basic(user, password)
            }
            (Auth::Any(key) | Auth::Api(key), Some(SecurityScheme::ApiKey { location, name })) => {
                match location {
                    KeyLocation::Header => Credential::header(name, read(key)?),
                    KeyLocation::Query => Credential::query(name, read(key)?),
                    KeyLocation::Cookie => Credential::cookie(name, read(key)?),
                }
            }
            (
                Auth::Client(id, secret, options),
                Some(SecurityScheme::OAuth2 { token_url: Some(url) }),
            ) => grant(id, secret, options)?.at(resolve("token", url)?, false),
            (Auth::Client(id, secret, options), Some(SecurityScheme::OpenIdConnect { url })) => {
                let timeout = Duration::from_secs_f64(self.client.settings.request_timeout_secs);
                let (grant, http) = (grant(id, secret, options)?, self.client.http.clone());
                grant.discovered(resolve("OpenID", url)?, http, timeout)
            }
            (_, Some(scheme)) => {
                return Err(format!(
                    "the scheme `{name}` needs {scheme}, which is not what was given"
                ));
            }
            (_, None) => return Err(self.undeclared(name)),
        })
    }

    fn undeclared(&self, name: &str) -> String {
        let card =
            if self.card.signed_by.is_some() { "the signed part of the card" } else { "the card" };
        let wanted = if name.is_empty() {
            "for this kind of credential".into()
        } else {
            format!("`{name}`")
        };
        let declared: Vec<_> = self.card.security_schemes.keys().collect();
        format!(
            "{card} has no scheme {wanted} (it has {declared:?}); name one of those, or say where the credential goes \
             with `{{ bearer_env: NAME }}` or `{{ header: X-API-Key, key_env: NAME }}`"
        )
    }
}

/// The credentials that say where they go, and so can be sent without a card.
pub(super) fn explicit(
    configured: &[SchemeAuth],
    environment: &Environment,
) -> Result<Vec<Credential>, String> {
    let place = |given: &SchemeAuth| {
        let name = given.scheme.as_deref().unwrap_or_default();
        given.auth.explicit(|source| source.read(name, environment)).transpose()
    };
    configured.iter().filter_map(place).collect()
}

impl SecretSource {
    fn read(&self, scheme: &str, environment: &Environment) -> Result<Secret, String> {
        match self {
            Self::Given(secret) => Ok(secret.clone()),
            Self::Variable(variable) => variable
                .read_with(&**environment)
                .map_err(|error| format!("for the scheme `{scheme}`, {error}")),
        }
    }
}

impl Auth {
    fn explicit(
        &self,
        read: impl Fn(&SecretSource) -> Result<Secret, String>,
    ) -> Result<Option<Credential>, String> {
        Ok(Some(match self {
            Self::Placed(credential) => credential.clone(),
            Self::Header(header, key) => Credential::header(header, read(key)?),
            Self::Basic(user, password) => Credential::basic(read(user)?.expose(), read(password)?),
            Self::Bearer(token) => Credential::bearer(read(token)?),
            Self::Any(_) | Self::Api(_) | Self::Client(..) => return Ok(None),
        }))
    }

    fn fits(&self, scheme: &SecurityScheme) -> bool {
        match (self, scheme) {
            (Self::Bearer(_), _) => takes_token(scheme),
            (Self::Api(_), SecurityScheme::ApiKey { .. })
            | (Self::Basic(..), SecurityScheme::Basic)
            | (Self::Client(..), SecurityScheme::OAuth2 { token_url: Some(_) })
            | (Self::Client(..), SecurityScheme::OpenIdConnect { .. }) => true,
            _ => false,
        }
    }
}

fn takes_token(scheme: &SecurityScheme) -> bool {
    use SecurityScheme::{Bearer, OAuth2, OpenIdConnect};
    matches!(scheme, Bearer | OAuth2 { .. } | OpenIdConnect { .. })
}
