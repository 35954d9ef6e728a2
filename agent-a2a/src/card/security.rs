use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::{items, members, optional, text, texts};

/// Schemes that must all be satisfied, each with the OAuth2 scopes to ask for. An empty one lets anybody in.
pub type Requirement = BTreeMap<String, Vec<String>>;

/// A way to authenticate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SecurityScheme {
    /// `Authorization: Bearer`.
    Bearer,
    /// HTTP basic authentication.
    Basic,
    /// An API key.
    ApiKey {
        /// Where it goes.
        location: KeyLocation,
        /// The name of the header, query parameter or cookie.
        name: String,
    },
    /// OAuth2: a bearer token from an authorisation server.
    OAuth2 {
        /// Where the client-credentials flow gets a token, if that flow is offered.
        token_url: Option<String>,
    },
    /// OpenID Connect: a bearer token from a provider that describes itself.
    OpenIdConnect {
        /// Where its configuration is.
        url: String,
    },
    /// Mutual TLS, or anything else that only the host can arrange.
    Other,
}

/// Where an API key goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyLocation {
    /// A header.
    Header,
    /// A query parameter.
    Query,
    /// A cookie.
    Cookie,
}

impl SecurityScheme {
    /// Goes by the fields and not by `type`, which some signatures leave out.
    fn from_json(scheme: &Value) -> Self {
        let wrapped = members(scheme).find(|(key, _)| key.ends_with("SecurityScheme"));
        let fields = wrapped.map(|it| it.1).or(scheme["scheme"].get("value")).unwrap_or(scheme);
        let lower_case = |key| optional(&fields[key]).map(|text| text.to_ascii_lowercase());
        let api_key = |location| Self::ApiKey { location, name: text(&fields["name"]) };

        if let Some(url) = optional(&fields["openIdConnectUrl"]) {
            return Self::OpenIdConnect { url };
        }
        if fields.get("flows").or(fields.get("openIdConnectUrl")).is_some() {
            return Self::OAuth2 { token_url: client_credentials_url(&fields["flows"]) };
        }
        let location = lower_case("location").or(lower_case("in"));
        match (location.as_deref(), lower_case("scheme").as_deref()) {
            (Some("header"), _) => api_key(KeyLocation::Header),
            (Some("query"), _) => api_key(KeyLocation::Query),
            (Some("cookie"), _) => api_key(KeyLocation::Cookie),
            (_, Some("bearer")) => Self::Bearer,
            (_, Some("basic")) => Self::Basic,
            _ => Self::Other,
        }
    }
}

fn client_credentials_url(flows: &Value) -> Option<String> {
    let tagged = Some(&flows["flow"]).filter(|flow| flow["$case"] == "clientCredentials");
    optional(&tagged.map_or(&flows["clientCredentials"], |flow| &flow["value"])["tokenUrl"])
}

impl fmt::Display for SecurityScheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bearer => f.write_str("a bearer token"),
            Self::Basic => f.write_str("a user name and password"),
            Self::ApiKey { location, name } => {
                let place = match location {
                    KeyLocation::Header => "header",
                    KeyLocation::Query => "query parameter",
                    KeyLocation::Cookie => "cookie",
                };
                write!(f, "an API key in the {place} {name:?}")
            }
            Self::OAuth2 { token_url: Some(url) } => write!(f, "an OAuth2 token from {url:?}"),
            Self::OAuth2 { token_url: None } => f.write_str("an OAuth2 access token"),
            Self::OpenIdConnect { url } => write!(f, "a token from the OpenID provider at {url:?}"),
            Self::Other => f.write_str("a credential that only the application can supply"),
        }
    }
}

pub(super) fn schemes(card: &Value) -> BTreeMap<String, SecurityScheme> {
    members(&card["securitySchemes"])
        .map(|(name, scheme)| (name.clone(), SecurityScheme::from_json(scheme)))
        .collect()
}

pub(super) fn requirements(card: &Value) -> Vec<Requirement> {
    let requirement = |schemes: &Value| {
        let scopes = |scopes: &Value| texts(scopes.get("list").unwrap_or(scopes));
        members(schemes).map(|(name, list)| (name.clone(), scopes(list))).collect()
    };
    let current: Vec<_> =
        items(&card["securityRequirements"]).map(|entry| requirement(&entry["schemes"])).collect();
    if current.is_empty() { items(&card["security"]).map(requirement).collect() } else { current }
}
