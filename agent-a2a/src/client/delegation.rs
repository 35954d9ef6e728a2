//! A remote agent in the run tree.

use std::sync::Arc;

use agent_core::{
    AgentContext, BoxError, CancelGuard, Context, Note, Output, Profile, PublicError, Subagent,
    Turn, async_trait,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::calls::Calls;
use super::connection::Connection;
use super::relay::Relay;
use super::{RemoteAgent, Updates};
use crate::protocol::rpc::Method;
use crate::protocol::{ErrorCode, Message, Reply, TaskState};
use crate::{Error, Exchange, Store, address, parts};

/// What one message led to. It is saved with a pause, so that resuming does not send the message again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Done(Output),
    Question { text: String, task_id: String, context_id: Option<String> },
}

#[async_trait]
impl Subagent for RemoteAgent {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<agent_core::Reply, BoxError> {
        let context = turn.context();
        let mut message = Message::new(parts::from_content(&turn.request().content));
        loop {
            match context
                .once("send", async { Ok(self.exchange(context, message).await.map_err(public)?) })
                .await?
            {
                Step::Done(output) => return Ok(output.into()),
                Step::Question { text, task_id, context_id } => {
                    message = Message {
                        task_id: Some(task_id),
                        context_id,
                        ..Message::new(parts::from_content(&context.ask_for_content(text)?))
                    };
                }
            }
        }
    }
}

impl RemoteAgent {
    async fn exchange(&self, context: &AgentContext, mut message: Message) -> Result<Step, Error> {
        let connection = self.standing.connection().await?;
        let remote_context = RemoteContext::of(context, &connection);
        message.context_id = message.context_id.or_else(|| remote_context.get());

        let store = &self.standing.client.store;
        let mut delegation = Delegation {
            context,
            connection,
            store,
            exchange: Exchange::begin(context, &message),
            guard: None,
        };
        store.log(delegation.exchange.clone()).await?;
        let reply = delegation.follow(&message).await;
        match &reply {
            Ok(reply) => reply.context_id().into_iter().for_each(|id| remote_context.set(id)),
            // The agent may have dropped the conversation, which must not fail every later turn too.
            Err(error)
                if matches!(
                    error.code(),
                    Some(ErrorCode::INVALID_PARAMS | ErrorCode::TASK_NOT_FOUND)
                ) =>
            {
                remote_context.forget()
            }
            Err(_) => {}
        }
        delegation.conclude(reply).await
    }
}

/// One message on its way.
struct Delegation<'a> {
    context: &'a AgentContext,
    connection: Arc<Connection>,
    store: &'a Store,
    exchange: Exchange,
    /// Cancels the remote task if the run stops, or gives the task up, before it has come to rest.
    guard: Option<CancelGuard>,
}

impl Delegation<'_> {
    async fn follow(&mut self, message: &Message) -> Result<Reply, Error> {
        self.guard_task();
        let mut updates =
            Updates::of_message(Arc::clone(&self.connection), message).await?.without_deadline();
        let mut relay = Relay::new(self.context);
        loop {
            let update = updates.next().await;
            if let Some(task) = updates.task() {
                let is_new = self.exchange.task_id.is_none();
                self.exchange.observe(task);
                if is_new {
                    self.guard_task();
                }
            }
            match update? {
                Some(update) => relay.pass_on(&update, &updates),
                None => break,
            }
        }
        let reply = updates.finish().await?;
        if reply.state() == TaskState::Completed {
            relay.finish(|| output(&reply).text);
        }
        Ok(reply)
    }

    /// Arms the guard, which can cancel nothing until the task's id is known.
    fn guard_task(&mut self) {
        let (mut calls, store, mut exchange) =
            (Calls::new(Arc::clone(&self.connection)), self.store.clone(), self.exchange.clone());
        let guard = self.context.on_cancel(async move {
            exchange.error.get_or_insert_with(|| "the run stopped".into());
            if let Some(id) = exchange.task_id.clone() {
                match calls.task(Method::Cancel, &id, None).await {
                    Ok(task) => exchange.observe(&task),
                    Err(error) => tracing::warn!(agent = exchange.agent, %error, "a remote task could not be canceled"),
                }
            }
            log(&store, exchange).await;
        });
        self.guard.replace(guard).into_iter().for_each(CancelGuard::disarm);
    }

    async fn conclude(mut self, reply: Result<Reply, Error>) -> Result<Step, Error> {
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => {
                self.exchange.error = Some(Exchange::excerpt(self.context, &error.to_string()));
                if error.task_id().is_some() {
                    // Nobody will read the result, so the guard is left to stop the task, and to log.
                    self.guard_task();
                } else {
                    self.exchange.state = TaskState::Unknown;
                    self.settle().await;
                }
                return Err(error);
            }
        };
        let (output, state) = (output(&reply), reply.state());
        let (task_id, context_id) = (
            reply.task().map(|task| task.id.clone()).unwrap_or_default(),
            reply.context_id().map(str::to_owned),
        );
        self.exchange.state = state;
        self.exchange.context_id.clone_from(&context_id);
        self.exchange.received = Exchange::excerpt(self.context, &output.text);
        self.settle().await;
        match state {
            TaskState::Completed => Ok(Step::Done(output)),
            TaskState::InputRequired => {
                let text = Some(output.text).filter(|text| !text.is_empty());
                let text = text.unwrap_or_else(|| {
                    format!("{} needs more input to go on.", self.context.agent())
                });
                Ok(Step::Question { text, task_id, context_id })
            }
            // Awaiting authorisation is not a question: a model or a user might answer it with a password.
            _ => Err(Error::Unsuccessful { task_id, state, reason: output.text }),
        }
    }

    async fn settle(&mut self) {
        self.guard.take().into_iter().for_each(CancelGuard::disarm);
        log(self.store, self.exchange.clone()).await;
    }
}

/// A parent's model needs to know why a task failed. The client's errors hold no credential.
fn public(error: Error) -> PublicError {
    PublicError::new(error.to_string()).with_source(error)
}

fn output(reply: &Reply) -> Output {
    parts::to_output(reply.sections(), "")
}

/// The task has run by now, so its result matters more than its record.
async fn log(store: &Store, exchange: Exchange) {
    if let Err(error) = store.log(exchange).await {
        tracing::warn!(%error, "an exchange with a remote agent could not be recorded");
    }
}

/// The remote side's id for this conversation. As a note of the conversation it is stored, and erased, with it.
struct RemoteContext<'a> {
    context: &'a Context,
    interface: String,
}

#[derive(Serialize, Deserialize)]
struct RemoteContextNote {
    owner: serde_json::Value,
    id: String,
}

impl Note for RemoteContextNote {
    const KEY: &'static str = "a2a.context";
}

impl<'a> RemoteContext<'a> {
    fn of(context: &'a Context, connection: &Connection) -> Self {
        Self { context, interface: address::shown(&connection.offered.url) }
    }

    /// An id is given back only to the agent that issued it, and for the user that it was issued to.
    fn owner(&self) -> serde_json::Value {
        json!([self.interface, self.context.thread_key()])
    }

    fn get(&self) -> Option<String> {
        let note = self.context.notes().read::<RemoteContextNote>(self.context.agent())?;
        (note.owner == self.owner()).then_some(note.id)
    }

    fn set(&self, id: &str) {
        let note = RemoteContextNote { owner: self.owner(), id: id.to_owned() };
        self.context.notes().write(self.context.agent(), &note);
    }

    fn forget(&self) {
        self.context.notes().clear::<RemoteContextNote>(self.context.agent());
    }
}
