//! What a schema says about a value at a glance: which types it allows, and which of its parts
//! apply.

use std::collections::{HashMap, HashSet};
use std::ops::{BitAnd, BitOr};
use std::ptr;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// The keywords that list alternatives.
pub(super) const CHOICES: [&str; 2] = ["anyOf", "oneOf"];

/// A set of JSON types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    pub(super) const ALL: Self = Self(0x7f);
    pub(super) const NULL: Self = Self(1);
    const BOOLEAN: Self = Self(2);
    pub(super) const INTEGER: Self = Self(4);
    pub(super) const FRACTION: Self = Self(8);
    pub(super) const STRING: Self = Self(16);
    pub(super) const ARRAY: Self = Self(32);
    pub(super) const OBJECT: Self = Self(64);

    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(n) if n.as_f64().is_some_and(|n| n.fract() != 0.0) => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    fn named(name: &Value) -> Self {
        match name {
            Value::Array(names) => names.iter().map(Self::named).fold(Self::NONE, BitOr::bitor),
            name => match name.as_str() {
                Some("null") => Self::NULL,
                Some("boolean") => Self::BOOLEAN,
                Some("integer") => Self::INTEGER,
                Some("number") => Self::INTEGER | Self::FRACTION,
                Some("string") => Self::STRING,
                Some("array") => Self::ARRAY,
                Some("object") => Self::OBJECT,
                _ => Self::ALL,
            },
        }
    }

    /// Whether the two sets have a type in common.
    pub(super) fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Answers questions about the parts of one schema. If it cannot tell whether something is allowed,
/// it assumes so.
pub(super) struct Outline<'s> {
    root: &'s Value,
    types: HashMap<*const Value, Types>,
}

impl<'s> Outline<'s> {
    pub(super) fn new(root: &'s Value) -> Self {
        Self { root, types: HashMap::new() }
    }

    /// The schemas that a value must fit as well as this one: its `$ref` and each of its `allOf`.
    pub(super) fn also(&self, schema: &'s Value) -> impl Iterator<Item = &'s Value> + use<'s> {
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        let referred = pointer.and_then(|pointer| {
            self.root.pointer(&percent_decode_str(pointer).decode_utf8().ok()?)
        });
        referred.into_iter().chain(list(&schema["allOf"]))
    }

    pub(super) fn types(&mut self, schema: &'s Value) -> Types {
        if let Some(known) = self.types.get(&ptr::from_ref(schema)) {
            return *known;
        }
        // References may go round in a circle.
        self.types.insert(schema, Types::ALL);
        let mut types = if *schema == false { Types::NONE } else { Types::named(&schema["type"]) };
        if let Some(options) = options(schema) {
            types = types & options.iter().map(Types::of).fold(Types::NONE, BitOr::bitor);
        }
        for also in self.also(schema) {
            types = types & self.types(also);
        }
        for branches in CHOICES.iter().filter_map(|keyword| schema[keyword].as_array()) {
            types = types & branches.iter().fold(Types::NONE, |any, one| any | self.types(one));
        }
        self.types.insert(schema, types);
        types
    }

    /// The alternatives that the value may be meant for, going by its type and by a tag such as
    /// `"op": "add"`.
    pub(super) fn candidates(&mut self, branches: &'s [Value], value: &Value) -> Vec<&'s Value> {
        let mut fitting = Vec::from_iter(branches);
        fitting.retain(|branch| self.types(branch).meets(Types::of(value)));
        if fitting.len() > 1 && value.is_object() {
            fitting.retain(|branch| !self.has_other_tag(branch, value));
        }
        fitting
    }

    fn has_other_tag(&self, branch: &'s Value, value: &Value) -> bool {
        let (mut unvisited, mut seen) = (vec![branch], HashSet::new());
        while let Some(schema) = unvisited.pop() {
            let mut properties = schema["properties"].as_object().into_iter().flatten();
            let differs = |(name, property): (&String, &Value)| {
                let tag = value.get(name).filter(|tag| tag.is_string());
                tag.zip(options(property)).is_some_and(|(tag, options)| !options.contains(tag))
            };
            if properties.any(differs) {
                return true;
            }
            unvisited.extend(self.also(schema).filter(|also| seen.insert(ptr::from_ref(*also))));
        }
        false
    }
}

/// The schema that `schema` gives for the item at `index`.
pub(super) fn item_schema(schema: &Value, index: usize) -> Option<&Value> {
    match (&schema["items"], schema["prefixItems"].get(index)) {
        (_, Some(own)) => Some(own),
        (Value::Array(tuple), None) => tuple.get(index).or(schema.get("additionalItems")),
        _ => schema.get("items"),
    }
}

/// The schema that `schema` gives for the field `name`.
pub(super) fn field_schema<'s>(schema: &'s Value, name: &str) -> Option<&'s Value> {
    let others = schema.get("additionalProperties").filter(|others| others.is_object());
    // Only the validator can tell which names `patternProperties` matches.
    schema["properties"].get(name).or(others.filter(|_| schema.get("patternProperties").is_none()))
}

fn options(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
