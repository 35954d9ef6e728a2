//! Runs the agent for one message, and writes what happens into its task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::{
    Caller, Error, Event, EventKind, History, Output, Pending, Run, RunError, Status, Subagent,
    error_chain,
};
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::conversation::Branch;
use super::entry::Entry;
use super::tasks::Job;
use super::{Incoming, Rejected, Shared};
use crate::protocol::{Artifact, Message, Part, TaskState};
use crate::{lock, parts};

const ANSWER: &str = "answer";
const DENIAL: &str = "this call needs a person's approval, which cannot be given over A2A";
const NO_RESULT: &str =
    "this call waits for a result from the application, which cannot be given over A2A";
/// Each denial resumes the run with a fresh budget, so an agent that keeps asking must be stopped here.
const MAX_DENIALS: usize = 3;

pub(super) struct Worker {
    shared: Arc<Shared>,
    entry: Arc<Entry>,
    caller: Caller,
    is_direct: Arc<AtomicBool>,
    /// Tells the request whether to answer with a bare message.
    opened: Option<oneshot::Sender<bool>>,
    /// The text of the answer so far, and how much of it has been written to the task.
    draft: String,
    written: usize,
}

impl Worker {
    /// Starts the run, which outlives the request. Resolves once it first waits, with whether it will reply directly.
    pub(super) async fn start(shared: &Arc<Shared>, caller: Caller, job: Job) -> bool {
        let Job { entry, message, branch, permit, guard } = job;
        let (input, is_direct) = (to_input(&message), Arc::<AtomicBool>::default());
        let incoming =
            Incoming { message, entry: Arc::clone(&entry), is_direct: Arc::clone(&is_direct) };
        entry.identity.get_or_init(|| caller.identity().clone());
        let caller = caller.thread(&entry.context_id).value(incoming);
        let (opened, on_opening) = oneshot::channel();
        let mut worker = Self {
            shared: Arc::clone(shared),
            entry,
            caller,
            is_direct,
            opened: Some(opened),
            draft: String::new(),
            written: 0,
        };
        let work = async move {
            let _guard = guard;
            worker.entry.start();
            let (result, history) = worker.run(input, branch.history).await;
            // Freed first, so that a caller who hears of the end can send again at once.
            drop(permit);
            worker.conclude(result, Branch { history, base: branch.base });
        };
        tokio::spawn(work.in_current_span());
        on_opening.await.unwrap_or(false)
    }

    async fn run(
        &mut self,
        input: agent_core::Message,
        history: History,
    ) -> (Result<Status, Error>, History) {
        let mut run = self.shared.agent.run(self.caller.clone(), input).history(history);
        let mut denied = 0;
        loop {
            let outcome = match self.follow(run).await {
                Ok(outcome) => outcome,
                Err(RunError { error, history, .. }) => return (Err(error), history),
            };
            let deny = |pending: &Pending| Some(pending.deny(denial(pending)?));
            let denials: Vec<_> = outcome.pending().iter().filter_map(deny).collect();
            if denials.is_empty() || denied == MAX_DENIALS {
                return (Ok(outcome.status), outcome.history);
            }
            denied += 1;
            run = self.shared.agent.resume(self.caller.clone(), denials).history(outcome.history);
        }
    }

    async fn follow(&mut self, run: Run) -> Result<agent_core::Outcome, RunError> {
        let (mut events, stop) =
            (run.cancel_on(&self.entry.stop).stream(), self.shared.stop.clone());
        loop {
            // Text that comes in one burst goes out as one chunk.
            let event = match events.next().now_or_never() {
                Some(event) => event,
                None => {
                    self.open();
                    self.flush();
                    tokio::select! {
                        event = events.next() => event,
                        () = stop.cancelled(), if !self.entry.stop.is_cancelled() => {
                            self.entry.cancel();
                            continue;
                        }
                    }
                }
            };
            match event {
                Some(event) => self.note(event),
                None => return events.finish().await,
            }
        }
    }

