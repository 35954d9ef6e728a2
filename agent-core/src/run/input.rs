//! Records a run's input, which is a message, decisions or a request to continue.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::driver::Driver;
use crate::log::{Entry, Frame, Origin, Phase, State, Submission, Verdict};
use crate::store::{Progress, TaskState};
use crate::sync::lock;
use crate::{AgentContext, AgentKind, Decision, Error, Faults, Message, Need, Role};

pub(super) enum Input {
    Message(Message),
    Decisions(Vec<Decision>),
    Retry,
    Submission(Box<Submission>),
    /// Continue the task with this id, provided that this is still its last record.
    Task(String, Option<u64>),
}

impl Input {
    pub(super) fn task(&self) -> Option<String> {
        match self {
            Self::Submission(submission) => Some(submission.task.clone()),
            Self::Task(id, _) => Some(id.clone()),
            Self::Message(_) | Self::Decisions(_) | Self::Retry => None,
        }
    }
}

impl Driver {
    /// Records the input, and returns the turn to run. `None` means that the conversation is still
    /// paused.
    pub(super) async fn accept(&mut self, input: Input) -> Result<Option<Origin>, Error> {
        // If the last run died before it read a request to cancel, that request applies to its
        // turn.
        let was_cancelled = self.first.tree.journal.lock().cancel_if_asked();
        if was_cancelled && matches!(input, Input::Decisions(_) | Input::Retry) {
            return Err(Error::Cancelled);
        }
        match input {
            Input::Message(message) => self.accept_message(message).await,
            Input::Decisions(decisions) => self.accept_decisions(decisions).await.map(Some),
            Input::Retry => self.accept_retry().await,
            Input::Submission(submission) => self.accept_submission(submission).await.map(Some),
            Input::Task(id, last) => self.accept_task(id, last).await.map(Some),
        }
    }

