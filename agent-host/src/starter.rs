//! A small project to start from.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::Error;

const FILES: [(&str, &str); 3] = [
    ("agents.toml", include_str!("../starter/agents.toml")),
    (".agents/agents/support.md", include_str!("../starter/support.md")),
    ("knowledge/returns.md", include_str!("../starter/returns.md")),
];

/// Writes a project that runs offline, on a mock model and mock webhooks, and returns the paths of its files.
///
/// # Errors
///
/// One of the files exists already, in which case nothing is written, or the folder is not writable.
pub fn init(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    let files = FILES.map(|(name, text)| (folder.as_ref().join(name), text));
    if let Some((taken, _)) = files.iter().find(|(file, _)| file.symlink_metadata().is_ok()) {
        return Err(Error::Exists(taken.clone()));
    }
    for (file, text) in &files {
        let write = || {
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(file)?.write_all(text.as_bytes())
        };
        write().map_err(Error::file(file))?;
    }
    crate::home::mark_as_new(folder.as_ref())?;
    Ok(files.map(|(file, _)| file).into())
}
