//! The store for many application servers on one database.

mod builder;
mod pool;

use std::sync::Arc;

use async_trait::async_trait;
use deadpool_postgres::{GenericClient, Object, Transaction};
use jiff::Timestamp;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

pub use self::builder::PostgresBuilder;
use self::pool::{Pool, SqlResult, begin};
use super::sql::{signed, vector_bytes, vector_values};
use super::{Filter, Head, Namespace, Store, StoredVector};
use crate::{Entry, Error};

type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Puts the namespace whose parts are `$1` to `$5` between two pieces of a statement.
macro_rules! in_namespace {
    ($before:expr, $after:literal) => {
        concat!(
            $before,
            r#" WHERE namespace = (SELECT namespace FROM agent_memory_namespaces
                WHERE (tenant, "user", kind, root, thread) = ($1, $2, $3, $4, $5)) "#,
            $after
        )
    };
}

macro_rules! entries_where {
    ($condition:literal) => {
        in_namespace!(r#"SELECT id, version, text, at, speaker, thread, agent, "user" FROM agent_memory_entries"#, $condition)
    };
}

/// A PostgreSQL database. It connects, and makes its tables, on first use. Clones share a pool.
#[derive(Clone, Debug)]
pub struct PostgresStore(Arc<Pool>);

impl PostgresStore {
    /// Starts from a URL such as `postgres://user:password@host/database`.
    pub fn builder(url: &str) -> PostgresBuilder {
        PostgresBuilder::new(url)
    }

    /// Runs a query whose first five parameters are the namespace.
    async fn look(
        &self,
        namespace: &Namespace,
        sql: &str,
        more: Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        self.0.run(async |connection| query_in(connection, namespace, sql, more).await).await
    }

    /// Changes a namespace, given its row number, and commits unless the change gives `None`.
    ///
    /// The namespace's row is locked before any version is drawn, so versions commit in order.
    async fn change<T>(
        &self,
        namespace: &Namespace,
        change: impl AsyncFnOnce(&Transaction<'_>, i64) -> SqlResult<Option<T>>,
    ) -> Result<Option<T>, Error> {
        let lock = r#"INSERT INTO agent_memory_namespaces AS n (tenant, "user", kind, root, thread) VALUES ($1, $2, $3, $4, $5)
                      ON CONFLICT (tenant, "user", kind, root, thread) DO UPDATE SET count = n.count
                      RETURNING namespace, set_config('idle_in_transaction_session_timeout', $6, true)"#;
        // A writer that freezes, or whose machine goes away, must not keep the row for ever.
        let patience = self.0.timeout.as_millis().clamp(1, i32::MAX as u128).to_string();
        let work = async |connection: &mut Object| {
            let transaction = begin(connection).await?;
            let number = integers(&query_in(&transaction, namespace, lock, &[&patience]).await?)?
                .pop()
                .unwrap_or_default();
            let Some(result) = change(&transaction, number).await? else {
                return transaction.rollback().await.map(|()| None);
            };
            query(
                &transaction,
                "DELETE FROM agent_memory_namespaces WHERE namespace = $1 AND count = 0",
                &[&number],
            )
            .await?;
            transaction.commit().await.map(|()| Some(result))
        };
        self.0.run(work).await
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn head(&self, namespace: &Namespace) -> Result<Head, Error> {
        let sql =
            in_namespace!("SELECT count, latest, latest_vector FROM agent_memory_namespaces", "");
        let head =
            |row: &Row| Ok(Head::new(unsigned(row, 0)?, unsigned(row, 1)?, unsigned(row, 2)?));
        self.look(namespace, sql, &[]).await?.first().map_or(Ok(Head::default()), head)
    }

    async fn read(&self, namespace: &Namespace, filter: Filter) -> Result<Vec<Entry>, Error> {
        let rows = match filter {
            Filter::After { version, limit } => {
                let sql = entries_where!("AND version > $6 ORDER BY version LIMIT $7");
                self.look(namespace, sql, &[&signed(version), &i64::from(limit)]).await
            }
            Filter::Versions(versions) => {
                let sql = entries_where!("AND version = ANY ($6) ORDER BY version");
                self.look(namespace, sql, &[&column(&versions, |version| signed(*version))]).await
            }
            Filter::Ids(ids) => {
                let sql = entries_where!("AND id = ANY ($6) ORDER BY version");
                self.look(namespace, sql, &[&column(&ids, String::as_bytes)]).await
            }
        };
        rows?.iter().map(entry).collect()
    }

    async fn versions(&self, namespace: &Namespace) -> Result<Vec<u64>, Error> {
        let sql = in_namespace!("SELECT version FROM agent_memory_entries", "ORDER BY version");
        self.look(namespace, sql, &[]).await?.iter().map(|row| unsigned(row, 0)).collect()
    }

    async fn commit(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error> {
        let versions = self.change(namespace, async |transaction, number| {
            apply(transaction, number, remove, insert).await
        });
        versions.await?.ok_or(Error::Conflict)
    }

    async fn set_vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        vectors: Vec<(u64, Vec<f32>)>,
    ) -> Result<(), Error> {
        let sql = "WITH written AS (
                       INSERT INTO agent_memory_vectors (namespace, version, model, data)
                       SELECT namespace, version, $2, data FROM unnest($3::bigint[], $4::bytea[]) AS new (version, data)
                       JOIN agent_memory_entries USING (version) WHERE namespace = $1
                       ON CONFLICT (namespace, version) DO UPDATE SET sequence = DEFAULT, model = $2, data = excluded.data
                       RETURNING sequence)
                   UPDATE agent_memory_namespaces SET latest_vector = greatest(latest_vector, (SELECT max(sequence) FROM written))
                   WHERE namespace = $1";
        let versions = column(&vectors, |(version, _)| signed(*version));
        let data = column(&vectors, |(_, values)| vector_bytes(values));
        self.change(namespace, async |transaction, number| {
            query(transaction, sql, &[&number, &model.as_bytes(), &versions, &data]).await.map(Some)
        })
        .await
        .map(drop)
    }

    async fn vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        after: u64,
        limit: u32,
    ) -> Result<Vec<StoredVector>, Error> {
        let sql = in_namespace!(
            "SELECT sequence, version, data FROM agent_memory_vectors",
            "AND model = $6 AND sequence > $7 ORDER BY sequence LIMIT $8"
        );
        let rows = self
            .look(namespace, sql, &[&model.as_bytes(), &signed(after), &i64::from(limit)])
            .await?;
        let vector = |row: &Row| {
            let values = vector_values(row.try_get(2).map_err(Error::store)?);
            Ok(StoredVector::new(unsigned(row, 0)?, unsigned(row, 1)?, values))
        };
        rows.iter().map(vector).collect()
    }

    async fn namespaces(&self, tenant: &str, user: Option<&str>) -> Result<Vec<Namespace>, Error> {
        let sql = r#"SELECT tenant, "user", kind, root, thread FROM agent_memory_namespaces
                     WHERE tenant = $1 AND ($2::bytea IS NULL OR "user" = $2)"#;
        // Not cached, so that it is planned for the condition that applies.
        let rows = self
            .0
            .run(async |connection| {
                connection.query(sql, &[&tenant.as_bytes(), &user.map(str::as_bytes)]).await
            })
            .await?;
        let namespace = |row: &Row| {
            let part = |column| string(row, column).map(Option::unwrap_or_default);
            Ok(Namespace::from_parts([part(0)?, part(1)?, part(2)?, part(3)?, part(4)?]))
        };
        rows.iter().map(namespace).collect()
    }
}

/// The new versions, or `None` on a conflict.
async fn apply(
    transaction: &Transaction<'_>,
    number: i64,
    remove: &[u64],
    insert: &[Entry],
) -> SqlResult<Option<Vec<u64>>> {
    if !remove.is_empty() {
        let sql = "DELETE FROM agent_memory_entries WHERE namespace = $1 AND version = ANY ($2) RETURNING version";
        let removed =
            query(transaction, sql, &[&number, &column(remove, |version| signed(*version))])
                .await?;
        if removed.len() < remove.len() {
            return Ok(None);
        }
    }
    let sql = r#"INSERT INTO agent_memory_entries (namespace, id, text, at, speaker, thread, agent, "user")
                 SELECT $1, id, text, at, speaker, thread, agent, "user"
                 FROM unnest($2::bytea[], $3::bytea[], $4::bigint[], $5::bytea[], $6::bytea[], $7::bytea[], $8::bytea[])
                 WITH ORDINALITY AS new (id, text, at, speaker, thread, agent, "user", place) ORDER BY place
                 ON CONFLICT DO NOTHING RETURNING version"#;
    let optional = |field: fn(&Entry) -> &Option<String>| {
        column(insert, |entry| field(entry).as_deref().map(str::as_bytes))
    };
    let columns: Parameters<'_> = &[
        &number,
        &column(insert, |entry| entry.id.as_bytes()),
        &column(insert, |entry| entry.text.as_bytes()),
        &column(insert, |entry| entry.at.as_microsecond()),
        &optional(|entry| &entry.speaker),
        &optional(|entry| &entry.thread),
        &optional(|entry| &entry.agent),
        &optional(|entry| &entry.user),
    ];
    let mut versions = integers(&query(transaction, sql, columns).await?)?;
    if versions.len() < insert.len() {
        return Ok(None);
    }
    versions.sort_unstable();
    let sql = "UPDATE agent_memory_namespaces SET count = count + $2, latest = greatest(latest, $3) WHERE namespace = $1";
    let growth = insert.len() as i64 - remove.len() as i64;
    query(transaction, sql, &[&number, &growth, &versions.last()]).await?;
    Ok(Some(column(&versions, |version| version.cast_unsigned())))
}

