//! What some agents need from outside their files, and how much trust that takes.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use agent_core::terminal::OneLine;
use agent_core::{EnvVar, Template};

use super::Sources;
use crate::files::{
    AgentFile, Body, DatabaseSettings, Declared, EmbedderSettings, ModelProfile, Source,
};

/// What a project reaches for beyond its own folder. It prints as one line for each thing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// The environment variables that it reads.
    pub variables: BTreeSet<String>,
    /// The programs that it starts, with their arguments.
    pub commands: BTreeSet<String>,
    /// The files and folders that it uses outside its own.
    pub paths: BTreeSet<PathBuf>,
    /// The database servers that it signs in to without a password, which is to say as the user.
    pub databases: BTreeSet<String>,
}

impl Access {
    /// Whether it reaches for nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variables = self
            .variables
            .iter()
            .map(|name| format!("  read the environment variable {}", OneLine(name)));
        let commands =
            self.commands.iter().map(|command| format!("  start the program {}", OneLine(command)));
        let paths = self
            .paths
            .iter()
            .map(|path| format!("  use {}, outside its folder", OneLine(path.display())));
        let databases =
            self.databases.iter().map(|url| format!("  use the database {}", OneLine(url)));
        f.write_str(
            &variables.chain(commands).chain(paths).chain(databases).collect::<Vec<_>>().join("\n"),
        )
    }
}

/// The parts to start, so that one agent does not wait for another's key or server.
#[derive(Default)]
pub(crate) struct Needs<'a> {
    pub(super) models: BTreeSet<&'a str>,
    pub(super) databases: BTreeSet<&'a str>,
    pub(super) embedder: bool,
    pub(super) servers: Vec<(&'a AgentFile, &'a Declared)>,
    /// The placeholders of tools that send real requests. Those that are secrets must be set.
    pub(super) placeholders: BTreeSet<String>,
    /// Those of mocks, which work whether or not their secrets are set.
    pub(super) mock_placeholders: BTreeSet<String>,
    /// The application's tools may look up any secret.
    any_secret: bool,
    access: Access,
    paths: Vec<PathBuf>,
    files: Vec<&'a AgentFile>,
}

impl<'a> Needs<'a> {
    pub(crate) fn add_agent(&mut self, sources: &Sources, file: &'a AgentFile) {
        self.add_tools(file, None);
        match &file.body {
            Body::Assistant(assistant) => self.models.extend(sources.model_of(file, &assistant.1)),
            Body::Remote(settings)
                if !settings.credentials.is_empty() && sources.settings.a2a.role.consumes() =>
            {
                let names = file
                    .document
                    .texts("a2a.credentials")
                    .into_iter()
                    .filter(|text| EnvVar::new(text).is_ok());
                self.add_variables(names);
            }
            _ => {}
        }
    }

    /// All of an agent's tools, or as few as may hold the one with this name.
    pub(crate) fn add_tools(&mut self, file: &'a AgentFile, only: Option<&str>) {
        self.files.push(file);
        if let Some(declared) =
            file.tools.declared.iter().find(|tool| only.is_some() && tool.name() == only)
        {
            return self.add_tool(file, declared);
        }
        let may_hold_it = |tool: &&Declared| only.is_none() || tool.name().is_none();
        file.tools
            .declared
            .iter()
            .filter(may_hold_it)
            .for_each(|declared| self.add_tool(file, declared));
        self.any_secret |= !file.tools.named.is_empty();
        if file.remembers() {
            self.add_database(file.database());
            self.add_embedder();
        }
    }

    pub(crate) fn add_database(&mut self, name: &'a str) {
        self.databases.insert(name);
    }

    pub(crate) fn add_embedder(&mut self) {
        self.embedder = true;
    }

