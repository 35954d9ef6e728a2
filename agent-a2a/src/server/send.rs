//! Sending a message: from its parameters to a task, a bare message or a stream.

use std::sync::Arc;

use agent_core::Error;
use agent_core::tasks::TaskOwner;
use futures_util::stream::{self, StreamExt};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::access::sha256;
use super::methods::{Answer, Call, not_found};
use super::view::{View, shorten, status_now};
use super::watch::{Until, Watcher};
use super::worker::{Job, Opening, Worker};
use super::{Shared, trace};
use crate::parts;
use crate::protocol::{
    Content, ErrorCode, Message, Part, RpcError, Sender, TaskState, Update, count, new_id,
};

const MAX_ID_BYTES: usize = 256;
/// Two strangers who both chose `1` or `default` would share a history and a memory.
const MIN_STRANGER_ID_BYTES: usize = 16;
/// A part takes far more memory than its few bytes in a request.
const MAX_PARTS: usize = 1000;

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
struct Wish {
    streams: bool,
    waits: bool,
    history: Option<usize>,
}

impl Call<'_> {
    pub(super) async fn send(self, streams: bool) -> Result<Answer, RpcError> {
        let SendParams { mut message, configuration } = self.params()?;
        let configuration = configuration.unwrap_or_default();
        self.check(&message, &configuration)?;
        let waits =
            configuration.return_immediately != Some(true) && configuration.blocking != Some(false);
        let wish = Wish { streams, waits, history: configuration.history_length };

        // With nothing else to tell them apart, two visitors who both open with "Hi" as message 1 would share a context.
        let is_distinctive = message.task_id.is_some()
            || message.context_id.is_some()
            || message.message_id.len() >= MIN_STRANGER_ID_BYTES;
        let (shared, is_named) = (self.shared, self.principal.has_credential && is_distinctive);
        let (owner, mut view) = match &message.task_id {
            Some(id) => self.find(id).await.map(|(info, view)| (info.task.owner, view))?,
            None => (self.owner(), new_task(&self.owner(), &message, is_named)),
        };
        let answers = message.task_id.as_ref().map(|_| view.seq);
        if message.context_id.as_ref().is_some_and(|id| *id != view.task.context_id) {
            return Err(
                ErrorCode::INVALID_PARAMS.saying("The `contextId` is not that of the task.")
            );
        }
        let has_its_id = |earlier: &&Message| is_named && earlier.message_id == message.message_id;
        let is_same =
            |it: &Message| it.parts == message.parts || view.changed.contains(&it.message_id);
        let is_repeat = view.requests().skip(1).find(has_its_id).map(is_same);
        match is_repeat {
            Some(true) => return wish.answer(shared, view).await,
            Some(false) => {
                let fault =
                    "The task has had an answer with this `messageId`. Give each message its own.";
                return Err(ErrorCode::INVALID_PARAMS.saying(fault));
            }
            None => {}
        }
        if answers.is_some() && view.state() != TaskState::InputRequired {
            return Err(takes_no_message(view.state()));
        }

        let (id, context_id) = (view.task.id.clone(), view.task.context_id.clone());
        (message.task_id, message.context_id) = (Some(id.clone()), Some(context_id.clone()));
        let mut caller = self.principal.into_caller(owner.end_user.as_deref(), &context_id);
        if shared.settings.trace_context
            && let Some(headers) = trace::headers(self.headers)
        {
            caller = caller.trace_headers(move || headers.clone());
        }
        let (caller, place) =
            ((shared.prepare)(caller), shared.admit(&owner.caller, id, context_id)?);
        let (live, message) = (Arc::clone(&place.live), Arc::new(message));
        live.restore(view.task.artifacts.clone(), Vec::new());
        let updates = streams.then(|| live.subscribe().1);
        let job = Job { message: Arc::clone(&message), owner, answers, is_unique: !is_named };
        let submitted = (streams || !waits).then(|| status_now(TaskState::Submitted));
        let (opening, work) = Worker::start(shared, place, caller, job);

        let is_direct = match opening.await {
            Ok(Opening::Started { is_direct }) => is_direct && answers.is_none(),
            Ok(Opening::Enqueued) => false,
            Ok(Opening::Ended(error)) => {
                let view = work.await.ok().flatten();
                return wish.answer(shared, accepted(view, &message, answers, error)?).await;
            }
            Err(_) => return Err(ErrorCode::INTERNAL_ERROR.saying("The agent failed.")),
        };
        if let Some(submitted) = submitted.filter(|_| !is_direct) {
            view.task.history.push(Message::clone(&message));
            view.task.status = submitted;
            let task = Update::Task(shorten(view.task.clone(), wish.history));
            let Some(updates) = updates else { return Ok(Answer::Reply(task.into())) };
            let watcher = Watcher::new(shared, view, Some((live, updates)), Until::Rest);
            return Ok(Answer::Stream(watcher.after(task)));
        }
        // If the task cannot be read just now, it is followed until it can.
        view.task.status.state = TaskState::Working;
        let view = work.await.ok().flatten().unwrap_or(view);
        if !is_direct || view.state() != TaskState::Completed {
            return wish.answer(shared, view).await;
        }
        let parts = view.task.artifacts.into_iter().flat_map(|artifact| artifact.parts);
        let context_id = Some(view.task.context_id);
        Ok(wish.only(Update::Message(Message {
            role: Sender::Agent,
            context_id,
            ..Message::new(parts)
        })))
    }

    fn check(&self, message: &Message, configuration: &Configuration) -> Result<(), RpcError> {
        if configuration.task_push_notification_config.is_some() {
            return Err(ErrorCode::PUSH_NOTIFICATION_NOT_SUPPORTED
                .saying("Stream, subscribe or poll instead."));
        }
        check(message, &self.shared.settings.input_modes)?;
        let is_guessable = |id: &String| id.len() < MIN_STRANGER_ID_BYTES;
        if self.principal.is_stranger() && message.context_id.as_ref().is_some_and(is_guessable) {
            return Err(ErrorCode::INVALID_PARAMS.saying(
                "Without a credential, whoever knows a `contextId` shares its conversation. Leave it out, or use a UUID.",
            ));
        }
        Ok(())
    }
}

