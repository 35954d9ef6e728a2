//! A settings file as people save it, read so that every fault is found and has a line.

mod de;
mod node;
mod prose;
mod text;
mod toml;
mod yaml;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use agent_core::Faults;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::de::{ErrorKind, OwnFields, ReadError};
use self::node::{Kind, Node};
use crate::Diagnostic;

/// Reading starts over after each error, so their number is bounded.
const MAX_ERRORS: usize = 100;

pub(crate) const NO_BREAK_SPACE: &str =
    "this line holds a no-break space: replace it with a plain one";

/// The key that stands for an agent file's body.
const BODY: &str = "prompt";

/// The text of a file's front matter, if it has any.
pub(crate) fn front_matter(file: &Path) -> Option<String> {
    Some(text::split(file, &text::read(file).ok()?).ok()?.front_matter.to_owned())
}

#[derive(Debug)]
pub(crate) struct Document {
    file: PathBuf,
    root: Node,
    body_line: Option<usize>,
    /// The top-level keys that [`Document::take`] has looked for.
    known: Vec<&'static str>,
}

impl Document {
    pub(crate) fn empty(file: &Path) -> Self {
        Self::new(file, Node { line: 1, kind: Kind::Map(Vec::new()) })
    }

    fn new(file: &Path, root: Node) -> Self {
        Self { file: file.to_owned(), root, body_line: None, known: Vec::new() }
    }

    pub(crate) fn toml(file: &Path, found: &mut Vec<Diagnostic>) -> Option<Self> {
        let root =
            text::read(file).map_err(|fault| vec![fault]).and_then(|text| toml::parse(file, &text));
        root.map(|root| Self::new(file, root)).map_err(|faults| found.extend(faults)).ok()
    }

