//! The embedded store.

mod commit;
mod format;
mod pool;
mod records;
mod scrub;
mod tasks;
mod threads;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Result as SqlResult, Row, params_from_iter};

use self::pool::Pool;
use self::scrub::Scrubber;
use self::threads::Threads;
use self::writer::Writer;
use super::sql::{names, signed, vector_bytes, vector_values};
use super::{
    Conversations, EntryRef, Filter, Head, Held, Namespace, Origin, Pages, Store, StoredVector,
    Visitor,
};
use crate::{Entry, Error};

macro_rules! entries_where {
    ($condition:literal) => {
        concat!("SELECT id, version, text, at, speaker, thread, agent, user, utc_offset FROM entries WHERE namespace = ? AND ", $condition)
    };
}

/// One SQLite file, which several processes on one machine can use at once. Clones share their
/// connections.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    pool: Arc<Pool>,
    writer: Arc<Writer>,
    scrubber: Arc<Scrubber>,
    threads: Threads,
    rewrite_patience: Duration,
}

impl SqliteStore {
    /// Creates the store without I/O. The file and its folders are made on first use, and only
    /// their owner can open them.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let pool = Arc::new(Pool::new(path.into()));
        let writer = Arc::new(Writer::new(Arc::clone(&pool)));
        Self {
            scrubber: Arc::new(Scrubber::new(Arc::clone(&pool), Arc::clone(&writer))),
            threads: Threads { pool: Arc::clone(&pool), writer: Arc::clone(&writer) },
            pool,
            writer,
            rewrite_patience: Duration::from_secs(3),
        }
    }

    /// How long a rewrite of the file may keep others from writing before it gives way, with
    /// [`Error::CopiesRemain`]: 3 seconds by default. An erasure needs one only on a
    /// SQLite before 3.55, or in a file that could not be rewritten when it was upgraded.
    #[must_use]
    pub fn with_rewrite_patience(self, rewrite_patience: Duration) -> Self {
        Self { rewrite_patience, ..self }
    }

    /// Reads one snapshot of a namespace, given its row number, and gives its state as well.
    async fn read_namespace<T: Default + Send + 'static>(
        &self,
        namespace: &Namespace,
        look: impl FnOnce(&Connection, i64) -> SqlResult<T> + Send + 'static,
    ) -> Result<(T, Head), Error> {
        let namespace = namespace.clone();
        let work = move |connection: &Connection| match find(connection, &namespace)? {
            Some((number, head)) => Ok((look(connection, number)?, head)),
            None => Ok(Default::default()),
        };
        self.pool.snapshot(work).await
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn conversations(&self) -> Option<&dyn Conversations> {
        Some(&self.threads)
    }

    fn pages(&self) -> Option<&dyn Pages> {
        Some(self)
    }

    async fn head(&self, namespace: &Namespace) -> Result<Head, Error> {
        let namespace = namespace.clone();
        let found = self.pool.read(move |connection| find(connection, &namespace)).await?;
        Ok(found.unwrap_or_default().1)
    }

    async fn read(&self, namespace: &Namespace, filter: Filter) -> Result<Vec<Entry>, Error> {
        Ok(self.read_with_head(namespace, filter).await?.0)
    }

    async fn read_with_head(
        &self,
        namespace: &Namespace,
        filter: Filter,
    ) -> Result<(Vec<Entry>, Head), Error> {
        self.read_namespace(namespace, move |connection, number| match filter {
            Filter::After { version, limit } => {
                let sql = entries_where!("version > ? ORDER BY version LIMIT ?");
                rows(connection, sql, (number, signed(version), limit), entry)
            }
            Filter::Versions(versions) => {
                let keys = versions.into_iter().map(|version| (number, signed(version)));
                entries(connection, entries_where!("version = ?"), keys)
            }
            Filter::Ids(ids) => entries(
                connection,
                entries_where!("id = ?"),
                ids.into_iter().map(|id| (number, id)),
            ),
        })
        .await
    }

    async fn feed(
        &self,
        namespace: &Namespace,
        after: u64,
        mut visitor: Visitor,
    ) -> Result<(), Error> {
        self.read_namespace(namespace, move |connection, number| {
            let mut statement =
                connection.prepare_cached(entries_where!("version > ? ORDER BY version"))?;
            let mut rows = statement.query([number, signed(after)])?;
            while let Some(row) = rows.next()? {
                visitor(entry_ref(row)?);
            }
            Ok(())
        })
        .await
        .map(drop)
    }

    async fn versions(&self, namespace: &Namespace) -> Result<Vec<u64>, Error> {
        let sql = "SELECT version FROM entries WHERE namespace = ? ORDER BY version";
        self.read_namespace(namespace, |connection, number| {
            rows(connection, sql, [number], |row| unsigned(row, 0))
        })
        .await
        .map(|(seen, _)| seen)
    }

    async fn versions_from(
        &self,
        namespace: &Namespace,
        origin: &Origin,
    ) -> Result<Vec<u64>, Error> {
        let Origin { user, agent, thread, since } = origin.clone();
        let sql = format!(
            "SELECT version FROM entries WHERE namespace = ?1 AND {} AND {} AND {} AND at >= ?5",
            if user.is_some() { "user IS ?2" } else { "true" },
            if agent.is_some() { "agent = ?3" } else { "true" },
            if thread.is_some() { "thread = ?4" } else { "true" },
        );
        let look = move |connection: &Connection, number| {
            let origin = (number, user, agent, thread, since.as_microsecond());
            rows(connection, &sql, origin, |row| unsigned(row, 0))
        };
        let (mut versions, _) = self.read_namespace(namespace, look).await?;
        versions.sort_unstable();
        Ok(versions)
    }

    async fn commit(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error> {
        self.write(namespace, remove, insert, None).await
    }

    async fn insert_if_held(
        &self,
        namespace: &Namespace,
        insert: &[Entry],
        held: &Held,
    ) -> Result<Option<Vec<u64>>, Error> {
        let (names, lease) = (names(&held.key)?, held.lease.clone());
        let (namespace, insert) = (namespace.clone(), insert.to_vec());
        let change = move |connection: &Connection| {
            if threads::claimed_by(connection, &names, &lease)?.is_err() {
                return Ok(Ok(None));
            }
            Ok(commit::commit(connection, &namespace, &[], &insert, None)?.map(Some))
        };
        self.writer.write(change).await
    }

    async fn set_vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        vectors: Vec<(u64, Vec<f32>)>,
    ) -> Result<(), Error> {
        let (namespace, model) = (namespace.clone(), model.to_owned());
        let change = move |connection: &Connection| {
            if let Some((number, _)) = find(connection, &namespace)? {
                replace_vectors(connection, number, &model, &vectors)?;
            }
            Ok(Ok(()))
        };
        self.writer.write(change).await
    }

    async fn vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        after: u64,
        limit: u32,
    ) -> Result<Vec<StoredVector>, Error> {
        let model = model.to_owned();
        self.read_namespace(namespace, move |connection, number| {
            let sql = "SELECT sequence, version, data FROM vectors
                       WHERE namespace = ? AND model = ? AND sequence > ? ORDER BY sequence LIMIT ?";
            rows(connection, sql, (number, model, signed(after), limit), |row| {
                let values = vector_values(&row.get::<_, Vec<u8>>(2)?);
                Ok(StoredVector::new(unsigned(row, 0)?, unsigned(row, 1)?, values))
            })
        })
        .await.map(|(seen, _)| seen)
    }

    async fn namespaces(&self, tenant: &str, user: Option<&str>) -> Result<Vec<Namespace>, Error> {
        let sql = match user {
            Some(_) => {
                "SELECT tenant, user, kind, root, thread FROM partitions WHERE tenant = ? AND user = ?"
            }
            None => "SELECT tenant, user, kind, root, thread FROM partitions WHERE tenant = ?",
        };
        let parts: Vec<String> = [tenant].into_iter().chain(user).map(str::to_owned).collect();
        let namespace = |row: &Row<'_>| {
            <(_, _, _, _, _)>::try_from(row).map(|parts| Namespace::from_parts(parts.into()))
        };
        self.pool
            .read(move |connection| rows(connection, sql, params_from_iter(parts), namespace))
            .await
    }

    async fn scrub(&self) -> Result<(), Error> {
        self.scrubber.scrub(self.rewrite_patience).await
    }
}

