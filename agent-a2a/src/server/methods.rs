//! What each method does, whatever the version.

use std::sync::Arc;

use axum::http::HeaderMap;
use futures_util::stream::{self, BoxStream, StreamExt};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::access::{Owner, Principal};
use super::entry::{Entry, Until};
use super::worker::Worker;
use super::{Shared, listing, trace};
use crate::parts;
use crate::protocol::rpc::Method;
use crate::protocol::{
    Content, ErrorCode, Message, Part, RpcError, Sender, Task, TaskPage, TaskQuery, TaskState,
    Update, Version, count,
};

const MAX_ID_BYTES: usize = 256;
/// Two strangers who both chose `1` or `default` would share a history and a memory.
const MIN_STRANGER_ID_BYTES: usize = 16;
/// A part takes far more memory than its few bytes in a request.
const MAX_PARTS: usize = 1000;

pub(super) struct Call<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) principal: Principal,
    pub(super) headers: &'a HeaderMap,
    pub(super) version: Version,
    pub(super) params: &'a str,
}

pub(super) enum Answer {
    Task(Box<Task>),
    Reply(Box<Update>),
    Page(TaskPage),
    Stream(BoxStream<'static, Arc<Update>>),
}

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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskParams {
    id: String,
    #[serde(default, alias = "history_length", deserialize_with = "count")]
    history_length: Option<usize>,
}

impl Call<'_> {
    pub(super) async fn run(self, method: Method) -> Result<Answer, RpcError> {
        match method {
            Method::Send | Method::Stream => self.send(method == Method::Stream).await,
            Method::Get => {
                self.task().map(|(entry, history)| Answer::Task(entry.snapshot(history).into()))
            }
            Method::Cancel => {
                let (entry, history) = self.task()?;
                if !entry.cancel() {
                    return Err(
                        ErrorCode::TASK_NOT_CANCELABLE.saying("The task has ended already.")
                    );
                }
                Ok(Answer::Task(entry.snapshot(history).into()))
            }
            Method::Subscribe => {
                // In 0.3, a pause is marked as the last event of its stream.
                let until = if self.version == Version::V1 { Until::End } else { Until::Rest };
                let updates = self.task()?.0.watch(until, None);
                updates.map(Answer::Stream).ok_or_else(|| {
                    ErrorCode::UNSUPPORTED_OPERATION.saying("The task has ended: read it instead.")
                })
            }
            Method::List => {
                let mut query: TaskQuery = self.params()?;
                // Protocol Buffers write "unspecified" for no filter. Any other unknown state is a mistake.
                if query.status.take_if(|state| *state == TaskState::Unknown).is_some()
                    && self.params::<Value>().is_ok_and(|it| {
                        it["status"] != 0 && it["status"] != "TASK_STATE_UNSPECIFIED"
                    })
                {
                    return Err(ErrorCode::INVALID_PARAMS.saying("`status` is not a task state."));
                }
                let is_visible = !self.principal.is_stranger() || query.context_id.is_some();
                let visible = is_visible.then(|| self.shared.tasks.owned_by(self.owner()));
                listing::page(visible.unwrap_or_default(), &query).map(Answer::Page)
            }
            Method::ExtendedCard => {
                Err(ErrorCode::UNSUPPORTED_OPERATION.saying("This agent has no extended card."))
            }
        }
    }

    async fn send(self, streams: bool) -> Result<Answer, RpcError> {
        let SendParams { message, configuration } = self.params()?;
        let configuration = configuration.unwrap_or_default();
        if configuration.task_push_notification_config.is_some() {
            return Err(ErrorCode::PUSH_NOTIFICATION_NOT_SUPPORTED
                .saying("Stream, subscribe or poll instead."));
        }
        check(&message, &self.shared.settings.input_modes)?;
        let is_guessable = |id: &String| id.len() < MIN_STRANGER_ID_BYTES;
        if self.principal.is_stranger() && message.context_id.as_ref().is_some_and(is_guessable) {
            return Err(ErrorCode::INVALID_PARAMS.saying(
                "Without a credential, whoever knows a `contextId` shares its conversation. Leave it out, or use a UUID.",
            ));
        }
        let (history, is_new) = (configuration.history_length, message.task_id.is_none());
        let job = self.shared.tasks.admit(self.owner(), message)?;
        let entry = Arc::clone(&job.entry);
        let updates = entry.watch(Until::Rest, history).unwrap_or_else(|| {
            stream::iter([Update::Task(entry.snapshot(history)).into()]).boxed()
        });

        let mut caller = self.principal.into_caller(&entry.owner, &entry.context_id);
        if self.shared.settings.trace_context
            && let Some(headers) = trace::headers(self.headers)
        {
            caller = caller.trace_headers(move || headers.clone());
        }
        let is_direct =
            Worker::start(self.shared, (self.shared.prepare)(caller), job).await && is_new;
        if streams && !is_direct {
            return Ok(Answer::Stream(updates));
        }
        if is_direct
            || configuration.return_immediately != Some(true)
                && configuration.blocking != Some(false)
        {
            updates.count().await;
        }
        let reply = match entry.snapshot(history) {
            task if is_direct && task.status.state == TaskState::Completed => {
                let parts = task.artifacts.into_iter().flat_map(|artifact| artifact.parts);
                Update::Message(Message {
                    role: Sender::Agent,
                    context_id: Some(task.context_id),
                    ..Message::new(parts)
                })
            }
            task => Update::Task(task),
        };
        Ok(if streams {
            Answer::Stream(stream::iter([Arc::new(reply)]).boxed())
        } else {
            Answer::Reply(reply.into())
        })
    }

    fn task(&self) -> Result<(Arc<Entry>, Option<usize>), RpcError> {
        let TaskParams { id, history_length } = self.params()?;
        Ok((self.shared.tasks.find(self.owner(), &id)?, history_length))
    }

    fn owner(&self) -> &Owner {
        &self.principal.owner
    }

    fn params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        serde_json::from_str(self.params)
            .map_err(|error| ErrorCode::INVALID_PARAMS.saying(error.to_string()))
    }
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
