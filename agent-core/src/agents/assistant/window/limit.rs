//! The size of a model's context window, as its server has stated it or overflows have shown it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fit;
use crate::hash::stable_hash;
use crate::{History, ModelError, Note, ToolDefinition, View};

/// An eighth of a window is left for the reply, up to this many tokens.
const MAX_REPLY: usize = 16_384;

/// What a conversation has learned about one model's limit.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct LearnedLimit {
    /// The most input tokens to send.
    tokens: usize,
    /// Whether the provider stated the limit. If not, `tokens` is in our own rough count, and
    /// `scale` must not change.
    is_stated: bool,
    /// A request's [rough size](fit::size), and its tokens as the provider counted them.
    sample: Option<(usize, usize)>,
    /// The provider's tokens for each of ours.
    scale: f64,
}

impl Note for LearnedLimit {
    const KEY: &'static str = "window.v1.limit";
}

impl LearnedLimit {
    const NOTHING: Self = Self { tokens: usize::MAX, is_stated: false, sample: None, scale: 1.0 };
}

/// The limit on one step's request.
pub(super) struct Limit {
    name: String,
    learned: Option<LearnedLimit>,
    /// What was known before this step.
    earlier: Option<LearnedLimit>,
    /// A limit on tokens per minute, as a rough size. It is temporary, so it is not saved.
    per_minute: Option<usize>,
    /// How often the limit has been lowered by a guess in this step.
    guesses: usize,
}

impl Limit {
    pub(super) fn load(history: &History, model: &str) -> Self {
        let name = format!("{:016x}", stable_hash(model));
        let learned = history.notes().read(&name);
        Self { name, learned, earlier: learned, per_minute: None, guesses: 0 }
    }

    /// The most input tokens that the model takes.
    pub(super) fn of_model(&self) -> Option<usize> {
        self.learned.map(|learned| learned.tokens)
    }

    /// The model's limit as a rough size.
    pub(super) fn rough(&self) -> Option<usize> {
        self.learned.map(|learned| (learned.tokens as f64 / learned.scale) as usize)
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
        let mut learned = self.learned.unwrap_or(LearnedLimit::NOTHING);
        (learned.tokens, learned.is_stated) = (learned.tokens.min(stated), true);
        if let Some(sent) = sent {
            (learned.sample, learned.scale) = (Some((size, sent)), sent as f64 / size as f64);
        }
        self.save(history, learned);
        let counted = sent.or(view.tokens).unwrap_or((size as f64 * learned.scale) as usize);
        if counted > learned.tokens {
            return;
        }
        // By our count the request was within the limit. Unless a provider's report has confirmed
        // our count, assume that the count is wrong and the limit is right.
        if view.tokens.is_none() && learned.sample.is_none() {
            learned.scale = learned.tokens as f64 / self.below(size).max(1) as f64;
            self.save(history, learned);
        } else {
            self.lower(history, view, size);
        }
    }

    /// Takes the size of the window from a reply.
    pub(super) fn set_window(&mut self, history: &History, window: u64) {
        let learned = self.learned.unwrap_or(LearnedLimit::NOTHING);
        if let Some(tokens) = input_limit(window).filter(|tokens| *tokens != learned.tokens) {
            self.save(history, LearnedLimit { tokens, is_stated: true, ..learned });
        }
    }

    /// Guesses a limit below a view that is too large.
    pub(super) fn lower(&mut self, history: &History, view: &View<'_>, size: usize) {
        let learned = self.learned.unwrap_or(LearnedLimit::NOTHING);
        let counted = view.tokens.unwrap_or((size as f64 * learned.scale) as usize);
        let tokens = self.below(counted.min(learned.tokens));
        self.save(history, LearnedLimit { tokens, ..learned });
    }

    /// Keeps only the limit that the provider stated. Call it when every request of a step
    /// overflowed: the message was too long, so the guesses say nothing about the window.
    pub(super) fn forget_guesses(&mut self, history: &History, error: &ModelError) {
        match (stated_limit(error).filter(|_| !error.is_per_minute()), self.earlier) {
            (Some(stated), earlier) => {
                let earlier = earlier.unwrap_or(LearnedLimit::NOTHING);
                let tokens = earlier.tokens.min(stated);
                self.save(history, LearnedLimit { tokens, is_stated: true, ..earlier });
            }
            (None, Some(earlier)) => self.save(history, earlier),
            (None, None) => history.notes().clear::<LearnedLimit>(&self.name),
        }
    }

    /// Guesses a size that fits. The first guess is gentle, since a conversation that grew past the
    /// limit is only just over it. Later guesses halve the size.
    fn below(&mut self, size: usize) -> usize {
        self.guesses += 1;
        if self.guesses == 1 { size / 4 * 3 } else { size / 2 }
    }

    /// Corrects our count by the input tokens that the provider reported for a view that we
    /// counted.
    pub(super) fn observe(
        &mut self,
        history: &History,
        view: &View<'_>,
        tools: &[Arc<ToolDefinition>],
        tokens: u64,
    ) {
        let learned = self.learned.filter(|learned| learned.is_stated && view.tokens.is_none());
        let Some((mut learned, tokens)) = learned.zip(count(tokens)) else { return };
        let size = fit::size(view, tools);
        let scale = tokens as f64 / size as f64;
        // A reported count that does not change with the request says nothing about the request's
        // size.
        let has_moved = learned.sample.is_some_and(|(size_before, before)| {
            tokens != before && tokens.cmp(&before) == size.cmp(&size_before)
        });
        // An accepted request was within the limit, so a report far above the limit is wrong.
        if (has_moved || scale > learned.scale) && tokens <= learned.tokens.saturating_mul(2) {
            learned.scale = scale;
        }
        learned.sample = Some((size, tokens));
        self.save(history, learned);
    }

    fn save(&mut self, history: &History, learned: LearnedLimit) {
        history.notes().write(&self.name, &learned);
        self.learned = Some(learned);
    }
}

fn stated_limit(error: &ModelError) -> Option<usize> {
    error.context_limit().and_then(input_limit)
}

/// A window's size, less room for the reply.
fn input_limit(window: u64) -> Option<usize> {
    count(window).map(|tokens| tokens - (tokens / 8).min(MAX_REPLY))
}

/// A provider's count, unless it is zero.
fn count(tokens: u64) -> Option<usize> {
    usize::try_from(tokens).ok().filter(|tokens| *tokens > 0)
}
