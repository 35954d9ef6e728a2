//! Listing agents, managing remote ones, and serving one over A2A.

use agent_a2a::{Exchange, RemoteAgent, Role, Trust};
use agent_core::{Identity, Profile};

use super::Project;
use crate::Error;
use crate::files::{Body, DEFAULT, DatabaseSettings};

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

    /// A remote agent, to refresh, approve or revoke. Approvals are kept under `$AGENTS_HOME`, for this project alone.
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
    pub fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, Error> {
        Ok(self.0.sources.a2a.store().exchanges(user)?)
    }

    /// Whether other machines may hold exchanges that an erasure here does not reach.
    ///
    /// Exchanges stay on the machine that sent them, even where the conversations are in PostgreSQL.
    pub fn may_have_exchanges_elsewhere(&self) -> bool {
        let sources = &self.0.sources;
        let is_shared = matches!(
            sources.settings.databases.get(DEFAULT),
            Some(DatabaseSettings::Postgres(_) | DatabaseSettings::PostgresEnv(_))
        );
        let has_remotes = sources.agents.iter().any(|file| matches!(file.body, Body::Remote(_)));
        is_shared && (has_remotes || self.role().consumes())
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
