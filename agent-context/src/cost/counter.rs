//! Ways to count the tokens of a text.

use std::fmt;
use std::sync::Arc;

use super::estimate::estimate;
use super::{Feature, Price, Rates, Tally};
use crate::Encoding;

/// Counts tokens: exactly, by estimate, or with your own function. An [`Encoding`] converts into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter(Method);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Method {
    Exact(Encoding),
    Estimate,
    #[cfg(feature = "tokenizer")]
    Tokenizer(Function),
    Custom(Function),
}

impl Counter {
    /// An estimate for any model, made to be too high and not too low. In a running agent, the input
    /// tokens that the provider reports correct it.
    pub const fn estimate() -> Self {
        Self(Method::Estimate)
    }

    /// The model's own encoding if it is known and built in, or else the [estimate](Self::estimate).
    pub fn for_model(name: &str) -> Self {
        Encoding::for_model(name).map_or_else(Self::estimate, Self::from)
    }

    /// Counts exactly with a Hugging Face `tokenizer.json`. Loading one takes up to a few seconds, and
    /// a history keeps the counts of this counter and its clones, so make it once.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not a tokenizer.
    #[cfg(feature = "tokenizer")]
    pub fn from_tokenizer(
        path: impl AsRef<std::path::Path>,
    ) -> Result<Self, crate::TokenizerError> {
        let count = super::tokenizer::load(path.as_ref())?;
        Ok(Self(Method::Tokenizer(Function(Arc::new(count)))))
    }

    /// Your own tokenizer. A history keeps the counts of this counter and its clones, so make it once.
    pub fn custom(count: impl Fn(&str) -> usize + Send + Sync + 'static) -> Self {
        Self(Method::Custom(Function(Arc::new(count))))
    }

    /// The number of tokens in `text`.
    pub fn count(&self, text: &str) -> usize {
        Price::of(&Rates::new(), |price| self.measure(text, price))
    }

    pub(super) fn measure(&self, text: &str, tally: &mut impl Tally) {
        match &self.0 {
            Method::Exact(encoding) => tally.add(Feature::Counted, encoding.count(text)),
            Method::Estimate => estimate(text, tally),
            #[cfg(feature = "tokenizer")]
            Method::Tokenizer(function) => tally.add(Feature::Counted, function.0(text)),
            Method::Custom(function) => tally.add(Feature::Counted, function.0(text)),
        }
    }

    /// The allowance for a chat template's instructions on tool use, if the template is not OpenAI's.
    pub(super) fn tool_use(&self) -> Option<usize> {
        match self.0 {
            // Claude's take up to 660 tokens.
            Method::Estimate => Some(700),
            // Those of models with open weights are shorter.
            #[cfg(feature = "tokenizer")]
            Method::Tokenizer(_) => Some(300),
            Method::Exact(_) | Method::Custom(_) => None,
        }
    }

    /// What names the counter in a history's notes.
    pub(super) fn name(&self) -> serde_json::Value {
        match &self.0 {
            Method::Exact(encoding) => serde_json::json!(encoding),
            Method::Estimate => "estimate".into(),
            #[cfg(feature = "tokenizer")]
            Method::Tokenizer(_) => "tokenizer".into(),
            Method::Custom(_) => "custom".into(),
        }
    }
}

/// The newest encoding that is built in, or the estimate when there is none.
impl Default for Counter {
    fn default() -> Self {
        let newest = Encoding::BUILT_IN.first().copied();
        newest.map_or_else(Self::estimate, Self::from)
    }
}

impl From<Encoding> for Counter {
    fn from(encoding: Encoding) -> Self {
        Self(Method::Exact(encoding))
    }
}

/// A counting function, equal only to its clones.
#[derive(Clone)]
struct Function(Arc<dyn Fn(&str) -> usize + Send + Sync>);

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Function {}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
