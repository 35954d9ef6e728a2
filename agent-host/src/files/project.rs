//! `agents.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_context::Counter;
use agent_core::Faults;
use agent_core::env::EnvVar;
use agent_core::settings::seconds;
use agent_models::ModelSettings;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{DEFAULT, PROJECT_FILE, not_built_in};
use crate::document::Document;
use crate::mock::MockSettings;
use crate::{Diagnostic, suggest};

const LEASE_SECS: f64 = 30.0;
const MAX_KEY_FILE_BYTES: u64 = 16 << 20;

/// A project's settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "agents.toml")]
pub(super) struct ProjectKeys {
    /// Named profiles. An agent picks one with `model: NAME`, and otherwise gets `default`.
    #[schemars(with = "BTreeMap<String, ModelProfile>")]
    models: BTreeMap<String, Provided<ModelProvider>>,
    /// Values for `#{name}`. A run's own values come first.
    variables: BTreeMap<String, Value>,
    /// For each secret `#{name}`, the environment variable that holds it.
    secrets: BTreeMap<String, String>,
    /// Where memories are kept. `default` also keeps the conversations, and is a SQLite file in `.agents/data/` unless set.
    databases: BTreeMap<String, DatabaseSettings>,
    /// Root agents that were renamed or removed, so that every machine erases their data in a shared database.
    earlier_roots: Vec<String>,
    /// Makes memories and knowledge bases search by meaning as well as by words.
    #[schemars(with = "Option<EmbedderSettings>")]
    embedder: Option<Provided<EmbedderProvider>>,
    /// How long a conversation stays busy after the process that ran it has died. The default is 30.
    lease_secs: Option<f64>,
    /// Calling remote agents, and serving ours.
    a2a: agent_a2a::Settings,
}

/// The keys that are the project's own business: `provider` says how to read the rest of the table.
#[derive(Deserialize)]
struct Provided<P> {
    provider: P,
    fallback: Option<String>,
    tokenizer: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ModelProvider {
    OpenAi,
    Anthropic,
    Gemini,
    Mistral,
    DeepSeek,
    Groq,
    OpenRouter,
    XAi,
    Ollama,
    Mock,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum EmbedderProvider {
    OpenAi,
    Gemini,
    Mistral,
    OpenRouter,
    Ollama,
    Local,
}

#[derive(Debug, JsonSchema)]
#[serde(untagged)]
pub(crate) enum ModelProfile {
    Served(Box<ModelSettings>),
    Mock(MockSettings),
}

#[derive(Debug, JsonSchema)]
#[serde(untagged)]
pub(crate) enum EmbedderSettings {
    Served(Box<ModelSettings>),
    Local(LocalSettings),
}

/// all-MiniLM-L6-v2, in the process.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LocalSettings {
    #[serde(rename = "provider")]
    #[schemars(extend("const" = "local"))]
    _provider: String,
    /// The model's folder. Without one it is downloaded from the model hub, once.
    pub(crate) folder: Option<PathBuf>,
}

/// Exactly one of these.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DatabaseSettings {
    /// A SQLite file, relative to the project's folder.
    Sqlite(PathBuf),
    /// A PostgreSQL URL with no password in it.
    Postgres(String),
    /// The environment variable that holds a PostgreSQL URL.
    PostgresEnv(String),
}

#[derive(Debug)]
pub(crate) struct ProjectFile {
    pub(crate) document: Document,
    /// Whether it could be parsed. If not, nothing is known of the names that it defines.
    pub(crate) is_parsed: bool,
    pub(crate) models: BTreeMap<String, ModelProfile>,
    /// For each profile that has one, its fallback and the line that names it.
    pub(crate) fallbacks: BTreeMap<String, (String, usize)>,
    /// For each profile that has one, the file of its tokenizer and the line that names it.
    pub(crate) tokenizers: BTreeMap<String, (PathBuf, usize)>,
    pub(crate) lease: Duration,
    pub(crate) variables: BTreeMap<String, Value>,
    pub(crate) secrets: BTreeMap<String, EnvVar>,
    pub(crate) databases: BTreeMap<String, DatabaseSettings>,
    pub(crate) earlier_roots: Vec<String>,
    pub(crate) embedder: Option<EmbedderSettings>,
    pub(crate) a2a: agent_a2a::Settings,
}

