//! Converts a description's schemas to self-contained JSON Schema.

use std::collections::{HashMap, HashSet};
use std::ptr;

use agent_core::schema::Schema;
use agent_core::template::value_text;
use serde_json::{Map, Value, json};

use super::document::Document;
use crate::request::Problem;
use crate::request::schema::{
    CONSTRAINTS, HOLD_SCHEMAS, HOLD_SCHEMAS_BY_NAME, is_plain_object, translate, walk,
};

type Keywords = Map<String, Value>;

/// Beyond these, one operation would not fit a model's window.
const MAX_REFERRED: usize = 400;
const MAX_BYTES: usize = 1 << 20;
/// Roughly what a keyword takes as JSON, apart from any long value.
const BYTES_PER_KEYWORD: usize = 24;
/// Below this depth, a reference is no longer replaced by what it points to.
const MAX_INLINED_DEPTH: usize = 24;
/// What a model can use, beside the keywords that constrain a value.
const HINTS: [&str; 5] = ["default", "deprecated", "description", "nullable", "title"];
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// Converts the schemas of one operation. A schema that is referred to once is inlined, and the others go
/// into `$defs`, which keeps the result linear in the description's size.
pub(super) struct Converter<'d> {
    document: &'d Document,
    uses: HashMap<*const Value, usize>,
    /// The schemas that go into `$defs`, with their names there.
    shared: Vec<(String, &'d Value)>,
    /// The referred schemas that are being inlined, outermost first.
    open: Vec<&'d Value>,
    pub(super) bytes: usize,
}

/// Where a schema stands.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    /// Whether it describes a whole parameter or body. Its fields must be listed directly, so its references
    /// are always inlined.
    is_top: bool,
}

impl<'d> Converter<'d> {
    pub(super) fn new(
        document: &'d Document,
        mut unvisited: Vec<&'d Value>,
    ) -> Result<Self, Problem> {
        let mut uses = HashMap::new();
        while let Some(schema) = unvisited.pop() {
            if let Some(reference) = schema["$ref"].as_str() {
                let target = document.lookup(reference)?;
                let count = uses.entry(ptr::from_ref(target)).or_insert(0);
                *count += 1;
                unvisited.extend((*count == 1).then_some(target));
            }
            if uses.len() > MAX_REFERRED {
                return Err(format!("its arguments refer to more than {MAX_REFERRED} schemas"));
            }
            for (keyword, inner) in schema.as_object().into_iter().flatten() {
                match inner {
                    Value::Object(named) if holds_named(keyword) => {
                        unvisited.extend(named.values().filter(|s| !is_read_only(document, s, 0)));
                    }
                    _ if !HOLD_SCHEMAS.contains(&keyword.as_str()) => {}
                    Value::Array(schemas) => unvisited.extend(schemas),
                    schema => unvisited.push(schema),
                }
            }
        }
        Ok(Self { document, uses, shared: Vec::new(), open: Vec::new(), bytes: 0 })
    }

    /// The schema of a parameter or a body.
    pub(super) fn convert(&mut self, schema: &'d Value) -> Result<Keywords, Problem> {
        Ok(match self.schema(schema, Place { depth: 0, is_top: true })? {
            Value::Object(keywords) => keywords,
            _ => Keywords::new(),
        })
    }

    /// The `$defs` that the converted schemas refer to.
    pub(super) fn definitions(&mut self) -> Result<Keywords, Problem> {
        let mut definitions = Keywords::new();
        while let Some((name, schema)) = self.shared.get(definitions.len()).cloned() {
            definitions.insert(name, self.schema(schema, Place::default())?);
        }
        Ok(definitions)
    }

