//! What a card's signature may have been made over. The specification and the SDKs disagree.

use serde_json::{Map, Value};

use super::canonical::{canonical, python_canonical};

/// Each part of the card that may have been signed, fullest first, with its signed text. `card` has no `signatures`.
pub(super) fn candidates(card: &Value) -> impl Iterator<Item = (String, Value)> {
    let current = [
        card.clone(),
        without_defaults(card, CARD, Unknown::Keep),
        pruned(&without_defaults(card, CARD, Unknown::Drop)),
    ];
    let legacy = pruned(&without_legacy_defaults(card));
    current
        .into_iter()
        .map(|part| (canonical(&part), part))
        .chain([(python_canonical(&legacy), legacy)])
}

/// A message of the 1.0 schema. A field marked `!` is required or has explicit presence, so its default value stays.
#[derive(Clone, Copy)]
enum Shape {
    Any,
    Fields(&'static [(&'static str, Shape)]),
    MapOf(&'static Shape),
}
use Shape::{Any, Fields, MapOf};

const CARD: Shape = Fields(&[
    ("!name", Any),
    ("!description", Any),
    (
        "!supportedInterfaces",
        Fields(&[
            ("!url", Any),
            ("!protocolBinding", Any),
            ("!protocolVersion", Any),
            ("tenant", Any),
        ]),
    ),
    ("provider", Fields(&[("!url", Any), ("!organization", Any)])),
    ("!version", Any),
    ("!documentationUrl", Any),
    ("!iconUrl", Any),
    ("!capabilities", CAPABILITIES),
    ("securitySchemes", MapOf(&SCHEME)),
    ("securityRequirements", REQUIREMENT),
    ("!defaultInputModes", Any),
    ("!defaultOutputModes", Any),
    ("!skills", SKILL),
]);
const CAPABILITIES: Shape = Fields(&[
    ("!streaming", Any),
    ("!pushNotifications", Any),
    ("!extendedAgentCard", Any),
    (
        "extensions",
        Fields(&[("uri", Any), ("description", Any), ("required", Any), ("params", Any)]),
    ),
]);
const SKILL: Shape = Fields(&[
    ("!id", Any),
    ("!name", Any),
    ("!description", Any),
    ("!tags", Any),
    ("examples", Any),
    ("inputModes", Any),
    ("outputModes", Any),
    ("securityRequirements", REQUIREMENT),
]);
const REQUIREMENT: Shape = Fields(&[("schemes", MapOf(&Fields(&[("list", Any)])))]);
const SCHEME: Shape = Fields(&[
    ("!apiKeySecurityScheme", Fields(&[("description", Any), ("!location", Any), ("!name", Any)])),
    (
        "!httpAuthSecurityScheme",
        Fields(&[("description", Any), ("!scheme", Any), ("bearerFormat", Any)]),
    ),
    (
        "!oauth2SecurityScheme",
        Fields(&[("description", Any), ("!flows", MapOf(&FLOW)), ("oauth2MetadataUrl", Any)]),
    ),
    ("!openIdConnectSecurityScheme", Fields(&[("description", Any), ("!openIdConnectUrl", Any)])),
    ("!mtlsSecurityScheme", Fields(&[("description", Any)])),
]);
const FLOW: Shape = Fields(&[
    ("!authorizationUrl", Any),
    ("!deviceAuthorizationUrl", Any),
    ("!tokenUrl", Any),
    ("refreshUrl", Any),
    ("!scopes", Any),
    ("pkceRequired", Any),
]);

#[derive(Clone, Copy, PartialEq)]
enum Unknown {
    Keep,
    Drop,
}

fn without_defaults(value: &Value, shape: Shape, unknown: Unknown) -> Value {
    let member = |key: &str, value: &Value| match shape {
        Any => Some(value.clone()),
        MapOf(shape) => Some(without_defaults(value, *shape, unknown)),
        Fields(fields) => match fields.iter().find(|(name, _)| name.trim_start_matches('!') == key)
        {
            Some((name, _)) if !name.starts_with('!') && (is_empty(value) || value == false) => {
                None
            }
            Some((_, shape)) => Some(without_defaults(value, *shape, unknown)),
            None => (unknown == Unknown::Keep).then(|| value.clone()),
        },
    };
    match value {
        Value::Array(items) => {
            items.iter().map(|item| without_defaults(item, shape, unknown)).collect()
        }
        Value::Object(members) => members
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), member(key, value)?)))
            .collect(),
        other => other.clone(),
    }
}

/// The 0.3 Python SDK leaves out what equals its models' defaults.
fn without_legacy_defaults(card: &Value) -> Value {
    let mut card = card.as_object().cloned().unwrap_or_default();
    card.retain(|key, value| {
        !matches!(
            (key.as_str(), value.as_str()),
            ("protocolVersion", Some("0.3.0")) | ("preferredTransport", Some("JSONRPC"))
        )
    });
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
    for scheme in schemes.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        scheme.remove("type");
    }
    card.into()
}

/// Removes every empty value, and every container that this leaves empty.
fn pruned(value: &Value) -> Value {
    let kept = |value| Some(pruned(value)).filter(|value| !is_empty(value));
    match value {
        Value::Array(items) => items.iter().filter_map(kept).collect(),
        Value::Object(members) => {
            members.iter().filter_map(|(key, value)| Some((key.clone(), kept(value)?))).collect()
        }
        other => other.clone(),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
