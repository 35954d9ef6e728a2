use std::fmt;
use std::sync::Arc;

use agent_core::Profile;

use super::assembly::{check_size, within};
use super::calls::{Calls, Opened};
use super::gate::{Edit, Gate};
use super::{Client, RemoteAgentBuilder, Updates};
use crate::card::{Card, Document};
use crate::protocol::{Message, Reply, Task, TaskPage, TaskQuery, Update};
use crate::{Error, Trust, address};

/// An agent on another server. It is a [`Subagent`](agent_core::Subagent), and can be called directly too. Cheap to clone.
///
/// Nothing but the request for its card is sent until it is [approved](Self::approve), and every call checks that anew.
#[derive(Clone)]
pub struct RemoteAgent {
    pub(super) profile: Arc<Profile>,
    pub(super) gate: Arc<Gate>,
}

/// Trust.
impl RemoteAgent {
    /// Starts an agent with default settings and a store in memory. [`Client::agent`] takes others.
    pub fn builder(key: &str, endpoint: impl Into<String>) -> RemoteAgentBuilder {
        Client::default().agent(key, endpoint)
    }

    /// The last card that was downloaded, and whether it is approved. It opens no connection.
    pub fn status(&self) -> Result<Trust, Error> {
        self.gate.status()
    }

    /// Downloads the card, unless the server says that it is unchanged. A protected card is asked for
    /// again with the credentials that say where they go.
    ///
    /// If the server cannot be reached the last card stays. If its card is gone or is refused, the agent becomes pending.
    pub async fn refresh(&self) -> Result<Trust, Error> {
        self.gate.refresh().await
    }

    /// Approves the endpoint and card in `reviewed`. It fails if there is no card, or another has come since.
    pub fn approve(&self, reviewed: &Trust) -> Result<Trust, Error> {
        self.gate.change(&Edit::Approve(reviewed.fingerprint()))
    }

    /// Withdraws the approval, in every process that shares the store. Tasks that are being followed run to their end.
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

/// Direct calls. A task that failed is a [`Reply`] with that state, not an error.
impl RemoteAgent {
    /// Sends a message, and waits until its task has ended or asks for something.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Reply, Error> {
        self.stream(message).await?.finish().await
    }

    /// Sends a message, and gives its task's updates. An agent that does not stream is polled.
    pub async fn stream(&self, message: impl Into<Message>) -> Result<Updates, Error> {
        let (mut updates, message) = (Updates::new(self.calls().await?), message.into());
        updates.prepare(&message).await?;
        updates.send(&message).await?;
        Ok(updates)
    }

    /// Sends a message, and returns without waiting for its task.
    pub async fn submit(&self, message: impl Into<Message>) -> Result<Reply, Error> {
        let mut calls = self.calls().await?;
        let limit = calls.connection.max_result_bytes;
        let message = message.into();
        let opened = calls.send(&message, false).await;
        let opened = opened.map_err(|error| error.of_message(&message))?;
        if let Opened::Single(update) = opened {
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
        Err(calls.invalid("it is neither a task nor a message"))
    }

    /// Follows a task that has begun. The first update is the task as it stands, and the last too if it has ended or paused.
    pub async fn subscribe(&self, task_id: &str) -> Result<Updates, Error> {
        Updates::of_task(self.calls().await?, task_id, |_| false).await
    }

    /// A task as it stands, with its history.
    pub async fn get_task(&self, task_id: &str) -> Result<Task, Error> {
        self.checked(self.calls().await?.get(task_id, None).await?)
    }

    /// Asks the agent to stop a task.
    pub async fn cancel_task(&self, task_id: &str) -> Result<Task, Error> {
        self.checked(self.calls().await?.cancel(task_id).await?)
    }

    /// One page of the tasks that the agent keeps for this credential. A2A has this from 1.0 on.
    pub async fn list_tasks(&self, query: &TaskQuery) -> Result<TaskPage, Error> {
        let mut calls = self.calls().await?;
        if calls.connection.offered.version != crate::protocol::Version::V1 {
            return Err(Error::Unsupported("a list of tasks, which needs A2A 1.0"));
        }
        calls.list(query).await
    }

    /// The fuller card that the agent shows to signed-in callers. It changes neither the approval nor where calls go.
    pub async fn extended_card(&self) -> Result<Card, Error> {
        let mut calls = self.calls().await?;
        let offered = Arc::clone(&calls.connection.offered);
        if !offered.card.has_extended_card {
            return Err(Error::Unsupported("an extended card"));
        }
        let (json, client) = (calls.extended_card().await?, &self.gate.client);
        if json.len() > client.settings.max_card_bytes {
            return Err(Error::TooLarge {
                limit: client.settings.max_card_bytes,
                setting: "max_card_bytes",
            });
        }
        let card =
            Document::parse(&json).and_then(|document| document.card(client.keys.as_deref()));
        card.map_err(|source| Error::Card { url: address::shown(&offered.url), source })
    }

    fn checked(&self, task: Task) -> Result<Task, Error> {
        check_size(&task, self.gate.client.settings.max_result_bytes).map(|()| task)
    }

    async fn calls(&self) -> Result<Calls, Error> {
        self.gate.connection().await.map(Calls::new)
    }
}

impl fmt::Debug for RemoteAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteAgent").field(&self.profile.key).finish()
    }
}
