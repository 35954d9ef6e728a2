//! The records of a conversation's log.
//!
//! A run records each action before it takes it, and each result before it uses it. The state of a
//! conversation is rebuilt from its records, so a turn is continued in the same way after a pause,
//! a crash or a failure. Read records with [`Threads`](crate::Threads).
//!
//! A turn, a tool call, `once` work and a wait are each a *frame*, whose id is the sequence number
//! of the record that began it. Frames nest: `parent` names the frame that one belongs to.

mod closing;
#[cfg(feature = "runtime")]
pub(crate) mod codec;
mod effects;
mod fold;
mod frame;
mod remote;
mod state;
mod task;
mod text;
pub(crate) mod v1;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[cfg(feature = "runtime")]
pub(crate) use effects::describe;
pub use effects::{Effect, EffectOutcome};
#[cfg(feature = "runtime")]
pub(crate) use frame::{Frame, Phase};
pub use remote::{RemoteTask, RemoteTaskId};
pub(crate) use state::State;
pub use task::Submission;

pub use crate::pause::Verdict;
use crate::store::TaskState;
use crate::{Identity, Message, Output, Pending, Usage};

/// The version of a record and of a history's JSON.
pub(crate) const FORMAT: u32 = 2;
/// The `sender` of a message in which the library tells the model something.
#[cfg(feature = "runtime")]
pub(crate) const NOTICE_SENDER: &str = "system";

pub(crate) fn wrong_format(version: u32) -> String {
    format!(
        "this conversation has format version {version}, and this release reads up to version {FORMAT}: upgrade to open it"
    )
}

/// One thing that happened in a conversation, at any depth.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Its sequence number, which no other record of the conversation ever has.
    pub seq: u64,
    /// When it was written. Times rise with sequence numbers.
    pub at: Timestamp,
    /// The id of the agent's turn that it belongs to, or 0 between turns.
    pub turn: u64,
    /// That turn's depth in the run tree. The top agent has depth 0.
    pub depth: u32,
    /// What happened.
    pub entry: Entry,
}

