//! The top of the run tree: loads the conversation, plays one turn, and leaves everything in order.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::journal::Journal;
use super::node::Node;
use super::pause::PausedTurn;
use super::tree::Tree;
use super::turn::{Start, announce, take_turn};
use super::{Input, Run, round, unique_id};
use crate::{
    Context, Error, Faults, History, Outcome, RunError, Status, Subagent, ThreadStore, lock,
};

const THREAD_NOTE: &str = "run.thread";
/// Who may resume the pause, and with which agent.
const OWNER_NOTE: &str = "run.owner";

pub(super) async fn drive(run: Run) -> Result<Outcome, RunError> {
    let Run {
        agent,
        input,
        history,
        store,
        options,
    } = run;
    let named = history
        .as_ref()
        .and_then(|history| Some(history.notes().get(THREAD_NOTE)?.as_str()?.to_owned()));
    let thread = options
        .caller
        .thread
        .clone()
        .or(named)
        .unwrap_or_else(unique_id);
    let tree = Arc::new(Tree::new(options, thread.clone()));
    let _stop_spawned_work = tree.options.stop.clone().drop_guard();

    let store = match (&history, store) {
        (None, store) => Ok(store.or_else(|| agent.profile().registry.as_ref()?.store())),
        (Some(_), None) => Ok(None),
        (Some(_), Some(_)) => Err(Faults::one(
            "history",
            "a run takes a history or a store, not both",
        )),
    };
    let mut driver = Driver {
        context: Context::from_parts(Arc::clone(&tree), Node::first(Arc::clone(&agent), &tree)),
        history: history.unwrap_or_default(),
        journal: None,
        began: false,
        first: agent,
    };
    let result = tokio::select! {
        biased;
        result = async { driver.play(store?, input).await } => result,
        error = tree.stopped() => Err(error),
    };
    let result = driver.wind_up(result).await;
    announce(&driver.context, &result);

    let (history, usage) = (driver.history, tree.usage());
    match result {
        Ok(status) => Ok(Outcome {
            status,
            history,
            usage,
            thread,
        }),
        Err(error) => Err(RunError {
            error,
            history,
            usage,
            thread,
        }),
    }
}

/// The state that outlives the turn's future when that is dropped.
struct Driver {
    first: Arc<dyn Subagent>,
    context: Context,
    history: History,
    journal: Option<Journal>,
    /// Until the input is accepted, a failure must leave the conversation and its pause untouched.
    began: bool,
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
            let (journal, history) =
                Journal::open(store, self.context.thread_key(), tree.deadline).await?;
            (self.journal, self.history) = (Some(journal), history);
        }
        tree.notes.get_or_init(|| self.history.notes().share());

        let start = self.accept(input)?;
        self.began = true;
        self.history.notes().set(THREAD_NOTE, self.context.thread());
        take_turn(
            &mut self.context,
            &mut self.history,
            start,
            self.journal.as_mut(),
        )
        .await
    }

    fn accept(&mut self, input: Input) -> Result<Start, Error> {
        let mut pending = self.history.pending();
        if !pending.is_empty() && self.history.notes().get(OWNER_NOTE) != Some(self.owner()) {
            pending.clear();
        }
        let decisions = match input {
            Input::Decisions(decisions) => decisions,
            Input::Message(message) => match pending.iter().find(|pending| pending.is_question()) {
                Some(question) => vec![question.answer(message.text())],
                None => {
                    self.give_to_speaker()?;
                    self.give_up_turn();
                    self.history.push(message);
                    return Ok(Start::Request);
                }
            },
        };
        if pending.is_empty() {
            return Err(Error::NotPending);
        }
        let ids: HashSet<&str> = decisions
            .iter()
            .map(|decision| decision.id.as_str())
            .collect();
        if ids.is_empty() || ids.len() < decisions.len() {
            return Err(Faults::one(
                "decisions",
                "resuming needs at least one, and no two for the same id",
            )
            .into());
        }
        decisions
            .iter()
            .try_for_each(|decision| decision.check(&pending))?;
        self.context.tree.decide(decisions);
        Ok(Start::Resume)
    }

    /// An agent that was handed the conversation keeps it, for as long as it can be found.
    fn give_to_speaker(&mut self) -> Result<(), Error> {
        if let Some(Value::String(key)) = self.history.notes().get(&self.speaker_note())
            && let Some(speaker) = self.context.node.find(&key)
        {
            self.context = self.context.handed_to(speaker)?;
        }
        Ok(())
    }

    /// Ends a turn that paused, failed or crashed, so that the next one starts from a valid history.
    fn give_up_turn(&mut self) {
        PausedTurn::discard(&self.history);
        self.history.notes().remove(OWNER_NOTE);
        round::close(&mut self.history);
    }

    async fn wind_up(&mut self, result: Result<Status, Error>) -> Result<Status, Error> {
        if self.began {
            match result {
                Ok(Status::Paused(_)) => self.history.notes().set(OWNER_NOTE, self.owner()),
                _ => self.give_up_turn(),
            }
            match self.context.agent() {
                speaker if *speaker == *self.first.profile().key => {
                    drop(self.history.notes().remove(&self.speaker_note()))
                }
                speaker => self.history.notes().set(&self.speaker_note(), speaker),
            }
        }
        let saved = match self.journal.take() {
            Some(mut journal) => {
                drop(journal.write(&self.history));
                journal.close().await
            }
            None => Ok(()),
        };
        let cleanups = std::mem::take(&mut *lock(&self.context.tree.cleanups));
        futures_util::future::join_all(cleanups).await;
        saved.and(result)
    }

    fn owner(&self) -> Value {
        json!({"identity": self.context.identity(), "agent": self.first.profile().key, "thread": self.context.thread()})
    }

    fn speaker_note(&self) -> String {
        format!("run.speaker.{}", self.first.profile().key)
    }
}
