//! What still counts of the records that a rewind removes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::transcript::add_usage;
use crate::Usage;
use crate::log::{Effect, EffectOutcome, Entry, Record, Verdict};

/// The longest value that is taken for an id or an amount, and not for something that somebody wrote.
const MAX_ID_BYTES: usize = 64;

/// The effects and usage in a stretch of the log.
#[derive(Default)]
pub(super) struct Removed {
    /// Each with whether it was allowed to run.
    effects: Vec<(Effect, bool)>,
    pub(super) has_fork: bool,
    pub(super) usage: BTreeMap<Arc<str>, Usage>,
    /// Who has each turn.
    agents: HashMap<u64, Arc<str>>,
    /// The effect of each frame, and of each wait below one.
    frames: HashMap<u64, usize>,
    /// The effect whose result goes at each position of each conversation.
    results: HashMap<(u64, usize), usize>,
}

impl Removed {
    /// Starts within a top turn that this agent has.
    pub(super) fn within(turn: Option<(u64, Arc<str>)>) -> Self {
        Self { agents: turn.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn add(&mut self, Record { seq, turn, depth, entry, .. }: Record) {
        add_usage(&mut self.usage, &entry);
        let conversation = if depth == 0 { 0 } else { turn };
        let agent = self.agents.get(&turn).cloned().unwrap_or_default();
        let effect = |name: &str, arguments: &str| {
            Effect::new(seq, agent.clone(), name, &without_free_text(arguments))
        };
        match entry {
            Entry::Turn { agent, .. } => _ = self.agents.insert(turn, agent),
            Entry::Handoff { mut path, .. } => self.agents.extend(path.pop().map(|it| (turn, it))),
            Entry::Call { position, tool, arguments, safety, .. } if !safety.read_only => {
                let index = self.begin(seq, effect(&tool, &arguments), !safety.needs_approval);
                let assumed =
                    position.and_then(|at| self.results.insert((conversation, at), index));
                assumed.into_iter().for_each(|assumed| self.effects[assumed].1 = false);
            }
            Entry::Once { key, safety, .. } if !safety.read_only => {
                _ = self.begin(seq, effect(&key, ""), true)
            }
            Entry::Changed { frame, arguments } => {
                self.change(frame, |it| it.0.arguments = effect("", &arguments).arguments);
            }
            Entry::Wait { parent, .. } => {
                let call = self.frames.get(&parent).copied();
                self.frames.extend(call.map(|index| (seq, index)));
            }
            Entry::Decision { wait, verdict: Verdict::Approved | Verdict::Edited(_), .. } => {
                self.change(wait, |it| it.1 = true);
            }
            Entry::Undecided { wait } => self.change(wait, |it| it.1 = false),
            // A message outside any turn is from format version 1, which did not record calls apart.
            Entry::Message { position, message, .. }
                if turn == 0 && !message.tool_calls.is_empty() =>
            {
                for (at, call) in (position + 1..).zip(&message.tool_calls) {
                    let agent = message.sender.clone().unwrap_or_default();
                    let index = self.begin(
                        seq,
                        Effect { agent, ..effect(&call.name, &call.arguments) },
                        true,
                    );
                    self.results.insert((0, at), index);
                }
            }
            Entry::Message { position, message, .. } => {
                if let Some(index) = self.results.remove(&(conversation, position))
                    && !message.is_interrupted()
                {
                    self.effects[index].0.outcome = outcome(message.is_error);
                }
            }
            Entry::Finished { frame, .. } => self.change(frame, |it| it.0.outcome = outcome(false)),
            Entry::Failed { frame, .. } => self.change(frame, |it| it.0.outcome = outcome(true)),
            Entry::Withdrawn { frame } => self.change(frame, |it| it.1 &= it.0.seq != frame),
            Entry::Rewound { effects, .. } => {
                self.effects.extend(effects.into_iter().map(|it| (it, true)))
            }
            Entry::Forked => self.has_fork = true,
            _ => {}
        }
    }

    fn begin(&mut self, frame: u64, effect: Effect, is_allowed: bool) -> usize {
        self.frames.insert(frame, self.effects.len());
        self.effects.push((effect, is_allowed));
        self.effects.len() - 1
    }

    fn change(&mut self, frame: u64, change: impl FnOnce(&mut (Effect, bool))) {
        if let Some(index) = self.frames.get(&frame) {
            change(&mut self.effects[*index]);
        }
    }

    pub(super) fn effects(&self) -> Vec<Effect> {
        let happened = self.effects.iter().filter(|(_, was_allowed)| *was_allowed);
        happened.map(|(effect, _)| effect.clone()).collect()
    }
}

/// A result is part of what is being removed, so only the fact of it is kept.
fn outcome(is_error: bool) -> EffectOutcome {
    if is_error {
        EffectOutcome::Failed(String::new())
    } else {
        EffectOutcome::Succeeded(String::new())
    }
}

/// A model needs the ids and amounts of a call to know what was done. Anything else in its
/// arguments may be the very words that are being removed.
fn without_free_text(arguments: &str) -> String {
    fn elide(value: &mut Value) {
        match value {
            Value::String(text) if !is_id(text) => *text = "…".into(),
            Value::Array(items) => items.iter_mut().for_each(elide),
            Value::Object(fields) => fields.values_mut().for_each(elide),
            _ => {}
        }
    }
    let Ok(mut arguments) = serde_json::from_str(arguments) else { return String::new() };
    elide(&mut arguments);
    arguments.to_string()
}

fn is_id(text: &str) -> bool {
    text.len() <= MAX_ID_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic())
}
