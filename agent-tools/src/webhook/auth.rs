//! Credentials that name their secrets, and are looked up for each call.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use agent_core::http::header::HeaderName;
use agent_core::http::{Credential, OAuth2, Url};
use agent_core::sync::lock;
use agent_core::template::Template;
use agent_core::{Faults, Secret};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::CallError;
use crate::request::{MASK, Parameters, Slot, UrlTemplate, Values, require_encryption};

/// The most OAuth2 grants that are cached. Each run may bring its own client secret, which has its own token.
const MAX_CACHED_GRANTS: usize = 1024;

/// How a webhook authenticates. A token, password or key is a placeholder, such as `"#{shop_token}"`, and
/// never the value itself.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Auth {
    /// `Authorization: Bearer TOKEN`.
    Bearer {
        /// A placeholder.
        token: String,
    },
    /// HTTP basic authentication.
    Basic {
        /// Text or a placeholder.
        username: String,
        /// A placeholder. Leave it out for an API that takes its key as the user name.
        password: Option<String>,
    },
    /// A key in one header or one query parameter.
    ApiKey {
        /// A placeholder.
        key: String,
        /// The header's name.
        header: Option<String>,
        /// The query parameter's name.
        query: Option<String>,
    },
    /// A token from an OAuth2 client-credentials grant, kept until shortly before it expires.
    #[serde(rename = "oauth2")]
    OAuth2(OAuth2Settings),
}

/// An OAuth2 client-credentials grant.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuth2Settings {
    /// The token endpoint. It may hold variables.
    pub token_url: String,
    /// Text or a placeholder.
    pub client_id: String,
    /// A placeholder.
    pub client_secret: String,
    /// The scopes to ask for.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// More form fields for the token request, such as `audience`.
    #[serde(default)]
    pub fields: BTreeMap<String, String>,
    /// Sends the id and secret as form fields, not by basic authentication.
    #[serde(default)]
    pub secret_in_body: bool,
}

impl OAuth2Settings {
    /// A grant with no scopes.
    pub fn new(
        token_url: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        Self {
            token_url: token_url.into(),
            client_id: client_id.into(),
            client_secret: client_secret.into(),
            scopes: Vec::new(),
            fields: BTreeMap::new(),
            secret_in_body: false,
        }
    }
}

#[derive(Debug)]
pub(super) enum Authenticator {
    Bearer(Template),
    Basic(Template, Template),
    Header(String, Template),
    Query(String, Template),
    OAuth2(Box<Grant>),
    /// A credential that the application gave to the builder.
    Given(Credential),
}

impl Authenticator {
    pub(super) fn new(
        auth: &Auth,
        parameters: &mut Parameters,
        faults: &mut Faults,
    ) -> Option<Self> {
        let mut reference = |field: &str, source: &str| {
            faults.check(format!("auth.{field}"), parameters.reference(source))
        };
        match auth {
            Auth::Bearer { token } => reference("token", token).map(Self::Bearer),
            Auth::Basic { username, password: None } => {
                Some(Self::Basic(reference("username", username)?, Template::default()))
            }
            Auth::Basic { username, password: Some(password) } => {
                let password = reference("password", password);
                let username = parameters.template(username, Slot::Trusted);
                Some(Self::Basic(faults.check("auth.username", username)?, password?))
            }
            Auth::ApiKey { key, header, query } => match (reference("key", key), header, query) {
                (key, Some(name), None) => {
                    faults.check("auth.header", HeaderName::try_from(name))?;
                    Some(Self::Header(name.clone(), key?))
                }
                (key, None, Some(name)) => Some(Self::Query(name.clone(), key?)),
                _ => {
                    faults.add("auth", "say where the key goes, with either `header` or `query`");
                    None
                }
            },
            Auth::OAuth2(settings) => {
                let client_secret = reference("client_secret", &settings.client_secret);
                let client_id = parameters.template(&settings.client_id, Slot::Trusted);
                let client_id = faults.check("auth.client_id", client_id);
                let token_url = parameters
                    .template(&settings.token_url, Slot::Trusted)
                    .and_then(|_| UrlTemplate::new(&settings.token_url, parameters));
                Some(Self::OAuth2(Box::new(Grant {
                    token_url: faults.check("auth.token_url", token_url)?,
                    client_id: client_id?,
                    client_secret: client_secret?,
                    settings: settings.clone(),
                    cached: Mutex::default(),
                })))
            }
        }
    }

    pub(super) fn credential(
        &self,
        values: &mut Values<'_>,
        allow_http: bool,
    ) -> Result<Credential, CallError> {
        let mut text = |template| values.text(template, ",");
        Ok(match self {
            Self::Bearer(token) => Credential::bearer(text(token)?),
            Self::Basic(user, password) => Credential::basic(&text(user)?, text(password)?),
            Self::Header(name, key) => Credential::header(name, text(key)?),
            Self::Query(name, key) => Credential::query(name, text(key)?),
            Self::OAuth2(grant) => grant.credential(values, allow_http)?,
            Self::Given(credential) => credential.clone(),
        })
    }

    /// The line that stands for the credential in a dry run or an approval.
    pub(super) fn show(&self, values: &mut Values<'_>) -> String {
        match self {
            Self::Bearer(_) | Self::OAuth2(_) => format!("authorization: Bearer {MASK}"),
            // With no password, the user name is the key.
            Self::Basic(user, password) => match values.text(user, ",") {
                Ok(user) if *password != Template::default() => {
                    format!("authorization: Basic {MASK} (as {user})")
                }
                _ => format!("authorization: Basic {MASK}"),
            },
            Self::Header(name, _) => format!("{name}: {MASK}"),
            Self::Query(name, _) => format!("(and in the query: {name}={MASK})"),
            Self::Given(credential) => format!("(and {credential:?})"),
        }
    }
}

type GrantKey = (Url, String, Secret);

#[derive(Debug)]
pub(super) struct Grant {
    token_url: UrlTemplate,
    client_id: Template,
    client_secret: Template,
    settings: OAuth2Settings,
    cached: Mutex<VecDeque<(GrantKey, Credential)>>,
}

impl Grant {
    fn credential(
        &self,
        values: &mut Values<'_>,
        allow_http: bool,
    ) -> Result<Credential, CallError> {
        let key: GrantKey = (
            self.token_url.render(values)?,
            values.text(&self.client_id, ",")?,
            values.text(&self.client_secret, ",")?.trim().into(),
        );
        require_encryption(&key.0, allow_http)?;
        let mut cached = lock(&self.cached);
        if let Some((_, credential)) = cached.iter().find(|(known, _)| *known == key) {
            return Ok(credential.clone());
        }

        let (token_url, client_id, client_secret) = key.clone();
        let mut grant =
            OAuth2::new(token_url, client_id, client_secret).scopes(&self.settings.scopes);
        for (name, value) in &self.settings.fields {
            grant = grant.parameter(name, value);
        }
        if self.settings.secret_in_body {
            grant = grant.secret_in_body();
        }
        let credential = Credential::oauth2(grant);
        cached.truncate(MAX_CACHED_GRANTS - 1);
        cached.push_front((key, credential.clone()));
        Ok(credential)
    }
}
