//! Conversations in the file. Each call is one transaction.

use std::sync::Arc;

use agent_core::store::{
    Attachment, Batch, Claimed, Lease, Listing, Row, Rows, Signal, TaskFilter, TaskInfo,
    TaskListing, ThreadError, ThreadInfo, ThreadStore,
};
use agent_core::{Identity, ThreadKey};
use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, Result as SqlResult, params, params_from_iter};
use serde_json::Value;

use super::pool::Pool;
use super::writer::{Outcome, Writer};
use super::{execute, records, row, rows, tasks, unsigned};
use crate::store::namespace::thread_key;
use crate::store::sql::{
    Listed, Names, cursor, micros, names, owner_names, progress_name, signed, user_names,
};
use crate::store::{Conversations, Owner, part};

macro_rules! threads_where {
    ($condition:literal) => {
        concat!(
            "SELECT tenant, user, root, name, agent, updated, progress, lease_end > ?1, last_seq, metadata
             FROM threads WHERE ",
            $condition
        )
    };
}

#[derive(Clone, Debug)]
pub(super) struct Threads {
    pub(super) pool: Arc<Pool>,
    pub(super) writer: Arc<Writer>,
}

#[async_trait]
impl ThreadStore for Threads {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        let (names, lease) = (names(key)?, lease.clone());
        self.writer.write_unsynced(move |connection| claim(connection, &names, &lease)).await
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let (names, lease, batch) = (names(key)?, lease.clone(), batch.clone());
        self.writer.write(move |connection| append(connection, &names, &lease, &batch)).await
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        let (names, body) = (names(key)?, body.to_owned());
        let change = move |connection: &Connection| match find(connection, &names)? {
            Some(thread) if thread.lease_end > now() => {
                let sql = "INSERT INTO signals (thread, body) VALUES (?, ?)";
                execute(connection, sql, (thread.number, &body)).map(Ok)
            }
            _ => Ok(Ok(false)),
        };
        self.writer.write(change).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        let (names, lease) = (names(key)?, lease.clone());
        let look = move |connection: &Connection| match claimed_by(connection, &names, &lease)? {
            Ok(thread) => signals(connection, thread.number).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        };
        self.pool.snapshot(look).await?
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        let names = names(key)?;
        let look = move |connection: &Connection| match find(connection, &names)? {
            Some(thread) => records::read(connection, thread.number, rows),
            None => Ok(Vec::new()),
        };
        Ok(self.pool.snapshot(look).await?)
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        let (user, ids) = (user_names(identity), ids.to_vec());
        Ok(self
            .pool
            .snapshot(move |connection| records::attachments(connection, &user, ids))
            .await?)
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        let listing = listing.clone();
        let found = self.pool.read(move |connection| list(connection, &listing)).await?;
        found.into_iter().map(|listed| Ok(listed.into_info()?)).collect()
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        let listing = listing.clone();
        let found = self.pool.read(move |connection| tasks::list(connection, &listing)).await?;
        found.into_iter().map(|listed| Ok(listed.into_info()?)).collect()
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        let filter = filter.clone();
        let count = self.pool.read(move |connection| tasks::count(connection, &filter)).await?;
        Ok(count.cast_unsigned())
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        let (names, metadata) = (names(key)?, metadata.to_string());
        let change = move |connection: &Connection| {
            let Some(thread) = find(connection, &names)? else {
                return Ok(Err(ThreadError::NotFound));
            };
            let sql = "UPDATE threads SET metadata = ? WHERE thread = ?";
            execute(connection, sql, (&metadata, thread.number)).map(|_| Ok(()))
        };
        self.writer.write(change).await
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        let names = names(key)?;
        self.writer.write(move |connection| delete(connection, &names).map(Ok)).await
    }
}

