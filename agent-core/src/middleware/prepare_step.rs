//! Choosing the tools of each step.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Middleware, ModelCall, NextModel, Purpose};
use crate::{
    AgentContext, BoxError, Context, MessageRef, ModelResponse, ToolChoice, ToolDefinition,
};

/// Calls a function before each step of each agent, to choose which tools it is offered or must
/// call.
///
/// ```
/// use agent_core::middleware::PrepareStep;
///
/// struct IsStaff;
///
/// let steps = PrepareStep::new(|step| {
///     if step.context().value::<IsStaff>().is_err() {
///         step.forbid("refund");
///     }
///     if step.number() == 0 {
///         step.require("look_up_order");
///     }
/// });
/// ```
pub struct PrepareStep(Box<dyn Fn(&mut StepOptions<'_>) + Send + Sync>);

impl PrepareStep {
    /// Prepares each step with this function.
    pub fn new(prepare: impl Fn(&mut StepOptions<'_>) + Send + Sync + 'static) -> Self {
        Self(Box::new(prepare))
    }
}

impl fmt::Debug for PrepareStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PrepareStep")
    }
}

/// The options of the step that is about to be taken. Changes apply to this step only.
#[derive(Debug)]
pub struct StepOptions<'a> {
    call: ModelCall<'a>,
    context: &'a Context,
    tools: Vec<Arc<ToolDefinition>>,
}

impl<'a> StepOptions<'a> {
    /// The step's number within the agent's turn, from 0.
    pub fn number(&self) -> u32 {
        self.call.step
    }

    /// The context of the agent that is taking the step.
    pub fn context(&self) -> &'a Context {
        self.context
    }

    /// What the model is about to see.
    pub fn messages(&self) -> &'a [MessageRef<'a>] {
        self.call.request.messages
    }

    /// Offers only the tools for which `keep` is true. If this step's reply calls any other, that
    /// call fails.
    ///
    /// A call that an earlier step made is not affected, so one that is waiting for approval still
    /// runs once it is approved. To check a permission at that moment, use [`Middleware::tool`].
    pub fn retain_tools(&mut self, keep: impl Fn(&ToolDefinition) -> bool) {
        self.tools.retain(|tool| keep(tool));
    }

    /// Withholds this tool from this step. See [`StepOptions::retain_tools`].
    pub fn forbid(&mut self, tool: &str) {
        self.retain_tools(|offered| offered.name != tool);
    }

    /// Makes the model call this tool. It has no effect on an agent that does not have the tool.
    pub fn require(&mut self, tool: &str) {
        if let Some(offered) = self.call.request.tools.iter().find(|offered| offered.name == tool) {
            self.call.request.tool_choice = ToolChoice::Tool(&offered.name);
        }
    }

    /// Makes the model call some tool, if any is on offer.
    pub fn require_any(&mut self) {
        self.call.request.tool_choice = ToolChoice::Required;
    }

    /// Makes the model answer without calling a tool.
    pub fn require_answer(&mut self) {
        self.call.request.tool_choice = ToolChoice::None;
    }
}

#[async_trait]
impl Middleware for PrepareStep {
    async fn model(
        &self,
        call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        if call.purpose == Purpose::Aside {
            return next.run(call).await;
        }
        let mut step = StepOptions { call, context, tools: call.request.tools.to_vec() };
        self.0(&mut step);
        let mut call = step.call;
        call.request.tools = &step.tools;
        let is_possible = match call.request.tool_choice {
            ToolChoice::Tool(name) => step.tools.iter().any(|tool| tool.name == name),
            _ => !step.tools.is_empty(),
        };
        if !is_possible {
            call.request.tool_choice = ToolChoice::Auto;
        }
        next.run(call).await
    }
}
