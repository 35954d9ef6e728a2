//! What lets ordinary async code pause and resume in another process.
//!
//! A tool call or an agent's turn has a log of its effects: questions, approvals, child agents and
//! work done once. To pause, it returns early and the log is saved. To resume, it is called again
//! from the top, and each effect that had finished gives its saved result instead of happening again.

use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pause::{Paused, Verdict, read_note, write_note};
use super::turn::{Start, announce, take_turn};
use crate::{AgentRef, BoxError, Context, History, Message, Need, Output, Pending, Status, lock};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Effect {
    /// Began, and was dropped before it ended.
    Started,
    Finished(Value),
    Failed(String),
    Waiting(Pending),
    Settled(Need, Verdict),
    ChildPaused(History),
}

impl Effect {
    pub(super) fn pending(effects: &[Self]) -> Vec<Pending> {
        let of_one = |effect: &Self| match effect {
            Self::Waiting(pending) => vec![pending.clone()],
            Self::ChildPaused(history) => history.pending(),
            _ => Vec::new(),
        };
        effects.iter().flat_map(of_one).collect()
    }

    /// The result that this effect had the first time.
    fn replay<T: DeserializeOwned>(self) -> Result<T, BoxError> {
        match self {
            Self::Finished(result) => Ok(serde_json::from_value(result)?),
            Self::Failed(error) => Err(error.into()),
            Self::Started => {
                Err("this was interrupted by a pause, and may or may not have taken effect".into())
            }
            _ => Err("the code took another path after the pause than before it".into()),
        }
    }
}

/// The effects of one tool call or one agent's turn, in the order that they were asked for.
#[derive(Debug, Default)]
pub(super) struct EffectLog(Mutex<Cursor>);

#[derive(Debug, Default)]
struct Cursor {
    effects: Vec<Effect>,
    next: usize,
}

impl EffectLog {
    pub(super) fn new(effects: Vec<Effect>) -> Self {
        Self(Mutex::new(Cursor { effects, next: 0 }))
    }

    /// The next effect's place, and what happened there before the pause.
    fn advance(&self) -> (usize, Option<Effect>) {
        let mut log = lock(&self.0);
        let place = log.next;
        log.next += 1;
        let earlier = log.effects.get(place).cloned();
        if earlier.is_none() {
            log.effects.push(Effect::Started);
        }
        (place, earlier)
    }

    fn set(&self, place: usize, effect: Effect) {
        if let Some(slot) = lock(&self.0).effects.get_mut(place) {
            *slot = effect;
        }
    }

    pub(super) fn take(&self) -> Vec<Effect> {
        std::mem::take(&mut *lock(&self.0)).effects
    }
}

/// Effects that survive a pause.
///
/// Pass their errors on with `?`: one of them is how the run pauses. On resuming, the tool or agent
/// is called again from the top, so it must ask for the same effects in the same order, and do
/// anything that must not happen twice inside [`Context::once`] or after its last pause.
impl Context {
    /// Asks the top caller a question, and gives the answer.
    pub fn ask(&self, question: impl Into<String>) -> Result<String, BoxError> {
        match self.wait_for(Need::Question {
            text: self.redactor().redact(&question.into()).into_owned(),
        })? {
            Verdict::Answered(answer) => Ok(answer),
            Verdict::Denied(reason) => Err(refusal("the user declined to answer", &reason)),
            Verdict::Approved => Err("a question cannot be approved".into()),
        }
    }

    /// Succeeds once the top caller has approved this call with these very arguments.
    pub fn approval(&self, tool: &str, arguments: &Value) -> Result<(), BoxError> {
        let mut arguments = arguments.clone();
        self.redactor().redact_value(&mut arguments);
        match self.wait_for(Need::Approval {
            tool: tool.to_owned(),
            arguments,
        })? {
            Verdict::Approved => Ok(()),
            Verdict::Denied(reason) | Verdict::Answered(reason) => {
                Err(refusal("the user denied this call", &reason))
            }
        }
    }

    fn wait_for(&self, need: Need) -> Result<Verdict, BoxError> {
        let (place, earlier) = self.effects.advance();
        // A question may be worded anew, but an approval covers only what was shown.
        let covers = |asked: &Need| {
            *asked == need
                || matches!(
                    (asked, &need),
                    (Need::Question { .. }, Need::Question { .. })
                )
        };
        match earlier {
            Some(Effect::Settled(asked, verdict)) if covers(&asked) => Ok(verdict),
            Some(Effect::Waiting(pending)) if covers(&pending.need) => {
                let verdict = self.tree.verdict(&pending.id).ok_or(Paused)?;
                self.effects
                    .set(place, Effect::Settled(need, verdict.clone()));
                Ok(verdict)
            }
            _ => {
                let pending = Pending {
                    id: super::unique_id(),
                    agent: self.agent().to_owned(),
                    need,
                };
                self.effects.set(place, Effect::Waiting(pending));
                Err(Paused.into())
            }
        }
    }

