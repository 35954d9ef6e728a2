//! Plays one turn of one conversation, through its handoffs, to an answer or a pause.

use std::sync::Arc;

use tracing::Instrument;

use super::error::catch_panic;
use super::trace;
use crate::log::{Entry, Frame, Origin, Phase};
use crate::threads::Reader;
use crate::{
    AgentContext, AgentRef, BoxError, BudgetLimit, Context, Error, EventKind, History, Message,
    Middleware, PublicError, Reply, Status, Turn, error_chain,
};

/// Plays a turn that has begun, from wherever it had got to. `context` is that of its first agent,
/// and afterwards that of the one that spoke last.
pub(super) async fn play(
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
    *context = context.along(&path)?.in_turn(origin);
    let mut turn = Turn { context, history, store, request, since };
    turn.sync();
    if let Some(store) = store {
        // The input is stored before anything is done with it. Meanwhile the turn's own messages load.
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
        self.context.end_pieces(is_whole);
        let reply = reply.map_err(|error| self.blame(error));
        if let Err(error) = &reply
            && !is_whole
        {
            trace::record_error(&span, error.code());
        }
        reply
    }

    fn hand_off(&mut self, next: &AgentRef) -> Result<(), Error> {
        // The next turn, or the rest of this one in another run, will have only its key to find it by.
        self.context.resolve(&AgentRef::Key(next.key().to_owned()))?;
        let successor = self.context.handed_to(next)?;
        self.close_round();
        self.since = self.history.position(self.history.len());
        self.context.record(Entry::Handoff { path: successor.node.path(), position: self.since });
        self.context.emit(|| EventKind::Handoff { to: next.key().to_owned() });
        *self.context = successor.in_turn(self.context.scope.origin);
        Ok(())
    }

    fn blame(&self, error: BoxError) -> Error {
        let is_public = error.is::<PublicError>();
        let error = match self.context.redactor().redact_error(error).downcast::<Error>() {
            Ok(error) => return *error,
            Err(other) => other,
        };
        let source = match error {
            // Masking a secret replaces the error, which stays as public as it was.
            masked if is_public && !masked.is::<PublicError>() => {
                PublicError::new(masked.to_string()).with_source(masked).into()
            }
            own => own,
        };
        Error::Agent { agent: self.context.agent().to_owned(), source }
    }
}

impl AgentContext {
    /// Masks a message that comes into the run, and puts it through these middlewares' input hooks.
    pub(super) async fn check_input(
        &self,
        message: &mut Message,
        chain: &[Arc<dyn Middleware>],
    ) -> Result<(), Error> {
        // A delegate's task was written inside the run, where a secret may have been echoed.
        let mask = if self.depth() == 0 { self.mask().without_secrets() } else { self.mask() };
        mask.message(message);
        for middleware in chain {
            let checked = catch_panic("it", (**middleware).input(message, self)).await;
            checked.map_err(|error| self.blame_middleware(error))?;
        }
        if !chain.is_empty() {
            mask.message(message);
        }
        Ok(())
    }
}

/// The event that ends a turn.
pub(super) fn announce(context: &Context, result: &Result<Status, Error>) {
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
