//! Rewrites the file after an erasure. Deleted rows are overwritten at once, but stray copies stay
//! in the write-ahead log, and where pages were once rearranged.
//!
//! A rewrite holds the write lock, so it gives way before it could make a conversation fail.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, Result as SqlResult};

use super::pool::{BUSY_TIMEOUT, Pool};
use super::writer::Writer;
use crate::store::{Kind, LEASE};
use crate::{Error, blocking, lock};

/// How long the lock is held, and then left free, while a reader keeps the log from being emptied.
const TURN: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Scrubber {
    pool: Arc<Pool>,
    writer: Arc<Writer>,
    /// The number of scrubs asked for.
    asked: AtomicU64,
    /// Makes callers wait their turn without a thread each.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// The last rewrite, which serves all who had asked before it began.
    last: Mutex<Rewrite>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Rewrite {
    serves: u64,
    complete: bool,
}

impl Scrubber {
    pub(super) fn new(pool: Arc<Pool>, writer: Arc<Writer>) -> Self {
        Self {
            pool,
            writer,
            asked: AtomicU64::new(0),
            turn: Arc::default(),
            last: Mutex::default(),
        }
    }

    pub(super) async fn scrub(self: &Arc<Self>, patience: Duration) -> Result<(), Error> {
        let ticket = self.asked.fetch_add(1, SeqCst) + 1;
        let turn = Arc::clone(&self.turn).lock_owned().await;
        if lock(&self.last).serves < ticket {
            let scrubber = Arc::clone(self);
            return blocking(move || {
                let _turn = turn;
                let rewrite = scrubber.rewrite(patience)?;
                *lock(&scrubber.last) = rewrite;
                scrubber.verdict()
            })
            .await?;
        }
        self.verdict()
    }

    fn verdict(&self) -> Result<(), Error> {
        if lock(&self.last).complete {
            return Ok(());
        }
        Err(Error::CopiesRemain { place: self.pool.place() })
    }

    fn rewrite(&self, patience: Duration) -> Result<Rewrite, Error> {
        let serves = self.asked.load(SeqCst);
        // Not the pool's: an interruption that comes late must not meet another caller's statement.
        let connection = self.pool.open()?;
        let steps = || Ok(self.vacuum(&connection, patience)? & empty_log(&connection)?);
        let complete = steps().map_err(|error| self.pool.explain(error))?;
        Ok(Rewrite { serves, complete })
    }

    /// False if it gave way.
    fn vacuum(&self, connection: &Connection, patience: Duration) -> SqlResult<bool> {
        let (leased, handle) = (is_leased(connection)?, connection.get_interrupt_handle());
        let (running, ended) = mpsc::channel::<()>();
        let result = thread::scope(|scope| {
            scope.spawn(move || {
                let mut wait = patience;
                while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    if leased || self.writer.is_busy() {
                        handle.interrupt();
                    }
                    wait = TURN / 20;
                }
            });
            let _running = running;
            connection.execute_batch("VACUUM")
        });
        match result {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }
}

/// Whether a conversation is running, in any process.
fn is_leased(connection: &Connection) -> SqlResult<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM namespaces CROSS JOIN entries USING (namespace)
                              WHERE kind = ? AND id = ? AND at > ?)";
    let now = Timestamp::now().as_microsecond();
    connection.query_row(sql, (Kind::Log.name(), LEASE, now), |row| row.get(0))
}

/// False if a reader, such as a backup, needs the log for too long.
fn empty_log(connection: &Connection) -> SqlResult<bool> {
    connection.busy_timeout(TURN)?;
    let started = Instant::now();
    while started.elapsed() < BUSY_TIMEOUT {
        // This copies the pages without the write lock, which the truncation then holds briefly.
        connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
        let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
        if !connection.query_row(sql, [], |row| row.get::<_, bool>(0))? {
            return Ok(true);
        }
        thread::sleep(TURN);
    }
    Ok(false)
}
