//! Schemas for constrained decoding, which takes less of JSON Schema than plain tool use does.

#[cfg(feature = "anthropic")]
pub(crate) mod anthropic;
#[cfg(feature = "openai")]
pub(crate) mod openai;

use serde_json::Value;

use super::{Node, children, has_type, list, move_to_description, resolve, simplify, walk};

const FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// Forbids additional properties in every object, and moves the keywords that are not accepted into
/// descriptions. Returns `None` if the schema allows values of any shape, which strict mode cannot express.
fn close(schema: &Value, is_accepted: impl Fn(&str, &Value) -> bool) -> Option<Value> {
    let mut closed = schema.clone();
    let mut expressible = true;
    walk(&mut closed, &mut |node| {
        simplify(node);
        expressible &= has_known_shape(node, schema);
        if node.contains_key("$ref") {
            node.retain(|keyword, _| keyword == "$ref");
        }
        move_to_description(node, |keyword, value| match keyword {
            "type" | "properties" | "required" | "items" | "anyOf" | "enum" => true,
            "$ref" | "$defs" | "definitions" => true,
            "format" => FORMATS.iter().any(|format| value == format),
            _ => is_accepted(keyword, value),
        });
        if has_type(node, "object") {
            node.insert("additionalProperties".into(), false.into());
        }
    });
    expressible.then_some(closed)
}

fn has_known_shape(node: &Node, document: &Value) -> bool {
    let has = |keyword| node.contains_key(keyword);
    if let Some(reference) = node.get("$ref") {
        return resolve(document, reference).is_some() && !has("properties");
    }
    let is_map = node.get("additionalProperties").is_some_and(|more| *more != false);
    let is_open = is_map || has("patternProperties") || !has("properties") || has("anyOf");
    (has("type") || has("anyOf")) && !has("allOf") && !(has_type(node, "object") && is_open)
}

fn properties(node: &Node) -> impl Iterator<Item = (&String, &Value)> {
    let properties = node.get("properties").and_then(Value::as_object);
    properties.into_iter().flatten()
}

fn is_required(node: &Node, name: &str) -> bool {
    list(node.get("required")).iter().any(|known| known == name)
}

/// How deep objects nest, references followed. `None` for a recursive or enormous schema.
fn nesting(schema: &Value, document: &Value, fuel: &mut usize, hops: usize) -> Option<usize> {
    *fuel = fuel.checked_sub(1)?;
    if let Some(reference) = schema.get("$ref") {
        return nesting(resolve(document, reference)?, document, fuel, hops.checked_sub(1)?);
    }
    let mut node = schema.as_object()?.clone();
    node.retain(|keyword, _| !matches!(keyword.as_str(), "$defs" | "definitions"));
    let own = usize::from(has_type(&node, "object"));
    children(&mut node).try_fold(own, |deepest, child| {
        Some(deepest.max(own + nesting(child, document, fuel, hops)?))
    })
}

fn finite_nesting(schema: &Value) -> Option<usize> {
    nesting(schema, schema, &mut 20_000, 16)
}
