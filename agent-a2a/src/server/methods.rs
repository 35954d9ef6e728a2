//! What each method does, whatever the version.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use agent_core::sync::lock;
use agent_core::tasks::{TaskInfo, TaskOwner};
use agent_core::{CancellationToken, ThreadError, error_chain};
use axum::http::HeaderMap;
use futures_util::stream::BoxStream;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::access::Principal;
use super::view::{TaskView, truncate_history};
use super::watch::{StopAt, Watcher};
use super::{Shared, listing};
use crate::protocol::rpc::Method;
use crate::protocol::{
    ErrorCode, RpcError, Task, TaskPage, TaskQuery, TaskState, Update, Version, count,
};

/// A task whose replica has died ends only when its lease has lapsed. A request to cancel it is answered after this long.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// A run may go on cleaning up after its task has ended, so the request also looks this often.
const CANCEL_POLL: Duration = Duration::from_secs(1);

pub(super) struct Call<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) principal: Principal,
    pub(super) headers: &'a HeaderMap,
    pub(super) version: Version,
    pub(super) params: &'a str,
}

pub(super) enum Outcome {
    Task(Box<Task>),
    Reply(Box<Update>),
    Page(TaskPage),
    Stream(BoxStream<'static, Arc<Update>>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskParams {
    id: String,
    #[serde(default, alias = "history_length", deserialize_with = "count")]
    history_length: Option<usize>,
}

impl Call<'_> {
    pub(super) async fn run(self, method: Method) -> Result<Outcome, RpcError> {
        match method {
            Method::Send | Method::Stream => self.send(method == Method::Stream).await,
            Method::Get | Method::Cancel => {
                let TaskParams { id, history_length } = self.params()?;
                let view = match method {
                    Method::Cancel => Box::pin(self.cancel(&id)).await?,
                    _ => Box::pin(self.find(&id)).await?.1,
                };
                Ok(Outcome::Task(truncate_history(view.task, history_length).into()))
            }
            Method::Subscribe => Box::pin(self.subscribe()).await.map(Outcome::Stream),
            Method::List => Box::pin(self.list()).await.map(Outcome::Page),
            Method::ExtendedCard => {
                Err(ErrorCode::UNSUPPORTED_OPERATION
                    .with_message("This agent has no extended card."))
            }
        }
    }

    /// Reads one of this caller's tasks. Another caller's task looks just like one that does not exist.
    pub(super) async fn find(&self, id: &str) -> Result<(TaskInfo, TaskView), RpcError> {
        let threads = &self.shared.threads;
        let info = threads.task(id).await.map_err(store_failed)?;
        let info =
            info.filter(|info| self.owner().covers(&info.task.owner)).ok_or_else(not_found)?;
        let view = TaskView::read(threads, &info, 0).await.map_err(store_failed)?;
        Ok((info, view.ok_or_else(not_found)?))
    }

    async fn cancel(&self, id: &str) -> Result<TaskView, RpcError> {
        let too_late =
            || ErrorCode::TASK_NOT_CANCELABLE.with_message("The task has ended already.");
        let (info, view) = self.find(id).await?;
        if view.state().is_terminal() {
            return Err(too_late());
        }
        let done = start_cancel(self.shared, info);
        let deadline = Instant::now() + CANCEL_TIMEOUT;
        let view = loop {
            let is_done = timeout(CANCEL_POLL, done.cancelled()).await.is_ok();
            let view = self.find(id).await?.1;
            if is_done || view.state().is_terminal() || Instant::now() >= deadline {
                break view;
            }
        };
        let has_ended_otherwise = view.state().is_terminal() && view.state() != TaskState::Canceled;
        if has_ended_otherwise { Err(too_late()) } else { Ok(view) }
    }

    async fn subscribe(&self) -> Result<BoxStream<'static, Arc<Update>>, RpcError> {
        let TaskParams { id, .. } = self.params()?;
        // Before the log is read, so that no update falls between the two.
        let run = self.shared.runs.find(&id).map(|live| (live.subscribe(), live));
        let view = self.find(&id).await?.1;
        if view.state().is_terminal() {
            return Err(ErrorCode::UNSUPPORTED_OPERATION
                .with_message("The task has ended: read it instead."));
        }
        let mut task = view.task.clone();
        let run =
            run.filter(|_| !view.state().has_stopped()).map(|((artifacts, updates), live)| {
                task.artifacts = artifacts;
                (live, updates)
            });
        // In 0.3, a pause is marked as the last event of its stream.
        let until = if self.version == Version::V1 { StopAt::End } else { StopAt::Pause };
        Ok(Watcher::new(self.shared, view, run, until).after(Update::Task(task)))
    }

    async fn list(&self) -> Result<TaskPage, RpcError> {
        let mut query: TaskQuery = self.params()?;
        // Protocol Buffers write "unspecified" for no filter. Any other unknown state is a mistake.
        if query.status.take_if(|state| *state == TaskState::Unknown).is_some()
            && self
                .params::<Value>()
                .is_ok_and(|it| it["status"] != 0 && it["status"] != "TASK_STATE_UNSPECIFIED")
        {
            return Err(RpcError::invalid_params("`status` is not a task state."));
        }
        let is_visible = !self.principal.is_anonymous() || query.context_id.is_some();
        listing::page(self.shared, is_visible.then(|| self.owner()), &query).await
    }

    pub(super) fn owner(&self) -> TaskOwner {
        self.principal.owner(&self.shared.name)
    }

    pub(super) fn params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        serde_json::from_str(self.params)
            .map_err(|error| RpcError::invalid_params(error.to_string()))
    }
}

/// Starts cancelling a task, unless that is under way. It continues if the request is dropped. The token signals its end.
fn start_cancel(shared: &Arc<Shared>, info: TaskInfo) -> CancellationToken {
    let done = CancellationToken::new();
    match lock(&shared.cancels).entry(info.task.id.clone()) {
        Entry::Occupied(earlier) => return earlier.get().clone(),
        Entry::Vacant(entry) => _ = entry.insert(done.clone()),
    }
    let (shared, on_ending) = (Arc::clone(shared), done.clone().drop_guard());
    let cancelling = async move {
        if let Some(live) = shared.runs.find(&info.task.id) {
            live.cancel.cancel();
            live.done.cancelled().await;
        }
        if let Err(error) = shared.cancel(&info).await {
            let task = info.task.id.as_str();
            tracing::error!(task, error = error_chain(&error), "a task could not be canceled");
        }
        lock(&shared.cancels).remove(&info.task.id);
        drop(on_ending);
    };
    tokio::spawn(cancelling.in_current_span());
    done
}

pub(super) fn no_push_notifications() -> RpcError {
    ErrorCode::PUSH_NOTIFICATION_NOT_SUPPORTED.with_message("Stream, subscribe or poll instead.")
}

pub(super) fn not_found() -> RpcError {
    ErrorCode::TASK_NOT_FOUND.with_message("There is no such task, or it is no longer kept.")
}

/// The cause may name a host or a path, so it goes to the log.
pub(super) fn store_failed(error: ThreadError) -> RpcError {
    tracing::error!(error = error_chain(&error), "the store of tasks failed");
    ErrorCode::INTERNAL_ERROR.with_message("The agent's store failed. Try again shortly.")
}
