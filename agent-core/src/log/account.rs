//! What was done below a turn that did not finish, so that a model does not have it done again.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::State;
use super::frame::Phase;
use crate::{Content, Message};

/// How much of a call's arguments, and of its result, an account quotes.
const MAX_QUOTED_BYTES: usize = 300;
/// How many calls an account spells out. It counts the others.
const MAX_LISTED: usize = 50;

/// A tool call or `once` work that has, or may have, happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// The sequence number of the record that began it.
    pub seq: u64,
    /// The key of the agent that did it.
    pub agent: Arc<str>,
    /// The name of the tool or of the work.
    pub name: String,
    /// The start of the call's arguments.
    pub arguments: String,
    /// Whether it changed nothing.
    pub read_only: bool,
    /// How it ended.
    pub outcome: EffectOutcome,
}

/// How an [`Effect`] ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EffectOutcome {
    /// It gave a result that began like this.
    Succeeded(String),
    /// It gave an error that began like this.
    Failed(String),
    /// It began, and nothing more is known.
    Unknown,
}

impl EffectOutcome {
    pub(super) fn of(result: &Message) -> Self {
        let text = quote(&result.text());
        if result.is_error { Self::Failed(text) } else { Self::Succeeded(text) }
    }

    fn without_text(self) -> Self {
        match self {
            Self::Succeeded(_) => Self::Succeeded(String::new()),
            Self::Failed(_) => Self::Failed(String::new()),
            Self::Unknown => Self::Unknown,
        }
    }
}

impl Effect {
    pub(crate) fn new(seq: u64, agent: Arc<str>, name: &str, arguments: &str) -> Self {
        // The key of `once` work is its name after a prefix.
        let name = name.strip_prefix("once ").unwrap_or(name).to_owned();
        let arguments = quote(arguments);
        Self { seq, agent, name, arguments, read_only: false, outcome: EffectOutcome::Unknown }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} called {}({})", self.agent, self.name, self.arguments)?;
        // Quoting keeps a result from passing for another line of the account.
        match &self.outcome {
            EffectOutcome::Succeeded(text) if text.is_empty() => write!(f, ", which succeeded"),
            EffectOutcome::Succeeded(text) => write!(f, ", which succeeded: {text:?}"),
            EffectOutcome::Failed(text) if text.is_empty() => write!(f, ", which failed"),
            EffectOutcome::Failed(text) => write!(f, ", which failed: {text:?}"),
            EffectOutcome::Unknown => write!(f, ", whose outcome is unknown"),
        }
    }
}

fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)];
    start.replace(['\n', '\r'], " ") + if start.len() < text.len() { "…" } else { "" }
}

/// The effects as a list for a model to read. When there are many, those that changed something,
/// and then the latest, are the ones spelt out.
pub(crate) fn describe(mut effects: Vec<Effect>) -> String {
    effects.sort_by_key(|effect| (!effect.read_only, effect.seq));
    let mut listed = effects.split_off(effects.len().saturating_sub(MAX_LISTED));
    listed.sort_by_key(|effect| effect.seq);
    let mut counts = BTreeMap::new();
    for effect in &effects {
        *counts.entry((&effect.agent, &effect.name)).or_insert(0) += 1;
    }
    let counted = counts.iter().map(|((agent, name), count)| {
        format!("\n- {agent} called {name} {count} time(s), besides any listed here")
    });
    counted.chain(listed.iter().map(|effect| format!("\n- {effect}"))).collect()
}

impl State {
    /// What this frame itself did, unless it is no work or never got its approval.
    pub(super) fn effect(&self, id: u64, outcome: EffectOutcome) -> Option<Effect> {
        let frame = self.frame(id)?;
        let work = frame.as_work().filter(|_| !self.is_unapproved(id))?;
        let read_only = work.safety.read_only;
        if read_only && (work.tool.is_none() || outcome == EffectOutcome::Unknown) {
            return None;
        }
        // What `once` work gave is the code's own business, and may not be fit for a model to read.
        let outcome = if work.tool.is_some() { outcome } else { outcome.without_text() };
        let name = work.tool.as_ref().unwrap_or(&frame.key);
        let effect = Effect::new(id, Arc::clone(&work.agent), name, &work.arguments);
        Some(Effect { read_only, outcome, ..effect })
    }

    /// All that was done below this frame, at any depth.
    pub(super) fn effects_below(&self, id: u64) -> Vec<Effect> {
        let mut effects = self.frame(id).map(|frame| frame.effects.clone()).unwrap_or_default();
        for (id, child) in self.children(id) {
            effects.extend(self.effects_below(id));
            let outcome = match &child.phase {
                Phase::Finished(json) => {
                    // A tool's result is saved as its content and whether it is protected.
                    let content = serde_json::from_str::<(Content, bool)>(json);
                    let text = content.map(|(content, _)| quote(&content.text()));
                    EffectOutcome::Succeeded(text.unwrap_or_else(|_| quote(json)))
                }
                Phase::Failed { error, .. } => EffectOutcome::Failed(quote(error)),
                Phase::Paused => continue,
                Phase::Running | Phase::Stopped { .. } => EffectOutcome::Unknown,
            };
            effects.extend(self.effect(id, outcome));
        }
        effects
    }

    /// Adds to a failed call's result what had been done below it.
    pub(crate) fn add_account(&self, call: u64, result: &mut Message) {
        let effects = self.effects_below(call);
        if !effects.is_empty() {
            result.content = format!("{}\n{}", result.text(), account(effects)).into();
        }
    }
}

pub(super) fn account(effects: Vec<Effect>) -> String {
    format!("This had been done before it stopped:{}", describe(effects))
}
