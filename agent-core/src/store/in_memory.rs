//! Conversations that last as long as the process.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::{Bound, Range};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Attachment, Batch, Claimed, Lease, Listing, Progress, Row, Rows, Signal, ThreadError,
    ThreadInfo, ThreadStore,
};
use crate::{Identity, ThreadKey, lock};

/// A [`ThreadStore`] that keeps conversations in this process, for tests and short-lived programs.
///
/// Clones share their conversations. Leases go by Tokio's clock, so a test can pause and advance it.
#[derive(Clone, Default)]
pub struct InMemoryThreads(Arc<Mutex<State>>);

impl InMemoryThreads {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// The key of every thread, in order, with those that are claimed but have no rows yet.
    pub fn keys(&self) -> Vec<ThreadKey> {
        lock(&self.0).threads.keys().cloned().collect()
    }

    /// A thread's unread signals, whoever holds it.
    pub fn unread(&self, key: &ThreadKey) -> Vec<Signal> {
        lock(&self.0).threads.get(key).map(|thread| thread.signals.clone()).unwrap_or_default()
    }
}

impl fmt::Debug for InMemoryThreads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InMemoryThreads").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct State {
    threads: BTreeMap<ThreadKey, Thread>,
    files: Files,
    last_signal: u64,
    last_update: Timestamp,
}

#[derive(Default)]
struct Thread {
    holder: String,
    /// When the lease was last renewed, and for how long. It is `None` once given back.
    lease: Option<(Instant, Duration)>,
    last_seq: u64,
    rows: BTreeMap<u64, Row>,
    /// The position and sequence number of each row that has a position.
    positions: BTreeSet<(u64, u64)>,
    signals: Vec<Signal>,
    agent: String,
    progress: Progress,
    updated: Timestamp,
    metadata: Value,
}

impl Thread {
    fn is_held(&self) -> bool {
        self.lease.is_some_and(|(renewed, duration)| renewed.elapsed() < duration)
    }

    fn read(&self, rows: Rows) -> Vec<Row> {
        match rows {
            Rows::After { seq, limit } => {
                let later = self.rows.range((Bound::Excluded(seq), Bound::Unbounded));
                later.take(limit as usize).map(|(_, row)| row.clone()).collect()
            }
            Rows::Positions(range) => self.at(range),
            Rows::LastPositions(count) => {
                let end = self.positions.last().map_or(0, |(last, _)| last.saturating_add(1));
                self.at(end.saturating_sub(count.into())..end)
            }
            Rows::FromSnapshot { before } => {
                let snapshot = self.rows.range(..before).rfind(|(_, row)| row.is_snapshot);
                let start = snapshot.map_or(0, |(seq, _)| *seq);
                self.rows.range(start..before).map(|(_, row)| row.clone()).collect()
            }
        }
    }

    fn at(&self, positions: Range<u64>) -> Vec<Row> {
        let from_start = self.positions.range((positions.start, 0)..);
        let within = from_start.take_while(|(position, _)| *position < positions.end);
        let seqs: BTreeSet<_> = within.map(|(_, seq)| seq).collect();
        seqs.into_iter().filter_map(|seq| self.rows.get(seq).cloned()).collect()
    }

    fn push(&mut self, row: Row) {
        self.last_seq = row.seq;
        self.positions.extend(row.position.map(|position| (position, row.seq)));
        self.rows.insert(row.seq, row);
    }

    fn remove(&mut self, seqs: &[Range<u64>]) -> Vec<Row> {
        let is_removed = |seq: &u64| seqs.iter().any(|range| range.contains(seq));
        self.positions.retain(|(_, seq)| !is_removed(seq));
        let (removed, kept): (BTreeMap<_, _>, _) =
            std::mem::take(&mut self.rows).into_iter().partition(|(seq, _)| is_removed(seq));
        self.rows = kept;
        removed.into_values().collect()
    }

    fn info(&self, key: &ThreadKey) -> ThreadInfo {
        ThreadInfo {
            key: key.clone(),
            agent: self.agent.clone(),
            updated: self.updated,
            progress: self.progress,
            is_held: self.is_held(),
            last_seq: self.last_seq,
            metadata: self.metadata.clone(),
        }
    }
}

/// Each user's attachments by id, with the number of rows that refer to each.
#[derive(Default)]
struct Files(HashMap<(Identity, String), (String, usize)>);

impl Files {
    fn get(&self, identity: &Identity, id: &str) -> Option<&String> {
        self.0.get(&(identity.clone(), id.to_owned())).map(|(data, _)| data)
    }

    /// Counts the references of these rows, or fails and changes nothing.
    fn hold(
        &mut self,
        identity: &Identity,
        rows: &[&Row],
        brought: &[Attachment],
    ) -> Result<(), ThreadError> {
        let ids = rows.iter().flat_map(|row| &row.attachments);
        let data = |id: &str| brought.iter().find(|file| file.id == id).map(|file| &file.data);
        if ids.clone().any(|id| data(id).or(self.get(identity, id)).is_none()) {
            return Err(ThreadError::NotFound);
        }
        for id in ids {
            let file = self.0.entry((identity.clone(), id.clone()));
            file.or_insert_with(|| (data(id).cloned().unwrap_or_default(), 0)).1 += 1;
        }
        Ok(())
    }

    fn let_go(&mut self, identity: &Identity, rows: impl IntoIterator<Item = Row>) {
        for id in rows.into_iter().flat_map(|row| row.attachments) {
            let key = (identity.clone(), id);
            match self.0.get_mut(&key) {
                Some((_, references @ 2..)) => *references -= 1,
                _ => drop(self.0.remove(&key)),
            }
        }
    }
}