async fn query(
    client: &impl GenericClient,
    sql: &str,
    parameters: Parameters<'_>,
) -> SqlResult<Vec<Row>> {
    client.query(&client.prepare_cached(sql).await?, parameters).await
}

async fn query_in(
    client: &impl GenericClient,
    namespace: &Namespace,
    sql: &str,
    more: Parameters<'_>,
) -> SqlResult<Vec<Row>> {
    let [tenant, user, kind, root, thread] = namespace.parts().each_ref().map(String::as_bytes);
    let parts: Parameters<'_> = &[&tenant, &user, &kind, &root, &thread];
    query(client, sql, &[parts, more].concat()).await
}

fn column<'a, T, U>(items: &'a [T], field: impl Fn(&'a T) -> U) -> Vec<U> {
    items.iter().map(field).collect()
}

fn integers(rows: &[Row]) -> SqlResult<Vec<i64>> {
    rows.iter().map(|row| row.try_get(0)).collect()
}

fn entry(row: &Row) -> Result<Entry, Error> {
    Ok(Entry {
        id: string(row, 0)?.unwrap_or_default(),
        version: unsigned(row, 1)?,
        text: string(row, 2)?.unwrap_or_default(),
        at: Timestamp::from_microsecond(row.try_get(3).map_err(Error::store)?)
            .map_err(Error::store)?,
        utc_offset: 0,
        speaker: string(row, 4)?,
        thread: string(row, 5)?,
        agent: string(row, 6)?,
        user: string(row, 7)?,
    })
}

fn string(row: &Row, column: usize) -> Result<Option<String>, Error> {
    let bytes: Option<Vec<u8>> = row.try_get(column).map_err(Error::store)?;
    bytes.map(String::from_utf8).transpose().map_err(Error::store)
}

fn unsigned(row: &Row, column: usize) -> Result<u64, Error> {
    row.try_get(column).map(i64::cast_unsigned).map_err(Error::store)
}
