//! Runs one round of a model's tool calls concurrently, and records the results in call order.

use std::collections::{BTreeMap, HashSet};

use futures_util::{StreamExt, stream};
use serde::de::IgnoredAny;
use tracing::Instrument;

use super::call::safety;
use super::scope::Scope;
use super::trace;
use crate::log::Entry;
use crate::tools::no_such_tool;
use crate::{
    BoxError, Context, Error, EventKind, Message, Role, ToolCall, ToolError, ToolOutput,
    ToolResult, Toolbox, Turn, error_chain,
};

const MAX_QUOTED_BYTES: usize = 500;

/// A call that is to be run.
struct RunnableCall<'a> {
    call: &'a ToolCall,
    /// The position of its result in the conversation.
    position: usize,
    /// Its frame, if an earlier run began it.
    earlier: Option<u64>,
}

/// Tool calls.
///
/// An agent of your own that loops over these methods is as durable as an
/// [`Assistant`](crate::Assistant). Everything that it needs to continue is in the history, so
/// begin each iteration with [`Turn::run_calls`].
impl Turn<'_> {
    /// Adds a reply that has tool calls to the history.
    ///
    /// The reply is repaired so that any provider will accept it in a later request: ids are made
    /// distinct, and broken arguments become `{}`. A call whose arguments were broken, or that was
    /// [refused](ToolCall::refuse), gets an error as its result and does not run.
    ///
    /// Set the reply's `cut` if the model ran out of tokens.
    pub fn push_calls(&mut self, mut reply: Message) {
        self.context.mask().message(&mut reply);
        let (mut ids, mut refused) = (HashSet::new(), Vec::new());
        let (count, is_cut) = (reply.tool_calls.len(), std::mem::take(&mut reply.cut));
        for (index, call) in reply.tool_calls.iter_mut().enumerate() {
            if call.id.is_empty() || (count > 1 && !ids.insert(call.id.clone())) {
                call.id = format!("call_{}", &super::unique_id()[..12]);
            }
            let broken = check_arguments(call, is_cut && index + 1 == count).err();
            let refusal = call.refusal.take().map(String::from);
            if let Some(fault) = broken.clone().or(refusal) {
                self.context.emit_tool_call(call);
                refused.push((index, self.context.result_of(call, None, Err(fault.into()))));
            }
            if broken.is_some() {
                call.arguments = "{}".into();
            }
        }
        // A refusal is written together with its call. Otherwise a crash in between would let the
        // call run.
        self.add(reply, |position| {
            refused
                .into_iter()
                .map(move |(index, result)| Entry::message(position + 1 + index, result))
        });
    }

    /// The calls of this agent's last reply in this turn, and the results that they have so far.
    pub fn last_round(&self) -> (&[ToolCall], &[Message]) {
        let Some(index) = self.last_reply() else { return (&[], &[]) };
        let (calls, after) = (&self.history[index].tool_calls, &self.history[index + 1..]);
        let answered = after.iter().take_while(|message| message.role == Role::Tool).count();
        (calls, &after[..answered])
    }

    fn last_reply(&self) -> Option<usize> {
        let since = self.history.index_from(self.since);
        let own = self.history.get(since..)?;
        let index =
            own.iter().rposition(|message| message.role == Role::Assistant && !message.cut)?;
        (own[index].sender.as_ref() == Some(self.context.node.key())).then_some(since + index)
    }

    /// Runs each call of the last reply that has no result yet. If there is none, it does nothing.
    ///
    /// Each call's start is saved before the call runs. A call that an earlier run left in flight
    /// is run again only if its tool is [idempotent](crate::Tool::idempotent). A tool's failure
    /// becomes that call's result.
    ///
    /// # Errors
    ///
    /// If any call pauses, this waits for the others and then returns the error that pauses the
    /// turn. It also fails if the run is stopped or its budget runs out.
    pub async fn run_calls(&mut self, tools: &Toolbox) -> Result<(), BoxError> {
        let (calls, results) = self.last_round();
        if results.len() >= calls.len() {
            return Ok(());
        }
        let context: &Context = self.context;
        let ready = context.runnable_calls(calls, tools);
        let result = async {
            context.tree.spend_tool_calls(ready.len())?;
            if let [only] = ready.as_slice() {
                return context.run_call(tools, only).await;
            }
            let running =
                stream::iter(0..ready.len()).map(|at| context.run_call(tools, &ready[at]));
            let mut running = running.buffer_unordered(tools.concurrency);
            while let Some(ended) = running.next().await {
                ended?;
                context.tree.journal.save_soon();
            }
            Ok(())
        };
        let result = result.await;
        self.sync();
        result?;
        let (calls, results) = self.last_round();
        if results.len() < calls.len() { Err(self.context.scope.pause()) } else { Ok(()) }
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
    /// Returns the open calls that can be run. A call that was cut off and cannot be repeated gets
    /// its result here.
    fn runnable_calls<'a>(&self, calls: &'a [ToolCall], tools: &Toolbox) -> Vec<RunnableCall<'a>> {
        let turn = self.scope.origin.turn;
        let mut ready = Vec::with_capacity(calls.len());
        {
            let state = &self.tree.journal.lock().state;
            let conversation = state.conversation(turn);
            let first = conversation.round.as_ref().map_or(0, |round| round.first);
            let begun: BTreeMap<usize, u64> = state
                .children(turn)
                .filter_map(|(id, frame)| Some((frame.as_work()?.position?, id)))
                .collect();
            for (position, _) in conversation.open_calls() {
                let earlier = begun.get(&position).copied();
                if let Some(call) = calls.get(position - first)
                    && !earlier.is_some_and(|frame| state.is_blocked(frame))
                {
                    ready.push(RunnableCall { call, position, earlier });
                }
            }
        }
        ready.retain(|RunnableCall { call, position, earlier }| {
            let safety = || tools.get(&call.name).map(|it| safety(it.tool)).unwrap_or_default();
            if earlier.is_none_or(|frame| self.may_repeat(frame, safety())) {
                return true;
            }
            let result = self.tree.journal.lock().state.unfinished(turn, *position, &call.id);
            self.emit_tool_result(call, &result, None);
            self.record(Entry::message(*position, result));
            false
        });
        ready
    }

    /// Runs one call. Its start is recorded before the future is polled, so that calls which start
    /// together share one write.
    fn run_call<'a>(
        &'a self,
        tools: &'a Toolbox,
        &RunnableCall { call, position, earlier }: &'a RunnableCall<'_>,
    ) -> impl Future<Output = Result<(), Error>> + Send + 'a {
        let (tool, origin) = (tools.get(&call.name), self.scope.origin);
        let scope = self.tree.check_running().map(|()| {
            let mut log = self.tree.journal.lock();
            if let Some(frame) = earlier {
                log.append(origin, Entry::Resumed { frame });
                return Scope::replaying(&log.state, frame, origin);
            }
            let entry = Entry::Call {
                parent: origin.turn,
                position: Some(position),
                key: String::new(),
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
                safety: tool.map(|tool| safety(tool.tool)).unwrap_or_default(),
            };
            Scope::new(log.append(origin, entry), origin)
        });
        async move {
            let scope = scope?;
            let frame = scope.frame;
            self.save().await?;
            self.emit_tool_call(call);
            let span = trace::execute_tool(self, call);
            let output = match (tool, serde_json::from_str(&call.arguments)) {
                (Some(tool), Ok(arguments)) => {
                    self.attempt_call(scope, tool, arguments).instrument(span.clone()).await
                }
                (None, _) => {
                    let names = tools.definitions().iter().map(|tool| tool.name.as_str());
                    Some(Err(no_such_tool(&call.name, names).into()))
                }
                (_, Err(error)) => Some(Err(error.into())),
            };
            let output = match output {
                None => return Ok(()),
                Some(Ok(output)) => Ok(output),
                Some(Err(error)) => {
                    // If the whole run is stopping, the call was interrupted and has no result.
                    self.tree.check_running()?;
                    Err(hide_details(error))
                }
            };
            let result = self.result_of(call, Some(frame), output);
            trace::record_result(self, &span, &result);
            self.record(Entry::message(position, result));
            Ok(())
        }
    }

    fn emit_tool_call(&self, call: &ToolCall) {
        self.emit(|| EventKind::ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: self.redactor().redact(&call.arguments).into_owned(),
        });
    }

    fn result_of(&self, call: &ToolCall, frame: Option<u64>, output: ToolResult) -> Message {
        let (result, cause) = match output {
            Ok(output) => {
                let ToolOutput { content, protected, ends_turn } = output;
                (Message { protected, ends_turn, ..Message::tool_result(&call.id, content) }, None)
            }
            Err(error) => {
                let mut result =
                    Message::tool_error(&call.id, self.masked(&format!("Error: {error}")));
                if let Some(frame) = frame {
                    self.tree.journal.lock().state.append_effects(frame, &mut result);
                }
                (result, Some(error))
            }
        };
        self.emit_tool_result(call, &result, cause);
        result.with_sender(self.node.key().clone())
    }

    pub(super) fn emit_tool_result(
        &self,
        call: &ToolCall,
        result: &Message,
        cause: Option<BoxError>,
    ) {
        self.emit(|| EventKind::ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: result.text().into_owned(),
            is_error: result.is_error,
            cause: cause.map(|error| self.masked(&error_chain(&*error))),
        });
    }
}

/// Hides the details of a delegate's failure. The parent's model may read only what an end user
/// may.
fn hide_details(error: BoxError) -> BoxError {
    match error.downcast::<Error>() {
        Ok(child) => ToolError::new(child.public_message()).with_source(*child).into(),
        Err(other) => other,
    }
}