fn replace_vectors(
    connection: &Connection,
    number: i64,
    model: &str,
    vectors: &[(u64, Vec<f32>)],
) -> SqlResult<()> {
    for (version, values) in vectors {
        let sql = "REPLACE INTO vectors (namespace, version, model, data)
                   SELECT namespace, version, ?, ? FROM entries WHERE namespace = ? AND version = ?";
        let row = (model, vector_bytes(values), number, signed(*version));
        if execute(connection, sql, row)? {
            let sql =
                "UPDATE partitions SET latest_vector = last_insert_rowid() WHERE namespace = ?";
            execute(connection, sql, [number])?;
        }
    }
    Ok(())
}

fn find(connection: &Connection, namespace: &Namespace) -> SqlResult<Option<(i64, Head)>> {
    let sql = "SELECT namespace, count, latest, latest_vector, revision FROM partitions
               WHERE tenant = ? AND user = ? AND kind = ? AND root = ? AND thread = ?";
    let found = |row: &Row<'_>| {
        let head = Head::new(unsigned(row, 1)?, unsigned(row, 2)?, unsigned(row, 3)?);
        Ok((row.get(0)?, Head { revision: unsigned(row, 4)?, ..head }))
    };
    row(connection, sql, params_from_iter(namespace.parts()), found)
}

