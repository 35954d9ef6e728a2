//! Conversations in the database.

use std::ops::Range;
use std::sync::Arc;

use agent_core::store::{
    Attachment, Batch, Claimed, Lease, Listing, Row, Rows, Signal, TaskFilter, TaskInfo,
    TaskListing, ThreadError, ThreadInfo, ThreadStore,
};
use agent_core::{Identity, ThreadKey};
use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;
use tokio_postgres::Row as SqlRow;

use super::call::{Argument, Arguments, bytes, column, get, only, string, unsigned};
use super::pool::Pool;
use super::tasks;
use crate::Error;
use crate::store::namespace::thread_key;
use crate::store::sql::{
    Listed, Names, TaskColumns, cursor, ids_from_json, ids_json, micros, names, owner_names,
    progress_name, signed, user_names,
};
use crate::store::{Conversations, Owner, part};

#[derive(Clone, Debug)]
pub(super) struct Threads(pub(super) Arc<Pool>);

impl Threads {
    /// Calls a function whose first argument is the thread.
    async fn call(
        &self,
        function: &str,
        key: &ThreadKey,
        more: Arguments<'_>,
    ) -> Result<Vec<SqlRow>, ThreadError> {
        let names = names(key)?;
        let names: Arguments<'_> = &[&bytes(&names)];
        Ok(self.0.call(function, &[names, more].concat()).await?)
    }

    /// The same, for a function that tells whether it found the thread.
    async fn ask(
        &self,
        function: &str,
        key: &ThreadKey,
        more: Arguments<'_>,
    ) -> Result<bool, ThreadError> {
        Ok(self.call(function, key, more).await?.first().map_or(Ok(false), only)?)
    }
}

#[async_trait]
impl ThreadStore for Threads {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        let mut claimed = Claimed::default();
        for row in &self.call("claim", key, &[&lease.holder.as_bytes(), &micros(lease)]).await? {
            let seq = unsigned(row, "seq")?;
            match get(row, "what")? {
                "row" => claimed.rows.push(record(row)?),
                "signal" => claimed.signals.push(Signal { id: seq, body: string(row, "body")? }),
                _ => claimed.last_seq = seq,
            }
        }
        claimed.rows.sort_by_key(|row| row.seq);
        claimed.signals.sort_by_key(|signal| signal.id);
        Ok(claimed)
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let names = names(key)?;
        let arguments = append_arguments(&names, lease, batch);
        let rows = self.0.call("append", &column(&arguments, |value| &**value)).await?;
        Ok(signals(&rows)?)
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        self.ask("signal", key, &[&body.as_bytes()]).await
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        Ok(signals(&self.call("unread", key, &[&lease.holder.as_bytes()]).await?)?)
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        let found = match rows {
            Rows::After { seq, limit } => {
                self.call("records_after", key, &[&signed(seq), &i64::from(limit)]).await
            }
            Rows::Numbered(seqs) => {
                self.call("records_numbered", key, &[&column(&seqs, |seq| signed(*seq))]).await
            }
            Rows::Positions(Range { start, end }) => {
                self.call("records_at", key, &[&signed(start), &signed(end)]).await
            }
            Rows::LastPositions(count) => {
                self.call("last_records", key, &[&i64::from(count)]).await
            }
            Rows::FromSnapshot { before } => {
                self.call("records_from_snapshot", key, &[&signed(before)]).await
            }
        };
        let mut rows = found?.iter().map(record).collect::<Result<Vec<_>, _>>()?;
        rows.sort_by_key(|row| row.seq);
        Ok(rows)
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        let [tenant, user] = user_names(identity);
        let wanted: Arguments<'_> =
            &[&tenant.as_bytes(), &user.as_bytes(), &column(ids, String::as_str)];
        let file = |row| Ok(Attachment { id: get(row, "id")?, data: string(row, "data")? });
        self.0.call("attachments_with_ids", wanted).await?.iter().map(file).collect()
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        let rows = match listing {
            Listing::One(key) => self.call("list_one", key, &[]).await?,
            Listing::OfUser { identity, root, before, limit } => {
                let ([tenant, user], root) = (user_names(identity), part(Some(root)));
                let (updated, name) = cursor(before.as_ref());
                let [tenant, user, root, name] =
                    [&tenant, &user, &root, &name].map(String::as_bytes);
                let page: Arguments<'_> =
                    &[&tenant, &user, &root, &updated, &name, &i64::from(*limit)];
                self.0.call("list_of_user", page).await?
            }
            Listing::Abandoned { before, limit } => {
                let before = before.map_or(i64::MAX, Timestamp::as_microsecond);
                self.0.call("list_abandoned", &[&before, &i64::from(*limit)]).await?
            }
        };
        rows.iter().map(|row| Ok(listed(row)?.into_info()?)).collect()
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        tasks::list(&self.0, listing).await
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        tasks::count(&self.0, filter).await
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        let found = self.ask("set_metadata", key, &[&metadata.to_string().as_bytes()]).await?;
        found.then_some(()).ok_or(ThreadError::NotFound)
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        self.ask("delete", key, &[]).await
    }
}

