//! One round: an assistant's tool calls, run at the same time, with results in call order.
//!
//! A result that must wait for an earlier call, or a call that paused, is kept in the history's
//! notes. The history therefore holds the round's whole state at every moment, whether the run is
//! then cancelled, saved or killed.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::effects::{self, Effect};
use super::pause::{read_note, write_note};
use super::trace;
use super::trail::Trail;
use crate::tool::Toolbox;
use crate::{
    BoxError, Context, Error, EventKind, History, Message, Notes, Pending, Role, ToolCall,
    ToolError, ToolResult, Turn, error_chain,
};

/// Starts the key of every note that matters only while a round is open.
pub(super) const NOTE_PREFIX: &str = "run.call.";
const MAX_QUOTED_BYTES: usize = 500;

/// How far a call without a result in the history has come.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    Done(Message),
    Paused(Vec<Effect>),
}

impl Progress {
    fn note(call: &ToolCall) -> String {
        format!("{NOTE_PREFIX}progress.{}", call.id)
    }

    fn read(history: &History, call: &ToolCall) -> Result<Option<Self>, Error> {
        history.notes().get(&Self::note(call)).map(read_note).transpose()
    }

    fn write(&self, history: &History, call: &ToolCall) -> Result<(), Error> {
        write_note(history.notes(), &Self::note(call), self)
    }

    fn clear(history: &History, call: &ToolCall) {
        history.notes().remove(&Self::note(call));
    }
}

/// The calls of the last round, if the history ends with one, and the results that they have so far.
pub(crate) fn last_round(messages: &[Message]) -> (&[ToolCall], &[Message]) {
    let Some(asked) = messages.iter().rposition(|message| message.role != Role::Tool) else {
        return (&[], &[]);
    };
    (&messages[asked].tool_calls, &messages[asked + 1..])
}

fn unanswered(history: &History) -> Vec<ToolCall> {
    let (calls, results) = last_round(history);
    let answered = |call: &ToolCall| {
        results.iter().any(|result| result.tool_call_id.as_ref() == Some(&call.id))
    };
    calls.iter().filter(|call| !answered(call)).cloned().collect()
}

/// What the round's paused calls wait for.
pub(super) fn pending(history: &History) -> Result<Vec<Pending>, Error> {
    let mut pending = Vec::new();
    for call in unanswered(history) {
        if let Some(Progress::Paused(effects)) = Progress::read(history, &call)? {
            pending.extend(effects::pending(&effects));
        }
    }
    Ok(pending)
}

/// Gives every open call a result, so that the conversation can go on. Finished results are kept.
pub(super) fn close(history: &mut History, listening: Option<&Context>) {
    let sender = history
        .iter()
        .rfind(|message| message.role != Role::Tool)
        .and_then(|asked| asked.sender.clone());
    for call in unanswered(history) {
        let mut result = match Progress::read(history, &call) {
            Ok(Some(Progress::Done(result))) => {
                history.push(Message { sender: sender.clone(), ..result });
                continue;
            }
            Ok(Some(Progress::Paused(_))) => Message::tool_error(
                &call.id,
                "The call was waiting for an approval or an answer, and got none.",
            ),
            Ok(None) | Err(_) => Message::interrupted(&call.id),
        };
        add_trail(&mut result, history.notes());
        listening.inspect(|context| context.announce_result(&call, &result, None));
        history.push(Message { sender: sender.clone(), ..result });
    }
    history.notes().remove_all(NOTE_PREFIX);
}

/// Ends the call's trail. A failure then says which calls below it had succeeded.
fn add_trail(result: &mut Message, notes: &Notes) {
    if let Some(trail) =
        Trail::of(notes, result.tool_call_id.as_deref()).take().filter(|_| result.is_error)
    {
        result.content = format!("{}\n{trail}", result.text()).into();
    }
}

