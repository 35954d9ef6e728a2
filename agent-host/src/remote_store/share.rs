//! Which approvals and exchanges are a project's, in a database that other projects may use too.
//!
//! Copies of a project have nothing in common but their files, so every name here comes from those.
//! An exchange is filed under its conversation's root, as the conversation is. A remote agent's key
//! is a root too, but many projects may have a `devops`, so that is qualified by the agent's settings.

use std::collections::{BTreeMap, BTreeSet};

use agent_a2a::Exchange;

use crate::Error;
use crate::assemble::Sources;
use crate::files::Body;
use crate::home::Home;

/// One project's share of a database. The default is that of an application with no project.
#[derive(Clone, Debug, Default)]
pub(super) struct Share {
    /// The roots among the project's own agents that are not remote.
    roots: BTreeSet<String>,
    /// Each remote agent's key, and that key with the fingerprint of its settings.
    remotes: BTreeMap<String, String>,
    /// The owners that the project had earlier, as far as this machine knows.
    earlier: BTreeSet<String>,
    /// Where exchanges are filed that have no root of the project's, in place of their remote agents.
    catch_all: Option<String>,
}

impl Share {
    pub(super) fn of(sources: &Sources) -> Self {
        let mut share = Self::default();
        let mut profiles = Vec::from_iter(sources.given.agents.iter().map(|agent| agent.profile()));
        for file in &sources.agents {
            let key = file.key();
            if let Body::Remote(settings) = &file.body {
                let qualified = settings.fingerprint().map(|hash| format!("{key}@{hash}"));
                share.remotes.extend(qualified.map(|qualified| (key.to_owned(), qualified)));
            } else if !sources.user_files.contains(file.document.file()) {
                profiles.push(&file.profile);
            }
        }
        let roots = profiles.into_iter().filter(|profile| profile.parent.is_none());
        share.roots = roots.map(|profile| profile.key.to_string()).collect();
        share
    }

    /// Adds the owners that the project had earlier, and records today's for when its files change.
    pub(super) fn with_history(mut self, home: &Home) -> Result<Self, Error> {
        self.earlier = &home.roots()? | &home.exchange_owners()?;
        self.earlier.retain(|owner| !self.remotes.contains_key(owner));
        if !self.remotes.is_empty()
            && let Err(error) = home.add_exchange_owners(self.current())
        {
            tracing::warn!("{error}; after an agent is changed, its exchanges may be missed");
        }
        Ok(self)
    }

    /// The share for moving a folder. Release 0.1 gave every exchange its remote agent's root, and
    /// another project may have that very agent, so they are filed under a root of this one's.
    pub(super) fn for_moving(&self) -> Self {
        Self { catch_all: self.roots.first().cloned(), ..self.clone() }
    }

    pub(super) fn remote_keys(&self) -> Vec<&str> {
        self.remotes.keys().map(String::as_str).collect()
    }

    /// The name that a remote agent's card and approval are stored under.
    pub(super) fn name_of<'a>(&'a self, agent: &'a str) -> &'a str {
        self.remotes.get(agent).map_or(agent, String::as_str)
    }

    /// The name that an exchange is filed under.
    pub(super) fn owner_of(&self, exchange: &Exchange) -> &str {
        let root = self.roots.get(&exchange.conversation.root).or(self.catch_all.as_ref());
        root.or(self.remotes.get(&exchange.agent)).map_or(self.fallback(), String::as_str)
    }

    pub(super) fn includes(&self, owner: &str) -> bool {
        owner == self.fallback()
            || self.earlier.contains(owner)
            || self.current().any(|current| current == owner)
    }

    fn current(&self) -> impl Iterator<Item = &str> {
        self.roots.iter().chain(self.remotes.values()).map(String::as_str)
    }

    /// The owner of an exchange whose agents the files do not name, such as one that was removed.
    fn fallback(&self) -> &str {
        self.current().next().unwrap_or_default()
    }
}
