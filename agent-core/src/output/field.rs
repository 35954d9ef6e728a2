//! A schema built field by field.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Faults;
use crate::schema::Schema;

/// The type of a [`Field`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FieldType {
    /// Text.
    #[default]
    String,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// True or false.
    Boolean,
    /// A record with `fields` of its own.
    Object,
    /// A list of `items`, or of records with `fields`.
    Array,
}

impl FieldType {
    fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Object => "object",
            Self::Array => "array",
        }
    }
}

/// One field of a structured answer. See
/// [`OutputSchema::from_fields`](crate::OutputSchema::from_fields).
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Field {
    /// The key in the JSON.
    name: String,
    /// A name for people.
    display_name: Option<String>,
    /// The default is `string`.
    #[serde(rename = "type")]
    kind: FieldType,
    /// The type of an array's items. The default is `object` when there are `fields`, and otherwise
    /// `string`.
    items: Option<FieldType>,
    /// The fields of an object, or of each object in an array.
    fields: Vec<Field>,
    /// Whether the answer must have it.
    required: bool,
    /// What it means, for the model.
    description: Option<String>,
    /// The only values allowed. For an array, these apply to its items.
    options: Vec<Value>,
    /// Its value when the model leaves it out.
    default: Option<Value>,
    /// The least number allowed.
    minimum: Option<f64>,
    /// The greatest number allowed.
    maximum: Option<f64>,
    /// The fewest characters of a string, or items of an array.
    min_length: Option<u64>,
    /// The most characters of a string, or items of an array.
    max_length: Option<u64>,
}

impl Field {
    fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    /// Text.
    pub fn string(name: impl Into<String>) -> Self {
        Self::new(name, FieldType::String)
    }

    /// A whole number.
    pub fn integer(name: impl Into<String>) -> Self {
        Self::new(name, FieldType::Integer)
    }

    /// Any number.
    pub fn number(name: impl Into<String>) -> Self {
        Self::new(name, FieldType::Number)
    }

    /// True or false.
    pub fn boolean(name: impl Into<String>) -> Self {
        Self::new(name, FieldType::Boolean)
    }

    /// A record.
    pub fn object(name: impl Into<String>, fields: impl IntoIterator<Item = Self>) -> Self {
        Self { fields: fields.into_iter().collect(), ..Self::new(name, FieldType::Object) }
    }

    /// A list of plain values.
    pub fn array(name: impl Into<String>, items: FieldType) -> Self {
        Self { items: Some(items), ..Self::new(name, FieldType::Array) }
    }

    /// A list of records.
    pub fn objects(name: impl Into<String>, fields: impl IntoIterator<Item = Self>) -> Self {
        Self { fields: fields.into_iter().collect(), ..Self::array(name, FieldType::Object) }
    }

    /// Sets a name for people.
    pub fn display_name(self, name: impl Into<String>) -> Self {
        Self { display_name: Some(name.into()), ..self }
    }

