//! An API as an author declares it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Auth;

/// Webhooks from an OpenAPI description.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OpenApiSettings {
    /// The file of the description: OpenAPI 3.0 or 3.1, in JSON or YAML.
    pub spec: PathBuf,
    /// Where the API is, in place of the description's first server. It may hold variables.
    pub base_url: Option<String>,
    /// The operations to offer. All of them by default.
    #[serde(default, deserialize_with = "ids_or_settings")]
    #[schemars(with = "Option<Vec<Listed>>")]
    pub operations: Option<Vec<OperationSettings>>,
    /// Goes before each tool's name, to keep two APIs' tools apart.
    #[serde(default)]
    pub prefix: String,
    /// Credentials, by reference to secrets.
    pub auth: Option<Auth>,
    /// Headers for every request, whose values may hold variables and secrets.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Values for the parameters and body fields of these names, which the model then neither sees nor sets.
    #[serde(default)]
    pub bind: BTreeMap<String, Value>,
    /// Lets secrets go over plain HTTP to another machine.
    #[serde(default)]
    pub allow_http: bool,
    /// Pauses the run until the caller approves each call, unless the operation says otherwise.
    #[serde(default)]
    pub require_approval: bool,
    /// How long one attempt may take. The default is 30.
    pub timeout_secs: Option<f64>,
    /// The largest reply, after decompression. The default is 16 MiB.
    pub max_reply_bytes: Option<usize>,
    /// The most that the model gets from a call. The default is 200,000.
    pub max_result_chars: Option<usize>,
}

/// One operation of an API, and how it differs from the others. An id converts into it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct OperationSettings {
    /// Its `operationId`, its tool's name without the prefix, or its method and path, as in `GET /pets/{id}`.
    pub id: String,
    /// The tool's name, in place of the one made from the id.
    pub name: Option<String>,
    /// What the model reads, in place of the description's words.
    pub description: Option<String>,
    /// More values that the model neither sees nor sets.
    #[serde(default)]
    pub bind: BTreeMap<String, Value>,
    /// A JMESPath query that turns a successful JSON reply into what the model gets.
    pub jmespath_query: Option<String>,
    /// Variables to keep for the rest of the conversation, each with its JMESPath query on the reply.
    #[serde(default)]
    pub save: BTreeMap<String, String>,
    /// The reply to give without opening a connection.
    pub mock_response: Option<Value>,
    /// Whether `mock_response` is used. It is by default, if there is one.
    pub mock_response_enabled: Option<bool>,
    /// Pauses the run until the caller approves each call.
    pub require_approval: Option<bool>,
    /// Whether a call that a crash cut off may be sent again. By default only a GET without approval may.
    pub idempotent: Option<bool>,
    /// How long one attempt may take.
    pub timeout_secs: Option<f64>,
    /// Further attempts after a transient failure. Set it only for a request that is safe to repeat.
    #[serde(default)]
    pub retries: u32,
}

impl OperationSettings {
    /// The operation with this id, as the description has it.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Names the tool.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the description, which tells the model what the tool does and when to use it.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Sets a parameter or a field of the body, and hides it from the model. The value may hold placeholders.
    pub fn bind(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.bind.insert(name.into(), value.into());
        self
    }

    /// Gives the model only what this JMESPath query takes from the reply.
    pub fn jmespath_query(self, query: impl Into<String>) -> Self {
        Self { jmespath_query: Some(query.into()), ..self }
    }

    /// Keeps what a JMESPath query takes from the reply as `#{variable}`.
    pub fn save(mut self, variable: impl Into<String>, query: impl Into<String>) -> Self {
        self.save.insert(variable.into(), query.into());
        self
    }

    /// Answers with this reply, and opens no connection.
    pub fn mock_response(self, reply: Value) -> Self {
        Self { mock_response: Some(reply), ..self }
    }

    /// Pauses the run until the caller approves each call.
    pub fn require_approval(self) -> Self {
        Self { require_approval: Some(true), ..self }
    }

    /// Sets whether a call that a crash interrupted may be sent again.
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { idempotent: Some(idempotent), ..self }
    }

    /// Retries after a transient failure. Set it only where a repeat is safe.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }
}

impl From<&str> for OperationSettings {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<String> for OperationSettings {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}

/// An operation's id, or its whole settings.
struct Listed(OperationSettings);

fn ids_or_settings<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<OperationSettings>>, D::Error> {
    let listed = Option::<Vec<Listed>>::deserialize(deserializer)?;
    Ok(listed.map(|listed| listed.into_iter().map(|Listed(operation)| operation).collect()))
}

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListedVisitor).map(Self)
    }
}

struct ListedVisitor;

impl<'de> Visitor<'de> for ListedVisitor {
    type Value = OperationSettings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an operation's id, or `id` and its settings")
    }

    fn visit_str<E>(self, id: &str) -> Result<Self::Value, E> {
        Ok(id.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, settings: A) -> Result<Self::Value, A::Error> {
        OperationSettings::deserialize(MapAccessDeserializer::new(settings))
    }
}

impl JsonSchema for Listed {
    fn schema_name() -> Cow<'static, str> {
        "Operation".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<OperationSettings>()]})
    }
}
