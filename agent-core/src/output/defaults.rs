//! Fills in the defaults that a reply's schema gives.

use serde_json::Value;

/// How many `$ref`s and combinations are followed for one value. They may go round in a circle.
const MAX_HOPS: usize = 6;

/// Gives missing properties their defaults.
pub(super) fn fill(data: &mut Value, schema: &Value) {
    fill_part(data, schema, schema, MAX_HOPS);
}

fn fill_part(data: &mut Value, schema: &Value, root: &Value, hops: usize) {
    let Some(hops) = hops.checked_sub(1) else {
        return;
    };
    for also in also_applying(schema, root) {
        fill_part(data, also, root, hops);
    }
    match data {
        Value::Array(items) if schema["items"].is_object() => {
            items.iter_mut().for_each(|item| fill_part(item, &schema["items"], root, MAX_HOPS));
        }
        Value::Object(fields) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                let refuses_null = property["type"].as_str().is_some_and(|kind| kind != "null");
                match (fields.get_mut(name), property.get("default")) {
                    (Some(field), _) => fill_part(field, property, root, MAX_HOPS),
                    (None, Some(default)) if !(refuses_null && default.is_null()) => {
                        fields.insert(name.clone(), default.clone());
                    }
                    (None, _) => {}
                }
            }
        }
        _ => {}
    }
}

/// The other schemas that are sure to describe the same value: a `$ref`, each of `allOf`, and the
/// only choice besides `null`.
fn also_applying<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let list = |keyword| schema[keyword].as_array().into_iter().flatten();
    let referred =
        schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let choices: Vec<_> =
        list("anyOf").chain(list("oneOf")).filter(|choice| choice["type"] != "null").collect();
    let only_choice = choices.first().filter(|_| choices.len() == 1).copied();
    referred.into_iter().chain(list("allOf")).chain(only_choice).collect()
}
