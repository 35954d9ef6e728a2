//! Sending a message: from its parameters to a task, a bare message or a stream.

use std::sync::Arc;

use agent_core::Subagent;
use agent_core::hash::sha256;
use agent_core::tasks::TaskOwner;
use futures_util::future::{Either, ready};
use futures_util::stream::{self, StreamExt};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::access::MIN_UNIQUE_ID_BYTES;
use super::job::{Job, Repeats, takes_no_message};
use super::methods::{Call, Outcome, no_push_notifications, not_found};
use super::view::{TaskView, status_now, truncate_history};
use super::watch::{StopAt, Watcher};
use super::worker::{Admission, Worker};
use super::{Shared, trace, validation};
use crate::protocol::{ErrorCode, Message, RpcError, Sender, TaskState, Update, count, new_id};

#[derive(Deserialize)]
struct SendParams {
    message: Message,
    configuration: Option<Configuration>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    #[serde(default, alias = "history_length", deserialize_with = "count")]
    history_length: Option<usize>,
    #[serde(alias = "return_immediately")]
    return_immediately: Option<bool>,
    blocking: Option<bool>,
    #[serde(alias = "pushNotificationConfig", alias = "task_push_notification_config")]
    task_push_notification_config: Option<IgnoredAny>,
}

/// How the caller wants to be answered.
#[derive(Clone, Copy)]
struct ReplyMode {
    streams: bool,
    waits: bool,
    history: Option<usize>,
}

impl Call<'_> {
    pub(super) async fn send(self, streams: bool) -> Result<Outcome, RpcError> {
        let SendParams { mut message, configuration } = self.params()?;
        let configuration = configuration.unwrap_or_default();
        self.check(&message, &configuration)?;
        let waits =
            configuration.return_immediately != Some(true) && configuration.blocking != Some(false);
        let mode = ReplyMode { streams, waits, history: configuration.history_length };

        let (shared, repeats) = (self.shared, self.principal.repeats(&message));
        let (owner, mut view) = match &message.task_id {
            Some(id) => Box::pin(self.find(id)).await.map(|it| (it.0.task.owner, it.1))?,
            None => new_task(self.owner(), &message, repeats),
        };
        let answers = message.task_id.as_ref().map(|_| view.seq);
        if message.context_id.as_ref().is_some_and(|id| *id != view.task.context_id) {
            return Err(RpcError::invalid_params("The `contextId` is not that of the task."));
        }
        let earlier = view.requests().skip(1).find(|it| it.message_id == message.message_id);
        if let Some(earlier) = earlier
            && repeats != Repeats::Ignored
            && repeats.is_same(&view, earlier, &message)?
        {
            return mode.answer(shared, view).await;
        }
        if answers.is_some() && view.state() != TaskState::InputRequired {
            return Err(takes_no_message(view.state()));
        }

        let (id, context_id) = (view.task.id.clone(), view.task.context_id.clone());
        (message.task_id, message.context_id) = (Some(id.clone()), Some(context_id.clone()));
        // Anonymous visitors are one owner, so evicting for one would cost another its conversation.
        if !self.principal.is_anonymous() {
            shared.make_room(&owner, &context_id).await;
        }
        let mut caller = self.principal.into_caller(owner.end_user.as_deref(), &context_id);
        if shared.settings.trace_context
            && let Some(headers) = trace::headers(self.headers)
        {
            caller = caller.trace_headers(move || headers.clone());
        }
        let caller = (shared.prepare)(caller);
        let identity = caller.identity().clone();
        let thread = || shared.agent.thread_key(identity.clone(), &view.task.context_id).ok();
        let (message, index) = (Arc::new(message), view.requests().count());
        let job = Arc::new(Job { message, owner, answers, index, repeats });
        let has_room = shared.quota.as_ref().map_or(Ok(()), |it| it.check(&job.owner, thread));
        let permit = match has_room.and_then(|()| shared.admit(&job.owner.caller, id, context_id)) {
            Ok(permit) => permit,
            // A repeat needs neither room nor a permit.
            Err(refusal) => {
                let found = Box::pin(shared.read(&view.task.id)).await.ok().flatten();
                let repeated = found.filter(|(_, view)| job.is_in(view, false) == Ok(true));
                return mode.answer(shared, repeated.ok_or(refusal)?.1).await;
            }
        };
        let live = Arc::clone(&permit.live);
        live.restore(view.task.artifacts.clone(), Vec::new());
        let updates = streams.then(|| live.subscribe().1);
        let submitted = (streams || !waits).then(|| status_now(TaskState::Submitted));
        let (admission, work) =
            Worker::start(shared, permit, caller, view.clone(), Arc::clone(&job));
        // A request that waits for the end need not be woken at the start.
        let work = match submitted {
            None => Either::Left(ready(work.await)),
            Some(_) => Either::Right(work),
        };

        let is_direct = match admission.await {
            Ok(Admission::Started { is_direct }) => is_direct && answers.is_none(),
            Ok(Admission::Enqueued) => false,
            Ok(Admission::Ended(failure)) => {
                let found = work.await.unwrap_or(Ok(None));
                let view = Box::pin(job.settle(shared, thread(), found, failure)).await?;
                return mode.answer(shared, view).await;
            }
            Err(_) => return Err(ErrorCode::INTERNAL_ERROR.with_message("The agent failed.")),
        };
        if let Some(submitted) = submitted.filter(|_| !is_direct) {
            view.task.history.push(Message::clone(&job.message));
            view.task.status = submitted;
            let task = Update::Task(truncate_history(view.task.clone(), mode.history));
            let Some(updates) = updates else { return Ok(Outcome::Reply(task.into())) };
            let watcher = Watcher::new(shared, view, Some((live, updates)), StopAt::Pause);
            return Ok(Outcome::Stream(watcher.after(task)));
        }
        // If the task cannot be read just now, it is followed until it can.
        view.task.status.state = TaskState::Working;
        let view = if let Ok(Ok(Some(ended))) = work.await { ended } else { view };
        if !is_direct || view.state() != TaskState::Completed {
            return mode.answer(shared, view).await;
        }
        let parts = view.task.artifacts.into_iter().flat_map(|artifact| artifact.parts);
        let context_id = Some(view.task.context_id);
        let reply = Message { role: Sender::Agent, context_id, ..Message::new(parts) };
        Ok(mode.only(Update::Message(reply)))
    }

    fn check(&self, message: &Message, configuration: &Configuration) -> Result<(), RpcError> {
        if configuration.task_push_notification_config.is_some() {
            return Err(no_push_notifications());
        }
        validation::check(message, &self.shared.settings.input_modes)?;
        let is_guessable = |id: &String| id.len() < MIN_UNIQUE_ID_BYTES;
        if self.principal.is_anonymous() && message.context_id.as_ref().is_some_and(is_guessable) {
            return Err(RpcError::invalid_params(
                "Without a credential, whoever knows a `contextId` shares its conversation. Leave it out, or use a UUID.",
            ));
        }
        Ok(())
    }
}

