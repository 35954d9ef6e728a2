//! How large a window may be.

use std::fmt;

/// The most that a window may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// Messages other than system and developer messages.
    Messages(usize),
    /// Tokens of the whole request, system messages included.
    Tokens(usize),
    /// Unicode scalar values of the whole request, system messages included.
    Chars(usize),
}

impl Limit {
    /// The number, without its unit.
    pub const fn amount(self) -> usize {
        match self {
            Self::Messages(amount) | Self::Tokens(amount) | Self::Chars(amount) => amount,
        }
    }

    pub(crate) const fn unit(self) -> &'static str {
        match self {
            Self::Messages(_) => "messages",
            Self::Tokens(_) => "tokens",
            Self::Chars(_) => "characters",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.amount(), self.unit())
    }
}
