//! One turn of one conversation, through its handoffs, to an answer or a pause.

use std::fmt;
use std::sync::atomic::Ordering;

use tracing::Instrument;

use super::error::catch_panic;
use super::journal::Journal;
use super::pause::{Paused, PausedTurn};
use super::replay::Effect;
use super::{round, trace};
use crate::{
    AgentRef, BoxError, Context, Error, EventKind, History, Limit, Message, Output, Reply, Role,
    Status,
};

/// An agent's view of the turn that it is taking.
pub struct Turn<'a> {
    /// That of the agent that is speaking, which a handoff changes.
    pub(super) context: &'a mut Context,
    pub(super) history: &'a mut History,
    /// Only the top conversation is stored.
    journal: Option<&'a mut Journal>,
    start: usize,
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

    /// Adds a message from this agent. If an answer is not added this way, the run adds it.
    pub fn push(&mut self, message: Message) {
        self.history
            .push(message.with_sender(self.context.node.agent.profile().key.clone()));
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
            Some(journal) => journal
                .write(self.history)
                .await
                .map_err(|stopped| Error::Store(stopped.into())),
            None => Ok(()),
        }
    }

    async fn play(&mut self, start: Start) -> Result<Status, Error> {
        if let Start::Resume = start {
            let paused =
                PausedTurn::take(self.history)?.filter(|paused| paused.start < self.history.len());
            let paused = paused.ok_or(Error::NotPending)?;
            self.start = paused.start;
            if paused.agent != self.context.agent() {
                self.hand_to(&AgentRef::Key(paused.agent))?;
            }
            *self.context = self.context.with_effects(paused.effects);
        }
        // With the pause gone from the store, no other process can resume it, even if this one dies.
        self.save().await?;
        let most_handoffs = self.context.tree.options.budget.steps;
        for _ in 0..=most_handoffs {
            match self.respond().await {
                Ok(Reply::Done(output)) => return Ok(Status::Completed(self.conclude(output))),
                Ok(Reply::Handoff(next)) => {
                    self.context.emit(|| EventKind::Handoff {
                        to: next.key().to_owned(),
                    });
                    self.hand_to(&next)?;
                }
                Err(error) if error.is::<Paused>() => return self.pause(error),
                Err(error) => return Err(self.blame(error)),
            }
        }
        Err(self.context.tree.exhaust(Limit::Steps(most_handoffs)))
    }

    async fn respond(&mut self) -> Result<Reply, BoxError> {
        self.context.tree.check_running()?;
        self.context.emit(|| EventKind::Started);
        let agent = self.context.node.agent.clone();
        let span = trace::invoke_agent(self.context);
        let reply = catch_panic("it", agent.respond(self))
            .instrument(span.clone())
            .await;
        if reply.as_ref().is_err_and(|error| !error.is::<Paused>()) {
            trace::record_error(&span, "agent_error");
        }
        reply
    }

    fn hand_to(&mut self, next: &AgentRef) -> Result<(), Error> {
        *self.context = self.context.handed_to(self.context.resolve(next)?)?;
        Ok(())
    }

    fn conclude(&mut self, mut output: Output) -> Output {
        let redactor = self.context.redactor();
        redactor.redact_string(&mut output.text);
        output
            .data
            .iter_mut()
            .for_each(|data| redactor.redact_value(data));
        if !self.context.node.spoke.load(Ordering::Relaxed) {
            self.context.emit_text(&output.text);
        }
        round::close(self.history);
        if self.history[self.start + 1..]
            .last()
            .is_none_or(|last| last.role != Role::Assistant)
        {
            self.push(Message::assistant(output.clone()));
        }
        output
    }

    fn pause(&mut self, signal: BoxError) -> Result<Status, Error> {
        let effects = self.context.effects.take();
        let mut pending = Effect::pending(&effects);
        pending.extend(round::pending(self.history)?);
        if pending.is_empty() {
            return Err(self.blame(signal));
        }
        let paused = PausedTurn {
            agent: self.context.agent().to_owned(),
            start: self.start,
            effects,
            pending,
        };
        paused.save(self.history)?;
        Ok(Status::Paused(paused.pending))
    }

    fn blame(&self, error: BoxError) -> Error {
        match self
            .context
            .redactor()
            .redact_error(error)
            .downcast::<Error>()
        {
            Ok(error) => *error,
            Err(source) => Error::Agent {
                agent: self.context.agent().to_owned(),
                source,
            },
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
    Turn {
        context,
        start: history.len().saturating_sub(1),
        history,
        journal,
    }
    .play(start)
    .await
}

/// The event that ends a turn.
pub(super) fn announce(context: &Context, result: &Result<Status, Error>) {
    context.emit(|| match result {
        Ok(Status::Completed(output)) => EventKind::Completed {
            output: output.clone(),
        },
        Ok(Status::Paused(pending)) => EventKind::Paused {
            pending: pending.clone(),
        },
        Err(error) => EventKind::Failed {
            error: error.to_string(),
        },
    });
}
