//! Begins, continues and ends the turn of a [task](crate::tasks).

use std::sync::Arc;

use serde_json::Value;

use super::driver::Driver;
use super::input::Input;
use super::journal::Request;
use super::task_log::Ending;
use super::{Caller, Run};
use crate::log::{Entry, Origin, Submission, Verdict};
use crate::store::{Rows, TaskInfo, TaskState};
use crate::tasks::{Outputs, Rejected};
use crate::threads::Reader;
use crate::{
    Error, Faults, Message, Pending, PublicError, Subagent, ThreadError, ToolCall, Variables,
};

/// A task whose process has died this often is likely to be the cause.
const MAX_TAKEOVERS: u32 = 3;
/// An agent that asks again after this many denials is not going to stop.
const MAX_DENIALS: usize = 3;
const NO_APPROVAL: &str = "this call needs a person's approval, which cannot be given in this task";
const NO_RESULT: &str =
    "this call waits for a result from the application, which cannot be given in this task";

/// [Tasks](crate::tasks). They need a store.
impl Run {
    /// Starts a new task, or continues the task whose question this answers.
    ///
    /// If it is not the task's turn, the run stores nothing and fails with [`Error::Busy`]. You can then
    /// [enqueue](Run::enqueue) the message. If the task exists already, or has had its answer, it fails with [`Error::NotPending`].
    pub fn submit(agent: impl Subagent, caller: impl Into<Caller>, submission: Submission) -> Self {
        Self::with_input(Arc::new(agent), caller.into(), Input::Submission(Box::new(submission)))
    }

    /// Runs a task that was enqueued, or continues one that crashed or was suspended.
    /// The task's thread and user replace the caller's.
    ///
    /// It fails with [`Error::Busy`] if it is not the task's turn, and [`Error::NotPending`] if it has changed since `info`.
    pub fn take_up(agent: impl Subagent, caller: impl Into<Caller>, info: &TaskInfo) -> Self {
        let caller = Caller { identity: info.key.identity.clone(), ..caller.into() };
        let input = Input::Task(info.task.id.clone(), info.task.records.last().copied());
        Self::with_input(Arc::new(agent), caller.thread(&info.key.thread), input)
    }

    /// Stores what is pushed to `outputs` among the task's records, and gives it a copy of each record.
    pub fn outputs(mut self, outputs: &Outputs) -> Self {
        self.options.outputs = Some(outputs.clone());
        self
    }

    /// Promises that the task's id is random, which saves checking whether it exists already.
    pub fn assume_new_task(mut self) -> Self {
        self.options.is_new_task = true;
        self
    }
}

/// The messages that a turn which was set aside repeats at the end of the conversation, to continue there.
struct Resumption {
    request: Message,
    /// A reply with its open calls, and their frames.
    calls: Option<(Message, Vec<u64>)>,
}

impl Driver {
    fn thread(&self) -> Result<&Reader, Error> {
        self.store.as_ref().ok_or_else(|| Faults::one("store", "a task needs one").into())
    }

    /// Masks a message and passes it through middleware. A refused message loses its content, and the refusal is returned.
    pub(super) async fn check_submission(&self, submission: &mut Submission) -> Option<Error> {
        let speaker = self.speaker();
        let Submission { message, details, original, was_changed, variables, answers, .. } =
            submission;
        let before = message.clone();
        if let Err(error) = speaker.check_input(message, &speaker.node.chain.middleware).await {
            (*message, *details, *original) = (Message::user(""), None, None);
            *was_changed = true;
            return Some(error);
        }
        if answers.is_some() {
            // It will be a tool's result, which holds no secret.
            speaker.mask().content(&mut message.content);
        }
        *was_changed = before != *message;
        original.take_if(|_| *was_changed);
        let mask = speaker.mask().without_secrets();
        if let Some(json) = details {
            mask.json(json);
        }
        // Masking could damage a file in it, so it stays whole or goes.
        *was_changed |=
            original.take_if(|json| !mask.is_empty() && mask.copy(json) != *json).is_some();
        *variables = self.given_variables();
        None
    }

    /// Stores a message for a task whose turn has not come.
    pub(super) async fn enqueue_submission(
        &self,
        thread: &Reader,
        mut submission: Box<Submission>,
    ) -> Result<(), Error> {
        let error = self.check_submission(&mut submission).await;
        let refusal = error.as_ref().map(|error| self.ending(error));
        thread.deliver(Request::Submit { submission, refusal }).await?;
        error.map_or(Ok(()), Err)
    }