    /// The front matter, and the body if there is one.
    pub(crate) fn markdown(
        file: &Path,
        found: &mut Vec<Diagnostic>,
    ) -> Option<(Self, Option<String>)> {
        let read = text::read(file).and_then(|text| {
            let parts = text::split(file, &text)?;
            let root = yaml::parse(file, parts.front_matter, parts.line, found)
                .map_err(|fault| text::explain(fault, &text))?;
            let body = Some(parts.body.to_owned()).filter(|body| !body.is_empty());
            Ok((
                Self { body_line: body.as_ref().map(|_| parts.body_line), ..Self::new(file, root) },
                body,
            ))
        });
        read.map_err(|fault| found.push(fault)).ok()
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// Reads the top-level keys that are fields of `T`. What is wrong is reported and left out.
    pub(crate) fn take<T: DeserializeOwned + Default>(&mut self, found: &mut Vec<Diagnostic>) -> T {
        let mut fields: &[&str] = &[];
        let taken = self.read_skipping_errors(
            &[],
            |map| T::deserialize(OwnFields { map, fields: &mut fields }),
            found,
        );
        self.known.extend(fields);
        taken.unwrap_or_default()
    }

    /// Lets `key: true` stand for a block with its defaults, and `key: false` for no block.
    pub(crate) fn read_switch_as_block(&mut self, key: &str) {
        if let Some(node) = self.root.get_mut(key)
            && let Ok(is_on) = bool::deserialize(&*node)
        {
            node.kind = if is_on { Kind::Map(Vec::new()) } else { Kind::Bare(String::new()) };
        }
    }

    /// Lets a list of sentences be written as one text, and its items hold a colon.
    pub(crate) fn read_as_sentences(&mut self, key: &str) {
        let Some(node) = self.root.get_mut(key).filter(|node| !node.is_null()) else { return };
        if let Some(text) = node.text() {
            let item = |text| Node { line: node.line, kind: Kind::Text(text) };
            node.kind = Kind::List(prose::split_list(text).into_iter().map(item).collect());
        } else if let Kind::List(items) = &mut node.kind {
            for item in items {
                if let [(label, rest)] = item.entries()
                    && let Some(rest) = rest.text()
                {
                    item.kind = Kind::Text(format!("{label}: {rest}"));
                }
            }
        }
    }

    /// Takes a key that has been read out of a table, and gives its line.
    pub(crate) fn remove(&mut self, table: &[&str], key: &str) -> Option<usize> {
        let table = table.iter().try_fold(&mut self.root, |node, key| node.get_mut(key))?;
        let Kind::Map(entries) = &mut table.kind else { return None };
        Some(entries.remove(entries.iter().position(|(name, _)| name == key)?).1.line)
    }

    /// Reads the table under these keys, for when its type depends on what it says.
    pub(crate) fn table<T: DeserializeOwned>(
        &mut self,
        keys: &[&str],
        found: &mut Vec<Diagnostic>,
    ) -> Option<T> {
        self.read_skipping_errors(keys, |table| T::deserialize(table), found)
    }

    fn read_skipping_errors<T>(
        &mut self,
        keys: &[&str],
        mut read: impl FnMut(&Node) -> Result<T, ReadError>,
        found: &mut Vec<Diagnostic>,
    ) -> Option<T> {
        for _ in 0..MAX_ERRORS {
            let (mut node, mut way) = (&self.root, Vec::new());
            for key in keys {
                let (position, (_, child)) = node
                    .entries()
                    .iter()
                    .enumerate()
                    .find(|(_, (name, child))| name == key && !child.is_reported())?;
                way.insert(0, position);
                node = child;
            }
            match read(node) {
                Ok(value) => return Some(value),
                Err(mut error) => {
                    error.path.extend(way);
                    found.extend(self.skip_error(error));
                    self.root.move_reported_last();
                }
            }
        }
        found.push(self.error("", "there are more faults than these: mend them and check again"));
        None
    }

    /// Changes the tree so that the next reading gets past this error, and reports it unless an earlier one caused it.
    fn skip_error(&mut self, error: ReadError) -> Option<Diagnostic> {
        let (mut node, mut keys) = (&mut self.root, Vec::new());
        let mut renamed = false;
        for (level, position) in error.path.iter().enumerate().rev() {
            let misspelling = match &error.kind {
                ErrorKind::Misspelling { written, meant }
                    if level == 0 && node.get(meant).is_none() =>
                {
                    Some((written, *meant))
                }
                _ => None,
            };
            let (key, child) = node.child_mut(*position)?;
            if let Some(key) = key {
                keys.push(key.clone());
                if let Some((_, meant)) = misspelling.filter(|(written, _)| *written == key) {
                    meant.clone_into(key);
                    renamed = true;
                }
            }
            node = child;
        }
        let is_consequence = match error.kind {
            ErrorKind::MissingKey(key) => node
                .children()
                .any(|(name, child)| child.is_reported() && (key.is_empty() || name == Some(key))),
            _ => false,
        };
        if !renamed {
            node.kind = Kind::Reported;
        }
        let diagnostic = Diagnostic {
            key: keys.join("."),
            ..Diagnostic::error(&self.file, node.line, error.message)
        };
        (!is_consequence).then_some(diagnostic)
    }

    pub(crate) fn known_keys(&self) -> &[&'static str] {
        &self.known
    }

    /// The top-level keys that nothing has taken, each with its line.
    pub(crate) fn other_keys(&self) -> impl Iterator<Item = (&str, usize)> {
        let entries = self.root.entries().iter().map(|(key, node)| (key.as_str(), node.line));
        entries.filter(|(key, _)| !self.known.contains(key))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.root.get(key).is_some()
    }

    /// Whether a fault has been reported at or under this field, which explains what is missing there.
    pub(crate) fn has_error_at(&self, field: &str) -> bool {
        let node = self.root.locate(field);
        (field.is_empty() || !std::ptr::eq(node, &self.root)) && node.any(&Node::is_reported)
    }

    /// Every piece of text at or under a field that is there.
    pub(crate) fn texts(&self, field: &str) -> Vec<&str> {
        let mut texts = Vec::new();
        self.root.locate(field).collect_texts(&mut texts);
        texts
    }

    /// The keys of a top-level table, those with faults included.
    pub(crate) fn keys_of(&self, table: &str) -> Vec<String> {
        self.root
            .get(table)
            .map_or(&[][..], Node::entries)
            .iter()
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// A fault at a field such as `webhooks.0.url`.
    pub(crate) fn error(&self, field: &str, message: impl Display) -> Diagnostic {
        let line = self
            .body_line
            .filter(|_| field == BODY)
            .unwrap_or_else(|| self.root.locate(field).line);
        // The line says which item of a list is meant.
        let keys: Vec<&str> =
            field.split('.').filter(|step| step.parse::<usize>().is_err()).collect();
        Diagnostic { key: keys.join("."), ..Diagnostic::error(&self.file, line, message) }
    }

    /// Gives the value, or reports its faults as lying under `field`.
    pub(crate) fn nest<T>(
        &self,
        field: impl Display,
        result: Result<T, Faults>,
        found: &mut Vec<Diagnostic>,
    ) -> Option<T> {
        let mut faults = Faults::default();
        let value = faults.nest(field, result);
        let is_news = |field: &str| !self.root.locate(field).is_reported();
        found.extend(
            faults
                .iter()
                .filter(|fault| is_news(&fault.field))
                .map(|fault| self.error(&fault.field, &fault.message)),
        );
        value
    }
}
