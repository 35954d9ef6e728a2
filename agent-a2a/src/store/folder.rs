//! The store as JSON files. Each is replaced whole, so a reader never sees half of one.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use agent_core::hash::sha256_hex;
use agent_core::{Identity, ThreadKey};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::{Exchange, KEPT_EXCHANGES, Revision, format};
use crate::Error;
use crate::trust::Record;

const EXCHANGES: &str = "exchanges";
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_RETRY: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    /// Runs `work` on the blocking pool, so that no other task waits for the disk.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let folder = self.clone();
        let ended = tokio::task::spawn_blocking(move || work(&folder)).await;
        ended.map_err(|stopped| at(&self.0)(stopped.into()))?
    }

    /// Names are hashed, so that none can be a path, and none differs from another only by case.
    pub(super) fn record_path(&self, agent: &str) -> PathBuf {
        self.0.join("agents").join(sha256_hex(agent)).with_extension("json")
    }

    fn user_folder(&self, user: &Identity) -> PathBuf {
        let name = serde_json::json!([user.tenant(), user.user()]).to_string();
        self.0.join(EXCHANGES).join(sha256_hex(&name))
    }

    pub(super) fn user_folders(&self) -> Result<Vec<PathBuf>, Error> {
        Ok(list(&self.0.join(EXCHANGES))?.into_iter().filter(|path| path.is_dir()).collect())
    }

    fn exchange_path(&self, exchange: &Exchange) -> PathBuf {
        let Exchange { at: time, message_id, conversation, .. } = exchange;
        let name = format!("{:020}-{message_id}.json", time.as_nanosecond());
        self.user_folder(&conversation.identity).join(name)
    }

    fn lock_user(&self, user: &Identity) -> Result<LockedUser, Error> {
        LockedUser::new(self.user_folder(user))
    }

    pub(super) fn add(&self, exchange: &Exchange) -> Result<(), Error> {
        write_exchange(&self.exchange_path(exchange), exchange)?;
        let kept = newest_first(&self.user_folder(&exchange.conversation.identity))?;
        kept.iter().skip(KEPT_EXCHANGES).try_for_each(|old| remove(old))
    }

    pub(super) fn replace(&self, exchange: &Exchange) -> Result<(), Error> {
        let path = self.exchange_path(exchange);
        let _erasures_wait = self.lock_user(&exchange.conversation.identity)?;
        if path.exists() { write_exchange(&path, exchange) } else { Ok(()) }
    }

    pub(super) fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, Error> {
        read_exchanges(&self.user_folder(user))
    }

    pub(super) fn erase(&self, user: &Identity) -> Result<usize, Error> {
        self.lock_user(user)?.erase()
    }

    pub(super) fn erase_conversation(&self, key: &ThreadKey) -> Result<usize, Error> {
        let _updates_wait = self.lock_user(&key.identity)?;
        let mut count = 0;
        for path in newest_first(&self.user_folder(&key.identity))? {
            if read_exchange(&path)?.is_some_and(|kept| kept.conversation == *key) {
                remove(&path)?;
                count += 1;
            }
        }
        Ok(count)
    }

    pub(super) fn remove_exchanges(&self) -> Result<(), Error> {
        remove_folder(&self.0.join(EXCHANGES))
    }
}

/// One user's folder, locked to keep an erasure and an update apart.
pub(super) struct LockedUser {
    folder: PathBuf,
    /// It is `None` if the user has no exchanges.
    lock: Option<File>,
}

impl LockedUser {
    fn new(folder: PathBuf) -> Result<Self, Error> {
        let path = folder.join("lock");
        Ok(Self { lock: if_present(lock(&path)).map_err(at(&path))?, folder })
    }

    pub(super) fn erase(self) -> Result<usize, Error> {
        let paths = newest_first(&self.folder)?;
        paths.iter().try_for_each(|path| remove(path))?;
        drop(self.lock);
        remove_folder(&self.folder).map(|()| paths.len())
    }
}

/// Locks a user's folder, and reads the exchanges in it, newest first.
pub(super) fn lock_and_read(folder: PathBuf) -> Result<(LockedUser, Vec<Exchange>), Error> {
    let locked = LockedUser::new(folder)?;
    read_exchanges(&locked.folder).map(|exchanges| (locked, exchanges))
}

pub(super) fn revision(path: &Path) -> Result<Revision, Error> {
    let revision =
        fs::metadata(path).and_then(|file| Ok(Revision::File(file.modified()?, file.len())));
    Ok(if_present(revision).map_err(at(path))?.unwrap_or(Revision::Absent))
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    if_present(fs::read(path).and_then(|json| format::read(&json))).map_err(at(path))
}

fn read_exchanges(folder: &Path) -> Result<Vec<Exchange>, Error> {
    newest_first(folder)?.iter().filter_map(|path| read_exchange(path).transpose()).collect()
}

/// Exchanges are not flushed to disk, so a power cut may leave one empty. That must not hide the others.
fn read_exchange(path: &Path) -> Result<Option<Exchange>, Error> {
    match read(path) {
        Err(Error::Store { source, .. }) if source.kind() == io::ErrorKind::InvalidData => Ok(None),
        other => other,
    }
}

fn write_exchange(path: &Path, exchange: &Exchange) -> Result<(), Error> {
    draft(path, exchange).and_then(|draft| Ok(draft.persist(path)?)).map(drop).map_err(at(path))
}

pub(super) fn update<T>(
    path: &Path,
    change: impl FnOnce(&mut Record) -> Result<T, Error>,
) -> Result<T, Error> {
    let lock_path = path.with_file_name("lock");
    let _others_wait = make_parent(path).and_then(|_| lock(&lock_path)).map_err(at(&lock_path))?;
    let mut record = read(path)?.unwrap_or_default();
    let result = change(&mut record)?;
    let write = || {
        let draft = draft(path, &record)?;
        // The file system's own clock is too coarse to tell two quick writes apart.
        draft.as_file().set_modified(SystemTime::now())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(path)?)
    };
    write().map_err(at(path))?;
    Ok(result)
}

/// A writer that was suspended, as by Ctrl-Z, must not hold up the others for ever.
fn lock(path: &Path) -> io::Result<File> {
    let (file, began) = (File::create(path)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => {
                thread::sleep(LOCK_RETRY)
            }
            Err(TryLockError::WouldBlock) => {
                let fault = format!(
                    "another process has held it for {LOCK_TIMEOUT:?}; stop that one, or try again"
                );
                return Err(io::Error::new(io::ErrorKind::TimedOut, fault));
            }
        }
    }
}

/// Writes a private temporary file beside `path`, ready to be renamed to it.
fn draft(path: &Path, content: &impl Serialize) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(make_parent(path)?)?;
    draft.write_all(format::write(content)?.as_bytes())?;
    Ok(draft)
}

fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    agent_core::files::create_private_dir(parent).map(|()| parent)
}

fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    Ok(if_present(listed).map_err(at(folder))?.unwrap_or_default())
}

fn newest_first(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = list(folder)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort_unstable_by(|a, b| b.as_os_str().cmp(a.as_os_str()));
    Ok(paths)
}

pub(super) fn remove(path: &Path) -> Result<(), Error> {
    if_present(fs::remove_file(path)).map(drop).map_err(at(path))
}

fn remove_folder(folder: &Path) -> Result<(), Error> {
    match if_present(fs::remove_dir_all(folder)) {
        // A run has just made its lock or another exchange there.
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
        removed => removed.map(drop).map_err(at(folder)),
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Store { path: path.to_owned(), source }
}
