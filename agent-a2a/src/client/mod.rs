//! Calling remote agents.

mod accumulator;
mod agent;
mod binding;
mod builder;
mod canceller;
mod connection;
mod credentials;
mod delegation;
mod dialects;
mod discovery;
mod event_stream;
mod failure;
mod gate;
mod hold_back;
mod masking;
mod oauth;
mod recording;
mod relay;
mod remote_context;
mod session;
mod tracker;
mod updates;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use agent_core::{Faults, http};

pub use agent::RemoteAgent;
pub use builder::RemoteAgentBuilder;
use credentials::Environment;
pub(crate) use credentials::{Auth, SchemeAuth, SecretSource};
pub(crate) use event_stream::until;
pub(crate) use oauth::TokenOptions;
pub use updates::Updates;

use crate::card::TrustedKeys;
use crate::{Error, RemoteSettings, Settings, Store};

/// What remote agents share: settings, connections, trusted keys and a [`Store`]. Cheap to clone.
#[derive(Clone)]
pub struct Client {
    settings: Arc<Settings>,
    http: http::Client,
    keys: Option<Arc<TrustedKeys>>,
    store: Store,
    environment: Environment,
}

impl Default for Client {
    fn default() -> Self {
        Self {
            settings: Arc::default(),
            http: http::Client::default(),
            keys: None,
            store: Store::in_memory(),
            environment: Arc::new(|name| std::env::var(name).ok()),
        }
    }
}

impl Client {
    /// Checks the settings and reads the files that they name. It opens no connection.
    ///
    /// # Errors
    ///
    /// Reports every wrong value, and a `ca_file` or `trusted_jwks` that cannot be used.
    pub fn new(settings: Settings) -> Result<Self, Faults> {
        let mut faults = settings.validate().err().unwrap_or_default();
        let with_authority =
            |path| faults.check("ca_file", http::Client::builder().ca_file(path).build());
        let http = settings.ca_file.as_ref().and_then(with_authority).unwrap_or_default();
        let keys = settings.trusted_jwks.as_deref().map(read_keys);
        let keys = keys.and_then(|keys| faults.check("trusted_jwks", keys));
        faults.finish()?;
        Ok(Self { settings: Arc::new(settings), http, keys: keys.map(Arc::new), ..Self::default() })
    }

    /// Sets where cards, approvals and exchanges are kept. The default is in memory.
    #[must_use]
    pub fn with_store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Sends through this client, such as one with a client certificate. `ca_file` then has no effect.
    ///
    /// Build a reqwest client with `redirect(Policy::none())`, or it follows redirects unchecked.
    #[must_use]
    pub fn with_client(self, http: impl Into<http::Client>) -> Self {
        Self { http: http.into(), ..self }
    }

    /// Trusts these keys, in place of those in `trusted_jwks`.
    #[must_use]
    pub fn with_keys(self, keys: TrustedKeys) -> Self {
        Self { keys: Some(Arc::new(keys)), ..self }
    }

    /// Reads environment variables through `lookup`. They are read only when an approved agent is called, or a card is protected.
    #[must_use]
    pub fn with_environment(
        self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { environment: Arc::new(lookup), ..self }
    }

    /// The store, for listing and erasing exchanges.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Starts building an agent in code, whatever the `role`. `endpoint` is its base URL or the URL of its card.
    pub fn agent(&self, key: &str, endpoint: impl Into<String>) -> RemoteAgentBuilder {
        let settings = RemoteSettings { endpoint: endpoint.into(), ..RemoteSettings::default() };
        RemoteAgentBuilder::new(self.clone(), key, settings)
    }

    /// Starts building an agent that a file defines. Unless `role` is `consume` or `both`, it can be listed and revoked but sends nothing.
    pub fn load(&self, key: &str, settings: RemoteSettings) -> RemoteAgentBuilder {
        RemoteAgentBuilder::new(self.clone(), key, settings)
            .anonymous()
            .enabled(self.settings.role.consumes())
    }
}

fn read_keys(path: &Path) -> Result<TrustedKeys, Error> {
    let bytes = agent_core::files::read_bounded(path, 16)
        .map_err(|error| Error::Keys(format!("{}: {error}", path.display())))?;
    TrustedKeys::parse(&encoding_rs::UTF_8.decode(&bytes).0)
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("settings", &self.settings)
            .field("store", &self.store)
            .finish_non_exhaustive()
    }
}
