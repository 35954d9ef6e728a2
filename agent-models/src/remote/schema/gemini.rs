//! The subset of OpenAPI's schemas that Gemini takes.

use serde_json::{Value, json};

use super::{Node, children, has_type, inherit, list, move_to_description, resolve, simplify};

/// Inlining can multiply a schema's size, so after this many references the rest become plain objects.
const MAX_INLINED: usize = 1000;
const MAX_NESTED_REFERENCES: usize = 16;

/// The schema with references inlined, `nullable` for type lists, and known keywords only.
pub(crate) fn for_gemini(document: &Value) -> Value {
    let mut schema = document.clone();
    let mut inliner = Inliner { document, open: Vec::new(), budget: MAX_INLINED };
    inliner.rewrite(&mut schema);
    schema
}

struct Inliner<'a> {
    document: &'a Value,
    /// The references being inlined, outermost first.
    open: Vec<Value>,
    budget: usize,
}

impl Inliner<'_> {
    fn rewrite(&mut self, schema: &mut Value) {
        let Value::Object(node) = schema else {
            *schema = json!({});
            return;
        };
        let depth = self.open.len();
        loop {
            simplify(node);
            lift_null(node);
            let Some(reference) = node.remove("$ref") else {
                break;
            };
            self.inline(node, reference);
        }
        if has_type(node, "array") {
            node.entry("items").or_insert_with(|| json!({}));
        }
        move_to_description(node, is_accepted);
        children(node).for_each(|child| self.rewrite(child));
        self.open.truncate(depth);
    }

    fn inline(&mut self, node: &mut Node, reference: Value) {
        let has_room = self.budget > 0 && self.open.len() < MAX_NESTED_REFERENCES;
        match resolve(self.document, &reference) {
            Some(target) if has_room && !self.open.contains(&reference) => {
                inherit(node, target);
                self.open.push(reference);
                self.budget -= 1;
            }
            _ => inherit(node, &json!({ "type": "object" })),
        }
    }
}

/// Turns a null type, option or alternative into `nullable`, and other type lists into `anyOf`.
fn lift_null(node: &mut Node) {
    let mut nullable = false;
    let nulls =
        [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))];
    for (keyword, null) in nulls {
        if let Some(Value::Array(items)) = node.get_mut(keyword) {
            nullable |= items.contains(&null);
            items.retain(|item| *item != null);
        }
    }
    if nullable {
        node.insert("nullable".into(), true.into());
    }
    if let [only] = list(node.get("anyOf")) {
        let only = only.clone();
        node.remove("anyOf");
        inherit(node, &only);
        simplify(node);
        return lift_null(node);
    }
    match list(node.remove("type").as_ref()) {
        [] => {}
        [kind] => inherit(node, &json!({ "type": kind })),
        kinds => {
            let alternatives = kinds.iter().map(|kind| json!({ "type": kind }));
            node.entry("anyOf").or_insert(alternatives.collect());
        }
    }
}

fn is_accepted(keyword: &str, value: &Value) -> bool {
    match keyword {
        "type" | "nullable" | "properties" | "required" | "items" | "anyOf" => true,
        "minimum" | "maximum" | "minItems" | "maxItems" | "minLength" | "maxLength" => true,
        "enum" => list(Some(value)).iter().all(Value::is_string),
        "format" => value == "date-time",
        _ => false,
    }
}
