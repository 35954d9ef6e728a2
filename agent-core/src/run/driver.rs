//! The top of the run tree: loads the conversation, plays one turn, and leaves everything in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::input::Input;
use super::journal::{Outbox, Request};
use super::play::{announce, play};
use super::tree::Tree;
use super::writer::{Claim, DEFAULT_LEASE};
use super::{Run, unique_id};
use crate::log::Entry;
use crate::subagent::Kind;
use crate::threads::Reader;
use crate::{
    AgentContext, Error, Faults, History, Message, Outcome, Output, Registry, RunError, Status,
    ThreadStore, lock,
};

const MIN_LEASE: Duration = Duration::from_millis(100);

/// The state that outlives the turn's future when that is dropped.
pub(super) struct Driver {
    /// The agent that the run began with, and the one that is speaking.
    pub(super) first: AgentContext,
    pub(super) context: AgentContext,
    pub(super) history: History,
    pub(super) store: Option<Reader>,
    claim: Option<Claim>,
    /// Whether the journal has the conversation's state.
    has_state: bool,
    /// The number of this run's first record, once it has taken its input.
    pub(super) began: Option<u64>,
    pub(super) answers_by_message: bool,
    /// The variables that a task was enqueued with, as JSON text.
    pub(super) earlier_variables: BTreeMap<String, String>,
    /// How often a task's turn has paused for what its caller cannot give.
    pub(super) denials: usize,
    /// The answer of a turn that is over, which stands even if the run is stopped just afterwards.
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
    let result = driver.wind_up(result).await;
    announce(&driver.context, &result);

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
    speaker.check_input(&mut message, &speaker.node.chain.middleware).await?;
    if reader.signal(&Request::Message(message)).await? { Ok(()) } else { Err(Error::NotRunning) }
}

impl Driver {
    fn new(run: Run) -> (Self, Source, Input) {
        let Run { agent, input, history, store, lease, options } = run;
        let registry = agent.profile().registry.as_ref();
        let store = match (&history, store) {
            (None, store) => match store.or_else(|| registry?.store()) {
                None if !matches!(input, Input::Message(_)) => Err(
                    "there is nothing to go on from: give the run `.history(..)` or `.store(..)`",
                ),
                store => Ok(store),
            },
            (Some(_), Some(_)) => Err("a run takes a history or a store, not both"),
            // Its pause could be resumed a second time from the store, and new turns would not be saved.
            (Some(history), None) if history.is_stored() => Err(
                "this conversation is kept in a store: name its thread instead of passing it, or fork it with `Threads::fork`",
            ),
            (Some(_), None) => Ok(None),
        };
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
        self.load(source, input.task()).await?;
        let journal = Arc::clone(&self.first.tree.journal);
        let Some(mut origin) = self.accept(input).await? else {
            return Ok(Status::Paused(journal.lock().state.pending()));
        };
        loop {
            let status =
                play(&mut self.context, origin, &mut self.history, self.store.as_ref()).await?;
            let output = match &status {
                Status::Completed(output) => output,
                Status::Paused(pending) if self.deny_unattended(pending)? => continue,
                Status::Paused(_) => return Ok(status),
            };
            if self.store.is_none() && journal.lock().state.queue.is_empty() {
                return Ok(status);
            }
            self.answer = Some(output.clone());
            let reads_messages = self.context.node.agent.profile().kind == Kind::Assistant;
            let has_late_messages = || !journal.lock().state.queue.is_empty();
            loop {
                if !has_late_messages() {
                    journal.release().await?;
                }
                match (has_late_messages(), reads_messages) {
                    (false, _) => return Ok(status),
                    (true, false) => journal.lock().deliver(),
                    (true, true) => break,
                }
            }
            // A message that came after the model's last step gets a turn of its own.
            let (position, late) = {
                let state = &journal.lock().state;
                (state.top.length, state.deliveries(state.top.length))
            };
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

    /// Records how an unfinished turn stands after a failure.
    fn record_failure(&mut self, error: &Error) {
        let tree = &self.first.tree;
        let open = tree.journal.lock().state.open;
        let Some((began, turn)) = self.began.zip(open) else { return };
        let shown = self.context.take_shown_text();
        self.context.emit_usage();
        // If the agent that asked is gone, its question must not catch every later message too.
        if !(self.answers_by_message && matches!(error, Error::Invalid(_))) {
            self.first.put_back(turn);
        }

        let mut log = tree.journal.lock();
        // Nobody has been told of these, so they are asked again when the turn is continued.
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

    /// Tells listeners how each call that was under way now reads.
    fn announce_open_calls(&mut self) {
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
                self.context.announce_result(call, &result, None);
            }
        }
    }

    async fn wind_up(&mut self, result: Result<Status, Error>) -> Result<Status, Error> {
        let tree = Arc::clone(&self.first.tree);
        let is_over = tree.journal.lock().state.open.is_none();
        let result = match (result, self.answer.take(), lock(&tree.undecided).take()) {
            (Err(_), Some(answer), _) if is_over => Ok(Status::Completed(answer)),
            (Ok(Status::Paused(_)), _, Some(error)) => Err(error),
            (result, ..) => result,
        };
        match &result {
            Err(error) => {
                self.record_failure(error);
                if self.context.is_streaming() {
                    self.announce_open_calls();
                }
            }
            Ok(Status::Paused(pending)) if self.began.is_some() => self.pause_task(pending),
            Ok(_) => {}
        }
        let saved = match self.claim.take() {
            Some(claim) => claim.close().await,
            None => Ok(()),
        };
        let cleanups = std::mem::take(&mut *lock(&tree.cleanups));
        futures_util::future::join_all(cleanups).await;
        tree.forget_if_erased().await;
        if self.has_state {
            self.history.return_state(std::mem::take(&mut tree.journal.lock().state));
        }
        saved?;
        match (result?, lock(&tree.deferred).take()) {
            (Status::Completed(_), Some(error)) => Err(error),
            (Status::Paused(_), deferred) => {
                // Failing would hide the pause, which is saved and waits for the caller.
                deferred
                    .inspect(|error| tracing::error!(%error, "a run that paused had a failure"));
                // Another process may have cancelled the turn, or left a message, as it paused.
                let pending = self.history.pending();
                if pending.is_empty() { Err(Error::Cancelled) } else { Ok(Status::Paused(pending)) }
            }
            (completed, None) => Ok(completed),
        }
    }
}

impl Drop for Driver {
    /// A run that is dropped leaves its store as one that was cancelled would.
    fn drop(&mut self) {
        if self.claim.is_some() && !std::thread::panicking() {
            self.record_failure(&Error::Cancelled);
        }
    }
}
