//! Reading a project's folder, with what the application adds to it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::{Model, Secret, Subagent, Tool, http};
use agent_memory::Memories;
use serde_json::Value;

use crate::assemble::{Assembler, Sources, check_documents, check_links, check_role};
use crate::files::{AGENTS_FOLDER, AgentFile, PROJECT_FILE, ProjectFile, key_of, list_agent_files};
use crate::home::{Home, default_home};
use crate::{Diagnostic, Diagnostics, Error, Project};

pub(crate) type Environment = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Loads a [`Project`] with the application's own tools, models and agents.
#[derive(Clone)]
#[must_use]
pub struct Loader {
    pub(crate) folder: PathBuf,
    pub(crate) home: Option<PathBuf>,
    user_agents: bool,
    pub(crate) require_trust: bool,
    pub(crate) tools: BTreeMap<String, Arc<dyn Tool>>,
    pub(crate) models: BTreeMap<String, Arc<dyn Model>>,
    pub(crate) agents: Vec<Arc<dyn Subagent>>,
    pub(crate) databases: BTreeMap<String, Memories>,
    pub(crate) variables: BTreeMap<String, Value>,
    pub(crate) secrets: BTreeMap<String, Secret>,
    pub(crate) environment: Environment,
    pub(crate) client: Option<http::Client>,
}

