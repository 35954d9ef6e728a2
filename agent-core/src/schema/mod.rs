//! JSON Schema validation that is safe for untrusted schemas and values.

mod coerce;
mod explain;
mod outline;

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use jsonschema::{PatternCache, PatternOptions, ValidationOptions, Validator};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use self::coerce::Coercion;
use self::explain::{Explainer, describe, has_reference};

const MAX_BACKTRACKING: usize = 100_000;
/// The pattern cache never evicts, so it is replaced after this many schemas.
const SCHEMAS_PER_CACHE: usize = 256;

thread_local! {
    /// The operations of one API repeat a few patterns, and compiling those is most of the work.
    static PATTERNS: RefCell<(PatternCache, usize)> = RefCell::default();
}

/// A compiled JSON Schema. It checks `format`, and never follows a `$ref` to a file or the network.
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    source: Value,
    validator: Validator,
}

impl Schema {
    /// Compiles a schema.
    ///
    /// # Errors
    ///
    /// Fails if it is not a valid JSON Schema, or if it refers to another document.
    pub fn new(schema: &Value) -> Result<Self, SchemaError> {
        let validator = options().build(schema).map_err(|e| SchemaError(describe("", &e)))?;
        Ok(Self(Arc::new(Compiled { source: schema.clone(), validator })))
    }

    /// Validates a value without changing it.
    ///
    /// # Errors
    ///
    /// Returns up to twenty things that are wrong with the value.
    pub fn check(&self, value: &Value) -> Result<(), Violations> {
        let Compiled { source, validator } = &*self.0;
        if validator.is_valid(value) {
            return Ok(());
        }
        let mut found = Explainer::explain(source, validator.draft(), value);
        // Without references, the validator's own report cannot outgrow the schema.
        if found.is_empty() && !has_reference(source) {
            found.extend(validator.validate(value).err().map(|error| describe("", &error)));
        }
        if found.is_empty() {
            found.push("the value does not fit the schema as a whole".to_owned());
        }
        Err(Violations(found))
    }

    /// Validates a value that a model wrote, after correcting these mistakes in place:
    ///
    /// - `3.0` becomes `3` where the schema wants an integer.
    /// - A field that is `null`, and may not be, is left out.
    /// - A string that holds a JSON list or object is parsed where the schema allows no string.
    ///
    /// ```
    /// use agent_core::schema::Schema;
    /// use serde_json::json;
    ///
    /// let schema = Schema::new(&json!({ "properties": {
    ///     "sizes": { "type": "array", "items": { "type": "integer" } },
    ///     "due": { "type": "string" },
    /// } }))?;
    /// let mut order = json!({ "sizes": "[3.0]", "due": null });
    /// schema.read(&mut order)?;
    /// assert_eq!(order.to_string(), r#"{"sizes":[3]}"#);
    /// # Ok::<(), agent_core::BoxError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns up to twenty things that are still wrong with the value.
    pub fn read(&self, value: &mut Value) -> Result<(), Violations> {
        let fits = self.0.validator.is_valid(value);
        Coercion::apply(&self.0.source, value, !fits);
        if fits { Ok(()) } else { self.check(value) }
    }
}

fn options() -> ValidationOptions<'static> {
    let patterns = PATTERNS.with_borrow_mut(|(cache, uses)| {
        *uses = (*uses + 1) % SCHEMAS_PER_CACHE;
        if *uses == 0 { std::mem::take(cache) } else { cache.clone() }
    });
    jsonschema::options()
        .offline()
        .with_pattern_cache(patterns)
        .should_validate_formats(true)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING))
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").finish_non_exhaustive()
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
