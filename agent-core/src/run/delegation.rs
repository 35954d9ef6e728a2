//! Giving a task to a child agent.

use serde::{Deserialize, Serialize};

use super::play::{announce, play};
use crate::log::{Entry, Origin, Phase, Verdict};
use crate::{
    AgentContext, AgentRef, BoxError, Error, History, Message, Need, Output, Pending, PublicError,
    Status, lock,
};

/// What comes back from a delegate that is [consulted](AgentContext::consult).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Consulted {
    /// It has answered.
    Done(Output),
    /// It needs an answer first, and waits until it [gets one](AgentContext::answer_delegate).
    Question {
        /// Names the question.
        id: String,
        /// The question.
        text: String,
    },
}

/// Child agents.
impl AgentContext {
    /// Gives a task to another agent, in a conversation of its own, one level down the run tree.
    ///
    /// Its answer also becomes the variable named by its key. When the turn is continued, the same agent
    /// and task go on from where they were, so keep what changes, such as the time, out of the task. To run
    /// several at once, join them all before using `?`, so that one's pause does not interrupt the others.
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
            let key = format!("{to_agent}{}", self.masked(&task.text()));
            let earlier = self.scope.claim(&key);
            let has_other_task = || !self.scope.unclaimed(&to_agent).is_empty();
            if earlier.is_none() && (after_pause || has_other_task()) {
                // Lets joined work claim its own tasks, and lets the budget stop a loop that ignores the pause.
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

    /// Like [`AgentContext::delegate`], for a task that is known by this name, whatever its text.
    pub async fn delegate_as(
        &self,
        name: &str,
        agent: &AgentRef,
        task: Message,
    ) -> Result<Output, BoxError> {
        let earlier = self.scope.claim(name);
        self.finish_child(self.run_child(agent, name.to_owned(), earlier, task).await?.1)
    }

    /// Like [`AgentContext::delegate_as`], but a child that needs only answers gives its first question
    /// back, and waits in this conversation. An approval still pauses the run.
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

    /// Answers the question of a delegate that was [consulted](AgentContext::consult), and lets it go on.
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
        let ended = self.go_on_with_child(agent, frame).await?;
        self.park_or_finish(name, agent, (frame, ended))
    }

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
        // The child has left this frame, so a record of its question takes its place.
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
            return Ok((frame, self.go_on_with_child(agent, frame).await?));
        }
        if self.scope.frame == 0 {
            return Err("no agent can be given a task before the turn has begun".into());
        }
        let child = self.below(self.resolve(agent)?)?;
        // The middleware above has seen all that the task was made from.
        let own = &child.node.chain.middleware[self.node.chain.middleware.len()..];
        child.check_input(&mut task, own).await?;
        let origin = {
            let mut log = self.tree.journal.lock();
            let origin =
                log.begin_turn(child.depth(), child.node.key(), 0, (self.scope.frame, key));
            log.append(origin, Entry::message(0, task));
            origin
        };
        Ok((origin.turn, self.play_child(child, origin).await?))
    }

    async fn go_on_with_child(&self, agent: &AgentRef, frame: u64) -> Result<Status, BoxError> {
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
        let child = self.below(self.resolve(agent)?)?;
        let origin = Origin { turn: frame, depth: child.depth() };
        Ok(self.play_child(child, origin).await?)
    }

    async fn play_child(&self, mut child: Self, origin: Origin) -> Result<Status, Error> {
        let (journal, frame) = (&self.tree.journal, origin.turn);
        let mut history =
            History::sharing(&journal.lock().state.conversation(frame).notes, self.thread());
        let ended = Box::pin(play(&mut child, origin, &mut history, None)).await;
        announce(&child, &ended);
        let Err(error) = ended else { return ended };
        // A child that failed because the run is stopping was cut off, and can be continued.
        self.tree.check_running()?;
        if self.put_back(frame) {
            lock(&self.tree.undecided).get_or_insert(error);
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
