//! Converts a conversation in format version 1 to records.
//!
//! That format had messages and named notes. The notes that start with `run.` held the state of the
//! turn, with a paused delegate's whole history inside them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Entry, Origin, Record, RunId, Safety, Verdict, text};
use crate::history::OWN_PREFIX;
use crate::{Identity, Message, Need, Pending, Role, ToolCall};

/// The notes that the libraries wrote start with these. Any other was the application's.
const LIBRARIES: [&str; 3] = ["a2a.", "context.", "whatsapp."];
const SUMMARY: &str = "context.v1.summary";

pub(crate) type Notes = BTreeMap<String, Value>;
type Result<T = ()> = serde_json::Result<T>;

/// One entry of a stored conversation.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Message(Message),
    Note { key: String, value: Value },
    NoteRemoved(String),
}

#[derive(Deserialize)]
pub(crate) struct History {
    pub(crate) messages: Vec<Message>,
    #[serde(default)]
    pub(crate) notes: Notes,
}

#[derive(Deserialize)]
struct Pause {
    agent: Arc<str>,
    start: usize,
    length: usize,
    effects: Vec<Effect>,
}

#[derive(Deserialize)]
struct Owner {
    identity: Identity,
    agent: Arc<str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    Done(Message),
    Paused(Vec<Effect>),
}

#[derive(Deserialize)]
struct Effect {
    key: String,
    state: EffectState,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum EffectState {
    Started,
    Finished(String),
    Failed(String),
    Waiting { id: String, agent: String, tool: Option<String>, text: String },
    Settled(Verdict),
    ChildPaused(History),
    ToolPaused(Vec<Effect>),
}

/// What has been read of one conversation.
#[derive(Default)]
struct OldConversation {
    origin: Origin,
    length: usize,
    last_request: usize,
    last_sender: Option<Arc<str>>,
    /// The calls at the end that have no result.
    open_calls: Vec<ToolCall>,
    run_notes: Notes,
}

impl OldConversation {
    fn note<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.run_notes.get(key).map(T::deserialize).transpose()
    }

    fn pause(&self) -> Result<Option<Pause>> {
        // A message that was added later gave the pause up.
        Ok(self.note::<Pause>("run.pause")?.filter(|pause| pause.length == self.length))
    }
}

/// Builds a conversation's records from its changes, in order.
#[derive(Default)]
pub(crate) struct Upgrade {
    records: Vec<Record>,
    at: Timestamp,
}

impl Upgrade {
    pub(crate) fn of_history(history: History) -> Result<Vec<Record>> {
        Self::of_changes(history.changes().map(|change| (Timestamp::UNIX_EPOCH, change)))
    }

    pub(crate) fn of_changes(
        changes: impl IntoIterator<Item = (Timestamp, Change)>,
    ) -> Result<Vec<Record>> {
        let (mut upgrade, mut top) = (Self::default(), OldConversation::default());
        for (at, change) in changes {
            upgrade.at = upgrade.at.max(at);
            upgrade.change(&mut top, change);
        }
        upgrade.end_top(top)?;
        Ok(upgrade.records)
    }

    fn add(&mut self, Origin { turn, depth }: Origin, entry: Entry) -> u64 {
        let seq = self.records.len() as u64 + 1;
        self.records.push(Record { seq, at: self.at, turn, depth, entry });
        seq
    }

    fn change(&mut self, old: &mut OldConversation, change: Change) {
        match change {
            Change::Message(message) => {
                if message.role == Role::Tool {
                    let answered = message.tool_call_id.as_ref();
                    old.open_calls.retain(|call| Some(&call.id) != answered);
                } else {
                    old.open_calls.clone_from(&message.tool_calls);
                    old.last_sender.clone_from(&message.sender);
                }
                if message.role == Role::User {
                    old.last_request = old.length;
                }
                self.add(old.origin, Entry::message(old.length, message));
                old.length += 1;
            }
            Change::Note { key, value } => self.note(old, key, Some(value)),
            Change::NoteRemoved(key) => self.note(old, key, None),
        }
    }

