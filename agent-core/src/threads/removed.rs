//! Collects the effects and usage of the records that a rewind removes, since those cannot be
//! undone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::transcript::add_usage;
use crate::Usage;
use crate::log::{Effect, EffectOutcome, Entry, Record, Verdict};

/// The longest string that is treated as an id or an amount rather than as free text.
const MAX_ID_BYTES: usize = 64;

/// The effects and usage in a stretch of the log.
#[derive(Default)]
pub(super) struct Removed {
    effects: Vec<Candidate>,
    pub(super) has_fork: bool,
    pub(super) usage: BTreeMap<Arc<str>, Usage>,
    /// The agent that has each turn.
    agents: HashMap<u64, Arc<str>>,
    /// The effect of each frame, and of each wait below one.
    frames: HashMap<u64, usize>,
    /// The effect whose result goes at each position of each conversation.
    results: HashMap<(u64, usize), usize>,
    /// The effect of each turn's remote task, which stands for that turn's `once` work.
    remote_tasks: HashMap<u64, usize>,
}

/// An effect that counts only if its call was allowed to run.
struct Candidate {
    effect: Effect,
    was_allowed: bool,
}

impl Removed {
    /// Starts collecting, possibly in the middle of a top-level turn that this agent has.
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
            Entry::Handoff { mut path, .. } => {
                self.remote_tasks.remove(&turn);
                self.agents.extend(path.pop().map(|it| (turn, it)));
            }
            Entry::Remote { task } => {
                if let Some(earlier) = self.remote_tasks.insert(turn, self.effects.len()) {
                    self.effects[earlier].was_allowed = false;
                }
                let outcome = task.outcome();
                let was_sent = outcome.is_some();
                let outcome = outcome.unwrap_or(EffectOutcome::Unknown);
                self.begin(seq, Effect { outcome, ..effect("", "") }, was_sent);
            }
            Entry::Once { .. } if self.remote_tasks.contains_key(&turn) => {}
            Entry::Call { position, tool, arguments, safety, .. } if !safety.read_only => {
                let index = self.begin(seq, effect(&tool, &arguments), !safety.needs_approval);
                // This record replaces the effect that was assumed from a version 1 message.
                if let Some(position) = position
                    && let Some(assumed) = self.results.insert((conversation, position), index)
                {
                    self.effects[assumed].was_allowed = false;
                }
            }
            Entry::Once { key, safety, .. } if !safety.read_only => {
                _ = self.begin(seq, effect(&key, ""), true)
            }
            Entry::Changed { frame, arguments } => {
                self.change(frame, |it| it.effect.arguments = effect("", &arguments).arguments);
            }
            Entry::Wait { parent, .. } => {
                if let Some(&index) = self.frames.get(&parent) {
                    self.frames.insert(seq, index);
                }
            }
            Entry::Decision { wait, verdict: Verdict::Approved | Verdict::Edited(_), .. } => {
                self.change(wait, |it| it.was_allowed = true);
            }
            Entry::Undecided { wait } => self.change(wait, |it| it.was_allowed = false),
            // A message outside any turn is from format version 1, which did not record calls
            // apart.
            Entry::Message { position, message, .. }
                if turn == 0 && !message.tool_calls.is_empty() =>
            {
                for (at, call) in (position + 1..).zip(&message.tool_calls) {
                    let agent = message.sender.clone().unwrap_or_default();
                    let effect = Effect { agent, ..effect(&call.name, &call.arguments) };
                    let index = self.begin(seq, effect, true);
                    self.results.insert((0, at), index);
                }
            }
            Entry::Message { position, message, .. } => {
                if let Some(index) = self.results.remove(&(conversation, position))
                    && !message.is_interrupted()
                {
                    self.effects[index].effect.outcome = outcome(message.is_error);
                }
            }
            Entry::Finished { frame, .. } => {
                self.change(frame, |it| it.effect.outcome = outcome(false))
            }
            Entry::Failed { frame, .. } => {
                self.change(frame, |it| it.effect.outcome = outcome(true))
            }
            Entry::Withdrawn { frame } => {
                self.change(frame, |it| it.was_allowed &= it.effect.seq != frame)
            }
            Entry::Rewound { effects, .. } => self
                .effects
                .extend(effects.into_iter().map(|effect| Candidate { effect, was_allowed: true })),
            Entry::Forked => self.has_fork = true,
            _ => {}
        }
    }

    fn begin(&mut self, frame: u64, effect: Effect, was_allowed: bool) -> usize {
        self.frames.insert(frame, self.effects.len());
        self.effects.push(Candidate { effect, was_allowed });
        self.effects.len() - 1
    }

    fn change(&mut self, frame: u64, change: impl FnOnce(&mut Candidate)) {
        if let Some(index) = self.frames.get(&frame) {
            change(&mut self.effects[*index]);
        }
    }

    pub(super) fn effects(&self) -> Vec<Effect> {
        self.effects.iter().filter(|it| it.was_allowed).map(|it| it.effect.clone()).collect()
    }
}

/// Keeps only whether a call succeeded, since its result is part of what is being removed.
fn outcome(is_error: bool) -> EffectOutcome {
    if is_error {
        EffectOutcome::Failed(String::new())
    } else {
        EffectOutcome::Succeeded(String::new())
    }
}

/// Elides the free text in a call's arguments, since it may be the very words that are being
/// removed. Ids and amounts stay, because a model needs them to know what was done.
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
    let is_word = text.len() <= MAX_ID_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic());
    is_word && !(text.contains('@') || is_card_number(text) || is_iban(text))
}

fn is_card_number(text: &str) -> bool {
    let digits = text.chars().rev().filter(|letter| *letter != '-').map(|it| it.to_digit(10));
    let Some(digits) = digits.collect::<Option<Vec<_>>>() else { return false };
    // Luhn's check.
    let weighted = digits.iter().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    (13..=19).contains(&digits.len())
        && weighted.map(|value| value / 10 + value % 10).sum::<u32>().is_multiple_of(10)
}

fn is_iban(text: &str) -> bool {
    matches!(text.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', rest @ ..]
        if (11..=30).contains(&rest.len()) && rest.iter().all(u8::is_ascii_alphanumeric))
}
