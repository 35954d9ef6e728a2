//! A schema inferred from sample values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// The narrowest useful schema that all the samples fit.
pub(super) fn schema(samples: &[&Value]) -> Value {
    let types: BTreeSet<&str> = samples.iter().map(|sample| type_name(sample)).collect();
    // A `null` or an empty list says nothing about what belongs there.
    let mut schema = match Vec::from_iter(types).as_slice() {
        [] | ["null"] => return json!({}),
        [only] => json!({"type": only}),
        several => json!({"type": several}),
    };
    if samples.iter().any(|sample| sample.is_array()) {
        let items: Vec<&Value> =
            samples.iter().filter_map(|sample| sample.as_array()).flatten().collect();
        schema["items"] = self::schema(&items);
    }
    let objects: Vec<_> = samples.iter().filter_map(|sample| sample.as_object()).collect();
    let mut fields = BTreeMap::<&str, Vec<&Value>>::new();
    for (name, value) in objects.iter().copied().flatten() {
        fields.entry(name).or_default().push(value);
    }
    if !fields.is_empty() {
        schema["properties"] =
            fields.iter().map(|(name, values)| (*name, self::schema(values))).collect();
        schema["required"] = fields
            .iter()
            .filter(|(_, values)| values.len() == objects.len())
            .map(|(name, _)| *name)
            .collect();
        schema["additionalProperties"] = false.into();
    }
    schema
}

/// Whole numbers are numbers: a sample price of 100 must not forbid 99.5.
fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
