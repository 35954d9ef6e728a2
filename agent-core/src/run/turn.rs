//! An agent's view of its turn: the conversation, and adding to it.

use std::fmt;
use std::sync::Arc;

use super::journal::Log;
use crate::log::Entry;
use crate::threads::Reader;
use crate::{
    AgentContext, AgentKind, Content, Error, FinishedTurn, History, Memory, Message, Output, Role,
};

/// An agent's work on one message or task, up to its answer.
/// [`Subagent::respond`](crate::Subagent::respond) uses it to read the conversation and add to it.
pub struct Turn<'a> {
    /// The context of the agent that has the turn. A handoff changes it.
    pub(super) context: &'a mut AgentContext,
    pub(super) history: &'a mut History,
    /// The store to load earlier messages from. A delegate has none, since its conversation is
    /// always whole.
    pub(super) store: Option<&'a Reader>,
    /// The position of the request in the conversation.
    pub(super) request: usize,
    /// The position of the first message that the current agent may have written.
    pub(super) since: usize,
}

impl Turn<'_> {
    /// The agent's handle on the run, for its identity, variables, events, pauses, models and other
    /// agents.
    pub fn context(&self) -> &AgentContext {
        self.context
    }

    /// The message that began the turn.
    pub fn request(&self) -> &Message {
        &self.history[self.position()]
    }

    /// The conversation. It is whole unless the agent's
    /// [profile](crate::Profile::reads_whole_history) asks for less. A delegate's conversation
    /// begins with its task.
    pub fn history(&self) -> &History {
        self.history
    }

    /// The index of the request in the history.
    pub fn position(&self) -> usize {
        self.history.index_from(self.request)
    }

    /// Loads [earlier messages](History::has_earlier) from the store, roughly doubling the history.
    /// It does nothing if there are none.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Store`] if they cannot be read.
    pub async fn load_earlier(&mut self) -> Result<(), Error> {
        let count = self.history.len();
        match self.store {
            Some(store) => Ok(store.load_earlier(self.history, count).await?),
            None => Ok(()),
        }
    }

    /// Adds a message from this agent. It is not added again when the turn is continued. Do not
    /// push the answer: the run adds that itself.
    pub fn push(&mut self, mut message: Message) {
        let (scope, key) = (&self.context.scope, "push");
        if scope.claim(key).is_none() && !scope.is_pausing() {
            let marker =
                Entry::Value { parent: scope.frame, key: key.into(), value: String::new() };
            self.context.mask().message(&mut message);
            self.add(message, |_| [marker]);
        }
    }

    /// Adds a reply that stopped before its end, marked as [cut](Message::cut).
    pub fn push_cut(&mut self, mut reply: Message) {
        self.context.mask().message(&mut reply);
        self.add(Message { cut: true, ..reply }, |_| []);
    }

    /// Adds the messages that the user has [enqueued](crate::Run::enqueue) since the last step.
    ///
    /// Call it between a round's last result and the next model call. In a delegate it adds
    /// nothing.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Store`] if the store cannot be written.
    pub async fn read_queued(&mut self) -> Result<(), Error> {
        // Saving also fetches the messages that other processes have left.
        self.context.save().await?;
        self.deliver_queued(Log::deliver);
        Ok(())
    }

    fn deliver_queued(&mut self, deliver: fn(&mut Log)) {
        if self.context.depth() == 0 && !self.context.tree.journal.lock().state.queue.is_empty() {
            self.close_round();
            deliver(&mut self.context.tree.journal.lock());
            self.sync();
        }
    }

    /// Passes the answer through the run's middleware and records it. `reply` is the model's own
    /// message, which is stored unless the middleware changes the answer.
    ///
    /// Returns the answer as it was stored. Return that from
    /// [`Subagent::respond`](crate::Subagent::respond).
    ///
    /// # Errors
    ///
    /// Fails if a middleware refuses the answer or fails.
    pub async fn answer(&mut self, output: Output, reply: Message) -> Result<Output, Error> {
        self.record_answer(output, Some(reply)).await
    }

    /// The turn's answer, if it has been recorded already, as by a run that stopped just
    /// afterwards.
    pub fn answered(&self) -> Option<Output> {
        let log = self.context.tree.journal.lock();
        Some(log.state.turn(self.context.scope.frame)?.answer.as_ref()?.0.clone())
    }

    /// The turn so far, for a [`Memory`](crate::Memory) to store.
    pub fn finished(&self) -> FinishedTurn<'_> {
        let at = self.context.tree.journal.lock().tick();
        let messages = &self.history[self.position()..];
        FinishedTurn { agent: self.context.agent(), position: self.request, messages, at }
    }

    /// Registers a memory that this turn is about to write to. If the conversation is erased before
    /// the run ends, the memory is told to [forget](Memory::forget) what it was given from now on.
    pub fn forget_if_erased(&self, memory: Arc<dyn Memory>) {
        let (tree, key) = (&self.context.tree, self.context.thread_key());
        let since = tree.journal.lock().tick();
        self.context.on_erase(async move {
            if let Err(error) = memory.forget(&key, Some(since)).await {
                tracing::error!(%error, "memories of an erased conversation could not be forgotten");
            }
        });
    }

    /// Ends the turn with what the agent returned.
    pub(super) async fn conclude(&mut self, output: Output) -> Result<Output, Error> {
        if self.answered().is_some_and(|answered| answered == output) {
            return Ok(output);
        }
        self.record_answer(output, None).await
    }

    async fn record_answer(
        &mut self,
        mut output: Output,
        mut reply: Option<Message>,
    ) -> Result<Output, Error> {
        // What was said to an approver is no new request for an agent that cannot chat, so it goes
        // before the answer. Any other message gets a turn.
        if self.context.node.agent.profile().kind != AgentKind::Assistant {
            self.deliver_queued(Log::deliver_shown);
        }
        let context = &*self.context;
        context.mask().output(&mut output);
        if !context.node.chain.middleware.is_empty() {
            let checked = context.check_output(output.clone()).await?;
            reply.take_if(|_| checked != output);
            output = checked;
        }
        // A structured answer is only the JSON that was found in the reply.
        if context.withholds_text()
            && let Some(text) = reply.as_ref().map(Message::text)
            && !differs_only_in_spacing(&text, &output.text)
            && Box::pin(context.check_withheld(&text)).await? != text
        {
            reply = None;
        }
        if !context.has_streamed() && context.is_streaming() {
            context.emit_masked_text(output.text.clone());
        }

        let answer = Entry::Answer { output: output.clone() };
        let reply = reply.or_else(|| {
            let content = Content::from(output.clone());
            let last = self.history[self.position() + 1..].last();
            let is_there = last
                .is_some_and(|it| it.role == Role::Assistant && it.content == content && !it.cut);
            (!is_there && self.answered().is_none()).then(|| Message::assistant(content))
        });
        match reply {
            Some(mut reply) => {
                context.mask().message(&mut reply);
                self.add(reply, |_| [answer]);
            }
            None => {
                self.close_round();
                self.context.take_streamed_text();
                self.context.record(answer);
            }
        }
        Ok(output)
    }

    /// Records a message from this agent. `with` gets its position, and returns entries that must
    /// be in the same write.
    pub(super) fn add<E>(&mut self, message: Message, with: impl FnOnce(usize) -> E)
    where
        E: IntoIterator<Item = Entry>,
    {
        if message.role != Role::Tool {
            self.close_round();
        }
        if message.role == Role::Assistant && self.context.is_streaming() {
            self.context.take_streamed_text();
        }
        let message = message.with_sender(self.context.node.key().clone());
        {
            let (mut log, origin) = (self.context.tree.journal.lock(), self.context.scope.origin);
            let position = log.state.conversation(origin.turn).length;
            for entry in [Entry::message(position, message)].into_iter().chain(with(position)) {
                log.append(origin, entry);
            }
        }
        self.sync();
    }

    /// Gives each call that the agent has left open a result, so that the conversation stays valid.
    pub(super) fn close_round(&mut self) {
        {
            let (mut log, origin) = (self.context.tree.journal.lock(), self.context.scope.origin);
            for (position, result) in log.state.missing_results(origin.turn) {
                log.append(origin, Entry::message(position, result));
            }
        }
        self.sync();
    }

    /// Brings the history up to date with the log.
    pub(super) fn sync(&mut self) {
        let (mut log, origin) = (self.context.tree.journal.lock(), self.context.scope.origin);
        let messages = self.history.messages_mut();
        if origin.depth == 0 {
            messages.append(&mut log.state.top.messages);
        } else {
            let all = &log.state.conversation(origin.turn).messages;
            messages.extend_from_slice(all.get(messages.len()..).unwrap_or_default());
        }
    }
}

fn differs_only_in_spacing(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|text| text.split_whitespace().flat_map(str::chars));
    one.eq(other)
}

impl fmt::Debug for Turn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("context", &self.context)
            .field("position", &self.request)
            .finish_non_exhaustive()
    }
}
