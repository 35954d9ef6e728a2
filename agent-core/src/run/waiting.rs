//! Questions, approvals and results that a run pauses for.

use serde_json::Value;

use super::scope::{Edit, is_same_key};
use crate::log::{Entry, Frame, Phase, State, Verdict};
use crate::sync::lock;
use crate::{BoxError, Content, Context, Need, Pending, PublicError};

/// Pausing.
///
/// These methods pause the run by returning an error, so pass their errors on with `?`. When the
/// run resumes, the tool or agent is called again from the top, and each method returns the
/// decision that was made. So put anything that must not happen twice inside [`Context::once`], or
/// after the last pause.
impl Context {
    /// Asks the application's user a question, and returns the text of the answer.
    ///
    /// # Errors
    ///
    /// Returns the error that pauses the run until there is an answer. Fails if the user declines
    /// to answer.
    pub fn ask(&self, question: impl Into<String>) -> Result<String, BoxError> {
        Ok(self.ask_for_content(question)?.text().into_owned())
    }

    /// Like [`Context::ask`], but also returns any images or files that came with the answer.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `ask`.
    pub fn ask_for_content(&self, question: impl Into<String>) -> Result<Content, BoxError> {
        let text = self.masked(&question.into());
        match self.wait_for(format!("ask {text}"), Need::Question { text }, None)? {
            Verdict::Answered(answer) => Ok(answer),
            Verdict::Denied(reason) => Err(refusal("the user declined to answer", &reason)),
            _ => Err("a question needs an answer".into()),
        }
    }

    /// Asks the application to approve a call with exactly these arguments.
    ///
    /// # Errors
    ///
    /// Returns the error that pauses the run until there is a decision. Fails if the call is
    /// denied.
    pub fn approval(&self, tool: &str, arguments: &Value) -> Result<(), BoxError> {
        self.approve(tool, arguments, None)
    }

    /// Like [`Context::approval`], but the approver also sees the request that the call would send.
    /// If the request has changed by the time that the call runs, they are asked again.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `approval`.
    pub fn approval_of_request(
        &self,
        tool: &str,
        arguments: &Value,
        request: &str,
    ) -> Result<(), BoxError> {
        self.approve(tool, arguments, Some(self.masked(request)))
    }

    fn approve(
        &self,
        tool: &str,
        arguments: &Value,
        request: Option<String>,
    ) -> Result<(), BoxError> {
        let mut arguments = arguments.clone();
        self.mask().value(&mut arguments);
        let key = format!("approve {tool} {arguments}");
        match self.wait_for(key, Need::Approval { tool: tool.to_owned(), arguments }, request)? {
            Verdict::Approved => Ok(()),
            Verdict::Denied(reason) => Err(refusal("the user denied this call", &reason)),
            _ => Err("a call needs an approval".into()),
        }
    }

    /// Waits for a result that only the application can [supply](crate::Decision::supply), such as
    /// that of a long job or of a tool that runs in the browser. No chat message settles it.
    ///
    /// `details` tells the application what is wanted. If you start a job, do so inside
    /// [`Context::once`], and put its id here.
    ///
    /// # Errors
    ///
    /// Returns the error that pauses the run until there is a result. Fails if the wait is denied.
    pub fn wait_for_result(&self, tool: &str, details: &Value) -> Result<Content, BoxError> {
        let mut details = details.clone();
        self.mask().value(&mut details);
        let key = format!("result {tool} {details}");
        match self.wait_for(key, Need::Result { tool: tool.to_owned(), details }, None)? {
            Verdict::Supplied(result) | Verdict::Answered(result) => Ok(result),
            Verdict::Denied(reason) => {
                Err(refusal("the wait for its result was given up", &reason))
            }
            _ => Err("this call needs a result".into()),
        }
    }

    /// Whether this tool or agent has begun to pause. Code that retries on errors should check this
    /// and return.
    ///
    /// Once it is true, no new effect starts, and the run pauses whatever the tool or agent
    /// returns.
    pub fn is_pausing(&self) -> bool {
        self.scope.is_pausing()
    }

