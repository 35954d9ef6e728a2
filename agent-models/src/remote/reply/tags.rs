//! Separates reasoning that a model writes between tags in its text, when its server does not do so.

/// Each opening tag with its closing tag. They count only at the start of a reply, since an answer may quote them.
const TAGS: [(&str, &str); 9] = [
    ("<think>", END_OF_THINK),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    (REASONING, "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|start|>assistant<|channel|>final<|message|>"),
];
/// gpt-oss writes this on some servers. Prompts also ask for it, as a part of the answer.
pub(super) const REASONING: &str = "<reasoning>";
pub(super) const END_OF_THINK: &str = "</think>";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Reasoning,
    Answer,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Start,
    Inside {
        closing: &'static str,
    },
    Answer,
}

/// Separates reasoning from the answer, even when a tag is split across a stream's pieces.
#[derive(Default)]
pub(super) struct Splitter {
    state: State,
    /// Leading blanks, which belong to the answer unless reasoning follows or came before.
    blanks: String,
    /// What may turn out to be the start of a tag.
    held: String,
    has_reasoned: bool,
}

impl Splitter {
    /// Adds a piece of text. `is_asked_for` says whether the prompt asked for a tag, which makes it part of
    /// the answer.
    pub(super) fn push(
        &mut self,
        piece: &str,
        is_asked_for: impl Fn(&str) -> bool,
        mut emit: impl FnMut(Kind, &str),
    ) {
        if matches!(self.state, State::Answer) {
            return emit(Kind::Answer, piece);
        }
        let text = std::mem::take(&mut self.held) + piece;
        let mut rest = &*text;
        loop {
            if let State::Inside { closing } = self.state {
                let Some((thought, after)) = rest.split_once(closing) else {
                    let (thought, maybe_tag) = rest.split_at(start_of_partial(rest, closing));
                    emit(Kind::Reasoning, thought);
                    return maybe_tag.clone_into(&mut self.held);
                };
                emit(Kind::Reasoning, thought);
                (self.state, rest) = (State::Start, after);
            }
            let start = rest.trim_start();
            self.blanks.push_str(&rest[..rest.len() - start.len()]);
            let opened = TAGS.iter().find(|(opening, _)| start.starts_with(opening));
            if let Some((opening, closing)) = opened.filter(|(opening, _)| !is_asked_for(opening)) {
                (self.state, self.has_reasoned) = (State::Inside { closing }, true);
                rest = &start[opening.len()..];
                continue;
            }
            start.clone_into(&mut self.held);
            if opened.is_some() || !TAGS.iter().any(|(opening, _)| opening.starts_with(start)) {
                self.flush(emit);
            }
            return;
        }
    }

    /// Emits the text that was held back, now that no tag can follow.
    pub(super) fn flush(&mut self, mut emit: impl FnMut(Kind, &str)) {
        let (blanks, held) = (std::mem::take(&mut self.blanks), std::mem::take(&mut self.held));
        match std::mem::replace(&mut self.state, State::Answer) {
            State::Inside { .. } => emit(Kind::Reasoning, &held),
            _ if self.has_reasoned => emit(Kind::Answer, &held),
            _ => emit(Kind::Answer, &(blanks + &held)),
        }
    }
}

/// The start of the longest suffix of `text` that is a prefix of `tag`.
fn start_of_partial(text: &str, tag: &str) -> usize {
    let earliest = text.len().saturating_sub(tag.len());
    let is_start = |at: &usize| text.get(*at..).is_some_and(|end| tag.starts_with(end));
    (earliest..text.len()).find(is_start).unwrap_or(text.len())
}

/// The reasoning and the answer of a reply that has only `</think>`, because the chat template
/// put `<think>` in the prompt. A tag that is quoted or talked about does not count.
pub(super) fn split_unopened(text: &str) -> Option<(&str, &str)> {
    let (thought, answer) = text.split_once(END_OF_THINK)?;
    let ends_sentence = thought.ends_with(['.', '!', '?', '。']) && !text.starts_with(['{', '[']);
    let stands_apart = thought.ends_with('\n') || answer.starts_with('\n') || ends_sentence;
    let is_quoted = thought.contains("<think>") || thought.matches('`').count() % 2 == 1;
    (stands_apart && !is_quoted).then(|| (thought, answer.trim_start()))
}
