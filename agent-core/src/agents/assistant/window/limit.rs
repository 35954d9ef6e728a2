//! The size of a model's context window, as its overflow errors have shown it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fit;
use crate::{History, ModelError, Note, ToolDefinition, View, stable_hash};

/// An eighth of a window is left for the reply, up to this many tokens.
const MAX_REPLY: usize = 16_384;

/// What a conversation remembers of one model.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Learnt {
    /// The most input tokens to send.
    tokens: usize,
    /// Whether the provider named a limit. If not, `tokens` is by our own count, which must then stay as it is.
    is_stated: bool,
    /// A request's [rough size](fit::size), and its tokens as the provider counted them.
    sample: Option<(usize, usize)>,
    /// The provider's tokens for each of ours.
    scale: f64,
}

impl Note for Learnt {
    const KEY: &'static str = "window.v1.limit";
}

impl Learnt {
    const NOTHING: Self = Self { tokens: usize::MAX, is_stated: false, sample: None, scale: 1.0 };
}

/// The limit on one step's request.
pub(super) struct Limit {
    name: String,
    learnt: Option<Learnt>,
    /// What was known before this step.
    earlier: Option<Learnt>,
    /// A limit on tokens a minute, as a rough size. It passes, so it is not remembered.
    per_minute: Option<usize>,
    /// How often the limit has been lowered by a guess in this step.
    guesses: usize,
}

impl Limit {
    pub(super) fn load(history: &History, model: &str) -> Self {
        let name = format!("{:016x}", stable_hash(model));
        let learnt = history.notes().read(&name);
        Self { name, learnt, earlier: learnt, per_minute: None, guesses: 0 }
    }

    /// The most input tokens that the model takes.
    pub(super) fn of_model(&self) -> Option<usize> {
        self.learnt.map(|learnt| learnt.tokens)
    }

    /// The same as a rough size.
    pub(super) fn rough(&self) -> Option<usize> {
        self.learnt.map(|learnt| (learnt.tokens as f64 / learnt.scale) as usize)
    }

    pub(super) fn per_minute(&self) -> Option<usize> {
        self.per_minute
    }

    /// Lowers the limit after an overflow. `size` is the view's rough size.
    pub(super) fn learn(
        &mut self,
        history: &History,
        error: &ModelError,
        view: &View<'_>,
        size: usize,
    ) {
        let (stated, sent) = (stated_limit(error), error.input_tokens().and_then(count));
        if error.is_per_minute() {
            let scale = sent.map_or(1.0, |sent| sent as f64 / size as f64);
            let stated = stated
                .map(|tokens| (tokens as f64 / scale) as usize)
                .filter(|stated| *stated < size);
            self.per_minute = Some(stated.unwrap_or_else(|| self.below(size)));
            return;
        }
        let Some(stated) = stated else { return self.lower(history, view, size) };
        let mut learnt = self.learnt.unwrap_or(Learnt::NOTHING);
        (learnt.tokens, learnt.is_stated) = (learnt.tokens.min(stated), true);
        if let Some(sent) = sent {
            (learnt.sample, learnt.scale) = (Some((size, sent)), sent as f64 / size as f64);
        }
        self.save(history, learnt);
        let counted = sent.or(view.tokens).unwrap_or((size as f64 * learnt.scale) as usize);
        if counted > learnt.tokens {
            return;
        }
        // By our count it was within the limit. Until a report has confirmed that count, it is the likelier to be wrong.
        if view.tokens.is_none() && learnt.sample.is_none() {
            learnt.scale = learnt.tokens as f64 / self.below(size).max(1) as f64;
            self.save(history, learnt);
        } else {
            self.lower(history, view, size);
        }
    }

    /// Guesses a limit below a view that is too large.
    pub(super) fn lower(&mut self, history: &History, view: &View<'_>, size: usize) {
        let learnt = self.learnt.unwrap_or(Learnt::NOTHING);
        let counted = view.tokens.unwrap_or((size as f64 * learnt.scale) as usize);
        let tokens = self.below(counted.min(learnt.tokens));
        self.save(history, Learnt { tokens, ..learnt });
    }

    /// After a step of which no request was taken, keeps only the limit that the provider named.
    /// The message was at fault, so the guesses that it led to say nothing of the window.
    pub(super) fn forget_guesses(&mut self, history: &History, error: &ModelError) {
        match (stated_limit(error).filter(|_| !error.is_per_minute()), self.earlier) {
            (Some(stated), earlier) => {
                let earlier = earlier.unwrap_or(Learnt::NOTHING);
                let tokens = earlier.tokens.min(stated);
                self.save(history, Learnt { tokens, is_stated: true, ..earlier });
            }
            (None, Some(earlier)) => self.save(history, earlier),
            (None, None) => history.notes().clear::<Learnt>(&self.name),
        }
    }

    /// A conversation that has grown past the limit is only just over it. After that it may be any size.
    fn below(&mut self, size: usize) -> usize {
        self.guesses += 1;
        if self.guesses == 1 { size / 4 * 3 } else { size / 2 }
    }

    /// Corrects our count by the input tokens that the provider reported for a view that we counted.
    pub(super) fn observe(
        &mut self,
        history: &History,
        view: &View<'_>,
        tools: &[Arc<ToolDefinition>],
        tokens: u64,
    ) {
        let learnt = self.learnt.filter(|learnt| learnt.is_stated && view.tokens.is_none());
        let Some((mut learnt, tokens)) = learnt.zip(count(tokens)) else { return };
        let size = fit::size(view, tools);
        let scale = tokens as f64 / size as f64;
        // A report that does not move with the request says nothing of its size.
        let has_moved = learnt.sample.is_some_and(|(size_before, before)| {
            tokens != before && tokens.cmp(&before) == size.cmp(&size_before)
        });
        // A request that was taken is within the limit, so a report above that is wrong.
        if (has_moved || scale > learnt.scale) && tokens <= learnt.tokens.saturating_mul(2) {
            learnt.scale = scale;
        }
        learnt.sample = Some((size, tokens));
        self.save(history, learnt);
    }

    fn save(&mut self, history: &History, learnt: Learnt) {
        history.notes().write(&self.name, &learnt);
        self.learnt = Some(learnt);
    }
}

/// The limit that an error names, less room for the reply.
fn stated_limit(error: &ModelError) -> Option<usize> {
    error.context_limit().and_then(count).map(|tokens| tokens - (tokens / 8).min(MAX_REPLY))
}

/// A provider's figure, unless it is none.
fn count(tokens: u64) -> Option<usize> {
    usize::try_from(tokens).ok().filter(|tokens| *tokens > 0)
}
