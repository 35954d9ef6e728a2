//! Giving a task to a child agent.

use super::effects::State;
use super::pause::{read_note, write_note};
use super::turn::{Start, announce, take_turn};
use crate::{AgentRef, BoxError, Context, Error, History, Message, Need, Output, Pending, Status};

/// What a model asks of a delegate.
pub(crate) enum Errand {
    Task(String),
    Answer { question_id: String, text: String },
}

/// What comes back from a delegate whose questions go to its parent's model.
pub(crate) enum Heard {
    Done(Output),
    Question { id: String, text: String },
}

/// Child agents.
impl Context {
    /// Gives a task to another agent, in a conversation of its own, one level down the run tree.
    ///
    /// Its answer also becomes the variable named by its key. After a pause, the same agent and task
    /// give the saved answer, so keep what changes, such as the time, out of the task. To run several
    /// at once, join them all before using `?`, so that one's pause does not interrupt the others.
    pub fn delegate<A: Into<AgentRef>, M: Into<Message>>(
        &self,
        agent: A,
        task: M,
    ) -> impl Future<Output = Result<Output, BoxError>> + Send + use<'_, A, M> {
        let (agent, task): (AgentRef, Message) = (agent.into(), task.into());
        // Read now, so that tasks which were joined together all start although one pauses at once.
        let after_pause = self.is_pausing();
        async move {
            let to_agent = format!("delegate {} ", agent.key());
            let key = format!("{to_agent}{}", self.redactor().redact(&task.text()));
            let earlier = self.effects.claim(&key);
            if earlier.is_none() && (after_pause || self.effects.has_unclaimed(&to_agent)) {
                // Lets joined work claim its own tasks, and lets the budget stop a loop that ignores the pause.
                tokio::task::yield_now().await;
                if after_pause {
                    return Err(self.effects.pause());
                }
                if self.effects.has_unclaimed(&to_agent) {
                    return Err(format!(
                        "the task for `{}` is not the one that it was given before the pause",
                        agent.key()
                    )
                    .into());
                }
            }
            self.run_or_replay(key, earlier, agent, task).await
        }
    }

    /// Like [`Context::delegate`], for a caller that knows its tasks apart by a key.
    pub(crate) async fn delegate_as(
        &self,
        key: String,
        agent: AgentRef,
        task: Message,
    ) -> Result<Output, BoxError> {
        let earlier = self.effects.claim(&key);
        self.run_or_replay(key, earlier, agent, task).await
    }

    async fn run_or_replay(
        &self,
        key: String,
        earlier: Option<(usize, State)>,
        agent: AgentRef,
        task: Message,
    ) -> Result<Output, BoxError> {
        let (place, mut history, start) = match earlier {
            None => (self.start_effect(key), self.conversation_for(task), Start::Request),
            Some((place, State::ChildPaused(history))) => (place, history, Start::Resume),
            Some((_, finished)) => return finished.replay(),
        };
        let ended = self.run_child(place, &agent, &mut history, start).await;
        self.settle_child(place, history, ended)
    }

    /// Like [`Context::delegate_as`], but a child that needs only answers gives its first question back,
    /// and waits in this conversation's notes. An approval still pauses the run.
    pub(crate) async fn delegate_or_hear(
        &self,
        key: String,
        agent: AgentRef,
        errand: Errand,
    ) -> Result<Heard, BoxError> {
        let notes = self.own_notes();
        let note = |id: &str| format!("run.question.{}.{id}", agent.key());
        let (place, mut history, start) = match (self.effects.claim(&key), errand) {
            (Some((place, State::ChildPaused(history))), _) => (place, history, Start::Resume),
            (Some((_, finished)), _) => return finished.replay().map(Heard::Done),
            (None, Errand::Task(task)) => {
                (self.start_effect(key), self.conversation_for(task.into()), Start::Request)
            }
            (None, Errand::Answer { question_id, text }) => {
                let waiting = notes
                    .remove(&note(&question_id))
                    .ok_or("no question with this `question_id` is waiting")?;
                let history: History = read_note(waiting)?;
                self.tree.decide(
                    history.pending().first().map(|question| question.answer(text.as_str())),
                );
                (self.start_effect(key), history, Start::Resume)
            }
        };
        let ended = self.run_child(place, &agent, &mut history, start).await;
        if let Ok(Status::Paused(pending)) = &ended
            && let [Pending { id, need: Need::Question { text }, .. }, rest @ ..] =
                pending.as_slice()
            && rest.iter().all(Pending::is_question)
        {
            let id: String = id.chars().take(8).collect();
            write_note(notes, &note(&id), &history)?;
            return Ok(Heard::Question { id, text: text.clone() });
        }
        self.settle_child(place, history, ended).map(Heard::Done)
    }

    fn conversation_for(&self, mut task: Message) -> History {
        self.redactor().redact_content(&mut task.content);
        vec![task].into()
    }

    async fn run_child(
        &self,
        place: usize,
        agent: &AgentRef,
        history: &mut History,
        start: Start,
    ) -> Result<Status, Error> {
        if let Start::Resume = start
            && let pending = history.pending()
            && !self.tree.decides_any(&pending)
        {
            return Ok(Status::Paused(pending));
        }
        self.effects.set(place, State::Started);
        let mut child = self.below(self.resolve(agent)?, history)?;
        let ended = Box::pin(take_turn(&mut child, history, start, None)).await;
        announce(&child, &ended);
        if let Ok(Status::Completed(output)) = &ended {
            self.save_variable(agent.key(), output.to_value());
        }
        ended
    }

    fn settle_child(
        &self,
        place: usize,
        history: History,
        ended: Result<Status, Error>,
    ) -> Result<Output, BoxError> {
        match ended {
            Ok(Status::Paused(_)) => {
                self.effects.set(place, State::ChildPaused(history));
                Err(self.effects.pause())
            }
            Ok(Status::Completed(output)) => self.finish_effect(place, Ok(output)),
            Err(error) => self.finish_effect(place, Err(error.into())),
        }
    }
}
