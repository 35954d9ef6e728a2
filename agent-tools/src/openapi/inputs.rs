//! What an operation takes: its parameters and its body.

use std::collections::BTreeMap;

use agent_core::http::header::HeaderName;
use agent_core::media_type::essence;
use serde::Deserialize;
use serde_json::Value;

use super::document::{Document, Operation};
use crate::BodyFormat;
use crate::request::{Encoding, Location, Problem, Style};

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
/// OpenAPI says to ignore the first three as parameters. The rest follow from the request.
const RESERVED_HEADERS: [&str; 7] = [
    "accept",
    "authorization",
    "content-type",
    "content-length",
    "cookie",
    "host",
    "transfer-encoding",
];
const MAX_PARAMETERS: usize = 500;

#[derive(Debug)]
pub(super) struct Parameter<'d> {
    pub(super) name: &'d str,
    pub(super) location: Location,
    pub(super) encoding: Encoding,
    pub(super) required: bool,
    pub(super) description: Option<&'d str>,
    pub(super) schema: &'d Value,
}

#[derive(Debug)]
pub(super) struct Body<'d> {
    pub(super) format: BodyFormat,
    /// Its media type, where that is a special kind of JSON.
    pub(super) content_type: Option<&'d str>,
    pub(super) schema: &'d Value,
    pub(super) encodings: BTreeMap<String, Encoding>,
}

impl Body<'_> {
    /// Roughly what it takes, apart from its schema.
    pub(super) fn bytes(&self) -> usize {
        let fields = self.encodings.keys().map(|field| field.len() + size_of::<Encoding>());
        self.content_type.map_or(0, str::len) + fields.sum::<usize>()
    }
}

/// The operation's parameters, with path parameters first. Its own override those of its path item.
pub(super) fn parameters<'d>(
    document: &'d Document,
    operation: &Operation<'d>,
) -> Result<Vec<Parameter<'d>>, Problem> {
    let lists =
        [operation.definition, operation.item].map(|holder| holder["parameters"].as_array());
    let mut all: Vec<Parameter<'d>> = Vec::new();
    for (count, declared) in lists.into_iter().flatten().flatten().enumerate() {
        if count == MAX_PARAMETERS {
            return Err(format!("it has more than {MAX_PARAMETERS} parameters"));
        }
        let parameter = Parameter::new(document.resolve(declared)?)?;
        let is_ignored = match parameter.location {
            Location::Path => !operation.url_path().contains(&format!("{{{}}}", parameter.name)),
            Location::Header => {
                RESERVED_HEADERS.iter().any(|h| h.eq_ignore_ascii_case(parameter.name))
            }
            _ => false,
        };
        if !is_ignored && !all.iter().any(|other| other.is(parameter.location, parameter.name)) {
            all.push(parameter);
        }
    }
    // Some descriptions leave a path's parameters undeclared.
    for (name, _) in operation.url_path().split('{').skip(1).filter_map(|rest| rest.split_once('}'))
    {
        if !all.iter().any(|other| other.is(Location::Path, name)) {
            all.push(Parameter {
                name,
                location: Location::Path,
                encoding: Encoding::new(Style::Simple, None),
                required: true,
                description: None,
                schema: &Value::Null,
            });
        }
    }
    all.sort_by_key(|parameter| parameter.location != Location::Path);
    Ok(all)
}

impl<'d> Parameter<'d> {
    fn new(declared: &'d Value) -> Result<Self, Problem> {
        let name = declared["name"].as_str().ok_or("one of its parameters has no name")?;
        let place = declared["in"].as_str().unwrap_or_default().trim().to_lowercase();
        let location = Location::deserialize(Value::from(place)).map_err(|_| {
            format!("its parameter {name:?} is not in the path, the query, a header or a cookie")
        })?;
        if location == Location::Header && HeaderName::try_from(name).is_err() {
            return Err(format!("its parameter {name:?} is not a header name"));
        }
        let usual = match location {
            Location::Path | Location::Header => Style::Simple,
            Location::Query | Location::Cookie => Style::Form,
        };
        let (encoding, schema) = match declared["content"].as_object().and_then(|c| c.iter().next())
        {
            Some((kind, media)) if is_json(kind) => {
                (Encoding::new(Style::Json, None), &media["schema"])
            }
            Some((_, media)) => (Encoding::new(usual, None), &media["schema"]),
            None => (encoding(declared, usual), &declared["schema"]),
        };
        let required = location == Location::Path || declared["required"] == true;
        let description = declared["description"].as_str();
        Ok(Self { name, location, encoding, required, description, schema })
    }

