//! Opens a project's database when a remote agent first needs it, since loading may not connect.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use agent_a2a::{Database, Exchange};
use agent_core::{BoxError, Faults, Identity, ThreadKey, async_trait};
use agent_memory::Memories;
use agent_memory::store::Store;
use tokio::sync::OnceCell;

use super::RemoteAgentDatabase;
use super::share::Share;
use crate::assemble::{Needs, Sources, open_database};
use crate::files::{DEFAULT, DatabaseSettings};
use crate::home::Home;
use crate::loader::Environment;
use crate::{Access, Error};

/// A project's share of its default database. Cheap to clone.
#[derive(Clone)]
pub(crate) struct LazyDatabase(Arc<Inner>);

struct Inner {
    settings: DatabaseSettings,
    environment: Environment,
    home: Home,
    /// What the project must be trusted with first, if it needs trust.
    access: Option<Access>,
    share: Share,
    /// Where this machine kept them before.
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
            share: Share::of(sources),
            folder,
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

    async fn open(&self) -> Result<&RemoteAgentDatabase, Error> {
        let Inner { home, share, folder, opened, .. } = &*self.0;
        let open = || async {
            let (store, share) = (self.store()?, share.clone().with_history(home)?);
            let target = RemoteAgentDatabase::with_share(Arc::clone(&store), share.for_moving());
            agent_a2a::Store::move_folder(folder, &target, &share.remote_keys()).await?;
            Ok(RemoteAgentDatabase::with_share(store, share))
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
        f.debug_struct("LazyDatabase").field("share", &self.0.share).finish_non_exhaustive()
    }
}
