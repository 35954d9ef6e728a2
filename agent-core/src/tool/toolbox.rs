//! An agent's tools, checked once and then called safely.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::Value;

use super::{Tool, ToolResult};
use crate::run::catch_panic;
use crate::{Context, Faults, Schema, ToolCall, ToolDefinition};

/// A tool with its compiled schema.
#[derive(Clone, Debug)]
pub(crate) struct CheckedTool<T = Arc<dyn Tool>> {
    tool: T,
    /// `None` for the loop's own tools, which check their arguments themselves.
    schema: Option<Schema>,
}

impl<T: Deref<Target: Tool>> CheckedTool<T> {
    pub(crate) fn new(tool: T) -> Result<Self, Faults> {
        let definition = tool.definition();
        let mut faults = Faults::default();
        faults.check("name", ToolDefinition::check_name(&definition.name));
        let schema = faults.check("parameters", Schema::new(&definition.parameters));
        if definition.parameters.get("type").is_some_and(|kind| kind != "object") {
            faults.add(
                "parameters",
                "must describe an object: put the arguments in a struct with named fields",
            );
        }
        faults.finish().map(|()| Self { tool, schema })
    }

    pub(crate) async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let redactor = context.redactor();
        let mut output = self
            .call_unmasked(arguments, context)
            .await
            .map_err(|error| redactor.redact_error(error))?;
        redactor.redact_content(&mut output.content);
        Ok(output)
    }

    async fn call_unmasked(&self, arguments: Value, context: &Context) -> ToolResult {
        if let Some(schema) = &self.schema {
            schema
                .check(&arguments)
                .map_err(|violations| format!("invalid arguments: {violations}"))?;
        }
        let call = catch_panic("the tool", self.tool.call(arguments, context));
        match self.tool.timeout() {
            None => call.await,
            Some(limit) => tokio::time::timeout(limit, call).await.map_err(|_| {
                format!(
                    "the tool did not finish within {limit:?}; it may or may not have taken effect"
                )
            })?,
        }
    }
}

/// Tools with valid, distinct names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Toolbox {
    definitions: Vec<Arc<ToolDefinition>>,
    tools: Vec<CheckedTool>,
}

impl Toolbox {
    /// Keeps the good tools, and records what is wrong with the others.
    pub(crate) fn new(tools: impl IntoIterator<Item = Arc<dyn Tool>>, faults: &mut Faults) -> Self {
        let mut toolbox = Self::default();
        for tool in tools {
            let field = format!("tools.{}", tool.definition().name);
            if let Some(checked) = faults.nest(&field, CheckedTool::new(tool)) {
                if toolbox.get(&checked.tool.definition().name).is_some() {
                    faults.add(field, "two tools have this name: rename one");
                }
                toolbox.push(checked);
            }
        }
        toolbox
    }

    /// Adds one of the loop's own tools, whose name is known to be free.
    pub(crate) fn add_built_in(&mut self, tool: Arc<dyn Tool>) {
        self.push(CheckedTool { tool, schema: None });
    }

    fn push(&mut self, checked: CheckedTool) {
        self.definitions.push(Arc::new(checked.tool.definition().clone()));
        self.tools.push(checked);
    }

    pub(crate) fn definitions(&self) -> &[Arc<ToolDefinition>] {
        &self.definitions
    }

    fn get(&self, name: &str) -> Option<&CheckedTool> {
        self.tools.get(self.definitions.iter().position(|definition| definition.name == name)?)
    }

    pub(crate) async fn call(&self, call: &ToolCall, context: &Context) -> ToolResult {
        let Some(tool) = self.get(&call.name) else {
            let names: Vec<&str> =
                self.definitions.iter().map(|definition| definition.name.as_str()).collect();
            return Err(
                format!("there is no tool named {:?}; the tools are {names:?}", call.name).into()
            );
        };
        tool.call(serde_json::from_str(&call.arguments)?, context).await
    }
}
