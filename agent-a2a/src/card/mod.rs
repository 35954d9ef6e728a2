//! An agent's card: what it does, where it listens and which credentials it wants.

mod canonical;
mod payload;
mod security;
mod signature;

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;

pub(crate) use canonical::canonical;
pub use security::{KeyLocation, Requirement, SecurityScheme};
pub use signature::TrustedKeys;

use crate::protocol::Version;

pub(crate) const CARD_PATH: &str = "/.well-known/agent-card.json";
pub(crate) const OLD_CARD_PATH: &str = "/.well-known/agent.json";
pub(crate) const JSON_RPC: &str = "JSONRPC";

/// A card of A2A 1.0, 0.3 or 0.2. It serialises as the JSON that it was read from.
///
/// Its text is untrusted: escape it before showing it, or print a [`Trust`](crate::Trust), which does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Card {
    /// The agent's own name for itself.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The agent's version, not the protocol's.
    pub version: String,
    /// Who runs it.
    pub organization: Option<String>,
    /// Where it listens, in its order of preference.
    pub interfaces: Vec<Interface>,
    /// Whether it streams.
    pub streaming: bool,
    /// Whether it shows signed-in callers a fuller card.
    pub has_extended_card: bool,
    /// The URIs of the extensions that callers must use.
    pub required_extensions: Vec<String>,
    /// The media types that it reads.
    pub input_modes: Vec<String>,
    /// The media types that it writes.
    pub output_modes: Vec<String>,
    /// What it can be asked for.
    pub skills: Vec<Skill>,
    /// The ways to authenticate, by name.
    pub security_schemes: BTreeMap<String, SecurityScheme>,
    /// The combinations of schemes that it accepts. Meeting any one is enough.
    pub security_requirements: Vec<Requirement>,
    /// The id of the trusted key that signed it. If set, every field holds only what the signature covers.
    pub signed_by: Option<String>,
    json: Value,
}

/// One address of an agent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// The address.
    pub url: String,
    /// `JSONRPC`, `HTTP+JSON` or `GRPC`.
    pub binding: String,
    /// The version of A2A.
    pub version: String,
    /// The agent's own routing key, copied into each call.
    pub tenant: Option<String>,
}

/// Something that an agent offers to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skill {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// Keywords.
    pub tags: Vec<String>,
    /// Sample requests.
    pub examples: Vec<String>,
}

/// Why a card is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CardError {
    /// It is not JSON, or not a card.
    #[error("it is not an agent card ({0}); check the endpoint")]
    Malformed(String),
    /// Keys are trusted, and the card has no signature.
    #[error("it is unsigned, and `trusted_jwks` asks for a signature")]
    Unsigned,
    /// No signature is a good one by a trusted key.
    #[error(
        "no ES256, EdDSA or RS256 signature on it matches its content and a key in `trusted_jwks`"
    )]
    BadSignature,
    /// It offers no binding and version that this crate supports.
    #[error(
        "it offers no JSON-RPC or HTTP+JSON interface in A2A 1.0, 0.3 or 0.2 (it offers: {offered:?})"
    )]
    NoInterface {
        /// The bindings and versions that it does offer.
        offered: String,
    },
    /// One of its interfaces is not safe to call.
    #[error("its interface {url:?} {fault}; if the agent is really elsewhere, set `interface_url`")]
    UnsafeInterface {
        /// The interface.
        url: String,
        /// What is wrong with it.
        fault: &'static str,
    },
}

impl Card {
    /// Reads a card without looking at its signatures. [`TrustedKeys::verify`] checks them.
    ///
    /// # Errors
    ///
    /// Fails if the text is not a JSON object with a `name`.
    pub fn parse(json: &str) -> Result<Self, CardError> {
        Self::from_json(Document::parse(json)?.content)
    }

    /// The card as JSON, without `signatures`.
    pub fn json(&self) -> &Value {
        &self.json
    }