    pub(super) async fn accept_submission(
        &mut self,
        mut submission: Box<Submission>,
    ) -> Result<Origin, Error> {
        let may_exist = submission.answers.is_none() && !self.first.tree.options.is_new_task;
        let thread = self.thread()?;
        if may_exist && thread.task(&submission.task).await?.is_some()
            || !self.first.tree.journal.lock().takes(&submission)
        {
            return Err(Error::NotPending);
        }
        if self.state(|state| state.next_task().is_some()) {
            return Err(Error::Busy);
        }
        let error = self.check_submission(&mut submission).await;
        let refusal = error.as_ref().map(|error| self.ending(error));
        let (id, message) = (submission.task.clone(), submission.message.clone());
        {
            // Signals may have brought other messages meanwhile.
            let mut log = self.first.tree.journal.lock();
            if !log.takes(&submission) {
                return Err(Error::NotPending);
            }
            if log.state.next_task().is_some() {
                return Err(Error::Busy);
            }
            log.submit(submission, refusal);
        }
        match error {
            Some(error) => Err(error),
            None if self.state(|state| state.tasks.contains_key(&id)) => {
                self.begin_task(id, message).await
            }
            None => Err(self.failure(Rejected::new("it is over a limit"))),
        }
    }

    pub(super) async fn accept_task(
        &mut self,
        id: String,
        last: Option<u64>,
    ) -> Result<Origin, Error> {
        let state = self.state(|state| {
            let task = state.tasks.get(&id).filter(|task| task.state.is_active());
            let task = task
                .filter(|task| task.records.last() == last.as_ref())
                .ok_or(Error::NotPending)?;
            (state.next_task() == Some(&id)).then_some(task.state).ok_or(Error::Busy)
        })?;
        if state == TaskState::Working {
            return self.continue_task();
        }
        let thread = self.thread()?;
        let rows = thread.rows(Rows::Numbered(last.into_iter().collect())).await?;
        let Some(Entry::Submitted(submission)) =
            thread.whole(&rows).await?.pop().map(|it| it.entry)
        else {
            return Err(ThreadError::NotFound.into());
        };
        self.earlier_variables = submission.variables;
        self.begin_task(id, submission.message).await
    }

    /// Takes up the open turn, which is a task's.
    pub(super) fn continue_task(&mut self) -> Result<Origin, Error> {
        let is_exhausted = self.state(|state| {
            state.open_task().is_some_and(|it| it.has_crashed() && it.takeovers >= MAX_TAKEOVERS)
        });
        let origin = self.go_on();
        if is_exhausted {
            return Err(self.give_up(format!("It was interrupted {} times.", MAX_TAKEOVERS + 1)));
        }
        self.first.tree.journal.lock().change_task(TaskState::Working, None);
        Ok(origin)
    }

    /// Gives the conversation to the submitted task that is next in line.
    async fn begin_task(&mut self, id: String, message: Message) -> Result<Origin, Error> {
        let resumption = self.prepare_resumption(&id).await?;
        let working = Entry::Task { id: id.clone(), state: TaskState::Working, text: None };
        let journal = Arc::clone(&self.first.tree.journal);
        let is_answer = {
            let mut log = journal.lock();
            let is_open = log.state.task.as_ref() == Some(&id);
            if !is_open {
                log.set_aside();
                if !log.state.pending().is_empty() {
                    let fault = "This conversation waits for a decision outside of any task.";
                    log.end_task(&id, (TaskState::Rejected, Some(fault.into())));
                    return Err(self.failure(Rejected::new(fault)));
                }
                log.prepare_for_request();
            }
            let is_answer = is_open || resumption.is_some();
            if let Some(Resumption { request, calls }) = resumption {
                let (position, (reply, frames)) = (log.state.top.length, calls.unzip());
                log.append_top(Entry::message(position, request));
                let calls = frames.unwrap_or_default();
                log.append_top(Entry::TakenUp { task: id, position, calls });
                if let Some(reply) = reply {
                    log.append_top(Entry::message(position + 1, reply));
                }
            }
            is_answer
        };
        if !is_answer {
            self.record_run();
            self.inherit(&self.earlier_variables);
            let position = self.state(|state| state.top.length);
            return Ok(self.begin_turn(position, vec![working, Entry::message(position, message)]));
        }

        let origin = self.go_on();
        let mut log = journal.lock();
        let waits = log.state.waits(origin.turn).into_iter();
        let mut questions =
            waits.filter(|(_, it)| it.verdict.is_none() && it.pending.is_question());
        if let Some(wait) = questions.next().map(|(wait, _)| wait) {
            let verdict = Verdict::Answered(message.content);
            log.append_about(wait, Entry::Decision { wait, verdict, by: None });
        }
        log.append(origin, Entry::Resumed { frame: origin.turn });
        log.append(origin, working);
        Ok(origin)
    }

