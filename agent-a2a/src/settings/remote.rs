use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use agent_core::Faults;
use agent_core::env::EnvVar;
use agent_core::hash::sha256_hex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::address;
use crate::card::canonical;
use crate::client::{Auth, SchemeAuth, SecretSource, TokenOptions};
use crate::trust::Target;

/// The `a2a:` block of an agent file: where one remote agent is, and how to authenticate to it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RemoteSettings {
    /// The agent's base URL, or the URL of its card. HTTPS, except on loopback.
    pub endpoint: String,
    /// Where to send calls, when the card names an address that cannot be used from here.
    #[serde(default)]
    pub interface_url: Option<String>,
    /// For each of the card's scheme names, the environment variable that holds the credential.
    #[serde(default, deserialize_with = "unquoted_map")]
    pub credentials: BTreeMap<String, CredentialSettings>,
    /// The URIs of the protocol extensions to switch on.
    #[serde(default)]
    pub extensions: Vec<String>,
}

/// Where one credential comes from: the name of an environment variable, or one of these tables.
///
/// | Keys | Credential |
/// |---|---|
/// | `username_env`, `password_env` | basic authentication |
/// | `client_id_env`, `client_secret_env` | OAuth2 client credentials, at the card's token URL or OpenID provider; with `scopes`, `fields` and `secret_in_body` if need be |
/// | `bearer_env` | a bearer token, whatever the card says |
/// | `header`, `key_env` | an API key in that header, whatever the card says |
///
/// It holds whatever was written, which may be a secret by mistake, so neither its errors nor its `Debug` show it.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct CredentialSettings(Value);

impl RemoteSettings {
    /// Checks the values, and reports every wrong one. It reads no environment variable.
    pub fn validate(&self) -> Result<(), Faults> {
        self.parse().map(drop)
    }

    /// The SHA-256 hash, in hex, of the addresses and of the credentials as they are written here.
    /// It tells apart agents that have the same key. Invalid settings have none.
    pub fn fingerprint(&self) -> Option<String> {
        let (Target { endpoint, interface_url }, _) = self.parse().ok()?;
        let credentials = BTreeMap::from_iter(self.credentials.iter().map(|(k, v)| (k, &v.0)));
        Some(sha256_hex(&canonical(&json!([endpoint, interface_url, credentials]))))
    }

    pub(crate) fn parse(&self) -> Result<(Target, Vec<SchemeAuth>), Faults> {
        let mut faults = Faults::default();
        let endpoint = faults.check("endpoint", address::parse(&self.endpoint));
        let interface_url = self.interface_url.as_deref().map(address::parse);
        let interface_url = interface_url.and_then(|url| faults.check("interface_url", url));
        let configured = self.credentials.iter().filter_map(|(scheme, credential)| {
            let auth = faults.nest(format_args!("credentials.{scheme}"), credential.auth())?;
            Some(SchemeAuth { scheme: Some(scheme.clone()), auth })
        });
        let configured = configured.collect();
        let is_forbidden = |character: char| character == ',' || !character.is_ascii_graphic();
        if self.extensions.iter().any(|uri| uri.is_empty() || uri.contains(is_forbidden)) {
            faults.add("extensions", "must be URIs, one an entry");
        }
        match endpoint {
            Some(endpoint) if faults.is_empty() => {
                Ok((Target { endpoint, interface_url }, configured))
            }
            _ => Err(faults),
        }
    }
}

impl CredentialSettings {
    fn token_options(&self) -> Result<TokenOptions, Faults> {
        let fields: BTreeMap<String, String> = self.option("fields", "a map from names to text")?;
        Ok(TokenOptions {
            scopes: self.option("scopes", "a list of scopes")?,
            fields: fields.into_iter().collect(),
            secret_in_body: self.option("secret_in_body", "true or false")?,
        })
    }

    fn option<T: DeserializeOwned + Default>(&self, key: &str, shape: &str) -> Result<T, Faults> {
        let value = Option::<T>::deserialize(&self.0[key]);
        value
            .map(Option::unwrap_or_default)
            .map_err(|_| Faults::one(key, format!("must be {shape}")))
    }

    fn auth(&self) -> Result<Auth, Faults> {
        let Some(table) = self.0.as_object() else {
            return variable("", &self.0).map(|name| Auth::Any(SecretSource::Variable(name)));
        };
        let source = |key: &str| variable(key, &table[key]).map(SecretSource::Variable);
        let mut keys: Vec<&str> = table.keys().map(String::as_str).collect();
        if table.contains_key("client_id_env") {
            keys.retain(|key| !matches!(*key, "scopes" | "fields" | "secret_in_body"));
        }
        keys.sort_unstable();
        match (keys.as_slice(), self.0["header"].as_str()) {
            (["password_env", "username_env"], _) => {
                Ok(Auth::Basic(source("username_env")?, source("password_env")?))
            }
            (["client_id_env", "client_secret_env"], _) => Ok(Auth::Client(
                source("client_id_env")?,
                source("client_secret_env")?,
                self.token_options()?,
            )),
            (["bearer_env"], _) => Ok(Auth::Bearer(source("bearer_env")?)),
            (["header", "key_env"], Some(header)) => {
                Ok(Auth::Header(header.to_owned(), source("key_env")?))
            }
            _ => Err(Faults::one(
                "",
                "must be the name of an environment variable, or have the keys `username_env` and `password_env`, \
                 `client_id_env` and `client_secret_env`, `header` and `key_env`, or `bearer_env`",
            )),
        }
    }
}

fn variable(field: &str, name: &Value) -> Result<EnvVar, Faults> {
    EnvVar::new(name.as_str().unwrap_or_default()).map_err(|error| Faults::one(field, error))
}

impl From<&str> for CredentialSettings {
    /// The name of an environment variable.
    fn from(variable: &str) -> Self {
        Self(variable.into())
    }
}

impl fmt::Debug for CredentialSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CredentialSettings").field(&self.auth().ok()).finish()
    }
}

impl JsonSchema for CredentialSettings {
    fn schema_name() -> Cow<'static, str> {
        "A2aCredential".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let table = |keys: &[&str]| {
            let properties: Value =
                keys.iter().map(|key| (*key, json_schema!({"type": "string"}))).collect();
            json_schema!({"type": "object", "properties": properties, "required": keys, "additionalProperties": false})
        };
        let mut client = table(&["client_id_env", "client_secret_env"]).to_value();
        client["properties"]["scopes"] = json!({"type": "array", "items": {"type": "string"}});
        client["properties"]["fields"] =
            json!({"type": "object", "additionalProperties": {"type": "string"}});
        client["properties"]["secret_in_body"] = json!({"type": "boolean"});
        json_schema!({
            "description": "The name of an environment variable, or a table of such names.",
            "oneOf": [
                {"type": "string"},
                table(&["username_env", "password_env"]),
                client,
                table(&["header", "key_env"]),
                table(&["bearer_env"]),
            ],
        })
    }
}

/// Reads a map with an error that does not quote what stood there, as serde's own would.
pub(super) fn unquoted_map<'de, D, T>(from: D) -> Result<BTreeMap<String, T>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    let map: Option<_> = serde_json::from_value(Value::deserialize(from)?).map_err(|_| {
        D::Error::custom(
            "expected a map from names to environment variables, such as `apiKey: DEVOPS_API_KEY`",
        )
    })?;
    Ok(map.unwrap_or_default())
}
