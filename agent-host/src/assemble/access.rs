//! What a project uses outside its folder, and must be trusted with.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use agent_core::terminal::OneLine;
use serde::{Deserialize, Serialize};

use crate::Error;

/// What a project uses outside its own folder. It prints as one line for each item.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Access {
    /// The environment variables that it reads.
    pub variables: BTreeSet<String>,
    /// Pairs of an environment variable and a place that gets its value: an origin or a program.
    pub destinations: BTreeSet<(String, String)>,
    /// The programs that it starts, with their arguments, environment and folder.
    pub commands: BTreeSet<String>,
    /// The files and folders that it uses outside its own.
    pub paths: BTreeSet<PathBuf>,
    /// The database servers that it signs in to without a password, and so as the user who runs it.
    pub databases: BTreeSet<String>,
}

impl Access {
    /// Whether the project uses nothing outside its folder.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The part of this access that `granted` does not cover.
    pub(crate) fn beyond(&self, granted: &Self) -> Self {
        Self {
            variables: &self.variables - &granted.variables,
            destinations: &self.destinations - &granted.destinations,
            commands: &self.commands - &granted.commands,
            paths: &self.paths - &granted.paths,
            databases: &self.databases - &granted.databases,
        }
    }

    /// Fails unless `granted` covers all of this access.
    pub(crate) fn require(&self, granted: &Self) -> Result<(), Error> {
        let missing = self.beyond(granted);
        if missing.is_empty() { Ok(()) } else { Err(Error::Untrusted(missing.into())) }
    }

    pub(crate) fn with(&self, more: &Self) -> Self {
        Self {
            variables: &self.variables | &more.variables,
            destinations: &self.destinations | &more.destinations,
            commands: &self.commands | &more.commands,
            paths: &self.paths | &more.paths,
            databases: &self.databases | &more.databases,
        }
    }

    pub(super) fn send(&mut self, variable: &str, to: &str) {
        self.variables.insert(variable.to_owned());
        self.destinations.insert((variable.to_owned(), to.to_owned()));
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_sent = |name: &String| self.destinations.iter().any(|(sent, _)| sent == name);
        let read = self.variables.iter().filter(|name| !is_sent(name));
        let lines = (read.map(|name| format!("read the environment variable {name}")))
            .chain(
                self.destinations
                    .iter()
                    .map(|(name, to)| format!("read the environment variable {name}, for {to}")),
            )
            .chain(self.commands.iter().map(|command| format!("start the program {command}")))
            .chain(
                self.paths.iter().map(|path| format!("use {}, outside its folder", path.display())),
            )
            .chain(self.databases.iter().map(|url| format!("use the database {url}")));
        f.write_str(&Vec::from_iter(lines.map(|line| format!("  {}", OneLine(line)))).join("\n"))
    }
}