    fn note(&mut self, old: &mut OldConversation, key: String, value: Option<Value>) {
        let text = value.as_ref().and_then(Value::as_str);
        let entry = if let Some((name, text)) = key.strip_prefix("run.variable.").zip(text) {
            Entry::Variable { name: name.into(), value: text.into() }
        } else if key.starts_with("run.") {
            if let Some((first, last)) = key.strip_prefix("run.speaker.").zip(text)
                && old.origin.depth == 0
            {
                self.add(old.origin, Entry::Speaker { path: path(first.into(), last.into()) });
            }
            match value {
                Some(value) => old.run_notes.insert(key, value),
                None => old.run_notes.remove(&key),
            };
            return;
        } else {
            let position = key.strip_prefix(SUMMARY).and_then(|rest| rest.get(1..)?.parse().ok());
            let key = match position {
                Some(_) => SUMMARY.to_owned(),
                None if LIBRARIES.iter().any(|library| key.starts_with(library)) => key,
                None => format!("{OWN_PREFIX}{key}"),
            };
            Entry::Note { key, value: value.map(|value| value.to_string()), position }
        };
        self.add(old.origin, entry);
    }

    fn end_top(&mut self, mut top: OldConversation) -> Result {
        let (owner, pause) = (top.note::<Owner>("run.owner")?, top.pause()?);
        if let Some(thread) = top.note("run.thread")? {
            let identity = owner.as_ref().map(|owner| owner.identity.clone());
            self.add(top.origin, Entry::Run { id: RunId::default(), identity, thread });
        }
        self.parked(&top)?;
        if pause.is_none() && top.open_calls.is_empty() {
            // Its process died during work that was not recorded, so the turn cannot be continued.
            if top.run_notes.contains_key("run.call.trail.") {
                top.origin.turn = self.turn(top.origin, Arc::default(), top.last_request, 0, "");
                self.trail(&top, top.origin.turn, "")?;
                self.add(top.origin, Entry::Undone { frame: top.origin.turn });
                self.add(top.origin, crashed());
            }
            return Ok(());
        }
        let speaker = pause.as_ref().map(|pause| &pause.agent).or(top.last_sender.as_ref());
        let speaker = speaker.cloned().unwrap_or_default();
        let handed_over = top.run_notes.iter().find_map(|(key, last)| {
            key.strip_prefix("run.speaker.").filter(|_| *last == *speaker).map(Arc::from)
        });
        let first = owner.map(|owner| owner.agent).or(handed_over).unwrap_or(speaker.clone());
        let request = pause.as_ref().map_or(top.last_request, |pause| pause.start);
        top.origin.turn = self.turn(top.origin, first.clone(), request, 0, "");
        if first != speaker {
            let handoff = Entry::Handoff { path: path(first, speaker), position: request + 1 };
            self.add(top.origin, handoff);
        }
        self.open_turn(&top, pause)
    }

    fn turn(
        &mut self,
        at: Origin,
        agent: Arc<str>,
        position: usize,
        parent: u64,
        key: &str,
    ) -> u64 {
        let origin = Origin { turn: self.records.len() as u64 + 1, ..at };
        self.add(origin, Entry::Turn { agent, position, parent, key: key.to_owned() })
    }

    fn child(&mut self, above: Origin, parent: u64, key: &str, history: History) -> Result<u64> {
        let agent = history.notes.get("run.pause").and_then(|pause| pause["agent"].as_str());
        let mut origin = Origin { turn: 0, depth: above.depth + 1 };
        origin.turn = self.turn(origin, agent.unwrap_or_default().into(), 0, parent, key);
        let mut child = OldConversation { origin, ..OldConversation::default() };
        for change in history.changes() {
            self.change(&mut child, change);
        }
        self.parked(&child)?;
        self.open_turn(&child, child.pause()?)?;
        Ok(origin.turn)
    }

    fn parked(&mut self, old: &OldConversation) -> Result {
        for (key, history) in &old.run_notes {
            if let Some(name) = key.strip_prefix("run.question.") {
                let frame = self.child(old.origin, 0, "", History::deserialize(history)?)?;
                self.add(old.origin, Entry::Parked { frame, name: name.to_owned() });
            }
        }
        Ok(())
    }

