//! Runs one turn, following its handoffs, until it has an answer or pauses.

use std::sync::Arc;

use tracing::Instrument;

use super::error::catch_panic;
use super::trace;
use crate::log::{Entry, Frame, Origin, Phase};
use crate::threads::Reader;
use crate::{
    AgentContext, AgentRef, BoxError, BudgetLimit, Context, Error, EventKind, History, Message,
    Middleware, Output, PublicError, Reply, Status, Turn, error_chain,
};

/// Runs a turn that has begun, from wherever it stopped. `context` starts as that of the turn's
/// first agent, and ends as that of the last agent that had the turn.
pub(super) async fn run_turn(
    context: &mut AgentContext,
    origin: Origin,
    history: &mut History,
    store: Option<&Reader>,
) -> Result<Status, Error> {
    // A delegate's answer becomes the variable that is named after it.
    let variable = (origin.depth > 0).then(|| Arc::clone(context.node.key()));
    let (path, request, since) = {
        let mut log = context.tree.journal.lock();
        let frame = log.state.frame(origin.turn).filter(|frame| !frame.is_undone);
        let Some((frame, turn)) = frame.zip(frame.and_then(Frame::as_turn)) else {
            let fault = "its work was interrupted, and cannot be continued: send a new message";
            return Err(Error::Agent {
                agent: context.agent().into(),
                source: PublicError::new(fault).into(),
            });
        };
        let place = (turn.path.clone(), turn.request, turn.since);
        let is_running = frame.phase == Phase::Running;
        if let Some(outbox) = log.outbox.as_mut().filter(|_| origin.depth > 0) {
            outbox.delegates.insert(origin.turn);
        }
        if !is_running {
            log.append(origin, Entry::Resumed { frame: origin.turn });
        }
        place
    };
    *context = context.follow_handoffs(&path)?.in_turn(origin);
    let mut turn = Turn { context, history, store, request, since };
    turn.sync();
    if let Some(store) = store {
        // The input must be saved before anything is done with it. The turn's own messages load
        // meanwhile.
        tokio::try_join!(turn.context.save(), async {
            Ok(store.load_from(turn.history, request).await?)
        })?;
    }

    let most_handoffs = turn.context.tree.options.budget.steps;
    for _ in 0..=most_handoffs {
        let reply = match turn.respond().await {
            Ok(Reply::Done(output)) if !turn.context.is_pausing() => {
                turn.conclude(output).await.map(Reply::Done)
            }
            other => other,
        };
        if turn.context.is_pausing() {
            return Ok(Status::Paused(turn.context.record_pause()));
        }
        match reply? {
            Reply::Done(output) => {
                turn.context.record(Entry::Completed { variable });
                return Ok(Status::Completed(output));
            }
            Reply::Handoff(next) => turn.hand_off(&next)?,
        }
    }
    Err(turn.context.tree.exhaust(BudgetLimit::Steps(most_handoffs)))
}

impl Turn<'_> {
    async fn respond(&mut self) -> Result<Reply, Error> {
        self.context.tree.check_running()?;
        let agent = Arc::clone(&self.context.node.agent);
        if let Some(store) = self.store.filter(|_| agent.profile().reads_whole_history) {
            store.load_from(self.history, 0).await?;
        }
        self.context.emit(|| EventKind::Started);
        let span = trace::invoke_agent(self.context);
        let reply = catch_panic("it", agent.respond(self)).instrument(span.clone()).await;
        let is_whole = reply.is_ok() || self.context.is_pausing();
        self.context.end_deltas(is_whole);
        let mut reply = reply.map_err(|error| self.agent_error(error));
        if let Err(Error::Output { reply: text, faults }) = &reply
            && self.context.withholds_text()
        {
            reply = Box::pin(self.context.check_misfit(text, faults)).await.and_then(Err);
        }
        if let Err(error) = &reply
            && !is_whole
        {
            trace::record_error(&span, error.code());
        }
        reply
    }

    fn hand_off(&mut self, next: &AgentRef) -> Result<(), Error> {
        // A later run will have only the agent's key, so check now that the key is enough to find
        // it.
        self.context.resolve(&AgentRef::Key(next.key().to_owned()))?;
        let successor = self.context.after_handoff(next)?;
        self.close_round();
        self.since = self.history.position(self.history.len());
        self.context.record(Entry::Handoff { path: successor.node.path(), position: self.since });
        self.context.emit(|| EventKind::Handoff { to: next.key().to_owned() });
        *self.context = successor.in_turn(self.context.scope.origin);
        Ok(())
    }

    /// Converts the error that an agent returned to the run's.
    fn agent_error(&self, error: BoxError) -> Error {
        let is_public = error.is::<PublicError>();
        let error = match self.context.redactor().redact_error(error).downcast::<Error>() {
            Ok(error) => return *error,
            Err(other) => other,
        };
        let source = match error {
            // Masking a secret replaces the error with another type. A public error must stay
            // public.
            masked if is_public && !masked.is::<PublicError>() => {
                PublicError::new(masked.to_string()).with_source(masked).into()
            }
            own => own,
        };
        Error::Agent { agent: self.context.agent().to_owned(), source }
    }
}

