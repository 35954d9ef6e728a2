//! Changing a stored conversation: rewinding, forking and cancelling.
//!
//! Any prefix of a log is a valid log, since a crash could have left it. So a rewind removes the
//! records from some point on, and a fork copies those before that point.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::removed::Removed;
use super::{Reader, Threads};
use crate::log::{Entry, Frame, NOTICE_SENDER, Record, RemoteTaskId, State, codec, describe};
use crate::run::{Claim, DEFAULT_LEASE, Journal, Log, Request};
use crate::store::{Removal, Row, Rows, TaskState};
use crate::{Faults, Message, Role, ThreadError, ThreadKey};

/// How many times `cancel` tries if another run claims the thread at the same moment.
const CANCEL_TRIES: usize = 5;

/// A thread that is held for an edit.
pub(super) struct Editing {
    journal: Arc<Journal>,
    claim: Claim,
}

impl Editing {
    pub(super) async fn begin(thread: Reader) -> Result<Self, ThreadError> {
        let journal = Arc::<Journal>::default();
        let deadline = Instant::now() + DEFAULT_LEASE * 60;
        let mut claim = Claim::new(thread, &journal, Box::default(), DEFAULT_LEASE, deadline);
        if claim.is_loaded().await {
            Ok(Self { journal, claim })
        } else {
            Err(claim.close().await.err().unwrap_or(ThreadError::Conflict))
        }
    }

    /// Makes the change in one write, and frees the thread.
    pub(super) async fn commit<T>(
        self,
        change: impl FnOnce(&mut Log) -> T,
    ) -> Result<T, ThreadError> {
        let changed = change(&mut self.journal.lock());
        self.claim.close().await.map(|()| changed)
    }
}

/// What a rewind is about to do.
struct Rewind {
    message: Message,
    /// The state before the first record that is removed. The next two fields are that record's
    /// sequence number and time.
    state: State,
    cut: u64,
    since: Timestamp,
    removed: Removed,
}

impl Threads {
    /// Removes the message with this [id](super::StoredMessage::id) and everything after it,
    /// including summaries, files and memories. Returns that message.
    ///
    /// To edit a user's message, rewind to it and run the new text. To regenerate a reply, rewind
    /// to it and [`retry`](crate::Run::retry). A tool result is removed together with its call.
    ///
    /// What tools did cannot be undone, so a message whose `sender` is `system` tells the model
    /// about it.
    ///
    /// # Errors
    ///
    /// Fails with [`ThreadError::Conflict`] while a run holds the thread, and with
    /// [`ThreadError::NotFound`] if no message has this id. It also fails if the store or a memory
    /// does.
    pub async fn rewind(&self, key: &ThreadKey, message_id: u64) -> Result<Message, ThreadError> {
        let thread = self.reader(key);
        let editing = Editing::begin(thread.clone()).await?;
        let Rewind { message, mut state, cut, since, removed } =
            match self.prepare_rewind(&thread, message_id).await {
                Ok(rewind) => rewind,
                Err(error) => return editing.commit(|_| ()).await.and(Err(error)),
            };
        let rewind = |log: &mut Log| {
            state.seq = log.state.seq;
            let queued = take_undelivered(&mut state).into_iter().map(|seq| seq..seq + 1);
            let seqs = queued.chain(std::iter::once(cut..state.seq + 1)).collect();
            if let Some(outbox) = &mut log.outbox {
                outbox.batch.rows.clear();
                outbox.batch.tasks.clear();
                outbox.batch.removal = Some(Removal { seqs, since });
            }
            let remote_tasks = std::mem::replace(&mut log.state, state).all_remote_tasks();
            cancel_tasks(log, removed.has_fork);
            close_open_work(log);
            let effects = removed.effects();
            if !effects.is_empty() {
                // Only a model can read the notice. Any other agent would repeat the work, so its
                // turn must not be continued.
                log.abandon();
                let notice = format!(
                    "[Later messages were removed from this conversation. What was done in them still stands:{}]",
                    describe(effects.clone())
                );
                let notice = Message::user(notice).with_sender(NOTICE_SENDER).protect();
                log.append_top(Entry::message(log.state.top.length, notice));
            }
            if removed.has_fork {
                log.append_top(Entry::Forked);
            }
            log.append_top(Entry::Rewound { effects, usage: removed.usage });
            give_up_removed(log, remote_tasks);
        };
        editing.commit(rewind).await?;
        self.cancel_given_up_tasks(key).await;
        Ok(message)
    }

