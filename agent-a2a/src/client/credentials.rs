//! Matching what the caller has to what the card asks for.

use std::sync::Arc;
use std::time::Duration;

use agent_core::http::{Credential, Url};
use agent_core::{EnvVar, Secret};

use super::Client;
use super::oauth::{Grant, TokenOptions};
use crate::address;
use crate::card::{Card, KeyLocation, Requirement, SecurityScheme};

/// Looks up an environment variable.
pub(crate) type Environment = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// A secret, or where to find it once it is needed.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    Given(Secret),
    Variable(EnvVar),
}

#[derive(Clone, Debug)]
pub(crate) enum Key {
    /// Goes wherever its scheme says.
    Any(Source),
    Bearer(Source),
    Api(Source),
    Header(String, Source),
    Basic(Source, Source),
    Client(Source, Source, TokenOptions),
    /// Placed by the host, which answers for its fitting the card.
    Placed(Credential),
}

/// A key, for the scheme of that name or else for any that it fits.
#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub(crate) scheme: Option<String>,
    pub(crate) key: Key,
}

pub(super) struct Matcher<'a> {
    pub(super) card: &'a Card,
    pub(super) interface: &'a Url,
    pub(super) offers: &'a [Offer],
    pub(super) client: &'a Client,
}

impl Matcher<'_> {
    /// The credentials to send. `served` are the card's requirements, signed or not: the SDKs sign none without
    /// scopes. Unsigned ones can only stop a call that has no credential at all, and never waive a signed one.
    pub(super) fn credentials(&self, served: &[Requirement]) -> Result<Vec<Credential>, String> {
        let requirements = if self.offers.is_empty() && self.card.security_requirements.is_empty() {
            served
        } else {
            &self.card.security_requirements
        };
        let mut unmet = Vec::new();
        for requirement in requirements.iter().filter(|requirement| !requirement.is_empty()) {
            match requirement
                .iter()
                .map(|(scheme, scopes)| self.satisfy(scheme, scopes))
                .collect::<Result<Vec<_>, _>>()
            {
                Ok(credentials) => {
                    return Ok(credentials.into_iter().flatten().chain(self.placed()).collect());
                }
                Err(reason) => unmet.push(reason),
            }
        }
        if !unmet.is_empty() && !requirements.iter().any(Requirement::is_empty) {
            return Err(unmet.join("; or "));
        }
        self.offers.iter().map(|offer| self.volunteer(offer)).collect()
    }

    fn placed(&self) -> impl Iterator<Item = Credential> {
        self.offers.iter().filter_map(|offer| match &offer.key {
            Key::Placed(credential) => Some(credential.clone()),
            _ => None,
        })
    }

    /// The credential for one scheme, or none if it is left to the host's own.
    fn satisfy(&self, name: &str, scopes: &[String]) -> Result<Option<Credential>, String> {
        let scheme = self.card.security_schemes.get(name);
        let named = self.offers.iter().find(|offer| offer.scheme.as_deref() == Some(name));
        let fitting = || {
            self.offers
                .iter()
                .find(|offer| offer.scheme.is_none() && scheme.is_some_and(|s| offer.key.fits(s)))
        };
        match named.or_else(fitting) {
            Some(offer) => self.place(&offer.key, name, scopes).map(Some),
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
    fn volunteer(&self, offer: &Offer) -> Result<Credential, String> {
        let fitting = || {
            self.card
                .security_schemes
                .iter()
                .find(|(_, scheme)| offer.key.fits(scheme))
                .map(|(name, _)| name)
        };
        self.place(
            &offer.key,
            offer.scheme.as_ref().or_else(fitting).map_or("", String::as_str),
            &[],
        )
    }

    fn place(&self, key: &Key, name: &str, scopes: &[String]) -> Result<Credential, String> {
        let read = |source: &Source| source.read(name, &self.client.environment);
        if let Some(credential) = key.written_out(read)? {
            return Ok(credential);
        }
        let grant = |id: &Source, secret: &Source, options: &TokenOptions| {
            let scopes =
                if options.scopes.is_empty() { scopes } else { &options.scopes[..] }.to_vec();
            let options = TokenOptions { scopes, ..options.clone() };
            Ok::<_, String>(Grant { client_id: read(id)?, client_secret: read(secret)?, options })
        };
        let resolve = |what: &str, url: &str| {
            address::resolve(url, self.interface)
                .map_err(|fault| format!("the {what} URL of the scheme `{name}` {fault}"))
        };
        Ok(match (key, self.card.security_schemes.get(name)) {
            (
                Key::Any(token),
                Some(
                    SecurityScheme::Bearer
                    | SecurityScheme::OAuth2 { .. }
                    | SecurityScheme::OpenIdConnect { .. },
                ),
            ) => Credential::bearer(read(token)?),
            (Key::Any(pair), Some(SecurityScheme::Basic)) => {
                let pair = read(pair)?;
                let split = pair.expose().split_once(':');
                let (user, password) = split.ok_or_else(|| {
                    format!("the scheme `{name}` needs a value of the form user:password")
                })?;
                Credential::basic(user, password)
            }
            (Key::Any(key) | Key::Api(key), Some(SecurityScheme::ApiKey { location, name })) => {
                match location {
                    KeyLocation::Header => Credential::header(name, read(key)?),
                    KeyLocation::Query => Credential::query(name, read(key)?),
                    KeyLocation::Cookie => Credential::cookie(name, read(key)?),
                }
            }
            (
                Key::Client(id, secret, options),
                Some(SecurityScheme::OAuth2 { token_url: Some(url) }),
            ) => grant(id, secret, options)?.at(resolve("token", url)?, false),
            (Key::Client(id, secret, options), Some(SecurityScheme::OpenIdConnect { url })) => {
                let timeout = Duration::from_secs_f64(self.client.settings.request_timeout_secs);
                grant(id, secret, options)?.discovered(
                    resolve("OpenID", url)?,
                    self.client.http.clone(),
                    timeout,
                )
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

/// The credentials whose place the user wrote out, so that they can be sent without a card to go by.
pub(super) fn written_out(
    offers: &[Offer],
    environment: &Environment,
) -> Result<Vec<Credential>, String> {
    let place = |offer: &Offer| {
        let name = offer.scheme.as_deref().unwrap_or_default();
        offer.key.written_out(|source| source.read(name, environment)).transpose()
    };
    offers.iter().filter_map(place).collect()
}

impl Source {
    fn read(&self, scheme: &str, environment: &Environment) -> Result<Secret, String> {
        match self {
            Self::Given(secret) => Ok(secret.clone()),
            Self::Variable(variable) => variable
                .read_with(&**environment)
                .map_err(|error| format!("for the scheme `{scheme}`, {error}")),
        }
    }
}

impl Key {
    fn written_out(
        &self,
        read: impl Fn(&Source) -> Result<Secret, String>,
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
        matches!(
            (self, scheme),
            (
                Self::Bearer(_),
                SecurityScheme::Bearer
                    | SecurityScheme::OAuth2 { .. }
                    | SecurityScheme::OpenIdConnect { .. }
            ) | (Self::Api(_), SecurityScheme::ApiKey { .. })
                | (Self::Basic(..), SecurityScheme::Basic)
                | (
                    Self::Client(..),
                    SecurityScheme::OAuth2 { token_url: Some(_) }
                        | SecurityScheme::OpenIdConnect { .. }
                )
        )
    }
}
