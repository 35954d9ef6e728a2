//! Answers as JSON that fits a schema.

mod defaults;
mod field;
mod find;
mod sample;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use field::{Field, FieldType};
pub use find::find_json;

use crate::Faults;
use crate::schema::{Schema, schema_of};

const DEFAULT_RETRIES: u32 = 2;

/// The shape of an assistant's answer.
///
/// Each reply has its defaults filled in and is validated locally, whatever the provider enforces.
/// An invalid reply goes back to the model with a list of what is wrong.
///
/// ```
/// use agent_core::{Field, OutputSchema};
///
/// let invoice = OutputSchema::from_fields([
///     Field::string("vendor").required(),
///     Field::string("currency").options(["EUR", "USD"]).default_value("EUR"),
///     Field::objects("lines", [Field::string("item"), Field::number("price").minimum(0)]),
/// ])?;
/// assert_eq!(invoice.json_schema()["required"], serde_json::json!(["vendor"]));
/// # Ok::<(), agent_core::Faults>(())
/// ```
#[derive(Clone, Debug)]
pub struct OutputSchema {
    json: Value,
    compiled: Schema,
    /// Checks what a schema cannot express about a Rust type, such as a `TryFrom` that fails.
    fits_type: fn(&Value) -> Result<(), serde_json::Error>,
    retries: u32,
}

impl OutputSchema {
    /// Creates the schema of a Rust type. Read the answer with
    /// [`Outcome::parse`](crate::Outcome::parse).
    ///
    /// # Errors
    ///
    /// Fails if the type's JSON Schema does not compile.
    pub fn of<T: JsonSchema + DeserializeOwned>() -> Result<Self, Faults> {
        Ok(Self {
            fits_type: |data| T::deserialize(data).map(drop),
            ..Self::from_schema(schema_of::<T>())?
        })
    }

    /// Uses a JSON Schema as it is.
    ///
    /// # Errors
    ///
    /// Fails if it is not a valid JSON Schema.
    pub fn from_schema(schema: Value) -> Result<Self, Faults> {
        let compiled = Schema::new(&schema).map_err(|error| Faults::one("schema", error))?;
        Ok(Self { json: schema, compiled, fits_type: |_| Ok(()), retries: DEFAULT_RETRIES })
    }

    /// Infers a schema from a sample reply. Every key is required, except one that some item of a
    /// list lacks.
    ///
    /// # Errors
    ///
    /// Fails if the inferred schema does not compile.
    pub fn from_sample(sample: &Value) -> Result<Self, Faults> {
        Self::from_schema(sample::schema(&[sample]))
    }

    /// Creates the schema of an object with these fields.
    ///
    /// # Errors
    ///
    /// Returns a fault for each wrong field, such as a duplicate name or a default that does not
    /// fit its type.
    pub fn from_fields(fields: impl IntoIterator<Item = Field>) -> Result<Self, Faults> {
        Self::from_schema(field::object_schema(&Vec::from_iter(fields))?)
    }

    /// Sets how often a wrong reply goes back to the model. The default is 2.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The JSON Schema that the model is shown.
    pub fn json_schema(&self) -> &Value {
        &self.json
    }

    /// How often a wrong reply may go back to the model.
    pub fn max_retries(&self) -> u32 {
        self.retries
    }

    /// Finds the JSON in a reply, fills in its defaults and validates it.
    ///
    /// # Errors
    ///
    /// Returns what is wrong with the reply, worded for the model to read.
    pub fn read(&self, reply: &str) -> Result<Value, String> {
        let mut data = find_json(reply).map_err(|error| format!("it is not JSON ({error})"))?;
        // This call is only for its corrections. Validation comes after the defaults are filled in.
        let _ = self.compiled.read(&mut data);
        defaults::fill(&mut data, &self.json);
        self.compiled.check(&data).map_err(|violations| violations.to_string())?;
        (self.fits_type)(&data).map_err(|error| error.to_string())?;
        Ok(data)
    }
}

/// Structured output in an agent file: exactly one of `schema`, `sample` and `fields`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OutputSettings {
    /// A JSON Schema.
    pub schema: Option<Value>,
    /// A sample reply.
    pub sample: Option<Value>,
    /// The fields of an object.
    pub fields: Option<Vec<Field>>,
    /// How often a wrong reply goes back to the model. The default is 2.
    pub retries: Option<u32>,
}

impl OutputSettings {
    /// Builds the schema.
    ///
    /// # Errors
    ///
    /// Fails unless exactly one of `schema`, `sample` and `fields` is set and valid.
    pub fn build(self) -> Result<OutputSchema, Faults> {
        let schema = match (self.schema, self.sample, self.fields) {
            (Some(schema), None, None) => OutputSchema::from_schema(schema),
            // A sample is often pasted as one string.
            (None, Some(Value::String(text)), None) => match find_json(&text) {
                Ok(sample) => OutputSchema::from_sample(&sample),
                Err(error) => Err(Faults::one("sample", format!("is not JSON: {error}"))),
            },
            (None, Some(sample), None) => OutputSchema::from_sample(&sample),
            (None, None, Some(fields)) => OutputSchema::from_fields(fields),
            _ => Err(Faults::one("", "give exactly one of `schema`, `sample` and `fields`")),
        };
        Ok(schema?.retries(self.retries.unwrap_or(DEFAULT_RETRIES)))
    }
}