/// What a [`Record`] says. JSON from models and tools is kept as text, so that large numbers and
/// deep nesting survive.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's sentence names its fields")]
pub enum Entry {
    /// A run with this random `id` started on the conversation.
    Run { id: RunId, identity: Option<Identity>, thread: String },
    /// An `agent` began a turn on the request at `position`. Its `parent` finds it again by `key`.
    Turn { agent: Arc<str>, position: usize, parent: u64, key: String },
    /// The application's variables for this turn, as JSON text. Secrets are never among them.
    Given { variables: BTreeMap<String, String> },
    /// A message took this `position` in the turn's conversation. If it was `queued`, it left the
    /// queue.
    Message {
        position: usize,
        message: Message,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        queued: bool,
    },
    /// A message came while the turn was running or paused, and waits to enter the conversation.
    Queued { message: Message },
    /// A call to this `model` used these tokens.
    Usage { model: Arc<str>, usage: Usage },
    /// Later turns for the first agent of this `path` go to its last agent instead.
    Speaker { path: Vec<Arc<str>> },
    /// The last agent of this `path` took over the turn, from the message at `position` on.
    Handoff { path: Vec<Arc<str>>, position: usize },
    /// A tool is about to be called. If a model made the call, it ends with the message at
    /// `position`. If code made it, it has a `key` instead, and ends with `Finished` or `Failed`.
    Call {
        parent: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        position: Option<usize>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        key: String,
        tool: String,
        arguments: String,
        safety: Safety,
    },
    /// An approver or a middleware changed a call's `arguments`.
    Changed { frame: u64, arguments: String },
    /// Work that must not be repeated is about to begin.
    Once { parent: u64, key: String, safety: Safety },
    /// A `value` with no side effect, such as a model's reply, is kept as JSON text. Its `parent`
    /// finds it by `key` on replay.
    Value { parent: u64, key: String, value: String },
    /// An agent or a tool began to wait.
    Wait {
        parent: u64,
        key: String,
        #[serde(with = "text::pending")]
        pending: Box<Pending>,
    },
    /// A `wait` was settled, `by` the person named or else by the user.
    Decision {
        wait: u64,
        verdict: Verdict,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// A decision could not be acted on, so its `wait` is pending again.
    Undecided { wait: u64 },
    /// A frame was withdrawn, as when a question is replaced by another.
    Withdrawn { frame: u64 },
    /// A frame stopped to wait.
    Paused { frame: u64 },
    /// A frame is about to be run again.
    Resumed { frame: u64 },
    /// A frame ended with this `value`, which is JSON text.
    Finished { frame: u64, value: String },
    /// A frame ended with this `error`.
    Failed { frame: u64, error: String },
    /// A frame's `on_cancel` clean-up has started, so the frame cannot be continued.
    Undone { frame: u64 },
    /// The `task` that the turn passes on to another system has got this far.
    Remote { task: RemoteTask },
    /// Of the remote tasks whose turns were given up, only these `tasks` are left to cancel.
    ToCancel { tasks: Vec<RemoteTaskId> },
    /// A delegate's turn was parked under this `name`, until its parent's model answers its
    /// question.
    Parked { frame: u64, name: String },
    /// The turn that was parked under this `name` continues, under this `parent` and `key`.
    Adopted { name: String, parent: u64, key: String },
    /// The turn has its answer.
    Answer {
        #[serde(with = "text::output")]
        output: Output,
    },
    /// The turn is over. A delegate's answer becomes the `variable` of this name.
    Completed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        variable: Option<Arc<str>>,
    },
    /// The top turn failed or was cancelled, with this [`code`](crate::Error::code) and a message
    /// for end users.
    Stopped { code: String, error: String },
    /// The top turn was given up.
    Abandoned,
    /// A message came for a [task](crate::tasks), which is now queued.
    Submitted(Box<Submission>),
    /// The task with this `id` reached a `state`. The `text` is its question, or the reason that it
    /// ended, as its caller may read it.
    Task {
        id: String,
        state: TaskState,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
    /// The top turn's task produced these `values` beside its answer, each as JSON text.
    TaskOutput { values: Vec<String> },
    /// The top turn's task was suspended, so continuing it does not count as recovering from a
    /// crash.
    Suspended,
    /// The top turn's task waits for an answer, and the conversation goes on without it.
    SetAside,
    /// The last message told the model of every task that had ended while it was set aside.
    Announced,
    /// The turn of a `task` that was set aside goes on, from a copy of its request at `position`.
    /// The next message has a copy of each of these open `calls`.
    TakenUp { task: String, position: usize, calls: Vec<u64> },
    /// A variable was saved, as JSON text.
    Variable { name: String, value: String },
    /// A [note](crate::Notes) was set to JSON text, or removed. It may be about the message at a
    /// `position`.
    Note {
        key: String,
        value: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        position: Option<usize>,
    },
    /// Later records were removed by a rewind. Their `effects` still stand, and they had this
    /// `usage` by model.
    Rewound { effects: Vec<Effect>, usage: BTreeMap<Arc<str>, Usage> },
    /// The records before this one are copies of another conversation's.
    Forked,
    /// The state after all earlier records, without their messages.
    Snapshot(Snapshot),
}

/// The state of a conversation, without its messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Snapshot(Box<State>);

#[cfg(feature = "runtime")]
impl Snapshot {
    pub(crate) fn of(state: &State) -> Self {
        let mut state = state.clone();
        state.top.messages.clear();
        state.top.notes.forget_message_notes();
        Self(Box::new(state))
    }
}

/// What was known about some work when it began, which decides whether it may be run again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Safety {
    /// It changes nothing by itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Doing it twice is the same as doing it once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub idempotent: bool,
    /// It does nothing until it has been approved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_approval: bool,
}

impl Safety {
    pub(crate) const READ_ONLY: Self =
        Self { read_only: true, idempotent: true, needs_approval: false };
}

/// The random id of a run.
pub type RunId = [u64; 2];

/// The turn that a record belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) turn: u64,
    pub(crate) depth: u32,
}

impl Entry {
    pub(crate) fn message(position: usize, message: Message) -> Self {
        Self::Message { position, message, queued: false }
    }
}
