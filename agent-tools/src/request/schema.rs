//! Edits to an author's JSON Schemas, before they become part of a tool's.

use agent_core::schema::Schema;
use serde_json::{Map, Value, json};

use super::Problem;

type Keywords = Map<String, Value>;

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
pub(crate) const HOLD_SCHEMAS_BY_NAME: &[&str] =
    &["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];
#[rustfmt::skip]
pub(crate) const HOLD_SCHEMAS: &[&str] = &[
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not",
    "oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
];
#[rustfmt::skip]
pub(crate) const CONSTRAINTS: &[&str] = &[
    "$ref", "const", "dependencies", "dependentRequired", "enum", "exclusiveMaximum", "exclusiveMinimum",
    "format", "maxContains", "maxItems", "maxLength", "maxProperties", "maximum", "minContains", "minItems",
    "minLength", "minProperties", "minimum", "multipleOf", "pattern", "required", "type", "uniqueItems",
];
#[rustfmt::skip]
const ANNOTATIONS: &[&str] = &[
    "$comment", "$id", "$schema", "default", "deprecated", "description", "example", "examples", "id",
    "nullable", "readOnly", "title", "writeOnly",
];

/// Calls `visit` on a schema and then on every schema inside it.
pub(crate) fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Keywords)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| walk(schema, visit)),
        Value::Object(keywords) => {
            visit(keywords);
            for (keyword, inner) in keywords {
                if HOLD_SCHEMAS.contains(&keyword.as_str()) {
                    walk(inner, visit);
                } else if HOLD_SCHEMAS_BY_NAME.contains(&keyword.as_str())
                    && let Value::Object(named) = inner
                {
                    named.values_mut().for_each(|schema| walk(schema, visit));
                }
            }
        }
        _ => {}
    }
}

/// Turns OpenAPI 3.0's dialect into JSON Schema. It refuses misspelt keywords, which a validator would
/// silently ignore.
pub(crate) fn normalise(mut schema: Value) -> Result<Value, Problem> {
    let names_draft = schema.get("$schema").is_some();
    let mut problems = Vec::new();
    walk(&mut schema, &mut |keywords| {
        problems.extend(keywords.keys().filter_map(|word| misspelling(word)));
        translate(keywords, names_draft);
    });
    problems.extend(Schema::new(&schema).err().map(|error| error.to_string()));
    if problems.is_empty() { Ok(schema) } else { Err(problems.join("; ")) }
}

/// Rewrites the keywords that OpenAPI 3.0 spells in its own way, in one schema and none inside it.
pub(crate) fn translate(keywords: &mut Keywords, names_draft: bool) {
    lift_required(keywords);
    if !names_draft {
        merge_bound(keywords, "exclusiveMinimum", "minimum");
        merge_bound(keywords, "exclusiveMaximum", "maximum");
    }
    if keywords.remove("nullable") == Some(true.into()) {
        add_null(keywords);
    }
}

fn misspelling(word: &str) -> Option<Problem> {
    let lists = [CONSTRAINTS, HOLD_SCHEMAS, HOLD_SCHEMAS_BY_NAME, ANNOTATIONS];
    if lists.iter().any(|list| list.contains(&word)) {
        return None;
    }
    let mut keywords = lists.iter().flat_map(|list| list.iter());
    let meant = keywords.find(|known| known.len() > 3 && strsim::osa_distance(known, word) == 1)?;
    Some(format!("`{word}` is no JSON Schema keyword: write `{meant}`"))
}

/// Moves `required: true` from each property into the object's list.
fn lift_required(keywords: &mut Keywords) {
    let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
    let lifted = properties.into_iter().flatten().filter_map(|(name, schema)| {
        let required = schema.get("required")?.as_bool()?;
        schema.as_object_mut()?.remove("required");
        required.then(|| Value::from(name.as_str()))
    });
    for name in lifted.collect::<Vec<_>>() {
        add_once(keywords.entry("required").or_insert(Value::Array(vec![])), name);
    }
}

fn merge_bound(keywords: &mut Keywords, exclusive: &str, inclusive: &str) {
    if keywords.get(exclusive).is_some_and(Value::is_boolean)
        && keywords.remove(exclusive) == Some(true.into())
        && let Some(bound) = keywords.remove(inclusive)
    {
        keywords.insert(exclusive.into(), bound);
    }
}

