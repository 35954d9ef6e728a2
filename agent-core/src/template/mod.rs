//! `#{name}` placeholders, for prompts and tools alike.

mod json;

use std::borrow::{Borrow, Cow};

use serde_json::Value;

pub use json::JsonTemplate;

/// Text with `#{name}` placeholders. `##{` stands for a literal `#{`.
///
/// Filling is one pass, so a value that holds a placeholder stays text.
///
/// ```
/// use agent_core::template::Template;
/// use serde_json::json;
///
/// let template = Template::parse("Order #{id}, not ##{id}")?;
/// let text = template.render(|_name| Ok::<_, agent_core::template::TemplateError>(json!(42)))?;
/// assert_eq!(text, "Order 42, not #{id}");
/// # Ok::<(), agent_core::template::TemplateError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template(Vec<Segment>);

/// One stretch of a [`Template`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    /// Text to copy.
    Text(String),
    /// The name in a placeholder, such as `shop` or `extract.vendor`.
    Placeholder(String),
}

/// A `#{` that opens no placeholder.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the `#{{` at character {position} opens no placeholder: write `#{{name}}` with letters, digits, \
     `_`, `-` and `.`, or `##{{` for a literal `#{{`"
)]
#[non_exhaustive]
pub struct TemplateError {
    /// Where it is, counted in characters from 1.
    pub position: usize,
}

impl Template {
    /// Parses a template that an agent's author wrote.
    ///
    /// # Errors
    ///
    /// Fails if a `#{` neither opens a placeholder nor is escaped.
    pub fn parse(source: &str) -> Result<Self, TemplateError> {
        let mut template = Self::default();
        let mut rest = source;
        while let Some((before, after)) = rest.split_once("#{") {
            if let Some(before) = before.strip_suffix('#') {
                template.push_text(before);
                template.push_text("#{");
                rest = after;
            } else if let Some((name, after)) = placeholder(after) {
                template.push_text(before);
                template.0.push(Segment::Placeholder(name.to_owned()));
                rest = after;
            } else {
                let read = &source[..source.len() - after.len()];
                return Err(TemplateError { position: read.chars().count() - 1 });
            }
        }
        template.push_text(rest);
        Ok(template)
    }

    /// Parses text that a model wrote. Only the names that `is_known` accepts are placeholders, and
    /// everything else stays as it is.
    pub fn parse_known(source: &str, is_known: impl Fn(&str) -> bool) -> Self {
        let mut template = Self::default();
        let mut rest = source;
        while let Some((before, after)) = rest.split_once("#{") {
            template.push_text(before);
            if let Some((name, after)) = placeholder(after).filter(|(name, _)| is_known(name)) {
                template.0.push(Segment::Placeholder(name.to_owned()));
                rest = after;
            } else {
                template.push_text("#{");
                rest = after;
            }
        }
        template.push_text(rest);
        template
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Segment::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Segment::Text(text.to_owned())),
        }
    }

    /// The stretches of text and the placeholders, in order, for callers that encode each value.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// The name in each placeholder, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Placeholder(name) => Some(name.as_str()),
            Segment::Text(_) => None,
        })
    }

    /// The name, when the template is one placeholder and nothing else.
    pub fn sole_name(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Segment::Placeholder(name)] => Some(name),
            _ => None,
        }
    }

    /// Fills each placeholder with the [`value_text`] of the value that `lookup` returns.
    ///
    /// # Errors
    ///
    /// Returns the first error of `lookup`.
    pub fn render<V: Borrow<Value>, E>(
        &self,
        mut lookup: impl FnMut(&str) -> Result<V, E>,
    ) -> Result<String, E> {
        let mut text = String::new();
        for segment in &self.0 {
            match segment {
                Segment::Text(literal) => text.push_str(literal),
                Segment::Placeholder(name) => text.push_str(&value_text(lookup(name)?.borrow())),
            }
        }
        Ok(text)
    }

    /// Like [`Template::render`], but if the template is exactly one placeholder, its value keeps
    /// its JSON type.
    ///
    /// # Errors
    ///
    /// Returns the first error of `lookup`.
    pub fn render_value<V: Borrow<Value>, E>(
        &self,
        mut lookup: impl FnMut(&str) -> Result<V, E>,
    ) -> Result<Value, E> {
        match self.sole_name() {
            Some(name) => Ok(lookup(name)?.borrow().clone()),
            None => self.render(lookup).map(Value::String),
        }
    }
}

/// Splits the text after a `#{` into the name and what follows the closing brace.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(' ');
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    let (name, after) = text.split_at(text.find(|c| !in_name(c))?);
    let after = after.trim_start_matches(' ').strip_prefix('}')?;
    name.split('.').all(|part| !part.is_empty()).then_some((name, after))
}

/// Formats a value for use in text. A string has no quotes, and anything else is JSON.
pub fn value_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}
