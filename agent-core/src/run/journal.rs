//! A run's side of the log: the current state, and the records that have yet to be written to the
//! store.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};

use super::stop::{Reason, Stop};
use super::task_log::Ending;
use crate::log::{Entry, Origin, Record, Snapshot, State, Submission, codec};
use crate::store::{Batch, Row, TaskState};
use crate::sync::lock;
use crate::tasks::Outputs;
use crate::{Error, Message};

/// A snapshot is written after at least this many records.
const SNAPSHOT_EVERY: usize = 16;

#[derive(Default)]
pub(crate) struct Journal {
    log: Mutex<Log>,
    pub(super) stop: Stop,
    /// Wakes the writer when there is something to write.
    pub(super) wake: Notify,
    /// The number of the last record that is durable, or 0 without a store.
    pub(super) saved: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) state: State,
    /// Only a run with a store has one.
    pub(crate) outbox: Option<Box<Outbox>>,
}

/// What a run has for its writer, and what the writer has read from other processes.
#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) batch: Batch,
    /// The time of the last record.
    pub(crate) clock: Timestamp,
    pub(super) waiters: Vec<oneshot::Sender<()>>,
    pub(super) is_closing: bool,
    pub(super) has_closed: bool,
    /// Whether another process has asked for the turn to be cancelled.
    must_cancel: bool,
    /// The task that this run is for.
    pub(super) task: Option<String>,
    /// Whether another process has asked for that task to be cancelled.
    must_cancel_task: bool,
    pub(super) outputs: Option<Outputs>,
    /// The turns of this run's delegates that may still have notes to write.
    pub(super) delegates: BTreeSet<u64>,
    last_signal: u64,
    growth: Growth,
}

/// How far the log has grown since its last snapshot.
#[derive(Default)]
struct Growth {
    rows: usize,
    bytes: usize,
    snapshot_bytes: usize,
}

/// What another process can ask of a running turn.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Cancel,
    Message(Message),
    CancelTask(String),
    Submit { submission: Box<Submission>, refusal: Option<Ending> },
}

impl Journal {
    pub(super) fn new(stop: Stop) -> Self {
        let (log, wake, saved) = Default::default();
        Self { log, stop, wake, saved }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    /// Waits until every record so far is durable.
    pub(super) async fn save(&self) -> Result<(), Error> {
        self.write(false).await
    }

    /// Saves, and frees the thread unless another process has left a signal.
    pub(super) async fn release(&self) -> Result<(), Error> {
        self.write(true).await
    }

    async fn write(&self, release: bool) -> Result<(), Error> {
        let written = {
            let log = &mut *self.lock();
            log.record_notes();
            log.record_outputs();
            let Some(outbox) = &mut log.outbox else { return Ok(()) };
            if !release && self.saved.load(Ordering::Acquire) == log.state.seq {
                return Ok(());
            }
            let (done, written) = oneshot::channel();
            if !outbox.has_closed {
                outbox.batch.release |= release;
                outbox.waiters.push(done);
            }
            written
        };
        self.wake.notify_one();
        written.await.map_err(|_| self.stop.halt(Reason::StoreLost))
    }

    /// Starts writing the new records, without waiting for the write.
    pub(super) fn save_soon(&self) {
        self.wake.notify_one();
    }
}

impl Log {
    /// Adds a record, and returns its sequence number.
    pub(crate) fn append(&mut self, origin: Origin, entry: Entry) -> u64 {
        if self.outbox.is_none() {
            return self.state.add(origin, entry);
        }
        let ends_top_turn =
            origin.depth == 0 && matches!(entry, Entry::Completed { .. } | Entry::Abandoned);
        if ends_top_turn {
            self.record_notes();
            let is_completed = matches!(entry, Entry::Completed { .. });
            self.change_task(
                if is_completed { TaskState::Completed } else { TaskState::Cancelled },
                None,
            );
        }
        let (seq, at, Origin { turn, depth }) = (self.state.seq + 1, self.tick(), origin);
        let mut record = Record { seq, at, turn, depth, entry };
        self.index(&record);
        if let Some(outbox) = &mut self.outbox {
            codec::encode(&mut record, &mut outbox.batch);
            if let Some(row) = outbox.batch.rows.last() {
                outbox.growth.count(row);
            }
        }
        match record.entry {
            // A snapshot holds nothing new, and applying it would replace the notes that the run
            // shares with the state.
            Entry::Snapshot(_) => self.state.seq = seq,
            _ => self.state.apply(record),
        }
        if ends_top_turn {
            self.snapshot_if_due();
        }
        seq
    }

