//! Corrects small mistakes in a model's JSON, where the schema leaves no doubt about what was
//! meant.

use std::collections::HashSet;
use std::ptr;

use serde_json::{Number, Value};

use super::outline::{CHOICES, Outline, Types, field_schema, item_schema};

/// JSON in a string may nest as deeply again as the JSON around it.
const MAX_DEPTH_TO_PARSE: usize = 32;
/// Up to here, a float holds every integer.
const MAX_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

/// A part of the schema that applies to a value, or that may do so as one of several alternatives.
#[derive(Clone, Copy)]
struct Part<'s> {
    schema: &'s Value,
    is_certain: bool,
}

pub(super) struct Coercion<'s> {
    outline: Outline<'s>,
    /// Whether to repair the value. If it is already valid, only floats such as `3.0` are changed
    /// to integers.
    repairs: bool,
}

impl<'s> Coercion<'s> {
    pub(super) fn apply(schema: &'s Value, value: &mut Value, repairs: bool) {
        if repairs || holds_whole_float(value) {
            let mut coercion = Self { outline: Outline::new(schema), repairs };
            coercion.visit(value, vec![Part { schema, is_certain: true }], 0);
        }
    }

    fn visit(&mut self, value: &mut Value, parts: Vec<Part<'s>>, depth: usize) {
        if parts.is_empty() {
            return;
        }
        if let Some(coerced) = self.coerced(value, &parts, depth) {
            *value = coerced;
        }
        if !value.is_array() && !value.is_object() {
            return;
        }
        let parts = self.expand(parts, value);
        let below = |child: &dyn Fn(&'s Value) -> Option<&'s Value>| -> Vec<Part<'s>> {
            parts.iter().filter_map(|p| Some(Part { schema: child(p.schema)?, ..*p })).collect()
        };
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(item, below(&|schema| item_schema(schema, index)), depth + 1);
                }
            }
            Value::Object(fields) => fields.retain(|name, field| {
                if field.is_null() && self.repairs {
                    // In a map, a null may mean "remove this key", so only listed fields count.
                    let listed = below(&|schema| schema["properties"].get(name));
                    return self.types(&listed).meets(Types::NULL);
                }
                self.visit(field, below(&|schema| field_schema(schema, name)), depth + 1);
                true
            }),
            _ => {}
        }
    }

    /// Returns the integer that `3.0` stands for, or the array or object that a string holds as
    /// JSON.
    fn coerced(&mut self, value: &Value, parts: &[Part<'s>], depth: usize) -> Option<Value> {
        match value {
            Value::Number(number) => {
                let whole = whole_float(number)?;
                let numbers = self.types(parts) & (Types::INTEGER | Types::FRACTION);
                (numbers == Types::INTEGER).then(|| whole.into())
            }
            Value::String(text) if self.repairs && depth <= MAX_DEPTH_TO_PARSE => {
                let types = self.types(parts);
                let containers = types & (Types::ARRAY | Types::OBJECT);
                if types.meets(Types::STRING) || containers == Types::NONE {
                    return None;
                }
                serde_json::from_str(text).ok().filter(|read| containers.meets(Types::of(read)))
            }
            _ => None,
        }
    }

    fn types(&mut self, parts: &[Part<'s>]) -> Types {
        let (mut certain, mut possible) = (Types::ALL, None);
        for part in parts {
            let types = self.outline.types(part.schema);
            if part.is_certain {
                certain = certain & types;
            } else {
                possible = Some(possible.unwrap_or(Types::NONE) | types);
            }
        }
        certain & possible.unwrap_or(Types::ALL)
    }

    /// Follows references and alternatives. Each part comes once, which keeps a recursive schema
    /// cheap.
    fn expand(&mut self, mut unvisited: Vec<Part<'s>>, value: &Value) -> Vec<Part<'s>> {
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        while let Some(part) = unvisited.pop() {
            if !seen.insert((ptr::from_ref(part.schema), part.is_certain)) {
                continue;
            }
            unvisited.extend(self.outline.also(part.schema).map(|schema| Part { schema, ..part }));
            for branches in CHOICES.iter().filter_map(|keyword| part.schema[keyword].as_array()) {
                let candidates = self.outline.candidates(branches, value);
                let is_certain = part.is_certain && candidates.len() == 1;
                unvisited.extend(candidates.into_iter().map(|schema| Part { schema, is_certain }));
            }
            parts.push(part);
        }
        parts
    }
}

fn whole_float(number: &Number) -> Option<i64> {
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < MAX_EXACT_FLOAT).then_some(float as i64)
}

fn holds_whole_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => whole_float(number).is_some(),
        Value::Array(items) => items.iter().any(holds_whole_float),
        Value::Object(fields) => fields.values().any(holds_whole_float),
        _ => false,
    }
}