    /// Awaits `work` the first time, and gives its saved result after a pause. `work` itself must not pause.
    pub async fn once<T>(
        &self,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError>
    where
        T: Serialize + DeserializeOwned,
    {
        match self.effects.advance() {
            (_, Some(earlier)) => earlier.replay(),
            (place, None) => self.finish_effect(place, work.await),
        }
    }

    fn finish_effect<T: Serialize>(
        &self,
        place: usize,
        result: Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let effect = match &result {
            Ok(value) => {
                let mut saved = serde_json::to_value(value)?;
                self.redactor().redact_value(&mut saved);
                Effect::Finished(saved)
            }
            Err(error) => Effect::Failed(self.redactor().redact(&error.to_string()).into_owned()),
        };
        self.effects.set(place, effect);
        result
    }

    /// Gives a task to another agent, in a conversation of its own, one level down the run tree.
    ///
    /// Its answer also becomes the variable named by its key. To run several at once, join them
    /// all before using `?`, so that one's pause does not interrupt the others.
    pub fn delegate<A: Into<AgentRef>, M: Into<Message>>(
        &self,
        agent: A,
        task: M,
    ) -> impl Future<Output = Result<Output, BoxError>> + Send + use<'_, A, M> {
        // The place is taken now, so that it does not depend on the order of polling.
        let (place, earlier) = self.effects.advance();
        self.run_child(agent.into(), task.into(), place, earlier)
    }

    async fn run_child(
        &self,
        agent: AgentRef,
        task: Message,
        place: usize,
        earlier: Option<Effect>,
    ) -> Result<Output, BoxError> {
        let (mut history, start) = match earlier {
            None => (History::from(vec![task]), Start::Request),
            Some(Effect::ChildPaused(history)) if self.tree.decides_any(&history.pending()) => {
                (history, Start::Resume)
            }
            Some(Effect::ChildPaused(_)) => return Err(Paused.into()),
            Some(earlier) => return earlier.replay(),
        };
        self.effects.set(place, Effect::Started);
        let turn = async {
            let mut child = self.below(self.resolve(&agent)?, &history)?;
            let result = take_turn(&mut child, &mut history, start, None).await;
            announce(&child, &result);
            result
        };
        let result = match Box::pin(turn).await {
            Ok(Status::Paused(_)) => {
                self.effects.set(place, Effect::ChildPaused(history));
                return Err(Paused.into());
            }
            Ok(Status::Completed(output)) => {
                self.save_variable(agent.key(), output.to_value());
                Ok(output)
            }
            Err(error) => Err(error.into()),
        };
        self.finish_effect(place, result)
    }

    /// Like [`Context::delegate`], but when the child's only need is an answer, the question is given
    /// back instead of pausing the run. The next task for that child is then its answer.
    pub(crate) async fn delegate_or_hear(
        &self,
        agent: AgentRef,
        task: String,
    ) -> Result<Result<Output, String>, BoxError> {
        let note = format!("run.question.{}.{}", self.agent(), agent.key());
        let notes = self.scopes().next().unwrap_or(self.notes());
        let (place, mut earlier) = self.effects.advance();
        if earlier.is_none()
            && let Some(saved) = notes.remove(&note)
        {
            let history: History = read_note(saved)?;
            self.tree.decide(
                history
                    .pending()
                    .iter()
                    .map(|question| question.answer(&task)),
            );
            earlier = Some(Effect::ChildPaused(history));
        }
        let error = match self.run_child(agent, task.into(), place, earlier).await {
            Ok(output) => return Ok(Ok(output)),
            Err(error) => error,
        };
        let effect = lock(&self.effects.0).effects.get(place).cloned();
        // One note holds one question, so a second from the same child at once goes to the top caller.
        if let Some(Effect::ChildPaused(history)) = effect
            && let [
                Pending {
                    need: Need::Question { text },
                    ..
                },
            ] = history.pending().as_slice()
            && notes.get(&note).is_none()
        {
            write_note(notes, &note, &history)?;
            return Ok(Err(text.clone()));
        }
        Err(error)
    }
}

fn refusal(what: &str, reason: &str) -> BoxError {
    if reason.is_empty() {
        what.into()
    } else {
        format!("{what}: {reason}").into()
    }
}
