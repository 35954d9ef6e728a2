//! Reads the documents of a knowledge base as passages.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::files::read_bounded;
use agent_core::{BoxError, Passage};

use super::files::{self, File, Stamp};
use super::formats::{self, Format, Read};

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

/// What the documents hold.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// Every passage, in the order of the paths and then of file names.
    pub passages: Vec<Passage>,
    /// The files in a folder of which nothing was read.
    pub skipped: Vec<PathBuf>,
    /// Why each of those was not read, and which other files were read only in part.
    pub unread: Vec<Unread>,
}

/// A file that is not searched, or not all of it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Unread {
    /// The file.
    pub path: PathBuf,
    /// The cause, with its remedy.
    pub problem: String,
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path.display(), self.problem)
    }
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

/// The files as they were when they were last looked at.
#[derive(Debug, Clone, Default)]
pub(super) struct Snapshot {
    files: Vec<Arc<Document>>,
    /// The first fault for which loading fails.
    fault: Option<Unread>,
}

#[derive(Debug)]
struct Document {
    path: PathBuf,
    source: String,
    /// `None` if it should be tried again.
    stamp: Option<Stamp>,
    passages: Vec<String>,
    problem: Option<String>,
}

impl Snapshot {
    pub(super) fn check(&self) -> Result<(), LoadError> {
        match self.fault.clone() {
            Some(Unread { path, problem }) => Err(LoadError::Document { path, problem }),
            None => Ok(()),
        }
    }

    pub(super) fn has_passages_of(&self, other: &Self) -> bool {
        let same = |(left, right): (&Arc<Document>, &Arc<Document>)| {
            Arc::ptr_eq(left, right)
                || (&left.source, &left.passages) == (&right.source, &right.passages)
        };
        self.files.len() == other.files.len() && self.files.iter().zip(&other.files).all(same)
    }

    pub(super) fn unread(&self) -> impl Iterator<Item = Unread> {
        let unread = |file: &Arc<Document>| {
            Some(Unread { problem: file.problem.clone()?, path: file.path.clone() })
        };
        self.files.iter().filter_map(unread)
    }
}

impl Documents {
    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.texts.is_empty()
    }

    /// Looks at every file, and reads those that have changed since `earlier`.
    pub(super) fn snapshot(&self, earlier: &Snapshot) -> Snapshot {
        let earlier: HashMap<&Path, &Arc<Document>> =
            earlier.files.iter().map(|file| (&*file.path, file)).collect();
        let (mut snapshot, mut seen) = (Snapshot::default(), HashSet::new());
        for listed in &self.paths {
            let (files, documents) = files::find(&self.base, listed, &mut seen);
            let mut causes = Vec::new();
            for file in files {
                let document = self.document(&file, earlier.get(&*file.path).copied());
                let failure = document.problem.as_ref().filter(|_| document.passages.is_empty());
                let failure =
                    failure.map(|problem| Unread { path: file.path, problem: problem.clone() });
                match (failure, file.format) {
                    // A folder may hold anything, but text should be mended and a listed file is wanted.
                    (Some(failure), Some(format)) if file.is_listed || format.is_plain() => {
                        snapshot.fault.get_or_insert(failure);
                    }
                    (Some(failure), Some(_)) => causes.push(failure),
                    _ => {}
                }
                snapshot.files.push(document);
            }
            if let Some(cause) = causes.first().filter(|_| causes.len() == documents) {
                snapshot.fault.get_or_insert(cause.clone());
            } else if documents == 0 {
                let remedy = "convert the documents, or list other text files one by one";
                let problem = format!("holds no file of {}: {remedy}", formats::NAMES);
                snapshot.fault.get_or_insert(Unread { path: self.base.join(listed), problem });
            }
        }
        snapshot
    }

    fn document(&self, file: &File, earlier: Option<&Arc<Document>>) -> Arc<Document> {
        let mut stamp = file.stamp.clone().ok();
        if let Some(earlier) = earlier.filter(|earlier| stamp.is_some() && earlier.stamp == stamp) {
            return Arc::clone(earlier);
        }
        let read = file.stamp.clone().and_then(|_| {
            let format = file
                .format
                .ok_or_else(|| format!("is not searched: save it as {}", formats::NAMES))?;
            // Permissions can be mended without a change to the file.
            let bytes = read_bytes(&file.path).inspect_err(|_| stamp = None)?;
            Format::read(format, &bytes, self.passage_chars)
        });
        let (passages, problem) = match read {
            Ok(Read { passages, gap }) => (passages, gap),
            // A file that was just changed may be half written, so its old text serves meanwhile.
            Err(problem) => {
                let earlier = earlier.filter(|_| file.stamp.as_ref().is_ok_and(|it| it.is_recent));
                (earlier.map(|earlier| earlier.passages.clone()).unwrap_or_default(), Some(problem))
            }
        };
        Arc::new(Document {
            path: file.path.clone(),
            source: file.source.clone(),
            stamp,
            passages,
            problem,
        })
    }

    pub(super) fn contents(&self, snapshot: &Snapshot) -> Result<Contents, LoadError> {
        let mut texts = Vec::new();
        for (source, text) in &self.texts {
            let fault = |problem| LoadError::Document { path: source.into(), problem };
            texts.push((
                source,
                formats::read_text(source, text, self.passage_chars).map_err(fault)?,
            ));
        }
        let files = snapshot.files.iter().map(|file| (&file.source, &file.passages));
        let documents = files.chain(texts.iter().map(|(source, passages)| (*source, passages)));
        let passages =
            documents.flat_map(|(source, texts)| texts.iter().map(move |text| (source, text)));
        // Repeats would crowd other passages out of a search's few results.
        let mut known = HashSet::new();
        let passages = passages.filter(|passage| known.insert(*passage));
        let skipped =
            snapshot.files.iter().filter(|file| file.problem.is_some() && file.passages.is_empty());
        Ok(Contents {
            passages: passages.map(|(source, text)| Passage::new(source, text)).collect(),
            skipped: skipped.map(|file| file.path.clone()).collect(),
            unread: snapshot.unread().collect(),
        })
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    read_bounded(path, 64).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => "is larger than 64 MiB: split it into several files".into(),
        _ => format!("cannot be read: {error}"),
    })
}
