//! Behaviour that can be added to any tool.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::{CheckedTool, Tool, ToolResult};
use crate::{Context, ToolDefinition};

/// Methods that every [`Tool`] has.
pub trait ToolExt: Tool + Sized {
    /// Makes each call pause the run until the top caller approves or denies it.
    fn require_approval(self) -> Wrapped<Self> {
        Wrapped { timeout: self.timeout(), needs_approval: true, tool: self }
    }

    /// Sets how long a call may take.
    fn with_timeout(self, timeout: Duration) -> Wrapped<Self> {
        Wrapped { timeout: Some(timeout), needs_approval: false, tool: self }
    }

    /// Calls the tool as an agent would: arguments checked, time limited, a panic caught, secrets masked.
    ///
    /// When one tool calls another this way, a later pause does not make the call happen again.
    fn invoke(
        &self,
        arguments: Value,
        context: &Context,
    ) -> impl Future<Output = ToolResult> + Send {
        async move {
            let tool = CheckedTool::new(self)?;
            let call =
                |arguments, context: Context| async move { tool.call(arguments, &context).await };
            context.invoke_once(&self.definition().name, arguments, call).await
        }
    }
}

impl<T: Tool> ToolExt for T {}

/// A tool with an approval or a timeout added by [`ToolExt`].
#[derive(Clone, Debug)]
pub struct Wrapped<T> {
    tool: T,
    needs_approval: bool,
    timeout: Option<Duration>,
}

#[async_trait]
impl<T: Tool> Tool for Wrapped<T> {
    fn definition(&self) -> &ToolDefinition {
        self.tool.definition()
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        if self.needs_approval {
            context.approval(&self.definition().name, &arguments)?;
        }
        self.tool.call(arguments, context).await
    }

    fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    async fn dry_run(&self, arguments: Value, context: &Context) -> ToolResult<String> {
        self.tool.dry_run(arguments, context).await
    }
}
