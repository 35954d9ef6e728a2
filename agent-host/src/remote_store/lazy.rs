//! Opens a project's database when a remote agent first needs it, since loading may not connect.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use agent_a2a::{Database, Exchange};
use agent_core::{BoxError, Faults, Identity, ThreadKey, async_trait};
use agent_memory::Memories;
use agent_memory::store::Store;
use tokio::sync::OnceCell;

use super::RemoteAgentDatabase;
use crate::assemble::{Needs, Sources, open_database};
use crate::files::{Body, DEFAULT, DatabaseSettings};
use crate::home::Home;
use crate::loader::Environment;
use crate::{Access, Error};

/// A project's default database, as a store for its remote agents. Cheap to clone.
#[derive(Clone)]
pub(crate) struct LazyDatabase(Arc<Inner>);

struct Inner {
    settings: DatabaseSettings,
    environment: Environment,
    home: Home,
    /// What the project must be trusted with first, if it needs trust.
    access: Option<Access>,
    names: Arc<BTreeMap<String, String>>,
    roots: Vec<String>,
    /// Where this machine kept approvals and exchanges before.
    folder: PathBuf,
    store: OnceLock<Arc<dyn Store>>,
    opened: OnceCell<RemoteAgentDatabase>,
}

impl LazyDatabase {
    pub(crate) fn new(sources: &Sources, settings: &DatabaseSettings, folder: PathBuf) -> Self {
        let Sources { given, home, .. } = sources;
        let mut needs = Needs::new(sources);
        needs.add_database(DEFAULT);
        let database = Self(Arc::new(Inner {
            settings: settings.clone(),
            environment: Arc::clone(&given.environment),
            home: home.clone(),
            access: given.require_trust.then(|| needs.access()),
            names: Arc::new(approval_names(sources)),
            folder,
            roots: own_roots(sources),
            store: OnceLock::new(),
            opened: OnceCell::new(),
        }));
        if let Some(memories) = given.databases.get(DEFAULT) {
            database.reuse(memories);
        }
        database
    }

    /// Uses the connections of these memories, unless it has some already.
    pub(crate) fn reuse(&self, memories: &Memories) {
        self.0.store.get_or_init(|| memories.store());
    }

    pub(crate) async fn open(&self) -> Result<&RemoteAgentDatabase, Error> {
        let Inner { home, names, folder, roots, opened, .. } = &*self.0;
        let open = || async {
            let database = RemoteAgentDatabase::with_names(self.store()?, Arc::clone(names));
            let roots = Vec::from_iter(roots.iter().cloned().chain(home.roots()?));
            // Release 0.1 gave an exchange its remote agent's root, which another project may have too.
            let local = roots.iter().filter(|root| !names.contains_key(*root)).cloned();
            let agents = Vec::from_iter(names.keys().map(String::as_str));
            agent_a2a::Store::move_folder(folder, &database.under(local), &agents).await?;
            Ok(database.under(roots))
        };
        opened.get_or_try_init(open).await
    }

    fn store(&self) -> Result<Arc<dyn Store>, Error> {
        let Inner { settings, environment, home, access, store, .. } = &*self.0;
        if let Some(store) = store.get() {
            return Ok(Arc::clone(store));
        }
        if let Some(access) = access {
            access.require(&home.granted()?)?;
        }
        let mut faults = Faults::default();
        let opened = faults.nest("databases.default", open_database(settings, home, environment));
        let memories = opened.ok_or(faults)?;
        Ok(Arc::clone(store.get_or_init(|| memories.store())))
    }
}

/// Many projects may have a `devops`, so each remote agent's key is qualified by its settings.
fn approval_names(sources: &Sources) -> BTreeMap<String, String> {
    let mut names = BTreeMap::new();
    for file in &sources.agents {
        if let Body::Remote(settings) = &file.body
            && let Some(fingerprint) = settings.fingerprint()
        {
            names.insert(file.key().to_owned(), format!("{}@{fingerprint}", file.key()));
        }
    }
    names
}

/// The roots among the project's own agents. Remote ones come last, since other projects may have them too.
fn own_roots(sources: &Sources) -> Vec<String> {
    let own =
        sources.agents.iter().filter(|file| !sources.user_files.contains(file.document.file()));
    let (remote, local): (Vec<_>, Vec<_>) =
        own.partition(|file| matches!(file.body, Body::Remote(_)));
    let given = sources.given.agents.iter().map(|agent| agent.profile());
    let profiles = given.chain(local.into_iter().chain(remote).map(|file| &file.profile));
    let roots = profiles.filter(|profile| profile.parent.is_none());
    roots.map(|profile| profile.key.to_string()).collect()
}

#[async_trait]
impl Database for LazyDatabase {
    async fn agent(&self, key: &str) -> Result<Option<String>, BoxError> {
        self.open().await?.agent(key).await
    }

    async fn replace_agent(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
    ) -> Result<bool, BoxError> {
        self.open().await?.replace_agent(key, old, new).await
    }

    async fn save_exchange(&self, exchange: &Exchange) -> Result<(), BoxError> {
        self.open().await?.save_exchange(exchange).await
    }

    async fn update_exchange(&self, exchange: &Exchange) -> Result<(), BoxError> {
        self.open().await?.update_exchange(exchange).await
    }

    async fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, BoxError> {
        self.open().await?.exchanges(user).await
    }

    async fn erase_exchanges(&self, user: &Identity) -> Result<usize, BoxError> {
        self.open().await?.erase_exchanges(user).await
    }

    async fn erase_conversation(&self, key: &ThreadKey) -> Result<usize, BoxError> {
        self.open().await?.erase_conversation(key).await
    }
}

impl fmt::Debug for LazyDatabase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LazyDatabase").field("names", &self.0.names).finish_non_exhaustive()
    }
}