    pub(super) fn snapshot_if_due(&mut self) {
        let is_due = self.outbox.as_ref().is_some_and(|outbox| outbox.growth.needs_snapshot());
        // A queued message can be removed by a rewind to a later record, so no snapshot may hold
        // one.
        if is_due && self.state.open.is_none() && self.state.queue.is_empty() {
            self.record_notes();
            self.append_top(Entry::Snapshot(Snapshot::of(&self.state)));
        }
    }

    pub(super) fn has_read(&self, signal: u64) -> bool {
        self.outbox.as_ref().is_none_or(|outbox| signal <= outbox.last_signal)
    }

    /// Marks a signal as read, and carries out its request.
    pub(super) fn read(&mut self, signal: u64, request: Option<Request>) {
        if let Some(outbox) = &mut self.outbox {
            outbox.last_signal = signal;
        }
        if let Some(request) = request {
            self.obey(request);
        }
    }

    /// Carries out another process's request. A request to cancel is only noted, because the run
    /// must stop first.
    pub(crate) fn obey(&mut self, request: Request) {
        let Some(outbox) = &mut self.outbox else { return };
        match request {
            Request::Cancel => outbox.must_cancel = true,
            Request::Message(message) => _ = self.append_top(Entry::Queued { message }),
            Request::CancelTask(id) if outbox.task.as_ref() == Some(&id) => {
                outbox.must_cancel_task = true
            }
            // A run that was not started for a task may still be continuing that task's turn.
            Request::CancelTask(id)
                if outbox.task.is_none() && self.state.task.as_ref() == Some(&id) =>
            {
                (outbox.task, outbox.must_cancel_task) = (Some(id), true);
            }
            Request::CancelTask(id) => self.end_task(&id, (TaskState::Cancelled, None)),
            Request::Submit { submission, refusal } => self.submit(submission, refusal),
        }
    }

    /// Adds a record about the top conversation.
    pub(crate) fn append_top(&mut self, entry: Entry) -> u64 {
        self.append(self.state.top_origin(), entry)
    }

    /// Adds a record to the turn that this frame belongs to.
    pub(super) fn append_about(&mut self, frame: u64, entry: Entry) -> u64 {
        self.append(self.state.origin(frame), entry)
    }

    /// Begins a turn at this depth, and returns the origin for its records.
    pub(super) fn begin_turn(
        &mut self,
        depth: u32,
        agent: &Arc<str>,
        position: usize,
        (parent, key): (u64, String),
    ) -> Origin {
        let origin = Origin { turn: self.state.seq + 1, depth };
        self.append(origin, Entry::Turn { agent: Arc::clone(agent), position, parent, key });
        origin
    }

    /// Abandons the top-level turn, if there is one, and moves any queued messages into the
    /// conversation.
    pub(crate) fn abandon(&mut self) {
        for entry in self.state.abandonment() {
            self.append_top(entry);
        }
    }

    /// Moves the queued messages into the top conversation.
    pub(super) fn deliver(&mut self) {
        self.deliver_first(self.state.queue.len());
    }

    /// Moves only those queued messages that an approver has read.
    pub(super) fn deliver_shown(&mut self) {
        let State { queue, queue_shown_at, .. } = &self.state;
        self.deliver_first(queue.partition_point(|(seq, _)| Some(*seq) < *queue_shown_at));
    }

