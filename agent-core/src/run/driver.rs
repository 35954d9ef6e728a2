//! The top of the run tree: loads the conversation, plays one turn, and leaves everything in order.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::journal::{self, Journal};
use super::node::Node;
use super::pause::{PausedTurn, Verdict};
use super::trail::Trail;
use super::tree::Tree;
use super::turn::{Start, announce, take_turn};
use super::{Input, Run, round, unique_id};
use crate::history::NoteValues;
use crate::subagent::Kind;
use crate::{
    AgentRef, Context, Decision, Error, Faults, History, Message, Outcome, Pending, Role, RunError,
    Status, ThreadStore, lock,
};

const THREAD_NOTE: &str = "run.thread";
/// Who may resume the pause, and with which agent.
const OWNER_NOTE: &str = "run.owner";

pub(super) async fn drive(run: Run) -> Result<Outcome, RunError> {
    let Run { agent, input, history, store, options } = run;
    let named = history
        .as_ref()
        .and_then(|history| Some(history.notes().get(THREAD_NOTE)?.as_str()?.to_owned()));
    let thread = options.caller.thread.clone().or(named).unwrap_or_else(unique_id);
    let tree = Arc::new(Tree::new(options, thread.clone()));
    let _stop_spawned_work = tree.options.stop.clone().drop_guard();

    let store = match (&history, store) {
        (None, store) => match store.or_else(|| agent.profile().registry.as_ref()?.store()) {
            None if !matches!(input, Input::Message(_)) => {
                Err("there is nothing to go on from: give the run `.history(..)` or `.store(..)`")
            }
            store => Ok(store),
        },
        (Some(_), Some(_)) => Err("a run takes a history or a store, not both"),
        // Its pause could be resumed a second time from the store, and new turns would not be saved.
        (Some(history), None) if journal::is_stored(history) => Err(
            "this conversation is kept in a store: name its thread instead of passing it, or pass `history.into_messages()` to go on from a copy",
        ),
        (Some(_), None) => Ok(None),
    };
    let mut driver = Driver {
        context: Context::from_parts(Arc::clone(&tree), Node::first(agent, &tree)),
        history: history.unwrap_or_default(),
        journal: None,
        stage: Stage::Opening,
    };
    let result = tokio::select! {
        biased;
        result = async { driver.play(store.map_err(|fault| Faults::one("history", fault))?, input).await } => result,
        error = tree.stopped() => Err(error),
    };
    let result = driver.wind_up(result).await;
    announce(&driver.context, &result);

    let (history, usage) = (std::mem::take(&mut driver.history), tree.usage());
    match result {
        Ok(status) => Ok(Outcome { status, history, usage, thread }),
        Err(error) => Err(RunError { error, history, usage, thread }),
    }
}

/// The state that outlives the turn's future when that is dropped.
struct Driver {
    context: Context,
    history: History,
    journal: Option<Journal>,
    stage: Stage,
}

/// How far the run has come, which decides what a failure leaves behind.
enum Stage {
    /// The input is not accepted yet, and the conversation is untouched.
    Opening,
    /// The pause is put back as it was if the run fails before it acts.
    Resuming {
        notes: NoteValues,
        length: usize,
        by_message: bool,
    },
    Running,
}

impl Driver {
    async fn play(
        &mut self,
        store: Option<Arc<dyn ThreadStore>>,
        input: Input,
    ) -> Result<Status, Error> {
        let tree = Arc::clone(&self.context.tree);
        tree.options.budget.validate()?;
        tree.check_running()?;
        self.context.node.find_root()?;
        if let Some(store) = store {
            let (journal, history) = Journal::open(store, self.context.thread_key(), &tree).await?;
            (self.journal, self.history) = (Some(journal), history);
        }
        tree.notes.get_or_init(|| self.history.notes().share());

        let start = self.accept(input)?;
        self.history.notes().set(THREAD_NOTE, self.context.thread());
        take_turn(&mut self.context, &mut self.history, start, self.journal.as_mut()).await
    }

    fn accept(&mut self, input: Input) -> Result<Start, Error> {
        let mut pending = self.history.pending();
        if !pending.is_empty() && self.history.notes().get(OWNER_NOTE) != Some(self.owner()) {
            pending.clear();
        }
        match input {
            Input::Decisions(decisions) => self.resume(decisions, &pending, false),
            Input::Message(message) => match pending.iter().find(|pending| pending.is_question()) {
                Some(question) => {
                    self.resume(vec![question.answer(message.content)], &pending, true)
                }
                None => {
                    self.begin()?;
                    self.history.push(message);
                    Ok(Start::Request)
                }
            },
            Input::Retry => self.retry(&pending),
        }
    }

