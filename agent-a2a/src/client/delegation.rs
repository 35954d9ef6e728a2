//! A remote agent in the run tree.
//!
//! Each message is two pieces of recorded work. Sending it happens once, and gives a [`Receipt`].
//! Following its task is safe to repeat, so a turn that is continued picks the task up by its id.

use std::sync::Arc;

use agent_core::hash::stable_hash;
use agent_core::log::RemoteTask;
use agent_core::{
    AgentContext, BoxError, CancelGuard, Output, Profile, PublicError, Subagent, Turn, async_trait,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::failure::{is_refusal, is_resumable, not_delivered, outcome_unknown, public};
use super::relay::Relay;
use super::remote_context::RemoteContext;
use super::session::Session;
use super::{RemoteAgent, Updates, canceller, recording};
use crate::protocol::{Artifact, ErrorCode, Message, Reply, Task, TaskState};
use crate::{Error, Exchange, Store, parts};

/// What one message led to. Saved pauses hold it under the name `send`, so neither may change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Done(Output),
    Question {
        /// As the user is shown it, which middleware may have rewritten.
        text: String,
        /// Of the agent's own words. A pause saved by 0.1 has none, and its text is those words.
        #[serde(default)]
        original: Option<Fingerprint>,
        task_id: String,
        context_id: Option<String>,
    },
}

/// Enough of a question to recognise it again, and too little to guess what was redacted from it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Fingerprint {
    bytes: usize,
    hash: u16,
}

impl Fingerprint {
    fn of(text: &str) -> Self {
        Self { bytes: text.len(), hash: (stable_hash(text) >> 32) as u16 }
    }

    fn is_end_of(self, text: &str) -> bool {
        let end = text.len().checked_sub(self.bytes).and_then(|start| text.get(start..));
        end.map(Self::of) == Some(self)
    }
}

/// What is known of a message as soon as the agent first answers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Receipt {
    /// The agent has this task for it. The message's id and time name its exchange.
    Task { id: String, message_id: String, at: Timestamp },
    /// The agent answered without a task, so there is nothing to ask it for again.
    Answer(Output),
    /// It never reached the agent, or was turned away, and may be sent again.
    NotDelivered,
}

#[async_trait]
impl Subagent for RemoteAgent {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<agent_core::Reply, BoxError> {
        let context = turn.context();
        let mut message = Message::new(parts::from_content(&turn.request().content));
        let (mut number, mut question) = (1, None);
        if context.remote_task().is_none() {
            context.set_remote_task(RemoteTask::NotSent);
        }
        loop {
            let exchange = self.exchange(context, number, message, question);
            match context.once_idempotent("send", exchange).await? {
                Step::Done(output) => {
                    context.set_remote_task(RemoteTask::Succeeded);
                    return Ok(output.into());
                }
                Step::Question { text, original, task_id, context_id } => {
                    // A pause saved by 0.1 has no record of its task.
                    advance(context, RemoteTask::Open(task_id.clone()));
                    let answer = parts::from_content(&context.ask_for_content(&text)?);
                    message =
                        Message { task_id: Some(task_id), context_id, ..Message::new(answer) };
                    (number, question) = (number + 1, original.or(Some(Fingerprint::of(&text))));
                }
            }
        }
    }
}

impl RemoteAgent {
    /// Sends the turn's message of this number unless it has been sent, and follows its task until it ends or pauses.
    async fn exchange(
        &self,
        context: &AgentContext,
        number: usize,
        mut message: Message,
        question: Option<Fingerprint>,
    ) -> Result<Step, BoxError> {
        let connection = self.gate.connection().await.map_err(public)?;
        let remote_context = RemoteContext::of(context, &connection);
        message.context_id = message.context_id.or_else(|| remote_context.get());
        let mut delegation = Delegation {
            context,
            connection,
            store: &self.gate.client.store,
            remote_context,
            exchange: Exchange::begin(context, &message),
            relay: Relay::new(context),
            shown_before: Vec::new(),
            guard: None,
        };

        let name = format!("deliver message {number}");
        advance(context, RemoteTask::Sent);
        let updates = loop {
            let mut attempt = None;
            let sending = async {
                let (receipt, updates) = delegation.send(&message).await;
                attempt = Some(updates);
                receipt.ok_or_else(|| outcome_unknown().into())
            };
            let id = match (context.once(&name, sending).await, attempt) {
                (Err(stop), _) if stop.is::<agent_core::Error>() => return Err(stop),
                (Ok(Receipt::Task { .. } | Receipt::Answer(_)), Some(updates)) => break updates,
                (Ok(Receipt::NotDelivered), Some(Err(error))) => {
                    if message.task_id.is_none() {
                        context.set_remote_task(RemoteTask::NotSent);
                    }
                    delegation.fail(&error).await;
                    return Err(not_delivered(&message).with_source(error).into());
                }
                (Err(_), Some(Err(error))) => {
                    delegation.fail(&error).await;
                    return Err(outcome_unknown().with_source(error).into());
                }
                // The others are what an earlier run recorded.
                (Ok(Receipt::NotDelivered), _) => continue,
                (Ok(Receipt::Answer(output)), None) => return Ok(Step::Done(output)),
                (Ok(Receipt::Task { id, message_id, at }), None) => {
                    (delegation.exchange.message_id, delegation.exchange.at) = (message_id, at);
                    id
                }
                // The task will show whether its answer arrived.
                (Err(_), _) => {
                    delegation.exchange.sent.clear();
                    message.task_id.clone().ok_or_else(outcome_unknown)?
                }
            };
            break delegation.resume(&id, &message, question).await;
        };
        let reply = match updates {
            Ok(updates) => delegation.follow(updates).await,
            Err(error) => Err(error),
        };
        delegation.conclude(reply).await
    }
}

