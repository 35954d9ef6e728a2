//! Makes a tool's schema a plain object at its root, as all providers require.

use serde_json::{Value, json};

use super::{Node, describe, has_type, list, move_to_description, resolve, walk};

/// The most references and nested alternatives that are followed, which also stops any cycle.
const MAX_MERGED: usize = 1000;
const MAX_DEPTH: usize = 16;

/// The schema with a root of `type: object`, `properties`, and no reference or alternatives.
pub(crate) fn object_root(original: &Value) -> Value {
    let mut budget = MAX_MERGED;
    let mut root = flatten(original, original, &mut budget, 0);
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    move_to_description(&mut root, |keyword, _| {
        !matches!(keyword, "$schema" | "enum" | "const" | "not")
    });

    let mut schema = Value::Object(root);
    walk(&mut schema, &mut |node| {
        // OpenAI refuses an array that has no `items`.
        if has_type(node, "array") {
            node.entry("items").or_insert_with(|| json!({}));
        }
    });
    schema
}

fn flatten(schema: &Value, document: &Value, budget: &mut usize, depth: usize) -> Node {
    let Some(node) = schema.as_object().filter(|_| *budget > 0 && depth < MAX_DEPTH) else {
        return Node::new();
    };
    *budget -= 1;
    let mut flat = node.clone();
    let mut flatten = |part: &Value| flatten(part, document, budget, depth + 1);

    let referenced = flat.remove("$ref").and_then(|to| resolve(document, &to));
    for part in referenced.into_iter().chain(list(flat.remove("allOf").as_ref())) {
        let mut part = flatten(part);
        require(&mut flat, list(part.remove("required").as_ref()));
        add_properties(&mut flat, part.remove("properties").as_ref(), "allOf");
        super::inherit(&mut flat, &part.into());
    }
    for keyword in ["anyOf", "oneOf"] {
        let alternatives = flat.remove(keyword);
        let alternatives: Vec<_> = list(alternatives.as_ref()).iter().map(&mut flatten).collect();
        merge_alternatives(&mut flat, &alternatives);
    }
    flat
}

/// Offers every alternative's properties, and requires those that all of them require.
fn merge_alternatives(flat: &mut Node, alternatives: &[Node]) {
    let required: Vec<_> = alternatives.iter().map(|a| list(a.get("required"))).collect();
    let Some(first) = required.first() else {
        return;
    };
    let in_all = |name: &&Value| required.iter().all(|names| names.contains(name));
    require(flat, first.iter().filter(in_all));

    let mut offered = Node::new();
    for alternative in alternatives {
        add_properties(&mut offered, alternative.get("properties"), "anyOf");
    }
    add_properties(flat, offered.get("properties"), "allOf");

    let outlines: Vec<_> = alternatives.iter().map(outline).collect();
    let note = format!("Give the fields of one of these: {}.", outlines.join("; "));
    describe(flat, &note);
}

/// An alternative in brief, such as `kind="circle", radius`.
fn outline(alternative: &Node) -> String {
    let field = |name: &str| {
        let schema = alternative.get("properties").and_then(|all| all.get(name));
        match list(schema.and_then(|schema| schema.get("const").or(schema.get("enum")))) {
            [constant] => format!("{name}={constant}"),
            _ => name.to_owned(),
        }
    };
    let required = list(alternative.get("required")).iter();
    let fields: Vec<_> = required.filter_map(Value::as_str).map(field).collect();
    match alternative.get("description").and_then(Value::as_str) {
        Some(description) => format!("{{{}}} ({description})", fields.join(", ")),
        None => format!("{{{}}}", fields.join(", ")),
    }
}

fn require<'a>(node: &mut Node, names: impl IntoIterator<Item = &'a Value>) {
    for name in names {
        if let Value::Array(required) = node.entry("required").or_insert_with(|| json!([]))
            && !required.contains(name)
        {
            required.push(name.clone());
        }
    }
}

/// Adds properties, joining two schemas of one name with `combinator`.
fn add_properties(node: &mut Node, added: Option<&Value>, combinator: &str) {
    let Value::Object(properties) = node.entry("properties").or_insert_with(|| json!({})) else {
        return;
    };
    for (name, schema) in added.and_then(Value::as_object).into_iter().flatten() {
        let known = properties.entry(name).or_insert_with(|| schema.clone());
        if known == schema {
            continue;
        }
        let is_bare = known.as_object().is_some_and(|known| known.len() == 1);
        match known.get_mut(combinator).and_then(Value::as_array_mut) {
            Some(joined) if is_bare => joined.push(schema.clone()),
            _ => *known = json!({ combinator: [known, schema] }),
        }
    }
}
