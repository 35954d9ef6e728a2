//! Masks an agent's streamed text, reasoning and arguments, and emits them as events.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::hold_back::{HoldBack, JsonHoldBack};
use super::partial_json::PartialJson;
use crate::sync::lock;
use crate::{AgentContext, Delta, EventKind, Usage};

/// The state of the reply that one agent is streaming.
#[derive(Default)]
pub(super) struct StreamState {
    text: Channel,
    reasoning: Channel,
    /// Each call's id, tool name and held-back arguments, by the call's index in the reply.
    arguments: BTreeMap<usize, (String, String, Channel)>,
    /// What listeners have seen of a reply that is not in the history yet.
    shown: String,
    has_streamed: bool,
    json: Option<PartialJson>,
    /// Usage events, which are emitted after the text that they paid for.
    usage: Vec<(Arc<str>, Usage)>,
}

/// One run of deltas, and what is held back of it.
#[derive(Default)]
struct Channel {
    /// Whether it should be JSON, and nothing but white space has come yet.
    expects_json: bool,
    json: Option<JsonHoldBack>,
    text: HoldBack,
}

impl Channel {
    fn of_json() -> Self {
        Self { expects_json: true, ..Self::default() }
    }

    /// Adds the next delta, or `None` at the end of the stream, and returns the text that is safe
    /// to emit.
    fn push(&mut self, delta: Option<&str>, context: &AgentContext) -> String {
        let (piece, is_last, mask) = (delta.unwrap_or_default(), delta.is_none(), context.mask());
        if self.expects_json && !piece.trim_start().is_empty() {
            self.expects_json = false;
            let is_json = piece.trim_start().starts_with(['{', '[']);
            self.json = (is_json && !mask.filters.is_empty()).then(JsonHoldBack::default);
        }
        let tokens = self.json.as_mut().map(|json| json.push(piece, is_last, mask));
        self.text.push(tokens.as_deref().unwrap_or(piece), is_last, mask)
    }
}

/// Streaming.
impl AgentContext {
    /// Streams the next piece of the agent's answer.
    pub fn emit_text(&self, text: &str) {
        if self.streams_deltas() && !text.is_empty() {
            self.end_reasoning();
            let safe = self.with_stream(|stream| {
                if !std::mem::replace(&mut stream.has_streamed, true) {
                    stream.text.expects_json = stream.json.is_some();
                }
                stream.text.push(Some(text), self)
            });
            self.emit_masked_text(safe);
        }
    }

    /// Declares that the agent's answer is JSON, so that streaming it also emits
    /// [`PartialOutput`](EventKind::PartialOutput) events.
    pub fn stream_as_json(&self) {
        if self.is_streaming() {
            self.with_stream(|stream| stream.json = Some(PartialJson::default()));
        }
    }

    /// Whether text is emitted as it is written. If not, it is emitted whole once the middleware
    /// has checked it.
    pub(super) fn streams_deltas(&self) -> bool {
        self.is_streaming() && !self.withholds_text()
    }

    fn with_stream<T>(&self, change: impl FnOnce(&mut StreamState) -> T) -> T {
        change(lock(&self.node.stream).get_or_insert_default())
    }

    /// Emits text that has already been masked.
    pub(super) fn emit_masked_text(&self, text: String) {
        if text.is_empty() || !self.is_streaming() {
            return;
        }
        let data = self.with_stream(|stream| {
            stream.has_streamed = true;
            stream.shown.push_str(&text);
            stream.json.as_mut()?.update(&stream.shown)
        });
        self.emit(|| EventKind::Text { text });
        if let Some(data) = data {
            self.emit(|| EventKind::PartialOutput { data });
        }
    }

    pub(super) fn emit_delta(&self, delta: Delta<'_>) {
        match delta {
            Delta::Reasoning(text) => {
                let text = self.with_stream(|stream| stream.reasoning.push(Some(text), self));
                self.emit_reasoning(text);
            }
            Delta::Arguments { index, id, name, text } => {
                self.end_reasoning();
                let text = self.with_stream(|stream| {
                    let call = || (id.to_owned(), name.to_owned(), Channel::of_json());
                    stream.arguments.entry(index).or_insert_with(call).2.push(Some(text), self)
                });
                self.emit_arguments(id, name, text);
            }
            Delta::Restart => {
                self.end_deltas(false);
                self.emit_retry("the model started its reply again");
            }
            Delta::Usage(_) => {}
        }
    }

    /// Emits any held-back reasoning, so that it comes before the text or call that follows it.
    fn end_reasoning(&self) {
        if !self.mask().is_empty() {
            let mut held = self.with_stream(|stream| std::mem::take(&mut stream.reasoning));
            self.emit_reasoning(held.push(None, self));
        }
    }

    fn emit_reasoning(&self, text: String) {
        if !text.is_empty() {
            self.emit(|| EventKind::Reasoning { text });
        }
    }

    fn emit_arguments(&self, id: &str, name: &str, text: String) {
        if !text.is_empty() {
            self.emit(|| EventKind::ToolArguments { id: id.into(), name: name.into(), text });
        }
    }

    /// Ends the stream of deltas. If the reply is complete, the held-back text is emitted.
    /// Otherwise it is dropped, since it may be the first half of a secret.
    pub(super) fn end_deltas(&self, is_whole: bool) {
        let take = |stream: &mut StreamState| {
            let StreamState { text, reasoning, arguments, .. } = stream;
            (std::mem::take(text), std::mem::take(reasoning), std::mem::take(arguments))
        };
        let held = lock(&self.node.stream).as_deref_mut().map(take);
        if let Some((mut text, mut reasoning, arguments)) = held.filter(|_| is_whole) {
            self.emit_reasoning(reasoning.push(None, self));
            self.emit_masked_text(text.push(None, self));
            for (id, name, mut held) in arguments.into_values() {
                self.emit_arguments(&id, &name, held.push(None, self));
            }
        }
    }

    pub(super) fn has_streamed(&self) -> bool {
        lock(&self.node.stream).as_ref().is_some_and(|stream| stream.has_streamed)
    }

    /// Takes the text that was emitted since the last call. Any further text begins a new reply.
    pub(super) fn take_streamed_text(&self) -> String {
        let Some(stream) = &mut *lock(&self.node.stream) else { return String::new() };
        stream.has_streamed = false;
        if let Some(json) = &mut stream.json {
            *json = PartialJson::default();
        }
        std::mem::take(&mut stream.shown)
    }

    pub(super) fn queue_usage(&self, model: &Arc<str>, usage: Usage) {
        if self.is_streaming() {
            self.with_stream(|stream| stream.usage.push((Arc::clone(model), usage)));
        }
    }

    pub(super) fn emit_usage(&self) {
        if self.is_streaming() {
            for (model, usage) in self.with_stream(|stream| std::mem::take(&mut stream.usage)) {
                self.emit_for_model(Some(model), || EventKind::Usage(usage));
            }
        }
    }
}