impl Wish {
    /// Answers with a task that this request has no run for, following it in the log if need be.
    async fn answer(self, shared: &Arc<Shared>, view: View) -> Result<Answer, RpcError> {
        if view.state().is_at_rest() || !(self.streams || self.waits) {
            return Ok(self.only(Update::Task(shorten(view.task, self.history))));
        }
        let mut watcher = Watcher::new(shared, view, None, Until::Rest);
        if self.streams {
            let task = Update::Task(shorten(watcher.view.task.clone(), self.history));
            return Ok(Answer::Stream(watcher.after(task)));
        }
        while watcher.next().await.is_some() {}
        if !watcher.view.state().is_at_rest() && !shared.stop.is_cancelled() {
            return Err(not_found());
        }
        Ok(self.only(Update::Task(shorten(watcher.view.task, self.history))))
    }

    fn only(self, reply: Update) -> Answer {
        match self.streams {
            true => Answer::Stream(stream::iter([Arc::new(reply)]).boxed()),
            false => Answer::Reply(reply.into()),
        }
    }
}

/// A named caller's ids follow from its message, so that sending that again finds the same task on any replica.
fn new_task(owner: &TaskOwner, message: &Message, is_named: bool) -> View {
    let [id, context_id] = if is_named {
        // A caller who gives every message the same id still gets an answer to each.
        let identifying = (owner, &message.context_id, &message.message_id, &message.parts);
        let digest = sha256(&serde_json::to_string(&identifying).unwrap_or_default());
        let (halves, _) = digest.as_chunks();
        [0, 1].map(|half| uuid::Builder::from_custom_bytes(halves[half]).into_uuid().to_string())
    } else {
        [new_id(), new_id()]
    };
    View::empty(id, message.context_id.clone().unwrap_or(context_id))
}

/// The task, if it has this message although no run began for it: it may be a repeat, or have been refused.
fn accepted(
    view: Option<View>,
    message: &Message,
    answers: Option<u64>,
    error: Option<Error>,
) -> Result<View, RpcError> {
    let is_there = |view: &View| {
        let mut candidates = view.requests().skip(answers.is_some().into());
        Some(view.seq) > answers && candidates.any(|it| it.message_id == message.message_id)
    };
    match (view, error) {
        (Some(view), _) if is_there(&view) => Ok(view),
        (Some(view), Some(Error::NotPending)) => Err(takes_no_message(view.state())),
        (None, Some(Error::NotPending)) => Err(not_found()),
        (_, Some(Error::Invalid(faults))) => {
            Err(ErrorCode::INVALID_PARAMS.saying(faults.to_string()))
        }
        _ => Err(ErrorCode::INTERNAL_ERROR
            .saying("It is not known whether the message was stored. If it was, it will be run.")),
    }
}

fn takes_no_message(state: TaskState) -> RpcError {
    ErrorCode::UNSUPPORTED_OPERATION.saying(format!(
        "The task is {state}, and does not take this message. Leave out `taskId` to start another."
    ))
}

fn check(message: &Message, input_modes: &[String]) -> Result<(), RpcError> {
    let invalid = |fault: String| Err(ErrorCode::INVALID_PARAMS.saying(fault));
    if message.message_id.is_empty() || message.role != Sender::User {
        return invalid("A message needs a `messageId`, and the `role` of a user.".into());
    }
    if message.message_id.len().max(message.context_id.as_ref().map_or(0, String::len))
        > MAX_ID_BYTES
    {
        return invalid(format!("An id may have {MAX_ID_BYTES} bytes at most."));
    }
    if !(1..=MAX_PARTS).contains(&message.parts.len()) {
        return invalid(format!("A message needs from 1 to {MAX_PARTS} `parts`."));
    }
    let unsupported = |fault: String| Err(ErrorCode::CONTENT_TYPE_NOT_SUPPORTED.saying(fault));
    message.parts.iter().try_for_each(|part| match part.content {
        Content::Unknown => invalid("A part needs text, data or a file.".into()),
        Content::Text(_) | Content::Data(_) => Ok(()),
        // The agent gets no more of such a link than its address.
        Content::Url(_) if part.media_type.is_none() => Ok(()),
        _ if !is_accepted(part, input_modes) => {
            unsupported(format!("A file's media type must be one of {input_modes:?}."))
        }
        Content::Bytes(ref bytes) if is_unreadable(bytes, part.media_type.as_deref().unwrap_or_default()) => unsupported(
            "A text file is not UTF-8, or holds a NUL byte. Save it as UTF-8, or name its encoding, as in `text/csv; charset=windows-1252`.".into(),
        ),
        _ => Ok(()),
    })
}

fn is_unreadable(file: &[u8], media_type: &str) -> bool {
    parts::is_text(media_type) && parts::decode(file, media_type).is_none()
}

fn is_accepted(file: &Part, input_modes: &[String]) -> bool {
    let media_type = file
        .media_type
        .as_deref()
        .and_then(|full| full.split(';').next())
        .unwrap_or_default()
        .trim();
    let family = format!("{}/*", media_type.split('/').next().unwrap_or_default());
    input_modes
        .iter()
        .any(|mode| [media_type, &family, "*/*"].iter().any(|name| mode.eq_ignore_ascii_case(name)))
}
