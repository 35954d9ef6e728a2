//! The store for many application servers on one database. Its queries are the functions in `sql/`.

mod builder;
mod call;
mod format;
mod pool;
mod tasks;
mod threads;
mod tls;
mod verifier;

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio_postgres::Row;

pub use self::builder::PostgresBuilder;
use self::call::{Arguments, bytes, column, get, only, optional_string, string, unsigned};
use self::pool::Pool;
use self::threads::Threads;
use super::sql::{names, signed, vector_bytes, vector_values};
use super::{
    Conversations, Filter, Head, Held, IndexChange, Namespace, Origin, Page, Pages, Store,
    StoredVector,
};
use crate::{Entry, Error};

/// A PostgreSQL database. It connects, and makes its tables, on first use. Clones share a pool.
#[derive(Clone, Debug)]
pub struct PostgresStore {
    pool: Arc<Pool>,
    threads: Threads,
}

impl PostgresStore {
    /// Starts from a URL such as `postgres://user:password@host/database`.
    pub fn builder(url: &str) -> PostgresBuilder {
        PostgresBuilder::new(url)
    }

    fn new(pool: Pool) -> Self {
        let pool = Arc::new(pool);
        Self { threads: Threads(Arc::clone(&pool)), pool }
    }

    /// Calls a function whose first argument is the namespace.
    async fn call(
        &self,
        function: &str,
        namespace: &Namespace,
        more: Arguments<'_>,
    ) -> Result<Vec<Row>, Error> {
        let parts: Arguments<'_> = &[&bytes(namespace.parts())];
        Ok(self.pool.call(function, &[parts, more].concat()).await?)
    }

    async fn write(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: Option<IndexChange>,
        held: Option<&Held>,
    ) -> Result<Vec<u64>, Error> {
        let thread = held.map(|held| names(&held.key)).transpose()?.unwrap_or_default();
        let optional = |field: fn(&Entry) -> &Option<String>| {
            column(insert, |entry| field(entry).as_deref().map(str::as_bytes))
        };
        let base = change.as_ref().map(|change| signed(change.base));
        let IndexChange { revision, added, pages, .. } = change.unwrap_or_default();
        let arguments: Arguments<'_> = &[
            &bytes(&thread),
            &held.map(|held| held.lease.holder.as_bytes()),
            &column(remove, |version| signed(*version)),
            &column(insert, |entry| entry.id.as_bytes()),
            &column(insert, |entry| entry.text.as_bytes()),
            &column(insert, |entry| entry.at.as_microsecond()),
            &column(insert, |entry| i64::from(entry.utc_offset)),
            &optional(|entry| &entry.speaker),
            &optional(|entry| &entry.thread),
            &optional(|entry| &entry.agent),
            &optional(|entry| &entry.user),
            &base,
            &signed(revision),
            &column(&added, |version| signed(*version)),
            &column(&pages, |page| signed(page.key)),
            &column(&pages, |page| &page.data[..]),
        ];
        versions(&self.call("commit", namespace, arguments).await?)
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn conversations(&self) -> Option<&dyn Conversations> {
        Some(&self.threads)
    }

    fn pages(&self) -> Option<&dyn Pages> {
        Some(self)
    }

    async fn head(&self, namespace: &Namespace) -> Result<Head, Error> {
        let rows = self.call("head", namespace, &[]).await?;
        let Some(row) = rows.first() else { return Ok(Head::default()) };
        let number = |column| unsigned(row, column);
        let head = Head::new(number("count")?, number("latest")?, number("latest_vector")?);
        Ok(Head { revision: number("revision")?, ..head })
    }

    async fn read(&self, namespace: &Namespace, filter: Filter) -> Result<Vec<Entry>, Error> {
        let rows = match filter {
            Filter::After { version, limit } => {
                self.call("entries_after", namespace, &[&signed(version), &i64::from(limit)]).await
            }
            Filter::Versions(versions) => {
                let versions = column(&versions, |version| signed(*version));
                self.call("entries_with_versions", namespace, &[&versions]).await
            }
            Filter::Ids(ids) => self.call("entries_with_ids", namespace, &[&bytes(&ids)]).await,
        };
        let mut entries = rows?.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(|entry| entry.version);
        entries.dedup_by_key(|entry| entry.version);
        Ok(entries)
    }

