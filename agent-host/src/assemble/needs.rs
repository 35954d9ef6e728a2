//! The models, databases, servers and secrets that a set of agents needs, and the trust that they require.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use agent_core::Variables;
use agent_core::env::EnvVar;
use agent_core::http::Url;
use agent_core::template::Template;
use agent_models::ModelSettings;
use agent_tools::Auth;
use serde_json::Value;

use super::{Access, Sources};
use crate::files::{
    AgentFile, Body, DatabaseSettings, Declared, EmbedderSettings, ModelProfile, Source,
};

/// What must be started for some agents. Nothing else is, so one agent does not fail for lack of another's key or server.
pub(crate) struct Needs<'a> {
    sources: &'a Sources,
    pub(super) models: BTreeSet<&'a str>,
    /// The profiles whose tokenizers are needed.
    pub(super) tokenizers: BTreeSet<&'a str>,
    pub(super) databases: BTreeSet<&'a str>,
    pub(super) embedder: bool,
    pub(super) servers: Vec<(&'a AgentFile, &'a Declared)>,
    /// The placeholders of tools that send real requests, each with where it goes. Those that are secrets must be set.
    pub(super) placeholders: BTreeMap<String, BTreeSet<String>>,
    /// The placeholders of mocks, which work whether or not their secrets are set.
    pub(super) mock_placeholders: BTreeSet<String>,
    /// The application's tools may look up any secret.
    any_secret: bool,
    access: Access,
    paths: Vec<PathBuf>,
    files: Vec<&'a AgentFile>,
}

impl<'a> Needs<'a> {
    pub(crate) fn new(sources: &'a Sources) -> Self {
        Self {
            sources,
            models: BTreeSet::new(),
            tokenizers: BTreeSet::new(),
            databases: BTreeSet::new(),
            embedder: false,
            servers: Vec::new(),
            placeholders: BTreeMap::new(),
            mock_placeholders: BTreeSet::new(),
            any_secret: false,
            access: Access::default(),
            paths: Vec::new(),
            files: Vec::new(),
        }
    }

    pub(crate) fn add_agent(&mut self, file: &'a AgentFile) {
        let sources = self.sources;
        self.add_tools(file, None);
        match &file.body {
            Body::Assistant(assistant) => {
                let profile = sources.model_of(file, &assistant.1);
                self.tokenizers.extend(sources.counting_profile(file));
                self.models
                    .extend(profile.into_iter().flat_map(|name| sources.with_fallbacks(name)));
            }
            Body::Remote(settings)
                if !settings.credentials.is_empty() && sources.settings.a2a.role.consumes() =>
            {
                let names = file.document.texts("a2a.credentials");
                for name in names.into_iter().filter(|text| EnvVar::new(text).is_ok()) {
                    for url in settings.interface_url.iter().chain([&settings.endpoint]) {
                        self.access.send(name, &origin(url));
                    }
                }
            }
            _ => {}
        }
    }

    /// Adds all of an agent's tools. With `only`, adds just the declarations that may provide the tool of that name.
    pub(crate) fn add_tools(&mut self, file: &'a AgentFile, only: Option<&str>) {
        self.files.push(file);
        let mut declared = file.tools.declared.iter();
        if let Some(holder) =
            only.and_then(|name| declared.find(|tool| tool.names().contains(&name)))
        {
            return self.add_tool(file, holder);
        }
        for declared in &file.tools.declared {
            if only.is_none() || matches!(declared.source, Source::Mcp(_)) {
                self.add_tool(file, declared);
            }
        }
        self.any_secret |= !file.tools.named.is_empty();
        if file.remembers() {
            self.add_database(file.database());
            self.add_embedder();
        }
    }

    /// Adds an agent's MCP servers, which must run before the names of its tools are known.
    pub(crate) fn add_servers(&mut self, file: &'a AgentFile) {
        for declared in
            file.tools.declared.iter().filter(|tool| matches!(tool.source, Source::Mcp(_)))
        {
            self.add_tool(file, declared);
        }
    }

    pub(crate) fn add_database(&mut self, name: &'a str) {
        self.databases.insert(name);
    }

    /// Whether it needs a database that the application has not given.
    pub(crate) fn opens_database(&self) -> bool {
        self.databases.iter().any(|name| !self.sources.given.databases.contains_key(*name))
    }

