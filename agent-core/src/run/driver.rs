//! The top of the run tree. It loads the conversation, runs the turn, and records how it ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::input::Input;
use super::journal::{Outbox, Request};
use super::tree::Tree;
use super::turn_loop::{emit_turn_end, run_turn};
use super::writer::{Claim, DEFAULT_LEASE};
use super::{Run, unique_id};
use crate::log::Entry;
use crate::sync::lock;
use crate::threads::Reader;
use crate::{
    AgentContext, AgentKind, Error, Faults, History, Message, Outcome, Output, Registry, RunError,
    Status, ThreadStore,
};

const MIN_LEASE: Duration = Duration::from_millis(100);

/// The state of a run. It lives outside the turn's future, so it can record a cancellation after
/// that future is dropped.
pub(super) struct Driver {
    /// The agent that the run began with.
    pub(super) first: AgentContext,
    /// The agent that has the conversation now. A handoff changes it.
    pub(super) context: AgentContext,
    pub(super) history: History,
    pub(super) store: Option<Reader>,
    claim: Option<Claim>,
    /// Whether the journal has the conversation's state.
    has_state: bool,
    /// The number of this run's first record, once it has taken its input.
    pub(super) began: Option<u64>,
    /// Whether the run's input was a plain message that was taken as the answer to a question.
    pub(super) answers_by_message: bool,
    /// The variables that a task was enqueued with, as JSON text.
    pub(super) earlier_variables: BTreeMap<String, String>,
    /// How often a task's turn has paused for what its caller cannot give.
    pub(super) denials: usize,
    /// The answer of a finished turn. It is returned even if the run is stopped just afterwards.
    answer: Option<Output>,
}

/// Where a run's conversation comes from.
struct Source {
    store: Result<Option<Arc<dyn ThreadStore>>, &'static str>,
    lease: Duration,
}

pub(super) async fn drive(run: Run) -> Result<Outcome, RunError> {
    let (mut driver, source, input) = Driver::new(run);
    let tree = Arc::clone(&driver.first.tree);
    let _stop_spawned_work = tree.stop().clone().drop_guard();
    let result = tokio::select! {
        biased;
        result = driver.run(source, input) => result,
        error = tree.stopped() => Err(error),
    };
    let result = driver.finish(result).await;
    emit_turn_end(&driver.context, &result);

    let (history, usage, thread) =
        (std::mem::take(&mut driver.history), tree.usage(), tree.thread.clone());
    match result {
        Ok(status) => Ok(Outcome { status, history, usage, thread }),
        Err(error) => {
            let explanation =
                lock(&tree.explanation).take().filter(|_| matches!(error, Error::Refused));
            Err(RunError { error, history, usage, thread, explanation })
        }
    }
}

/// Leaves the run's message for the turn that is running on its thread.
pub(super) async fn enqueue(run: Run) -> Result<(), Error> {
    let (driver, source, input) = Driver::new(run);
    let misuse =
        || Error::from(Faults::one("store", "only a message on a stored thread can be enqueued"));
    let store = source.store.ok().flatten().ok_or_else(misuse)?;
    driver.first.node.find_root()?;
    let reader = Reader { store, key: driver.first.thread_key() };
    // The agent that has the conversation may have middleware of its own.
    let speakers = reader.state().await?.speakers;
    driver.first.tree.journal.lock().state.speakers = speakers;
    let mut message = match input {
        Input::Message(message) => message,
        Input::Submission(submission) => {
            return driver.enqueue_submission(&reader, submission).await;
        }
        _ => return Err(misuse()),
    };
    let speaker = driver.speaker();
    // No other kind of agent can take a message into account in the middle of its work.
    if speaker.node.agent.profile().kind != AgentKind::Assistant {
        let is_running = reader.info().await?.is_some_and(|info| info.is_held);
        return Err(if is_running { Error::Busy } else { Error::NotRunning });
    }
    speaker.check_input(&mut message, &speaker.node.chain.middleware).await?;
    if reader.signal(&Request::Message(message)).await? { Ok(()) } else { Err(Error::NotRunning) }
}

/// Picks the store of a run, or says why its history and store do not go together.
fn choose_store(
    history: Option<&History>,
    store: Option<Arc<dyn ThreadStore>>,
    registry: Option<&Registry>,
    input: &Input,
) -> Result<Option<Arc<dyn ThreadStore>>, &'static str> {
    let Some(history) = history else {
        let store = store.or_else(|| registry?.store());
        if store.is_none() && !matches!(input, Input::Message(_)) {
            return Err(
                "there is nothing to go on from: give the run `.history(..)` or `.store(..)`",
            );
        }
        return Ok(store);
    };
    if store.is_some() {
        return Err("a run takes a history or a store, not both");
    }
    // Otherwise its pause could be resumed a second time from the store, and new turns would not
    // be saved.
    if history.is_stored() {
        return Err(
            "this conversation is kept in a store: name its thread instead of passing it, \
             or fork it with `Threads::fork`",
        );
    }
    Ok(None)
}