    pub(super) fn is(&self, location: Location, name: &str) -> bool {
        self.location == location
            && (self.name == name
                || (location == Location::Header && self.name.eq_ignore_ascii_case(name)))
    }
}

fn encoding(declared: &Value, usual: Style) -> Encoding {
    Encoding::new(
        Style::deserialize(&declared["style"]).unwrap_or(usual),
        declared["explode"].as_bool(),
    )
}

/// The operation's body: JSON if the operation takes it, and otherwise a form.
pub(super) fn body<'d>(
    document: &'d Document,
    operation: &Operation<'d>,
) -> Result<Option<Body<'d>>, Problem> {
    let declared = document.resolve(&operation.definition["requestBody"])?;
    let Some(content) = declared["content"].as_object().filter(|content| !content.is_empty())
    else {
        return Ok(None);
    };
    if matches!(operation.method, "get" | "head") {
        let is_needed = declared["required"] == true;
        return if is_needed { Err("it needs a body in a GET request".into()) } else { Ok(None) };
    }
    let is_file = |media: &Value| {
        document.resolve(&media["schema"]).is_ok_and(|schema| schema["format"] == "binary")
    };
    let find = |test: &dyn Fn(&str) -> bool| {
        content
            .iter()
            .filter(|(kind, media)| test(kind) && !is_file(media))
            .min_by_key(|(kind, _)| *kind)
    };
    let json = find(&|kind| essence(kind) == JSON)
        .or_else(|| find(&is_json))
        .or_else(|| find(&|kind| matches!(kind, "*/*" | "application/*")));
    if let Some((kind, media)) = json {
        let content_type = Some(kind.as_str()).filter(|kind| is_json(kind) && !kind.contains('*'));
        let (schema, encodings) = (&media["schema"], BTreeMap::new());
        return Ok(Some(Body { format: BodyFormat::Json, content_type, schema, encodings }));
    }
    let Some((_, form)) = find(&|kind| essence(kind) == FORM) else {
        let kinds = Vec::from_iter(content.keys().map(String::as_str)).join(" or ");
        return Err(format!("its body is {kinds}, and a webhook sends only JSON and forms"));
    };
    let encodings = form["encoding"].as_object().into_iter().flatten().map(|(field, declared)| {
        let holds_json = declared["contentType"].as_str().is_some_and(is_json);
        (field.clone(), encoding(declared, if holds_json { Style::Json } else { Style::Form }))
    });
    let (schema, encodings) = (&form["schema"], encodings.collect());
    Ok(Some(Body { format: BodyFormat::Form, content_type: None, schema, encodings }))
}

/// The kind of JSON to ask for, since a server that has XML as well may prefer that.
pub(super) fn accepted<'d>(document: &'d Document, operation: &Operation<'d>) -> Option<&'d str> {
    let responses = operation.definition["responses"].as_object()?.iter();
    let successes = responses.filter(|(status, _)| status.starts_with('2'));
    let contents = successes.filter_map(|(_, r)| document.resolve(r).ok()?["content"].as_object());
    let kinds = contents.flat_map(|content| content.keys().map(String::as_str));
    kinds.filter(|kind| is_json(kind) && !kind.contains('*')).min()
}

/// Whether a media type is JSON. One with `#` is refused, because the type goes into a header, where `#{`
/// could name a secret.
fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    (essence.ends_with("/json") || essence.ends_with("+json")) && !media_type.contains('#')
}
