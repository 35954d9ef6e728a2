//! Conversations that last as long as the process.

mod files;
mod tasks;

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
    Attachment, Batch, Claimed, Lease, Listing, Progress, Row, Rows, Signal, TaskFilter, TaskInfo,
    TaskListing, ThreadError, ThreadInfo, ThreadStore,
};
use crate::{Faults, Identity, ThreadKey, lock};
use files::Files;
use tasks::Tasks;

/// About what a row and a task take beside their text.
const ROW_BYTES: usize = 200;
const TASK_BYTES: usize = 2000;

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

    /// An empty store in which the conversations that one caller's [tasks](crate::tasks) began hold about
    /// this many bytes at most. Beyond that, those that have been idle longest are deleted, and
    /// one that is as large by itself takes no further turn.
    pub fn with_caller_quota(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(State { quota: Some(bytes), ..State::default() })))
    }

    /// The key of every thread, in order, with those that are claimed but have no rows yet.
    pub fn keys(&self) -> Vec<ThreadKey> {
        let mut keys: Vec<_> = lock(&self.0).threads.keys().cloned().collect();
        keys.sort_unstable();
        keys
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
    threads: HashMap<ThreadKey, Box<Thread>>,
    files: Files,
    last_signal: u64,
    last_update: Timestamp,
    tasks: Tasks,
    quota: Option<usize>,
}

impl State {
    fn delete(&mut self, key: &ThreadKey) -> bool {
        let Some(thread) = self.threads.remove(key).map(|boxed| *boxed) else { return false };
        self.files.let_go(&key.identity, thread.rows.into_values());
        thread.tasks.iter().for_each(|first| _ = self.tasks.remove(&first.task.id));
        if let Some(first) = thread.tasks.first() {
            self.tasks.account(&first.task.owner).refund(thread.updated);
            self.tasks.tidy(&first.task.owner);
        }
        true
    }