    fn schema(&mut self, source: &'d Value, place: Place) -> Result<Value, Problem> {
        let Value::Object(keywords) = source else {
            return Ok(if source.is_boolean() { source.clone() } else { json!({}) });
        };
        let (mut own, mut parts) = (Keywords::new(), Vec::new());
        let beside = Place { depth: place.depth + 1, ..place };
        let below = Place { is_top: false, ..beside };
        for (keyword, value) in keywords {
            let converted = match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => {
                    parts.push(self.referred(reference, beside)?);
                    continue;
                }
                ("allOf", Value::Array(all)) => {
                    for part in all {
                        parts.push(self.schema(part, beside)?);
                    }
                    continue;
                }
                (_, Value::Object(named)) if holds_named(keyword) => {
                    self.bytes += named.keys().map(String::len).sum::<usize>();
                    let document = self.document;
                    let written = named.iter().filter(|(_, s)| !is_read_only(document, s, 0));
                    let converted =
                        written.map(|(name, s)| Ok((name.clone(), self.schema(s, below)?)));
                    Value::Object(converted.collect::<Result<_, Problem>>()?)
                }
                (keyword, Value::Array(schemas)) if HOLD_SCHEMAS.contains(&keyword) => {
                    schemas.iter().map(|s| self.schema(s, below)).collect::<Result<_, _>>()?
                }
                (keyword, _) if HOLD_SCHEMAS.contains(&keyword) => self.schema(value, below)?,
                (keyword, Value::String(text)) if is_bound(keyword) => match text.trim().parse() {
                    Ok(number) => Value::Number(number),
                    Err(_) => continue,
                },
                (keyword, _) if is_usable(keyword, value) => {
                    self.bytes += value_text(value).len();
                    value.clone()
                }
                _ => continue,
            };
            self.bytes += BYTES_PER_KEYWORD;
            own.insert(keyword.clone(), converted);
        }
        self.bytes += BYTES_PER_KEYWORD;
        if self.bytes > MAX_BYTES {
            return Err("the schema of its arguments is over 1 MiB".into());
        }
        for part in parts {
            merge(&mut own, part);
        }
        self.finish(&mut own, source, place);
        Ok(own.into())
    }

    fn finish(&self, own: &mut Keywords, source: &'d Value, place: Place) {
        // Real alternatives overlap, and only the server can read their `discriminator`.
        if !own.contains_key("anyOf")
            && let Some(choices) = own.remove("oneOf")
        {
            own.insert("anyOf".into(), choices);
        }
        fit_enum_to_type(own);
        if place.is_top {
            own.remove("nullable");
        }
        translate(own, false);
        if let Some(Value::Array(required)) = own.get_mut("required") {
            let mut seen = HashSet::new();
            required.retain(|name| {
                name.as_str().is_some_and(|name| {
                    seen.insert(name.to_owned()) && !self.has_read_only(source, name)
                })
            });
        }
    }

    fn referred(&mut self, reference: &str, place: Place) -> Result<Value, Problem> {
        let target = self.document.lookup(reference)?;
        let is_open = self.open.iter().any(|open| ptr::eq(*open, target));
        let is_single = self.uses.get(&ptr::from_ref(target)) == Some(&1);
        if (is_single || place.is_top) && !is_open && place.depth < MAX_INLINED_DEPTH {
            self.open.push(target);
            let converted = self.schema(target, place);
            self.open.pop();
            return converted;
        }
        let known = self.shared.iter().find(|(_, shared)| ptr::eq(*shared, target));
        let name = known.map(|(name, _)| name.clone()).unwrap_or_else(|| {
            let last = reference.rsplit('/').next().unwrap_or_default();
            let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            while self.shared.iter().any(|(taken, _)| *taken == name) {
                name.push('_');
            }
            self.shared.push((name.clone(), target));
            name
        });
        self.bytes += name.len();
        Ok(json!({ "$ref": format!("#/$defs/{name}") }))
    }

    /// Whether the object, or one that it extends, marks this property as `readOnly`.
    fn has_read_only(&self, schema: &'d Value, name: &str) -> bool {
        let (mut unvisited, mut seen) = (vec![schema], HashSet::new());
        while let Some(schema) = unvisited.pop() {
            if is_read_only(self.document, &schema["properties"][name], 0) {
                return true;
            }
            unvisited
                .extend(bases(self.document, schema).filter(|s| seen.insert(ptr::from_ref(*s))));
        }
        false
    }
}

fn holds_named(keyword: &str) -> bool {
    HOLD_SCHEMAS_BY_NAME.contains(&keyword) && !matches!(keyword, "$defs" | "definitions")
}

/// The schemas that this one extends, through `$ref` or `allOf`.
fn bases<'d>(document: &'d Document, schema: &'d Value) -> impl Iterator<Item = &'d Value> {
    let referred = schema["$ref"].as_str().and_then(|reference| document.lookup(reference).ok());
    referred.into_iter().chain(schema["allOf"].as_array().into_iter().flatten())
}

fn is_read_only(document: &Document, schema: &Value, hops: usize) -> bool {
    schema["readOnly"].as_bool().unwrap_or_else(|| {
        hops < 3
            && bases(document, schema).take(4).any(|base| is_read_only(document, base, hops + 1))
    })
}

