//! Lists the side effects of work that did not finish, so that a model does not repeat them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::State;
use super::frame::Phase;
use crate::{Content, Message};

/// How much of a call's arguments, and of its result, is quoted.
const MAX_QUOTED_BYTES: usize = 300;
/// How many calls are listed in full. The others are only counted.
const MAX_LISTED: usize = 50;

/// A tool call, `once` work or remote task that has, or may have, happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// The sequence number of the record that began it.
    pub seq: u64,
    /// The key of the agent that did it.
    pub agent: Arc<str>,
    /// The name of the tool or of the work. It is empty for a remote task.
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
    /// It succeeded, and this is the start of its result.
    Succeeded(String),
    /// It failed, and this is the start of its error.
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
        match self.name.as_str() {
            "" => write!(f, "{} was sent a task", self.agent)?,
            name => write!(f, "{} called {name}({})", self.agent, self.arguments)?,
        }
        // Quoting stops a result from posing as another line of the list.
        match &self.outcome {
            EffectOutcome::Succeeded(text) if text.is_empty() => write!(f, ", which succeeded"),
            EffectOutcome::Succeeded(text) => write!(f, ", which succeeded: {text:?}"),
            EffectOutcome::Failed(text) if text.is_empty() => write!(f, ", which failed"),
            EffectOutcome::Failed(text) => write!(f, ", which failed: {text:?}"),
            EffectOutcome::Unknown => write!(f, ", whose outcome is unknown"),
        }
    }
}

pub(super) fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)];
    start.replace(['\n', '\r'], " ") + if start.len() < text.len() { "…" } else { "" }
}

/// Formats effects as a list for a model to read. If there are too many to list, it prefers those
/// that changed something, and then the latest.
pub(crate) fn describe(mut effects: Vec<Effect>) -> String {
    effects.sort_by_key(|effect| (!effect.read_only, effect.seq));
    let mut listed = effects.split_off(effects.len().saturating_sub(MAX_LISTED));
    listed.sort_by_key(|effect| effect.seq);
    let mut counts = BTreeMap::new();
    for effect in &effects {
        *counts.entry((&effect.agent, &effect.name)).or_insert(0) += 1;
    }
    let counted = counts.iter().map(|((agent, name), count)| {
        let did = if name.is_empty() { "was sent a task" } else { "called " };
        format!("\n- {agent} {did}{name} {count} time(s), besides any listed here")
    });
    counted.chain(listed.iter().map(|effect| format!("\n- {effect}"))).collect()
}

impl State {
    /// The effect of this frame itself. A frame that is not work, or that never got its approval,
    /// has none.
    pub(super) fn effect(&self, id: u64, outcome: EffectOutcome) -> Option<Effect> {
        let frame = self.frame(id)?;
        let work = frame.as_work().filter(|_| !self.is_unapproved(id))?;
        // The remote task's own effect stands for the steps that send and follow it.
        if work.tool.is_none() && self.remote_task(frame.parent).is_some() {
            return None;
        }
        let read_only = work.safety.read_only;
        if read_only && (work.tool.is_none() || outcome == EffectOutcome::Unknown) {
            return None;
        }
        // The result of `once` work is private to the code, and may not be safe for a model to
        // read.
        let outcome = if work.tool.is_some() { outcome } else { outcome.without_text() };
        let name = work.tool.as_ref().unwrap_or(&frame.key);
        let effect = Effect::new(id, Arc::clone(&work.agent), name, &work.arguments);
        Some(Effect { read_only, outcome, ..effect })
    }

    fn remote_effect(&self, id: u64) -> Option<Effect> {
        let turn = self.turn(id)?;
        let outcome = turn.remote.as_ref()?.outcome()?;
        Some(Effect { outcome, ..Effect::new(id, Arc::clone(turn.path.last()?), "", "") })
    }

    /// All that was done below this frame, at any depth.
    pub(super) fn effects_below(&self, id: u64) -> Vec<Effect> {
        let mut effects = self.frame(id).map(|frame| frame.effects.clone()).unwrap_or_default();
        effects.extend(self.remote_effect(id));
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

    /// Appends to a failed call's result a list of what was done below the call.
    pub(crate) fn append_effects(&self, call: u64, result: &mut Message) {
        let effects = self.effects_below(call);
        if !effects.is_empty() {
            result.content = format!("{}\n{}", result.text(), report(effects)).into();
        }
    }
}

pub(super) fn report(effects: Vec<Effect>) -> String {
    format!("This had been done before it stopped:{}", describe(effects))
}