fn add_null(keywords: &mut Keywords) {
    if let Some(kinds) = keywords.get_mut("type") {
        if kinds.is_string() {
            *kinds = vec![kinds.take()].into();
        }
        add_once(kinds, "null".into());
    }
    if let Some(choices) = keywords.get_mut("enum") {
        add_once(choices, Value::Null);
    }
    // These would still refuse a null, so it becomes an alternative to them.
    let strict = ["$ref", "allOf", "anyOf", "oneOf"].map(|keyword| keywords.remove_entry(keyword));
    let strict = Keywords::from_iter(strict.into_iter().flatten());
    if !strict.is_empty() {
        keywords.insert("anyOf".into(), json!([strict, { "type": "null" }]));
    }
}

fn add_once(list: &mut Value, item: Value) {
    if let Value::Array(items) = list
        && !items.contains(&item)
    {
        items.push(item);
    }
}

/// Whether a schema says no more than which properties an object has.
pub(crate) fn is_plain_object(schema: &Value) -> bool {
    let kind = schema.get("type");
    kind.map_or(schema.get("properties").is_some(), |kind| kind == "object") && !says_more(schema)
}

fn says_more(schema: &Value) -> bool {
    schema.as_object().into_iter().flat_map(Keywords::keys).any(|keyword| match keyword.as_str() {
        "type" | "properties" | "required" | "additionalProperties" | "description" => false,
        keyword if DEFINITIONS.contains(&keyword) => false,
        keyword => [CONSTRAINTS, HOLD_SCHEMAS, HOLD_SCHEMAS_BY_NAME]
            .iter()
            .any(|list| list.contains(&keyword)),
    })
}

/// Forbids additional properties in each object that lists its properties, unless the author allowed them. A
/// model could otherwise add `"role": "admin"` to any body.
pub(crate) fn close(schema: &mut Value) {
    if let Some(items) = schema.get_mut("items") {
        close(items);
    }
    let is_nullable = schema.get("type").is_some_and(|kind| *kind == json!(["object", "null"]));
    let is_plain = is_plain_object(schema) || (is_nullable && !says_more(schema));
    let required = schema.get("required").and_then(Value::as_array).cloned();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    properties.values_mut().for_each(close);
    let is_listed = |name: &Value| name.as_str().is_some_and(|n| properties.contains_key(n));
    let lists_all = !properties.is_empty() && required.iter().flatten().all(is_listed);
    if let (true, Value::Object(keywords)) = (is_plain && lists_all, schema) {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
}

fn points_at_definition(reference: &str) -> bool {
    (reference.split('/').nth(1)).is_some_and(|keyword| DEFINITIONS.contains(&keyword))
}

/// Whether a `$ref` means the schema as a whole, which must then stay in one piece.
pub(crate) fn refers_to_itself(schema: &mut Value) -> bool {
    let mut found = false;
    walk(schema, &mut |keywords| {
        found |= keywords.get("$ref").is_some_and(|target| target == "#");
    });
    found
}

/// Rewrites a schema's references so that it can be placed at `pointer` in `root`. Its definitions and
/// `$schema` move to `root`.
pub(super) fn embed(schema: &mut Value, pointer: &str, root: &mut Keywords) -> Result<(), Problem> {
    walk(schema, &mut |keywords| {
        if let Some(Value::String(reference)) = keywords.get_mut("$ref")
            && (reference == "#" || reference.starts_with("#/"))
            && !points_at_definition(reference)
        {
            reference.insert_str(1, pointer);
        }
    });
    let Value::Object(keywords) = schema else {
        return Ok(());
    };
    keywords.remove("$id");
    root.extend(keywords.remove_entry("$schema"));
    for keyword in DEFINITIONS {
        let Some(Value::Object(definitions)) = keywords.remove(keyword) else {
            continue;
        };
        let shared = root.entry(keyword).or_insert(Map::new().into());
        for (name, definition) in definitions {
            if shared.get(&name).is_some_and(|other| *other != definition) {
                return Err(format!("two schemas define `{name}` differently: rename one"));
            }
            shared[name] = definition;
        }
    }
    Ok(())
}
