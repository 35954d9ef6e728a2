//! Ways to count the tokens of a text.

use std::fmt;
use std::sync::Arc;

use super::estimate::estimate;
use super::{ChatTemplate, Feature, Price, Rates, Tally};
use crate::Encoding;

/// Counts tokens: exactly, by estimate, or with your own function. An [`Encoding`] converts into one.
///
/// Two counters are equal if they count text in the same way.
#[derive(Clone, Debug, Eq)]
pub struct Counter {
    method: Method,
    pub(super) template: ChatTemplate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Method {
    Exact(Encoding),
    Estimate,
    #[cfg(feature = "tokenizer")]
    Tokenizer(Function),
    Custom(Function),
}

impl Counter {
    /// An estimate for any model, which is usually too high. In a running agent, the input tokens that the
    /// provider reports correct it.
    pub const fn estimate() -> Self {
        Self { method: Method::Estimate, template: ChatTemplate::Unknown }
    }

    /// The model's own encoding if it is known and built in, or else the [estimate](Self::estimate).
    /// Unlike a bare encoding, it also charges a request for what OpenAI adds beyond its published costs.
    pub fn for_model(name: &str) -> Self {
        let Some(encoding) = Encoding::for_model(name) else { return Self::estimate() };
        let is_open = name.to_ascii_lowercase().contains("gpt-oss");
        let template = if is_open { ChatTemplate::Harmony } else { ChatTemplate::OpenAi };
        Self { method: Method::Exact(encoding), template }
    }

    /// Whether the name shows who made the model. A placeholder or a deployment's name does not.
    pub fn knows_model(name: &str) -> bool {
        const FAMILIES: &str = "claude codegemma codellama codestral command deepseek devstral gemini \
            gemma glm granite grok kimi llama magistral minimax ministral mistral mixtral nemotron \
            nova olmo phi pixtral qwen qwq smollm tinyllama";
        let is_family = |word: &str| FAMILIES.split(' ').any(|it| it.eq_ignore_ascii_case(word));
        name.split(|letter: char| !letter.is_ascii_alphabetic()).any(is_family)
            || Encoding::for_model(name).is_some()
    }

    /// Counts exactly with a Hugging Face `tokenizer.json`. Loading one takes up to a few seconds, and
    /// a history keeps the counts of this counter and its clones, so make it once.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or is not a tokenizer.
    #[cfg(feature = "tokenizer")]
    pub fn from_tokenizer(
        path: impl AsRef<std::path::Path>,
    ) -> Result<Self, crate::TokenizerError> {
        let count = super::tokenizer::load(path.as_ref())?;
        Ok(Self {
            method: Method::Tokenizer(Function(Arc::new(count))),
            template: ChatTemplate::Open,
        })
    }

    /// Counts with your own function. A history caches counts for this counter and its clones, so create it
    /// once.
    pub fn custom(count: impl Fn(&str) -> usize + Send + Sync + 'static) -> Self {
        Self { method: Method::Custom(Function(Arc::new(count))), template: ChatTemplate::Plain }
    }

    /// The number of tokens in `text`.
    pub fn count(&self, text: &str) -> usize {
        Price::of(&Rates::new(), |price| self.measure(text, price))
    }

    pub(super) fn measure(&self, text: &str, tally: &mut impl Tally) {
        match &self.method {
            Method::Exact(encoding) => tally.add(Feature::Counted, encoding.count(text)),
            Method::Estimate => estimate(text, tally),
            #[cfg(feature = "tokenizer")]
            Method::Tokenizer(function) => tally.add(Feature::Counted, function.0(text)),
            Method::Custom(function) => tally.add(Feature::Counted, function.0(text)),
        }
    }

    /// Identifies the counter in a history's notes.
    pub(super) fn name(&self) -> (&'static str, Option<Encoding>) {
        match &self.method {
            Method::Exact(encoding) => ("encoding", Some(*encoding)),
            Method::Estimate => ("estimate", None),
            #[cfg(feature = "tokenizer")]
            Method::Tokenizer(_) => ("tokenizer", None),
            Method::Custom(_) => ("custom", None),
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
        Self { method: Method::Exact(encoding), template: ChatTemplate::Plain }
    }
}

impl PartialEq for Counter {
    fn eq(&self, other: &Self) -> bool {
        self.method == other.method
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
