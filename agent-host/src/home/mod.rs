//! Where a project's state is kept.
//!
//! Its data is in its own `.agents/data/`, and so moves and goes with the folder. What the user has
//! allowed it is under `$AGENTS_HOME`, where the project cannot write it.

mod data;
mod trust;
mod upgrade;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(crate) use self::data::mark_as_new;
use crate::Error;

const DATA_FOLDER: &str = ".agents/data";
const DATABASE: &str = "memory.sqlite";
const ROOTS: &str = "roots";

/// One project's folder, and its place under `$AGENTS_HOME`.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    /// `$AGENTS_HOME/projects`.
    projects: PathBuf,
    /// The project's folder, with links resolved.
    project: PathBuf,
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
        Ok(Self { projects: home.join("projects"), project })
    }

    pub(crate) fn project(&self) -> &Path {
        &self.project
    }

    /// Where cards, approvals and exchanges are, unless they are in a database.
    pub(crate) fn remote_agents(&self, may_create: bool) -> PathBuf {
        self.state(may_create).join("a2a")
    }

    /// Whether that folder holds exchanges.
    pub(crate) fn has_exchanges(&self) -> bool {
        self.remote_agents(false).join("exchanges").exists()
    }

    /// The file of the default database, which need not exist.
    pub(crate) fn database_path(&self) -> PathBuf {
        self.left_in_place().unwrap_or_else(|| self.project.join(DATA_FOLDER)).join(DATABASE)
    }

    /// The file of the default database, in a folder that exists.
    pub(crate) fn database(&self) -> Result<PathBuf, Error> {
        if self.left_in_place().is_none() {
            let folder = self.project.join(DATA_FOLDER);
            data::create(&folder, None).map_err(|source| Error::NoDataFolder { folder, source })?;
        }
        Ok(self.database_path())
    }

    /// The roots that this project has stored data under.
    pub(crate) fn roots(&self) -> Result<BTreeSet<String>, Error> {
        let file = self.state(false).join(ROOTS);
        match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            read => Ok(read.map_err(Error::file(&file))?.lines().map(str::to_owned).collect()),
        }
    }

    /// Records roots, so that their data can still be erased after an agent is renamed or removed.
    pub(crate) fn add_roots<'a>(
        &self,
        roots: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Error> {
        let known = self.roots()?;
        let new = BTreeSet::from_iter(roots.into_iter().filter(|root| !known.contains(*root)));
        if new.is_empty() {
            return Ok(());
        }
        let lines = Vec::from_iter(new).join("\n") + "\n";
        let file = self.create_state()?.join(ROOTS);
        let opened = File::options().create(true).append(true).open(&file);
        opened.and_then(|mut opened| opened.write_all(lines.as_bytes())).map_err(Error::file(&file))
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

    /// The project's folder under `$AGENTS_HOME`. With `may_create`, a project with no id yet is given one.
    fn state(&self, may_create: bool) -> PathBuf {
        if let Some(earlier) = self.left_in_place() {
            return earlier;
        }
        let data = self.project.join(DATA_FOLDER);
        // A link to another project's data must not bring that project's approvals.
        let is_own = self.is_in_project(&data.join(data::ID));
        if may_create && is_own {
            // A read-only project is known by its folder instead.
            let _ = data::create(&data, None);
        }
        let fingerprint = is_own.then(|| data::fingerprint(&data)).flatten();
        self.projects.join(fingerprint.unwrap_or_else(|| data::folder_fingerprint(&self.project)))
    }

    fn create_state(&self) -> Result<PathBuf, Error> {
        let state = self.state(true);
        agent_core::files::create_private_dir(&state).map_err(Error::file(&state))?;
        Ok(state)
    }
}

/// A file in `folder` with this content, to be given its name once it is whole.
fn temp_file(folder: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    Ok(file)
}