    /// Deletes other conversations of the caller who began this one, until they are within the quota.
    fn make_room(&mut self, first: &TaskInfo, quota: usize) {
        let is_spare = |threads: &HashMap<ThreadKey, Box<Thread>>, key: &ThreadKey| {
            *key != first.key && threads.get(key).is_some_and(|thread| !thread.is_held())
        };
        loop {
            let account = self.tasks.account(&first.task.owner);
            let oldest = account.over(quota).find(|key| is_spare(&self.threads, key)).cloned();
            let Some(oldest) = oldest else { return };
            self.delete(&oldest);
        }
    }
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
    /// Each of its tasks, as it was first written.
    tasks: Vec<Arc<TaskInfo>>,
    /// About how much was written to it.
    bytes: usize,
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
            Rows::Numbered(seqs) => {
                seqs.iter().filter_map(|seq| self.rows.get(seq)).cloned().collect()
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
        self.bytes += ROW_BYTES + row.body.len();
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

/// The thread, if this holder was the last to claim it.
fn claimed_by<'a>(
    threads: &'a mut HashMap<ThreadKey, Box<Thread>>,
    key: &ThreadKey,
    lease: &Lease,
) -> Result<&'a mut Thread, ThreadError> {
    match threads.get_mut(key) {
        Some(thread) if thread.holder == lease.holder => Ok(&mut **thread),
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
        let State { threads, tasks, quota, .. } = &mut *lock(&self.0);
        let thread = threads.entry(key.clone()).or_default();
        // The tasks that it has taken must still be able to end.
        if quota.is_some_and(|quota| thread.bytes > quota)
            && tasks.active().all(|it| it.key != *key)
        {
            let fault = "the conversation is too long to be kept in memory: start another";
            return Err(ThreadError::Invalid(Faults::one("thread", fault)));
        }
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
        let state = &mut *lock(&self.0);
        let State { threads, files, last_update, tasks, .. } = state;
        let thread = claimed_by(threads, key, lease)?;
        let new: Vec<_> = batch.rows.iter().filter(|row| row.seq > thread.last_seq).collect();
        files.hold(&key.identity, &new, &batch.attachments)?;

        // A batch that is sent again has made its removal, which might now take its own rows.
        let is_repeat = new.len() < batch.rows.len();
        if let Some(removal) = batch.removal.as_ref().filter(|_| !is_repeat) {
            files.let_go(&key.identity, thread.remove(&removal.seqs));
            for id in thread.tasks.iter().map(|first| &first.task.id) {
                let last = tasks.get(id).and_then(|info| info.task.records.last());
                if last.is_some_and(|last| removal.seqs.iter().any(|range| range.contains(last))) {
                    tasks.remove(id);
                }
            }
        }
        if !new.is_empty() {
            *last_update = now_after(*last_update);
            let earlier = std::mem::replace(&mut thread.updated, *last_update);
            thread.progress = batch.progress;
            thread.agent.clone_from(&batch.agent);
            new.into_iter().for_each(|row| thread.push(row.clone()));
            thread.bytes += batch.attachments.iter().map(|file| file.data.len()).sum::<usize>();
            thread.tasks.extend(batch.tasks.iter().filter_map(|task| tasks.put(key, task)));
            if let Some(first) = thread.tasks.first() {
                let account = tasks.account(&first.task.owner);
                account.refund(earlier);
                let bytes = thread.bytes + thread.tasks.len() * TASK_BYTES;
                account.charge(thread.updated, Arc::clone(first), bytes);
            }
        }

        thread.signals.retain(|signal| signal.id > batch.signals_read);
        let unread = thread.signals.clone();
        let is_released = batch.release && unread.is_empty();
        thread.lease = (!is_released).then(|| (Instant::now(), lease.duration));
        if is_released && thread.last_seq == 0 {
            threads.remove(key);
        } else if let Some((first, quota)) = thread.tasks.first().cloned().zip(state.quota) {
            state.make_room(&first, quota);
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
                let all = state.threads.iter();
                let theirs = all.filter(|(key, _)| key.identity == *identity && key.root == *root);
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

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        let State { threads, tasks, .. } = &*lock(&self.0);
        let idle_since = |agent: &String, info: &TaskInfo| {
            let thread = threads.get(&info.key).filter(|_| info.task.owner.agent == *agent);
            thread.filter(|thread| !thread.is_held()).map(|thread| thread.updated)
        };
        Ok(match listing {
            TaskListing::One(id) => {
                tasks.get(id).map(|it| TaskInfo::clone(it)).into_iter().collect()
            }
            TaskListing::Page { filter, before, limit } => {
                let was_seen = |info: &&TaskInfo| {
                    let place = (info.task.updated, &info.task.id);
                    before.as_ref().is_some_and(|(at, id)| place >= (*at, id))
                };
                tasks.matching(filter).skip_while(was_seen).take(*limit as usize).cloned().collect()
            }
            TaskListing::Active(key) => {
                tasks.active().filter(|it| it.key == *key).cloned().collect()
            }
            TaskListing::Unattended { agent } => {
                tasks.active().filter(|info| idle_since(agent, info).is_some()).cloned().collect()
            }
            TaskListing::Stale { agent, before, limit } => {
                let is_stale =
                    |info: &&TaskInfo| idle_since(agent, info).is_some_and(|at| at < *before);
                tasks.all().filter(is_stale).take(*limit as usize).cloned().collect()
            }
        })
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        Ok(lock(&self.0).tasks.matching(filter).count() as u64)
    }

    async fn set_metadata(&self, key: &ThreadKey, metadata: &Value) -> Result<(), ThreadError> {
        let mut state = lock(&self.0);
        state.threads.get_mut(key).ok_or(ThreadError::NotFound)?.metadata = metadata.clone();
        Ok(())
    }

    async fn delete(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        Ok(lock(&self.0).delete(key))
    }
}
