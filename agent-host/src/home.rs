//! What is kept with the user and never in a project: trust, approvals and the default database.

use std::fs::{self, DirBuilder};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Error;

const FORMAT: u32 = 1;
const MAX_LABEL_CHARS: usize = 40;

/// One project's own folder under `$AGENTS_HOME`.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    state: PathBuf,
    /// The project's folder, with links resolved.
    project: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Trust {
    format: u32,
    /// For people who look at the file. Its place says which project it is for.
    folder: String,
}

/// `$AGENTS_HOME`, or else `~/.agents`.
pub(crate) fn default_home() -> Result<PathBuf, Error> {
    let named = std::env::var_os("AGENTS_HOME").filter(|home| !home.is_empty());
    named
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".agents")))
        .ok_or(Error::NoHome)
}

impl Home {
    pub(crate) fn new(home: &Path, project: &Path) -> Result<Self, Error> {
        let project = project.canonicalize().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NoProject(project.to_owned()),
            _ => Error::file(project)(error),
        })?;
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        let label: String = name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
            .take(MAX_LABEL_CHARS)
            .collect();
        let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, project.as_os_str().as_encoded_bytes());
        Ok(Self { state: home.join("projects").join(format!("{label}-{}", id.simple())), project })
    }

    pub(crate) fn project(&self) -> &Path {
        &self.project
    }

    pub(crate) fn remote_agents(&self) -> PathBuf {
        self.state.join("a2a")
    }

    /// Where the default database is, in a folder that exists.
    pub(crate) fn database(&self) -> Result<PathBuf, Error> {
        Ok(self.create()?.join("memory.sqlite"))
    }

    pub(crate) fn is_trusted(&self) -> bool {
        let saved = fs::read(self.trust_file())
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Trust>(&bytes).ok());
        saved.is_some_and(|trust| trust.format == FORMAT)
    }

    pub(crate) fn set_trusted(&self, trusted: bool) -> Result<(), Error> {
        let file = self.trust_file();
        let changed = if trusted {
            self.create()?;
            let trust = Trust { format: FORMAT, folder: self.project.display().to_string() };
            serde_json::to_vec(&trust)
                .map_err(io::Error::from)
                .and_then(|json| fs::write(&file, json))
        } else {
            fs::remove_file(&file).or_else(|error| {
                if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
            })
        };
        changed.map_err(Error::file(&file))
    }

    /// Whether a path, which need not exist yet, stays within the project once links are followed.
    pub(crate) fn is_in_project(&self, path: &Path) -> bool {
        let Ok(path) = std::path::absolute(path) else {
            return false;
        };
        let existing = path
            .ancestors()
            .take_while(|ancestor| ancestor.exists() || !ancestor.ends_with(".."))
            .find(|ancestor| ancestor.symlink_metadata().is_ok());
        existing
            .and_then(|existing| existing.canonicalize().ok())
            .is_some_and(|real| real.starts_with(&self.project))
    }

    fn trust_file(&self) -> PathBuf {
        self.state.join("trust.json")
    }

    fn create(&self) -> Result<&Path, Error> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.state).map_err(Error::file(&self.state))?;
        Ok(&self.state)
    }
}