/// The state of one message, from sending it to its result.
struct Delegation<'a> {
    context: &'a AgentContext,
    connection: Arc<Connection>,
    store: &'a Store,
    remote_context: RemoteContext<'a>,
    exchange: Exchange,
    relay: Relay<'a>,
    /// The artifacts that came with the task's earlier questions.
    shown_before: Vec<Artifact>,
    /// Cancels the remote task if the run is cancelled, or gives the task up, before it has ended or paused.
    guard: Option<CancelGuard>,
}

impl Delegation<'_> {
    /// Sends the message, and reads until the agent has named its task. Without a receipt, it is unknown whether the message arrived.
    async fn send(&mut self, message: &Message) -> (Option<Receipt>, Result<Updates, Error>) {
        let mut updates = Updates::new(self.session());
        self.guard_task();
        let prepared = async {
            recording::add(self.store, self.context, self.exchange.clone()).await?;
            updates.prepare(message).await
        };
        if let Err(error) = prepared.await {
            return (Some(Receipt::NotDelivered), Err(error));
        }
        self.shown_before = updates.task().map(|task| task.artifacts.clone()).unwrap_or_default();

        let sent = updates.send(message).await;
        // Reading an answered task may poll it, and a poll that is refused says nothing of the answer.
        let is_about_message = sent.is_err() || message.task_id.is_none();
        let named = async {
            sent?;
            while self.read(&mut updates).await? && updates.task().is_none() {}
            Ok(())
        };
        let named = named.await;
        let receipt = match (&named, updates.task(), updates.direct_answer()) {
            (Err(error), ..) if is_about_message && is_refusal(error) => {
                Some(Receipt::NotDelivered)
            }
            (Ok(()), _, Some(answer)) => {
                self.remote_context.set(answer.context_id.as_deref());
                Some(Receipt::Answer(output(&Reply::Message(answer))))
            }
            (_, Some(task), _) => {
                let Exchange { message_id, at, .. } = &self.exchange;
                Some(Receipt::Task { id: task.id.clone(), message_id: message_id.clone(), at: *at })
            }
            (_, None, _) => None,
        };
        (receipt, named.map(|()| updates))
    }

    /// Resumes following a task that an earlier run began, or whose `question` it answered.
    async fn resume(
        &mut self,
        id: &str,
        message: &Message,
        question: Option<Fingerprint>,
    ) -> Result<Updates, Error> {
        self.exchange.task_id = Some(id.to_owned());
        self.guard_task();
        let (context, mut session) = (self.context, self.session());
        // The message may have been sent from a machine with another store.
        recording::warn_if_failed(recording::add(self.store, context, self.exchange.clone()).await);
        session.echo_bytes = message.size();
        let is_answered = |task: &Task| {
            let asked = question_of(&Reply::Task(task.clone()), context);
            task.status.state.is_paused() && question.is_some_and(|known| known.is_end_of(&asked))
        };
        let updates = Updates::of_task(session, id, is_answered).await;
        updates.map_err(|error| error.of_task(id))
    }

    async fn follow(&mut self, mut updates: Updates) -> Result<Reply, Error> {
        while self.read(&mut updates).await? {}
        updates.finish().await
    }

    /// Passes on one update, and says whether there was one.
    async fn read(&mut self, updates: &mut Updates) -> Result<bool, Error> {
        let update = updates.receive().await;
        if let Some(task) = updates.task() {
            let is_new = self.exchange.task_id.as_ref() != Some(&task.id);
            self.exchange.observe(task);
            if is_new {
                self.remote_context.set(self.exchange.context_id.as_deref());
                self.guard_task();
            }
        }
        Ok(update?.inspect(|update| self.relay.forward(update, updates)).is_some())
    }

    fn session(&self) -> Session {
        Session::in_run(Arc::clone(&self.connection), self.context.trace_headers())
    }

    /// Arms the guard, once there is a task to cancel.
    fn guard_task(&mut self) {
        let Some(id) = self.exchange.task_id.clone() else { return };
        self.context.set_remote_task(RemoteTask::Open(id.clone()));
        let (session, store, exchange) =
            (self.session(), self.store.clone(), self.exchange.clone());
        let cancelling = canceller::cancel_followed(session, id, store, exchange);
        let guard = self.context.on_cancel(cancelling).timeout(canceller::GUARD_TIMEOUT);
        if let Some(earlier) = self.guard.replace(guard) {
            earlier.disarm();
        }
    }

    async fn conclude(mut self, reply: Result<Reply, Error>) -> Result<Step, BoxError> {
        let mut reply = match reply {
            Ok(reply) => reply,
            Err(error) if is_resumable(&error) => {
                self.fail(&error).await;
                let fault =
                    "the remote task could not be followed to its end, and may still be running";
                return Err(PublicError::new(fault).with_source(error).into());
            }
            Err(error) => {
                // Nobody will read the result, so the guard is left to stop the task, and to log.
                self.note(&error);
                self.guard_task();
                return Err(public(error));
            }
        };
        let (state, context_id) = (reply.state(), reply.context_id().map(str::to_owned));
        if let (Reply::Task(task), TaskState::InputRequired) = (&mut reply, state) {
            task.artifacts.retain(|artifact| !self.shown_before.contains(artifact));
        }
        let output = output(&reply);
        self.remote_context.set(context_id.as_deref());
        self.exchange.state = state;
        self.exchange.context_id.clone_from(&context_id);
        // No guardrail has seen this text yet.
        if !self.context.withholds_text() {
            self.exchange.received = Exchange::excerpt(self.context, &output.text);
        }
        if state.is_terminal() {
            let is_done = state == TaskState::Completed;
            self.context.set_remote_task(if is_done {
                RemoteTask::Succeeded
            } else {
                RemoteTask::Failed
            });
        }
        self.settle().await;

        let task_id = reply.task().map(|task| task.id.clone()).unwrap_or_default();
        match state {
            TaskState::Completed => {
                self.relay.finish(&output.text);
                Ok(Step::Done(output))
            }
            TaskState::InputRequired => {
                let asked = question_of(&reply, self.context);
                let original = Some(Fingerprint::of(&asked));
                let text = self.context.check_output(asked.into()).await?.text;
                Ok(Step::Question { text, original, task_id, context_id })
            }
            // Awaiting authorisation is not a question: a model or a user might answer it with a password.
            _ => {
                let reason = self.context.check_output(output.text.into()).await?.text;
                Err(public(Error::Unsuccessful { task_id, state, reason }))
            }
        }
    }

    /// Records a failure, and leaves any task as it is for the turn to be continued.
    async fn fail(&mut self, error: &Error) {
        self.note(error);
        if self.exchange.task_id.is_none() {
            self.exchange.state = TaskState::Unknown;
        }
        self.settle().await;
    }

    fn note(&mut self, error: &Error) {
        self.exchange.error = Some(Exchange::excerpt(self.context, &error.to_string()));
        // The agent may have dropped the conversation, which must not fail every later turn too.
        if matches!(error.code(), Some(ErrorCode::INVALID_PARAMS | ErrorCode::TASK_NOT_FOUND)) {
            self.remote_context.forget();
        }
    }

    async fn settle(&mut self) {
        if let Some(guard) = self.guard.take() {
            guard.disarm();
        }
        recording::update(self.store, self.exchange.clone()).await;
    }
}

/// Moves on a task that has not been sent. Replay must not set one back that is known to have got further.
fn advance(context: &AgentContext, task: RemoteTask) {
    if context.remote_task() == Some(RemoteTask::NotSent) {
        context.set_remote_task(task);
    }
}

/// What a task asks, with the run's secrets masked as they are in a saved question.
fn question_of(reply: &Reply, context: &AgentContext) -> String {
    match output(reply).text {
        text if text.is_empty() => format!("{} needs more input to go on.", context.agent()),
        text => context.redactor().redact(&text).into_owned(),
    }
}

fn output(reply: &Reply) -> Output {
    parts::to_output(reply.sections(), "")
}