    fn wait_for(
        &self,
        key: String,
        need: Need,
        request: Option<String>,
    ) -> Result<Verdict, BoxError> {
        let pending =
            Pending { request, ..Pending::new(super::unique_id(), self.agent().into(), need) };
        let scope = &*self.scope;
        if scope.frame == 0 {
            let prepared =
                self.tree.scripted_verdicts.as_ref().and_then(|all| lock(all).pop_front());
            return prepared.ok_or_else(|| {
                format!("outside a turn, nobody can settle this: {pending}").into()
            });
        }

        let mut log = self.tree.journal.lock();
        let wait = |id| log.state.frame(id).and_then(Frame::as_wait);
        // If the approver was shown no request, the approval holds for any.
        let is_same = |id, known: &str| {
            let shown = wait(id).map(|wait| &wait.pending.request);
            is_same_key(known, &key)
                && shown.is_some_and(|shown| shown.is_none() || *shown == pending.request)
        };
        if let Some((id, earlier)) = scope.claim_if(is_same).and_then(|id| Some((id, wait(id)?))) {
            return match (earlier.verdict.clone(), pending.need) {
                // Nothing else has changed since the approver looked, so restart the call with
                // their arguments.
                (Some(Verdict::Edited(arguments)), Need::Approval { tool, .. }) => {
                    let by = earlier.by.clone();
                    scope.set_edit(Edit { wait: id, tool, arguments, by });
                    Err(scope.pause())
                }
                (Some(verdict), _) => {
                    lock(&self.tree.unused_decisions).remove(&id);
                    Ok(verdict)
                }
                (None, _) => Err(scope.pause()),
            };
        }
        if scope.is_pausing() {
            return Err(scope.pause());
        }
        let edit = scope.take_granted_edit_if(|edit, is_exact| match &pending.need {
            Need::Approval { tool, arguments } => {
                *tool == edit.tool && (!is_exact || *arguments == edit.parsed_arguments())
            }
            _ => false,
        });
        let wait = log.append(
            scope.origin,
            Entry::Wait { parent: scope.frame, key, pending: pending.into() },
        );
        let Some(Edit { wait: edited, by, .. }) = edit else { return Err(scope.pause()) };
        log.append(scope.origin, Entry::Decision { wait, verdict: Verdict::Approved, by });
        lock(&self.tree.unused_decisions).remove(&edited);
        Ok(Verdict::Approved)
    }

    /// Records that this attempt has paused, and returns what it waits for.
    pub(super) fn record_pause(&self) -> Vec<Pending> {
        let (mut log, scope) = (self.tree.journal.lock(), &*self.scope);
        // A wait that this attempt did not reach has been replaced by another.
        for frame in scope.unclaimed("") {
            let wait = log.state.frame(frame).and_then(Frame::as_wait);
            if wait.is_some_and(|wait| {
                wait.verdict.is_none() || lock(&self.tree.unused_decisions).remove(&frame)
            }) {
                log.append(scope.origin, Entry::Withdrawn { frame });
            }
        }
        log.append(scope.origin, Entry::Paused { frame: scope.frame });
        log.state.pending_below(scope.frame)
    }

    /// After this frame has failed, makes each decision below it that nothing acted on pending
    /// again. Returns whether the frame is now paused instead of failed.
    pub(super) fn reopen_decisions(&self, frame: u64) -> bool {
        let mut log = self.tree.journal.lock();
        let mut unused = lock(&self.tree.unused_decisions);
        if unused.is_empty() {
            return false;
        }
        let waits = log.state.waits(frame);
        let has_undecided = waits.iter().any(|(_, wait)| wait.verdict.is_none());
        // A denial is never reopened, because it is the only way out of a pause that can no longer
        // be resumed.
        let (denials, others): (Vec<_>, Vec<_>) = (waits.iter())
            .filter(|(id, _)| unused.contains(id) && !may_have_acted(&log.state, *id))
            .map(|(id, wait)| (*id, matches!(wait.verdict, Some(Verdict::Denied(_)))))
            .partition(|(_, is_denial)| *is_denial);
        if others.is_empty() && (denials.is_empty() || !has_undecided) {
            return false;
        }
        let mut paused = Vec::new();
        for (wait, _) in others {
            unused.remove(&wait);
            log.append_about(wait, Entry::Undecided { wait });
            let above = log.state.lineage(wait).skip(1).take_while(|(id, _)| *id != frame);
            paused.extend(above.filter(|(_, it)| it.phase != Phase::Paused).map(|(id, _)| id));
        }
        for frame in paused.into_iter().chain([frame]) {
            log.append_about(frame, Entry::Paused { frame });
        }
        true
    }
}

/// Whether this wait's tool was run again and may have done its work before it reached the wait.
fn may_have_acted(state: &State, wait: u64) -> bool {
    let call = state.lineage(wait).nth(1).filter(|(_, frame)| frame.phase == Phase::Running);
    let call = call.and_then(|(_, frame)| frame.as_work());
    call.is_some_and(|call| !call.safety.idempotent && !call.safety.needs_approval)
}

fn refusal(what: &str, reason: &str) -> BoxError {
    PublicError::new(if reason.is_empty() { what.into() } else { format!("{what}: {reason}") })
        .into()
}
