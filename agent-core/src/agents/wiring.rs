//! Delegates and handoffs, as the tools that a model sees.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::attachments::Attachments;
use crate::{
    AgentContext, AgentKind, AgentRef, Consulted, Content, Context, FaultKind, Faults, Message,
    Output, Profile, Subagent, Tool, ToolDefinition, ToolResult,
};

/// The replay name of a call's delegation. Each call makes only one.
const EFFECT: &str = "delegate";

/// A tool that delegates or hands off to another agent.
#[derive(Debug)]
pub(crate) struct AgentTool {
    definition: ToolDefinition,
    target: Arc<dyn Subagent>,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Task { answers_questions: bool },
    ProxiedTool,
    Handoff,
}

/// What a delegate's tool takes besides a task.
#[derive(Clone, Copy, Default)]
pub(crate) struct TaskOptions<'a> {
    pub(crate) answers_questions: bool,
    pub(crate) attachments: Option<&'a Attachments>,
}

/// The agents that one agent can delegate or hand off to.
pub(crate) struct Targets<'a> {
    pub(crate) delegates: Vec<Arc<dyn Subagent>>,
    pub(crate) handoffs: Vec<Arc<dyn Subagent>>,
    pub(crate) globals: &'a [Arc<dyn Subagent>],
}

impl Targets<'_> {
    /// Makes the tools for these targets. Fails if a name clashes with another, or with one of the
    /// agent's own tools.
    pub(crate) fn tools(
        self,
        profile: &Profile,
        options: TaskOptions<'_>,
    ) -> Result<Vec<AgentTool>, Faults> {
        let is_new = |global: &&Arc<dyn Subagent>| {
            let key = &global.profile().key;
            *key != profile.key
                && !self.handoffs.iter().any(|declared| declared.profile().key == *key)
        };
        let handoffs =
            self.handoffs.iter().chain(self.globals.iter().filter(is_new)).map(AgentTool::handoff);
        let delegates =
            self.delegates.iter().flat_map(|target| AgentTool::delegate(target, options));
        let tools: Vec<AgentTool> = delegates.chain(handoffs).collect();

        let mut faults = Faults::default();
        let mut names: HashSet<&str> =
            profile.tools.iter().map(|tool| tool.name.as_str()).collect();
        for tool in tools.iter().filter(|tool| !names.insert(&tool.definition.name)) {
            let field = if tool.kind == Kind::Handoff { "handoffs" } else { "delegates" };
            let (target, name) = (&tool.target.profile().key, &tool.definition.name);
            let fault = format!(
                "`{target}` would be offered as `{name}`, and another tool has that name: \
                 rename one"
            );
            faults.add_as(FaultKind::Duplicate, field, fault);
        }
        faults.finish().map(|()| tools)
    }
}

impl AgentTool {
    fn delegate(target: &Arc<dyn Subagent>, options: TaskOptions<'_>) -> Vec<Self> {
        let TaskOptions { answers_questions, attachments } = options;
        let profile = target.profile();
        let new = |definition, kind| Self { definition, target: Arc::clone(target), kind };
        if profile.kind == AgentKind::Proxy {
            return profile
                .tools
                .iter()
                .map(|tool| new(ToolDefinition::clone(tool), Kind::ProxiedTool))
                .collect();
        }
        let description = match profile.description.trim() {
            "" => format!("Gives a task to the agent {}.", profile.name),
            description => description.to_owned(),
        };
        let text = |description: &str| json!({"type": "string", "description": description});
        let task = text("The task, with all that the agent needs to know: it sees nothing else.");
        let mut parameters = if answers_questions {
            let (id, answer) = (
                text("The id of the question that you answer."),
                text("In place of a task, your answer to that question."),
            );
            json!({"type": "object", "properties": {"task": task, "question_id": id, "answer": answer}})
        } else {
            json!({"type": "object", "properties": {"task": task}, "required": ["task"]})
        };
        if let Some(schema) = attachments.and_then(Attachments::schema) {
            parameters["properties"]["attachments"] = schema;
        }
        let definition = ToolDefinition::new(&*profile.key, description, parameters);
        vec![new(definition, Kind::Task { answers_questions })]
    }

    fn handoff(target: &Arc<dyn Subagent>) -> Self {
        let profile = target.profile();
        let name: String = format!("transfer_to_{}", profile.key).chars().take(64).collect();
        let description =
            format!("Hands the conversation over to {}. {}", profile.name, profile.description);
        let definition = ToolDefinition::new(
            name,
            description.trim_end(),
            json!({"type": "object", "properties": {}}),
        );
        Self { definition, target: Arc::clone(target), kind: Kind::Handoff }
    }

    /// The agent that takes over, if this is the handoff with that tool name.
    pub(crate) fn handoff_target(&self, tool: &str) -> Option<AgentRef> {
        (self.kind == Kind::Handoff && self.definition.name == tool).then(|| self.target())
    }

    fn target(&self) -> AgentRef {
        AgentRef::Agent(Arc::clone(&self.target))
    }
}

/// An [`AgentTool`] with the context of the turn in which it can be called.
pub(crate) struct BoundAgentTool {
    pub(crate) tool: AgentTool,
    pub(crate) agent: AgentContext,
    pub(crate) attachments: Attachments,
}

impl BoundAgentTool {
    async fn give_task(
        &self,
        arguments: &Value,
        agent: &AgentContext,
        answers_questions: bool,
    ) -> ToolResult<Consulted> {
        let target = self.tool.target();
        let text = |name: &str| {
            let given = arguments[name].as_str().filter(|text| !text.is_empty());
            given
                .ok_or_else(|| format!("invalid arguments: `{name}` is required, and must be text"))
        };
        if answers_questions && let Ok(answer) = text("answer") {
            return agent.answer_delegate(EFFECT, &target, text("question_id")?, answer).await;
        }
        let media = self.attachments.pick(&arguments["attachments"])?;
        let task = Message::user(Output::from(text("task")?).with_media(media));
        if answers_questions {
            agent.consult(EFFECT, &target, task).await
        } else {
            agent.delegate_as(EFFECT, &target, task).await.map(Consulted::Done)
        }
    }
}

#[async_trait]
impl Tool for BoundAgentTool {
    fn definition(&self) -> &ToolDefinition {
        &self.tool.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let (agent, target) = (self.agent.for_call(context), self.tool.target());
        let key = target.key();
        let output = match self.tool.kind {
            Kind::Handoff => {
                // The result says that the handoff happened, so it must hold even if the round's
                // other calls never finish.
                agent.set_speaker(&target)?;
                format!("The conversation is now with {key}.").into()
            }
            Kind::ProxiedTool => {
                let request = json!({"tool": self.tool.definition.name, "arguments": arguments});
                agent.delegate_as(EFFECT, &target, request.to_string().into()).await?
            }
            Kind::Task { answers_questions } => {
                match self.give_task(&arguments, &agent, answers_questions).await? {
                    Consulted::Done(output) => output,
                    Consulted::Question { id, text } => Output::from(format!(
                        "{key} is awaiting your input. It asks: {text}\n\
                         Call {key} with your `answer` and the `question_id` {id}"
                    )),
                }
            }
        };
        Ok(Content::from(output).into())
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// The other agent's work is recorded separately, so calling this again continues that work and
    /// does not repeat it.
    fn read_only(&self) -> bool {
        true
    }

    fn checks_arguments(&self) -> bool {
        true
    }
}
