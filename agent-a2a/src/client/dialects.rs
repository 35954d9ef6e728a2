//! Converts the quirks of agent frameworks into plain A2A as a result comes in.

use std::mem;

use serde_json::Value;

use crate::protocol::{
    Artifact, Content, Message, Part, Sender, Task, TaskState, TaskStatus, Update,
};

/// What LangGraph calls the artifact that holds its questions.
const INTERRUPT: &str = "Interrupt";

pub(super) trait Normalize {
    fn normalize(&mut self);
}

impl Normalize for Update {
    fn normalize(&mut self) {
        match self {
            Self::Task(task) => task.normalize(),
            Self::Message(message) => message.normalize(),
            Self::Status(update) => update.status.normalize(),
            Self::Artifact(update) => update.artifact.normalize(),
        }
    }
}

impl Normalize for Task {
    fn normalize(&mut self) {
        self.status.normalize();
        self.history.retain_mut(|message| !is_only_thought(message));
        self.artifacts.iter_mut().for_each(Artifact::normalize);
    }
}

impl Normalize for TaskStatus {
    fn normalize(&mut self) {
        self.message.take_if(is_only_thought);
    }
}

impl Normalize for Message {
    fn normalize(&mut self) {
        self.parts.retain(|part| !is_thought(part));
    }
}

impl Normalize for Artifact {
    fn normalize(&mut self) {
        self.parts.retain(|part| !is_thought(part));
        if is_interrupt(self) {
            for (index, part) in self.parts.iter_mut().enumerate() {
                unwrap_question(part, index);
            }
        }
    }
}

/// Google's ADK sends its model's reasoning as text, beside the answer.
fn is_thought(part: &Part) -> bool {
    part.metadata.get("adk_thought") == Some(&Value::Bool(true))
}

/// Takes the thoughts out of a message, and says whether they were all that it had.
fn is_only_thought(message: &mut Message) -> bool {
    let had_parts = !message.parts.is_empty();
    message.normalize();
    had_parts && message.parts.is_empty()
}

pub(super) fn is_interrupt(artifact: &Artifact) -> bool {
    artifact.name.as_deref() == Some(INTERRUPT)
}

/// Turns `{"id": ID, "value": QUESTION}` into that text, with the id as its metadata.
fn unwrap_question(part: &mut Part, index: usize) {
    if let Content::Data(Value::Object(fields)) = &mut part.content
        && let Some(Value::String(question)) = fields.get("value")
    {
        let text = if index == 0 { question.clone() } else { format!("\n{question}") };
        fields.remove("value");
        part.metadata.append(fields);
        part.content = Content::Text(text);
    }
}

/// Adds the next piece of a message. One that repeats all the text so far takes its place.
pub(super) fn continue_message(message: &mut Message, next: Message) {
    let (text, mut so_far) =
        (next.text(), message.parts.iter().filter_map(Part::as_text).peekable());
    if so_far.peek().is_some() && so_far.try_fold(text.as_str(), str::strip_prefix).is_some() {
        message.parts.clear();
    }
    Part::append(&mut message.parts, &next.parts);
}

/// Counts the messages at the end of the history that share the id of the agent's final message.
fn pieces_in_history(task: &Task) -> usize {
    let id = task.final_message().map(|last| &last.message_id).filter(|id| !id.is_empty());
    let is_piece = |it: &&Message| it.role == Sender::Agent && Some(&it.message_id) == id;
    task.history.iter().rev().take_while(is_piece).count()
}

/// Whether the status has a message that the history does not end with.
fn has_piece_in_status(task: &Task) -> bool {
    let last = task.history.last().map(|last| &last.parts);
    task.status.message.as_ref().is_some_and(|message| Some(&message.parts) != last)
}

/// Whether the agent's final message came as several statuses with one `messageId`.
pub(super) fn is_in_pieces(task: &Task) -> bool {
    pieces_in_history(task) + usize::from(has_piece_in_status(task)) > 1
}

/// Whether a task's answer is a message whose earlier pieces may lie beyond the history that was asked for.
pub(super) fn may_lack_pieces(task: &Task) -> bool {
    task.status.state == TaskState::Completed
        && !task.has_text_artifact()
        && task.history.len() == 1
        && pieces_in_history(task) == 1
}

/// Joins the pieces of the agent's final message.
pub(super) fn join_pieces(task: &mut Task) {
    if !is_in_pieces(task) {
        return;
    }
    let (first, is_in_status) =
        (task.history.len() - pieces_in_history(task), has_piece_in_status(task));
    let last = mem::take(&mut task.status.message);
    let has_status = last.is_some();
    let pieces = task.history.drain(first..).chain(last.filter(|_| is_in_status));
    let whole = pieces.reduce(|mut whole, next| {
        continue_message(&mut whole, next);
        whole
    });
    if has_status {
        task.status.message = whole;
    } else {
        task.history.extend(whole);
    }
}
