//! Opens connections when they are first needed, and runs each read on a blocking thread.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, ffi};
use tokio::sync::Semaphore;

use crate::store::sql::FORMAT;
use crate::{Error, blocking, lock};

const READERS: usize = 8;
/// How long to wait for another process's write.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const BUSY_POLL: Duration = Duration::from_millis(1);
/// "AMEM": tells our files from other programs' databases.
const APPLICATION_ID: i32 = 0x414d_454d;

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
            pool.lend(work)
        })
        .await?
    }

    /// Blocks. A connection that is left inside a transaction is closed.
    pub(super) fn lend<T>(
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
            create_private(&self.path).map_err(|error| self.unavailable(CHECK_PATH, error))?;
            *created = true;
        }
        let connection = connect(&self.path).map_err(|error| self.explain(error))?;
        connection.ok_or_else(|| Error::Format { place: self.place() })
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
            (ErrorCode::DatabaseBusy, _) => {
                self.unavailable("another program has it locked; close that and try again", error)
            }
            (ErrorCode::DatabaseCorrupt, _) => {
                self.unavailable("it is damaged; restore it from a backup", error)
            }
            (ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied, _) => {
                self.unavailable(CHECK_PATH, error)
            }
            _ => Error::store(error),
        }
    }

    fn unavailable(&self, remedy: &'static str, source: impl Into<agent_core::BoxError>) -> Error {
        Error::Unavailable { place: self.place(), remedy, source: source.into() }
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
    let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    folder.recursive(true).create(path.parent().unwrap_or(path))?;
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// `None`, with the file untouched, if it holds anything but our format.
fn connect(path: &Path) -> rusqlite::Result<Option<Connection>> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON",
    )?;
    if format(&connection)?.is_none() {
        use_write_ahead_log(&connection)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if format(&transaction)?.is_none() {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        transaction.commit()?;
    }
    Ok((format(&connection)? == Some((APPLICATION_ID, FORMAT))).then_some(connection))
}

/// The application and its format version, or `None` for an empty database.
fn format(connection: &Connection) -> rusqlite::Result<Option<(i32, i32)>> {
    let sql = "SELECT EXISTS (SELECT 1 FROM sqlite_master), * FROM pragma_application_id, pragma_user_version";
    let (has_tables, application, version): (bool, _, _) =
        connection.query_row(sql, [], |row| row.try_into())?;
    Ok(has_tables.then_some((application, version)))
}

/// SQLite's own handler backs off to 100 ms, and a busy writer in another process would starve it.
fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(BUSY_POLL);
    BUSY_POLL * attempts.unsigned_abs() < BUSY_TIMEOUT
}

/// This fails at once, without the busy handler, when it meets a lock.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let started = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(BUSY_POLL);
            }
            result => return result,
        }
    }
}
