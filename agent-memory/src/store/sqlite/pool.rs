//! Opens connections when they are first needed, and runs each read on a blocking thread.

use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::sync::lock;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};
use tokio::sync::Semaphore;

use super::{execute, format, scrub};
use crate::{Error, blocking};

const READERS: usize = 8;
/// How long to wait for another process's write.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const BUSY_POLL: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    /// Held while a connection is opened, and true once the file exists.
    created: Mutex<bool>,
    readers: Arc<Semaphore>,
}

impl Pool {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            // Connections open later, when the working directory may have changed.
            path: std::path::absolute(&path).unwrap_or(path),
            idle: Mutex::default(),
            created: Mutex::default(),
            readers: Arc::new(Semaphore::new(READERS)),
        }
    }

    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = Arc::clone(&self.readers).acquire_owned().await.map_err(Error::store)?;
        let pool = Arc::clone(self);
        blocking(move || {
            let _turn = turn;
            pool.with_connection(work)
        })
        .await?
    }

    /// Reads with several statements, which all see the same state.
    pub(super) async fn snapshot<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.read(|connection| {
            // Prepared once, unlike those of a `Transaction`.
            execute(connection, "BEGIN", [])?;
            let seen = work(connection)?;
            execute(connection, "COMMIT", []).map(|_| seen)
        })
        .await
    }

    /// Blocks. A connection that is left inside a transaction is closed.
    pub(super) fn with_connection<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let idle = lock(&self.idle).pop();
        let connection = idle.map_or_else(|| self.open(), Ok)?;
        let result = work(&connection).map_err(|error| self.explain(error));
        if connection.is_autocommit() {
            lock(&self.idle).push(connection);
        }
        result
    }

    pub(super) fn open(&self) -> Result<Connection, Error> {
        let mut created = lock(&self.created);
        if !*created {
            create_private(&self.path)
                .map_err(|error| Error::lasting(self.place(), CHECK_PATH, error))?;
            *created = true;
        }
        let mut connection = connect(&self.path).map_err(|error| self.explain(error))?;
        if !format::prepare(&mut connection).map_err(|error| self.explain(error))?? {
            return Err(Error::Format { place: self.place() });
        }
        scrub::note_old_library(&connection).map_err(|error| self.explain(error))?;
        Ok(connection)
    }

    pub(super) fn explain(&self, error: rusqlite::Error) -> Error {
        let Some(&ffi::Error { code, extended_code, .. }) = error.sqlite_error() else {
            return Error::store(error);
        };
        // The extended code is an `i32` in some versions of rusqlite, and non-zero in others.
        match (code, i32::from(extended_code)) {
            (ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_SHMSIZE) => {
                Error::DiskFull { place: self.place(), source: error.into() }
            }
            (ErrorCode::NotADatabase, _) => Error::Format { place: self.place() },
            (ErrorCode::DatabaseBusy, _) => Error::Unavailable {
                place: self.place(),
                remedy: "another program has it locked; close that and try again",
                source: error.into(),
            },
            (ErrorCode::DatabaseCorrupt, _) => {
                Error::lasting(self.place(), "it is damaged; restore it from a backup", error)
            }
            (ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied, _) => {
                Error::lasting(self.place(), CHECK_PATH, error)
            }
            _ => Error::store(error),
        }
    }

    pub(super) fn place(&self) -> String {
        format!("the memory database {}", self.path.display())
    }
}

const CHECK_PATH: &str = "check that it is a file, in a folder that this user may write to";

/// Conversations are private, and SQLite gives its journal the permissions of the file.
fn create_private(path: &Path) -> io::Result<()> {
    // Closing any descriptor of a file drops this process's locks on it, so no other store may
    // start to use the file before ours is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = lock(&CREATING);
    agent_core::files::create_private_dir(path.parent().unwrap_or(path))?;
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(|attempts| poll_for(BUSY_TIMEOUT, attempts)))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON",
    )?;
    Ok(connection)
}

/// SQLite's own handler backs off to 100 ms, and a busy writer in another process would starve it.
pub(super) fn poll_for(patience: Duration, attempts: i32) -> bool {
    std::thread::sleep(BUSY_POLL);
    BUSY_POLL * attempts.unsigned_abs() < patience
}