    /// The caller sees the top agent's words, and nothing of its tools or delegates.
    fn note(&mut self, event: Event) {
        match event.kind {
            _ if event.depth > 0 => {}
            EventKind::Text { text } => self.draft.push_str(&text),
            // What was said before these is not the answer, which will replace it.
            EventKind::ToolCall { .. } | EventKind::Retry { .. } | EventKind::Handoff { .. } => {
                self.flush();
                (self.draft, self.written) = (String::new(), 0);
            }
            _ => {}
        }
    }

    fn open(&mut self) {
        if let Some(opened) = self.opened.take() {
            let _ = opened.send(self.is_direct.load(Ordering::Relaxed));
        }
    }

    fn flush(&mut self) {
        if self.written < self.draft.len() {
            self.write_rest(false);
        }
    }

    fn write_rest(&mut self, is_last: bool) {
        self.entry.write(
            Artifact::new(ANSWER, [Part::text(&self.draft[self.written..])]),
            self.written > 0,
            is_last,
        );
        self.written = self.draft.len();
    }

    fn conclude(mut self, result: Result<Status, Error>, branch: Branch) {
        self.open();
        let (state, reason) = match result {
            Ok(Status::Paused(pending)) => {
                match (pending.iter().find_map(denial), pending.first()) {
                    (None, Some(question)) => self.entry.pause(question.to_string(), branch),
                    // This history still waits, and would hold up every later task of the conversation.
                    (reason, _) => {
                        let reason =
                            reason.map(|reason| format!("The agent insisted, but {reason}."));
                        self.entry.end(TaskState::Failed, reason);
                    }
                }
                return;
            }
            Ok(Status::Completed(output)) => {
                self.write_answer(output);
                (TaskState::Completed, None)
            }
            Err(error) => self.explain(&error),
        };
        // A run that fails before it uses an answer asks again, and the next task's message must not answer that.
        if branch.history.pending().is_empty() {
            lock(&self.entry.conversation).merge(branch);
        }
        self.entry.end(state, reason);
    }

    fn write_answer(&mut self, output: Output) {
        let is_plain = output.data.is_none() && output.media.is_empty();
        if is_plain && output.text == self.draft {
            if !output.text.is_empty() || !self.entry.has_only_artifacts_besides(ANSWER) {
                self.write_rest(true);
            }
            return;
        }
        let is_only_data = output.data.as_ref().is_some_and(|data| {
            serde_json::from_str::<serde_json::Value>(&output.text).is_ok_and(|text| text == *data)
        });
        let text = (is_plain || !(output.text.is_empty() || is_only_data))
            .then(|| Part::text(output.text));
        let parts = text
            .into_iter()
            .chain(output.data.map(Part::data))
            .chain(output.media.iter().map(parts::from_media));
        self.entry.write(Artifact::new(ANSWER, parts), false, true);
    }

    /// A failure's cause may name hosts, paths or prompts, so it goes to the log and not to the caller.
    fn explain(&self, error: &Error) -> (TaskState, Option<String>) {
        match error {
            Error::Cancelled => (TaskState::Canceled, None),
            Error::Agent { source, .. } if source.is::<Rejected>() => {
                (TaskState::Rejected, Some(source.to_string()))
            }
            Error::Blocked(refusal) => (TaskState::Rejected, Some(refusal.message.clone())),
            Error::Budget(_) => (TaskState::Failed, Some(format!("The agent stopped: {error}."))),
            _ => {
                tracing::error!(task = self.entry.id, error = error_chain(error), "a task failed");
                (TaskState::Failed, Some("The agent failed. Its operator can find the cause in the log, under this task's id.".into()))
            }
        }
    }
}

/// Why no caller can settle this. Only a question is theirs to answer.
fn denial(pending: &Pending) -> Option<&'static str> {
    (!pending.is_question()).then(|| if pending.is_approval() { DENIAL } else { NO_RESULT })
}

fn to_input(message: &Message) -> agent_core::Message {
    agent_core::Message::user(parts::to_output([message.parts.as_slice()], "\n"))
}
