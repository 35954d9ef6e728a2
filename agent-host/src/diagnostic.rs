//! What is wrong with a project's files, and where.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use agent_core::terminal::OneLine;

/// Whether a [`Diagnostic`] keeps an agent from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// One fault in one file. It prints as `file:line: error: key: what to do`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The file, under the folder as it was given.
    pub file: PathBuf,
    /// Counted from 1.
    pub line: usize,
    /// How bad it is.
    pub severity: Severity,
    /// The keys that lead to the fault, such as `webhooks.url`. Empty when it is the file's as a whole.
    pub key: String,
    /// What is wrong and how to put it right.
    pub message: String,
}

impl Diagnostic {
    pub(crate) fn error(file: impl Into<PathBuf>, line: usize, message: impl fmt::Display) -> Self {
        Self {
            file: file.into(),
            line,
            severity: Severity::Error,
            key: String::new(),
            message: message.to_string(),
        }
    }

    pub(crate) fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// Whether it keeps an agent from running.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.is_error() { "error" } else { "warning" };
        write!(f, "{}:{}: {severity}: ", OneLine(self.file.display()), self.line)?;
        if !self.key.is_empty() {
            write!(f, "{}: ", OneLine(&self.key))?;
        }
        OneLine(&self.message).fmt(f)
    }
}

/// Every fault that was found, in the order of files and lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Whether any of them keeps an agent from running.
    pub fn has_errors(&self) -> bool {
        self.iter().any(Diagnostic::is_error)
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(found: I) -> Self {
        let mut found = Vec::from_iter(found);
        found.sort();
        found.dedup();
        Self(found)
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}
