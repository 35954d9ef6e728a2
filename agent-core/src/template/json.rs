//! Placeholders inside a JSON tree.

use std::borrow::Borrow;

use serde_json::Value;

use super::{Template, TemplateError};

/// JSON whose strings may hold placeholders.
///
/// Values are inserted into the parsed tree, so none can break the JSON. A string that is exactly
/// one placeholder takes its value's type. Keys are never filled.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonTemplate(Node);

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Fixed(Value),
    Text(Template),
    Array(Vec<JsonTemplate>),
    Object(Vec<(String, JsonTemplate)>),
}

impl JsonTemplate {
    /// Parses every string in the tree with [`Template::parse`].
    ///
    /// # Errors
    ///
    /// Fails if any string has a `#{` that opens no placeholder.
    pub fn parse(source: &Value) -> Result<Self, TemplateError> {
        Ok(Self(match source {
            Value::String(text) => Node::Text(Template::parse(text)?),
            Value::Array(items) => {
                Node::Array(items.iter().map(Self::parse).collect::<Result<_, _>>()?)
            }
            Value::Object(fields) => {
                let fields =
                    fields.iter().map(|(key, field)| Ok((key.clone(), Self::parse(field)?)));
                Node::Object(fields.collect::<Result<_, _>>()?)
            }
            fixed => Node::Fixed(fixed.clone()),
        }))
    }

    /// The name in each placeholder, in order.
    pub fn names(&self) -> Vec<&str> {
        match &self.0 {
            Node::Fixed(_) => Vec::new(),
            Node::Text(template) => template.names().collect(),
            Node::Array(items) => items.iter().flat_map(Self::names).collect(),
            Node::Object(fields) => fields.iter().flat_map(|(_, field)| field.names()).collect(),
        }
    }

    /// Fills each placeholder with the value that `lookup` returns.
    ///
    /// # Errors
    ///
    /// Returns the first error of `lookup`.
    pub fn render<V: Borrow<Value>, E>(
        &self,
        lookup: &mut impl FnMut(&str) -> Result<V, E>,
    ) -> Result<Value, E> {
        match &self.0 {
            Node::Fixed(value) => Ok(value.clone()),
            Node::Text(template) => template.render_value(lookup),
            Node::Array(items) => items.iter().map(|item| item.render(lookup)).collect(),
            Node::Object(fields) => {
                fields.iter().map(|(key, field)| Ok((key, field.render(lookup)?))).collect()
            }
        }
    }
}
