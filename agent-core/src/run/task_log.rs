//! What a run writes about tasks, and the store's index of them.

use super::journal::Log;
use crate::log::{Entry, Origin, Record, Submission};
use crate::store::{TaskRow, TaskState};

/// Every turn loads the state of all waiting tasks, so their number is limited.
const MAX_OPEN_TASKS: usize = 1000;
/// Reading a task reads all its records, so one cannot go on asking for ever.
const MAX_RECORDS_TO_ANSWER: usize = 10_000;

/// How a task ends, and what its caller is told of the cause.
pub(crate) type Ending = (TaskState, Option<String>);

impl Log {
    /// Brings the index up to date with the record that is about to be applied.
    pub(super) fn index(&mut self, record: &Record) {
        let Record { seq, at: updated, depth, ref entry, .. } = *record;
        let (Some(outbox), Some((id, state))) =
            (&mut self.outbox, self.state.task_of(depth, entry))
        else {
            return;
        };
        if let Some(outputs) =
            outbox.outputs.as_ref().filter(|_| outbox.task.as_deref() == Some(id))
        {
            outputs.copy_record(record);
        }
        let rows = &mut outbox.batch.tasks;
        if let Some(row) = rows.iter_mut().find(|row| row.id == id) {
            (row.state, row.updated) = (state, updated);
            return row.records.push(seq);
        }
        let (owner, earlier) = match (self.state.tasks.get(id), entry) {
            (Some(task), _) => (&task.owner, &task.records[..]),
            (None, Entry::Submitted(submission)) => (&submission.owner, &[][..]),
            (None, _) => return,
        };
        let (owner, records) = (owner.clone(), [earlier, &[seq]].concat());
        rows.push(TaskRow { id: id.to_owned(), owner, state, updated, records });
    }

    /// Whether the message is still wanted, as far as this run knows. Only the index knows of tasks that ended in earlier runs.
    pub(super) fn takes(&self, submission: &Submission) -> bool {
        let id = &submission.task;
        match (self.state.tasks.get(id), submission.answers) {
            (Some(task), Some(seq)) => {
                task.state == TaskState::Waiting && task.records.last() == Some(&seq)
            }
            (None, None) => {
                self.outbox.iter().flat_map(|it| &it.batch.tasks).all(|it| it.id != *id)
            }
            _ => false,
        }
    }

    /// Records a task's message, and ends the task if that was refused.
    pub(super) fn submit(&mut self, submission: Box<Submission>, refusal: Option<Ending>) {
        if !self.takes(&submission) {
            return;
        }
        let id = submission.task.clone();
        let excess = match self.state.tasks.get(&id) {
            None if self.state.tasks.len() >= MAX_OPEN_TASKS => Some(format!(
                "This conversation has {MAX_OPEN_TASKS} tasks that wait. Answer or cancel some, or start another."
            )),
            Some(task) if task.records.len() >= MAX_RECORDS_TO_ANSWER => {
                Some("This task is too long. Start another.".to_owned())
            }
            _ => None,
        };
        self.append(Origin::default(), Entry::Submitted(submission));
        if let Some(ending) = refusal.or(excess.map(|it| (TaskState::Rejected, Some(it)))) {
            self.end_task(&id, ending);
        }
    }

    /// Records a new state of the open turn's task, if it has one.
    pub(super) fn change_task(&mut self, state: TaskState, text: Option<String>) {
        self.record_outputs();
        if let Some(id) = self.state.task.clone() {
            self.append_top(Entry::Task { id, state, text });
        }
    }

    /// Ends a task that has not ended, and gives up its turn.
    pub(crate) fn end_task(&mut self, id: &str, (state, text): Ending) {
        if self.state.task.as_deref() == Some(id) {
            self.change_task(state, text);
            self.abandon();
        } else if self.state.tasks.contains_key(id) {
            self.append(Origin::default(), Entry::Task { id: id.to_owned(), state, text });
            self.snapshot_if_due();
        }
    }

    /// Lets the conversation go on without the open turn, if that is a task's which waits for an answer.
    pub(super) fn set_aside(&mut self) {
        if self.state.open_task().is_none_or(|task| task.state == TaskState::Working) {
            return;
        }
        let placeholders = self.state.placeholders();
        self.append_top(Entry::SetAside);
        for (position, message) in placeholders {
            self.append_top(Entry::message(position, message));
        }
        self.deliver();
        self.snapshot_if_due();
    }

    /// Readies the conversation for a new request, once any task that waits is set aside.
    pub(super) fn prepare_for_request(&mut self) {
        self.abandon();
        // Any earlier, the notice could split another turn, or be taken for a request to retry.
        if let Some(notice) = self.state.dropped_questions_notice() {
            self.append_top(Entry::message(self.state.top.length, notice));
            self.append_top(Entry::Announced);
        }
    }

    pub(super) fn record_outputs(&mut self) {
        let is_working = self.state.open_task().is_some_and(|it| it.state == TaskState::Working);
        let outputs = self.outbox.as_ref().and_then(|outbox| outbox.outputs.as_ref());
        let values = outputs.filter(|_| is_working).map(|it| it.take()).unwrap_or_default();
        if !values.is_empty() {
            self.append_top(Entry::TaskOutput { values });
        }
    }
}
