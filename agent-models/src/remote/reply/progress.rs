//! A reply as it arrives: its text so far, and the pieces that the caller is shown.

use agent_core::{Delta, MessageRef, ModelRequest, Price, Role, Usage};

use super::Reply;
use super::tags::{self, Kind, Splitter};

/// Collects a reply's text and usage, and streams them to the caller. Readers pass it all that they read,
/// whether or not the reply is streamed.
pub(in crate::remote) struct Progress<'a> {
    /// Whether a body with an unknown content type is read as a stream.
    pub(in crate::remote) expects_stream: bool,
    output: Output<'a>,
    splitter: Splitter,
    price: Option<Price>,
    /// The usage of the part of the reply that came before a pause.
    earlier: Usage,
    usage: Usage,
}

struct Output<'a> {
    request: ModelRequest<'a>,
    text: String,
    /// The reasoning that came between tags.
    tagged: String,
    has_reasoned: bool,
    has_shown_text: bool,
    has_shown_delta: bool,
}

impl<'a> Progress<'a> {
    pub(in crate::remote) fn new(
        request: &ModelRequest<'a>,
        price: Option<Price>,
        paused: Option<&Reply>,
    ) -> Self {
        let output = Output {
            request: *request,
            text: String::new(),
            tagged: String::new(),
            has_reasoned: false,
            has_shown_text: false,
            has_shown_delta: false,
        };
        let earlier = paused.map(|reply| reply.usage).unwrap_or_default();
        Self {
            expects_stream: false,
            output,
            splitter: Splitter::default(),
            price,
            earlier,
            usage: Usage::default(),
        }
    }

    /// Adds a piece of the server's text, which may start with reasoning between tags.
    pub(in crate::remote) fn text(&mut self, piece: &str) {
        let messages = self.output.request.messages;
        let is_asked_for = |tag: &str| tag == tags::REASONING && is_in_input(tag, messages);
        self.splitter.push(piece, is_asked_for, |kind, piece| self.output.add(kind, piece));
    }

    pub(in crate::remote) fn reasoning(&mut self, piece: &str) {
        self.output.reasoning(piece);
    }

    pub(in crate::remote) fn arguments(&mut self, index: usize, id: &str, name: &str, text: &str) {
        if !text.is_empty() {
            self.output.show(Delta::Arguments { index, id, name, text });
        }
    }

    /// Sets the usage to the server's latest running total.
    pub(in crate::remote) fn usage(&mut self, usage: Usage) {
        let is_new = std::mem::replace(&mut self.usage, usage) != usage;
        if let Some(on_delta) = self.output.request.on_delta.filter(|_| is_new) {
            let mut total = self.earlier;
            total += usage;
            total.cost = self.price.map(|price| price.cost(&total));
            on_delta(Delta::Usage(total));
        }
    }

    /// The length of the answer so far.
    #[cfg(feature = "anthropic")]
    pub(in crate::remote) fn text_bytes(&self) -> usize {
        self.output.text.len()
    }

    /// Whether the caller has seen some of the answer, which another attempt would repeat.
    pub(in crate::remote) fn has_shown_text(&self) -> bool {
        self.output.has_shown_text
    }

    /// Discards the reply so far, and tells the caller if it has seen any of it.
    pub(in crate::remote) fn restart(&mut self) {
        self.usage = Usage::default();
        self.restart_text();
    }

    /// Like `restart`, but keeps the usage.
    pub(in crate::remote) fn restart_text(&mut self) {
        let output = &mut self.output;
        if output.has_shown_delta || (output.has_shown_text && !output.text.is_empty()) {
            output.show(Delta::Restart);
        }
        output.text.clear();
        output.tagged.clear();
        (output.has_shown_delta, output.has_reasoned) = (false, false);
        self.splitter = Splitter::default();
    }

    /// A reply with the text and the usage, for the reader to add the rest to.
    pub(in crate::remote) fn reply(&mut self) -> Reply {
        let output = &mut self.output;
        self.splitter.flush(|kind, piece| output.add(kind, piece));
        let mut text = std::mem::take(&mut output.text);
        if let Some((thought, answer)) = output.split_unopened(&text) {
            // Only now is it known that what was shown as text was reasoning.
            if output.has_shown_text {
                output.show(Delta::Restart);
            }
            output.add(Kind::Reasoning, thought);
            if output.request.on_delta.is_some() {
                output.show_text(answer);
            }
            text = answer.to_owned();
        }
        let tagged = std::mem::take(&mut output.tagged);
        Reply { text, tagged, usage: self.usage, ..Reply::default() }
    }

    /// Adds a whole reply's text at once, so that no reasoning in it is ever shown as text.
    #[cfg(feature = "openai")]
    pub(in crate::remote) fn whole_text(&mut self, text: &str) {
        match self.output.split_unopened(text) {
            Some((thought, answer)) => {
                self.output.add(Kind::Reasoning, thought);
                self.text(answer);
            }
            None => self.text(text),
        }
    }
}

/// Whether the model has read this tag, so that it may be repeating it on purpose.
fn is_in_input(tag: &str, messages: &[MessageRef<'_>]) -> bool {
    let mut input = messages.iter().filter(|message| message.role != Role::Assistant);
    input.any(|message| message.content.texts().any(|text| text.contains(tag)))
}

impl Output<'_> {
    fn split_unopened<'t>(&self, text: &'t str) -> Option<(&'t str, &'t str)> {
        let parts = tags::split_unopened(text).filter(|_| !self.has_reasoned);
        parts.filter(|_| !is_in_input(tags::END_OF_THINK, self.request.messages))
    }

    fn add(&mut self, kind: Kind, piece: &str) {
        match kind {
            Kind::Reasoning => {
                self.tagged.push_str(piece);
                self.reasoning(piece);
                self.has_reasoned = true;
            }
            Kind::Answer => {
                self.text.push_str(piece);
                self.show_text(piece);
            }
        }
    }

    fn reasoning(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.has_reasoned = true;
            self.show(Delta::Reasoning(piece));
        }
    }

    fn show_text(&mut self, piece: &str) {
        if let Some(on_text) = self.request.on_text.filter(|_| !piece.is_empty()) {
            self.has_shown_text = true;
            on_text(piece);
        }
    }

    fn show(&mut self, delta: Delta<'_>) {
        if let Some(on_delta) = self.request.on_delta {
            self.has_shown_delta = true;
            on_delta(delta);
        }
    }
}