    fn open_turn(&mut self, old: &OldConversation, pause: Option<Pause>) -> Result {
        let origin = old.origin;
        // The trail of a call above a delegate also counts all that was done further down.
        if origin.depth == 0 {
            self.trail(old, origin.turn, "")?;
        }
        let mut is_waiting = pause.is_some();
        self.effects(origin, origin.turn, pause.map(|pause| pause.effects).unwrap_or_default())?;
        for (position, call) in (old.length..).zip(&old.open_calls) {
            let progress = old.note(&format!("run.call.progress.{}", call.id))?;
            if let Some(Progress::Done(result)) = progress {
                let result = Message { sender: old.last_sender.clone(), ..result };
                self.add(origin, Entry::message(position, result));
                continue;
            }
            // A call's start was not recorded, so one with no result may have taken effect.
            let call_entry =
                call_entry(origin.turn, Some(position), "", &call.name, &call.arguments);
            let frame = self.add(origin, call_entry);
            if origin.depth == 0 {
                self.trail(old, frame, &call.id)?;
            }
            if let Some(Progress::Paused(effects)) = progress {
                self.effects(origin, frame, effects)?;
                self.add(origin, Entry::Paused { frame });
                is_waiting = true;
            }
        }
        self.add(origin, if is_waiting { Entry::Paused { frame: origin.turn } } else { crashed() });
        Ok(())
    }

    /// A trail counted the calls that had succeeded below a frame, as "AGENT called TOOL".
    fn trail(&mut self, old: &OldConversation, parent: u64, call_id: &str) -> Result {
        let trail = old.note::<BTreeMap<String, u16>>(&format!("run.call.trail.{call_id}"))?;
        for (call, count) in trail.unwrap_or_default() {
            let (agent, tool) = call.split_once(" called ").unwrap_or(("", &call));
            let mut origin = Origin { turn: 0, depth: old.origin.depth + 1 };
            origin.turn = self.turn(origin, agent.into(), 0, parent, "");
            for _ in 0..count {
                let frame = self.add(origin, call_entry(origin.turn, None, "", tool, ""));
                self.add(origin, Entry::Finished { frame, value: String::new() });
            }
            self.add(origin, Entry::Completed { variable: None });
        }
        Ok(())
    }

    fn effects(&mut self, origin: Origin, parent: u64, effects: Vec<Effect>) -> Result {
        for Effect { key, state } in effects.into_iter().filter(|effect| !effect.key.is_empty()) {
            let is_work = key.starts_with("once ") || key.starts_with("invoke ");
            let safety = Safety { read_only: !is_work, ..Safety::default() };
            let once = Entry::Once { parent, key: key.clone(), safety };
            let wait = |id, agent, need| {
                let pending = Box::new(Pending::new(id, agent, need));
                Entry::Wait { parent, key: key.clone(), pending }
            };
            match state {
                EffectState::Started => _ = self.add(origin, once),
                EffectState::Finished(value) => {
                    let frame = self.add(origin, once);
                    self.add(origin, Entry::Finished { frame, value });
                }
                EffectState::Failed(error) => {
                    let frame = self.add(origin, once);
                    self.add(origin, Entry::Failed { frame, error });
                }
                EffectState::Waiting { id, agent, tool, text } => {
                    let need = match tool {
                        Some(tool) => text::pending::approval(tool, text),
                        None => Need::Question { text },
                    };
                    self.add(origin, wait(id, agent, need));
                }
                EffectState::Settled(verdict) => {
                    let need = Need::Question { text: key.clone() };
                    let wait = self.add(origin, wait(String::new(), String::new(), need));
                    self.add(origin, Entry::Decision { wait, verdict, by: None });
                }
                EffectState::ChildPaused(history) => {
                    _ = self.child(origin, parent, &key, history)?
                }
                EffectState::ToolPaused(effects) => {
                    let mut words = key.splitn(3, ' ').skip(1);
                    let (tool, arguments) =
                        (words.next().unwrap_or(""), words.next().unwrap_or(""));
                    let frame = self.add(origin, call_entry(parent, None, &key, tool, arguments));
                    self.effects(origin, frame, effects)?;
                    self.add(origin, Entry::Paused { frame });
                }
            }
        }
        Ok(())
    }
}

impl History {
    fn changes(self) -> impl Iterator<Item = Change> {
        let notes = self.notes.into_iter().map(|(key, value)| Change::Note { key, value });
        self.messages.into_iter().map(Change::Message).chain(notes)
    }
}

fn path(first: Arc<str>, last: Arc<str>) -> Vec<Arc<str>> {
    if first == last { vec![first] } else { vec![first, last] }
}

fn call_entry(
    parent: u64,
    position: Option<usize>,
    key: &str,
    tool: &str,
    arguments: &str,
) -> Entry {
    let (key, tool, arguments) = (key.to_owned(), tool.to_owned(), arguments.to_owned());
    Entry::Call { parent, position, key, tool, arguments, safety: Safety::default() }
}

fn crashed() -> Entry {
    Entry::Stopped { code: "store".into(), error: "the turn was interrupted".into() }
}
