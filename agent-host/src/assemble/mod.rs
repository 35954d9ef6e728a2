//! Builds agents from their files.
//!
//! Agents are put together twice by the same code. Loading uses stubs for models, databases and
//! servers, which finds every fault and starts nothing. Starting uses the real ones, for just the agents that will run.

mod access;
mod assembler;
mod checks;
mod connect;
mod needs;
mod stubs;
mod tools;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use agent_a2a::{RemoteAgent, RemoteSettings, Store};
use agent_core::Faults;
use agent_tools::OpenApiBuilder;

pub use access::Access;
pub(crate) use assembler::Assembler;
pub(crate) use checks::{check_documents, check_links, check_role};
pub(crate) use connect::open_database;
pub(crate) use needs::Needs;

use crate::files::{AgentFile, AssistantKeys, Body, DEFAULT, ProjectFile, Source};
use crate::home::Home;
use crate::remote_store::LazyDatabase;
use crate::{Diagnostic, Error, Loader};

/// The value of `model` that selects the parent's model.
const INHERIT: &str = "inherit";

/// Everything that agents are made from.
#[derive(Debug)]
pub(crate) struct Sources {
    pub(crate) given: Loader,
    pub(crate) home: Home,
    pub(crate) settings: ProjectFile,
    pub(crate) agents: Vec<AgentFile>,
    /// The agents that have faults, or that reach one which does.
    pub(crate) broken: Vec<AgentFile>,
    /// The keys of the agents whose files were not read, since nothing that was asked for reaches them.
    pub(crate) unread: BTreeSet<String>,
    /// The agent files that are the user's own, and not the project's.
    pub(crate) user_files: HashSet<PathBuf>,
    pub(crate) a2a: agent_a2a::Client,
    /// What that client keeps its approvals and exchanges in, unless it is a folder.
    remote_database: Option<LazyDatabase>,
}

impl Sources {
    pub(crate) fn new(
        given: Loader,
        home: Home,
        settings: ProjectFile,
        mut agents: Vec<AgentFile>,
        unread: BTreeSet<String>,
        user_files: HashSet<PathBuf>,
        found: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut a2a = settings
            .document
            .nest("a2a", agent_a2a::Client::new(settings.a2a.clone()), found)
            .unwrap_or_default();
        if let Some(http) = &given.client {
            a2a = a2a.with_client(http.clone());
        }
        read_descriptions(&mut agents, &given);
        let calls_remotes = agents.iter().any(|file| matches!(file.body, Body::Remote(_)));
        let folder = home.remote_agents(calls_remotes);
        let (broken, remote_database) = (Vec::new(), None);
        let mut sources = Self {
            given,
            home,
            settings,
            agents,
            broken,
            unread,
            user_files,
            a2a,
            remote_database,
        };
        let shared = sources.settings.shared_database();
        sources.remote_database = shared.map(|it| LazyDatabase::new(&sources, it, folder.clone()));
        let store = sources.remote_database.clone().map_or(Store::folder(folder), Store::database);
        sources.a2a = sources.a2a.clone().with_store(store).with_environment(sources.credentials());
        sources
    }

    /// Remote agents read their credentials only when called, so trust is checked again at that moment.
    fn credentials(&self) -> impl Fn(&str) -> Option<String> + Send + Sync + use<> {
        let mut needs = Needs::new(self);
        let remotes = self.agents.iter().filter(|file| matches!(file.body, Body::Remote(_)));
        for file in remotes {
            needs.add_agent(file);
        }
        let (environment, access) = (Arc::clone(&self.given.environment), needs.access());
        let home = self.given.require_trust.then(|| self.home.clone());
        move |name| {
            let is_withheld = |home: &Home| {
                let granted = home.granted().unwrap_or_default();
                !granted.variables.contains(name)
                    || access.beyond(&granted).destinations.iter().any(|(sent, _)| sent == name)
            };
            (!home.as_ref().is_some_and(is_withheld)).then(|| environment(name))?
        }
    }

