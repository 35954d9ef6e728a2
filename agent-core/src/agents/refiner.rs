//! The evaluator-optimizer loop.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::{new_profile, rekey};
use crate::output::find_json;
use crate::{
    AgentKind, AgentRef, BoxError, Faults, Message, Output, Profile, PublicError, Reply, Subagent,
    Turn,
};

const DEFAULT_ROUNDS: u32 = 3;
const JUDGE: &str = r#"Judge the draft. Reply with only this JSON: {"accepted": true or false, "feedback": "what to change"}"#;

/// An evaluator-optimizer loop. One agent writes a draft and another judges it, until a draft is
/// accepted or the rounds run out.
///
/// The evaluator is asked for `{"accepted": bool, "feedback": string}`, which also becomes the
/// variable under its key. When no draft is accepted the refiner fails, unless it is
/// [told to settle](RefinerBuilder::settle_for_last).
#[derive(Clone, Debug)]
pub struct Refiner(Arc<RefinerBuilder>);

#[derive(Deserialize)]
struct Evaluation {
    accepted: bool,
    #[serde(default)]
    feedback: Option<String>,
}

impl Evaluation {
    /// Reads the evaluator's reply, and returns it with the JSON that it was read from.
    fn read(reply: Output) -> Result<(Self, Value), serde_json::Error> {
        let json = reply.data.map_or_else(|| find_json(&reply.text), Ok)?;
        Ok((Self::deserialize(&json)?, json))
    }
}

impl Refiner {
    /// Returns a builder for a refiner with this key. `optimizer` writes the drafts, and
    /// `evaluator` judges them.
    pub fn builder(
        key: impl AsRef<str>,
        optimizer: impl Into<AgentRef>,
        evaluator: impl Into<AgentRef>,
    ) -> RefinerBuilder {
        let (optimizer, evaluator) = (optimizer.into(), evaluator.into());
        let mut profile = new_profile(key, AgentKind::Custom);
        profile.steps = vec![optimizer.clone(), evaluator.clone()];
        RefinerBuilder {
            profile,
            optimizer,
            evaluator,
            max_rounds: DEFAULT_ROUNDS,
            settle_for_last: false,
        }
    }

    /// Returns a builder for a copy of this refiner under a new key. The original is not changed.
    pub fn copy_as(&self, key: impl AsRef<str>) -> RefinerBuilder {
        let mut copy = RefinerBuilder::clone(&self.0);
        rekey(&mut copy.profile, key.as_ref());
        copy
    }
}

#[async_trait]
impl Subagent for Refiner {
    fn profile(&self) -> &Profile {
        &self.0.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        let (settings, context) = (&*self.0, turn.context());
        let task = Output::from(&turn.request().content);
        let with_task_media =
            |text: String| Message::user(Output::from(text).with_media(task.media.clone()));
        let mut request = Message::user(task.clone());
        let (mut draft, mut feedback) = (Output::default(), String::new());
        for _ in 0..settings.max_rounds {
            draft = context.delegate(settings.optimizer.clone(), request).await?;
            let shown =
                format!("<task>\n{}\n</task>\n<draft>\n{}\n</draft>", task.text, draft.text);
            let question = with_task_media(format!("{shown}\n{JUDGE}"));
            let reply = context.delegate(settings.evaluator.clone(), question).await?;
            let (evaluation, json) = Evaluation::read(reply).map_err(|error| {
                format!(
                    "the evaluator did not reply with `accepted` and `feedback` ({error}): \
                     give it an output schema"
                )
            })?;
            context.save_variable(settings.evaluator.key(), json);
            if evaluation.accepted {
                return Ok(draft.into());
            }
            feedback = evaluation.feedback.unwrap_or_default();
            request = with_task_media(format!(
                "{shown}\n<feedback>\n{feedback}\n</feedback>\nDo the task again, and act on the feedback."
            ));
        }
        if settings.settle_for_last {
            return Ok(draft.into());
        }
        let rounds = settings.max_rounds;
        let fault =
            format!("no draft was accepted in {rounds} rounds; the last feedback was: {feedback}");
        Err(PublicError::new(fault).into())
    }
}

/// Builds a [`Refiner`], and reports all that is wrong with it at once.
#[derive(Clone, Debug)]
#[must_use]
pub struct RefinerBuilder {
    profile: Profile,
    optimizer: AgentRef,
    evaluator: AgentRef,
    max_rounds: u32,
    settle_for_last: bool,
}

impl RefinerBuilder {
    profile_setters!();

    /// Sets the maximum number of drafts. The default is 3.
    pub fn max_rounds(mut self, rounds: u32) -> Self {
        self.max_rounds = rounds;
        self
    }

    /// Answers with the last draft when none is accepted, instead of failing.
    pub fn settle_for_last(mut self, settle: bool) -> Self {
        self.settle_for_last = settle;
        self
    }

    /// Builds the refiner.
    ///
    /// # Errors
    ///
    /// Returns a fault for each wrong field, such as an invalid key or zero rounds.
    pub fn build(self) -> Result<Refiner, Faults> {
        let mut faults = self.profile.faults();
        if self.max_rounds == 0 {
            faults.add("max_rounds", "must be at least 1");
        }
        faults.finish().map(|()| Refiner(Arc::new(self)))
    }
}