    async fn versions(&self, namespace: &Namespace) -> Result<Vec<u64>, Error> {
        versions(&self.call("versions", namespace, &[]).await?)
    }

    async fn versions_from(
        &self,
        namespace: &Namespace,
        origin: &Origin,
    ) -> Result<Vec<u64>, Error> {
        let user = origin.user.clone().flatten();
        let [user, agent, thread] =
            [&user, &origin.agent, &origin.thread].map(|name| name.as_deref().map(str::as_bytes));
        let origin: Arguments<'_> =
            &[&origin.user.is_none(), &user, &agent, &thread, &origin.since.as_microsecond()];
        let mut found = versions(&self.call("versions_from", namespace, origin).await?)?;
        found.sort_unstable();
        Ok(found)
    }

    async fn commit(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error> {
        self.write(namespace, remove, insert, None, None).await
    }

    async fn insert_if_held(
        &self,
        namespace: &Namespace,
        insert: &[Entry],
        held: &Held,
    ) -> Result<Option<Vec<u64>>, Error> {
        let versions = self.write(namespace, &[], insert, None, Some(held)).await?;
        Ok((versions.len() == insert.len()).then_some(versions))
    }

    async fn set_vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        vectors: Vec<(u64, Vec<f32>)>,
    ) -> Result<(), Error> {
        let versions = column(&vectors, |(version, _)| signed(*version));
        let data = column(&vectors, |(_, values)| vector_bytes(values));
        let data = column(&data, Vec::as_slice);
        self.call("set_vectors", namespace, &[&model.as_bytes(), &versions, &data]).await.map(drop)
    }

    async fn vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        after: u64,
        limit: u32,
    ) -> Result<Vec<StoredVector>, Error> {
        let page: Arguments<'_> = &[&model.as_bytes(), &signed(after), &i64::from(limit)];
        let vector = |row: &Row| {
            let values = vector_values(get(row, "data")?);
            Ok(StoredVector::new(unsigned(row, "sequence")?, unsigned(row, "version")?, values))
        };
        self.call("vectors_after", namespace, page).await?.iter().map(vector).collect()
    }

    async fn namespaces(&self, tenant: &str, user: Option<&str>) -> Result<Vec<Namespace>, Error> {
        let owner: Arguments<'_> = &[&tenant.as_bytes(), &user.map(str::as_bytes)];
        let namespace = |row: &Row| {
            let part = |column| string(row, column);
            let parts =
                [part("tenant")?, part("user")?, part("kind")?, part("root")?, part("thread")?];
            Ok(Namespace::from_parts(parts))
        };
        self.pool.call("namespaces_of", owner).await?.iter().map(namespace).collect()
    }
}

#[async_trait]
impl Pages for PostgresStore {
    async fn read_pages(
        &self,
        namespace: &Namespace,
        keys: Vec<RangeInclusive<u64>>,
    ) -> Result<Vec<Page>, Error> {
        let firsts = column(&keys, |keys| signed(*keys.start()));
        let lasts = column(&keys, |keys| signed(*keys.end()));
        let page = |row: &Row| Ok(Page::new(unsigned(row, "key")?, get(row, "data")?));
        self.call("pages_between", namespace, &[&firsts, &lasts]).await?.iter().map(page).collect()
    }

    async fn commit_indexed(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: IndexChange,
    ) -> Result<Vec<u64>, Error> {
        self.write(namespace, remove, insert, Some(change), None).await
    }
}

fn versions(rows: &[Row]) -> Result<Vec<u64>, Error> {
    rows.iter().map(|row| only(row).map(i64::cast_unsigned)).collect()
}

fn entry(row: &Row) -> Result<Entry, Error> {
    Ok(Entry {
        id: string(row, "id")?,
        version: unsigned(row, "version")?,
        text: string(row, "text")?,
        at: Timestamp::from_microsecond(get(row, "at")?).map_err(Error::store)?,
        utc_offset: get(row, "utc_offset")?,
        speaker: optional_string(row, "speaker")?,
        thread: optional_string(row, "thread")?,
        agent: optional_string(row, "agent")?,
        user: optional_string(row, "user")?,
    })
}
