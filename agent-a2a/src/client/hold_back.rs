//! Delays updates whose text ends as a credential begins, to mask one that comes in several chunks.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use agent_core::secret::{MASK, Redactor};

use super::masking::set_text;
use crate::protocol::{Part, Update};

/// Ordinary text often ends with a credential's first letters, and must not wait for them.
const SHORTEST_HELD: usize = 4;
const MAX_HELD_BYTES: usize = 1 << 20;

/// Where text adds up: in the artifact with this id, or else in the agent's messages.
type Channel = Option<String>;

#[derive(Debug, Default)]
pub(super) struct HoldBack {
    queue: VecDeque<Update>,
    /// Roughly how much was queued since the queue was last empty.
    bytes: usize,
    /// How each channel's text ends, if that may be the start of a credential.
    ends: BTreeMap<Channel, String>,
}

struct Piece<'a> {
    channel: Channel,
    parts: &'a mut Vec<Part>,
    /// Whether it adds to its channel's text, rather than replacing it.
    appends: bool,
    is_last: bool,
}

impl HoldBack {
    /// Queues an update that is masked by itself, and says whether it completed a credential.
    pub(super) fn push(&mut self, mut update: Update, redactor: &Redactor) -> bool {
        let (mut is_split, is_snapshot) = (false, matches!(update, Update::Task(_)));
        self.bytes += size_of::<Update>();
        for Piece { channel, parts, appends, is_last } in pieces(&mut update) {
            self.bytes += parts.iter().map(Part::size).sum::<usize>();
            let mut text = Part::joined_text(parts);
            match self.ends.remove(&channel) {
                // After a reconnection, the task shows the last piece again.
                Some(end)
                    if appends && is_snapshot && (end.ends_with(&text) || text.ends_with(&end)) =>
                {
                    text = end;
                }
                Some(end) if appends => {
                    text.insert_str(0, &end);
                    if let Cow::Owned(masked) = redactor.redact(&text) {
                        let held = self.take_text(&channel);
                        set_text(parts, [held.strip_suffix(&end).unwrap_or(""), &masked].concat());
                        is_split = true;
                    } else if channel.is_none() && text.contains(MASK) {
                        // Some agents repeat all the text so far in each message.
                        self.cut_ends(&channel, redactor);
                    }
                }
                Some(_) => drop(self.take_text(&channel)),
                None => {}
            }
            redactor.redact_prefix(&mut text);
            if !text.is_empty() && !is_last {
                self.ends.insert(channel, text);
            }
        }
        self.queue.push_back(update);
        is_split
    }

    /// The next update that is safe to show. It may overtake those of other channels.
    pub(super) fn pop(&mut self) -> Option<Update> {
        let is_open = |end: &String| end.len() >= SHORTEST_HELD;
        if self.bytes > MAX_HELD_BYTES || !self.ends.values().any(is_open) {
            return self.flush();
        }
        let mut channels = self.queue.iter().map_while(channel);
        let free = channels.position(|channel| !self.ends.get(&channel).is_some_and(is_open))?;
        self.queue.remove(free)
    }

    /// The next update, for when no more text will come.
    pub(super) fn flush(&mut self) -> Option<Update> {
        let update = self.queue.pop_front();
        if self.queue.is_empty() {
            self.bytes = 0;
        }
        update
    }

    fn queued(&mut self, channel: &Channel) -> impl Iterator<Item = &mut Vec<Part>> {
        let all = self.queue.iter_mut().flat_map(pieces);
        all.filter(move |piece| piece.channel == *channel).map(|piece| piece.parts)
    }

    fn take_text(&mut self, channel: &Channel) -> String {
        let mut text = String::new();
        for parts in self.queued(channel) {
            text += &Part::joined_text(parts);
            set_text(parts, String::new());
        }
        text
    }

    fn cut_ends(&mut self, channel: &Channel, redactor: &Redactor) {
        for parts in self.queued(channel) {
            let safe = redactor.redact_prefix(&mut Part::joined_text(parts));
            set_text(parts, safe);
        }
    }
}

/// `None` for an update that concerns the whole task, and must keep its place among the others.
fn channel(update: &Update) -> Option<Channel> {
    match update {
        Update::Task(_) => None,
        Update::Status(update) if update.status.state.has_stopped() => None,
        Update::Status(_) | Update::Message(_) => Some(None),
        Update::Artifact(chunk) => Some(Some(chunk.artifact.artifact_id.clone())),
    }
}

fn pieces(update: &mut Update) -> Vec<Piece<'_>> {
    let words = |parts| Piece { channel: None, parts, appends: true, is_last: false };
    let artifact = |id: &str, parts, appends, is_last| Piece {
        channel: Some(id.to_owned()),
        parts,
        appends,
        is_last,
    };
    match update {
        Update::Message(message) => vec![words(&mut message.parts)],
        Update::Status(update) => {
            update.status.message.iter_mut().map(|it| words(&mut it.parts)).collect()
        }
        Update::Artifact(chunk) => {
            let (id, parts) = (&chunk.artifact.artifact_id, &mut chunk.artifact.parts);
            vec![artifact(id, parts, chunk.append, chunk.last_chunk)]
        }
        Update::Task(task) => {
            let all = task.artifacts.iter_mut();
            let all = all.map(|it| artifact(&it.artifact_id, &mut it.parts, false, false));
            all.chain(task.status.message.iter_mut().map(|it| words(&mut it.parts))).collect()
        }
    }
}