impl Driver {
    fn new(run: Run) -> (Self, Source, Input) {
        let Run { agent, input, history, store, lease, options } = run;
        let registry = agent.profile().registry.as_ref();
        let store = choose_store(history.as_ref(), store, registry, &input);
        let lease = lease.or_else(|| registry.and_then(Registry::lease)).unwrap_or(DEFAULT_LEASE);

        let named = || history.as_ref()?.thread().map(str::to_owned);
        let thread = options.caller.thread.clone().or_else(named).unwrap_or_else(unique_id);
        let tree = Arc::new(Tree::new(options, thread));
        let first = AgentContext::first(agent, &tree);
        let driver = Self {
            context: first.clone(),
            first,
            history: history.unwrap_or_default(),
            store: None,
            claim: None,
            has_state: false,
            began: None,
            answers_by_message: false,
            earlier_variables: BTreeMap::new(),
            denials: 0,
            answer: None,
        };
        (driver, Source { store, lease }, input)
    }

    async fn run(&mut self, source: Source, input: Input) -> Result<Status, Error> {
        let is_unnamed = self.first.tree.options.caller.thread.is_none();
        if is_unnamed
            && matches!((&source.store, &input), (Ok(Some(_)), Input::Decisions(_) | Input::Retry))
        {
            let fault = "name the thread to continue with `Caller::thread`";
            return Err(Faults::one("thread", fault).into());
        }
        self.load(source, input.task()).await?;
        let journal = Arc::clone(&self.first.tree.journal);
        let Some(mut origin) = self.accept(input).await? else {
            return Ok(Status::Paused(journal.lock().state.pending()));
        };
        loop {
            if self.has_tasks_to_cancel() {
                Box::pin(self.cancel_given_up_tasks()).await?;
            }
            let status =
                run_turn(&mut self.context, origin, &mut self.history, self.store.as_ref()).await?;
            let output = match &status {
                Status::Completed(output) => output,
                Status::Paused(pending) if self.deny_unattended(pending)? => continue,
                Status::Paused(_) => return Ok(status),
            };
            if self.store.is_none() && journal.lock().state.queue.is_empty() {
                return Ok(status);
            }
            self.answer = Some(output.clone());
            let is_assistant = self.context.node.agent.profile().kind == AgentKind::Assistant;
            if !is_assistant {
                journal.lock().deliver_shown();
            }
            if self.has_tasks_to_cancel() {
                Box::pin(self.cancel_given_up_tasks()).await?;
            }
            let has_late_messages = || !journal.lock().state.queue.is_empty();
            if !has_late_messages() {
                journal.release().await?;
            }
            if !has_late_messages() {
                return Ok(status);
            }
            // A message that came after the model's last step gets a turn of its own.
            let (position, mut late) = {
                let state = &journal.lock().state;
                (state.top.length, state.deliveries(state.top.length))
            };
            // Other agents read only their turn's request.
            if !is_assistant {
                late.truncate(1);
            }
            origin = self.begin_turn(position, late);
        }
    }

    async fn load(
        &mut self,
        Source { store, lease }: Source,
        task: Option<String>,
    ) -> Result<(), Error> {
        let tree = Arc::clone(&self.first.tree);
        let store = store.map_err(|fault| Faults::one("history", fault))?;
        tree.options.budget.validate()?;
        if lease < MIN_LEASE {
            return Err(Faults::one("lease", format!("must be at least {MIN_LEASE:?}")).into());
        }
        tree.check_running()?;
        self.first.node.find_root()?;
        if let Some(store) = store {
            let reader = Reader { store, key: self.first.thread_key() };
            let outbox = Outbox::new(task, tree.options.outputs.clone());
            let claim = Claim::new(reader.clone(), &tree.journal, outbox, lease, tree.deadline);
            if !self.claim.insert(claim).is_loaded().await {
                // Closing the claim gives the cause.
                return Err(Error::Cancelled);
            }
            self.history = History::of_stored(&tree.journal.lock().state, &tree.thread);
            self.store = Some(reader);
        } else {
            tree.journal.lock().state = self.history.lend_state(&tree.thread);
        }
        self.has_state = true;
        tree.notes.get_or_init(|| self.history.notes().share());
        Ok(())
    }

