//! How each record changes the state.

use std::sync::Arc;

use super::frame::{Answer, Conversation, Frame, Kind, Phase, TurnFrame, Wait, Work};
use super::{EffectOutcome, Entry, Origin, Record, RunId, Safety, State};
use crate::{Message, Role};

/// The [code](crate::Error::code) of a run that was stopped on purpose.
const CANCELLED: &str = "cancelled";
/// How many delegates may wait for one model to answer. Every snapshot holds them whole.
const MAX_PARKED: usize = 64;

impl State {
    pub(crate) fn apply(&mut self, Record { seq, turn, depth, entry, .. }: Record) {
        self.apply_at(seq, Origin { turn, depth }, entry);
    }

    /// Applies an entry as the next record, and returns that record's sequence number.
    pub(crate) fn add(&mut self, origin: Origin, entry: Entry) -> u64 {
        self.apply_at(self.seq + 1, origin, entry);
        self.seq
    }

    fn apply_at(&mut self, seq: u64, Origin { turn, depth }: Origin, entry: Entry) {
        self.seq = seq;
        match entry {
            Entry::Run { id, identity, thread } => {
                (self.run, self.identity, self.thread) = (id, identity, Some(thread));
                // Calls from format version 1 have no run yet, and need one for their ids.
                for frame in self.frames.values_mut() {
                    if let Kind::Work(work) = &mut frame.kind
                        && work.run == RunId::default()
                    {
                        work.run = id;
                    }
                }
            }
            Entry::Turn { agent, position, parent, key } => {
                if depth == 0 {
                    (self.open, self.agent) = (Some(seq), Some(Arc::clone(&agent)));
                }
                let turn = TurnFrame {
                    path: vec![agent],
                    request: position,
                    since: position + 1,
                    steps: 0,
                    answer: None,
                    conversation: (depth > 0).then(Conversation::default),
                    remote: None,
                };
                self.begin(Frame::new(parent, key, Kind::Turn(Box::new(turn))));
            }
            Entry::Given { variables } => self.given.extend(variables),
            Entry::Message { position, message, queued } => {
                if queued {
                    self.queue.pop_front();
                }
                self.add_message(Origin { turn, depth }, position, message);
            }
            Entry::Queued { message } => self.queue.push_back((seq, message)),
            Entry::Usage { .. } => {}
            Entry::Speaker { path } => self.set_speaker(path),
            Entry::Handoff { path, position } => {
                self.drop_children(turn);
                if let Some(turn) = self.turn_mut(turn) {
                    (turn.path, turn.since, turn.steps) = (path.clone(), position, 0);
                }
                if depth == 0 {
                    self.set_speaker(path);
                }
            }
            Entry::Call { parent, position, key, tool, arguments, safety } => {
                let work =
                    Work { tool: Some(tool), arguments, position, ..self.work(turn, safety) };
                self.begin(Frame::new(parent, key, Kind::Work(work)));
            }
            Entry::Changed { frame, arguments } => {
                if let Some(work) = self.work_mut(frame) {
                    work.arguments = arguments;
                }
            }
            Entry::Once { parent, key, safety } => {
                self.begin(Frame::new(parent, key, Kind::Work(self.work(turn, safety))));
            }
            Entry::Value { parent, key, value } => {
                let frame = Frame::new(parent, key, Kind::Work(self.work(turn, Safety::READ_ONLY)));
                self.begin(Frame { phase: Phase::Finished(value), ..frame });
            }
            Entry::Wait { parent, key, pending } => {
                let wait = Wait { pending, verdict: None, by: None, is_fresh: false };
                self.begin(Frame::new(parent, key, Kind::Wait(wait)));
            }
            Entry::Decision { wait, verdict, by } => {
                // A turn that is running can only be deciding for one of its own delegates.
                let top = self.open.and_then(|turn| self.frame(turn));
                if top.is_some_and(|top| top.phase == Phase::Paused) {
                    self.queue_shown_at = (!self.queue.is_empty()).then_some(seq);
                }
                if let Some(wait) = self.wait_mut(wait) {
                    (wait.verdict, wait.by, wait.is_fresh) = (Some(verdict), by, true);
                }
            }
            Entry::Undecided { wait } => {
                if let Some(wait) = self.wait_mut(wait) {
                    (wait.verdict, wait.by, wait.is_fresh) = (None, None, false);
                }
            }
            Entry::Withdrawn { frame } => self.remove(frame),
            Entry::Paused { frame } => self.stop(frame, Phase::Paused),
            Entry::Resumed { frame } => self.set_phase(frame, Phase::Running),
            Entry::Finished { frame, value } => self.finish(frame, value),
            Entry::Failed { frame, error } => self.fail(frame, Phase::Failed { error, seq }),
            Entry::Undone { frame } => {
                self.frames.entry(frame).and_modify(|frame| frame.is_undone = true);
            }
            Entry::Remote { task } => self.set_remote_task(turn, Some(task)),
            Entry::ToCancel { tasks } => self.to_cancel = tasks,
            Entry::Parked { frame, name } => {
                self.move_frame(frame, 0, String::new());
                let parked = &mut self.conversation_mut(turn).parked;
                parked.insert(name, frame);
                if parked.len() > MAX_PARKED
                    && let Some(oldest) = parked.values().copied().min()
                {
                    parked.retain(|_, frame| *frame != oldest);
                    self.remove(oldest);
                }
            }
            Entry::Adopted { name, parent, key } => {
                if let Some(frame) = self.conversation_mut(turn).parked.remove(&name) {
                    self.move_frame(frame, parent, key);
                }
            }
            Entry::Answer { output } => {
                if let Some(turn) = self.turn_mut(turn) {
                    turn.answer = Some(Answer(output));
                }
                if depth == 0 {
                    self.add_task_record();
                }
            }
            Entry::Completed { variable } if depth > 0 => self.complete_child(turn, variable),
            Entry::Completed { .. } | Entry::Abandoned => {
                self.remove(turn);
                self.open = None;
                self.given.clear();
            }
            Entry::Stopped { code, .. } => {
                self.fail(turn, Phase::Stopped { on_purpose: code == CANCELLED });
            }
            Entry::Submitted(submission) => self.submit(*submission),
            Entry::Task { id, state, .. } => self.change_task(id, state),
            Entry::TaskOutput { .. } => self.add_task_record(),
            Entry::Suspended => {
                if let Some(task) = self.open_task_mut() {
                    task.is_suspended = true;
                }
            }
            Entry::SetAside => self.set_aside(),
            Entry::Announced => self.dropped_questions.clear(),
            Entry::TakenUp { task, position, calls } => self.take_up(task, position, &calls),
            Entry::Variable { name, value } => self.save_variable(turn, &name, &value),
            Entry::Note { key, value, position } => {
                self.conversation(turn).notes.load(position, key, value);
            }
            Entry::Rewound { .. } | Entry::Forked => {
                self.forget_tasks();
                if matches!(entry, Entry::Forked) {
                    self.disown_remote_tasks();
                }
                self.set_phase(turn, Phase::Stopped { on_purpose: true });
            }
            Entry::Snapshot(snapshot) => {
                // A snapshot leaves out messages and the notes about them.
                let Conversation { messages, notes, .. } = std::mem::take(&mut self.top);
                *self = Self { seq, ..*snapshot.0 };
                self.top.messages = messages;
                self.top.notes.keep_message_notes_of(&notes);
            }
        }
    }

