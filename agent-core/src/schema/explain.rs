//! Finding where a value breaks a schema.
//!
//! The validator's own report holds the errors of every alternative at every level, which grows
//! exponentially under a recursive schema. So we walk the schema here, visit each of its parts
//! once for each value, and ask the validator only about one level at a time.

use std::collections::HashMap;
use std::ptr;
use std::rc::Rc;

use jsonschema::{Draft, ValidationError, Validator};
use serde_json::{Map, Value};

use super::outline::{CHOICES, Outline, field_schema, item_schema};

const MAX_VIOLATIONS: usize = 20;
const MAX_QUOTED_CHARS: usize = 300;

#[derive(Clone, PartialEq)]
struct Violation {
    /// How many keys and positions lead to it.
    depth: usize,
    text: Rc<str>,
}

pub(super) struct Explainer<'s> {
    outline: Outline<'s>,
    draft: Draft,
    /// For each part of the schema, the validator of its own keywords.
    validators: HashMap<*const Value, Option<Validator>>,
    /// What was found for a referring schema and a value.
    known: HashMap<(*const Value, *const Value), Vec<Violation>>,
    /// A JSON pointer to the value at hand.
    path: String,
}

impl<'s> Explainer<'s> {
    /// Returns the first violations. It misses any that depend on the schema as a whole, such as an
    /// unevaluated property.
    pub(super) fn explain(schema: &'s Value, draft: Draft, value: &Value) -> Vec<String> {
        let mut explainer = Self {
            outline: Outline::new(schema),
            draft,
            validators: HashMap::new(),
            known: HashMap::new(),
            path: String::new(),
        };
        explainer.visit(schema, value).iter().map(|found| found.text.to_string()).collect()
    }

    fn visit(&mut self, schema: &'s Value, value: &Value) -> Vec<Violation> {
        let key = (ptr::from_ref(schema), ptr::from_ref(value));
        if schema.get("$ref").is_none() {
            return self.examine(schema, value);
        }
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        // References may go round in a circle.
        self.known.insert(key, Vec::new());
        let found = self.examine(schema, value);
        self.known.insert(key, found.clone());
        found
    }

    fn examine(&mut self, schema: &'s Value, value: &Value) -> Vec<Violation> {
        let mut found = self.check_own_keywords(schema, value);
        for also in self.outline.also(schema) {
            merge(&mut found, self.visit(also, value));
        }
        for keyword in CHOICES {
            if let Some(branches) = schema[keyword].as_array() {
                merge(&mut found, self.closest_branch(keyword, branches, value));
            }
        }
        let items = value.as_array().into_iter().flatten().enumerate();
        let items =
            items.filter_map(|(i, item)| Some((item_schema(schema, i)?, i.to_string(), item)));
        let fields = value.as_object().into_iter().flatten().filter_map(|(name, field)| {
            Some((field_schema(schema, name)?, name.replace('~', "~0").replace('/', "~1"), field))
        });
        for (schema, step, child) in items.chain(fields) {
            if found.len() == MAX_VIOLATIONS {
                break;
            }
            let length = self.path.len();
            self.path.extend(["/", &step]);
            merge(&mut found, self.visit(schema, child));
            self.path.truncate(length);
        }
        found
    }

    /// The violations of the alternative that the value gets furthest into, or none if one fits.
    fn closest_branch(
        &mut self,
        keyword: &str,
        branches: &'s [Value],
        value: &Value,
    ) -> Vec<Violation> {
        let candidates = self.outline.candidates(branches, value);
        let reports: Vec<_> = candidates.iter().map(|branch| self.visit(branch, value)).collect();
        let reach = |report: &Vec<Violation>| {
            report.iter().map(|found| found.depth).min().unwrap_or(usize::MAX)
        };
        let depth = self.depth();
        match reports.into_iter().rev().max_by_key(reach) {
            Some(closest) if candidates.len() == 1 || reach(&closest) > depth => closest,
            _ => {
                let quoted = Some(value.to_string()).filter(|text| text.len() <= MAX_QUOTED_CHARS);
                let quoted = quoted.as_deref().unwrap_or("the value");
                let text = format!("{quoted} fits none of the alternatives in `{keyword}`");
                vec![Violation { depth, text: locate(&self.path, text).into() }]
            }
        }
    }

    fn check_own_keywords(&mut self, schema: &'s Value, value: &Value) -> Vec<Violation> {
        let depth = self.depth();
        let validator = self.validators.entry(schema).or_insert_with(|| {
            super::options().with_draft(self.draft).build(&own_keywords(schema)).ok()
        });
        let errors = validator.iter().flat_map(|validator| validator.iter_errors(value));
        let violation = |error| Violation { depth, text: describe(&self.path, &error).into() };
        errors.take(MAX_VIOLATIONS).map(violation).collect()
    }

    fn depth(&self) -> usize {
        self.path.matches('/').count()
    }
}

fn merge(found: &mut Vec<Violation>, more: Vec<Violation>) {
    for violation in more {
        if found.len() < MAX_VIOLATIONS && !found.contains(&violation) {
            found.push(violation);
        }
    }
}

/// Copies a schema without the keywords that the walk itself handles, and without any that hold a
/// reference.
fn own_keywords(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else {
        return schema.clone();
    };
    let own = keywords.iter().filter_map(|(keyword, value)| {
        let kept = match (keyword.as_str(), value) {
            ("properties", Value::Object(named)) => {
                named.keys().map(|name| (name.clone(), Value::Object(Map::new()))).collect()
            }
            ("additionalProperties", Value::Object(_)) => return None,
            ("allOf" | "anyOf" | "oneOf" | "items" | "prefixItems" | "definitions", _) => {
                return None;
            }
            _ if keyword.starts_with('$') || keyword.starts_with("unevaluated") => return None,
            _ if has_reference(value) => return None,
            _ => value.clone(),
        };
        Some((keyword.clone(), kept))
    });
    let mut own: Map<_, _> = own.collect();
    if keywords.contains_key("patternProperties") && !own.contains_key("patternProperties") {
        own.remove("additionalProperties");
    }
    own.into()
}

pub(super) fn has_reference(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(has_reference),
        Value::Object(keywords) => keywords.iter().any(|(keyword, value)| {
            matches!(keyword.as_str(), "$ref" | "$dynamicRef" | "$recursiveRef")
                || has_reference(value)
        }),
        _ => false,
    }
}

/// Describes an error in the value at `path`.
pub(super) fn describe(path: &str, error: &ValidationError<'_>) -> String {
    let mut text = error.to_string();
    if text.chars().nth(MAX_QUOTED_CHARS).is_some() {
        text = error.masked().to_string();
    }
    locate(&format!("{path}{}", error.instance_path()), text)
}

fn locate(path: &str, text: String) -> String {
    if path.is_empty() { text } else { format!("at {path}: {text}") }
}
