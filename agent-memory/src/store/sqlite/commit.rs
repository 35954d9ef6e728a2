//! Writes entries, and the pages of their index with them.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use rusqlite::{Connection, Result as SqlResult, params, params_from_iter};

use super::writer::Outcome;
use super::{SqliteStore, execute, find, row, unsigned};
use crate::store::sql::signed;
use crate::store::{Head, IndexChange, Namespace, Page, Pages};
use crate::{Entry, Error};

/// A long read empties SQLite's cache after this many pages. The caller keeps what it needs of them,
/// and growing that cache took a tenth of a large index's first search.
const PAGES_BETWEEN_SHRINKS: usize = 64;

#[async_trait]
impl Pages for SqliteStore {
    async fn read_pages(
        &self,
        namespace: &Namespace,
        keys: Vec<RangeInclusive<u64>>,
    ) -> Result<Vec<Page>, Error> {
        let look = move |connection: &Connection, number| {
            let sql = "SELECT key, data FROM pages WHERE namespace = ? AND key BETWEEN ? AND ? ORDER BY key";
            let (mut statement, mut pages) = (connection.prepare_cached(sql)?, Vec::new());
            for keys in keys {
                let mut rows =
                    statement.query([number, signed(*keys.start()), signed(*keys.end())])?;
                while let Some(row) = rows.next()? {
                    pages.push(Page::new(unsigned(row, 0)?, row.get(1)?));
                    if pages.len() % PAGES_BETWEEN_SHRINKS == 0 {
                        connection.execute_batch("PRAGMA shrink_memory")?;
                    }
                }
            }
            Ok(pages)
        };
        Ok(self.read_namespace(namespace, look).await?.0)
    }

    async fn commit_indexed(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: IndexChange,
    ) -> Result<Vec<u64>, Error> {
        self.write(namespace, remove, insert, Some(change)).await
    }
}

impl SqliteStore {
    pub(super) async fn write(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: Option<IndexChange>,
    ) -> Result<Vec<u64>, Error> {
        let (namespace, remove, insert) = (namespace.clone(), remove.to_vec(), insert.to_vec());
        let commit = move |connection: &Connection| {
            commit(connection, &namespace, &remove, &insert, change.as_ref())
        };
        self.writer.write(commit).await
    }
}

/// Gives the new versions.
pub(super) fn commit(
    connection: &Connection,
    namespace: &Namespace,
    remove: &[u64],
    insert: &[Entry],
    change: Option<&IndexChange>,
) -> Outcome<Vec<u64>, Error> {
    let (number, head) = match find(connection, namespace)? {
        Some(found) => found,
        None => {
            let sql =
                "INSERT INTO partitions (tenant, user, kind, root, thread) VALUES (?, ?, ?, ?, ?)";
            execute(connection, sql, params_from_iter(namespace.parts()))?;
            (connection.last_insert_rowid(), Head::default())
        }
    };
    let revision = match change {
        Some(change)
            if change.base != head.revision || !has_all(connection, number, &change.added)? =>
        {
            return Ok(Err(Error::Conflict));
        }
        Some(change) => write_pages(connection, number, &change.pages).map(|()| change.revision)?,
        None if remove.is_empty() => head.revision,
        None => 0,
    };
    for version in remove {
        let sql = "DELETE FROM entries WHERE namespace = ? AND version = ?";
        if !execute(connection, sql, [number, signed(*version)])? {
            return Ok(Err(Error::Conflict));
        }
    }
    let mut versions = Vec::with_capacity(insert.len());
    for Entry { id, text, at, utc_offset, speaker, thread, agent, user, .. } in insert {
        let sql = "INSERT OR IGNORE INTO entries (namespace, id, text, at, utc_offset, speaker, thread, agent, user)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let at = at.as_microsecond();
        let row = params![number, id, text, at, utc_offset, speaker, thread, agent, user];
        if !execute(connection, sql, row)? {
            return Ok(Err(Error::Conflict));
        }
        versions.push(connection.last_insert_rowid().cast_unsigned());
    }

    let latest = signed(*versions.last().unwrap_or(&head.latest));
    let count = signed(head.count) + insert.len() as i64 - remove.len() as i64;
    if count == 0 || (revision == 0 && head.revision != 0) {
        execute(connection, "DELETE FROM pages WHERE namespace = ?", [number])?;
    }
    if count == 0 {
        execute(connection, "DELETE FROM partitions WHERE namespace = ?", [number])?;
    } else {
        let sql = "UPDATE partitions SET count = ?, latest = ?, revision = ? WHERE namespace = ?";
        execute(connection, sql, [count, latest, signed(revision), number])?;
    }
    Ok(Ok(versions))
}

fn has_all(connection: &Connection, number: i64, versions: &[u64]) -> SqlResult<bool> {
    let (Some(first), Some(last)) = (versions.first(), versions.last()) else { return Ok(true) };
    let sql = "SELECT count(*) FROM entries WHERE namespace = ? AND version BETWEEN ? AND ?";
    let count =
        row(connection, sql, [number, signed(*first), signed(*last)], |row| unsigned(row, 0))?;
    Ok(count == Some(versions.len() as u64))
}

fn write_pages(connection: &Connection, number: i64, pages: &[Page]) -> SqlResult<()> {
    for Page { key, data } in pages {
        if data.is_empty() {
            let sql = "DELETE FROM pages WHERE namespace = ? AND key = ?";
            execute(connection, sql, [number, signed(*key)])?;
        } else {
            let sql = "INSERT INTO pages (namespace, key, data) VALUES (?, ?, ?)
                       ON CONFLICT (namespace, key) DO UPDATE SET data = excluded.data";
            execute(connection, sql, (number, signed(*key), data))?;
        }
    }
    Ok(())
}