/// Whether to keep a keyword. Descriptions often have malformed ones, which are dropped, since the server
/// validates the request anyway.
fn is_usable(keyword: &str, value: &Value) -> bool {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    match keyword {
        "type" => value.as_array().map_or(is_type(value), |names| names.iter().all(is_type)),
        "description" | "title" | "format" => value.is_string(),
        // With the slashes of a JavaScript literal around it, a pattern would match nothing.
        "pattern" => value.as_str().is_some_and(|pattern| !pattern.starts_with("/^")),
        "enum" => value.as_array().is_some_and(|options| !options.is_empty()),
        "required" => value.is_array(),
        "deprecated" | "nullable" | "uniqueItems" => *value == true,
        "exclusiveMaximum" | "exclusiveMinimum" => value.is_number() || value.is_boolean(),
        "$ref" | "dependencies" => false,
        _ if is_bound(keyword) => value.is_number(),
        _ => CONSTRAINTS.contains(&keyword) || HINTS.contains(&keyword),
    }
}

fn is_bound(keyword: &str) -> bool {
    (keyword.starts_with("max") || keyword.starts_with("min")) && CONSTRAINTS.contains(&keyword)
}

/// Rewrites an `enum` whose options are not of the schema's type, since no value could satisfy both.
fn fit_enum_to_type(own: &mut Keywords) {
    let Some(kind) = own.get("type").cloned() else { return };
    let Some(Value::Array(options)) = own.get_mut("enum") else { return };
    match kind.as_str() {
        Some("string") => {
            for option in options.iter_mut().filter(|o| o.is_number() || o.is_boolean()) {
                *option = option.to_string().into();
            }
        }
        Some("boolean" | "integer" | "number") => {
            for option in options {
                let read = option.as_str().and_then(|text| text.parse::<Value>().ok());
                if let Some(meant) = read.filter(|read| read.is_number() || read.is_boolean()) {
                    *option = meant;
                }
            }
            // Some list the names of the numbers.
            if own["enum"].as_array().is_some_and(|options| options.iter().all(Value::is_string)) {
                own.remove("enum");
            }
        }
        Some("array") if !options.iter().any(Value::is_array) => {
            let options = own.remove("enum").unwrap_or_default();
            if let Value::Object(items) = own.entry("items").or_insert(json!({})) {
                items.entry("enum").or_insert(options);
                fit_enum_to_type(items);
            }
        }
        _ => {}
    }
}

/// Merges a schema that must also be satisfied. Models do better with one flat object, so `allOf` is used
/// only if keywords conflict.
fn merge(own: &mut Keywords, part: Value) {
    let is_plain = is_plain_object(&part) && (own.get("type")).is_none_or(|kind| kind == "object");
    let Value::Object(part) = part else { return };
    let fits = |(keyword, value): (&String, &Value)| {
        HINTS.contains(&keyword.as_str())
            || (is_plain && matches!(keyword.as_str(), "properties" | "required"))
            || (keyword == "required" && value.is_array())
            || own.get(keyword).is_none_or(|ours| ours == value)
    };
    if !part.iter().all(fits) {
        if let Value::Array(all) = own.entry("allOf").or_insert(json!([])) {
            all.push(part.into());
        }
        return;
    }
    for (keyword, value) in part {
        match (keyword.as_str(), own.get_mut(&keyword), value) {
            (_, None, value) => _ = own.insert(keyword, value),
            ("required", Some(Value::Array(ours)), Value::Array(more)) => ours.extend(more),
            ("properties", Some(Value::Object(ours)), Value::Object(more)) => {
                for (name, property) in more {
                    match ours.get_mut(&name) {
                        Some(Value::Object(earlier)) => merge(earlier, property),
                        _ => _ = ours.insert(name, property),
                    }
                }
            }
            _ => {}
        }
    }
}

/// Drops each pattern that our validator cannot compile. The server still checks it.
pub(super) fn drop_invalid_patterns(schema: &mut Value) {
    let compiles = |pattern: &str| Schema::new(&json!({ "pattern": pattern })).is_ok();
    walk(schema, &mut |keywords| {
        if keywords.get("pattern").and_then(Value::as_str).is_some_and(|p| !compiles(p)) {
            keywords.remove("pattern");
        }
        let keyed = keywords.get("patternProperties").and_then(Value::as_object);
        if keyed.is_some_and(|keyed| !keyed.keys().all(|pattern| compiles(pattern))) {
            keywords.remove("patternProperties");
            keywords.insert("additionalProperties".into(), true.into());
        }
    });
}