    /// What the project may reach, or `None` if the application has set no bounds.
    pub(crate) fn granted(&self) -> Result<Option<Access>, Error> {
        self.given.require_trust.then(|| self.home.granted()).transpose()
    }

    /// The access that the loaded agents need, broken ones included.
    pub(crate) fn access(&self) -> Access {
        let mut needs = Needs::new(self);
        for name in self.databases() {
            needs.add_database(name);
        }
        needs.add_embedder();
        for file in self.agents.iter().chain(&self.broken) {
            needs.add_agent(file);
        }
        needs.add_callers();
        needs.access()
    }

    /// The store of the exchanges whose conversations are under these roots. A folder holds only this project's.
    pub(crate) async fn exchanges_under(&self, roots: BTreeSet<String>) -> Result<Store, Error> {
        match &self.remote_database {
            Some(database) => Ok(Store::database(database.open().await?.under(roots))),
            None => Ok(self.a2a.store().clone()),
        }
    }

    pub(crate) fn remote(
        &self,
        agent: &AgentFile,
        settings: &RemoteSettings,
    ) -> Result<RemoteAgent, Faults> {
        self.a2a.load(agent.key(), settings.clone()).profile(agent.profile.clone()).build()
    }

    /// The name of every database. A name may be repeated.
    pub(crate) fn databases(&self) -> impl Iterator<Item = &str> {
        self.settings
            .databases
            .keys()
            .chain(self.given.databases.keys())
            .map(String::as_str)
            .chain([DEFAULT])
    }

    /// A profile and then its fallbacks, each once. A model that the application gives has none.
    fn with_fallbacks<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let mut chain = vec![name];
        while let Some(last) = chain.last().filter(|last| !self.given.models.contains_key(**last))
            && let Some((next, _)) = self.settings.fallbacks.get(*last)
            && !chain.contains(&next.as_str())
        {
            chain.push(next);
        }
        chain
    }

    /// The profile whose tokenizer counts for an agent's `context` block: its own, or the one that it inherits.
    fn counting_profile<'a>(&'a self, agent: &'a AgentFile) -> Option<&'a str> {
        agent.assistant()?.context.as_ref().filter(|_| !self.settings.tokenizers.is_empty())?;
        let parent = |child: &&AgentFile| {
            let key = child.profile.parent.as_ref()?.key();
            self.agents.iter().find(|other| other.key() == key)
        };
        // Parents may go round in a circle, which is reported elsewhere.
        let mut ancestors = std::iter::successors(Some(agent), parent).take(self.agents.len());
        ancestors.find_map(|file| self.model_of(file, file.assistant()?))
    }

    fn has_model(&self, name: &str) -> bool {
        self.given.models.contains_key(name) || self.settings.models.contains_key(name)
    }

    /// The profile that an assistant uses, or `None` if it takes its parent's.
    fn model_of<'a>(&self, agent: &AgentFile, keys: &'a AssistantKeys) -> Option<&'a str> {
        match keys
            .model
            .iter()
            .find(|name| *name == INHERIT || self.has_model(name))
            .map(String::as_str)
        {
            Some(INHERIT) if agent.profile.parent.is_some() => None,
            Some(INHERIT) | None => Some(DEFAULT),
            named => named,
        }
    }
}

/// Makes the webhooks of each API. Agents that declare the same one share them.
fn read_descriptions(agents: &mut [AgentFile], given: &Loader) {
    let mut done = Vec::new();
    for AgentFile { base, tools, .. } in agents {
        for declared in &mut tools.declared {
            let Source::OpenApi(api) = &mut declared.source else { continue };
            let key = (&*base, api.settings.clone());
            let place = done.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                let builder = OpenApiBuilder::from(api.settings.clone()).base_dir(&*base);
                done.push((key, builder.client(given.client.clone().unwrap_or_default()).build()));
                done.len() - 1
            });
            api.built = done[place].1.clone();
        }
    }
}
