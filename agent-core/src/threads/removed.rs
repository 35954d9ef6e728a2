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
    /// By frame, each with whether it was allowed to run.
    effects: BTreeMap<u64, (Effect, bool)>,
    pub(super) usage: BTreeMap<Arc<str>, Usage>,
    /// Who has each turn, whose result goes where, and whose wait each is.
    agents: HashMap<u64, Arc<str>>,
    calls: HashMap<(u64, usize), u64>,
    waits: HashMap<u64, u64>,
}

impl Removed {
    /// Starts within a top turn that this agent has.
    pub(super) fn within(turn: Option<(u64, Arc<str>)>) -> Self {
        Self { agents: turn.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn add(&mut self, Record { seq, turn, entry, .. }: Record) {
        add_usage(&mut self.usage, &entry);
        let effect = |name: &str, arguments: &str| {
            let agent = self.agents.get(&turn).cloned().unwrap_or_default();
            Effect::new(seq, agent, name, &without_free_text(arguments))
        };
        match entry {
            Entry::Turn { agent, .. } => _ = self.agents.insert(turn, agent),
            Entry::Handoff { mut path, .. } => self.agents.extend(path.pop().map(|it| (turn, it))),
            Entry::Call { position, tool, arguments, safety, .. } if !safety.read_only => {
                self.effects.insert(seq, (effect(&tool, &arguments), !safety.needs_approval));
                self.calls.extend(position.map(|position| ((turn, position), seq)));
            }
            Entry::Once { key, safety, .. } if !safety.read_only => {
                self.effects.insert(seq, (effect(&key, ""), true));
            }
            Entry::Changed { frame, arguments } => {
                let changed = effect("", &arguments).arguments;
                self.effects.entry(frame).and_modify(|(effect, _)| effect.arguments = changed);
            }
            Entry::Wait { parent, .. } => _ = self.waits.insert(seq, parent),
            Entry::Decision { wait, verdict: Verdict::Approved | Verdict::Edited(_), .. } => {
                self.allow(wait, true);
            }
            Entry::Undecided { wait } => self.allow(wait, false),
            Entry::Message { position, message, .. } => {
                if let Some(frame) = self.calls.remove(&(turn, position))
                    && !message.is_interrupted()
                {
                    self.end(frame, message.is_error);
                }
            }
            Entry::Finished { frame, .. } => self.end(frame, false),
            Entry::Failed { frame, .. } => self.end(frame, true),
            Entry::Withdrawn { frame } => _ = self.effects.remove(&frame),
            Entry::Rewound { effects, .. } => {
                self.effects.extend(effects.into_iter().map(|it| (it.seq, (it, true))));
            }
            _ => {}
        }
    }

    fn allow(&mut self, wait: u64, is_allowed: bool) {
        if let Some(call) = self.waits.get(&wait).and_then(|call| self.effects.get_mut(call)) {
            call.1 = is_allowed;
        }
    }

    /// A result is part of what is being removed, so only the fact of it is kept.
    fn end(&mut self, frame: u64, is_error: bool) {
        let outcome = if is_error { EffectOutcome::Failed } else { EffectOutcome::Succeeded };
        self.effects.entry(frame).and_modify(|(effect, _)| effect.outcome = outcome(String::new()));
    }

    pub(super) fn effects(&self) -> Vec<Effect> {
        let happened = self.effects.values().filter(|(_, was_allowed)| *was_allowed);
        happened.map(|(effect, _)| effect.clone()).collect()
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