    fn retry(&mut self, pending: &[Pending]) -> Result<Start, Error> {
        // Only an assistant's finished work is all in the history, where a second try can go on from it.
        if self.speaker()?.node.agent.profile().kind != Kind::Assistant {
            return Err(Faults::one("agent", "only an assistant's turn can be retried without repeating what was done: send a new message").into());
        }
        let is_answer =
            |message: &Message| message.role == Role::Assistant && message.tool_calls.is_empty();
        let request = self.history.iter().rposition(|message| message.role == Role::User);
        let request =
            request.filter(|_| pending.is_empty() && !self.history.last().is_some_and(is_answer));
        let request = request.ok_or_else(|| {
            Faults::one("history", "it has no failed turn to retry: send a new message")
        })?;
        self.begin()?;
        Ok(Start::Retry(request))
    }

    fn resume(
        &mut self,
        decisions: Vec<Decision>,
        pending: &[Pending],
        by_message: bool,
    ) -> Result<Start, Error> {
        if pending.is_empty() {
            return Err(Error::NotPending);
        }
        let ids: HashSet<&str> = decisions.iter().map(|decision| decision.id.as_str()).collect();
        if ids.is_empty() || ids.len() < decisions.len() {
            return Err(Faults::one(
                "decisions",
                "resuming needs at least one, and no two for the same id",
            )
            .into());
        }
        decisions.iter().try_for_each(|decision| decision.check(pending))?;
        // Denying is the way out of a pause that can no longer be resumed, so a denial is never put back.
        self.stage =
            if decisions.iter().all(|decision| matches!(decision.verdict, Verdict::Denied(_))) {
                Stage::Running
            } else {
                Stage::Resuming {
                    notes: self.history.notes().snapshot(),
                    length: self.history.len(),
                    by_message,
                }
            };
        self.context.tree.decide(decisions);
        Ok(Start::Resume)
    }

    /// An agent that was handed the conversation keeps it, for as long as it can be found.
    fn speaker(&self) -> Result<Context, Error> {
        let noted = self.history.notes().get(&self.context.speaker_note());
        let key = noted.as_ref().and_then(Value::as_str).filter(|key| *key != self.context.agent());
        match key.and_then(|key| self.context.node.find(key)) {
            Some(speaker) => self.context.handed_to(&AgentRef::Agent(speaker)),
            None => Ok(self.context.clone()),
        }
    }

    fn begin(&mut self) -> Result<(), Error> {
        self.context = self.speaker()?;
        end_turn(&mut self.history, None);
        self.stage = Stage::Running;
        Ok(())
    }

    /// Leaves the history as the run's result requires, and starts saving it.
    fn settle(&mut self, result: &Result<Status, Error>) {
        match (std::mem::replace(&mut self.stage, Stage::Running), result) {
            (Stage::Opening, _) => {}
            (_, Ok(Status::Paused(_))) => self.history.notes().set(OWNER_NOTE, self.owner()),
            (_, Ok(Status::Completed(_))) => {
                Trail::of(self.history.notes(), None).take();
                end_turn(&mut self.history, None);
            }
            // If the agent that asked is gone, its question must not catch every later message too.
            (Stage::Resuming { by_message: true, .. }, Err(Error::Invalid(_))) => {
                end_turn(&mut self.history, None)
            }
            (Stage::Resuming { notes, length, .. }, Err(_))
                if length == self.history.len() && !self.context.tree.has_acted() =>
            {
                self.history.notes().restore(notes)
            }
            (_, Err(_)) => end_turn(&mut self.history, Some(&self.context)),
        }
        if let Some(journal) = &mut self.journal {
            drop(journal.write(&self.history));
        }
    }

    async fn wind_up(&mut self, result: Result<Status, Error>) -> Result<Status, Error> {
        self.settle(&result);
        let saved = match self.journal.take() {
            Some(journal) => journal.close().await,
            None => Ok(()),
        };
        let tree = &self.context.tree;
        let cleanups = std::mem::take(&mut *lock(&tree.cleanups));
        futures_util::future::join_all(cleanups).await;
        match (saved.and(result)?, lock(&tree.deferred).take()) {
            (Status::Completed(_), Some(error)) => Err(error),
            (status, deferred) => {
                // Failing would hide the pause, which is saved and waits for the caller.
                deferred
                    .inspect(|error| tracing::error!(%error, "a run that paused had a failure"));
                Ok(status)
            }
        }
    }

    fn owner(&self) -> Value {
        json!({"identity": self.context.identity(), "agent": self.context.node.first_speaker(), "thread": self.context.thread()})
    }
}

impl Drop for Driver {
    /// A run that is dropped leaves its store as one that was cancelled would.
    fn drop(&mut self) {
        if self.journal.is_some() && !std::thread::panicking() {
            self.settle(&Err(Error::Cancelled));
        }
    }
}

/// Clears away a turn that ended, paused or crashed, so that the next one starts from a valid history.
fn end_turn(history: &mut History, listening: Option<&Context>) {
    PausedTurn::discard(history);
    history.notes().remove(OWNER_NOTE);
    let trail = Trail::of(history.notes(), None).take();
    round::close(history, listening);
    if let Some(trail) = trail {
        history.push(Message::assistant(format!("The task was not finished. {trail}")));
    }
}
