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

use crate::{Faults, Schema, schema_of};

const DEFAULT_RETRIES: u32 = 2;

/// The shape of an assistant's answer.
///
/// A reply is validated here, whatever the provider promised, and its defaults are filled in. A
/// wrong one goes back to the model with its faults.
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
    /// What a schema cannot say about a Rust type, such as a `TryFrom` that refuses.
    fits_type: fn(&Value) -> Result<(), serde_json::Error>,
    retries: u32,
}

impl OutputSchema {
    /// The shape of a Rust type, which [`Outcome::parse`](crate::Outcome::parse) then gives.
    pub fn of<T: JsonSchema + DeserializeOwned>() -> Result<Self, Faults> {
        Ok(Self {
            fits_type: |data| T::deserialize(data).map(drop),
            ..Self::from_schema(schema_of::<T>())?
        })
    }

    /// A JSON Schema.
    pub fn from_schema(schema: Value) -> Result<Self, Faults> {
        let compiled = Schema::new(&schema).map_err(|error| Faults::one("schema", error))?;
        Ok(Self { json: schema, compiled, fits_type: |_| Ok(()), retries: DEFAULT_RETRIES })
    }

    /// The shape of a sample reply. Keys are required, but for those that some item of a list lacks.
    pub fn from_sample(sample: &Value) -> Result<Self, Faults> {
        Self::from_schema(sample::schema(&[sample]))
    }

    /// An object with these fields.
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
    /// What is wrong with the reply, in words for the model.
    pub fn read(&self, reply: &str) -> Result<Value, String> {
        let mut data = find_json(reply).map_err(|error| format!("it is not JSON ({error})"))?;
        // This only corrects slips. A field that it misses may have a default, so the check comes later.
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
    /// Checks the settings and makes the schema.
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
