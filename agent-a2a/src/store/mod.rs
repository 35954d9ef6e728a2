//! Where cards, approvals and recent exchanges are kept.

pub(crate) mod database;
mod exchange;
mod folder;
mod format;
mod transfer;

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use agent_core::sync::lock;
use agent_core::{Identity, ThreadKey};

pub use database::Database;
pub use exchange::Exchange;
use folder::Folder;

use crate::Error;
use crate::trust::Record;

/// How many exchanges a folder keeps for each user, and memory keeps for all users together.
const KEPT_EXCHANGES: usize = 200;

/// Keeps cards, approvals and recent exchanges. Cheap to clone. The default is in memory.
///
/// Its methods fail if its folder or database cannot be read or written.
#[derive(Clone)]
pub struct Store(Arc<Backend>);

enum Backend {
    Memory(Mutex<Memory>),
    Folder(Folder),
    Database(Box<dyn Database>),
}

#[derive(Default)]
struct Memory {
    records: HashMap<String, Record>,
    writes: u64,
    exchanges: VecDeque<Exchange>,
}

impl Memory {
    fn find(&mut self, message_id: &str) -> Option<&mut Exchange> {
        self.exchanges.iter_mut().rfind(|kept| kept.message_id == message_id)
    }

    fn erase(&mut self, is_erased: impl Fn(&ThreadKey) -> bool) -> usize {
        let before = self.exchanges.len();
        self.exchanges.retain(|kept| !is_erased(&kept.conversation));
        before - self.exchanges.len()
    }
}

/// Where one agent's record is. It is computed once, since every call checks the record.
#[derive(Debug)]
pub(crate) struct RecordKey {
    name: String,
    path: PathBuf,
}

/// Changes whenever any process writes a record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Revision {
    Absent,
    Writes(u64),
    File(SystemTime, u64),
    /// The record itself, as a database has it.
    Text(Option<String>),
}

impl Default for Store {
    fn default() -> Self {
        Self::in_memory()
    }
}

impl Store {
    /// Keeps everything for as long as the process runs.
    pub fn in_memory() -> Self {
        Self(Arc::new(Backend::Memory(Mutex::default())))
    }