impl AgentContext {
    /// Passes something that the agent says through the `output` hook of each middleware, and
    /// returns what they leave of it.
    ///
    /// An agent's answer passes by itself. Use this for other text that reaches the user and that
    /// no model call of this run wrote, as a remote agent does for its questions.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Blocked`] if a middleware refuses it, and [`Error::Middleware`] if one
    /// fails.
    pub async fn check_output(&self, output: Output) -> Result<Output, Error> {
        self.run_output_hooks(output, |_| true).await
    }

    /// Checks a model's words that are kept or shown, but are not the answer. Middleware that does
    /// not withhold text may expect only answers, so it is skipped.
    pub(super) async fn check_withheld(&self, text: &str) -> Result<String, Error> {
        let output = self.run_output_hooks(text.into(), |it| it.withholds_text()).await?;
        Ok(output.text)
    }

    /// Checks what an [`Error::Output`] quotes, and returns the error that may be shown. The faults
    /// need a check of their own, since they quote the reply with its escapes decoded.
    async fn check_misfit(&self, reply: &str, faults: &str) -> Result<Error, Error> {
        Ok(Error::output(self.check_withheld(reply).await?, self.check_withheld(faults).await?))
    }

    async fn run_output_hooks(
        &self,
        mut output: Output,
        applies: fn(&dyn Middleware) -> bool,
    ) -> Result<Output, Error> {
        let before = output.clone();
        for middleware in self.node.chain.middleware.iter().rev() {
            if !applies(&**middleware) {
                continue;
            }
            let checked = catch_panic("it", middleware.output(&mut output, self)).await;
            checked.map_err(|error| self.middleware_error(error))?;
        }
        // The text and the data are two forms of one answer, so a change to either is a change to
        // both.
        match (output.text != before.text, output.data != before.data) {
            (true, false) if output.data.is_some() => {
                output.data = serde_json::from_str(&output.text).ok()
            }
            (false, true) => {
                if let Some(data) = &output.data {
                    output.text = data.to_string();
                }
            }
            _ => {}
        }
        if output != before {
            self.mask().output(&mut output);
        }
        Ok(output)
    }

    /// Masks an incoming message, and passes it through the `input` hook of each middleware in
    /// `chain`.
    pub(super) async fn check_input(
        &self,
        message: &mut Message,
        chain: &[Arc<dyn Middleware>],
    ) -> Result<(), Error> {
        // A delegate's task was written inside the run, where a secret may have been echoed.
        let mask = if self.depth() == 0 { self.mask().without_secrets() } else { self.mask() };
        mask.message(message);
        for middleware in chain {
            let checked = catch_panic("it", middleware.input(message, self)).await;
            checked.map_err(|error| self.middleware_error(error))?;
        }
        if !chain.is_empty() {
            mask.message(message);
        }
        Ok(())
    }
}

/// Emits the event that ends a turn.
pub(super) fn emit_turn_end(context: &Context, result: &Result<Status, Error>) {
    context.emit(|| match result {
        Ok(Status::Completed(output)) => EventKind::Completed { output: output.clone() },
        Ok(Status::Paused(pending)) => EventKind::Paused { pending: pending.clone() },
        Err(error) => EventKind::Failed {
            code: error.code(),
            error: context.masked(&error.public_message()),
            cause: context.masked(&error_chain(error)),
        },
    });
}
