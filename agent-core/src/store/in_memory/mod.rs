//! Conversations that last as long as the process.

mod files;
mod rows;
mod tasks;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Attachment, Batch, Claimed, Lease, Listing, Progress, Row, Rows, Signal, TaskFilter, TaskInfo,
    TaskListing, TaskOwner, TaskRow, ThreadError, ThreadInfo, ThreadStore,
};
use crate::sync::lock;
use crate::{Identity, ThreadKey};
use files::Files;
use rows::RowTable;
use tasks::{Task, Tasks};

/// The memory that a row and a task take beside their text, roughly.
const ROW_BYTES: usize = 200;
const TASK_BYTES: usize = 2000;

/// A [`ThreadStore`] that keeps conversations in this process, for tests and short-lived programs.
///
/// Clones share their conversations. Leases go by Tokio's clock, so a test can pause and advance it.
#[derive(Clone, Default)]
pub struct InMemoryThreads(Arc<Mutex<State>>);

impl InMemoryThreads {
    /// Makes an empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Estimates the memory taken by the conversations that this caller's [tasks](crate::tasks) began.
    pub fn bytes_used(&self, owner: &TaskOwner) -> usize {
        lock(&self.0).tasks.account(owner).map_or(0, |account| account.bytes)
    }

    /// Estimates the memory taken by one conversation, if it exists.
    pub fn bytes_of(&self, key: &ThreadKey) -> Option<usize> {
        lock(&self.0).threads.get(key).map(|thread| thread.bytes)
    }

    /// Deletes this caller's least recently used conversation if all of them take more than
    /// `max_bytes`, and returns its key.
    ///
    /// It keeps those that are named `keep`, are running, or have an unfinished task.
    pub fn evict(&self, owner: &TaskOwner, max_bytes: usize, keep: &str) -> Option<ThreadKey> {
        let mut state = lock(&self.0);
        let account = state.tasks.account(owner).filter(|it| it.bytes > max_bytes)?;
        let is_held = |key: &ThreadKey| state.threads.get(key).is_some_and(|it| it.is_held());
        let oldest = account.evictable.values().find(|key| key.thread != keep && !is_held(key));
        let key = Arc::clone(oldest?);
        state.delete(&key).then(|| Arc::unwrap_or_clone(key))
    }

    /// Lists the key of every thread in order, including threads that are claimed but have no rows yet.
    pub fn keys(&self) -> Vec<ThreadKey> {
        let mut keys: Vec<_> =
            lock(&self.0).threads.keys().map(|key| ThreadKey::clone(key)).collect();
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
    threads: HashMap<Arc<ThreadKey>, Box<Thread>>,
    files: Files,
    last_signal: u64,
    last_update: Timestamp,
    tasks: Tasks,
}

impl State {
    fn delete(&mut self, key: &ThreadKey) -> bool {
        let Some(thread) = self.threads.remove(key) else { return false };
        for id in &thread.tasks {
            self.tasks.remove(id);
        }
        if let Some(payer) = &thread.payer {
            self.tasks.uncharge(payer, thread.updated, thread.charged);
        }
        self.files.release(&key.identity, thread.rows.into_attachments());
        true
    }
}

struct Thread {
    /// The key that the map has it under, shared to save a copy.
    key: Arc<ThreadKey>,
    holder: String,
    /// When the lease was last renewed, and for how long. It is `None` once released.
    lease: Option<(Instant, Duration)>,
    last_seq: u64,
    rows: RowTable,
    signals: Vec<Signal>,
    agent: String,
    progress: Progress,
    updated: Timestamp,
    metadata: Value,
    /// The ids of its tasks.
    tasks: Vec<Arc<str>>,
    /// The owner of its first task, who is charged for it.
    payer: Option<TaskOwner>,
    unfinished_tasks: usize,
    /// An estimate of all that was written to it, and how much of that has been charged.
    bytes: usize,
    charged: usize,
}

impl Thread {
    fn new(key: &Arc<ThreadKey>) -> Box<Self> {
        Box::new(Self {
            key: Arc::clone(key),
            holder: String::new(),
            lease: None,
            last_seq: 0,
            rows: RowTable::default(),
            signals: Vec::new(),
            agent: String::new(),
            progress: Progress::default(),
            updated: Timestamp::default(),
            metadata: Value::Null,
            tasks: Vec::new(),
            payer: None,
            unfinished_tasks: 0,
            bytes: 0,
            charged: 0,
        })
    }

    fn is_held(&self) -> bool {
        self.lease.is_some_and(|(renewed, duration)| renewed.elapsed() < duration)
    }