    /// Records the state of the open turn after the run has failed.
    fn record_failure(&mut self, error: &Error) {
        let tree = &self.first.tree;
        let open = tree.journal.lock().state.open;
        let Some((began, turn)) = self.began.zip(open) else { return };
        let shown = self.context.take_streamed_text();
        self.context.emit_usage();
        // If the agent that asked no longer exists, reopening its question would make every later
        // message fail too.
        if !(self.answers_by_message && matches!(error, Error::Invalid(_))) {
            self.first.reopen_decisions(turn);
        }

        let mut log = tree.journal.lock();
        // The caller never saw these waits. Withdraw them, so that they are asked again when the
        // turn is continued.
        let waits = log.state.waits(turn).into_iter();
        let unannounced = waits.filter(|(id, wait)| *id > began && wait.verdict.is_none());
        for frame in unannounced.map(|(id, _)| id).collect::<Vec<_>>() {
            log.append_about(frame, Entry::Withdrawn { frame });
        }
        if tree.is_suspended() {
            log.append_top(Entry::Resumed { frame: turn });
        } else if !log.state.pending().is_empty() {
            log.append_top(Entry::Paused { frame: turn });
        } else {
            if !shown.is_empty()
                && log.state.top.round.is_none()
                && !matches!(error, Error::Blocked(_) | Error::Middleware(_) | Error::Output { .. })
            {
                let reply = Message::assistant(shown).with_sender(self.context.node.key().clone());
                let position = log.state.top.length;
                log.append_top(Entry::message(position, Message { cut: true, ..reply }));
            }
            let text = self.context.masked(&error.public_message());
            log.append_top(Entry::Stopped { code: error.code().into(), error: text });
        }
        drop(log);
        self.stop_task(error);
    }

    /// Emits a result for each call that the failure cut off.
    fn emit_open_results(&mut self) {
        let results = {
            let state = &mut self.first.tree.journal.lock().state;
            self.history.messages_mut().append(&mut state.top.messages);
            let turn = state.open.filter(|_| self.began.is_some() && state.pending().is_empty());
            turn.map(|turn| state.missing_results(turn)).unwrap_or_default()
        };
        let calls = self.history.iter().rfind(|message| !message.tool_calls.is_empty());
        for (_, result) in results {
            let mut calls = calls.into_iter().flat_map(|message| &message.tool_calls);
            if let Some(call) = calls.find(|call| result.tool_call_id.as_ref() == Some(&call.id)) {
                self.context.emit_tool_result(call, &result, None);
            }
        }
    }

    async fn finish(&mut self, result: Result<Status, Error>) -> Result<Status, Error> {
        let tree = Arc::clone(&self.first.tree);
        let is_over = tree.journal.lock().state.open.is_none();
        let result = match (result, self.answer.take(), lock(&tree.decision_error).take()) {
            (Err(_), Some(answer), _) if is_over => Ok(Status::Completed(answer)),
            (Ok(Status::Paused(_)), _, Some(error)) => Err(error),
            (result, ..) => result,
        };
        match &result {
            Err(error) => {
                self.record_failure(error);
                if self.context.is_streaming() {
                    self.emit_open_results();
                }
            }
            Ok(Status::Paused(pending)) if self.began.is_some() => self.pause_task(pending),
            Ok(_) => {}
        }
        // A completed turn has freed its thread, so it may write no more.
        let is_released = self.store.is_some() && matches!(result, Ok(Status::Completed(_)));
        let to_cancel = if is_released { Vec::new() } else { self.take_tasks_to_cancel() };
        let saved = match self.claim.take() {
            Some(claim) => claim.close().await,
            None => Ok(()),
        };
        if saved.is_ok() {
            self.start_cancelling(to_cancel);
        }
        let cleanups = std::mem::take(&mut *lock(&tree.cleanups));
        futures_util::future::join_all(cleanups).await;
        tree.forget_if_erased().await;
        if self.has_state {
            self.history.return_state(std::mem::take(&mut tree.journal.lock().state));
        }
        saved?;
        match (result?, lock(&tree.deferred_error).take()) {
            (Status::Completed(_), Some(error)) => Err(error),
            (Status::Paused(_), deferred) => {
                // Returning the error would hide the pause, which is already saved and waits for
                // the caller.
                if let Some(error) = deferred {
                    tracing::error!(%error, "a run that paused had a failure");
                }
                // Another process may have cancelled the turn, or left a message, as it paused.
                let pending = self.history.pending();
                if pending.is_empty() { Err(Error::Cancelled) } else { Ok(Status::Paused(pending)) }
            }
            (completed, None) => Ok(completed),
        }
    }
}

impl Drop for Driver {
    /// A dropped run is recorded as cancelled.
    fn drop(&mut self) {
        if self.claim.is_some() && !std::thread::panicking() {
            self.record_failure(&Error::Cancelled);
        }
    }
}