/// The thread, if this holder was the last to claim it.
fn claimed_by<'a>(
    threads: &'a mut BTreeMap<ThreadKey, Thread>,
    key: &ThreadKey,
    lease: &Lease,
) -> Result<&'a mut Thread, ThreadError> {
    match threads.get_mut(key) {
        Some(thread) if thread.holder == lease.holder => Ok(thread),
        Some(_) => Err(ThreadError::Conflict),
        None => Err(ThreadError::NotFound),
    }
}

/// The time to the microsecond, and later than `last` even if the clock was set back.
fn now_after(last: Timestamp) -> Timestamp {
    let micros = Timestamp::now().as_microsecond().max(last.as_microsecond() + 1);
    Timestamp::from_microsecond(micros).unwrap_or(last)
}

#[async_trait]
impl ThreadStore for InMemoryThreads {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Claimed, ThreadError> {
        let mut state = lock(&self.0);
        let thread = state.threads.entry(key.clone()).or_default();
        if thread.is_held() && thread.holder != lease.holder {
            return Err(ThreadError::Conflict);
        }
        thread.holder.clone_from(&lease.holder);
        thread.lease = Some((Instant::now(), lease.duration));
        Ok(Claimed {
            last_seq: thread.last_seq,
            rows: thread.read(Rows::FromSnapshot { before: u64::MAX }),
            signals: thread.signals.clone(),
        })
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let State { threads, files, last_update, .. } = &mut *lock(&self.0);
        let thread = claimed_by(threads, key, lease)?;
        let new: Vec<_> = batch.rows.iter().filter(|row| row.seq > thread.last_seq).collect();
        files.hold(&key.identity, &new, &batch.attachments)?;

        // A batch that is sent again has made its removal, which might now take its own rows.
        let is_repeat = new.len() < batch.rows.len();
        if let Some(removal) = batch.removal.as_ref().filter(|_| !is_repeat) {
            files.let_go(&key.identity, thread.remove(&removal.seqs));
        }
        if !new.is_empty() {
            *last_update = now_after(*last_update);
            thread.updated = *last_update;
            thread.progress = batch.progress;
            thread.agent.clone_from(&batch.agent);
        }
        for row in new {
            thread.push(row.clone());
        }

        thread.signals.retain(|signal| signal.id > batch.signals_read);
        let unread = thread.signals.clone();
        let is_released = batch.release && unread.is_empty();
        thread.lease = (!is_released).then(|| (Instant::now(), lease.duration));
        if is_released && thread.last_seq == 0 {
            threads.remove(key);
        }
        Ok(unread)
    }

    async fn signal(&self, key: &ThreadKey, body: &str) -> Result<bool, ThreadError> {
        let State { threads, last_signal, .. } = &mut *lock(&self.0);
        let Some(thread) = threads.get_mut(key).filter(|thread| thread.is_held()) else {
            return Ok(false);
        };
        *last_signal += 1;
        thread.signals.push(Signal { id: *last_signal, body: body.to_owned() });
        Ok(true)
    }

    async fn signals(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Signal>, ThreadError> {
        Ok(claimed_by(&mut lock(&self.0).threads, key, lease)?.signals.clone())
    }

    async fn read(&self, key: &ThreadKey, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        Ok(lock(&self.0).threads.get(key).map(|thread| thread.read(rows)).unwrap_or_default())
    }

    async fn attachments(
        &self,
        identity: &Identity,
        ids: &[String],
    ) -> Result<Vec<Attachment>, ThreadError> {
        let state = lock(&self.0);
        let found = |id: &String| {
            let data = state.files.get(identity, id)?.clone();
            Some(Attachment { id: id.clone(), data })
        };
        Ok(BTreeSet::from_iter(ids).into_iter().filter_map(found).collect())
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, ThreadError> {
        let state = lock(&self.0);
        let (mut found, limit): (Vec<_>, _) = match listing {
            Listing::One(key) => (state.threads.get_key_value(key).into_iter().collect(), 1),
            Listing::OfUser { identity, root, before, limit } => {
                let from_first = state.threads.range(ThreadKey::new(identity.clone(), root, "")..);
                let theirs = from_first
                    .take_while(|(key, _)| key.identity == *identity && key.root == *root);
                let page = theirs.filter(|(key, thread)| {
                    before
                        .as_ref()
                        .is_none_or(|(at, name)| (thread.updated, &key.thread) < (*at, name))
                });
                (page.collect(), *limit)
            }
            Listing::Abandoned { before, limit } => {
                let page = state.threads.iter().filter(|(_, thread)| {
                    let is_abandoned = thread.progress == Progress::Working && !thread.is_held();
                    is_abandoned && before.is_none_or(|at| thread.updated < at)
                });
                (page.collect(), *limit)
            }
        };
        found.retain(|(_, thread)| thread.last_seq > 0);
        // No two threads were updated at the same time, so names never decide.
        found.sort_by_key(|(_, thread)| std::cmp::Reverse(thread.updated));
        Ok(found.into_iter().take(limit as usize).map(|(key, thread)| thread.info(key)).collect())
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        let mut state = lock(&self.0);
        state.threads.get_mut(key).ok_or(ThreadError::NotFound)?.metadata = metadata.clone();
        Ok(())
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        let mut state = lock(&self.0);
        let Some(thread) = state.threads.remove(key) else { return Ok(false) };
        state.files.let_go(&key.identity, thread.rows.into_values());
        Ok(true)
    }
}
