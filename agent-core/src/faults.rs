//! Everything that is wrong with some settings, reported at once.

use std::fmt;

/// One wrong field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// Where it is, with dots between keys and list positions: `webhooks.0.url`. Empty for the whole.
    pub field: String,
    /// What is wrong and how to put it right.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

/// The error of every `build()`: each field that is wrong, with its remedy.
///
/// ```
/// let mut faults = agent_core::Faults::default();
/// faults.add("limit", "must be from 1 to 20");
/// assert_eq!(faults.finish().unwrap_err().to_string(), "limit: must be from 1 to 20");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Faults(Vec<Fault>);

impl Faults {
    /// A single fault.
    pub fn one(field: impl Into<String>, message: impl fmt::Display) -> Self {
        let mut faults = Self::default();
        faults.add(field, message);
        faults
    }

    /// Records a fault.
    pub fn add(&mut self, field: impl Into<String>, message: impl fmt::Display) {
        self.0.push(Fault { field: field.into(), message: message.to_string() });
    }

    /// Gives the value, or records the error as this field's fault.
    pub fn check<T>(
        &mut self,
        field: impl Into<String>,
        result: Result<T, impl fmt::Display>,
    ) -> Option<T> {
        result.map_err(|error| self.add(field, error)).ok()
    }

    /// Gives the value, or records its faults as lying under this field.
    pub fn nest<T>(&mut self, field: impl fmt::Display, result: Result<T, Self>) -> Option<T> {
        let record = |inner: Self| {
            for fault in inner {
                self.add(format!("{field}.{}", fault.field).trim_matches('.'), fault.message);
            }
        };
        result.map_err(record).ok()
    }

    /// Whether nothing is wrong.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each fault, in the order found.
    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.0.iter()
    }

    /// `Ok` when nothing is wrong.
    pub fn finish(self) -> Result<(), Self> {
        if self.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl IntoIterator for Faults {
    type Item = Fault;
    type IntoIter = std::vec::IntoIter<Fault>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.iter().map(Fault::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Faults {}
