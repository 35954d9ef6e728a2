//! Migration from release 0.1, which kept all of a project's state under `$AGENTS_HOME`, by its path.
//!
//! The project first gets the id that its path had. While that id and the old folder are both
//! there, the move is unfinished, so one that broke off goes on the next time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::{DATA_FOLDER, DATABASE, Home, data};
use crate::Error;

const MAX_LABEL_CHARS: usize = 40;

impl Home {
    /// Moves the database into the project, and the rest to the project's new place under `$AGENTS_HOME`.
    pub(crate) fn migrate(&self) -> Result<(), Error> {
        let (earlier, folder) = (self.earlier_state(), self.project.join(DATA_FOLDER));
        let id = data::path_id(&self.project);
        let is_due = earlier.is_dir() && self.is_in_project(&folder.join(data::ID));
        // A read-only project goes on using the old folder.
        if !is_due || data::create(&folder, Some(id)).is_err() {
            return Ok(());
        }
        if data::read_id(&folder).is_none_or(|(own, _)| own != id) {
            return Ok(());
        }
        let finish = || {
            let lock = File::create(self.projects.join("upgrade.lock"))?;
            lock.lock()?;
            let state = self.state(false);
            if earlier.is_dir() && !state.exists() {
                move_database(&earlier, &folder)?;
                fs::rename(&earlier, state)?;
            }
            Ok(())
        };
        finish().map_err(Error::file(&earlier))
    }

    /// The old folder, if it is there and the project could not be given an id.
    pub(super) fn left_in_place(&self) -> Option<PathBuf> {
        let folder = self.project.join(DATA_FOLDER);
        Some(self.earlier_state()).filter(|old| old.is_dir() && data::read_id(&folder).is_none())
    }

    fn earlier_state(&self) -> PathBuf {
        let name = self.project.file_name().unwrap_or_default().to_string_lossy();
        let label = name.chars().filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        let label: String = label.take(MAX_LABEL_CHARS).collect();
        self.projects.join(format!("{label}-{}", data::path_id(&self.project).simple()))
    }
}

/// The main file arrives last, so that it is never there without its log.
fn move_database(from: &Path, to: &Path) -> io::Result<()> {
    let names = ["-wal", "-journal", "-shm", ""].map(|suffix| format!("{DATABASE}{suffix}"));
    let names = Vec::from_iter(names.into_iter().filter(|name| from.join(name).exists()));
    if to.join(DATABASE).exists() {
        // It stays beside the approvals, since nothing may overwrite a database.
        return Ok(());
    }
    for name in &names {
        let (source, target) = (from.join(name), to.join(name));
        if fs::rename(&source, &target).is_err() {
            let mut copy = tempfile::NamedTempFile::new_in(to)?;
            io::copy(&mut File::open(&source)?, &mut copy)?;
            copy.as_file().sync_all()?;
            copy.persist(&target)?;
        }
    }
    let mut copied = names.iter().rev().map(|name| from.join(name)).filter(|file| file.exists());
    copied.try_for_each(fs::remove_file)
}