    pub(super) fn state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.first.tree.journal.lock().state)
    }

    /// The agent that the conversation was handed to. If that agent no longer exists, this is the
    /// first agent.
    pub(super) fn speaker(&self) -> AgentContext {
        let path = self.state(|state| state.speakers.get(self.first.node.key()).cloned());
        path.and_then(|path| self.first.follow_handoffs(&path).ok())
            .unwrap_or_else(|| self.first.clone())
    }

    /// Whether the history belongs to this caller. A stored one always does, because the store keys
    /// it by identity and thread.
    fn is_for_this_caller(&self) -> bool {
        self.history.is_stored()
            || self.state(|state| {
                state.identity.as_ref().is_none_or(|identity| identity == self.first.identity())
                    && state.thread.as_ref().is_none_or(|thread| thread == self.first.thread())
            })
    }

    fn is_for_this_agent(&self) -> bool {
        self.state(|state| state.agent.as_ref() == Some(self.first.node.key()))
    }

    async fn accept_message(&mut self, mut message: Message) -> Result<Option<Origin>, Error> {
        // A task's question is answered only by a message for that task.
        let pending =
            self.state(|state| if state.task.is_some() { Vec::new() } else { state.pending() });
        if !pending.is_empty() && !self.is_for_this_caller() {
            return Err(Error::NotPending);
        }
        let question = pending.iter().find(|pending| pending.is_question());
        // A run that crashed before it paused has shown its question to nobody.
        let was_shown = self.state(|state| state.progress() == Progress::Paused);
        if let Some(question) = question.filter(|_| was_shown && self.is_for_this_agent()) {
            self.answers_by_message = true;
            return self.accept_decisions(vec![question.answer(message.content)]).await.map(Some);
        }
        let speaker = self.speaker();
        speaker.check_input(&mut message, &speaker.node.chain.middleware).await?;
        if !pending.is_empty() {
            let mut log = self.first.tree.journal.lock();
            log.append_top(Entry::Queued { message });
            if let Some(frame) = log.state.open.filter(|_| question.is_some() && !was_shown) {
                log.append_top(Entry::Paused { frame });
            }
            return Ok(None);
        }
        self.record_run();
        {
            let mut log = self.first.tree.journal.lock();
            log.set_aside();
            log.prepare_for_request();
        }
        let position = self.state(|state| state.top.length);
        Ok(Some(self.begin_turn(position, vec![Entry::message(position, message)])))
    }

    /// Begins a top-level turn whose request is at `position`. `entries` add the request, unless
    /// the history already has it.
    pub(super) fn begin_turn(&mut self, position: usize, entries: Vec<Entry>) -> Origin {
        self.context = self.speaker();
        let (path, given) = (self.context.node.path(), self.given());
        let mut log = self.first.tree.journal.lock();
        let origin = log.begin_turn(0, self.first.node.key(), position, (0, String::new()));
        let handoff = (path.len() > 1).then(|| Entry::Handoff { path, position: position + 1 });
        for entry in given.into_iter().chain(handoff).chain(entries) {
            log.append(origin, entry);
        }
        origin
    }

    pub(super) fn record_run(&mut self) {
        let (identity, thread) = (Some(self.first.identity().clone()), self.first.thread().into());
        let run = Entry::Run { id: super::run_id(), identity, thread };
        self.began = Some(self.first.tree.journal.lock().append_top(run));
    }

    /// The caller's variables. They are stored with the turn, so that a run without them can
    /// continue it.
    pub(super) fn given_variables(&self) -> BTreeMap<String, String> {
        let values = self.first.tree.options.caller.variables.values();
        let kept = values.filter(|(_, value)| self.first.mask().keeps(value));
        let mut variables = self.earlier_variables.clone();
        variables.extend(kept.map(|(name, value)| (name.into(), value.to_string())));
        variables
    }

    fn given(&self) -> Option<Entry> {
        let variables = self.given_variables();
        (!variables.is_empty()).then_some(Entry::Given { variables })
    }

    /// Prepares to continue the open turn.
    pub(super) fn go_on(&mut self) -> Origin {
        self.record_run();
        let (tree, given) = (&self.first.tree, self.given());
        let mut log = tree.journal.lock();
        let origin = log.state.top_origin();
        if let Some(given) = given {
            log.append(origin, given);
        }

        self.inherit(&log.state.given);
        // A decision whose frame has not been run since cannot have been acted on.
        let is_paused =
            |wait| log.state.lineage(wait).nth(1).is_some_and(|(_, it)| it.phase == Phase::Paused);
        let waits = log.state.waits(origin.turn).into_iter();
        lock(&tree.unused_decisions)
            .extend(waits.filter(|(id, it)| it.is_fresh && is_paused(*id)).map(|(id, _)| id));
        origin
    }

    async fn accept_decisions(&mut self, mut decisions: Vec<Decision>) -> Result<Origin, Error> {
        if self.state(State::pending).is_empty()
            || !self.is_for_this_caller()
            || !self.is_for_this_agent()
        {
            return Err(Error::NotPending);
        }
        let ids: HashSet<&str> = decisions.iter().map(|decision| decision.id.as_str()).collect();
        if ids.is_empty() || ids.len() < decisions.len() {
            let fault = "resuming needs at least one, and no two for the same id";
            return Err(Faults::one("decisions", fault).into());
        }
        let waits = self.state(|state| waits_of(state, &decisions))?;
        for decision in &mut decisions {
            self.check_verdict(&mut decision.verdict).await?;
        }

        let origin = self.go_on();
        let mut log = self.first.tree.journal.lock();
        for (wait, Decision { verdict, by, .. }) in waits.into_iter().zip(decisions) {
            log.append_about(wait, Entry::Decision { wait, verdict, by });
            lock(&self.first.tree.unused_decisions).insert(wait);
        }
        // This is written together with the decisions, so that a crash after them leaves a turn
        // that is listed as interrupted.
        log.append(origin, Entry::Resumed { frame: origin.turn });
        log.change_task(TaskState::Working, None);
        Ok(origin)
    }

    /// Checks the text that comes with a decision, as it would any other input.
    async fn check_verdict(&self, verdict: &mut Verdict) -> Result<(), Error> {
        let speaker = self.speaker();
        let check = async |content| {
            let mut message = Message::user(content);
            speaker.check_input(&mut message, &speaker.node.chain.middleware).await?;
            // The text will become a tool's result, and those never hold a secret.
            speaker.mask().content(&mut message.content);
            Ok::<_, Error>(message.content)
        };
        match verdict {
            Verdict::Answered(answer) => *answer = check(std::mem::take(answer)).await?,
            Verdict::Denied(reason) if !reason.is_empty() => {
                *reason = check(reason.as_str().into()).await?.text().into_owned();
            }
            Verdict::Supplied(result) => speaker.mask().content(result),
            Verdict::Edited(arguments) => speaker.mask().without_secrets().json(arguments),
            Verdict::Approved | Verdict::Denied(_) => {}
        }
        Ok(())
    }

    async fn accept_retry(&mut self) -> Result<Option<Origin>, Error> {
        let Some(turn) = self.state(|state| state.open) else {
            return self.retry_messages().await.map(Some);
        };
        if !self.is_for_this_caller() {
            return Err(Faults::one("history", "its turn belongs to another user or thread").into());
        }
        if !self.is_for_this_agent() {
            let agent = self.state(|state| state.agent.clone()).unwrap_or_default();
            let fault = format!("the turn began with `{agent}`: continue it with that agent");
            return Err(Faults::one("agent", fault).into());
        }
        if self.state(|state| state.open_task().is_some_and(|it| it.state == TaskState::Working)) {
            return self.continue_task().map(Some);
        }
        Ok((!self.state(|state| state.is_blocked(turn))).then(|| self.go_on()))
    }

    /// Retries from a plain list of messages that ends without an answer. Only an assistant can do
    /// that.
    async fn retry_messages(&mut self) -> Result<Origin, Error> {
        self.history.messages_mut().append(&mut self.first.tree.journal.lock().state.top.messages);
        if let Some(store) = &self.store {
            store.load_earlier(&mut self.history, 1).await?;
        }
        let is_answer =
            |it: &Message| it.role == Role::Assistant && it.tool_calls.is_empty() && !it.cut;
        let is_closed = |last: &Message| last.tool_calls.is_empty() && !is_answer(last);
        let request = self.history.iter().rposition(|message| message.role == Role::User);
        let Some(request) = request.filter(|_| self.history.last().is_some_and(is_closed)) else {
            let fault = "it has no failed turn to continue: send a new message";
            return Err(Faults::one("history", fault).into());
        };
        if self.speaker().node.agent.profile().kind != AgentKind::Assistant {
            let fault = "only an assistant can go on from messages alone without repeating what was done: send a new message";
            return Err(Faults::one("agent", fault).into());
        }
        self.record_run();
        Ok(self.begin_turn(self.history.position(request), Vec::new()))
    }
}

