//! Finds the documents of a knowledge base and reads them as passages.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agent_core::{BoxError, Passage};
use walkdir::{DirEntry, WalkDir};

use super::split::{split_markdown, split_text};

const MARKDOWN: [&str; 3] = ["md", "markdown", "mdx"];
const TEXT: [&str; 2] = ["txt", "text"];
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Why a knowledge base could not be loaded. What it held before stays in place.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A file or folder cannot be used.
    #[error("{}: {problem}", path.display())]
    Document {
        /// The file or folder.
        path: PathBuf,
        /// The cause, with its remedy.
        problem: String,
    },
    /// The retriever refused the passages.
    #[error("cannot index the documents: {0}")]
    Index(#[source] BoxError),
}

impl LoadError {
    fn document(path: &Path, problem: impl ToString) -> Self {
        let (path, problem) = (path.to_owned(), problem.to_string());
        Self::Document { path, problem }
    }
}

/// What the documents hold.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// Every passage, in the order of the paths and then of file names.
    pub passages: Vec<Passage>,
    /// The files in a folder that are neither Markdown nor text, such as PDFs.
    pub skipped: Vec<PathBuf>,
}

/// Where the documents are.
#[derive(Debug, Clone, Default)]
pub(super) struct Documents {
    pub(super) base: PathBuf,
    pub(super) paths: Vec<PathBuf>,
    /// Documents in memory, each after its source's name.
    pub(super) texts: Vec<(String, String)>,
    pub(super) passage_chars: usize,
}

impl Documents {
    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.texts.is_empty()
    }

    pub(super) fn read(&self) -> Result<Contents, LoadError> {
        let mut contents = Contents::default();
        let mut seen = HashSet::new();
        for listed in &self.paths {
            let root = self.base.join(listed);
            for (file, real) in find_files(&root, &mut contents.skipped)? {
                if seen.insert(real) {
                    let text =
                        read_text(&file).map_err(|error| LoadError::document(&file, error))?;
                    self.split(&source_name(listed, &root, &file), &text, &mut contents);
                }
            }
        }
        for (source, text) in &self.texts {
            self.split(source, text, &mut contents);
        }
        // Repeats would crowd other passages out of a search's few results.
        let mut known = HashSet::new();
        (contents.passages)
            .retain(|passage| known.insert((passage.source.clone(), passage.text.clone())));
        Ok(contents)
    }

    fn split(&self, source: &str, text: &str, contents: &mut Contents) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let split =
            if has_extension(source.as_ref(), &MARKDOWN) { split_markdown } else { split_text };
        let parts = split(&text, self.passage_chars).into_iter();
        contents.passages.extend(parts.map(|part| Passage::new(source, part)));
    }
}

/// A file itself, or the documents under a folder: each as it was found, and with links resolved.
fn find_files(
    root: &Path,
    skipped: &mut Vec<PathBuf>,
) -> Result<Vec<(PathBuf, PathBuf)>, LoadError> {
    let resolve =
        |path: &Path| fs::canonicalize(path).map_err(|error| LoadError::document(path, error));
    let real_root = resolve(root)?;
    if real_root.is_file() {
        return Ok(vec![(root.to_owned(), real_root)]);
    }

    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    // A link to a folder is not entered: inside the root, its files are found anyway.
    for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| LoadError::document(root, error))?;
        let path = entry.path();
        if !path.is_dir() && !has_extension(path, &MARKDOWN) && !has_extension(path, &TEXT) {
            skipped.push(path.to_owned());
            continue;
        }
        let real = resolve(path)?;
        if !real.starts_with(&real_root) {
            let problem =
                "is a link that leads out of its folder: list its target in `paths`, or remove it";
            return Err(LoadError::document(path, problem));
        }
        if real.is_file() {
            files.push((path.to_owned(), real));
        }
    }
    if files.is_empty() {
        let problem =
            "holds no .md or .txt file: convert the documents, or list other text files one by one";
        return Err(LoadError::document(root, problem));
    }
    Ok(files)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let is = |found: &OsStr| extensions.iter().any(|known| found.eq_ignore_ascii_case(known));
    path.extension().is_some_and(is)
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    let length = File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if length as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("is larger than 64 MiB: split it into several files"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let cause = if is_malformed || text.starts_with("%PDF-") {
        "is not UTF-8 text"
    } else if text.contains('\0') {
        "holds NUL bytes, which text does not"
    } else {
        return Ok(text.into_owned());
    };
    let remedy = "save it as UTF-8 Markdown or plain text";
    Err(io::Error::other(format!("{cause}: {remedy}")))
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
