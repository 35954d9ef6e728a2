use std::fmt;
use std::sync::Arc;

use agent_core::Profile;

use super::accumulator::{check_size, within};
use super::gate::{Edit, Gate};
use super::session::{CallResult, Session};
use super::{Client, RemoteAgentBuilder, Updates};
use crate::card::{Card, Document};
use crate::protocol::{Message, Reply, Task, TaskPage, TaskQuery, Update};
use crate::{Error, Trust, address};

/// An agent on another server. It is a [`Subagent`](agent_core::Subagent), and can be called directly too. Cheap to clone.
///
/// Nothing but the request for its card is sent until it is [approved](Self::approve), and every call checks the approval again.
#[derive(Clone)]
pub struct RemoteAgent {
    pub(super) profile: Arc<Profile>,
    pub(super) gate: Arc<Gate>,
}

/// Trust.
impl RemoteAgent {
    /// Starts building an agent with the default settings and a store in memory. For others, use [`Client::agent`].
    pub fn builder(key: &str, endpoint: impl Into<String>) -> RemoteAgentBuilder {
        Client::default().agent(key, endpoint)
    }

    /// The last card that was downloaded, and whether it is approved. It opens no connection.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or is a database.
    pub fn status(&self) -> Result<Trust, Error> {
        self.gate.status()
    }

    /// Downloads the card, unless the server says that it is unchanged. If the card is protected, the
    /// request is repeated with the credentials that can be placed without a card.
    ///
    /// # Errors
    ///
    /// Fails if the server cannot be reached, and the last card then stays in force.
    /// Fails if the card is gone or is refused, and the agent then becomes pending.
    pub async fn refresh(&self) -> Result<Trust, Error> {
        self.gate.refresh().await
    }

    /// Approves the endpoint and card in `reviewed`.
    ///
    /// # Errors
    ///
    /// Fails if there is no usable card, if another card has been downloaded since, or if the store cannot be written.
    pub fn approve(&self, reviewed: &Trust) -> Result<Trust, Error> {
        self.gate.change(&Edit::Approve(reviewed.fingerprint()))
    }

    /// Withdraws the approval, in every process that shares the store. Tasks that are being followed run to their end.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written, or is a database.
    pub fn revoke(&self) -> Result<Trust, Error> {
        self.gate.change(&Edit::Revoke)
    }

    /// Like [`status`](Self::status), for any store and without blocking.
    pub async fn status_async(&self) -> Result<Trust, Error> {
        self.gate.status_async().await
    }

    /// Like [`approve`](Self::approve), for any store and without blocking.
    pub async fn approve_async(&self, reviewed: &Trust) -> Result<Trust, Error> {
        self.gate.change_async(Edit::Approve(reviewed.fingerprint())).await
    }

    /// Like [`revoke`](Self::revoke), for any store and without blocking.
    pub async fn revoke_async(&self) -> Result<Trust, Error> {
        self.gate.change_async(Edit::Revoke).await
    }
}

/// Direct calls.
///
/// Each fails if the agent is not approved, cannot be reached, or answers with an error or too large a result.
/// A task that failed is not an error, but a [`Reply`] with that state.
impl RemoteAgent {
    /// Sends a message, and waits until its task has ended or asks for something.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Reply, Error> {
        match message.into() {
            message if message.task_id.is_none() => {
                Updates::call(self.session().await?, &message).await
            }
            answer => Box::pin(async { self.stream(answer).await?.finish().await }).await,
        }
    }

    /// Sends a message, and gives its task's updates. An agent that does not stream is polled.
    pub async fn stream(&self, message: impl Into<Message>) -> Result<Updates, Error> {
        let (mut updates, message) = (Updates::new(self.session().await?), message.into());
        updates.prepare(&message).await?;
        updates.send(&message).await?;
        Ok(updates)
    }

    /// Sends a message, and returns without waiting for its task.
    pub async fn submit(&self, message: impl Into<Message>) -> Result<Reply, Error> {
        let mut session = self.session().await?;
        let limit = session.connection.max_result_bytes;
        let message = message.into();
        let opened = session.send(&message, false).await;
        let opened = opened.map_err(|error| error.of_message(&message))?;
        if let CallResult::Single(update) = opened {
            match *update {
                Update::Task(task) => {
                    check_size(&task, limit).map_err(|error| error.of_task(&task.id))?;
                    return Ok(Reply::Task(task));
                }
                Update::Message(message) => {
                    return within(message.size(), limit).map(|()| Reply::Message(message));
                }
                Update::Status(_) | Update::Artifact(_) => {}
            }
        }
        Err(session.invalid("it is neither a task nor a message"))
    }

    /// Follows a task that has begun. The first update is the task as it stands. If it has ended or paused, no other follows.
    pub async fn subscribe(&self, task_id: &str) -> Result<Updates, Error> {
        Updates::of_task(self.session().await?, task_id, |_| false).await
    }

    /// Reads a task as it stands, with its history.
    pub async fn get_task(&self, task_id: &str) -> Result<Task, Error> {
        self.checked(self.session().await?.get(task_id, None).await?)
    }

    /// Asks the agent to stop a task.
    pub async fn cancel_task(&self, task_id: &str) -> Result<Task, Error> {
        self.checked(self.session().await?.cancel(task_id).await?)
    }

    /// Lists one page of the tasks that the agent keeps for this credential. It needs A2A 1.0.
    pub async fn list_tasks(&self, query: &TaskQuery) -> Result<TaskPage, Error> {
        let mut session = self.session().await?;
        if session.connection.offered.version != crate::protocol::Version::V1 {
            return Err(Error::Unsupported("a list of tasks, which needs A2A 1.0"));
        }
        session.list(query).await
    }

    /// Downloads the fuller card that the agent shows to signed-in callers. It changes neither the approval nor where calls go.
    pub async fn extended_card(&self) -> Result<Card, Error> {
        let mut session = self.session().await?;
        let offered = Arc::clone(&session.connection.offered);
        if !offered.card.has_extended_card {
            return Err(Error::Unsupported("an extended card"));
        }
        let (json, client) = (session.extended_card().await?, &self.gate.client);
        let limit = client.settings.max_card_bytes;
        if json.len() > limit {
            return Err(Error::TooLarge { limit, setting: "max_card_bytes" });
        }
        let card =
            Document::parse(&json).and_then(|document| document.card(client.keys.as_deref()));
        card.map_err(|source| Error::Card { url: address::shown(&offered.url), source })
    }

    fn checked(&self, task: Task) -> Result<Task, Error> {
        check_size(&task, self.gate.client.settings.max_result_bytes).map(|()| task)
    }

    async fn session(&self) -> Result<Session, Error> {
        self.gate.connection().await.map(Session::new)
    }
}

impl fmt::Debug for RemoteAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteAgent").field(&self.profile.key).finish()
    }
}