/// Whether the statement changed a row.
fn execute(connection: &Connection, sql: &str, parameters: impl Params) -> SqlResult<bool> {
    Ok(connection.prepare_cached(sql)?.execute(parameters)? > 0)
}

fn row<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnOnce(&Row<'_>) -> SqlResult<T>,
) -> SqlResult<Option<T>> {
    connection.prepare_cached(sql)?.query_row(parameters, read).optional()
}

fn rows<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row<'_>) -> SqlResult<T>,
) -> SqlResult<Vec<T>> {
    connection.prepare_cached(sql)?.query_map(parameters, read)?.collect()
}

fn entries(
    connection: &Connection,
    sql: &str,
    keys: impl Iterator<Item = impl Params>,
) -> SqlResult<Vec<Entry>> {
    let mut statement = connection.prepare_cached(sql)?;
    let found = keys.filter_map(|key| statement.query_row(key, entry).optional().transpose());
    let mut found = found.collect::<SqlResult<Vec<_>>>()?;
    found.sort_unstable_by_key(|entry| entry.version);
    found.dedup_by_key(|entry| entry.version);
    Ok(found)
}

fn entry(row: &Row<'_>) -> SqlResult<Entry> {
    let EntryRef { id, version, text, at, utc_offset, speaker, thread, agent, user } =
        entry_ref(row)?;
    let [speaker, thread, agent, user] =
        [speaker, thread, agent, user].map(|name| name.map(str::to_owned));
    Ok(Entry {
        id: id.to_owned(),
        version,
        text: text.to_owned(),
        at,
        utc_offset,
        speaker,
        thread,
        agent,
        user,
    })
}

fn entry_ref<'a>(row: &'a Row<'_>) -> SqlResult<EntryRef<'a>> {
    let string = |column: usize| SqlResult::<_>::Ok(row.get_ref(column)?.as_str_or_null()?);
    let at = row.get(3)?;
    Ok(EntryRef {
        id: string(0)?.unwrap_or_default(),
        version: unsigned(row, 1)?,
        text: string(2)?.unwrap_or_default(),
        at: Timestamp::from_microsecond(at)
            .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(3, at))?,
        utc_offset: row.get(8)?,
        speaker: string(4)?,
        thread: string(5)?,
        agent: string(6)?,
        user: string(7)?,
    })
}

fn unsigned(row: &Row<'_>, column: usize) -> SqlResult<u64> {
    row.get(column).map(i64::cast_unsigned)
}