impl Loader {
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.strip_prefix(".").unwrap_or(folder).to_owned(),
            home: None,
            user_agents: true,
            require_trust: false,
            tools: BTreeMap::new(),
            models: BTreeMap::new(),
            agents: Vec::new(),
            databases: BTreeMap::new(),
            variables: BTreeMap::new(),
            secrets: BTreeMap::new(),
            environment: Arc::new(|name| std::env::var(name).ok()),
            client: None,
        }
    }

    /// Adds a tool, for the agents that list its name under `tools`.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.insert(tool.definition().name.clone(), Arc::new(tool));
        self
    }

    /// Adds a model profile, or replaces the one of this name. Agents that name none get `default`.
    pub fn model(mut self, name: impl Into<String>, model: impl Model) -> Self {
        self.models.insert(name.into(), Arc::new(model));
        self
    }

    /// Adds an agent that is written in Rust. It and the files can name each other.
    pub fn agent(mut self, agent: impl Subagent) -> Self {
        self.agents.push(Arc::new(agent));
        self
    }

    /// Adds a database, or replaces the one of this name. `default` also keeps the conversations.
    pub fn database(mut self, name: impl Into<String>, memories: Memories) -> Self {
        self.databases.insert(name.into(), memories);
        self
    }

    /// Sets a project variable, in place of the one in `agents.toml`.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Sets a project secret, in place of the one that `agents.toml` takes from the environment.
    pub fn secret(mut self, name: impl Into<String>, secret: impl Into<Secret>) -> Self {
        self.secrets.insert(name.into(), secret.into());
        self
    }

    /// Reads the environment variables that files name through `lookup`.
    pub fn environment(
        self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { environment: Arc::new(lookup), ..self }
    }

    /// Sends the requests of models, tools and remote agents through this client, such as one with an address policy.
    pub fn client(self, client: impl Into<http::Client>) -> Self {
        Self { client: Some(client.into()), ..self }
    }

    /// Uses this folder in place of `$AGENTS_HOME`.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Whether the user's own agents, in `$AGENTS_HOME/agents/`, are loaded too. By default they are.
    pub fn user_agents(self, user_agents: bool) -> Self {
        Self { user_agents, ..self }
    }

    /// For files that others wrote: nothing that needs [`Access`](crate::Access) starts until the project
    /// is [trusted](Project::trust).
    pub fn require_trust(self, require_trust: bool) -> Self {
        Self { require_trust, ..self }
    }

    /// Reads and checks the files. It starts no process, opens no connection and reads no variable that they name.
    ///
    /// One of the user's own agents that does not fit this project is left out, with a warning.
    pub fn load(self) -> Result<Project, Error> {
        let (mut sources, mut found) = self.read()?;
        let mut left_out = Vec::new();
        loop {
            let mut all = found.clone();
            let registry = Self::examine(&sources, &mut all);
            let faulty: BTreeSet<PathBuf> = all
                .iter()
                .filter(|fault| fault.is_error())
                .map(|fault| fault.file.clone())
                .collect();
            let is_the_users = |file: &PathBuf| sources.user_files.contains(file);
            match registry {
                Some(registry) if faulty.is_empty() => {
                    return Ok(Project::new(
                        sources,
                        registry,
                        all.into_iter().chain(left_out).collect(),
                    ));
                }
                _ if faulty.is_empty() || !faulty.iter().all(is_the_users) => {
                    return Err(Error::Files(all.into_iter().chain(left_out).collect()));
                }
                _ => {}
            }
            left_out.extend(all.into_iter().filter(Diagnostic::is_error).map(|fault| Diagnostic {
                message: format!("{} (this agent is left out)", fault.message),
                ..fault.into_warning()
            }));
            found.retain(|fault| !faulty.contains(&fault.file));
            sources.agents.retain(|agent| !faulty.contains(agent.document.file()));
        }
    }

    /// Every fault in every file, the documents of knowledge bases included. Like loading, it starts nothing.
    pub fn check(self) -> Result<Diagnostics, Error> {
        let (sources, mut found) = self.read()?;
        Self::examine(&sources, &mut found);
        check_role(&sources, &mut found);
        check_documents(&sources, &mut found);
        Ok(found.into_iter().collect())
    }

    /// Does what [`Project::trust`] does, whether or not the files load.
    pub fn trust(&self, trusted: bool) -> Result<(), Error> {
        self.find_home()?.1.set_trusted(trusted)
    }

    /// The user's folder, and this project's place in it.
    fn find_home(&self) -> Result<(PathBuf, Home), Error> {
        let folder = self.home.clone().map_or_else(default_home, Ok)?;
        let home = Home::new(&folder, &Path::new(".").join(&self.folder))?;
        Ok((folder, home))
    }

    fn examine(sources: &Sources, found: &mut Vec<Diagnostic>) -> Option<agent_core::Registry> {
        check_links(sources, found);
        Assembler::inert(sources).registry(&sources.agents, found)
    }

    fn read(self) -> Result<(Sources, Vec<Diagnostic>), Error> {
        let (home_folder, home) = self.find_home()?;
        let mut found = Vec::new();
        let settings = ProjectFile::read(&self.folder, &mut found);

        let own = list_agent_files(&self.folder.join(AGENTS_FOLDER), &mut found);
        let mut agents: Vec<AgentFile> =
            own.iter().map(|file| AgentFile::read(file, &self.folder, &mut found)).collect();
        let users = if self.user_agents {
            list_agent_files(&home_folder.join("agents"), &mut found)
        } else {
            Vec::new()
        };
        let taken = agents
            .iter()
            .map(|agent| agent.key())
            .chain(self.agents.iter().map(|agent| &*agent.profile().key));
        let taken: HashSet<String> =
            taken.map(str::to_owned).chain(own.iter().map(|file| key_of(file))).collect();
        let mut user_files = HashSet::new();
        for file in users.into_iter().filter(|file| !taken.contains(&key_of(file))) {
            let mut faults = Vec::new();
            let agent = AgentFile::read(&file, &home_folder, &mut faults);
            if !taken.contains(agent.key()) {
                agents.push(agent);
                found.extend(faults);
                user_files.insert(file);
            }
        }
        if agents.is_empty()
            && self.agents.is_empty()
            && ![PROJECT_FILE, AGENTS_FOLDER].iter().any(|part| self.folder.join(part).exists())
        {
            return Err(Error::NoProject(home.project().to_owned()));
        }
        let sources = Sources::new(self, home, settings, agents, user_files, &mut found);
        Ok((sources, found))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("folder", &self.folder)
            .field("home", &self.home)
            .finish_non_exhaustive()
    }
}