#[async_trait]
impl Conversations for Threads {
    async fn keys(&self, owner: Owner<'_>) -> Result<Vec<ThreadKey>, ThreadError> {
        let (tenant, user) = owner_names(owner);
        let owner: Arguments<'_> = &[&tenant.as_bytes(), &user.as_deref().map(str::as_bytes)];
        let rows = self.0.call("threads_of", owner).await?;
        rows.iter().map(|row| Ok(thread_key(names_in(row)?))).collect()
    }

    async fn unread(&self, key: &ThreadKey) -> Result<Vec<Signal>, ThreadError> {
        Ok(signals(&self.call("unread", key, &[&None::<&[u8]>]).await?)?)
    }
}

pub(super) fn append_arguments<'a>(
    names: &'a Names,
    lease: &'a Lease,
    batch: &'a Batch,
) -> [Box<dyn Argument + 'a>; 24] {
    let remove = batch.removal.as_ref().map_or(&[][..], |removal| &removal.seqs);
    let tasks = column(&batch.tasks, TaskColumns::from);
    [
        Box::new(bytes(names)),
        Box::new(lease.holder.as_bytes()),
        Box::new(micros(lease)),
        Box::new(column(remove, |range| signed(range.start))),
        Box::new(column(remove, |range| signed(range.end))),
        Box::new(column(&batch.rows, |row| signed(row.seq))),
        Box::new(column(&batch.rows, |row| row.position.map(signed))),
        Box::new(column(&batch.rows, |row| row.is_snapshot)),
        Box::new(column(&batch.rows, |row| ids_json(&row.attachments))),
        Box::new(column(&batch.rows, |row| row.body.as_bytes())),
        Box::new(column(&batch.attachments, |file| file.id.as_str())),
        Box::new(column(&batch.attachments, |file| file.data.as_bytes())),
        Box::new(progress_name(batch.progress)),
        Box::new(batch.agent.as_bytes()),
        Box::new(signed(batch.signals_read)),
        Box::new(batch.release),
        Box::new(column(&batch.tasks, |task| task.id.as_bytes())),
        Box::new(column(&batch.tasks, |task| task.owner.agent.as_bytes())),
        Box::new(column(&batch.tasks, |task| task.owner.caller.as_bytes())),
        Box::new(column(&batch.tasks, |task| task.owner.end_user.as_deref().map(str::as_bytes))),
        Box::new(column(&tasks, |task| task.state)),
        Box::new(column(&tasks, |task| task.updated)),
        Box::new(column(&tasks, |task| task.last_seq)),
        Box::new(column(&tasks, |task| task.records.clone())),
    ]
}

fn record(row: &SqlRow) -> Result<Row, Error> {
    Ok(Row {
        seq: unsigned(row, "seq")?,
        position: get::<Option<i64>>(row, "position")?.map(i64::cast_unsigned),
        is_snapshot: get(row, "is_snapshot")?,
        attachments: ids_from_json(get(row, "attachments")?).map_err(Error::store)?,
        body: string(row, "body")?,
    })
}

fn signals(rows: &[SqlRow]) -> Result<Vec<Signal>, Error> {
    let signal = |row| Ok(Signal { id: unsigned(row, "id")?, body: string(row, "body")? });
    let mut signals = rows.iter().map(signal).collect::<Result<Vec<_>, Error>>()?;
    signals.sort_by_key(|signal| signal.id);
    Ok(signals)
}

fn listed(row: &SqlRow) -> Result<Listed, Error> {
    Ok(Listed {
        names: names_in(row)?,
        agent: string(row, "agent")?,
        updated: get(row, "updated")?,
        progress: get(row, "progress")?,
        is_held: get(row, "is_held")?,
        last_seq: unsigned(row, "last_seq")?,
        metadata: string(row, "metadata")?,
    })
}

pub(super) fn names_in(row: &SqlRow) -> Result<Names, Error> {
    let name = |column| string(row, column);
    Ok([name("tenant")?, name("user")?, name("root")?, name("name")?])
}
