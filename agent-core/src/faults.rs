//! Everything that is wrong with some settings, reported at once.

use std::fmt;

/// One wrong field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The path to the field, with dots between keys and list indices, as in `webhooks.0.url`. It
    /// is empty if the settings are wrong as a whole.
    pub field: String,
    /// What is wrong and how to put it right.
    pub message: String,
    /// The kind of mistake, for code to branch on.
    pub kind: FaultKind,
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// A value is missing, malformed or out of range.
    Invalid,
    /// Two agents have one key, or two tools have one name.
    Duplicate,
    /// The field names an agent that the registry does not have.
    UnknownAgent,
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
    /// Creates a list with one fault.
    pub fn one(field: impl Into<String>, message: impl fmt::Display) -> Self {
        let mut faults = Self::default();
        faults.add(field, message);
        faults
    }

    /// Records that a field is [invalid](FaultKind::Invalid).
    pub fn add(&mut self, field: impl Into<String>, message: impl fmt::Display) {
        self.add_as(FaultKind::Invalid, field, message);
    }

    /// Records a fault of the given kind.
    pub fn add_as(
        &mut self,
        kind: FaultKind,
        field: impl Into<String>,
        message: impl fmt::Display,
    ) {
        self.0.push(Fault { field: field.into(), message: message.to_string(), kind });
    }

    /// Returns the value, or records the error as a fault of this field.
    pub fn check<T>(
        &mut self,
        field: impl Into<String>,
        result: Result<T, impl fmt::Display>,
    ) -> Option<T> {
        result.map_err(|error| self.add(field, error)).ok()
    }

    /// Returns the value, or records its faults with this field as a prefix to theirs.
    pub fn nest<T>(&mut self, field: impl fmt::Display, result: Result<T, Self>) -> Option<T> {
        let record = |inner: Self| {
            for fault in inner {
                let path = format!("{field}.{}", fault.field);
                self.add_as(fault.kind, path.trim_matches('.'), fault.message);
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

    /// Returns `Ok` if no fault was recorded, and the faults otherwise.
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
