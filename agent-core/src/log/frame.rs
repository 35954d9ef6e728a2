//! Frames, which hold the state of an unfinished turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Effect, RemoteTask, RunId, Safety, Verdict, text};
use crate::{Message, Notes, Output, Pending, Role};

/// A turn, a tool call, `once` work or a wait. It lasts until the frame above it ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub(crate) parent: u64,
    /// The key by which the parent's code finds this frame on replay.
    pub(crate) key: String,
    pub(crate) kind: Kind,
    pub(crate) phase: Phase,
    pub(crate) children: Vec<u64>,
    /// The effects of frames below it that have been removed.
    pub(super) effects: Vec<Effect>,
    pub(crate) is_undone: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// It has begun. If no run is working on it, it was interrupted.
    Running,
    Paused,
    /// It finished with this JSON text.
    Finished(String),
    Failed {
        error: String,
        seq: u64,
    },
    /// The top turn ended without an answer.
    Stopped {
        on_purpose: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Turn(Box<TurnFrame>),
    Work(Work),
    Wait(Wait),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TurnFrame {
    /// The agent that began the turn, and those that it was handed on to.
    pub(crate) path: Vec<Arc<str>>,
    /// The position of the request.
    pub(crate) request: usize,
    /// The position of the first message that the present agent may have written.
    pub(crate) since: usize,
    /// How many replies that agent has added.
    pub(crate) steps: u32,
    pub(crate) answer: Option<Answer>,
    /// A delegate's own conversation. The top-level turn uses the one in the state.
    pub(crate) conversation: Option<Conversation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) remote: Option<RemoteTask>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Answer(#[serde(with = "text::output")] pub(crate) Output);

/// A tool call, or `once` work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) agent: Arc<str>,
    /// `None` for `once` work.
    pub(crate) tool: Option<String>,
    pub(crate) arguments: String,
    /// For a model's call, the position of its result.
    pub(crate) position: Option<usize>,
    pub(crate) safety: Safety,
    /// The run that began it.
    pub(crate) run: RunId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Wait {
    #[serde(with = "text::pending")]
    pub(crate) pending: Box<Pending>,
    pub(crate) verdict: Option<Verdict>,
    pub(crate) by: Option<String>,
    /// Whether it was decided after the frame above it last stopped.
    pub(crate) is_fresh: bool,
}

/// The messages that one agent and its successors see, and what is kept beside them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conversation {
    /// For a delegate, all the messages. For the top conversation, only those that have yet to be
    /// moved into its history.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) messages: Vec<Message>,
    pub(crate) length: usize,
    /// The last message with calls, while any of them has no result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) round: Option<Round>,
    /// Results that finished before an earlier call's did, by position.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) held: BTreeMap<usize, Message>,
    pub(crate) notes: Notes,
    /// Saved values, as JSON text.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) variables: BTreeMap<String, String>,
    /// Delegates that wait for this conversation's model to answer their question.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) parked: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Round {
    /// The sequence number of the message with the calls.
    pub(crate) seq: u64,
    /// The position of the first call's result.
    pub(crate) first: usize,
    pub(crate) sender: Option<Arc<str>>,
    pub(crate) call_ids: Vec<String>,
}

impl Frame {
    pub(super) fn new(parent: u64, key: String, kind: Kind) -> Self {
        let (children, effects) = (Vec::new(), Vec::new());
        Self { parent, key, kind, phase: Phase::Running, children, effects, is_undone: false }
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Finished(_) | Phase::Failed { .. })
    }

    pub(crate) fn as_turn(&self) -> Option<&TurnFrame> {
        if let Kind::Turn(turn) = &self.kind { Some(turn) } else { None }
    }

    pub(crate) fn as_work(&self) -> Option<&Work> {
        if let Kind::Work(work) = &self.kind { Some(work) } else { None }
    }

    pub(crate) fn as_wait(&self) -> Option<&Wait> {
        if let Kind::Wait(wait) = &self.kind { Some(wait) } else { None }
    }
}

impl Conversation {
    /// Adds a message, or holds it back until those before it are there.
    pub(super) fn add(&mut self, seq: u64, position: usize, message: Message) {
        if position > self.length {
            self.held.insert(position, message);
            return;
        }
        if message.role != Role::Tool {
            self.round = (!message.tool_calls.is_empty()).then(|| Round {
                seq,
                first: self.length + 1,
                sender: message.sender.clone(),
                call_ids: message.tool_calls.iter().map(|call| call.id.clone()).collect(),
            });
        }
        let mut next = Some(message);
        while let Some(message) = next {
            self.messages.push(message);
            self.length += 1;
            next = self.held.remove(&self.length);
        }
        self.round.take_if(|round| round.first + round.call_ids.len() <= self.length);
    }

    /// The position and id of each call of the open round that has no result.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = (usize, &String)> {
        let calls = self.round.iter().flat_map(|round| (round.first..).zip(&round.call_ids));
        calls.filter(|(position, _)| *position >= self.length && !self.held.contains_key(position))
    }
}
