//! Runs one tool call through the middleware, whether a model or code made it.

use serde_json::Value;

use super::scope::{Edit, Scope};
use crate::log::{Entry, Safety};
use crate::middleware::{NextTool, ToolInvocation};
use crate::sync::lock;
use crate::tools::CheckedTool;
use crate::{BoxError, Content, Context, Error, Faults, Part, Tool, ToolOutput, ToolResult};

pub(super) fn safety(tool: &dyn Tool) -> Safety {
    let (read_only, needs_approval) = (tool.read_only(), tool.needs_approval());
    Safety { read_only, idempotent: tool.idempotent(), needs_approval }
}

impl Context {
    /// Makes one attempt at a call whose start has been saved. Returns `None` if the call paused.
    pub(super) async fn attempt_call(
        &self,
        scope: Scope,
        tool: CheckedTool<'_>,
        arguments: Value,
    ) -> Option<ToolResult> {
        let (frame, call) = (scope.frame, self.with_scope(scope));
        let mut result = call.dispatch(ToolInvocation::new(tool, arguments)).await;
        // The approver edited a call that a middleware had paused. If an outer middleware then
        // changes the edited arguments, the approver is asked again.
        while let Some(edit) = call.scope.restart_for_edit(&self.tree.journal, true) {
            result = with_edit_notice(&edit, Box::pin(call.dispatch(edited(tool, &edit))).await);
        }

        if call.is_pausing() {
            call.record_pause();
            return None;
        }
        if let Err(error) = &result
            && self.reopen_decisions(frame)
        {
            let fault = format!(
                "`{}` failed before it came to its decision, which is still pending: {error}",
                tool.name()
            );
            lock(&self.tree.decision_error)
                .get_or_insert(Error::from(Faults::one("decisions", fault)));
            return None;
        }
        Some(result)
    }

    async fn dispatch(&self, call: ToolInvocation<'_>) -> ToolResult {
        match self.node.chain.middleware.as_slice() {
            [] => self.execute(call).await,
            chain => self.mask_result(NextTool::new(chain, self).run(call).await),
        }
    }

    /// Calls the tool itself, at the end of the middleware chain.
    pub(crate) async fn execute(&self, call: ToolInvocation<'_>) -> ToolResult {
        let tool = call.tool;
        let mut result = self.call_tool(call).await;
        // The approver saw the arguments after the middleware had run, so the edit skips the
        // middleware.
        while let Some(edit) = self.scope.restart_for_edit(&self.tree.journal, false) {
            result = with_edit_notice(&edit, Box::pin(self.call_tool(edited(tool, &edit))).await);
        }
        result
    }

    async fn call_tool(&self, call: ToolInvocation<'_>) -> ToolResult {
        let ToolInvocation { tool, mut arguments, is_changed } = call;
        if is_changed && self.scope.frame != 0 {
            let shown = self.mask().arguments(&mut arguments);
            self.record(Entry::Changed { frame: self.scope.frame, arguments: shown });
            self.save().await?;
        }
        self.mask_result(tool.call(arguments, self).await)
    }

    fn mask_result(&self, result: ToolResult) -> ToolResult {
        let mut output = result.map_err(|error| self.redactor().redact_error(error))?;
        self.mask().content(&mut output.content);
        Ok(output)
    }

    /// Makes a call that code asked for. It is recorded, so that a continued turn does not repeat
    /// it.
    pub(crate) async fn invoke(&self, tool: CheckedTool<'_>, mut arguments: Value) -> ToolResult {
        if self.scope.frame == 0 {
            return self.dispatch(ToolInvocation::new(tool, arguments)).await;
        }
        let shown = self.mask().arguments(&mut arguments);
        let (name, safety) = (tool.name(), safety(tool.tool));
        let key = format!("invoke {name} {shown}");
        let as_output = |(content, protected)| ToolOutput { content, protected, ends_turn: false };
        let frame = match self.scope.claim(&key) {
            Some(earlier) if self.tree.journal.lock().state.is_blocked(earlier) => {
                return Err(self.scope.pause());
            }
            Some(frame) if self.may_repeat(frame, safety) => {
                self.record(Entry::Resumed { frame });
                frame
            }
            Some(earlier) => return self.replay(earlier, name).map(as_output),
            None if self.is_pausing() => return Err(self.scope.pause()),
            None => {
                let (parent, tool) = (self.scope.frame, name.to_owned());
                self.record(Entry::Call {
                    parent,
                    position: None,
                    key,
                    tool,
                    arguments: shown,
                    safety,
                })
            }
        };
        self.save().await?;
        let scope = Scope::replaying(&self.tree.journal.lock().state, frame, self.scope.origin);
        match Box::pin(self.attempt_call(scope, tool, arguments)).await {
            Some(result) => {
                let result = result.map(|output| (output.content, output.protected));
                self.finish(frame, result).await.map(as_output)
            }
            None => Err(self.scope.pause()),
        }
    }
}

fn edited<'a>(tool: CheckedTool<'a>, edit: &Edit) -> ToolInvocation<'a> {
    ToolInvocation { tool, arguments: edit.parsed_arguments(), is_changed: true }
}

/// Tells the model about an edit. Otherwise it would believe that the call ran as it wrote it.
fn with_edit_notice(edit: &Edit, result: ToolResult) -> ToolResult {
    let notice = format!("[The approver changed the arguments to {}]", edit.arguments);
    let mut output = result.map_err(|error| -> BoxError { format!("{error}\n{notice}").into() })?;
    match &mut output.content {
        _ if output.ends_turn => {}
        Content::Parts(parts) => parts.push(Part::text(notice)),
        content => *content = format!("{}\n{notice}", content.text()).into(),
    }
    Ok(output)
}