    /// Makes the field required.
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Tells the model what it means.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Allows only these values. For an array, they apply to its items.
    pub fn options(self, options: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self { options: options.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets its value for when the model leaves it out.
    pub fn default_value(self, value: impl Into<Value>) -> Self {
        Self { default: Some(value.into()), ..self }
    }

    /// Sets the least number allowed.
    pub fn minimum(self, minimum: impl Into<f64>) -> Self {
        Self { minimum: Some(minimum.into()), ..self }
    }

    /// Sets the greatest number allowed.
    pub fn maximum(self, maximum: impl Into<f64>) -> Self {
        Self { maximum: Some(maximum.into()), ..self }
    }

    /// Sets the fewest characters of a string, or items of an array.
    pub fn min_length(self, length: u64) -> Self {
        Self { min_length: Some(length), ..self }
    }

    /// Sets the most characters of a string, or items of an array.
    pub fn max_length(self, length: u64) -> Self {
        Self { max_length: Some(length), ..self }
    }

    fn schema(&self) -> Result<Value, Faults> {
        let mut faults = Faults::default();
        let mut schema = self.element_schema(&mut faults);
        let mut lengths = ["minLength", "maxLength"];
        if self.kind == FieldType::Array {
            schema = json!({"type": "array", "items": schema});
            lengths = ["minItems", "maxItems"];
        } else if self.items.is_some() {
            faults.add("items", "applies only to an array");
        }
        let has_length = matches!(self.kind, FieldType::String | FieldType::Array);
        let names = ["min_length", "max_length"];
        let bounds = [self.min_length, self.max_length];
        add_bounds(&mut schema, has_length, names, lengths, bounds, &mut faults);
        if let Some(default) = &self.default {
            check_fits(&schema, "default", default, &mut faults);
            schema["default"] = default.clone();
        }
        for (keyword, text) in [("title", &self.display_name), ("description", &self.description)] {
            if let Some(text) = text {
                schema[keyword] = text.as_str().into();
            }
        }
        faults.finish().map(|()| schema)
    }

    /// The schema of the value, or of each item if it is an array.
    fn element_schema(&self, faults: &mut Faults) -> Value {
        let kind = match (self.kind, self.items) {
            (FieldType::Array, Some(items)) => items,
            (FieldType::Array, None) if self.fields.is_empty() => FieldType::String,
            (FieldType::Array, None) => FieldType::Object,
            (kind, _) => kind,
        };
        let mut schema = json!({"type": kind.name()});
        match (kind, self.fields.is_empty()) {
            (_, true) => {}
            (FieldType::Object, false) => {
                schema = faults.nest("", object_schema(&self.fields)).unwrap_or(schema)
            }
            (_, false) => faults.add("fields", "applies only to an object or an array of objects"),
        }
        let bounds = ["minimum", "maximum"];
        let is_number = matches!(kind, FieldType::Integer | FieldType::Number);
        add_bounds(&mut schema, is_number, bounds, bounds, [self.minimum, self.maximum], faults);
        if !self.options.is_empty() {
            for option in &self.options {
                check_fits(&schema, "options", option, faults);
            }
            schema["enum"] = self.options.clone().into();
        }
        schema
    }
}

fn add_bounds<T: Into<Value> + PartialOrd + Copy>(
    schema: &mut Value,
    applies: bool,
    fields: [&str; 2],
    keywords: [&str; 2],
    bounds: [Option<T>; 2],
    faults: &mut Faults,
) {
    if matches!(bounds, [Some(least), Some(most)] if least > most) {
        faults.add(fields[0], format!("is more than `{}`", fields[1]));
    }
    for ((field, keyword), bound) in fields.into_iter().zip(keywords).zip(bounds) {
        match bound {
            Some(bound) if applies => schema[keyword] = bound.into(),
            Some(_) => faults.add(field, "does not apply to this type"),
            None => {}
        }
    }
}

fn check_fits(schema: &Value, field: &str, value: &Value, faults: &mut Faults) {
    if let Some(schema) = faults.check(field, Schema::new(schema)) {
        faults.check(field, schema.check(value));
    }
}

pub(super) fn object_schema(fields: &[Field]) -> Result<Value, Faults> {
    let mut faults = Faults::default();
    if fields.is_empty() {
        faults.add("fields", "needs at least one field");
    }
    let mut names = HashSet::new();
    let mut properties = json!({});
    for (index, field) in fields.iter().enumerate() {
        if field.name.trim().is_empty() || !names.insert(&field.name) {
            faults.add(format!("fields.{index}.name"), "each field needs a name of its own");
        }
        properties[&field.name] =
            faults.nest(format!("fields.{index}"), field.schema()).unwrap_or_default();
    }
    let required: Vec<_> =
        fields.iter().filter(|field| field.required).map(|field| &field.name).collect();
    faults.finish()?;
    Ok(json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    }))
}
