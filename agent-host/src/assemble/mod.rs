//! From files to agents.
//!
//! Agents are put together twice by the same code. Loading does it with stand-ins for models, databases and
//! servers, which finds every fault and starts nothing. Starting does it for the agents that will run, with the real ones.

mod assembler;
mod checks;
mod needs;
mod stand_ins;
mod supply;
mod tools;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use agent_a2a::{RemoteAgent, RemoteSettings};
use agent_core::Faults;

pub(crate) use assembler::Assembler;
pub(crate) use checks::{check_documents, check_links, check_role};
pub use needs::Access;
pub(crate) use needs::Needs;

use crate::files::{AgentFile, AssistantKeys, DEFAULT, ProjectFile};
use crate::home::Home;
use crate::{Diagnostic, Loader};

/// What `model` says to take the parent's.
const INHERIT: &str = "inherit";

/// Everything that agents are made from.
#[derive(Debug)]
pub(crate) struct Sources {
    pub(crate) given: Loader,
    pub(crate) home: Home,
    pub(crate) settings: ProjectFile,
    pub(crate) agents: Vec<AgentFile>,
    /// The agent files that are the user's own, and not the project's.
    pub(crate) user_files: HashSet<PathBuf>,
    pub(crate) a2a: agent_a2a::Client,
}

impl Sources {
    pub(crate) fn new(
        given: Loader,
        home: Home,
        settings: ProjectFile,
        agents: Vec<AgentFile>,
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
        // Remote agents read their credentials only when called, so the check stands here too.
        let (environment, place, require_trust) =
            (Arc::clone(&given.environment), home.clone(), given.require_trust);
        let a2a = a2a.with_store(agent_a2a::Store::folder(home.remote_agents())).with_environment(
            move |name| (!require_trust || place.is_trusted()).then(|| environment(name))?,
        );
        Self { given, home, settings, agents, user_files, a2a }
    }

    pub(crate) fn is_trusted(&self) -> bool {
        !self.given.require_trust || self.home.is_trusted()
    }

    pub(crate) fn remote(
        &self,
        agent: &AgentFile,
        settings: &RemoteSettings,
    ) -> Result<RemoteAgent, Faults> {
        self.a2a.load(agent.key(), settings.clone()).profile(agent.profile.clone()).build()
    }

    /// The name of every database, some perhaps twice.
    pub(crate) fn databases(&self) -> impl Iterator<Item = &str> {
        self.settings
            .databases
            .keys()
            .chain(self.given.databases.keys())
            .map(String::as_str)
            .chain([DEFAULT])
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
