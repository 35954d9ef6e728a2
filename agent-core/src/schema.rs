//! JSON Schema, compiled the one way that is safe for schemas and values from anywhere.

use std::fmt;
use std::sync::Arc;

use jsonschema::{PatternOptions, ValidationError, Validator};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

const MAX_VIOLATIONS: usize = 20;
const MAX_QUOTED_CHARS: usize = 300;
const MAX_BACKTRACKING: usize = 100_000;

/// A compiled JSON Schema. It checks `format`, and never follows a `$ref` to a file or the network.
#[derive(Clone)]
pub struct Schema(Arc<Validator>);

impl Schema {
    /// Compiles a schema.
    pub fn new(schema: &Value) -> Result<Self, SchemaError> {
        jsonschema::options()
            .offline()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING))
            .build(schema)
            .map(|validator| Self(Arc::new(validator)))
            .map_err(|error| SchemaError(describe(&error)))
    }

    /// Checks a value, and says all that is wrong with it.
    pub fn check(&self, value: &Value) -> Result<(), Violations> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        Err(Violations(
            self.0.iter_errors(value).take(MAX_VIOLATIONS).map(|error| describe(&error)).collect(),
        ))
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").finish_non_exhaustive()
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let mut text = error.to_string();
    if text.chars().nth(MAX_QUOTED_CHARS).is_some() {
        text = error.masked().to_string();
    }
    match error.instance_path().to_string() {
        root if root.is_empty() => text,
        path => format!("at {path}: {text}"),
    }
}

/// JSON that is not a usable schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("not a valid JSON Schema: {0}")]
pub struct SchemaError(String);

/// The ways in which a value breaks a [`Schema`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Violations(Vec<String>);

/// The JSON Schema of a Rust type, inlined and without the keys that mean nothing to a model.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
