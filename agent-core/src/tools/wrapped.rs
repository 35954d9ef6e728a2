//! Behaviour that can be added to any tool.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::toolbox::compile;
use super::{CheckedTool, NoDryRun, Tool, ToolOutput, ToolResult};
use crate::{Context, ToolDefinition};

/// Methods that every [`Tool`] has.
pub trait ToolExt: Tool + Sized {
    /// Makes each call pause the run until the application approves or denies it (human in the
    /// loop).
    fn require_approval(self) -> Wrapped<Self> {
        Wrapped { tool: self, change: Change::Approval }
    }

    /// Sets how long a call may take.
    fn with_timeout(self, timeout: Duration) -> Wrapped<Self> {
        Wrapped { tool: self, change: Change::Timeout(timeout) }
    }

    /// Declares that the tool [changes nothing](Tool::read_only).
    fn assume_read_only(self) -> Wrapped<Self> {
        Wrapped { tool: self, change: Change::ReadOnly }
    }

    /// Declares that a call is [safe to make again](Tool::idempotent) after a crash.
    fn assume_idempotent(self) -> Wrapped<Self> {
        Wrapped { tool: self, change: Change::Idempotent }
    }

    /// Makes a successful result the agent's answer, so that the model is not called again.
    fn ending_turn(self) -> Wrapped<Self> {
        Wrapped { tool: self, change: Change::EndsTurn }
    }

    /// Calls the tool as an agent would. The call goes through the middleware, its arguments are
    /// validated, its timeout applies, a panic is caught, and secrets in the result are masked.
    ///
    /// When a tool or an agent calls another tool this way, the call is recorded, and is not made
    /// again when the turn is continued.
    ///
    /// # Errors
    ///
    /// Fails if the arguments are invalid, or if the tool fails, times out or pauses the run.
    fn invoke(
        &self,
        arguments: Value,
        context: &Context,
    ) -> impl Future<Output = ToolResult> + Send {
        async move {
            let schema = compile(self)?;
            context.invoke(CheckedTool { tool: self, schema: schema.as_ref() }, arguments).await
        }
    }
}

impl<T: Tool> ToolExt for T {}

/// A tool with one thing changed by [`ToolExt`].
#[derive(Clone, Debug)]
pub struct Wrapped<T> {
    tool: T,
    change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Approval,
    Timeout(Duration),
    ReadOnly,
    Idempotent,
    EndsTurn,
}

#[async_trait]
impl<T: Tool> Tool for Wrapped<T> {
    fn definition(&self) -> &ToolDefinition {
        self.tool.definition()
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        if self.change == Change::Approval {
            let name = &self.definition().name;
            // A tool that can show its request has that approved too.
            match self.tool.dry_run(arguments.clone(), context).await {
                Ok(request) => context.approval_of_request(name, &arguments, &request)?,
                Err(error) if error.is::<NoDryRun>() => context.approval(name, &arguments)?,
                Err(error) => return Err(error),
            }
        }
        let result = self.tool.call(arguments, context).await;
        if self.change == Change::EndsTurn { result.map(ToolOutput::end_turn) } else { result }
    }

    fn timeout(&self) -> Option<Duration> {
        match self.change {
            Change::Timeout(timeout) => Some(timeout),
            _ => self.tool.timeout(),
        }
    }

    fn read_only(&self) -> bool {
        match self.change {
            Change::ReadOnly => true,
            // A tool that needs approval is assumed to change something.
            Change::Approval => false,
            _ => self.tool.read_only(),
        }
    }

    fn idempotent(&self) -> bool {
        match self.change {
            Change::ReadOnly | Change::Idempotent => true,
            Change::Approval => self.tool.idempotent() && !self.tool.read_only(),
            _ => self.tool.idempotent(),
        }
    }

    fn needs_approval(&self) -> bool {
        self.change == Change::Approval || self.tool.needs_approval()
    }

    fn checks_arguments(&self) -> bool {
        self.tool.checks_arguments()
    }

    async fn dry_run(&self, arguments: Value, context: &Context) -> ToolResult<String> {
        self.tool.dry_run(arguments, context).await
    }
}
