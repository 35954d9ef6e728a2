//! An agent's streamed text, on its way through the masks to the run's events.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::partial_json::PartialJson;
use crate::{AgentContext, Delta, EventKind, Usage, lock};

/// A held piece of text is looked at again after each addition until it is this long.
const SHORT: usize = 256;

/// What one agent is in the middle of saying.
#[derive(Default)]
pub(super) struct Speech {
    text: Held,
    reasoning: Held,
    /// By the call's index in its reply, with its id and its tool's name.
    arguments: BTreeMap<usize, (String, String, Held)>,
    /// What listeners have seen of a reply that is not in the history yet.
    shown: String,
    has_spoken: bool,
    json: Option<PartialJson>,
    /// Announced after the text that it paid for.
    usage: Vec<(Arc<str>, Usage)>,
}

/// For secrets and then for each filter, the end of a text that what follows may still change.
#[derive(Default)]
struct Held(Vec<Stage>);

#[derive(Default)]
struct Stage {
    text: String,
    /// Its length when it was last looked at.
    seen: usize,
}

impl Held {
    /// Adds the next piece, or `None` at the end, and gives the text that can be shown.
    fn pass(&mut self, piece: Option<&str>, context: &AgentContext) -> String {
        let (is_last, mut text) = (piece.is_none(), piece.unwrap_or_default().to_owned());
        if context.mask().is_empty() {
            return text;
        }
        let filters = &context.node.chain.filters;
        self.0.resize_with(filters.len() + 1, Stage::default);
        let filters = [None].into_iter().chain(filters.iter().rev().map(Some));
        for (stage, filter) in self.0.iter_mut().zip(filters) {
            stage.text.push_str(&text);
            // Looking at a long stretch again after every piece would take quadratic time.
            if !is_last && stage.seen > SHORT && stage.text.len() < stage.seen + stage.seen / 8 {
                return String::new();
            }
            text = match filter {
                None if is_last => {
                    context.redactor().redact(&std::mem::take(&mut stage.text)).into()
                }
                None => context.redactor().redact_prefix(&mut stage.text),
                Some(filter) => {
                    let end = if is_last { usize::MAX } else { filter.settled(&stage.text) };
                    let rest = stage.text.split_off(stage.text.floor_char_boundary(end));
                    let mut settled = std::mem::replace(&mut stage.text, rest);
                    filter.apply(&mut settled);
                    settled
                }
            };
            stage.seen = stage.text.len();
        }
        text
    }
}

/// Streaming.
impl AgentContext {
    /// Streams the next piece of the agent's answer.
    pub fn emit_text(&self, text: &str) {
        if self.shows_pieces() && !text.is_empty() {
            self.end_reasoning();
            let safe = self.speech(|speech| {
                speech.has_spoken = true;
                speech.text.pass(Some(text), self)
            });
            self.show(safe);
        }
    }

    /// Says that the agent's answer is JSON, so that its text also gives `PartialOutput` events.
    pub fn stream_as_json(&self) {
        if self.is_streaming() {
            self.speech(|speech| speech.json = Some(PartialJson::default()));
        }
    }

    /// Whether text goes out as it is written, and not only once it has been checked.
    pub(super) fn shows_pieces(&self) -> bool {
        self.is_streaming() && !self.node.chain.withholds_text
    }

    fn speech<T>(&self, change: impl FnOnce(&mut Speech) -> T) -> T {
        change(lock(&self.node.speech).get_or_insert_default())
    }

    /// Streams text that has been masked.
    pub(super) fn show(&self, text: String) {
        if text.is_empty() || !self.is_streaming() {
            return;
        }
        let data = self.speech(|speech| {
            speech.has_spoken = true;
            speech.shown.push_str(&text);
            speech.json.as_mut()?.update(&speech.shown)
        });
        self.emit(|| EventKind::Text { text });
        if let Some(data) = data {
            self.emit(|| EventKind::PartialOutput { data });
        }
    }

    pub(super) fn emit_delta(&self, delta: Delta<'_>) {
        match delta {
            Delta::Reasoning(text) => {
                let text = self.speech(|speech| speech.reasoning.pass(Some(text), self));
                self.show_reasoning(text);
            }
            Delta::Arguments { index, id, name, text } => {
                self.end_reasoning();
                let text = self.speech(|speech| {
                    let call = || (id.to_owned(), name.to_owned(), Held::default());
                    speech.arguments.entry(index).or_insert_with(call).2.pass(Some(text), self)
                });
                self.show_arguments(id, name, text);
            }
            Delta::Restart => {
                self.end_pieces(false);
                self.emit_retry("the model started its reply again");
            }
            Delta::Usage(_) => {}
        }
    }

    /// Shows the reasoning that was held back, before what follows it.
    fn end_reasoning(&self) {
        if !self.mask().is_empty() {
            let mut held = self.speech(|speech| std::mem::take(&mut speech.reasoning));
            self.show_reasoning(held.pass(None, self));
        }
    }

    fn show_reasoning(&self, text: String) {
        if !text.is_empty() {
            self.emit(|| EventKind::Reasoning { text });
        }
    }

    fn show_arguments(&self, id: &str, name: &str, text: String) {
        if !text.is_empty() {
            self.emit(|| EventKind::ToolArguments { id: id.into(), name: name.into(), text });
        }
    }

    /// Ends the pieces. What was held back is shown if the text is whole, and otherwise dropped,
    /// since it may be the first half of something that must not be shown.
    pub(super) fn end_pieces(&self, is_whole: bool) {
        let take = |speech: &mut Speech| {
            let Speech { text, reasoning, arguments, .. } = speech;
            (std::mem::take(text), std::mem::take(reasoning), std::mem::take(arguments))
        };
        let held = lock(&self.node.speech).as_deref_mut().map(take);
        if let Some((mut text, mut reasoning, arguments)) = held.filter(|_| is_whole) {
            self.show_reasoning(reasoning.pass(None, self));
            self.show(text.pass(None, self));
            for (id, name, mut held) in arguments.into_values() {
                self.show_arguments(&id, &name, held.pass(None, self));
            }
        }
    }

    pub(super) fn has_spoken(&self) -> bool {
        lock(&self.node.speech).as_ref().is_some_and(|speech| speech.has_spoken)
    }

    /// What listeners have seen since this was last called. The agent's next words begin a new reply.
    pub(super) fn take_shown_text(&self) -> String {
        let Some(speech) = &mut *lock(&self.node.speech) else { return String::new() };
        speech.has_spoken = false;
        speech.json.iter_mut().for_each(|json| *json = PartialJson::default());
        std::mem::take(&mut speech.shown)
    }

    pub(super) fn queue_usage(&self, model: &Arc<str>, usage: Usage) {
        if self.is_streaming() {
            self.speech(|speech| speech.usage.push((Arc::clone(model), usage)));
        }
    }

    pub(super) fn emit_usage(&self) {
        if self.is_streaming() {
            for (model, usage) in self.speech(|speech| std::mem::take(&mut speech.usage)) {
                self.emit_for_model(Some(model), || EventKind::Usage(usage));
            }
        }
    }
}
