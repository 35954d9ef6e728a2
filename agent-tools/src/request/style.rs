//! How a list or an object is written into a URL, a header or a form: OpenAPI's `style` and `explode`.

use agent_core::template::value_text;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::CallError;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// The value as JSON text, which OpenAPI writes as a `content` of `application/json`.
    Json,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Encoding {
    pub(crate) style: Style,
    pub(crate) explode: bool,
}

/// A key, and its percent-encoded value.
pub(crate) type Pair = (String, String);

impl Encoding {
    /// As in OpenAPI, `explode` defaults to true only for the style `form`.
    pub(crate) fn new(style: Style, explode: Option<bool>) -> Self {
        Self { style, explode: explode.unwrap_or(style == Style::Form) }
    }

    /// The value as the pairs of a query, a form or a cookie.
    pub(crate) fn pairs(self, key: &str, value: &Value) -> Result<Vec<Pair>, CallError> {
        let pair = |key: &str, value| Ok((key.to_owned(), percent_encode(&scalar(key, value)?)));
        match (self.style, value) {
            (Style::Json, _) => Ok(vec![(key.to_owned(), percent_encode(&value.to_string()))]),
            // An empty list is sent as `key=`: without the key, a filter would match everything.
            (_, Value::Array(items)) if items.is_empty() => Ok(vec![(key.into(), String::new())]),
            (Style::DeepObject, _) => {
                let mut pairs = Vec::new();
                bracketed(key, value, true, &mut pairs)?;
                Ok(pairs)
            }
            (_, Value::Array(items)) if self.explode => {
                items.iter().map(|i| pair(key, i)).collect()
            }
            (_, Value::Object(fields)) if self.explode => {
                present(fields).map(|(key, field)| pair(key, field)).collect()
            }
            (style, _) => {
                let separator = match style {
                    Style::SpaceDelimited => "%20",
                    Style::PipeDelimited => "%7C",
                    _ => ",",
                };
                Ok(vec![(key.to_owned(), flatten(key, value, percent_encode)?.join(separator))])
            }
        }
    }

    /// The value as part of a path, or as a header.
    pub(crate) fn text(
        self,
        name: &str,
        value: &Value,
        escape: fn(&str) -> String,
    ) -> Result<String, CallError> {
        let named = format!(";{}=", escape(name));
        let (prefix, separator) = match (self.style, self.explode) {
            (Style::Json, _) => return Ok(escape(&value.to_string())),
            (Style::Label, true) => (".", "."),
            (Style::Label, false) => (".", ","),
            (Style::Matrix, true) if value.is_object() => (";", ";"),
            (Style::Matrix, true) => (&*named, &*named),
            (Style::Matrix, false) => (&*named, ","),
            _ => ("", ","),
        };
        let mut parts = flatten(name, value, escape)?;
        if self.explode && value.is_object() {
            parts = parts.chunks(2).map(|pair| pair.join("=")).collect();
        }
        Ok(prefix.to_owned() + &parts.join(separator))
    }
}

/// Writes nested keys in brackets, as in `items[0][sku]`. A scalar in a list gets its index only if
/// `numbers_items` is set, and otherwise repeats the list's key. Nulls are left out.
pub(crate) fn bracketed(
    key: &str,
    value: &Value,
    numbers_items: bool,
    pairs: &mut Vec<Pair>,
) -> Result<(), CallError> {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, field) in fields {
                // With a bracket, a key could escape its object and override one that the author fixed.
                if name.contains(['[', ']']) {
                    return Err(CallError::value(key, "has a key with brackets, which it cannot"));
                }
                bracketed(&format!("{key}[{name}]"), field, numbers_items, pairs)?;
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                if numbers_items || item.is_object() || item.is_array() {
                    bracketed(&format!("{key}[{index}]"), item, numbers_items, pairs)?;
                } else {
                    bracketed(key, item, numbers_items, pairs)?;
                }
            }
        }
        scalar => pairs.push((key.to_owned(), percent_encode(&value_text(scalar)))),
    }
    Ok(())
}

/// Fails if a key inside one parameter's value could be read by a server as another parameter. A model could
/// otherwise replace what the author fixed. `own` is this parameter's key, and `others` are the rest.
pub(crate) fn check_keys<'a>(
    own: &str,
    pairs: &[Pair],
    mut others: impl Iterator<Item = &'a str>,
) -> Result<(), CallError> {
    let leads_into = |key: &str, other: &str| {
        key.split_at_checked(other.len()).is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(other) && (rest.is_empty() || rest.starts_with('['))
        })
    };
    let brought = || pairs.iter().map(|(key, _)| key).filter(|key| *key != own);
    if others.any(|other| brought().any(|key| leads_into(key, other) || leads_into(other, key))) {
        return Err(CallError::value(own, "has a key that belongs to another parameter"));
    }
    Ok(())
}

/// A list's items, or an object's keys and values in turn.
fn flatten(
    name: &str,
    value: &Value,
    escape: fn(&str) -> String,
) -> Result<Vec<String>, CallError> {
    let text = |value| Ok(escape(&scalar(name, value)?));
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Object(fields) => {
            present(fields).flat_map(|(key, field)| [Ok(escape(key)), text(field)]).collect()
        }
        value => Ok(vec![text(value)?]),
    }
}

fn present(fields: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    fields.iter().filter(|(_, field)| !field.is_null())
}

/// The value as text. A null is an error, since dropping it or sending `null` would silently change the
/// request.
pub(super) fn scalar(name: &str, value: &Value) -> Result<String, CallError> {
    match value {
        Value::Null => Err(CallError::value(name, "is null, and a value is needed")),
        value => Ok(value_text(value).into_owned()),
    }
}

pub(crate) fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
