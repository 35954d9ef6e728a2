//! Builds a request's body from what the model wrote and what the author fixed. The author's keys win.

use std::collections::BTreeMap;

use agent_core::Faults;
use agent_core::template::{JsonTemplate, Template};
use serde_json::{Map, Value};

use super::{BodyFormat, Method, WebhookSettings};
use crate::CallError;
use crate::request::style::{bracketed, check_keys, percent_encode};
use crate::request::{Encoding, Parameters, Problem, Slot, Values, schema};

const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Debug)]
pub(super) struct Body {
    fixed: Option<Fixed>,
    format: BodyFormat,
    /// The fields of a form that a description gives a style.
    encodings: BTreeMap<String, Encoding>,
}

/// A body as an API's description has it, in place of `body_schema`.
#[derive(Debug)]
pub(crate) struct DescribedBody {
    /// In JSON Schema's own dialect.
    pub(crate) schema: Value,
    pub(crate) encodings: BTreeMap<String, Encoding>,
}

#[derive(Debug)]
enum Fixed {
    Leaf(JsonTemplate),
    Object {
        fields: Vec<(String, Fixed)>,
        /// Whether the model writes other keys of this object.
        shared: bool,
    },
}

impl Body {
    /// The body, and the schema of the part that is left to the model.
    pub(super) fn new(
        settings: &WebhookSettings,
        described: Option<DescribedBody>,
        parameters: &mut Parameters,
        faults: &mut Faults,
    ) -> (Self, Option<Value>) {
        // Forms that export a webhook write `{}` for what was left blank.
        let is_filled = |value: &&Value| value.as_object().is_none_or(|keys| !keys.is_empty());
        let is_get = matches!(settings.method, Method::Get | Method::Head);
        let fixed = settings.body.as_ref().filter(|body| !is_get || is_filled(body));
        let declared = settings.body_schema.as_ref().filter(is_filled);
        if is_get && (fixed.is_some() || declared.is_some()) {
            let remedy = "a GET request has no body: choose POST, or use `parameters` in the URL";
            faults.add("method", remedy);
        }

        let (described, encodings) = described.map(|body| (body.schema, body.encodings)).unzip();
        let mut schema =
            described.or_else(|| faults.check("body_schema", schema::normalise(declared?.clone())));
        if let Some(schema) = &mut schema {
            schema::close(schema);
        }
        let fixed = fixed.filter(|fixed| schema.is_none() || is_filled(fixed));
        let fixed = fixed.and_then(|fixed| {
            let compiled = Fixed::new(fixed, schema.as_mut(), parameters);
            faults.check("body", check_shape(fixed, schema.as_ref()).and(compiled))
        });
        let format = settings.body_format;
        // A server that reads JSON as a form takes each `&` in a value for a new field.
        if format == BodyFormat::Json
            && (fixed.is_some() || schema.is_some())
            && is_labelled_form(settings)
        {
            let remedy = "must be `form`, since the Content-Type header says that the body is one";
            faults.add("body_format", remedy);
        }
        (Self { fixed, format, encodings: encodings.unwrap_or_default() }, schema)
    }

    /// The content type and the encoded body, if there is one.
    pub(super) fn render(
        &self,
        written: Option<Value>,
        values: &mut Values<'_>,
    ) -> Result<Option<(&'static str, String)>, CallError> {
        let body = match &self.fixed {
            Some(fixed) => fixed.render(written, values)?,
            None => written,
        };
        match (body, self.format) {
            (None, _) => Ok(None),
            (Some(body), BodyFormat::Json) => Ok(Some(("application/json", body.to_string()))),
            (Some(Value::Object(fields)), BodyFormat::Form) => {
                Ok(Some((FORM, self.form(&fields)?)))
            }
            (Some(_), BodyFormat::Form) => {
                Err(CallError::value("body", "is a form, and must be an object"))
            }
        }
    }