    async fn prepare_rewind(
        &self,
        thread: &Reader,
        message_id: u64,
    ) -> Result<Rewind, ThreadError> {
        let (position, message) = find_message(thread, message_id).await?;
        let mut state = thread.state_before(message_id).await?;
        let open = state.open.and_then(|turn| Some((turn, state.turn(turn)?.request)));
        let cut = match (open, &state.top.round) {
            (Some((turn, request)), _) if request == position => turn,
            // The turn's own work holds the reply too, as a pipeline's last step does, so that work
            // is removed with it.
            (Some((turn, request)), None) if state.children(turn).next().is_some() => {
                let rows = thread.rows(Rows::Positions(request as u64..request as u64 + 1)).await?;
                rows.first().map_or(message_id, |request| request.seq + 1)
            }
            (_, Some(round)) if message.role == Role::Tool => round.seq,
            _ => message_id,
        };
        if cut != message_id {
            state = thread.state_before(cut).await?;
        }

        let speaker = |turn| Some((turn, state.turn(turn)?.path.last()?.clone()));
        let (mut removed, mut since) = (Removed::within(state.open.and_then(speaker)), None);
        let visit = |row| {
            let record = codec::decode(&row)?;
            since.get_or_insert(record.at);
            removed.add(record);
            Ok(())
        };
        thread.scan(cut - 1, visit).await?;
        let since = since.ok_or(ThreadError::NotFound)?;
        // Memories are erased first. If that fails, the message is still there, and the rewind can
        // be tried again.
        self.forget(&thread.key, Some(since)).await?;
        Ok(Rewind { message, state, cut, since, removed })
    }

    /// Copies a conversation to a new thread of the same user, and returns the new thread's key.
    /// The copy ends with the message that has this [id](super::StoredMessage::id). With `None`,
    /// everything is copied.
    ///
    /// The fork keeps the source's current agent, variables and summaries, and has nothing pending.
    /// If it ends on a user's message, [`retry`](crate::Run::retry) answers that message. Deleting
    /// the source does not affect it.
    ///
    /// # Errors
    ///
    /// Fails with [`ThreadError::NotFound`] if the conversation or the message does not exist, and
    /// with [`ThreadError::Invalid`] if the new thread exists already.
    pub async fn fork(
        &self,
        key: &ThreadKey,
        message_id: Option<u64>,
        new_thread: &str,
    ) -> Result<ThreadKey, ThreadError> {
        let source = self.reader(key);
        let mut prefix = Prefix::default();
        if let Some(id) = message_id {
            prefix.last = Some((id, find_message(&source, id).await?.1.role));
        }
        source.scan(0, |row| prefix.add(row)).await?;
        let mut rows = prefix.rows;
        let from_snapshot = rows.iter().rposition(|row| row.is_snapshot).unwrap_or(0);
        let (mut state, clock) = source.fold(&rows[from_snapshot..]).await?;
        if rows.is_empty() {
            return Err(ThreadError::NotFound);
        }
        let undelivered = take_undelivered(&mut state);
        rows.retain(|row| !undelivered.contains(&row.seq));

        let fork = ThreadKey::new(key.identity.clone(), &key.root, new_thread);
        let editing = Editing::begin(self.reader(&fork)).await?;
        let copy = |log: &mut Log| {
            let outbox = log.outbox.as_mut().filter(|_| log.state.seq == 0)?;
            (outbox.batch.rows, outbox.clock, log.state) = (rows, clock, state);
            cancel_tasks(log, true);
            close_open_work(log);
            Some(log.append_top(Entry::Forked))
        };
        let taken = || {
            ThreadError::Invalid(Faults::one("thread", format!("{new_thread:?} exists already")))
        };
        editing.commit(copy).await?.map(|_| fork).ok_or_else(taken)
    }

