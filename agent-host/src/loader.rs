//! Reading a project's folder, with what the application adds to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::{AgentRef, Middleware, Model, Registry, Secret, Subagent, Tool, http};
use agent_memory::Memories;
use serde_json::Value;

use crate::assemble::{Assembler, Sources, check_documents, check_links, check_role};
use crate::files::{
    AGENTS_FOLDER, AgentFile, Candidate, PROJECT_FILE, ProjectFile, keep_reachable, key_of,
    list_agent_files,
};
use crate::home::{Home, default_home};
use crate::{Access, Diagnostic, Diagnostics, Error, Project};

pub(crate) type Environment = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Loads a [`Project`] with the application's own tools, models and agents.
#[derive(Clone)]
#[must_use]
pub struct Loader {
    pub(crate) folder: PathBuf,
    pub(crate) home: Option<PathBuf>,
    user_agents: bool,
    only: Option<String>,
    pub(crate) require_trust: bool,
    pub(crate) tools: BTreeMap<String, Arc<dyn Tool>>,
    pub(crate) models: BTreeMap<String, Arc<dyn Model>>,
    pub(crate) agents: Vec<Arc<dyn Subagent>>,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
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
            only: None,
            require_trust: false,
            tools: BTreeMap::new(),
            models: BTreeMap::new(),
            agents: Vec::new(),
            middleware: Vec::new(),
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

    /// Adds a middleware around every agent and every tool that the files declare. The first one added is the outermost.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Adds a database, or replaces the one of this name. `default` also keeps the conversations.
    ///
    /// It keeps the approvals and exchanges of remote agents too if `agents.toml` says that `default`
    /// is PostgreSQL, since the command must look for them in the same place.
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

    /// Reads and builds only this agent and those that it can reach, which is much quicker in a large project.
    pub fn only(self, agent: impl Into<String>) -> Self {
        Self { only: Some(agent.into()), ..self }
    }

    /// Starts nothing that needs [`Access`] until the project is [trusted](Project::trust) with it.
    /// Use this for files that others wrote.
    pub fn require_trust(self, require_trust: bool) -> Self {
        Self { require_trust, ..self }
    }

    /// Reads and checks the files. It starts no process, opens no connection and reads no variable that they name.
    ///
    /// An agent whose file has a fault cannot be started, nor can those that reach it: see [`Project::errors`].
    /// One of the user's own agents that does not fit this project is left out, with a warning.
    ///
    /// # Errors
    ///
    /// There is no project, `agents.toml` has a fault, or one of the application's agents reaches a faulty file.
    pub fn load(self) -> Result<Project, Error> {
        let (mut sources, mut found) = self.read()?;
        let mut excluded = Vec::new();
        loop {
            let mut all = found.clone();
            let registry = Self::validate(&sources, &mut all);
            let errors = all.iter().filter(|fault| fault.is_error());
            let faulty: HashSet<PathBuf> = errors.map(|fault| fault.file.clone()).collect();
            let agents =
                sources.agents.iter().filter(|agent| faulty.contains(agent.document.file()));
            match registry {
                Some(registry) if faulty.is_empty() => {
                    return Ok(Project::new(sources, registry, all.into_iter().chain(excluded)));
                }
                _ if faulty.is_empty() || agents.count() < faulty.len() => {
                    return Err(Error::Files(all.into_iter().chain(excluded).collect()));
                }
                _ => {}
            }
            let left_out = &faulty & &sources.user_files;
            if left_out.is_empty() {
                excluded.extend(all.into_iter().filter(Diagnostic::is_error));
                found.retain(|fault| !fault.is_error());
                exclude_broken(&mut sources, &faulty);
                continue;
            }
            all.retain(|fault| fault.is_error() && left_out.contains(&fault.file));
            excluded.extend(all.into_iter().map(|fault| Diagnostic {
                message: format!("{} (this agent is left out)", fault.message),
                ..fault.into_warning()
            }));
            found.retain(|fault| !left_out.contains(&fault.file));
            sources.agents.retain(|agent| !left_out.contains(agent.document.file()));
        }
    }

    /// Returns every fault in every file, the documents of knowledge bases included. It starts nothing.
    ///
    /// # Errors
    ///
    /// There is no project, or `$AGENTS_HOME` cannot be used. A faulty file is not an error here.
    pub fn check(self) -> Result<Diagnostics, Error> {
        let (sources, mut found) = self.read()?;
        Self::validate(&sources, &mut found);
        check_role(&sources, &mut found);
        check_documents(&sources, &mut found);
        Ok(found.into_iter().collect())
    }

    /// Trusts the project with exactly the access that its files need now, and returns that access.
    /// The files need not load. With `false`, all trust is withdrawn.
    pub fn trust(&self, trusted: bool) -> Result<Access, Error> {
        if !trusted {
            let (_, home) = self.find_home()?;
            home.migrate()?;
            return home.revoke().map(|()| Access::default());
        }
        let (sources, _) = Self { only: None, ..self.clone() }.read()?;
        let access = sources.access();
        sources.home.grant(access.clone())?;
        Ok(access)
    }

