//! JSON Schemas rewritten to what each provider accepts.
//!
//! One refused schema fails the whole request. A rewrite may say less than the original, since
//! what the model writes is validated against the original afterwards.

#[cfg(feature = "openai")]
mod gemini;
mod root;
pub(crate) mod strict;

use serde_json::{Map, Value, json};

#[cfg(feature = "openai")]
pub(crate) use gemini::for_gemini;
pub(crate) use root::object_root;

type Node = Map<String, Value>;

/// Keywords that hold a map of schemas.
const SCHEMA_MAPS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// Keywords that hold a schema or a list of them.
const SCHEMA_HOLDERS: [&str; 5] = ["items", "prefixItems", "anyOf", "oneOf", "allOf"];
/// Keywords that tell a model nothing, and so are not worth moving to a description.
const ANNOTATIONS: [&str; 6] = ["$schema", "$id", "$comment", "$defs", "definitions", "title"];

/// Calls `visit` on every subschema, parents first. The schema `true` is visited as `{}`.
fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Node)) {
    if *schema == true {
        *schema = json!({});
    }
    if let Value::Object(node) = schema {
        visit(node);
        children(node).for_each(|child| walk(child, visit));
    }
}

fn children(node: &mut Node) -> impl Iterator<Item = &mut Value> {
    node.iter_mut().flat_map(|(keyword, value)| {
        if SCHEMA_MAPS.contains(&keyword.as_str()) {
            let schemas = value.as_object_mut().into_iter().flat_map(Map::values_mut);
            return schemas.collect();
        }
        match value {
            _ if !SCHEMA_HOLDERS.contains(&keyword.as_str()) => Vec::new(),
            Value::Array(schemas) => schemas.iter_mut().collect(),
            schema => vec![schema],
        }
    })
}

/// The schema that a reference within the document points at.
fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// The items of a keyword that holds a list, or its one value.
fn list(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(items)) => items,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}

fn has_type(node: &Node, name: &str) -> bool {
    list(node.get("type")).iter().any(|kind| kind == name)
}

/// Copies to `node` each keyword of `other` that it lacks.
fn inherit(node: &mut Node, other: &Value) {
    for (keyword, value) in other.as_object().into_iter().flatten() {
        node.entry(keyword).or_insert_with(|| value.clone());
    }
}

pub(crate) fn describe(node: &mut Node, note: &str) {
    let description = match node.get("description").and_then(Value::as_str) {
        Some(description) => format!("{description}\n{note}"),
        None => note.to_owned(),
    };
    node.insert("description".into(), description.into());
}

/// Moves the keywords that a provider refuses into the description, where the model still reads them.
fn move_to_description(node: &mut Node, is_accepted: impl Fn(&str, &Value) -> bool) {
    let (accepted, mut refused): (Node, Node) = std::mem::take(node)
        .into_iter()
        .partition(|(keyword, value)| keyword == "description" || is_accepted(keyword, value));
    *node = accepted;
    refused.retain(|keyword, value| match keyword.as_str() {
        "additionalProperties" => value.is_object(),
        keyword => !ANNOTATIONS.contains(&keyword),
    });
    if !refused.is_empty() {
        describe(node, &Value::Object(refused).to_string());
    }
}

/// Restates `oneOf`, `const`, a lone `allOf` and tuples in the keywords that all dialects share.
fn simplify(node: &mut Node) {
    if let [only] = list(node.get("allOf")) {
        let only = only.clone();
        node.remove("allOf");
        inherit(node, &only);
    }
    if !node.contains_key("anyOf")
        && let Some(alternatives) = node.remove("oneOf")
    {
        node.insert("anyOf".into(), alternatives);
    }
    if let Some(constant) = node.remove("const") {
        node.insert("enum".into(), json!([constant]));
    }
    let tuple = node.get("prefixItems").or(node.get("items"));
    if let Some(Value::Array(members)) = tuple {
        node.insert("items".into(), json!({ "anyOf": members }));
        node.remove("prefixItems");
    }
    let options = list(node.get("enum"));
    if !options.is_empty() && options.iter().all(Value::is_string) {
        node.insert("type".into(), "string".into());
    }
}
