//! One turn of one conversation, through its handoffs, to an answer or a pause.

use std::fmt;

use tracing::Instrument;

use super::effects;
use super::error::catch_panic;
use super::journal::Journal;
use super::pause::PausedTurn;
use super::{round, trace};
use crate::{
    AgentRef, BoxError, BudgetLimit, Content, Context, Error, EventKind, History, Message, Output,
    Reply, Role, Status, error_chain,
};

/// An agent's view of the turn that it is taking.
pub struct Turn<'a> {
    /// That of the agent that is speaking, which a handoff changes.
    pub(super) context: &'a mut Context,
    pub(super) history: &'a mut History,
    /// Only the top conversation is stored.
    journal: Option<&'a mut Journal>,
    start: usize,
    answered: bool,
}

impl Turn<'_> {
    /// The run: identity, variables, events, pauses and other agents.
    pub fn context(&self) -> &Context {
        self.context
    }

    /// The message that began the turn.
    pub fn request(&self) -> &Message {
        &self.history[self.start]
    }

    /// The whole conversation. A delegate's holds only its own task.
    pub fn history(&self) -> &History {
        self.history
    }

    /// The position of the request in the history.
    pub fn position(&self) -> usize {
        self.start
    }

    /// Adds a message from this agent, once even if the turn pauses. The run adds the answer itself.
    pub fn push(&mut self, message: Message) {
        let effects = &self.context.effects;
        if effects.claim("push").is_none() && !effects.is_pausing() {
            effects.start("push".into());
            self.append_masked(message);
        }
    }

    /// Adds the answer in the form that the model gave it, in place of the run's.
    pub(crate) fn push_answer(&mut self, message: Message) {
        self.answered = true;
        self.append_masked(message);
    }

    pub(super) fn append_masked(&mut self, mut message: Message) {
        self.context.redactor().redact_content(&mut message.content);
        self.append(message);
    }

    pub(super) fn append(&mut self, message: Message) {
        self.history.push(message.with_sender(self.context.node.agent.profile().key.clone()));
    }

    /// Starts writing what is new to the store, if there is one.
    pub(super) fn save_soon(&mut self) {
        if let Some(journal) = &mut self.journal {
            drop(journal.write(self.history));
        }
    }

    /// Waits until what is new is in the store, if there is one.
    pub(crate) async fn save(&mut self) -> Result<(), Error> {
        match &mut self.journal {
            Some(journal) => {
                journal.write(self.history).await.map_err(|stopped| Error::Store(stopped.into()))
            }
            None => Ok(()),
        }
    }

    async fn play(&mut self, start: Start) -> Result<Status, Error> {
        if let Start::Resume = start {
            let paused = PausedTurn::take(self.history)?;
            self.start = paused.start;
            if paused.agent != self.context.agent() {
                *self.context = self.context.handed_to(&AgentRef::Key(paused.agent))?;
            }
            *self.context = self.context.with_effects(paused.effects, None);
        }
        // With the pause gone from the store, no other process can resume it, even if this one dies.
        self.save().await?;
        let most_handoffs = self.context.tree.options.budget.steps;
        for _ in 0..=most_handoffs {
            let reply = self.respond().await;
            if let Some(effects) = self.context.effects.take_if_pausing() {
                return self.pause(effects);
            }
            match reply.map_err(|error| self.blame(error))? {
                Reply::Done(output) => return Ok(Status::Completed(self.conclude(output))),
                Reply::Handoff(next) => self.hand_off(&next)?,
            }
        }
        Err(self.context.tree.exhaust(BudgetLimit::Steps(most_handoffs)))
    }

    async fn respond(&mut self) -> Result<Reply, BoxError> {
        self.context.tree.check_running()?;
        self.context.emit(|| EventKind::Started);
        let agent = self.context.node.agent.clone();
        let span = trace::invoke_agent(self.context);
        let reply = catch_panic("it", agent.respond(self)).instrument(span.clone()).await;
        self.context.flush_text();
        if reply.is_err() && !self.context.is_pausing() {
            trace::record_error(&span, "agent_error");
        }
        reply
    }

    fn hand_off(&mut self, next: &AgentRef) -> Result<(), Error> {
        // The next turn, or the rest of this one after a pause, will have only its key to find it by.
        self.context.resolve(&AgentRef::Key(next.key().to_owned()))?;
        let successor = self.context.handed_to(next)?;
        self.context.emit(|| EventKind::Handoff { to: next.key().to_owned() });
        self.context.set_speaker(next.key());
        *self.context = successor;
        self.save_soon();
        Ok(())
    }

    fn conclude(&mut self, mut output: Output) -> Output {
        let redactor = self.context.redactor();
        redactor.redact_string(&mut output.text);
        output.data.iter_mut().for_each(|data| redactor.redact_value(data));
        output.media.iter_mut().for_each(|media| redactor.redact_media(media));
        if !self.context.has_spoken() {
            self.context.emit_text(&output.text);
            self.context.flush_text();
        }
        round::close(self.history, None);
        if !self.answered {
            let answer = Content::from(output.clone());
            let last = self.history[self.start + 1..].last();
            if !last.is_some_and(|last| last.role == Role::Assistant && last.content == answer) {
                self.append(Message::assistant(answer));
            }
        }
        output
    }

    fn pause(&mut self, effects: Vec<effects::Effect>) -> Result<Status, Error> {
        let mut pending = effects::pending(&effects);
        pending.extend(round::pending(self.history)?);
        let paused = PausedTurn {
            agent: self.context.agent().to_owned(),
            start: self.start,
            length: self.history.len(),
            effects,
            pending: pending.iter().cloned().map(Into::into).collect(),
        };
        paused.save(self.history)?;
        Ok(Status::Paused(pending))
    }

    fn blame(&self, error: BoxError) -> Error {
        match self.context.redactor().redact_error(error).downcast::<Error>() {
            Ok(error) => *error,
            Err(source) => Error::Agent { agent: self.context.agent().to_owned(), source },
        }
    }
}

impl fmt::Debug for Turn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("context", &self.context)
            .field("position", &self.start)
            .finish_non_exhaustive()
    }
}

/// Where a turn begins.
#[derive(Clone, Copy)]
pub(super) enum Start {
    /// At the history's last message.
    Request,
    /// At the request with this position, which an earlier run left unanswered.
    Retry(usize),
    /// At the history's pause.
    Resume,
}

/// Plays a turn. Afterwards `context` is that of the agent that spoke last.
pub(super) async fn take_turn(
    context: &mut Context,
    history: &mut History,
    start: Start,
    journal: Option<&mut Journal>,
) -> Result<Status, Error> {
    let position = match start {
        Start::Retry(position) => position,
        Start::Request | Start::Resume => history.len().saturating_sub(1),
    };
    Turn { context, history, journal, start: position, answered: false }.play(start).await
}

/// The event that ends a turn.
pub(super) fn announce(context: &Context, result: &Result<Status, Error>) {
    context.emit(|| match result {
        Ok(Status::Completed(output)) => EventKind::Completed { output: output.clone() },
        Ok(Status::Paused(pending)) => EventKind::Paused { pending: pending.clone() },
        Err(error) => EventKind::Failed {
            code: error.code(),
            error: error.public_message(),
            cause: error_chain(error),
        },
    });
}
