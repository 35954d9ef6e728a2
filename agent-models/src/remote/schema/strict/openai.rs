//! OpenAI's strict mode, in which no property is optional.

use serde_json::{Value, json};

use super::{close, finite_nesting, is_required, properties};
use crate::remote::schema::{Node, has_type, list, resolve, walk};

const MAX_PROPERTIES: usize = 5000;
const MAX_NESTING: usize = 10;
const MAX_ENUM_VALUES: usize = 1000;
const MAX_NAME_CHARS: usize = 120_000;

/// The schema with every property required, and the optional ones nullable instead.
pub(crate) fn adapt(schema: &Value) -> Option<Value> {
    let mut closed = close(schema, |keyword, _| {
        let bounds = ["minimum", "maximum", "minItems", "maxItems"];
        bounds.contains(&keyword)
    })?;
    let (mut fields, mut options, mut chars) = (0, 0, 0);
    walk(&mut closed, &mut |node| {
        let names: Vec<_> = properties(node).map(|(name, _)| name.clone()).collect();
        let values = list(node.get("enum"));
        fields += names.len();
        options += values.len();
        let texts = values.iter().filter_map(Value::as_str);
        chars += texts.chain(names.iter().map(String::as_str)).map(str::len).sum::<usize>();

        for name in &names {
            if !is_required(node, name) {
                let property = &mut node["properties"][name];
                if !admits_null(property, schema) {
                    *property = json!({ "anyOf": [property, { "type": "null" }] });
                }
            }
        }
        if node.contains_key("properties") {
            node.insert("required".into(), names.into());
        }
    });
    let fits = fields <= MAX_PROPERTIES && options <= MAX_ENUM_VALUES && chars <= MAX_NAME_CHARS;
    let is_shallow = finite_nesting(&closed).is_none_or(|levels| levels <= MAX_NESTING);
    (fits && is_shallow).then_some(closed)
}

/// Removes the nulls that stand for absent properties, so that the value fits `schema` again.
/// Tells whether there were any.
pub(crate) fn restore(value: &mut Value, schema: &Value) -> bool {
    let written = value.clone();
    restore_within(value, &[schema], schema);
    *value != written
}

fn restore_within(value: &mut Value, schemas: &[&Value], document: &Value) {
    let nodes: Vec<_> = schemas.iter().flat_map(|s| branches(s, document)).collect();
    match value {
        Value::Array(items) => {
            let held = nodes.iter().flat_map(|node| [node.get("items"), node.get("prefixItems")]);
            let schemas: Vec<_> = held.flat_map(list).collect();
            for item in items {
                restore_within(item, &schemas, document);
            }
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let declared = nodes.iter().filter_map(|node| node.get("properties")?.get(name));
            let schemas: Vec<_> = declared.collect();
            restore_within(field, &schemas, document);
            let is_meant = || schemas.iter().any(|schema| admits_null(schema, document));
            !field.is_null() || schemas.is_empty() || is_meant()
        }),
        _ => {}
    }
}

fn admits_null(schema: &Value, document: &Value) -> bool {
    let constraints = ["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"];
    let admits = |node: &&Node| {
        has_type(node, "null") || !constraints.iter().any(|keyword| node.contains_key(*keyword))
    };
    *schema == true || branches(schema, document).iter().any(admits)
}

/// The schema, with all that it refers to or offers as alternatives.
fn branches<'a>(schema: &'a Value, document: &'a Value) -> Vec<&'a Node> {
    let mut found: Vec<&Node> = schema.as_object().into_iter().collect();
    let mut visited = 0;
    while let Some(&node) = found.get(visited) {
        let referenced = node.get("$ref").and_then(|to| resolve(document, to));
        let listed = ["anyOf", "oneOf", "allOf"].map(|keyword| list(node.get(keyword)));
        for branch in listed.into_iter().flatten().chain(referenced).filter_map(Value::as_object) {
            if !found.iter().any(|known| std::ptr::eq(*known, branch)) {
                found.push(branch);
            }
        }
        visited += 1;
    }
    found
}