    pub(crate) fn add_embedder(&mut self) {
        self.embedder = true;
    }

    /// Adds the variables that hold the tokens of the A2A server's callers.
    pub(crate) fn add_callers(&mut self) {
        let a2a = &self.sources.settings.a2a;
        self.access
            .variables
            .extend(a2a.server.callers.values().filter(|_| a2a.role.exposes()).cloned());
    }

    fn add_tool(&mut self, file: &'a AgentFile, declared: &'a Declared) {
        let mut texts = file.document.texts(&declared.field);
        // A mock has no destination.
        let mut destinations = BTreeSet::new();
        match &declared.source {
            Source::Webhook(settings) if settings.mock_response_enabled => {}
            Source::Webhook(settings) => {
                destinations = self.origins([&*settings.url], settings.auth.as_ref());
            }
            Source::OpenApi(api) => {
                self.paths.push(file.base.join(&api.settings.spec));
                let real = api.webhooks().iter().filter(|webhook| !webhook.is_mock());
                destinations = self.origins(real.map(|w| w.url()), api.settings.auth.as_ref());
            }
            Source::WhatsApp(settings) => {
                // These have placeholders even when the file leaves them out.
                texts.extend(
                    [&settings.access_token, &settings.phone_number_id, &settings.to]
                        .map(String::as_str),
                );
                destinations = self.origins((!settings.mock).then_some(&*settings.base_url), None);
            }
            Source::Knowledge(settings) => {
                self.paths.extend(settings.paths.iter().map(|path| file.base.join(path)));
                // The vectors of passages are kept there.
                if self.sources.settings.embedder.is_some() {
                    self.add_database(crate::files::DEFAULT);
                }
                return self.add_embedder();
            }
            Source::Mcp(_settings) => {
                self.servers.push((file, declared));
                #[cfg(feature = "mcp")]
                destinations.extend(self.add_server(file, _settings));
            }
        }
        for text in texts {
            for name in Template::parse_known(text, |_| true).names().map(str::to_owned) {
                if destinations.is_empty() {
                    self.mock_placeholders.insert(name);
                } else {
                    self.placeholders.entry(name).or_default().extend(destinations.iter().cloned());
                }
            }
        }
    }

    /// Adds an MCP server, and returns the origin or program that receives its secrets.
    #[cfg(feature = "mcp")]
    fn add_server(
        &mut self,
        file: &AgentFile,
        settings: &agent_tools::McpSettings,
    ) -> BTreeSet<String> {
        let Some(command) = &settings.command else {
            return self.origins(settings.url.as_deref(), None);
        };
        // Quotes keep two commands that differ from reading alike.
        let word = |text: &str| match self.filled(text) {
            plain if !plain.is_empty() && !plain.contains([' ', ',', '"']) => plain,
            other => Value::from(other).to_string(),
        };
        let words = [command].into_iter().chain(&settings.args).map(|text| word(text));
        let program = Vec::from_iter(words).join(" ");
        let mut shown = program.clone();
        for (name, value) in &settings.env {
            shown += &format!(", with {}={}", word(name), word(value));
        }
        if settings.cwd.is_some() || self.sources.user_files.contains(file.document.file()) {
            let folder = file.base.join(settings.cwd.as_deref().unwrap_or(".".as_ref()));
            shown += &format!(", in {}", real(&folder).display());
        }
        let destination = format!("the program {program}");
        for name in &settings.inherit_env {
            self.access.send(name, &destination);
        }
        self.access.commands.insert(shown);
        [destination].into()
    }