    pub(super) fn turn_mut(&mut self, id: u64) -> Option<&mut TurnFrame> {
        if let Kind::Turn(turn) = &mut self.frames.get_mut(&id)?.kind { Some(turn) } else { None }
    }

    fn work_mut(&mut self, id: u64) -> Option<&mut Work> {
        if let Kind::Work(work) = &mut self.frames.get_mut(&id)?.kind { Some(work) } else { None }
    }

    fn wait_mut(&mut self, id: u64) -> Option<&mut Wait> {
        if let Kind::Wait(wait) = &mut self.frames.get_mut(&id)?.kind { Some(wait) } else { None }
    }

    fn conversation_mut(&mut self, turn: u64) -> &mut Conversation {
        match self.frames.get_mut(&turn).map(|frame| &mut frame.kind) {
            Some(Kind::Turn(turn)) => turn.conversation.as_mut().unwrap_or(&mut self.top),
            _ => &mut self.top,
        }
    }

    fn work(&self, turn: u64, safety: Safety) -> Work {
        let agent = self.turn(turn).and_then(|turn| turn.path.last()).cloned().unwrap_or_default();
        Work { agent, tool: None, arguments: String::new(), position: None, safety, run: self.run }
    }

    fn begin(&mut self, frame: Frame) {
        self.attach(self.seq, frame);
    }

    fn attach(&mut self, id: u64, frame: Frame) {
        if let Some(parent) = self.frames.get_mut(&frame.parent) {
            parent.children.push(id);
        }
        self.frames.insert(id, frame);
    }

    fn detach(&mut self, id: u64) -> Option<Frame> {
        let frame = self.frames.remove(&id)?;
        if let Some(parent) = self.frames.get_mut(&frame.parent) {
            parent.children.retain(|child| *child != id);
        }
        Some(frame)
    }

    fn move_frame(&mut self, id: u64, parent: u64, key: String) {
        if let Some(frame) = self.detach(id) {
            self.attach(id, Frame { parent, key, ..frame });
        }
    }

    /// Removes a frame with all that is below it.
    pub(super) fn remove(&mut self, id: u64) {
        let Some(frame) = self.detach(id) else { return };
        self.to_cancel.extend(frame.open_remote_task());
        let conversation = frame.as_turn().and_then(|turn| turn.conversation.as_ref());
        let parked = conversation.into_iter().flat_map(|own| own.parked.values());
        for child in frame.children.iter().chain(parked) {
            self.remove(*child);
        }
    }