/// Finds the wait that each decision settles.
fn waits_of(state: &State, decisions: &[Decision]) -> Result<Vec<u64>, Error> {
    let waits = state.waits(state.top_origin().turn).into_iter();
    let undecided: HashMap<_, _> = waits
        .filter(|(_, wait)| wait.verdict.is_none())
        .map(|(id, wait)| (&wait.pending.id, (id, &wait.pending.need)))
        .collect();
    let wait_of = |decision: &Decision| {
        let &(id, need) = undecided.get(&decision.id).ok_or(Error::NotPending)?;
        check_kind(state, id, need, &decision.verdict).map(|()| id)
    };
    decisions.iter().map(wait_of).collect()
}

/// Checks that a verdict is of the right kind for the wait with this id.
fn check_kind(state: &State, id: u64, need: &Need, verdict: &Verdict) -> Result<(), Error> {
    let fault = match (need, verdict) {
        (Need::Approval { tool, .. }, Verdict::Edited(arguments)) => {
            let call = state.lineage(id).nth(1).and_then(|(_, frame)| Frame::as_work(frame));
            if !arguments.starts_with('{') {
                "a call's arguments are a JSON object"
            } else if call.is_none_or(|call| call.tool.as_ref() != Some(tool)) {
                "this approval is not for a tool's own call, so it has no arguments to edit"
            } else {
                return Ok(());
            }
        }
        (_, Verdict::Denied(_))
        | (Need::Approval { .. }, Verdict::Approved)
        | (Need::Question { .. }, Verdict::Answered(_))
        | (Need::Result { .. }, Verdict::Supplied(_)) => return Ok(()),
        (Need::Approval { .. }, _) => "a tool call needs to be approved or denied",
        (Need::Question { .. }, _) => "a question needs an answer",
        (Need::Result { .. }, _) => "this call waits for the application to supply its result",
    };
    Err(Faults::one("decisions", fault).into())
}