    /// Where requests to these URLs go, and where their token comes from.
    fn origins<'u>(
        &self,
        urls: impl IntoIterator<Item = &'u str>,
        auth: Option<&Auth>,
    ) -> BTreeSet<String> {
        let mut origins =
            BTreeSet::from_iter(urls.into_iter().map(|url| origin(&self.filled(url))));
        if let Some(Auth::OAuth2(grant)) = auth.filter(|_| !origins.is_empty()) {
            origins.insert(origin(&self.filled(&grant.token_url)));
        }
        origins
    }

    /// The text with the project's variables in place, and each secret as the environment variable that holds it.
    fn filled(&self, text: &str) -> String {
        let Sources { given, settings, .. } = self.sources;
        let lookup = |name: &str| {
            let first = name.split('.').next().unwrap_or(name);
            let mut variables = Variables::default();
            for key in [name, first] {
                let value = given.variables.get(key).or(settings.variables.get(key));
                if let Some(value) = value {
                    variables.set(key, value.clone());
                }
            }
            Ok::<_, Infallible>(match (settings.secrets.get(name), variables.get(name)) {
                _ if given.secrets.contains_key(name) => format!("#{{{name}}}").into(),
                (Some(variable), _) => format!("${{{}}}", variable.as_str()).into(),
                (None, Some(value)) => value.clone(),
                (None, None) => Value::from(format!("#{{{name}}}")),
            })
        };
        let Ok(template) = Template::parse(text) else { return text.to_owned() };
        let Ok(filled) = template.render(lookup);
        filled
    }

    /// The project's own files, any of which may be a link to the outside, and the user's agents that they name.
    /// The project's model would get to read their prompts and call their tools.
    fn files_used(&self) -> impl Iterator<Item = &Path> {
        let sources = self.sources;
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

    pub(crate) fn access(&self) -> Access {
        let Sources { given, settings, home, .. } = self.sources;
        let (mut access, mut paths) = (self.access.clone(), self.paths.clone());
        paths.extend(
            self.tokenizers
                .iter()
                .filter_map(|name| Some(settings.tokenizers.get(*name)?.0.clone())),
        );
        paths.extend(self.files_used().map(Path::to_owned));
        for name in self.models.iter().filter(|name| !given.models.contains_key(**name)) {
            if let Some(ModelProfile::Served(model)) = settings.models.get(*name) {
                send_key(model, &mut access);
            }
        }
        for name in self.databases.iter().filter(|name| !given.databases.contains_key(**name)) {
            match settings.databases.get(*name) {
                Some(DatabaseSettings::Sqlite(path)) => paths.push(given.folder.join(path)),
                Some(DatabaseSettings::PostgresEnv(variable)) => {
                    access.variables.extend([variable.clone()])
                }
                Some(DatabaseSettings::Postgres(url)) => access.databases.extend([url.clone()]),
                None => paths
                    .extend(Some(home.database_path()).filter(|p| p.starts_with(home.project()))),
            }
        }
        match settings.embedder.as_ref().filter(|_| self.embedder) {
            Some(EmbedderSettings::Served(model)) => send_key(model, &mut access),
            Some(EmbedderSettings::Local(local)) => {
                paths.extend(local.folder.iter().map(|path| given.folder.join(path)))
            }
            None => {}
        }
        for (name, variable) in
            settings.secrets.iter().filter(|(name, _)| !given.secrets.contains_key(*name))
        {
            let tools = self.placeholders.get(name).into_iter().flatten().map(String::as_str);
            for destination in tools.chain(self.any_secret.then_some("the application's tools")) {
                access.send(variable.as_str(), destination);
            }
        }
        access
            .paths
            .extend(paths.iter().filter(|path| !home.is_in_project(path)).map(|path| real(path)));
        access
    }
}

fn send_key(model: &ModelSettings, access: &mut Access) {
    let usual = || format!("{:?}'s own API", model.provider);
    if let Some(variable) = model.key_variable() {
        access.send(variable, &model.base_url.as_deref().map_or_else(usual, origin));
    }
}

/// The scheme, host and port. Where a run has yet to fill in part of them, it is the text up to the path.
fn origin(url: &str) -> String {
    let url = url.trim();
    let host = url.find("://").filter(|at| !url[..*at].contains('/')).map_or(0, |at| at + 3);
    let start = &url[..url[host..].find('/').map_or(url.len(), |at| host + at)];
    match Url::parse(url) {
        Ok(url) if !start.contains('{') && url.has_host() => url.origin().ascii_serialization(),
        // A URL parser passes over further slashes, so they cannot end the host here.
        _ if start.len() == host => url.to_owned(),
        _ => start.to_owned(),
    }
}

/// The path with its links resolved, the same before and after its last parts exist.
pub(super) fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|ancestor| {
        // A link that leads nowhere yet still says where the file will be made.
        let start = ancestor.canonicalize().ok().or_else(|| {
            Some(ancestor.parent()?.canonicalize().ok()?.join(ancestor.read_link().ok()?))
        })?;
        Some(start.join(path.strip_prefix(ancestor).ok()?).components().collect())
    });
    resolved.unwrap_or(path)
}
