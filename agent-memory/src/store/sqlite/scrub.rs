//! Destroys the copies that an erasure leaves.
//!
//! `secure_delete` overwrites deleted rows at once, so emptying the write-ahead log is enough. But an
//! old SQLite leaves stray copies where it rearranges pages, and only a rewrite of the file finds those.
//! That holds the write lock, so it gives way before it could make a conversation fail.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use agent_core::sync::lock;
use rusqlite::{Connection, ErrorCode, Result as SqlResult};

use super::pool::{BUSY_TIMEOUT, Pool, poll_for};
use super::threads::is_any_held;
use super::writer::Writer;
use crate::{Error, blocking};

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
    /// The last pass, which serves all who had asked before it began.
    last: Mutex<Pass>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pass {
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
                let pass = scrubber.pass(patience)?;
                *lock(&scrubber.last) = pass;
                scrubber.last_result()
            })
            .await?;
        }
        self.last_result()
    }

    fn last_result(&self) -> Result<(), Error> {
        if lock(&self.last).complete {
            return Ok(());
        }
        Err(Error::CopiesRemain { place: self.pool.place() })
    }

    fn pass(&self, patience: Duration) -> Result<Pass, Error> {
        let serves = self.asked.load(SeqCst);
        // Not the pool's: an interruption that comes late must not meet another caller's statement.
        let mut connection = self.pool.open()?;
        let mut steps = || {
            let is_clean =
                !needs_rewrite(&connection)? || self.try_rewrite(&connection, patience)?;
            Ok(empty_log(&mut connection)? && is_clean)
        };
        let complete = steps().map_err(|error| self.pool.explain(error))?;
        Ok(Pass { serves, complete })
    }

    /// Returns false if it was interrupted for the sake of other writers.
    fn try_rewrite(&self, connection: &Connection, patience: Duration) -> SqlResult<bool> {
        let (leased, handle) = (is_any_held(connection)?, connection.get_interrupt_handle());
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
            rewrite(connection)
        });
        match result {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }
}

/// SQLite 3.55 blanks what a row leaves behind when it moves to another page, and 3.40 does not.
fn leaves_stray_copies() -> bool {
    rusqlite::version_number() < 3_055_000
}

/// The note is in the file, since the process that erases may have a newer SQLite than this one.
pub(super) fn note_old_library(connection: &Connection) -> SqlResult<()> {
    if leaves_stray_copies() && !needs_rewrite(connection)? {
        connection.execute("INSERT INTO rewrite_due VALUES ('SQLite ' || sqlite_version())", [])?;
    }
    Ok(())
}

fn needs_rewrite(connection: &Connection) -> SqlResult<bool> {
    connection.query_row("SELECT EXISTS (SELECT 1 FROM rewrite_due)", [], |row| row.get(0))
}

pub(super) fn rewrite(connection: &Connection) -> SqlResult<()> {
    connection.execute_batch("VACUUM")?;
    if !leaves_stray_copies() {
        connection.execute_batch("DELETE FROM rewrite_due")?;
    }
    Ok(())
}

/// False if a reader, such as a backup, needs the log for too long.
fn empty_log(connection: &mut Connection) -> SqlResult<bool> {
    connection.busy_handler(Some(|attempts| poll_for(TURN, attempts)))?;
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