    pub(crate) fn from_json(json: Value) -> Result<Self, CardError> {
        let name = optional(&json["name"])
            .ok_or_else(|| CardError::Malformed("it has no `name`".into()))?;
        let capabilities = &json["capabilities"];
        let required =
            items(&capabilities["extensions"]).filter(|extension| extension["required"] == true);
        Ok(Self {
            name,
            description: text(&json["description"]),
            version: text(&json["version"]),
            organization: optional(&json["provider"]["organization"]),
            interfaces: interfaces(&json),
            streaming: capabilities["streaming"] == true,
            has_extended_card: capabilities["extendedAgentCard"] == true
                || json["supportsAuthenticatedExtendedCard"] == true,
            required_extensions: required.map(|extension| text(&extension["uri"])).collect(),
            input_modes: texts(&json["defaultInputModes"]),
            output_modes: texts(&json["defaultOutputModes"]),
            skills: items(&json["skills"]).map(Skill::from_json).collect(),
            security_schemes: security::schemes(&json),
            security_requirements: security::requirements(&json),
            signed_by: None,
            json,
        })
    }

    /// The first JSON-RPC interface in a version that this crate speaks, or else the first such in HTTP+JSON.
    pub(crate) fn usable_interface(&self) -> Result<(&Interface, Binding, Version), CardError> {
        let first_in = |binding| {
            let mut offered =
                self.interfaces.iter().filter(|it| Binding::parse(&it.binding) == Some(binding));
            offered.find_map(|interface| {
                Some((interface, binding, Version::parse(&interface.version)?))
            })
        };
        first_in(Binding::JsonRpc).or_else(|| first_in(Binding::Rest)).ok_or_else(|| {
            let offered = self.interfaces.iter().map(|it| format!("{} {}", it.binding, it.version));
            CardError::NoInterface { offered: offered.collect::<Vec<_>>().join(", ") }
        })
    }
}

/// A protocol binding that this crate supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    JsonRpc,
    Rest,
}

impl Binding {
    /// Cards spell these in many ways, such as `json-rpc` and `HTTP_JSON`.
    fn parse(name: &str) -> Option<Self> {
        match name.replace(['-', '+', '_'], "").to_ascii_uppercase().as_str() {
            JSON_RPC => Some(Self::JsonRpc),
            "HTTPJSON" | "REST" => Some(Self::Rest),
            _ => None,
        }
    }
}

impl Serialize for Card {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(to)
    }
}

impl Skill {
    fn from_json(skill: &Value) -> Self {
        Self {
            id: text(&skill["id"]),
            name: text(&skill["name"]),
            description: text(&skill["description"]),
            tags: texts(&skill["tags"]),
            examples: texts(&skill["examples"]),
        }
    }
}

/// A card as served. Its signatures are kept separately, since some agents renew them on every request.
#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub(crate) content: Value,
    signatures: Value,
}

impl Document {
    pub(crate) fn parse(json: &str) -> Result<Self, CardError> {
        let mut content: serde_json::Map<String, Value> =
            serde_json::from_str(json).map_err(|error| CardError::Malformed(error.to_string()))?;
        let signatures = content.remove("signatures").unwrap_or_default();
        Ok(Self { content: content.into(), signatures })
    }

    /// The card, cut down to what is signed if any keys are trusted.
    pub(crate) fn card(&self, keys: Option<&TrustedKeys>) -> Result<Card, CardError> {
        match keys {
            Some(keys) => keys.signed_part(self),
            None => Card::from_json(self.content.clone()),
        }
    }

    /// The requirements as served, signed or not.
    pub(crate) fn requirements(&self) -> Vec<Requirement> {
        security::requirements(&self.content)
    }
}

/// The interfaces of 1.0, then those of earlier versions: a card may have both.
fn interfaces(card: &Value) -> Vec<Interface> {
    let interface = |url: &Value, binding: &Value, version: &Value, usual_version: &str| {
        Some(Interface {
            url: optional(url)?,
            binding: optional(binding).unwrap_or_else(|| JSON_RPC.into()),
            version: optional(version).unwrap_or_else(|| usual_version.into()),
            tenant: None,
        })
    };
    let current = items(&card["supportedInterfaces"]).filter_map(|entry| {
        let found =
            interface(&entry["url"], &entry["protocolBinding"], &entry["protocolVersion"], "1.0")?;
        Some(Interface { tenant: optional(&entry["tenant"]), ..found })
    });
    let older = |url, binding| interface(url, binding, &card["protocolVersion"], "0.3");
    let preferred = older(&card["url"], &card["preferredTransport"]);
    let additional = items(&card["additionalInterfaces"])
        .filter_map(|entry| older(&entry["url"], &entry["transport"]));
    current.chain(preferred).chain(additional).collect()
}

fn optional(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn text(value: &Value) -> String {
    optional(value).unwrap_or_default()
}

fn texts(value: &Value) -> Vec<String> {
    items(value).filter_map(optional).collect()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
