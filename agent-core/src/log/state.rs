//! The state that a conversation's records build up, and the queries that a run makes on it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[cfg(feature = "runtime")]
use super::frame::Phase;
use super::frame::{Conversation, Frame, TurnFrame, Wait};
use super::task::OpenTask;
use super::{Origin, RemoteTaskId, RunId, Verdict};
use crate::{Identity, Message, Pending};

/// The state of a conversation. Only [`State::apply`] changes it, and that does no I/O.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// The number of the last record.
    pub(crate) seq: u64,
    /// The id of the last run. The next two fields are its identity and its name for the
    /// conversation.
    pub(crate) run: RunId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) identity: Option<Identity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) thread: Option<String>,
    pub(crate) top: Conversation,
    /// The top conversation's system messages. Every request needs them, however little else is
    /// loaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) pinned: Vec<(usize, Message)>,
    /// For each agent that has handed the conversation off, the chain of handoffs to the agent that
    /// has it now.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) speakers: BTreeMap<Arc<str>, Vec<Arc<str>>>,
    /// The agent that the latest top turn began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<Arc<str>>,
    /// The top turn, until it is completed or given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) open: Option<u64>,
    /// The application's variables for that turn, as JSON text.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) given: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) frames: BTreeMap<u64, Frame>,
    /// Messages that wait to enter the conversation, each with the number of its record.
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) queue: VecDeque<(u64, Message)>,
    /// The last decision that was made while messages waited. Whoever made it was shown them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) queue_shown_at: Option<u64>,
    /// The tasks that have not ended, by id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tasks: BTreeMap<String, OpenTask>,
    /// The id of the task that the open turn belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<String>,
    /// The questions of tasks that ended while they were set aside. The conversation shows them as
    /// waiting until its next task or turn begins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) dropped_questions: Vec<String>,
    /// The remote tasks whose turns were given up, until a process that has their agent cancels them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) to_cancel: Vec<RemoteTaskId>,
}

impl State {
    pub(crate) fn frame(&self, id: u64) -> Option<&Frame> {
        self.frames.get(&id)
    }

    pub(crate) fn turn(&self, id: u64) -> Option<&TurnFrame> {
        self.frame(id)?.as_turn()
    }

    /// The origin for records about the top conversation.
    pub(crate) fn top_origin(&self) -> Origin {
        Origin { turn: self.open.unwrap_or(0), depth: 0 }
    }

    /// The origin for records about this frame.
    #[cfg(feature = "runtime")]
    pub(crate) fn origin(&self, id: u64) -> Origin {
        let mut turns = self.lineage(id).filter(|(_, frame)| frame.as_turn().is_some());
        let turn = turns.next().map_or(0, |(turn, _)| turn);
        Origin { turn, depth: turns.count() as u32 }
    }

    /// The conversation that this turn takes part in.
    pub(crate) fn conversation(&self, turn: u64) -> &Conversation {
        self.turn(turn).and_then(|turn| turn.conversation.as_ref()).unwrap_or(&self.top)
    }

    pub(crate) fn children(&self, id: u64) -> impl Iterator<Item = (u64, &Frame)> {
        let ids = self.frame(id).into_iter().flat_map(|frame| &frame.children);
        let children = ids.filter_map(|child| Some((*child, self.frame(*child)?)));
        children.filter(move |(_, child)| child.parent == id)
    }

    /// This frame and those above it, the nearest first.
    pub(crate) fn lineage(&self, id: u64) -> impl Iterator<Item = (u64, &Frame)> {
        let find = |id| Some((id, self.frame(id)?));
        std::iter::successors(find(id), move |(_, frame)| find(frame.parent))
            .take(self.frames.len())
    }

    /// The frame of the model's call whose result goes at this position.
    pub(crate) fn call_at(&self, turn: u64, position: usize) -> Option<(u64, &Frame)> {
        let is_there =
            |frame: &Frame| frame.as_work().is_some_and(|w| w.position == Some(position));
        self.children(turn).find(|(_, frame)| is_there(frame))
    }

    /// Every wait below this frame, decided or not, except those below a frame that has ended.
    pub(crate) fn waits(&self, id: u64) -> Vec<(u64, &Wait)> {
        let mut waits = Vec::new();
        self.collect_waits(id, &mut waits);
        waits
    }

    fn collect_waits<'a>(&'a self, id: u64, waits: &mut Vec<(u64, &'a Wait)>) {
        for (id, child) in self.children(id) {
            match child.as_wait() {
                Some(wait) => waits.push((id, wait)),
                None if child.has_ended() => {}
                None => self.collect_waits(id, waits),
            }
        }
    }

    /// What this frame waits for.
    pub(crate) fn pending_below(&self, id: u64) -> Vec<Pending> {
        let messages = || self.queue.iter().map(|(_, message)| message.text().into()).collect();
        let undecided = self.waits(id).into_iter().filter(|(_, wait)| wait.verdict.is_none());
        undecided
            .map(|(_, wait)| Pending { messages: messages(), ..Pending::clone(&wait.pending) })
            .collect()
    }

    pub(crate) fn pending(&self) -> Vec<Pending> {
        self.open.map(|turn| self.pending_below(turn)).unwrap_or_default()
    }

    /// Whether this frame needs an approval that it never got, and so has done nothing.
    pub(crate) fn is_unapproved(&self, id: u64) -> bool {
        let is_approved = |(_, child): (u64, &Frame)| {
            let verdict = child.as_wait().and_then(|wait| wait.verdict.as_ref());
            matches!(verdict, Some(Verdict::Approved | Verdict::Edited(_)))
        };
        self.frame(id).and_then(Frame::as_work).is_some_and(|work| work.safety.needs_approval)
            && !self.children(id).any(is_approved)
    }

    /// Whether running this frame again could only bring it to the same pause.
    #[cfg(feature = "runtime")]
    pub(crate) fn is_blocked(&self, id: u64) -> bool {
        let can_go_on = |(id, child): (u64, &Frame)| match child.as_wait() {
            Some(wait) => wait.is_fresh,
            // `once` work that a pause cut off cannot make progress by itself.
            None if child.as_work().is_some_and(|work| work.tool.is_none()) => false,
            None => !child.has_ended() && !self.is_blocked(id),
        };
        self.frame(id).is_some_and(|frame| frame.phase == Phase::Paused)
            && self.waits(id).iter().any(|(_, wait)| wait.verdict.is_none())
            && !self.children(id).any(can_go_on)
    }

    /// A saved variable, from this turn's conversation or the nearest above it that has one.
    #[cfg(feature = "runtime")]
    pub(crate) fn variable(&self, turn: u64, name: &str) -> Option<&String> {
        let own =
            self.lineage(turn).filter_map(|(_, frame)| frame.as_turn()?.conversation.as_ref());
        own.chain([&self.top]).find_map(|conversation| conversation.variables.get(name))
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn progress(&self) -> crate::store::Progress {
        use crate::store::Progress;
        match self.open.and_then(|turn| self.frame(turn)).map(|frame| &frame.phase) {
            None | Some(Phase::Stopped { on_purpose: true }) => Progress::Idle,
            Some(Phase::Paused) => Progress::Paused,
            Some(Phase::Running) => Progress::Working,
            Some(_) => Progress::Failed,
        }
    }

    /// Whether the frames form a tree, as they do unless a saved history was edited.
    pub(crate) fn is_sound(&self) -> bool {
        self.frames.keys().all(|id| {
            let top = self.lineage(*id).last();
            top.is_some_and(|(_, frame)| self.frame(frame.parent).is_none())
        })
    }
}