    fn deliver_first(&mut self, count: usize) {
        for entry in self.state.deliveries(self.state.top.length).into_iter().take(count) {
            self.append_top(entry);
        }
    }

    /// Returns the current time. If this machine's clock is behind the last record's, it returns a
    /// time just after that record's.
    pub(super) fn tick(&mut self) -> Timestamp {
        const TICK: SignedDuration = SignedDuration::from_micros(1);
        let now = Timestamp::now();
        let Some(outbox) = &mut self.outbox else { return now };
        let now = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
        outbox.clock = now.max(outbox.clock.checked_add(TICK).unwrap_or(now));
        outbox.clock
    }

    /// Adds a record for each note that has changed, in any conversation of the turn.
    pub(super) fn record_notes(&mut self) {
        let (Some(outbox), state) = (&mut self.outbox, &self.state) else { return };
        outbox
            .delegates
            .retain(|turn| state.turn(*turn).is_some_and(|it| it.conversation.is_some()));
        let of_turn = |turn| {
            state.conversation(turn).notes.take_changes().into_iter().map(move |it| (turn, it))
        };
        let turns = outbox.delegates.iter().copied().chain([state.top_origin().turn]);
        let changes: Vec<_> = turns.flat_map(of_turn).collect();
        for (turn, entry) in changes {
            self.append_about(turn, entry);
        }
    }

    /// Whether another process has asked for the turn to be cancelled.
    pub(super) fn must_cancel(&self) -> bool {
        self.outbox.as_ref().is_some_and(|outbox| outbox.is_cancelling())
    }

    /// Carries out a request to cancel, and returns whether there was one. Call it only when
    /// nothing is running.
    pub(super) fn cancel_if_asked(&mut self) -> bool {
        let Some(outbox) = self.outbox.as_mut().filter(|it| it.is_cancelling()) else {
            return false;
        };
        let task = outbox.task.clone().filter(|_| outbox.must_cancel_task);
        outbox.must_cancel_task = false;
        if std::mem::take(&mut outbox.must_cancel) {
            self.abandon();
        }
        if let Some(id) = task {
            self.end_task(&id, (TaskState::Cancelled, None));
        }
        true
    }

    /// Takes the next batch to write, and the senders of those who wait for it.
    pub(super) fn take_batch(&mut self) -> (Batch, Vec<oneshot::Sender<()>>) {
        let Some(outbox) = &mut self.outbox else { return Default::default() };
        let mut batch = std::mem::take(&mut outbox.batch);
        // A message may have come since the run asked for the release.
        batch.release = outbox.is_closing || (batch.release && self.state.queue.is_empty());
        batch.progress = self.state.progress();
        batch.agent = self.state.agent.as_deref().unwrap_or_default().to_owned();
        // A request to cancel stays in the store until it has been carried out.
        batch.signals_read = if outbox.is_cancelling() { 0 } else { outbox.last_signal };
        (batch, std::mem::take(&mut outbox.waiters))
    }
}

impl Outbox {
    pub(super) fn new(task: Option<String>, outputs: Option<Outputs>) -> Box<Self> {
        Box::new(Self { task, outputs, ..Self::default() })
    }

    fn is_cancelling(&self) -> bool {
        self.must_cancel || self.must_cancel_task
    }

    /// Sets the log's growth and clock from the rows that were loaded.
    pub(super) fn start_after(&mut self, rows: &[Row], clock: Timestamp) {
        for row in rows {
            self.growth.count(row);
        }
        self.clock = clock;
    }
}

impl Growth {
    fn count(&mut self, row: &Row) {
        if row.is_snapshot {
            *self = Self { snapshot_bytes: row.body.len(), ..Self::default() };
        } else {
            self.rows += 1;
            self.bytes += row.body.len();
        }
    }

    /// Waiting until the records outweigh the last snapshot keeps the log linear in size.
    fn needs_snapshot(&self) -> bool {
        self.rows >= SNAPSHOT_EVERY && self.bytes >= self.snapshot_bytes
    }
}