    /// A result must follow its call, so a turn that was set aside repeats its request and its open calls.
    async fn prepare_resumption(&self, id: &str) -> Result<Option<Resumption>, Error> {
        let found = self.state(|state| {
            let aside = state.tasks.get(id)?.aside.as_ref()?;
            let calls = state.children(aside.turn);
            let mut open: Vec<_> =
                calls.filter_map(|(call, it)| Some((it.as_work()?.position?, call))).collect();
            open.sort_unstable();
            Some((state.turn(aside.turn)?.request, aside.calls, open))
        });
        let Some((request, calls, open)) = found else { return Ok(None) };
        let thread = self.thread()?;
        let request = thread.message_at(request).await?;
        let Some(position) = calls else { return Ok(Some(Resumption { request, calls: None })) };
        let Message { tool_calls, sender, .. } = thread.message_at(position).await?;
        // Providers refuse an id, or a signed item, that a conversation has twice.
        let copy = |&(result, frame): &(usize, u64)| {
            let call = tool_calls.get(result.checked_sub(position + 1)?)?;
            let id = format!("call_{}", &super::unique_id()[..12]);
            Some((ToolCall::new(id, &call.name, &call.arguments), frame))
        };
        let (copies, frames): (Vec<_>, _) = open.iter().filter_map(copy).unzip();
        let reply = Message { sender, ..Message::assistant("").with_calls(copies) };
        Ok(Some(Resumption { request, calls: Some((reply, frames)) }))
    }

    /// Lets the run read the variables that earlier runs were given.
    pub(super) fn inherit<'a>(&self, given: impl IntoIterator<Item = (&'a String, &'a String)>) {
        let mut inherited = Variables::default();
        for (name, json) in given {
            inherited.set(name, serde_json::from_str::<Value>(json).unwrap_or_default());
        }
        self.first.tree.inherited.get_or_init(|| inherited);
    }

    /// In a task, denies everything pending that its caller cannot settle. Returns whether the turn continues.
    pub(super) fn deny_unattended(&mut self, pending: &[Pending]) -> Result<bool, Error> {
        let Some(reason) = pending.iter().find_map(denial) else { return Ok(false) };
        if self.state(|state| state.task.is_none()) {
            return Ok(false);
        }
        self.denials += 1;
        if self.denials > MAX_DENIALS {
            return Err(self.give_up(format!("The agent insisted, but {reason}.")));
        }
        let mut log = self.first.tree.journal.lock();
        let waits = log.state.waits(log.state.top_origin().turn).into_iter();
        let undecided = waits.filter(|(_, wait)| wait.verdict.is_none());
        let denials: Vec<_> =
            undecided.filter_map(|(id, it)| Some((id, denial(&it.pending)?))).collect();
        for (wait, reason) in denials {
            let verdict = Verdict::Denied(reason.into());
            log.append_about(wait, Entry::Decision { wait, verdict, by: None });
        }
        self.context = self.first.clone();
        Ok(true)
    }

    /// Fails the open turn's task, for a reason that its caller may read.
    fn give_up(&self, reason: String) -> Error {
        let mut log = self.first.tree.journal.lock();
        if let Some(id) = log.state.task.clone() {
            log.end_task(&id, (TaskState::Failed, Some(reason.clone())));
        }
        self.failure(PublicError::new(reason))
    }

    fn failure(&self, source: impl Into<crate::BoxError>) -> Error {
        Error::Agent { agent: self.first.agent().into(), source: source.into() }
    }

    /// Records that the open turn's task, if it has one, waits for an answer.
    pub(super) fn pause_task(&self, pending: &[Pending]) {
        let question = pending.first().map(Pending::to_string);
        self.first.tree.journal.lock().change_task(TaskState::Waiting, question);
    }

    /// Records what an error means for the open turn's task, if it has one.
    pub(super) fn stop_task(&self, error: &Error) {
        let Some(id) = self.state(|state| state.task.clone()) else { return };
        // The task is left as a crash leaves it, for a run that finds the store back.
        if matches!(error, Error::Store(_)) {
            return;
        }
        let ending = (!self.first.tree.is_suspended()).then(|| self.ending(error));
        let mut log = self.first.tree.journal.lock();
        match ending {
            Some(ending) => log.end_task(&id, ending),
            None => _ = log.append_top(Entry::Suspended),
        }
    }

    /// How an error ends a task. Most causes are not told to the caller, since they may name hosts, paths or prompts.
    fn ending(&self, error: &Error) -> Ending {
        let (state, text) = match error {
            Error::Cancelled => (TaskState::Cancelled, None),
            Error::Agent { source, .. } if source.is::<Rejected>() => {
                (TaskState::Rejected, Some(source.to_string()))
            }
            Error::Blocked(refusal) => (TaskState::Rejected, Some(refusal.message.clone())),
            Error::Budget(_) => (TaskState::Failed, Some(format!("The agent stopped: {error}."))),
            _ => (TaskState::Failed, None),
        };
        (state, text.map(|text| self.context.masked(&text)))
    }
}

/// Why a task's caller cannot settle this. They can only answer questions.
fn denial(pending: &Pending) -> Option<&'static str> {
    (!pending.is_question()).then(|| if pending.is_approval() { NO_APPROVAL } else { NO_RESULT })
}
