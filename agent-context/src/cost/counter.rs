//! Ways to count the tokens of a text.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Encoding;

/// Counts tokens: exactly, by estimate, or with your own function. An [`Encoding`] converts into one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Counter(Method);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Method {
    Exact(Encoding),
    Estimate,
    Custom(Function),
}

impl Counter {
    /// An estimate for any model, made to be too high and not too low: a third of a token for a space
    /// or a lower-case ASCII letter, one for any other ASCII character, and half for each byte of the rest.
    pub const fn estimate() -> Self {
        Self(Method::Estimate)
    }

    /// The model's own encoding if it is known and built in, or else the [estimate](Self::estimate).
    pub fn for_model(name: &str) -> Self {
        Encoding::for_model(name).map_or_else(Self::estimate, Self::from)
    }

    /// Your own tokenizer. A history keeps the counts of this counter and its clones, so make it once.
    pub fn custom(count: impl Fn(&str) -> usize + Send + Sync + 'static) -> Self {
        Self(Method::Custom(Function(Arc::new(count))))
    }

    /// The number of tokens in `text`.
    pub fn count(&self, text: &str) -> usize {
        match &self.0 {
            Method::Exact(encoding) => encoding.count(text),
            Method::Estimate => estimate(text),
            Method::Custom(function) => function.0(text),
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

fn estimate(text: &str) -> usize {
    let sixths = |byte: u8| match byte {
        b' ' | b'a'..=b'z' => 2,
        0x80.. => 3,
        _ => 6,
    };
    text.bytes().map(sixths).sum::<usize>().div_ceil(6)
}

/// A user's counter, equal only to its clones.
#[derive(Clone)]
struct Function(Arc<dyn Fn(&str) -> usize + Send + Sync>);

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Function {}

/// The hash names a held cut, which another process must find again, so the address is left out.
impl Hash for Function {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