    /// Removes these rows, and each task whose last record is among them. Returns the ids of their attachments.
    fn remove(&mut self, seqs: &[Range<u64>], tasks: &mut Tasks) -> Vec<String> {
        let is_removed = |seq: &u64| seqs.iter().any(|range| range.contains(seq));
        let has_lost_its_end = |id: &mut Arc<str>| {
            tasks.get(id).and_then(|task| task.records.last()).is_some_and(is_removed)
        };
        for id in self.tasks.extract_if(.., has_lost_its_end).collect::<Vec<_>>() {
            if tasks.remove(&id).is_some_and(|task| !task.state.has_ended()) {
                self.unfinished_tasks = self.unfinished_tasks.saturating_sub(1);
            }
        }
        self.rows.remove(is_removed)
    }

    /// Adds a task to the index, or updates it there.
    fn index(&mut self, task: &TaskRow, tasks: &mut Tasks) {
        self.unfinished_tasks += usize::from(!task.state.has_ended());
        match tasks.upsert(&self.key, task) {
            (_, Some(earlier)) if earlier.has_ended() => {}
            (_, Some(_)) => self.unfinished_tasks = self.unfinished_tasks.saturating_sub(1),
            (id, None) => {
                self.bytes += TASK_BYTES;
                self.tasks.push(id);
                self.payer.get_or_insert_with(|| task.owner.clone());
            }
        }
    }

    fn info(&self) -> ThreadInfo {
        ThreadInfo {
            key: ThreadKey::clone(&self.key),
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
    threads: &'a mut HashMap<Arc<ThreadKey>, Box<Thread>>,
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
        let mut state = lock(&self.0);
        let thread = state.threads.entry(Arc::new(key.clone())).or_insert_with_key(Thread::new);
        if thread.is_held() && thread.holder != lease.holder {
            return Err(ThreadError::Conflict);
        }
        thread.holder.clone_from(&lease.holder);
        thread.lease = Some((Instant::now(), lease.duration));
        Ok(Claimed {
            last_seq: thread.last_seq,
            rows: thread.rows.read(Rows::FromSnapshot { before: u64::MAX }),
            signals: thread.signals.clone(),
        })
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        batch: &Batch,
    ) -> Result<Vec<Signal>, ThreadError> {
        let State { threads, files, last_update, tasks, .. } = &mut *lock(&self.0);
        let thread = claimed_by(threads, key, lease)?;
        let new = &batch.rows[batch.rows.partition_point(|row| row.seq <= thread.last_seq)..];
        files.retain(&key.identity, new, &batch.attachments)?;

        // A batch that is sent again has made its removal, which might now take its own rows.
        let is_repeat = new.len() < batch.rows.len();
        if let Some(removal) = batch.removal.as_ref().filter(|_| !is_repeat) {
            files.release(&key.identity, thread.remove(&removal.seqs, tasks));
        }
        if let Some(last) = new.last() {
            *last_update = now_after(*last_update);
            let earlier = std::mem::replace(&mut thread.updated, *last_update);
            thread.progress = batch.progress;
            thread.agent.clone_from(&batch.agent);
            thread.last_seq = last.seq;
            thread.bytes += thread.rows.extend(new) + new.len() * ROW_BYTES;
            for task in &batch.tasks {
                thread.index(task, tasks);
            }
            thread.bytes += batch.attachments.iter().map(|file| file.data.len()).sum::<usize>();
            if let Some(payer) = &thread.payer {
                let account = tasks.account_mut(payer);
                account.bytes +=
                    thread.bytes - std::mem::replace(&mut thread.charged, thread.bytes);
                account.evictable.remove(&earlier);
                if thread.unfinished_tasks == 0 {
                    account.evictable.insert(thread.updated, Arc::clone(&thread.key));
                }
            }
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
        Ok(lock(&self.0).threads.get(key).map(|thread| thread.rows.read(rows)).unwrap_or_default())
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
        Ok(found.into_iter().take(limit as usize).map(|(_, thread)| thread.info()).collect())
    }

    async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        let State { threads, tasks, .. } = &*lock(&self.0);
        let idle_since = |agent: &str, task: &Task| {
            let thread = threads.get(&task.key).filter(|_| *task.owner.agent == *agent);
            thread.filter(|thread| !thread.is_held()).map(|thread| thread.updated)
        };
        let found: Vec<_> = match listing {
            TaskListing::One(id) => tasks.get(id).into_iter().collect(),
            TaskListing::Page { filter, before, limit } => {
                tasks.matching(filter, before.as_ref()).take(*limit as usize).collect()
            }
            TaskListing::Active(key) => tasks.active().filter(|task| *task.key == *key).collect(),
            TaskListing::Unattended { agent } => {
                tasks.active().filter(|task| idle_since(agent, task).is_some()).collect()
            }
            TaskListing::Stale { agent, before, limit } => {
                let is_stale =
                    |task: &&Task| idle_since(agent, task).is_some_and(|at| at < *before);
                tasks.all().filter(is_stale).take(*limit as usize).collect()
            }
        };
        Ok(found.into_iter().map(Task::info).collect())
    }

    async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        Ok(lock(&self.0).tasks.matching(filter, None).count() as u64)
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
