//! An agent's view of its turn: the conversation, and adding to it.

use std::fmt;
use std::sync::Arc;

use super::error::catch_panic;
use crate::log::Entry;
use crate::subagent::Kind;
use crate::threads::Reader;
use crate::{
    AgentContext, Content, Error, FinishedTurn, History, Memory, Message, Output, Role, lock,
};

/// An agent's view of the turn that it is taking.
pub struct Turn<'a> {
    /// That of the agent that is speaking, which a handoff changes.
    pub(super) context: &'a mut AgentContext,
    pub(super) history: &'a mut History,
    /// Where earlier messages are. Only the top conversation is loaded in parts.
    pub(super) store: Option<&'a Reader>,
    /// The lasting position of the request, and of the first message that this agent may have written.
    pub(super) request: usize,
    pub(super) since: usize,
}

impl Turn<'_> {
    /// The run: identity, variables, events, pauses, models and other agents.
    pub fn context(&self) -> &AgentContext {
        self.context
    }

    /// The message that began the turn.
    pub fn request(&self) -> &Message {
        &self.history[self.position()]
    }

    /// The whole conversation, unless the agent's [profile](crate::Profile::reads_whole_history) asks for less.
    /// A delegate's holds only its own task.
    pub fn history(&self) -> &History {
        self.history
    }

    /// The index of the request in the history.
    pub fn position(&self) -> usize {
        self.history.index_from(self.request)
    }

    /// Loads about as many earlier messages as the history has, if [there are any](History::has_earlier).
    pub async fn load_earlier(&mut self) -> Result<(), Error> {
        let count = self.history.len();
        match self.store {
            Some(store) => Ok(store.load_earlier(self.history, count).await?),
            None => Ok(()),
        }
    }

    /// Adds a message from this agent, once even if the turn is continued. The run adds the answer itself.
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

    /// Adds the messages that the user has [sent meanwhile](crate::Run::enqueue). Call it between
    /// a round's last result and the next model call. A delegate gets none.
    pub async fn read_queued(&mut self) -> Result<(), Error> {
        // The write also brings what other processes have left.
        self.context.save().await?;
        self.deliver_queued();
        Ok(())
    }

    fn deliver_queued(&mut self) {
        if self.context.depth() == 0 && !self.context.tree.journal.lock().state.queue.is_empty() {
            self.close_round();
            self.context.tree.journal.lock().deliver();
            self.sync();
        }
    }

    /// Checks the answer with the run's middleware and records it, in the form that the model gave it.
    /// Returns it as it was stored, for [`Subagent::respond`](crate::Subagent::respond) to return.
    pub async fn answer(&mut self, output: Output, reply: Message) -> Result<Output, Error> {
        self.record_answer(output, Some(reply)).await
    }

    /// The answer, if an earlier run had recorded it before it stopped.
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

    /// Has the memory [forget](Memory::forget) what it is given from now on, if the conversation is
    /// erased before the run ends. Call this before you store anything in it.
    pub fn forget_if_erased(&self, memory: Arc<dyn Memory>) {
        let (tree, key) = (&self.context.tree, self.context.thread_key());
        let since = tree.journal.lock().tick();
        lock(&tree.memories).push((memory, key, since));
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
        // An assistant takes another turn for these. No other agent does, so they go before its answer.
        if self.context.node.agent.profile().kind != Kind::Assistant {
            self.deliver_queued();
        }
        let context = &*self.context;
        context.mask().output(&mut output);
        if !context.node.chain.middleware.is_empty() {
            let checked = self.check_output(output.clone()).await?;
            reply.take_if(|_| checked != output);
            output = checked;
        }
        if !context.has_spoken() && context.is_streaming() {
            context.show(output.text.clone());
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
                self.context.take_shown_text();
                self.context.record(answer);
            }
        }
        Ok(output)
    }

    async fn check_output(&self, mut output: Output) -> Result<Output, Error> {
        let (context, before) = (&*self.context, output.clone());
        for middleware in context.node.chain.middleware.iter().rev() {
            let checked = catch_panic("it", (**middleware).output(&mut output, context)).await;
            checked.map_err(|error| context.blame_middleware(error))?;
        }
        // The text and the data are two forms of one answer, so a change to either is a change to both.
        match (output.text != before.text, output.data != before.data) {
            (true, false) if output.data.is_some() => {
                output.data = serde_json::from_str(&output.text).ok()
            }
            (false, true) => output.data.iter().for_each(|data| output.text = data.to_string()),
            _ => {}
        }
        if output != before {
            context.mask().output(&mut output);
        }
        Ok(output)
    }

    /// Records a message of this agent's, and in the same write the entries that go with it.
    pub(super) fn add<E>(&mut self, message: Message, with: impl FnOnce(usize) -> E)
    where
        E: IntoIterator<Item = Entry>,
    {
        if message.role != Role::Tool {
            self.close_round();
        }
        if message.role == Role::Assistant && self.context.is_streaming() {
            self.context.take_shown_text();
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

impl fmt::Debug for Turn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("context", &self.context)
            .field("position", &self.request)
            .finish_non_exhaustive()
    }
}