#[async_trait]
impl Conversations for Threads {
    async fn keys(&self, owner: Owner<'_>) -> Result<Vec<ThreadKey>, ThreadError> {
        let (tenant, user) = owner_names(owner);
        let sql = match user {
            Some(_) => "SELECT tenant, user, root, name FROM threads WHERE tenant = ? AND user = ?",
            None => "SELECT tenant, user, root, name FROM threads WHERE tenant = ?",
        };
        let owner = params_from_iter([tenant].into_iter().chain(user));
        let found = self.pool.read(|connection| rows(connection, sql, owner, names_in)).await?;
        Ok(found.into_iter().map(thread_key).collect())
    }

    async fn unread(&self, key: &ThreadKey) -> Result<Vec<Signal>, ThreadError> {
        let names = names(key)?;
        let look = move |connection: &Connection| match find(connection, &names)? {
            Some(thread) => signals(connection, thread.number),
            None => Ok(Vec::new()),
        };
        Ok(self.pool.snapshot(look).await?)
    }
}

pub(super) struct Thread {
    number: i64,
    holder: String,
    lease_end: i64,
    last_seq: u64,
}

/// Every process that can open the file is on this machine, so this is the database's clock.
pub(super) fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

/// Whether a conversation is running, in any process.
pub(super) fn is_any_held(connection: &Connection) -> SqlResult<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM threads WHERE lease_end > ?)";
    connection.query_row(sql, [now()], |row| row.get(0))
}

fn find(connection: &Connection, names: &Names) -> SqlResult<Option<Thread>> {
    let sql = "SELECT thread, holder, lease_end, last_seq FROM threads
               WHERE tenant = ? AND user = ? AND root = ? AND name = ?";
    row(connection, sql, params_from_iter(names), |row| {
        let (number, holder, lease_end) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(Thread { number, holder, lease_end, last_seq: unsigned(row, 3)? })
    })
}

/// The thread, if this holder was the last to claim it.
pub(super) fn claimed_by(
    connection: &Connection,
    names: &Names,
    lease: &Lease,
) -> Outcome<Thread, ThreadError> {
    Ok(match find(connection, names)? {
        Some(thread) if thread.holder == lease.holder => Ok(thread),
        Some(_) => Err(ThreadError::Conflict),
        None => Err(ThreadError::NotFound),
    })
}

pub(super) fn create(connection: &Connection, names: &Names, lease: &Lease) -> SqlResult<i64> {
    let [tenant, user, root, name] = names;
    let sql = "INSERT INTO threads (tenant, user, root, name, holder, lease_end) VALUES (?, ?, ?, ?, ?, ?)";
    execute(connection, sql, (tenant, user, root, name, &lease.holder, now() + micros(lease)))?;
    Ok(connection.last_insert_rowid())
}

fn claim(connection: &Connection, names: &Names, lease: &Lease) -> Outcome<Claimed, ThreadError> {
    let Some(Thread { number, holder, lease_end, last_seq }) = find(connection, names)? else {
        return create(connection, names, lease).map(|_| Ok(Claimed::default()));
    };
    if lease_end > now() && holder != lease.holder {
        return Ok(Err(ThreadError::Conflict));
    }
    let rows = records::read(connection, number, Rows::FromSnapshot { before: u64::MAX })?;
    let sql = "UPDATE threads SET holder = ?, lease_end = ? WHERE thread = ?";
    execute(connection, sql, (&lease.holder, now() + micros(lease), number))?;
    Ok(Ok(Claimed { last_seq, rows, signals: signals(connection, number)? }))
}