    /// Cancels a conversation's turn, whether it is running in any process, paused or interrupted.
    /// Anything pending is dropped. Returns whether there was such a turn.
    ///
    /// A running turn stops within a second. [Follow](Threads::follow) the thread to see it end.
    ///
    /// # Errors
    ///
    /// Fails if the store does, or with [`ThreadError::Conflict`] if other runs keep claiming the
    /// thread.
    pub async fn cancel(&self, key: &ThreadKey) -> Result<bool, ThreadError> {
        let thread = self.reader(key);
        for _ in 0..CANCEL_TRIES {
            if thread.signal(&Request::Cancel).await? {
                return Ok(true);
            }
            let cancel = |log: &mut Log| {
                let has_turn = log.state.open.is_some();
                if has_turn {
                    log.abandon();
                }
                has_turn
            };
            match Editing::begin(thread.clone()).await {
                Err(ThreadError::Conflict) => {}
                editing => {
                    let had_turn = editing?.commit(cancel).await?;
                    self.cancel_given_up_tasks(key).await;
                    return Ok(had_turn);
                }
            }
        }
        Err(ThreadError::Conflict)
    }
}

/// Loads the top conversation's message with this id, and returns it with its position.
async fn find_message(thread: &Reader, id: u64) -> Result<(usize, Message), ThreadError> {
    let rows = thread.rows(Rows::After { seq: id.saturating_sub(1), limit: 1 }).await?;
    match thread.whole(&rows).await?.pop() {
        Some(Record { seq, depth: 0, entry: Entry::Message { position, message, .. }, .. })
            if seq == id =>
        {
            Ok((position, message))
        }
        _ => Err(ThreadError::NotFound),
    }
}

/// Removes the messages that have yet to enter the conversation, and returns the sequence numbers
/// of their records.
fn take_undelivered(state: &mut State) -> Vec<u64> {
    let submitted = state.tasks.values_mut().filter(|task| task.state == TaskState::Submitted);
    let submitted = submitted.filter_map(|task| task.records.pop());
    state.queue.drain(..).map(|(seq, _)| seq).chain(submitted).collect()
}

/// Cancels the tasks that were open where the log was cut. If they are a fork's copies, they are
/// kept out of the store's index.
fn cancel_tasks(log: &mut Log, are_copies: bool) {
    for id in log.state.tasks.keys().cloned().collect::<Vec<_>>() {
        // Its turn stays open, so that a reply can be regenerated.
        log.append_top(Entry::Task { id, state: TaskState::Cancelled, text: None });
    }
    if are_copies && let Some(outbox) = &mut log.outbox {
        outbox.batch.tasks.clear();
    }
}

/// Of the remote tasks that were open before a rewind, leaves those to be cancelled that no turn waits for any more.
fn give_up_removed(log: &mut Log, mut tasks: Vec<RemoteTaskId>) {
    let awaited = log.state.awaited_remote_tasks();
    tasks.retain(|task| !awaited.contains(task));
    if tasks != log.state.to_cancel {
        log.append_top(Entry::ToCancel { tasks });
    }
}

/// Abandons the open turn if it has unfinished work, since that must not be run again from an
/// edited log.
fn close_open_work(log: &mut Log) {
    let is_under_way = |state: &State, turn| {
        let is_open = |frame: &Frame| match frame.as_wait() {
            Some(wait) => wait.verdict.is_none(),
            None => !frame.has_ended(),
        };
        state.top.round.is_some() || state.children(turn).any(|(_, frame)| is_open(frame))
    };
    if log.state.open.is_some_and(|turn| is_under_way(&log.state, turn)) {
        log.abandon();
    }
}

/// The rows that a fork copies.
#[derive(Default)]
struct Prefix {
    /// The id and role of the last message to keep.
    last: Option<(u64, Role)>,
    rows: Vec<Row>,
    is_complete: bool,
}

impl Prefix {
    fn add(&mut self, row: Row) -> Result<(), ThreadError> {
        if let Some((id, role)) = self.last
            && row.seq > id
            && !self.is_complete
        {
            // A reply keeps the results of its calls, and the end of its turn.
            let record = codec::decode(&row)?;
            self.is_complete = match record.entry {
                _ if role == Role::User => true,
                Entry::Message { message, .. } => record.depth == 0 && message.role != Role::Tool,
                Entry::Turn { .. } => record.depth == 0,
                _ => false,
            };
        }
        if !self.is_complete {
            self.rows.push(row);
        }
        Ok(())
    }
}