    pub(crate) fn add_variables<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) {
        self.access.variables.extend(names.into_iter().map(str::to_owned));
    }

    fn add_tool(&mut self, file: &'a AgentFile, declared: &'a Declared) {
        let mut texts = file.document.texts(&declared.field);
        let is_mock = match &declared.source {
            Source::Webhook(settings) => settings.mock_response_enabled,
            Source::WhatsApp(settings) => {
                // These have placeholders even when the file leaves them out.
                texts.extend(
                    [&settings.access_token, &settings.phone_number_id, &settings.to]
                        .map(String::as_str),
                );
                settings.mock
            }
            Source::Knowledge(settings) => {
                self.paths.extend(settings.paths.iter().map(|path| file.base.join(path)));
                return self.add_embedder();
            }
            Source::Mcp(_settings) => {
                self.servers.push((file, declared));
                #[cfg(feature = "mcp")]
                if let Some(command) = &_settings.command {
                    self.access.commands.insert(
                        [std::slice::from_ref(command), &_settings.args].concat().join(" "),
                    );
                    self.add_variables(_settings.inherit_env.iter().map(String::as_str));
                }
                false
            }
        };
        let names = if is_mock { &mut self.mock_placeholders } else { &mut self.placeholders };
        for text in texts {
            names.extend(Template::parse_known(text, |_| true).names().map(str::to_owned));
        }
    }

    /// The project's own files, any of which may be a link to the outside, and the user's agents that they name.
    /// The project's model would get to read their prompts and call their tools.
    fn files_used<'s>(&'s self, sources: &'s Sources) -> impl Iterator<Item = &'s Path> {
        let (users, own): (Vec<&AgentFile>, Vec<&AgentFile>) =
            self.files.iter().partition(|file| sources.user_files.contains(file.document.file()));
        let named: BTreeSet<&str> =
            own.iter().flat_map(|file| file.links()).map(|(_, key)| key).collect();
        // A remote agent has an approval of its own, for each project.
        let borrowed = users.into_iter().filter(move |file| {
            named.contains(file.key()) && !matches!(file.body, Body::Remote(_))
        });
        own.into_iter()
            .chain(borrowed)
            .map(|file| file.document.file())
            .chain([sources.settings.document.file()])
    }

    pub(crate) fn access(&self, sources: &Sources) -> Access {
        let Sources { given, settings, home, .. } = sources;
        let (mut access, mut paths) = (self.access.clone(), self.paths.clone());
        paths.extend(self.files_used(sources).map(Path::to_owned));
        let mut variables = Vec::new();
        for name in self.models.iter().filter(|name| !given.models.contains_key(**name)) {
            if let Some(ModelProfile::Served(model)) = settings.models.get(*name) {
                variables.extend(model.key_variable());
            }
        }
        for name in self.databases.iter().filter(|name| !given.databases.contains_key(**name)) {
            match settings.databases.get(*name) {
                Some(DatabaseSettings::Sqlite(path)) => paths.push(given.folder.join(path)),
                Some(DatabaseSettings::PostgresEnv(variable)) => variables.push(variable),
                Some(DatabaseSettings::Postgres(url)) => access.databases.extend([url.clone()]),
                None => {}
            }
        }
        match settings.embedder.as_ref().filter(|_| self.embedder) {
            Some(EmbedderSettings::Served(model)) => variables.extend(model.key_variable()),
            Some(EmbedderSettings::Local(local)) => {
                paths.extend(local.folder.iter().map(|path| given.folder.join(path)))
            }
            None => {}
        }
        let is_read = |name: &String| {
            !given.secrets.contains_key(name)
                && (self.any_secret || self.placeholders.contains(name))
        };
        variables.extend(
            settings
                .secrets
                .iter()
                .filter(|(name, _)| is_read(name))
                .map(|(_, variable)| variable.as_str()),
        );

        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        access.variables.extend(variables.into_iter().map(str::to_owned));
        access
            .paths
            .extend(paths.iter().filter(|path| !home.is_in_project(path)).map(|path| real(path)));
        access
    }
}