impl ProjectFile {
    /// A project needs no such file, and then has the defaults.
    pub(crate) fn read(folder: &Path, found: &mut Vec<Diagnostic>) -> Self {
        let file = folder.join(PROJECT_FILE);
        let parsed = if file.symlink_metadata().is_ok() {
            Document::toml(&file, found)
        } else {
            Some(Document::empty(&file))
        };
        let is_parsed = parsed.is_some();
        let mut document = parsed.unwrap_or_else(|| Document::empty(&file));
        let keys: ProjectKeys = document.take(found);
        for (key, line) in document.other_keys() {
            let remedy = suggest::remedy(key, document.known_keys().iter().copied(), "remove it");
            found.push(Diagnostic::error(
                &file,
                line,
                format!("`{key}` is not a table or key of this file: {remedy}"),
            ));
        }

        let (mut fallbacks, mut tokenizers) = (BTreeMap::new(), BTreeMap::new());
        let models = keys.models.into_iter().filter_map(
            |(name, Provided { provider, fallback, tokenizer })| {
                let line = document.remove(&["models", &name], "fallback");
                fallbacks.extend(fallback.zip(line).map(|fallback| (name.clone(), fallback)));
                let line = document.remove(&["models", &name], "tokenizer");
                tokenizers.extend(
                    tokenizer
                        .zip(line)
                        .map(|(file, line)| (name.clone(), (folder.join(file), line))),
                );
                let profile = match provider {
                    ModelProvider::Mock => {
                        ModelProfile::Mock(document.table(&["models", &name], found)?)
                    }
                    _ => ModelProfile::Served(document.table(&["models", &name], found)?),
                };
                Some((name, profile))
            },
        );
        let models = models.collect();
        let embedder = keys.embedder.and_then(|Provided { provider, .. }| match provider {
            EmbedderProvider::Local => {
                document.table(&["embedder"], found).map(EmbedderSettings::Local)
            }
            _ => document.table(&["embedder"], found).map(EmbedderSettings::Served),
        });
        let mut faults = Faults::default();
        let secrets = keys.secrets.into_iter().filter_map(|(name, variable)| {
            let field = format!("secrets.{name}");
            if keys.variables.contains_key(&name) {
                faults.add(&field, "is also under [variables]: remove one");
            }
            Some((name, faults.check(field, EnvVar::new(&variable))?))
        });
        let secrets = secrets.collect();
        let mut a2a = keys.a2a.relative_to(folder);
        for (key, path) in [("ca_file", &mut a2a.ca_file), ("trusted_jwks", &mut a2a.trusted_jwks)]
        {
            if path.take_if(|path| is_endless(path)).is_some() {
                faults.add(
                    format!("a2a.{key}"),
                    "must be a regular file of 1 byte to 16 MiB: correct the path",
                );
            }
        }
        let lease_secs = keys.lease_secs.unwrap_or(LEASE_SECS);
        let lease = faults.check("lease_secs", seconds(lease_secs, 1.0..=3600.0));
        let read = Self {
            fallbacks,
            tokenizers,
            lease: lease.unwrap_or(Duration::from_secs_f64(LEASE_SECS)),
            secrets,
            document,
            is_parsed,
            models,
            variables: keys.variables,
            databases: keys.databases,
            earlier_roots: keys.earlier_roots,
            embedder,
            a2a,
        };
        read.validate(&mut faults);
        read.document.nest("", faults.finish(), found);
        read
    }

    /// The default database, if it is one that several machines can share.
    pub(crate) fn shared_database(&self) -> Option<&DatabaseSettings> {
        self.databases.get(DEFAULT).filter(|it| !matches!(it, DatabaseSettings::Sqlite(_)))
    }

    /// Reads a profile's tokenizer, which takes about half a second.
    pub(crate) fn tokenizer(&self, profile: &str, found: &mut Vec<Diagnostic>) -> Option<Counter> {
        let (file, line) = self.tokenizers.get(profile)?;
        let fault = |message| Diagnostic {
            key: format!("models.{profile}.tokenizer"),
            ..Diagnostic::error(self.document.file(), *line, message)
        };
        read_tokenizer(file).map_err(|message| found.push(fault(message))).ok()
    }

    fn validate(&self, faults: &mut Faults) {
        for (name, profile) in &self.models {
            let checked = match profile {
                ModelProfile::Served(settings) => settings.validate(),
                ModelProfile::Mock(settings) => settings.build().map(drop),
            };
            faults.nest(format_args!("models.{name}"), checked);
        }
        for (name, database) in &self.databases {
            faults.nest(format_args!("databases.{name}"), database.validate());
        }
        match &self.embedder {
            Some(EmbedderSettings::Served(settings)) => {
                faults.nest("embedder", settings.validate());
            }
            Some(EmbedderSettings::Local(_)) if !cfg!(feature = "local-embedder") => {
                faults.add("embedder.provider", not_built_in("local-embedder"))
            }
            _ => {}
        }
    }
}

#[cfg(feature = "tokenizer")]
fn read_tokenizer(file: &Path) -> Result<Counter, String> {
    if file.metadata().is_ok_and(|file| !file.is_file() || file.len() == 0) {
        return Err("must be a tokenizer.json: correct the path".into());
    }
    Counter::from_tokenizer(file).map_err(|error| agent_core::error_chain(&error))
}

#[cfg(not(feature = "tokenizer"))]
fn read_tokenizer(_: &Path) -> Result<Counter, String> {
    Err(not_built_in("tokenizer"))
}

/// Whether reading it might never end. Pipes, devices and the kernel's files all claim to be empty.
fn is_endless(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| !file.is_file() || !(1..=MAX_KEY_FILE_BYTES).contains(&file.len()))
}

impl DatabaseSettings {
    fn validate(&self) -> Result<(), Faults> {
        match self {
            Self::Sqlite(path) if path.as_os_str().is_empty() => {
                Err(Faults::one("sqlite", "is empty: give the file's path"))
            }
            Self::Sqlite(_) => Ok(()),
            _ if !cfg!(feature = "postgres") => Err(Faults::one("", not_built_in("postgres"))),
            Self::Postgres(url) => match agent_core::http::Url::parse(url) {
                Ok(url)
                    if url.scheme().starts_with("postgres")
                        && url.password().is_none()
                        && !url.query_pairs().any(|(key, _)| key == "password") =>
                {
                    Ok(())
                }
                _ => Err(Faults::one(
                    "postgres",
                    "must be a postgres:// URL with no password: put one that has it in an environment variable, and name that in `postgres_env`",
                )),
            },
            Self::PostgresEnv(name) => {
                EnvVar::new(name).map(drop).map_err(|error| Faults::one("postgres_env", error))
            }
        }
    }
}
