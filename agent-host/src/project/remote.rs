//! Listing agents, managing remote ones, and serving one over A2A.

use agent_a2a::{Exchange, RemoteAgent, Role, Trust};
use agent_core::{Identity, Profile};

use super::Project;
use crate::Error;
use crate::files::Body;

/// One agent in a [list](Project::list).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<'a> {
    /// Its key, name, description and wiring.
    pub profile: &'a Profile,
    /// A remote agent's card, and whether it is approved.
    pub remote: Option<Trust>,
}

impl Listing<'_> {
    /// `local`, `pending` or `approved`.
    pub fn state(&self) -> &'static str {
        self.remote.as_ref().map_or("local", Trust::state)
    }
}

impl Project {
    /// The agents whose key, name or description holds every one of the words. It opens no connection.
    ///
    /// # Errors
    ///
    /// Fails if one of them is remote and the default database is PostgreSQL: use [`list_async`](Self::list_async).
    pub fn list<'a>(&'a self, words: &str) -> Result<Vec<Listing<'a>>, Error> {
        let list = |profile: &'a Profile| {
            let remote = self
                .as_remote(&profile.key)
                .map(|agent| Ok::<_, Error>(agent?.status()?))
                .transpose()?;
            Ok(Listing { profile, remote })
        };
        self.0.stubbed.search(words).into_iter().map(list).collect()
    }

    /// Like [`list`](Self::list), with any database and without blocking. It connects only to read a remote agent's approval.
    pub async fn list_async<'a>(&'a self, words: &str) -> Result<Vec<Listing<'a>>, Error> {
        let mut listed = Vec::new();
        for profile in self.0.stubbed.search(words) {
            let remote = match self.as_remote(&profile.key) {
                Some(agent) => Some(agent?.status_async().await?),
                None => None,
            };
            listed.push(Listing { profile, remote });
        }
        Ok(listed)
    }

    /// A remote agent, to refresh, approve or revoke.
    ///
    /// Its approval is kept under `$AGENTS_HOME`, or in the default database if that is PostgreSQL.
    /// The agent's methods whose names end in `_async` work with both.
    pub fn remote(&self, key: &str) -> Result<RemoteAgent, Error> {
        self.as_remote(key).unwrap_or_else(|| {
            if self.0.sources.broken.iter().any(|file| file.key() == key) {
                return Err(self.unknown_agent(key));
            }
            let remotes =
                self.0.sources.agents.iter().filter(|file| matches!(file.body, Body::Remote(_)));
            Err(Error::unknown(
                "remote agent",
                key,
                remotes.map(|file| file.key()),
                "add a file with `transport: a2a-remote`",
            ))
        })
    }

    /// Every remote agent.
    pub fn remotes(&self) -> Result<Vec<RemoteAgent>, Error> {
        self.0.stubbed.profiles().filter_map(|profile| self.as_remote(&profile.key)).collect()
    }

    /// Whether the project may call remote agents, serve its own, or both.
    pub fn role(&self) -> Role {
        self.0.sources.settings.a2a.role
    }

    /// What this user's runs have recently sent to remote agents, and what came of it. Newest first.
    ///
    /// # Errors
    ///
    /// Fails if the default database is PostgreSQL: use [`exchanges_async`](Self::exchanges_async).
    pub fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, Error> {
        Ok(self.0.sources.a2a.store().exchanges(user)?)
    }

    /// Like [`exchanges`](Self::exchanges), with any database and without blocking.
    pub async fn exchanges_async(&self, user: &Identity) -> Result<Vec<Exchange>, Error> {
        let store = self.0.sources.exchanges_under(self.roots(None)?).await?;
        Ok(store.exchanges_async(user).await?)
    }

    /// [Starts](Self::start) an agent, and returns an A2A server for it.
    ///
    /// The server has the settings under `[a2a.server]`, which `adjust` may change first.
    #[cfg(feature = "server")]
    pub async fn server(
        &self,
        key: &str,
        adjust: impl FnOnce(&mut agent_a2a::ServerSettings),
    ) -> Result<agent_a2a::server::Server, Error> {
        let sources = &self.0.sources;
        if !self.role().exposes() {
            let fault = sources.settings.document.error(
                "a2a.role",
                "serving is not enabled: set `role = \"expose\"` (or \"both\") under [a2a]",
            );
            return Err(Error::Files([fault].into_iter().collect()));
        }
        let mut needs = crate::assemble::Needs::new(sources);
        needs.add_callers();
        let agent = self.start_with(key, needs).await?;
        let mut settings = sources.settings.a2a.clone();
        adjust(&mut settings.server);
        let server = agent_a2a::server::Server::load(agent, &settings, &*sources.given.environment);
        if settings.server.expire_after_secs.is_none() {
            return Ok(server);
        }
        let eraser = self.eraser().await?;
        Ok(server.expire_with(move |key| {
            let eraser = eraser.clone();
            async move { Ok(eraser.delete(&key).await.map(drop)?) }
        }))
    }

    fn as_remote(&self, key: &str) -> Option<Result<RemoteAgent, Error>> {
        let file = self.0.sources.agents.get(*self.0.indices.get(key)?)?;
        match &file.body {
            Body::Remote(settings) => {
                Some(self.0.sources.remote(file, settings).map_err(Error::from))
            }
            _ => None,
        }
    }
}