    /// Removes the frames below this one, and keeps the list of their effects.
    fn drop_children(&mut self, id: u64) {
        let effects = self.effects_below(id);
        self.set_remote_task(id, None);
        let Some(frame) = self.frames.get_mut(&id) else { return };
        frame.effects = effects;
        for child in std::mem::take(&mut frame.children) {
            self.remove(child);
        }
    }

    fn add_message(&mut self, origin: Origin, position: usize, message: Message) {
        match message.role {
            Role::Tool => self.end_call(origin, position, &message),
            Role::Assistant => {
                if let Some(turn) = self.turn_mut(origin.turn) {
                    turn.steps += 1;
                }
            }
            role if role.is_system() && origin.depth == 0 => {
                self.pinned.push((position, message.clone()));
            }
            _ => {}
        }
        let seq = self.seq;
        self.conversation_mut(origin.turn).add(seq, position, message);
    }

    fn end_call(&mut self, origin: Origin, position: usize, result: &Message) {
        let Some((call, _)) = self.call_at(origin.turn, position) else { return };
        // The top agent's model reads its own results. It learns of a delegate's only from the list
        // of effects.
        if origin.depth > 0 {
            let mut effects = self.effects_below(call);
            effects.extend(self.effect(call, EffectOutcome::of(result)));
            self.frames.entry(origin.turn).and_modify(|turn| turn.effects.extend(effects));
        }
        self.remove(call);
    }

    fn set_speaker(&mut self, path: Vec<Arc<str>>) {
        if let Some(first) = path.first() {
            self.speakers.insert(Arc::clone(first), path);
        }
    }

    fn set_phase(&mut self, id: u64, phase: Phase) {
        self.frames.entry(id).and_modify(|frame| frame.phase = phase);
    }

    fn stop(&mut self, id: u64, phase: Phase) {
        self.set_phase(id, phase);
        for child in self.frame(id).map(|frame| frame.children.clone()).unwrap_or_default() {
            if let Some(wait) = self.wait_mut(child) {
                wait.is_fresh = false;
            }
        }
    }

    fn finish(&mut self, id: u64, value: String) {
        let was_unapproved = self.is_unapproved(id);
        self.drop_children(id);
        self.set_phase(id, Phase::Finished(value));
        if let Some(work) = self.work_mut(id) {
            // Its approval has gone with its children.
            work.safety.needs_approval = was_unapproved;
        }
    }

    /// Ends a frame with an error. If the error came from a child that is safe to retry, and the
    /// frame began nothing afterwards, that child is reopened so that continuing the frame
    /// continues it.
    fn fail(&mut self, id: u64, phase: Phase) {
        let waits = self.waits(id).into_iter().filter(|(_, wait)| wait.verdict.is_none());
        let waits: Vec<u64> = waits.map(|(id, _)| id).collect();
        let last_begun = self.children(id).map(|(child, _)| child).max().unwrap_or(0);
        let can_be_retried = |child: &Frame| {
            matches!(child.phase, Phase::Failed { seq, .. } if seq > last_begun)
                && child.as_work().is_none_or(|work| work.safety.idempotent)
        };
        let retried = self.children(id).filter(|(_, child)| can_be_retried(child));
        for child in retried.map(|(child, _)| child).collect::<Vec<_>>() {
            self.set_phase(child, Phase::Running);
        }
        for wait in waits {
            self.remove(wait);
        }
        self.stop(id, phase);
    }

    fn complete_child(&mut self, id: u64, variable: Option<Arc<str>>) {
        let Some(turn) = self.turn_mut(id) else { return };
        let output = turn.answer.take().map(|answer| answer.0).unwrap_or_default();
        let parked = turn.conversation.take().map(|own| own.parked).unwrap_or_default();
        for frame in parked.into_values() {
            self.remove(frame);
        }
        if let Some(name) = variable {
            self.save_variable(id, &name, &output.to_value().to_string());
        }
        // Text, JSON values and media always serialise.
        self.finish(id, serde_json::to_string(&output).unwrap_or_default());
    }

    /// Saves a variable in this turn's conversation and in each one above it. Lookups try the
    /// nearest first, so two concurrent delegates each see their own value.
    fn save_variable(&mut self, turn: u64, name: &str, value: &str) {
        let has_own = |frame: &Frame| frame.as_turn().is_some_and(|t| t.conversation.is_some());
        let turns = self.lineage(turn).filter(|(_, frame)| has_own(frame)).map(|(id, _)| id);
        for turn in turns.chain([0]).collect::<Vec<_>>() {
            self.conversation_mut(turn).variables.insert(name.to_owned(), value.to_owned());
        }
    }
}
