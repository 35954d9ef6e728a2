//! Finding the agent files in a folder.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::Diagnostic;

/// The Markdown files in the folder, which need not exist. Anything else that might be an agent gets a warning.
pub(crate) fn list_agent_files(folder: &Path, found: &mut Vec<Diagnostic>) -> Vec<PathBuf> {
    let listed =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listed.unwrap_or_else(|error: io::Error| {
        if error.kind() != io::ErrorKind::NotFound {
            found.push(Diagnostic::error(folder, 1, format!("the folder cannot be read: {error}")));
        }
        Vec::new()
    });
    files.retain(|file| {
        let name = file.file_name().map(OsStr::to_string_lossy).unwrap_or_default().to_lowercase();
        let is_clutter = name.starts_with(['.', '#', '~']) || name.ends_with('~') || name == "readme.md";
        let is_markdown = name.ends_with(".md") || name.ends_with(".markdown");
        if !is_clutter && !is_markdown {
            let message = "this is not loaded: an agent is a file that ends in `.md`, directly in this folder";
            found.push(Diagnostic::error(file, 1, message).into_warning());
        }
        is_markdown && !is_clutter
    });
    files.sort_unstable();
    files
}

/// The key that a file's name gives: `review` for `review.agent.md`.
pub(crate) fn key_of(file: &Path) -> String {
    file.file_prefix().map(OsStr::to_string_lossy).unwrap_or_default().into_owned()
}