    /// Keeps everything in a folder that any number of processes may share. It is made on the first write.
    ///
    /// Whoever can write there can approve agents, so keep it outside the project, and give each project its own.
    ///
    /// The methods that are not `async`, here and on [`RemoteAgent`](crate::RemoteAgent), then wait for the disk.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self(Arc::new(Backend::Folder(Folder(path.into()))))
    }

    /// Keeps everything in the application's database, which any number of replicas may share.
    ///
    /// The methods that are not `async` then fail: use those whose names end in `_async`.
    pub fn database(database: impl Database) -> Self {
        Self(Arc::new(Backend::Database(Box::new(database))))
    }

    /// Lists the messages that this user's runs have recently sent to remote agents, with their results, newest first.
    pub fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, Error> {
        match &*self.0 {
            Backend::Database(_) => Err(Error::NeedsAsync),
            Backend::Folder(folder) => folder.exchanges(user),
            Backend::Memory(memory) => {
                let is_theirs = |kept: &&Exchange| kept.conversation.identity == *user;
                Ok(lock(memory).exchanges.iter().rev().filter(is_theirs).cloned().collect())
            }
        }
    }

    /// Erases all of this user's exchanges, and says how many there were.
    pub fn erase_user(&self, user: &Identity) -> Result<usize, Error> {
        match &*self.0 {
            Backend::Database(_) => Err(Error::NeedsAsync),
            Backend::Folder(folder) => folder.erase(user),
            Backend::Memory(memory) => Ok(lock(memory).erase(|kept| kept.identity == *user)),
        }
    }

    /// Like [`exchanges`](Self::exchanges), for any store and without blocking.
    pub async fn exchanges_async(&self, user: &Identity) -> Result<Vec<Exchange>, Error> {
        if let Some(database) = self.as_database() {
            return database.exchanges(user).await.map_err(Error::Database);
        }
        let (store, user) = (self.clone(), user.clone());
        self.blocking(move || store.exchanges(&user)).await
    }

    /// Like [`erase_user`](Self::erase_user), for any store and without blocking.
    pub async fn erase_user_async(&self, user: &Identity) -> Result<usize, Error> {
        if let Some(database) = self.as_database() {
            return database.erase_exchanges(user).await.map_err(Error::Database);
        }
        let (store, user) = (self.clone(), user.clone());
        self.blocking(move || store.erase_user(&user)).await
    }

    /// Erases the exchanges that have this [`conversation`](Exchange::conversation), and says how many there were.
    pub async fn erase_conversation(&self, key: &ThreadKey) -> Result<usize, Error> {
        match &*self.0 {
            Backend::Database(database) => {
                database.erase_conversation(key).await.map_err(Error::Database)
            }
            Backend::Folder(folder) => {
                let key = key.clone();
                folder.blocking(move |folder| folder.erase_conversation(&key)).await
            }
            Backend::Memory(memory) => Ok(lock(memory).erase(|kept| kept == key)),
        }
    }

    pub(crate) fn as_database(&self) -> Option<&dyn Database> {
        if let Backend::Database(database) = &*self.0 { Some(&**database) } else { None }
    }

    /// Adds an exchange, or replaces the one with its message's id.
    pub(crate) async fn add_exchange(&self, exchange: Exchange) -> Result<(), Error> {
        match &*self.0 {
            Backend::Database(database) => {
                database.save_exchange(&exchange).await.map_err(Error::Database)
            }
            Backend::Folder(folder) => folder.blocking(move |folder| folder.add(&exchange)).await,
            Backend::Memory(memory) => {
                let mut memory = lock(memory);
                match memory.find(&exchange.message_id) {
                    Some(kept) => *kept = exchange,
                    None => memory.exchanges.push_back(exchange),
                }
                let excess = memory.exchanges.len().saturating_sub(KEPT_EXCHANGES);
                memory.exchanges.drain(..excess);
                Ok(())
            }
        }
    }

    /// Brings an exchange up to date, unless it has been erased.
    pub(crate) async fn update_exchange(&self, exchange: Exchange) -> Result<(), Error> {
        match &*self.0 {
            Backend::Database(database) => {
                database.update_exchange(&exchange).await.map_err(Error::Database)
            }
            Backend::Folder(folder) => {
                folder.blocking(move |folder| folder.replace(&exchange)).await
            }
            Backend::Memory(memory) => {
                if let Some(kept) = lock(memory).find(&exchange.message_id) {
                    *kept = exchange;
                }
                Ok(())
            }
        }
    }

    /// Runs `work` on the blocking pool if the store is a folder, so that no other task waits for the disk.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        match &*self.0 {
            Backend::Folder(folder) => folder.blocking(|_| work()).await,
            Backend::Memory(_) | Backend::Database(_) => work(),
        }
    }

    pub(crate) fn slot(&self, name: &str) -> RecordKey {
        let path = match &*self.0 {
            Backend::Folder(folder) => folder.record_path(name),
            Backend::Memory(_) | Backend::Database(_) => PathBuf::new(),
        };
        RecordKey { name: name.to_owned(), path }
    }

    pub(crate) fn revision(&self, slot: &RecordKey) -> Result<Revision, Error> {
        match &*self.0 {
            Backend::Database(_) => Err(Error::NeedsAsync),
            Backend::Folder(_) => folder::revision(&slot.path),
            Backend::Memory(memory) => Ok(Revision::Writes(lock(memory).writes)),
        }
    }

    pub(crate) fn record(&self, slot: &RecordKey) -> Result<Record, Error> {
        let record = match &*self.0 {
            Backend::Database(_) => return Err(Error::NeedsAsync),
            Backend::Folder(_) => folder::read(&slot.path)?,
            Backend::Memory(memory) => lock(memory).records.get(&slot.name).cloned(),
        };
        Ok(record.unwrap_or_default())
    }

    /// Changes a record, with every other writer kept out meanwhile.
    pub(crate) fn update<T>(
        &self,
        slot: &RecordKey,
        change: impl FnOnce(&mut Record) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &*self.0 {
            Backend::Database(_) => Err(Error::NeedsAsync),
            Backend::Folder(_) => folder::update(&slot.path, change),
            Backend::Memory(memory) => {
                let mut memory = lock(memory);
                memory.writes += 1;
                change(memory.records.entry(slot.name.clone()).or_default())
            }
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Backend::Folder(folder) => f.debug_tuple("Store").field(&folder.0).finish(),
            Backend::Memory(_) => f.write_str("Store(in memory)"),
            Backend::Database(_) => f.write_str("Store(database)"),
        }
    }
}