    fn form(&self, fields: &Map<String, Value>) -> Result<String, CallError> {
        let mut form = Vec::new();
        for (key, value) in fields {
            if reaches_another(key, fields) {
                let problem = "is a form, and one of its keys is empty or leads into another";
                return Err(CallError::value("body", problem));
            }
            let mut pairs = Vec::new();
            match self.encodings.get(key).filter(|_| !value.is_null()) {
                Some(encoding) => {
                    pairs = encoding.pairs(key, value)?;
                    check_keys(
                        key,
                        &pairs,
                        fields.keys().map(String::as_str).filter(|k| k != key),
                    )?;
                }
                None => bracketed(key, value, false, &mut pairs)?,
            }
            form.extend(
                pairs.iter().map(|(key, value)| format!("{}={value}", percent_encode(key))),
            );
        }
        Ok(form.join("&").replace("%20", "+"))
    }
}

fn is_labelled_form(settings: &WebhookSettings) -> bool {
    settings.headers.iter().any(|(name, value)| {
        name.eq_ignore_ascii_case("content-type") && value.to_ascii_lowercase().contains(FORM)
    })
}

fn check_shape(fixed: &Value, schema: Option<&Value>) -> Result<(), Problem> {
    let is_placeholder = |text| Template::parse(text).is_ok_and(|t| t.sole_name().is_some());
    let kind = schema.and_then(|schema| schema["type"].as_str());
    if schema.is_some() && (!fixed.is_object() || kind.is_some_and(|kind| kind != "object")) {
        Err("it sets keys beside those of `body_schema`, so both must be objects".into())
    } else if fixed.as_str().is_some_and(|text| !is_placeholder(text)) {
        Err("is text: write it as an object, without quotes around the whole".into())
    } else {
        Ok(())
    }
}

impl Fixed {
    /// Compiles the fixed body, and removes the keys that it sets from the model's schema.
    fn new(
        source: &Value,
        mut schema: Option<&mut Value>,
        parameters: &mut Parameters,
    ) -> Result<Self, Problem> {
        let Value::Object(source) = source else {
            let leaf =
                JsonTemplate::parse(source).map_err(|error| parameters.parse_failed(error))?;
            let slot = if source.is_string() { Slot::Omissible } else { Slot::Required };
            parameters.mark_used(leaf.names());
            (parameters.check_slot(leaf.names(), slot))
                .map_err(|error| parameters.parse_failed(error))?;
            return Ok(Self::Leaf(leaf));
        };
        let mut fields = Vec::new();
        for (key, value) in source {
            let property =
                schema.as_deref_mut().and_then(|s| s.get_mut("properties")?.get_mut(key));
            let inner = property.filter(|property| leaves_keys_to_model(value, property));
            let is_shared = inner.is_some();
            fields.push((key.clone(), Self::new(value, inner, parameters)?));
            if let Some(schema) = schema.as_deref_mut().filter(|_| !is_shared) {
                hide(schema, key);
            }
        }
        let shared = schema.is_some();
        Ok(Self::Object { fields, shared })
    }

    /// Fills the fixed value. Returns `None` if it is an optional parameter that is absent.
    fn render(
        &self,
        written: Option<Value>,
        values: &mut Values<'_>,
    ) -> Result<Option<Value>, CallError> {
        match self {
            Self::Leaf(leaf) if leaf.names().iter().any(|name| values.is_absent(name)) => Ok(None),
            Self::Leaf(leaf) => leaf.render(&mut |name| values.get(name)).map(Some),
            Self::Object { fields, shared } => {
                let mut object = match written {
                    Some(Value::Object(written)) if *shared => written,
                    _ => Map::new(),
                };
                for (key, field) in fields {
                    if let Some(value) = field.render(object.remove(key), values)? {
                        object.insert(key.clone(), value);
                    }
                }
                Ok(Some(object.into()))
            }
        }
    }
}

/// Whether the schema lists a key, at any depth, that the fixed value does not set.
fn leaves_keys_to_model(fixed: &Value, schema: &Value) -> bool {
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    fixed.is_object()
        && properties
            .any(|(key, inner)| fixed.get(key).is_none_or(|f| leaves_keys_to_model(f, inner)))
}

fn hide(schema: &mut Value, key: &str) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.remove(key);
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name != key);
    }
}

/// Whether a server could read this key as part of another, as `meta[role]` is part of `meta`. Under an empty
/// key, nested keys would be read as top-level ones. Either would let a model replace a field that the author
/// fixed.
fn reaches_another(key: &str, fields: &Map<String, Value>) -> bool {
    let mut parents = key.match_indices('[').map(|(at, _)| &key[..at]);
    key.is_empty() || parents.any(|parent| parent.is_empty() || fields.contains_key(parent))
}
