//! What an agent answers with.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Content, Media, Part};

/// An agent's answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// The answer as text. For structured output it is the JSON.
    pub text: String,
    /// The answer as data, when it is structured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    /// Files that come with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
}

impl Output {
    /// Creates a structured answer.
    pub fn from_data(data: Value) -> Self {
        Self { text: data.to_string(), data: Some(data), media: Vec::new() }
    }

    /// Adds files.
    #[must_use]
    pub fn with_media(mut self, media: impl IntoIterator<Item = Media>) -> Self {
        self.media.extend(media);
        self
    }

    /// Returns the answer as JSON. That is the data if there is any. Otherwise it is the text,
    /// which is parsed if it holds a JSON object or array.
    pub fn to_value(&self) -> Value {
        let parsed = || {
            serde_json::from_str(&self.text)
                .ok()
                .filter(|json: &Value| json.is_object() || json.is_array())
        };
        self.data.clone().or_else(parsed).unwrap_or_else(|| self.text.as_str().into())
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&Content> for Output {
    fn from(content: &Content) -> Self {
        Self {
            text: content.text().into_owned(),
            data: None,
            media: content.media().cloned().collect(),
        }
    }
}

impl From<Output> for Content {
    fn from(output: Output) -> Self {
        let text = match output.data {
            Some(data) if output.text.is_empty() => data.to_string(),
            _ => output.text,
        };
        if output.media.is_empty() {
            return Self::Text(text);
        }
        let text = (!text.is_empty()).then(|| Part::text(text));
        Self::Parts(text.into_iter().chain(output.media.into_iter().map(Part::Media)).collect())
    }
}