    /// `$AGENTS_HOME`, and this project's folders.
    fn find_home(&self) -> Result<(PathBuf, Home), Error> {
        let folder = self.home.clone().map_or_else(default_home, Ok)?;
        let home = Home::new(&folder, &Path::new(".").join(&self.folder))?;
        Ok((folder, home))
    }

    fn validate(sources: &Sources, found: &mut Vec<Diagnostic>) -> Option<Registry> {
        check_links(sources, found);
        Assembler::with_stubs(sources).registry(&sources.agents, found)
    }

    fn read(mut self) -> Result<(Sources, Vec<Diagnostic>), Error> {
        let (home_folder, home) = self.find_home()?;
        let is_project =
            [PROJECT_FILE, AGENTS_FOLDER].iter().any(|part| self.folder.join(part).exists());
        let users = self.user_agents.then(|| home_folder.join("agents"));
        let mut found = Vec::new();
        let users = users.map(|folder| list_agent_files(&folder, &mut found)).unwrap_or_default();
        if !is_project && users.is_empty() && self.agents.is_empty() {
            return Err(Error::NoProject(home.project().to_owned()));
        }
        home.migrate()?;
        let has_blanket_trust = home.has_blanket_trust()?;
        if has_blanket_trust {
            self.only = None;
        }
        let settings = ProjectFile::read(&self.folder, &mut found);
        // Moving them into the database takes the roots of the whole project.
        if settings.shared_database().is_some() && home.has_exchanges() {
            self.only = None;
        }

        let own = list_agent_files(&self.folder.join(AGENTS_FOLDER), &mut found);
        let open = |file, base| Candidate::new(file, base, self.only.is_some());
        let mut candidates = Vec::from_iter(own.into_iter().map(|file| open(file, &self.folder)));
        let given = self.agents.iter().map(|agent| agent.profile());
        let taken: HashSet<String> =
            (candidates.iter().flat_map(|own| [own.key.clone(), key_of(&own.file)]))
                .chain(given.clone().map(|profile| profile.key.to_string()))
                .collect();
        let users = users.into_iter().filter(|file| !taken.contains(&key_of(file)));
        let users = Vec::from_iter(
            users.map(|file| open(file, &home_folder)).filter(|user| !taken.contains(&user.key)),
        );
        let user_files = users.iter().map(|user| user.file.clone()).collect();
        candidates.extend(users);

        let mut unread =
            BTreeSet::from_iter(candidates.iter().map(|candidate| candidate.key.clone()));
        if let Some(only) = &self.only {
            let starts = named_by(&self.agents).into_iter().chain([only.clone()]);
            keep_reachable(&mut candidates, starts.collect());
        }
        for candidate in &candidates {
            unread.remove(&candidate.key);
        }
        let agents =
            candidates.into_iter().map(|candidate| candidate.into_agent(&mut found)).collect();
        let sources = Sources::new(self, home, settings, agents, unread, user_files, &mut found);
        if has_blanket_trust {
            sources.home.grant(sources.access())?;
        }
        Ok((sources, found))
    }
}

/// The keys that the application's agents name, themselves or through those that they hold.
fn named_by(agents: &[Arc<dyn Subagent>]) -> Vec<String> {
    let (mut unvisited, mut keys) = (agents.to_vec(), Vec::new());
    while let Some(agent) = unvisited.pop() {
        for (_, link) in agent.profile().links() {
            match link {
                AgentRef::Agent(held) => unvisited.push(Arc::clone(held)),
                link => keys.push(link.key().to_owned()),
            }
        }
    }
    keys
}

/// Takes out the agents of these files, and all that reach them.
fn exclude_broken(sources: &mut Sources, faulty: &HashSet<PathBuf>) {
    let mut reached_from = HashMap::<&str, Vec<&AgentFile>>::new();
    for agent in &sources.agents {
        for key in agent.wiring() {
            reached_from.entry(key).or_default().push(agent);
        }
    }
    let is_faulty = |agent: &&AgentFile| faulty.contains(agent.document.file());
    let (mut unvisited, mut broken) =
        (Vec::from_iter(sources.agents.iter().filter(is_faulty)), HashSet::new());
    while let Some(agent) = unvisited.pop() {
        if broken.insert(agent.key().to_owned()) && agent.profile.global {
            unvisited.extend(sources.agents.iter().filter(|other| other.assistant().is_some()));
        }
        unvisited.extend(reached_from.remove(agent.key()).unwrap_or_default());
    }
    sources.broken.extend(sources.agents.extract_if(.., |agent| broken.contains(agent.key())));
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("folder", &self.folder)
            .field("home", &self.home)
            .finish_non_exhaustive()
    }
}