impl ReplyMode {
    /// Answers with a task that this request has no run for, following it in the log if need be.
    async fn answer(self, shared: &Arc<Shared>, view: TaskView) -> Result<Outcome, RpcError> {
        if view.state().has_stopped() || !(self.streams || self.waits) {
            return Ok(self.only(Update::Task(truncate_history(view.task, self.history))));
        }
        let mut watcher = Watcher::new(shared, view, None, StopAt::Pause);
        if self.streams {
            let task = Update::Task(truncate_history(watcher.view.task.clone(), self.history));
            return Ok(Outcome::Stream(watcher.after(task)));
        }
        while Box::pin(watcher.next()).await.is_some() {}
        if !watcher.view.state().has_stopped() && !shared.stop.is_cancelled() {
            return Err(not_found());
        }
        Ok(self.only(Update::Task(truncate_history(watcher.view.task, self.history))))
    }

    fn only(self, reply: Update) -> Outcome {
        match self.streams {
            true => Outcome::Stream(stream::iter([Arc::new(reply)]).boxed()),
            false => Outcome::Reply(reply.into()),
        }
    }
}

/// If ids are compared, the task's id follows from the message's, so that a repeat finds the same task on any replica.
fn new_task(owner: TaskOwner, message: &Message, repeats: Repeats) -> (TaskOwner, TaskView) {
    let [id, context_id] = if repeats != Repeats::Ignored {
        let identifying = (&owner, &message.context_id, &message.message_id);
        let digest = sha256(&serde_json::to_string(&identifying).unwrap_or_default());
        let (halves, _) = digest.as_chunks();
        [0, 1].map(|half| uuid::Builder::from_custom_bytes(halves[half]).into_uuid().to_string())
    } else {
        [new_id(), new_id()]
    };
    (owner, TaskView::empty(id, message.context_id.clone().unwrap_or(context_id)))
}
