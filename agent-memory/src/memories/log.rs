//! Conversations, as append-only logs.
//!
//! A thread's lease is one more entry of its namespace. Every append replaces it in the same
//! commit, so a holder that has lost the thread cannot write, whatever its clock says.

use agent_core::{Lease, Record, ThreadError, ThreadKey, ThreadStore};
use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::Memories;
use crate::store::{Kind, Namespace};
use crate::{Entry, Error, QUICK_BYTES, blocking_unless};

const FORMAT: u32 = 1;
const LEASE: &str = "lease";

impl From<Error> for ThreadError {
    fn from(error: Error) -> Self {
        match error {
            Error::Conflict => Self::Conflict,
            Error::Invalid(faults) => Self::Invalid(faults),
            other => Self::Backend(other.into()),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<R> {
    format: u32,
    record: R,
}

#[async_trait]
impl ThreadStore for Memories {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Record>, ThreadError> {
        let log = log(key)?;
        let current = self.entry(&log, LEASE).await?;
        if current
            .as_ref()
            .is_some_and(|held| held.text != lease.holder && held.at > Timestamp::now())
        {
            return Err(ThreadError::Conflict);
        }
        self.store
            .commit(&log, current.map(|held| held.version).as_slice(), &[renewed(lease)])
            .await?;
        let records = self.records(&log).await;
        if records.is_err() {
            // The read's failure is the one to report, and a lease that stays lapses by itself.
            drop(self.release(key, lease).await);
        }
        Ok(records?)
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        records: &[Record],
    ) -> Result<(), ThreadError> {
        let mut entries = records.iter().map(encode).collect::<Result<Vec<_>, _>>()?;
        entries.push(renewed(lease));
        let held = self.replace_lease(&log(key)?, lease, &entries).await?;
        if held { Ok(()) } else { Err(ThreadError::Conflict) }
    }

    async fn release(&self, key: &ThreadKey, lease: &Lease) -> Result<(), ThreadError> {
        self.replace_lease(&log(key)?, lease, &[]).await?;
        Ok(())
    }

    async fn read(&self, key: &ThreadKey) -> Result<Vec<Record>, ThreadError> {
        Ok(self.records(&log(key)?).await?)
    }
}

impl Memories {
    pub(super) async fn records(&self, log: &Namespace) -> Result<Vec<Record>, Error> {
        let mut texts = Vec::new();
        self.scan(log, |entry| texts.extend((entry.id != LEASE).then_some(entry.text))).await?;
        let quick = texts.iter().map(String::len).sum::<usize>() <= QUICK_BYTES;
        blocking_unless(quick, || texts.into_iter().map(|text| decode(&text)).collect()).await?
    }

    /// Puts entries in place of the lease. Does nothing, and gives false, if it is not held.
    async fn replace_lease(
        &self,
        log: &Namespace,
        lease: &Lease,
        entries: &[Entry],
    ) -> Result<bool, Error> {
        self.until_unopposed(log, || async move {
            match self.entry(log, LEASE).await?.filter(|held| held.text == lease.holder) {
                Some(held) => self.store.commit(log, &[held.version], entries).await.map(|_| true),
                None => Ok(false),
            }
        })
        .await
    }
}

fn log(key: &ThreadKey) -> Result<Namespace, Error> {
    Ok(Namespace::new(key, Kind::Log)?)
}

fn renewed(lease: &Lease) -> Entry {
    Entry::new(
        LEASE,
        &lease.holder,
        Timestamp::now().checked_add(lease.duration).unwrap_or(Timestamp::MAX),
    )
}

fn encode(record: &Record) -> Result<Entry, Error> {
    let json = serde_json::to_string(&Envelope { format: FORMAT, record }).map_err(Error::store)?;
    Ok(Entry::new(Uuid::new_v4().simple().to_string(), json, Timestamp::now()))
}

fn decode(json: &str) -> Result<Record, Error> {
    match serde_json::from_str::<Envelope<&RawValue>>(json).map_err(Error::store)? {
        Envelope { format: FORMAT, record } => {
            serde_json::from_str(record.get()).map_err(Error::store)
        }
        _ => Err(Error::Format { place: "this conversation".to_owned() }),
    }
}
