//! Finds the files of a knowledge base, without reading any.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::{DirEntry, WalkDir};

use super::formats::Format;

/// The coarsest step of a file system's clock. Within it, a second edit may leave the time as it is.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub(super) struct File {
    pub(super) path: PathBuf,
    /// The name that a model sees.
    pub(super) source: String,
    /// Whether it is named in `paths`, and not just found in a folder.
    pub(super) is_listed: bool,
    /// `None` for a file of a kind that is not read.
    pub(super) format: Option<Format>,
    /// Or else why it cannot be opened.
    pub(super) stamp: Result<Stamp, String>,
}

/// Changes when a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    modified: Option<SystemTime>,
    length: u64,
    inode: u64,
    /// A file that was read just after an edit is read once more when that is past.
    pub(super) is_recent: bool,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        let modified = metadata.modified().ok();
        let age = modified.map(|time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()));
        Self {
            modified,
            length: metadata.len(),
            inode,
            is_recent: age.is_some_and(|age| age < CLOCK_STEP),
        }
    }
}

/// The file at a listed path, or those under the folder there. `seen` has the real paths of those
/// that were found before, which are left out. The second value counts the documents, those included.
pub(super) fn find(base: &Path, listed: &Path, seen: &mut HashSet<PathBuf>) -> (Vec<File>, usize) {
    let root = base.join(listed);
    let file = |path: &Path, format, stamp| File {
        path: path.to_owned(),
        source: source_name(listed, &root, path),
        is_listed: path == root,
        format,
        stamp,
    };
    let real_root = match fs::canonicalize(&root) {
        Ok(real_root) => real_root,
        Err(error) => {
            return (
                vec![file(&root, Some(Format::Text), Err(format!("cannot be read: {error}")))],
                1,
            );
        }
    };
    // Word keeps a lock file, "~$name.docx", beside a document that is open.
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0
            || !matches!(entry.file_name().as_encoded_bytes(), [b'.', ..] | [b'~', b'$', ..])
    };
    let (mut files, mut documents) = (Vec::new(), 0);
    // A link to a folder is not entered: inside the root, its files are found anyway.
    for entry in WalkDir::new(&root).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => entry,
            Err(error) => {
                files.push(file(
                    error.path().unwrap_or(&root),
                    Some(Format::Text),
                    Err(format!("cannot be read: {error}")),
                ));
                continue;
            }
        };
        let path = entry.path();
        let format =
            Format::of(path).or((entry.depth() == 0 || path.is_dir()).then_some(Format::Text));
        if format.is_none() {
            files.push(file(path, None, Ok(Stamp::default())));
            continue;
        }
        let resolved = fs::canonicalize(path).and_then(|real| Ok((fs::metadata(&real)?, real)));
        let stamp = match resolved {
            Err(error) => Err(format!("cannot be read: {error}")),
            Ok((_, real)) if !real.starts_with(&real_root) => Err(
                "is a link that leads out of its folder: list its target in `paths`, or remove it"
                    .into(),
            ),
            Ok((metadata, _)) if !metadata.is_file() => continue,
            Ok((metadata, real)) => {
                if !seen.insert(real) {
                    documents += 1;
                    continue;
                }
                Ok(Stamp::of(&metadata))
            }
        };
        documents += 1;
        files.push(file(path, format, stamp));
    }
    (files, documents)
}

/// The path as the author listed it. Of an absolute one, the model sees only the last folder.
fn source_name(listed: &Path, root: &Path, file: &Path) -> String {
    let start = match listed.file_name() {
        Some(name) if listed.is_absolute() => Path::new(name),
        _ => listed,
    };
    let parts = start.iter().chain(file.strip_prefix(root).unwrap_or(file));
    let parts: Vec<_> = parts.filter(|part| *part != ".").map(OsStr::to_string_lossy).collect();
    parts.join("/")
}