impl Turn<'_> {
    /// Adds a message with calls, mended so that any provider takes it back: ids are distinct and
    /// arguments are JSON objects. A call that had to be mended, or that `allow` refuses, fails instead of running.
    pub(crate) fn push_calls(
        &mut self,
        mut message: Message,
        cut_short: bool,
        mut allow: impl FnMut(&ToolCall) -> Result<(), String>,
    ) -> Result<(), Error> {
        let mut ids = HashSet::new();
        let count = message.tool_calls.len();
        for (index, call) in message.tool_calls.iter_mut().enumerate() {
            if call.id.is_empty() || (count > 1 && !ids.insert(call.id.clone())) {
                call.id = format!("call_{}", &super::unique_id()[..12]);
            }
            if let Err(fault) =
                check_arguments(call, cut_short && index + 1 == count).and_then(|()| allow(call))
            {
                self.context.announce_call(call);
                let result = self.context.finish_call(call, Err(fault.into()));
                call.arguments = "{}".into();
                Progress::Done(result).write(self.history, call)?;
            }
        }
        self.append_masked(message);
        Ok(())
    }

    /// Whether the turn ends in calls without results, as it does after a model's step or a pause.
    pub(crate) fn has_open_calls(&self) -> bool {
        let (calls, results) = last_round(&self.history[self.position() + 1..]);
        results.len() < calls.len()
    }

    /// Runs the last round's open calls. If any of them waits, the turn pauses.
    pub(crate) async fn run_calls(
        &mut self,
        tools: &Toolbox,
        concurrency: usize,
    ) -> Result<(), BoxError> {
        let calls = unanswered(self.history);
        let context = self.context.clone();
        let mut results: Vec<Option<Message>> = vec![None; calls.len()];
        let mut ready = Vec::with_capacity(calls.len());
        for (index, call) in calls.iter().enumerate() {
            match Progress::read(self.history, call)? {
                None => ready.push((index, Vec::new())),
                Some(Progress::Done(result)) => results[index] = Some(result),
                Some(Progress::Paused(effects))
                    if context.tree.decides_any(&effects::pending(&effects)) =>
                {
                    Progress::clear(self.history, call);
                    ready.push((index, effects));
                }
                Some(Progress::Paused(_)) => {}
            }
        }
        context.tree.spend_tool_calls(ready.len())?;
        // Nothing takes effect before the store knows that it might.
        self.save().await?;

        let mut answered = self.append_in_order(&calls, &mut results, 0);
        let running = stream::iter(ready).map(|(index, effects): (usize, Vec<Effect>)| {
            let (call, waited_for) = (&calls[index], effects::pending(&effects));
            let context = context.with_effects(effects, Some(&call.id));
            async move { (index, context.run_call(tools, call, &waited_for).await) }
        });
        let mut running = running.buffer_unordered(concurrency);
        while let Some((index, progress)) = running.next().await {
            let progress = progress?;
            if index != answered || matches!(progress, Progress::Paused(_)) {
                progress.write(self.history, &calls[index])?;
            }
            if let Progress::Done(result) = progress {
                results[index] = Some(result);
                answered = self.append_in_order(&calls, &mut results, answered);
            }
            self.save_soon();
        }
        if answered == calls.len() { Ok(()) } else { Err(context.effects.pause()) }
    }

    /// Moves into the history each result that no earlier call holds up, and says how many are there.
    fn append_in_order(
        &mut self,
        calls: &[ToolCall],
        results: &mut [Option<Message>],
        mut answered: usize,
    ) -> usize {
        while let Some(result) = results.get_mut(answered).and_then(Option::take) {
            Progress::clear(self.history, &calls[answered]);
            self.append(result);
            answered += 1;
        }
        answered
    }
}

fn check_arguments(call: &mut ToolCall, cut_short: bool) -> Result<(), String> {
    if call.arguments.trim().is_empty() && !cut_short {
        call.arguments = "{}".into();
    }
    let text = call.arguments.trim();
    let fault = match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) if text.starts_with('{') => return Ok(()),
        _ if cut_short => "the arguments were cut off by the output limit".to_owned(),
        Ok(_) => "the arguments are not a JSON object".to_owned(),
        Err(error) => format!("the arguments are not valid JSON ({error})"),
    };
    Err(format!(
        "{fault}, so the tool did not run. They began: {}",
        &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
    ))
}

impl Context {
    async fn run_call(
        &self,
        tools: &Toolbox,
        call: &ToolCall,
        waited_for: &[Pending],
    ) -> Result<Progress, Error> {
        self.tree.check_running()?;
        if waited_for.is_empty() {
            self.tree.mark_acted();
        }
        self.announce_call(call);
        let span = trace::execute_tool(self, call);
        let output = tools.call(call, self).instrument(span.clone()).await;
        if let Some(effects) = self.effects.take_if_pausing() {
            return Ok(Progress::Paused(effects));
        }
        let output = match output.map_err(|error| error.downcast::<Error>()) {
            Ok(output) => {
                self.node
                    .lineage()
                    .filter_map(|node| node.trail.as_ref())
                    .for_each(|trail| trail.add(self.agent(), &call.name));
                Ok(output)
            }
            // A child that failed before it reached its decision must not use the decision up.
            Err(Ok(error)) if self.tree.decides_any(waited_for) && !self.tree.has_acted() => {
                return Err(*error);
            }
            Err(error) => {
                // A call that failed because the run is stopping was interrupted, not answered.
                self.tree.check_running()?;
                Err(error.map_or_else(
                    |other| other,
                    |child| ToolError::new(child.public_message()).with_source(*child).into(),
                ))
            }
        };
        self.tree.mark_acted();
        let result = self.finish_call(call, output);
        trace::record_result(self, &span, &result);
        Ok(Progress::Done(result))
    }

    fn announce_call(&self, call: &ToolCall) {
        self.emit(|| EventKind::ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: self.redactor().redact(&call.arguments).into_owned(),
        });
    }

    fn finish_call(&self, call: &ToolCall, output: ToolResult) -> Message {
        let (mut result, cause) = match output {
            Ok(output) => (
                Message {
                    protected: output.protected,
                    ..Message::tool_result(&call.id, output.content)
                },
                None,
            ),
            Err(error) => (Message::tool_error(&call.id, format!("Error: {error}")), Some(error)),
        };
        add_trail(&mut result, self.own_notes());
        self.announce_result(call, &result, cause);
        result
    }

    fn announce_result(&self, call: &ToolCall, result: &Message, cause: Option<BoxError>) {
        self.emit(|| EventKind::ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: result.text().into_owned(),
            is_error: result.is_error,
            cause: cause.map(|error| error_chain(&*error)),
        });
    }
}
