//! The builder of an assistant.

use std::sync::Arc;

use super::ask_user::AskUser;
use super::computed_prompt::ComputedPrompt;
use super::{Assistant, AssistantSettings, Compiled};
use crate::agents::new_profile;
use crate::agents::wiring::{Targets, TaskOptions};
use crate::tools::Toolset;
use crate::{
    AgentKind, AgentRef, BoxError, Context, ContextPolicy, Faults, Memory, Model, OutputSchema,
    Profile, Tool, Toolbox,
};

/// Builds an [`Assistant`], and reports all that is wrong with it at once.
#[derive(Clone, Debug)]
#[must_use]
pub struct AssistantBuilder {
    pub(super) profile: Profile,
    pub(super) settings: AssistantSettings,
    pub(super) memory: Option<Arc<dyn Memory>>,
    pub(super) policy: Option<Arc<dyn ContextPolicy>>,
    pub(super) output: Option<OutputSchema>,
    pub(super) computed_prompt: Option<ComputedPrompt>,
    pub(super) toolsets: Vec<Arc<dyn Toolset>>,
    tools: Vec<Arc<dyn Tool>>,
}

impl AssistantBuilder {
    pub(super) fn new(key: &str) -> Self {
        Self {
            profile: new_profile(key, AgentKind::Assistant),
            settings: AssistantSettings::default(),
            memory: None,
            policy: None,
            output: None,
            computed_prompt: None,
            toolsets: Vec::new(),
            tools: Vec::new(),
        }
    }

    profile_setters!();

    /// Replaces the prompt, role, scope, instructions and the other [settings](AssistantSettings)
    /// at once.
    pub fn settings(mut self, settings: AssistantSettings) -> Self {
        self.settings = settings;
        self
    }

    /// Sets the system prompt, which may hold `#{variables}`.
    pub fn prompt(mut self, prompt: impl Into<String>) -> Self {
        self.settings.prompt = Some(prompt.into());
        self
    }

    /// Sets a function that computes the system prompt once for each turn. If there is also a fixed
    /// prompt, the computed text follows it. Placeholders in that text are not filled.
    pub fn prompt_with<F>(mut self, compute: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        self.computed_prompt = Some(ComputedPrompt::new(compute));
        self
    }

    /// Sets who the agent is, such as "a financial analyst".
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.settings.role = Some(role.into());
        self
    }

    /// Sets what the agent is responsible for.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.settings.scope = Some(scope.into());
        self
    }

    /// Adds the next instruction.
    pub fn instruction(mut self, instruction: impl Into<String>) -> Self {
        self.settings.instructions.push(instruction.into());
        self
    }

    /// Sets the model. Without one, the agent uses its parent's.
    pub fn model(mut self, model: impl Model) -> Self {
        self.profile.model = Some(Arc::new(model));
        self
    }

    /// Sets the sampling temperature, from 0 to 2.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.settings.temperature = Some(temperature);
        self
    }

    /// Adds a tool.
    pub fn tool(self, tool: impl Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = impl Tool>) -> Self {
        self.tools.extend(tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>));
        self
    }

    /// Adds a set of tools that can change. It is asked for its tools before each step.
    pub fn toolset(mut self, toolset: impl Toolset) -> Self {
        self.toolsets.push(Arc::new(toolset));
        self
    }

    /// Removes the tool with this name. This is useful on a [copy](Assistant::copy_as).
    pub fn without_tool(mut self, name: &str) -> Self {
        self.tools.retain(|tool| tool.definition().name != name);
        self
    }

    /// Sets how many of a round's tool calls run at once. The default is 16.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.settings.concurrency = concurrency;
        self
    }

    /// Lets the model delegate to another agent, through a tool that takes a `task`. If that agent
    /// is a [`Proxy`](crate::Proxy), the model gets the proxy's tools instead.
    pub fn delegate(mut self, agent: impl Into<AgentRef>) -> Self {
        self.profile.delegates.push(agent.into());
        self
    }

    /// Lets the model hand the conversation over to another agent.
    pub fn handoff(mut self, agent: impl Into<AgentRef>) -> Self {
        self.profile.handoffs.push(agent.into());
        self
    }

    /// Gives the model an `ask_user` tool, which pauses the run for an answer.
    pub fn can_ask(mut self, can_ask: bool) -> Self {
        self.settings.can_ask = can_ask;
        self
    }

    /// Lets the model answer its delegates' questions. Otherwise those pause the run for the user
    /// to answer.
    pub fn answers_delegates(mut self, answers: bool) -> Self {
        self.settings.answers_delegates = answers;
        self
    }

    /// Gives the agent long-term memory, with its tools.
    pub fn memory(mut self, memory: impl Memory) -> Self {
        self.memory = Some(Arc::new(memory));
        self
    }

    /// Lets a turn go on without memories when they cannot be looked up, instead of failing.
    pub fn memory_optional(mut self, optional: bool) -> Self {
        self.settings.memory_optional = optional;
        self
    }

    /// Sets the policy that chooses which messages the model sees. Without one, it sees all that
    /// fit its context window.
    pub fn context(mut self, policy: impl ContextPolicy) -> Self {
        self.policy = Some(Arc::new(policy));
        self
    }

    /// Makes the answer JSON that fits a schema.
    pub fn output(mut self, schema: OutputSchema) -> Self {
        self.output = Some(schema);
        self
    }

    /// Builds the assistant.
    ///
    /// # Errors
    ///
    /// Returns a fault for each wrong field, such as an invalid key, a missing prompt or model, or
    /// two tools with one name.
    pub fn build(mut self) -> Result<Assistant, Faults> {
        let mut faults = self.profile.faults();
        if self.profile.model.is_none() && self.profile.parent.is_none() {
            faults.add("model", "an assistant needs a model, or a parent to inherit one from");
        }
        let has_computed = self.computed_prompt.is_some();
        let prompt = self.settings.compile(self.output.as_ref(), has_computed, &mut faults);
        let memory_tools = self.memory.iter().flat_map(|memory| memory.tools());
        let asking = self.settings.can_ask.then(AskUser::tool);
        let tools = self.tools.iter().cloned().chain(memory_tools).chain(asking);
        let tools = Toolbox::gather(tools, &mut faults).concurrency(self.settings.concurrency);
        self.profile.tools = tools.definitions().to_vec();

        // Agents named by key are checked by the registry that knows them.
        let held = |links: &[AgentRef]| links.iter().filter_map(AgentRef::held).cloned().collect();
        let targets = Targets {
            delegates: held(&self.profile.delegates),
            handoffs: held(&self.profile.handoffs),
            globals: &[],
        };
        faults.nest("", targets.tools(&self.profile, TaskOptions::default()));
        faults.finish()?;
        Ok(Assistant(Arc::new(Compiled { source: self, prompt, tools })))
    }
}
