//! A folder that has been loaded.

mod agent;
mod memory;
mod remote;
mod threads;
mod tool;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_core::{Profile, Registry};

pub use agent::Agent;
pub use memory::{Forgotten, ProjectMemory};
pub use remote::Listing;
pub use tool::ProjectTool;

use crate::assemble::{Assembler, Needs, Sources};
use crate::files::{AgentFile, DEFAULT};
use crate::{Access, Diagnostic, Diagnostics, Error, Loader};

/// A folder of agent files that have been checked. Nothing runs until an agent is [started](Self::start). Cheap to clone.
#[derive(Clone, Debug)]
pub struct Project(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    sources: Sources,
    /// Every agent, built on stubs. These can be inspected, but not run.
    stubbed: Registry,
    /// Each key's index among the agent files.
    indices: HashMap<Arc<str>, usize>,
    warnings: Diagnostics,
    errors: Diagnostics,
}

impl Project {
    /// Loads a folder as it is. See [`Loader::load`].
    ///
    /// The folder is trusted: starting its agents reads the environment variables and runs the programs that
    /// its files name. For files that others wrote, use [`Loader::require_trust`], as the command does.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::loader(folder).load()
    }

    /// Starts loading a folder, so that the application can add to it.
    pub fn loader(folder: impl AsRef<Path>) -> Loader {
        Loader::new(folder.as_ref())
    }

    pub(crate) fn new(
        sources: Sources,
        stubbed: Registry,
        found: impl Iterator<Item = Diagnostic>,
    ) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) = found.partition(Diagnostic::is_error);
        let (errors, warnings) = (Diagnostics::from_iter(errors), Diagnostics::from_iter(warnings));
        let indices = sources
            .agents
            .iter()
            .enumerate()
            .map(|(index, file)| (Arc::clone(&file.profile.key), index))
            .collect();
        Self(Arc::new(Loaded { sources, stubbed, indices, warnings, errors }))
    }

    /// The problems that did not keep the files from loading.
    pub fn warnings(&self) -> &Diagnostics {
        &self.0.warnings
    }

    /// The faults that keep some agents from starting. Those agents are not listed, and the others work.
    pub fn errors(&self) -> &Diagnostics {
        &self.0.errors
    }

    /// How long a conversation stays busy after the process that ran it has died.
    pub fn lease(&self) -> Duration {
        self.0.sources.settings.lease
    }

    /// The agents, their grouping and their wiring, as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        self.0.stubbed.to_mermaid()
    }

    /// Starts one agent and those that it can reach. This reads their keys and secrets, and starts their MCP servers.
    ///
    /// Keep the agent, since it serves any number of runs. Each start opens connections and indexes of its own.
    ///
    /// # Errors
    ///
    /// There is no such agent, it reaches a faulty file, a key or secret is not set, or the project is not trusted.
    pub async fn start(&self, key: &str) -> Result<Agent, Error> {
        self.start_with(key, Needs::new(&self.0.sources)).await
    }

    /// Starts every agent, on one set of connections and indexes.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start). Any faulty file is an error here.
    pub async fn start_all(&self) -> Result<Registry, Error> {
        if !self.errors().is_empty() {
            return Err(Error::Files(self.errors().clone()));
        }
        let sources = &self.0.sources;
        let (registry, _) =
            self.assemble(sources.agents.iter().collect(), Needs::new(sources)).await?;
        Ok(registry)
    }

    /// All that the loaded agents use outside the project's folder.
    pub fn access(&self) -> Access {
        self.0.sources.access()
    }

    /// The part of [`access`](Self::access) that the project has not been trusted with.
    pub fn untrusted_access(&self) -> Result<Access, Error> {
        Ok(self.access().beyond(&self.0.sources.home.granted()?))
    }

    /// Adds its [`access`](Self::access), as it is now, to what the project is trusted with, or withdraws all trust.
    /// The record is kept under `$AGENTS_HOME`, and holds for this folder at this path.
    pub fn trust(&self, trusted: bool) -> Result<(), Error> {
        let home = &self.0.sources.home;
        if trusted { home.grant(home.granted()?.with(&self.access())) } else { home.revoke() }
    }

    async fn start_with<'a>(&'a self, key: &str, needs: Needs<'a>) -> Result<Agent, Error> {
        let root = self.root_of(key)?.to_owned();
        let (registry, assembler) = self.assemble(self.within_reach(key), needs).await?;
        let agent = registry.get(key).ok_or_else(|| self.unknown_agent(key))?;
        Ok(Agent::new(agent, root, assembler.database(DEFAULT).clone()))
    }

    async fn assemble<'a>(
        &'a self,
        files: Vec<&'a AgentFile>,
        mut needs: Needs<'a>,
    ) -> Result<(Registry, Assembler<'a>), Error> {
        let sources = &self.0.sources;
        needs.add_database(DEFAULT);
        for file in &files {
            needs.add_agent(file);
        }
        let mut assembler = Assembler::connect(sources, &needs).await?;
        let mut found = Vec::new();
        match assembler.registry(files, &mut found) {
            Some(registry) if found.is_empty() => {
                self.record_roots(
                    &needs,
                    registry.profiles().filter_map(|profile| registry.root_of(&profile.key)),
                );
                Ok((registry, assembler))
            }
            _ => Err(Error::Files(found.into_iter().collect())),
        }
    }

    /// The files of this agent and of all that it, the global agents and the application's own lead to.
    fn within_reach(&self, key: &str) -> Vec<&AgentFile> {
        self.reach(|start| start == key || !self.0.indices.contains_key(start))
            .into_iter()
            .filter_map(|key| self.0.sources.agents.get(*self.0.indices.get(key)?))
            .collect()
    }

    /// The keys of these agents, of the global ones, and of all that they lead to.
    fn reach(&self, is_start: impl Fn(&str) -> bool) -> BTreeSet<&str> {
        let profiles: HashMap<&str, &Profile> =
            self.0.stubbed.profiles().map(|profile| (&*profile.key, profile)).collect();
        let is_start = |profile: &&&Profile| profile.global || is_start(&profile.key);
        let mut unvisited: Vec<&Profile> = profiles.values().filter(is_start).copied().collect();
        let mut reached = BTreeSet::new();
        while let Some(profile) = unvisited.pop() {
            if reached.insert(&*profile.key) {
                unvisited.extend(profile.links().filter_map(|(_, link)| profiles.get(link.key())));
            }
        }
        reached
    }

    fn file(&self, key: &str) -> Result<&AgentFile, Error> {
        self.0
            .indices
            .get(key)
            .and_then(|index| self.0.sources.agents.get(*index))
            .ok_or_else(|| self.unknown_agent(key))
    }

    /// The key that an agent's data is stored under: that of its topmost parent, or its own if it has none.
    pub fn root_of(&self, key: &str) -> Result<&str, Error> {
        self.0.stubbed.root_of(key).ok_or_else(|| self.unknown_agent(key))
    }

    /// Nothing is written for an application that brings its own databases. A read-only home is only a warning.
    fn record_roots<'a>(&self, needs: &Needs<'_>, roots: impl IntoIterator<Item = &'a str>) {
        if needs.opens_database()
            && let Err(error) = self.0.sources.home.add_roots(roots)
        {
            tracing::warn!(
                "{error}; after an agent is renamed, `memory forget` will miss its data"
            );
        }
    }

    /// The faults in the files of this agent and of those that it reaches.
    fn faults_of(&self, key: &str) -> Diagnostics {
        let broken = &self.0.sources.broken;
        let (mut keys, mut files) = (BTreeSet::from([key]), BTreeSet::new());
        while let Some(agent) = broken.iter().find(|agent| {
            (agent.profile.global || keys.contains(agent.key()))
                && files.insert(agent.document.file())
        }) {
            keys.extend(agent.wiring());
        }
        self.errors().iter().filter(|fault| files.contains(&*fault.file)).cloned().collect()
    }

    fn unknown_agent(&self, key: &str) -> Error {
        let sources = &self.0.sources;
        if sources.broken.iter().any(|agent| agent.key() == key) {
            return Error::Files(self.faults_of(key));
        }
        let others = sources
            .broken
            .iter()
            .map(AgentFile::key)
            .chain(sources.unread.iter().map(String::as_str));
        let otherwise = if self.warnings().is_empty() && self.errors().is_empty() {
            "see `agents list`"
        } else {
            "see `agents list` and `agents check`"
        };
        Error::unknown(
            "agent",
            key,
            self.0
                .stubbed
                .profiles()
                .map(|profile| &*profile.key)
                .chain(others.filter(|other| *other != key)),
            otherwise,
        )
    }
}
