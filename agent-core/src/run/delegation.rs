//! Giving a task to a child agent.

use serde::{Deserialize, Serialize};

use super::turn_loop::{emit_turn_end, run_turn};
use crate::log::{Entry, Origin, Phase, Verdict};
use crate::sync::lock;
use crate::{
    AgentContext, AgentRef, BoxError, Error, History, Message, Need, Output, Pending, PublicError,
    Status,
};

/// The result of [consulting](AgentContext::consult) a delegate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Consulted {
    /// The delegate has finished, with this answer.
    Done(Output),
    /// The delegate has a question, and waits until you [answer it](AgentContext::answer_delegate).
    Question {
        /// The id to pass to [`AgentContext::answer_delegate`].
        id: String,
        /// The question.
        text: String,
    },
}

/// Child agents.
impl AgentContext {
    /// Gives a task to another agent and returns its answer. The agent works one level down the run
    /// tree, in a conversation of its own.
    ///
    /// The answer is also saved as a variable that is named after the agent's key.
    ///
    /// When the turn is continued, the delegate is found again by its key and its task, and goes on
    /// from where it stopped. So keep changing values, such as the time, out of the task.
    ///
    /// To run several delegates at once, join them all before you use `?`. Otherwise a pause in one
    /// would cut the others off.
    ///
    /// # Errors
    ///
    /// Fails if the delegate fails or cannot be found, or if its task differs from the one that it
    /// had before the turn stopped. A pause also comes back as an error: pass it on with `?`.
    pub fn delegate<A: Into<AgentRef>, M: Into<Message>>(
        &self,
        agent: A,
        task: M,
    ) -> impl Future<Output = Result<Output, BoxError>> + Send + use<'_, A, M> {
        let (agent, task): (AgentRef, Message) = (agent.into(), task.into());
        // Read this before the future is polled, so that all joined tasks start even if one pauses
        // at once.
        let after_pause = self.is_pausing();
        async move {
            let to_agent = format!("delegate {} ", agent.key());
            let key = format!("{to_agent}{}", self.masked(&task.text()));
            let earlier = self.scope.claim(&key);
            let has_other_task = || !self.scope.unclaimed(&to_agent).is_empty();
            if earlier.is_none() && (after_pause || has_other_task()) {
                // Yielding lets joined delegates claim their own tasks first. It also lets the time
                // budget stop a loop that ignores the pause.
                tokio::task::yield_now().await;
                if after_pause {
                    return Err(self.scope.pause());
                }
                if has_other_task() {
                    let key = agent.key();
                    let fault = format!(
                        "the task for `{key}` is not the one that it was given before the turn stopped"
                    );
                    return Err(fault.into());
                }
            }
            self.finish_child(self.run_child(&agent, key, earlier, task).await?.1)
        }
    }

    /// Like [`AgentContext::delegate`], but a continued turn finds the delegate by `name`, so the
    /// task's text may change.
    ///
    /// # Errors
    ///
    /// Fails if the delegate fails, pauses or cannot be found.
    pub async fn delegate_as(
        &self,
        name: &str,
        agent: &AgentRef,
        task: Message,
    ) -> Result<Output, BoxError> {
        let earlier = self.scope.claim(name);
        self.finish_child(self.run_child(agent, name.to_owned(), earlier, task).await?.1)
    }

    /// Like [`AgentContext::delegate_as`], but lets this agent answer the delegate's questions.
    ///
    /// If the delegate waits only for answers, its first question is returned and the run does not
    /// pause. An approval still pauses the run.
    ///
    /// # Errors
    ///
    /// Fails if the delegate fails or cannot be found, or pauses for anything but a question.
    pub async fn consult(
        &self,
        name: &str,
        agent: &AgentRef,
        task: Message,
    ) -> Result<Consulted, BoxError> {
        if let Some(question) = self.scope.claim(&question_key(name)) {
            return self.replay(question, name);
        }
        let ended = self.run_child(agent, name.to_owned(), self.scope.claim(name), task).await?;
        self.park_or_finish(name, agent, ended)
    }

    /// Answers the question of a [consulted](AgentContext::consult) delegate, and lets it continue.
    ///
    /// # Errors
    ///
    /// Fails if no question with this id is waiting, and otherwise as `consult` does.
    pub async fn answer_delegate(
        &self,
        name: &str,
        agent: &AgentRef,
        question_id: &str,
        answer: &str,
    ) -> Result<Consulted, BoxError> {
        if let Some(question) = self.scope.claim(&question_key(name)) {
            return self.replay(question, name);
        }
        let frame = match self.scope.claim(name) {
            Some(frame) => frame,
            None => self.adopt(name, format!("{}.{question_id}", agent.key()), answer)?,
        };
        let ended = self.continue_child(agent, frame).await?;
        self.park_or_finish(name, agent, (frame, ended))
    }

    /// Moves a parked delegate under the current frame and answers its question. Returns the
    /// delegate's frame.
    fn adopt(&self, key: &str, name: String, answer: &str) -> Result<u64, BoxError> {
        let verdict = Verdict::Answered(self.masked(answer).into());
        let (mut log, origin) = (self.tree.journal.lock(), self.scope.origin);
        let parked = log.state.conversation(origin.turn).parked.get(&name).copied();
        let frame = parked.ok_or("no question with this `question_id` is waiting")?;
        log.append(origin, Entry::Adopted { name, parent: self.scope.frame, key: key.to_owned() });
        let question = log.state.waits(frame).into_iter().find(|(_, wait)| wait.verdict.is_none());
        if let Some(wait) = question.map(|(wait, _)| wait) {
            log.append_about(
                wait,
                Entry::Decision { wait, verdict, by: Some(self.agent().to_owned()) },
            );
        }
        Ok(frame)
    }

    fn park_or_finish(
        &self,
        name: &str,
        agent: &AgentRef,
        (frame, ended): (u64, Status),
    ) -> Result<Consulted, BoxError> {
        let Status::Paused(pending) = &ended else {
            return self.finish_child(ended).map(Consulted::Done);
        };
        let [Pending { need: Need::Question { text }, .. }, rest @ ..] = pending.as_slice() else {
            return Err(self.scope.pause());
        };
        if !rest.iter().all(Pending::is_question) {
            return Err(self.scope.pause());
        }
        let (mut log, origin) = (self.tree.journal.lock(), self.scope.origin);
        let id = format!("q{}", log.state.seq);
        log.append(origin, Entry::Parked { frame, name: format!("{}.{id}", agent.key()) });
        // The parked delegate is no longer below this frame, so replay finds this record of its
        // question instead.
        let question = Consulted::Question { id, text: text.clone() };
        let (key, value) = (question_key(name), serde_json::to_string(&question)?);
        log.append(origin, Entry::Value { parent: self.scope.frame, key, value });
        Ok(question)
    }

    fn finish_child(&self, ended: Status) -> Result<Output, BoxError> {
        match ended {
            Status::Completed(output) => Ok(output),
            Status::Paused(_) => Err(self.scope.pause()),
        }
    }

    async fn run_child(
        &self,
        agent: &AgentRef,
        key: String,
        earlier: Option<u64>,
        mut task: Message,
    ) -> Result<(u64, Status), BoxError> {
        if let Some(frame) = earlier {
            return Ok((frame, self.continue_child(agent, frame).await?));
        }
        if self.scope.frame == 0 {
            return Err("no agent can be given a task before the turn has begun".into());
        }
        let child = self.child(self.resolve(agent)?)?;
        // The parent's middleware has already seen everything that the task was made from.
        let own = &child.node.chain.middleware[self.node.chain.middleware.len()..];
        child.check_input(&mut task, own).await?;
        let origin = {
            let mut log = self.tree.journal.lock();
            let origin =
                log.begin_turn(child.depth(), child.node.key(), 0, (self.scope.frame, key));
            log.append(origin, Entry::message(0, task));
            origin
        };
        Ok((origin.turn, self.run_child_turn(child, origin).await?))
    }

    async fn continue_child(&self, agent: &AgentRef, frame: u64) -> Result<Status, BoxError> {
        match self.phase(frame) {
            Some(Phase::Finished(json)) => {
                return Ok(Status::Completed(serde_json::from_str(&json)?));
            }
            Some(Phase::Failed { error, .. }) => return Err(PublicError::new(error).into()),
            _ => {}
        }
        {
            let state = &self.tree.journal.lock().state;
            if state.is_blocked(frame) {
                return Ok(Status::Paused(state.pending_below(frame)));
            }
        }
        let child = self.child(self.resolve(agent)?)?;
        let origin = Origin { turn: frame, depth: child.depth() };
        Ok(self.run_child_turn(child, origin).await?)
    }

    async fn run_child_turn(&self, mut child: Self, origin: Origin) -> Result<Status, Error> {
        let (journal, frame) = (&self.tree.journal, origin.turn);
        let mut history =
            History::sharing(&journal.lock().state.conversation(frame).notes, self.thread());
        let ended = Box::pin(run_turn(&mut child, origin, &mut history, None)).await;
        emit_turn_end(&child, &ended);
        let Err(error) = ended else { return ended };
        // If the whole run is stopping, the delegate was only interrupted, and can be continued.
        self.tree.check_running()?;
        if self.reopen_decisions(frame) {
            lock(&self.tree.decision_error).get_or_insert(error);
            return Ok(Status::Paused(journal.lock().state.pending_below(frame)));
        }
        let failed = Entry::Failed { frame, error: self.masked(&error.public_message()) };
        journal.lock().append(origin, failed);
        Err(error)
    }
}

fn question_key(name: &str) -> String {
    format!("question {name}")
}
