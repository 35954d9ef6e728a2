//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use agent_core::{BoxError, Faults, ThreadError};

use crate::{Access, Diagnostics};

/// Why a project could not be loaded, or could not do as asked. Each message says what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The files have faults, or name something that does not exist. The list includes warnings.
    #[error("{0}")]
    Files(Diagnostics),
    /// The folder has neither `agents.toml` nor `.agents/agents/`, and there are no other agents.
    #[error("there is no project in {}: start one with `agents init`, or name its folder with `--project`", .0.display())]
    NoProject(PathBuf),
    /// There is nowhere to keep trust and approvals.
    #[error("this user has no home folder: set AGENTS_HOME to a folder for trust and approvals")]
    NoHome,
    /// The folder of the default database cannot be created, as in a read-only project.
    #[error("cannot keep data in {}: {source}; make it writable, or set [databases.default] in agents.toml", folder.display())]
    #[non_exhaustive]
    NoDataFolder {
        /// The project's `.agents/data`.
        folder: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// There is no agent or tool of this name.
    #[error("there is no {what} `{name}`: {remedy}")]
    #[non_exhaustive]
    Unknown {
        /// What was looked for, such as "agent".
        what: &'static str,
        /// The name that was given.
        name: String,
        /// The closest name, or a list of the valid ones.
        remedy: String,
    },
    /// The project needs this access, and [has not been trusted](crate::Loader::require_trust) with it.
    #[error(
        "this project is not trusted to:\n{0}\nIf you trust its files, run `agents trust` or set AGENTS_TRUST=1"
    )]
    Untrusted(Box<Access>),
    /// [`init`](crate::init) would have to overwrite this file.
    #[error("{} is there already, and nothing was written: use an empty folder", .0.display())]
    Exists(PathBuf),
    /// A file or folder cannot be used.
    #[error("cannot use {}: {source}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A setting that the application gave is invalid.
    #[error(transparent)]
    Invalid(#[from] Faults),
    /// A tool failed when it was [called directly](crate::ProjectTool::call).
    #[error(transparent)]
    Tool(BoxError),
    /// Memory could not be read or written.
    #[error(transparent)]
    Memory(#[from] agent_memory::Error),
    /// A conversation could not be read.
    #[error(transparent)]
    Thread(#[from] ThreadError),
    /// A remote agent, or what is stored about it, failed.
    #[error(transparent)]
    Remote(agent_a2a::Error),
}

impl From<agent_a2a::Error> for Error {
    /// The project's database is opened inside the A2A client, which wraps our own errors.
    fn from(error: agent_a2a::Error) -> Self {
        use agent_a2a::Error::Database;
        match error {
            Database(source) => {
                source.downcast().map_or_else(|other| Self::Remote(Database(other)), |ours| *ours)
            }
            other => Self::Remote(other),
        }
    }
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File { path: path.to_owned(), source }
    }

    pub(crate) fn unknown<'a>(
        what: &'static str,
        name: &str,
        names: impl IntoIterator<Item = &'a str>,
        otherwise: &str,
    ) -> Self {
        Self::Unknown {
            what,
            name: name.to_owned(),
            remedy: crate::suggest::remedy(name, names, otherwise),
        }
    }
}
