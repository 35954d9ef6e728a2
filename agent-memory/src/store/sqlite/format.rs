//! Makes the tables of a new file, and upgrades those of version 1.

use std::time::{Duration, Instant};

use agent_core::store::Lease;
use rusqlite::{Connection, ErrorCode, Result as SqlResult, TransactionBehavior};

use super::pool::{BUSY_POLL, BUSY_TIMEOUT};
use super::threads::{append, create, names_in};
use super::writer::Outcome;
use super::{execute, rows};
use crate::Error;
use crate::store::namespace::thread_key;
use crate::store::sql::FORMAT;
use crate::store::v1::Log;

/// "AMEM": tells our files from other programs' databases.
const APPLICATION_ID: i32 = 0x414d_454d;

/// Brings the file to this format in one transaction. It gives false, with the file untouched, if
/// that holds another program's data or a newer format.
pub(super) fn prepare(connection: &mut Connection) -> Outcome<bool, Error> {
    match format(connection)? {
        None => use_write_ahead_log(connection)?,
        Some((APPLICATION_ID, 1)) => {}
        other => return Ok(Ok(other == Some((APPLICATION_ID, FORMAT)))),
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have come first.
    let found = format(&transaction)?;
    match found {
        None => {
            transaction.execute_batch(include_str!("memories.sql"))?;
            transaction.execute_batch(include_str!("threads.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        }
        Some((APPLICATION_ID, 1)) => {
            transaction.execute_batch(include_str!("threads.sql"))?;
            if let Err(error) = copy_conversations(&transaction)? {
                return Ok(Err(error));
            }
            transaction.execute_batch(include_str!("from_v1.sql"))?;
        }
        other => return Ok(Ok(other == Some((APPLICATION_ID, FORMAT)))),
    }
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()?;

    // No conversation has to wait for this yet. If it fails, the first erasure does it.
    if found.is_some()
        && let Err(error) = super::scrub::rewrite(connection)
    {
        tracing::warn!(%error, "the upgraded database could not be rewritten");
    }
    Ok(Ok(true))
}

fn copy_conversations(connection: &Connection) -> Outcome<(), Error> {
    let sql = "SELECT tenant, user, root, thread, namespace FROM namespaces WHERE kind = 'log'";
    let logs = rows(connection, sql, [], |row| Ok((names_in(row)?, row.get::<_, i64>(4)?)))?;
    for (names, namespace) in logs {
        let sql = "SELECT id, at, text FROM entries WHERE namespace = ? ORDER BY version";
        let entries = rows(connection, sql, [namespace], |row| row.try_into())?;
        let key = thread_key(names.clone());
        let Log { batch, updated, lease_end } = match Log::convert(&key, entries) {
            Ok(Some(log)) => log,
            Ok(None) => continue,
            Err(error) => return Ok(Err(error)),
        };
        let lease = Lease::new("", Duration::ZERO);
        let thread = create(connection, &names, &lease)?;
        if let Err(error) = append(connection, &names, &lease, &batch)? {
            return Ok(Err(error.into()));
        }
        let sql = "UPDATE threads SET updated = ?, lease_end = ? WHERE thread = ?";
        execute(connection, sql, [updated, lease_end, thread])?;
    }
    Ok(Ok(()))
}

/// The application and its format version, or `None` for an empty database.
fn format(connection: &Connection) -> SqlResult<Option<(i32, i32)>> {
    // The tables come first, since the commit that makes them also sets the other two.
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i32>(0));
    if number("SELECT EXISTS (SELECT 1 FROM sqlite_master)")? == 0 {
        return Ok(None);
    }
    Ok(Some((number("PRAGMA application_id")?, number("PRAGMA user_version")?)))
}

/// This fails at once, without the busy handler, when it meets a lock.
fn use_write_ahead_log(connection: &Connection) -> SqlResult<()> {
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
