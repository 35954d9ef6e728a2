//! A knowledge base as an author declares it.

use std::path::PathBuf;
use std::sync::Arc;

use agent_core::schema::schema_of;
use agent_core::settings::within;
use agent_core::{Faults, Retriever, ToolDefinition};
use schemars::JsonSchema;
use serde::Deserialize;

use super::documents::Documents;
use super::{Inner, KnowledgeBase, Search};

/// Documents that a model can search.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct KnowledgeSettings {
    /// The tool's name: 1 to 64 letters, digits, `_` or `-`.
    pub name: String,
    /// What the documents cover.
    #[serde(default)]
    pub description: String,
    /// Files, and folders whose Markdown, text, PDF, DOCX, HTML and CSV files are all read.
    #[serde(alias = "path", deserialize_with = "one_or_many")]
    #[schemars(with = "Paths")]
    pub paths: Vec<PathBuf>,
    /// How many passages a search returns, from 1 to 50.
    #[serde(default = "default_limit")]
    pub limit: usize,
    /// The longest passage, its headings and column names aside.
    #[serde(default = "default_passage_chars")]
    pub passage_chars: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a path, or a list of paths")]
enum Paths {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Vec<PathBuf>, D::Error> {
    match Paths::deserialize(source)? {
        Paths::One(path) => Ok(vec![path]),
        Paths::Many(paths) if paths.is_empty() => {
            Err(serde::de::Error::custom("list at least one file or folder"))
        }
        Paths::Many(paths) => Ok(paths),
    }
}

const fn default_limit() -> usize {
    5
}

const fn default_passage_chars() -> usize {
    1500
}

impl KnowledgeSettings {
    /// A knowledge base with no documents yet.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            paths: Vec::new(),
            limit: default_limit(),
            passage_chars: default_passage_chars(),
        }
    }
}

/// Fills [`KnowledgeSettings`]. Settings from a file convert into it.
#[derive(Debug, Clone)]
#[must_use]
pub struct KnowledgeBuilder {
    settings: KnowledgeSettings,
    base: PathBuf,
    texts: Vec<(String, String)>,
    retriever: Option<Arc<dyn Retriever>>,
}

impl From<KnowledgeSettings> for KnowledgeBuilder {
    fn from(settings: KnowledgeSettings) -> Self {
        Self { settings, base: PathBuf::new(), texts: Vec::new(), retriever: None }
    }
}

impl KnowledgeBuilder {
    /// Adds a file, or the documents in a folder.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.paths.push(path.into());
        self
    }

    /// Sets the folder that relative paths start from, in place of the current one.
    pub fn base_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.base = folder.into();
        self
    }

    /// Adds a document from memory. It is split as Markdown if `source` ends in `.md`.
    pub fn document(mut self, source: impl Into<String>, text: impl Into<String>) -> Self {
        self.texts.push((source.into(), text.into()));
        self
    }

    /// Sets the search, which this knowledge base must have to itself. With no documents, what
    /// the retriever already holds is searched and never replaced.
    pub fn retriever(mut self, retriever: impl Retriever) -> Self {
        self.retriever = Some(Arc::new(retriever));
        self
    }

    /// Sets how many passages a search returns, 5 by default.
    pub fn limit(mut self, limit: usize) -> Self {
        self.settings.limit = limit;
        self
    }

    /// Sets the longest passage, 1,500 characters by default.
    pub fn passage_chars(mut self, chars: usize) -> Self {
        self.settings.passage_chars = chars;
        self
    }

    /// Builds the tool, and reads no document. Fails if a setting is out of range, a path does not
    /// exist, or there is no retriever.
    pub fn build(self) -> Result<KnowledgeBase, Faults> {
        let inner = crate::compile(|faults| self.compile(faults))?;
        Ok(KnowledgeBase(Arc::new(inner)))
    }

    fn compile(self, faults: &mut Faults) -> Option<Inner> {
        let Self { settings, base, texts, retriever } = self;
        faults.check("name", ToolDefinition::check_name(&settings.name));
        faults.check("limit", within(settings.limit, 1..=50));
        faults.check("passage_chars", within(settings.passage_chars, 100..=100_000));
        for (index, path) in settings.paths.iter().enumerate() {
            if path.as_os_str().is_empty() || !base.join(path).exists() {
                let problem = format!("there is no file or folder {:?}", base.join(path));
                faults.add(format!("paths.{index}"), problem);
            }
        }
        let missing = "is missing: pass one, such as agent-memory's `LocalRetriever`";
        let description = format!("Searches documents for passages. {}", settings.description);
        Some(Inner {
            retriever: faults.check("retriever", retriever.ok_or(missing))?,
            definition: ToolDefinition::new(
                settings.name,
                description.trim(),
                schema_of::<Search>(),
            ),
            documents: Arc::new(Documents {
                base,
                paths: settings.paths,
                texts,
                passage_chars: settings.passage_chars,
            }),
            limit: settings.limit,
            loading: Default::default(),
            checked: Default::default(),
        })
    }
}