pub(super) fn append(
    connection: &Connection,
    names: &Names,
    lease: &Lease,
    batch: &Batch,
) -> Outcome<Vec<Signal>, ThreadError> {
    let Thread { number, last_seq, .. } = match claimed_by(connection, names, lease)? {
        Ok(thread) => thread,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (repeated, new) =
        batch.rows.split_at(batch.rows.partition_point(|row| row.seq <= last_seq));
    // A batch that is sent again has made its removal, which might now take its own rows.
    let removal = batch.removal.as_ref().filter(|_| repeated.is_empty());
    let remove = removal.map_or(&[][..], |removal| &removal.seqs);
    if !records::change(connection, number, names, remove, new, &batch.attachments)? {
        return Ok(Err(ThreadError::NotFound));
    }
    if let Some(last) = new.last() {
        let sql = "UPDATE threads SET last_seq = ?, updated = max(?, updated + 1), progress = ?, agent = ?
                   WHERE thread = ?";
        let progress = progress_name(batch.progress);
        execute(connection, sql, (signed(last.seq), now(), progress, &batch.agent, number))?;
        for task in &batch.tasks {
            tasks::put(connection, number, &names[3], task)?;
        }
    }

    let mut unread = signals(connection, number)?;
    for read in unread.extract_if(.., |signal| signal.id <= batch.signals_read) {
        execute(connection, "DELETE FROM signals WHERE id = ?", [signed(read.id)])?;
    }
    let is_released = batch.release && unread.is_empty();
    if is_released && last_seq == 0 && new.is_empty() {
        execute(connection, "DELETE FROM threads WHERE thread = ?", [number])?;
    } else {
        let lease_end = if is_released { 0 } else { now() + micros(lease) };
        let sql = "UPDATE threads SET lease_end = ? WHERE thread = ?";
        execute(connection, sql, [lease_end, number])?;
    }
    Ok(Ok(unread))
}

fn delete(connection: &Connection, names: &Names) -> SqlResult<bool> {
    let Some(Thread { number, .. }) = find(connection, names)? else { return Ok(false) };
    records::change(connection, number, names, Some(0..u64::MAX).as_slice(), &[], &[])?;
    execute(connection, "DELETE FROM signals WHERE thread = ?", [number])?;
    execute(connection, "DELETE FROM threads WHERE thread = ?", [number])
}

fn signals(connection: &Connection, number: i64) -> SqlResult<Vec<Signal>> {
    let sql = "SELECT id, body FROM signals WHERE thread = ? ORDER BY id";
    rows(connection, sql, [number], |row| Ok(Signal { id: unsigned(row, 0)?, body: row.get(1)? }))
}

fn list(connection: &Connection, listing: &Listing) -> SqlResult<Vec<Listed>> {
    match listing {
        Listing::One(key) => {
            let sql = threads_where!(
                "last_seq > 0 AND thread = (SELECT thread FROM threads
                                      WHERE tenant = ? AND user = ? AND root = ? AND name = ?)"
            );
            let [tenant, user] = user_names(&key.identity);
            let [root, name] = [&key.root, &key.thread].map(|name| part(Some(name)));
            rows(connection, sql, (now(), tenant, user, root, name), listed)
        }
        Listing::OfUser { identity, root, before, limit } => {
            let sql = threads_where!("last_seq > 0 AND tenant = ? AND user = ? AND root = ?
                                      AND (updated, name) < (?, ?) ORDER BY updated DESC, name DESC LIMIT ?");
            let ([tenant, user], (at, name)) = (user_names(identity), cursor(before.as_ref()));
            let page = params![now(), tenant, user, part(Some(root)), at, name, limit];
            rows(connection, sql, page, listed)
        }
        Listing::Abandoned { before, limit } => {
            let sql = threads_where!(
                "progress = 'working' AND lease_end <= ?1 AND updated < ?
                                      ORDER BY updated DESC LIMIT ?"
            );
            let before = before.map_or(i64::MAX, Timestamp::as_microsecond);
            rows(connection, sql, (now(), before, limit), listed)
        }
    }
}

fn listed(row: &rusqlite::Row<'_>) -> SqlResult<Listed> {
    Ok(Listed {
        names: names_in(row)?,
        agent: row.get(4)?,
        updated: row.get(5)?,
        progress: row.get(6)?,
        is_held: row.get(7)?,
        last_seq: unsigned(row, 8)?,
        metadata: row.get(9)?,
    })
}

/// The first four columns.
pub(super) fn names_in(row: &rusqlite::Row<'_>) -> SqlResult<Names> {
    Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?])
}
