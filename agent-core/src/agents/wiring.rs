//! Delegates and handoffs, as the tools that a model sees.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::attachments::Attachments;
use crate::{
    AgentContext, AgentRef, Consulted, Content, Context, Faults, Message, Output, Profile,
    Subagent, Tool, ToolDefinition, ToolResult, subagent,
};

/// The name of a call's one delegation.
const EFFECT: &str = "delegate";

/// A tool that leads to another agent.
#[derive(Debug)]
pub(crate) struct Wire {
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
pub(crate) struct Extras<'a> {
    pub(crate) answers_questions: bool,
    pub(crate) attachments: Option<&'a Attachments>,
}

/// The agents that one agent leads to.
pub(crate) struct Targets<'a> {
    pub(crate) delegates: Vec<Arc<dyn Subagent>>,
    pub(crate) handoffs: Vec<Arc<dyn Subagent>>,
    pub(crate) globals: &'a [Arc<dyn Subagent>],
}

impl Targets<'_> {
    /// The tools for these targets, whose names must not clash with the agent's own.
    pub(crate) fn wire(self, profile: &Profile, extras: Extras<'_>) -> Result<Vec<Wire>, Faults> {
        let is_new = |global: &&Arc<dyn Subagent>| {
            let key = &global.profile().key;
            *key != profile.key
                && !self.handoffs.iter().any(|declared| declared.profile().key == *key)
        };
        let handoffs =
            self.handoffs.iter().chain(self.globals.iter().filter(is_new)).map(Wire::handoff);
        let delegates = self.delegates.iter().flat_map(|target| Wire::delegate(target, extras));
        let wires: Vec<Wire> = delegates.chain(handoffs).collect();

        let mut faults = Faults::default();
        let mut names: HashSet<&str> =
            profile.tools.iter().map(|tool| tool.name.as_str()).collect();
        for wire in wires.iter().filter(|wire| !names.insert(&wire.definition.name)) {
            let field = if wire.kind == Kind::Handoff { "handoffs" } else { "delegates" };
            let (target, name) = (&wire.target.profile().key, &wire.definition.name);
            faults.add(field, format!("`{target}` would be offered as `{name}`, and another tool has that name: rename one"));
        }
        faults.finish().map(|()| wires)
    }
}

impl Wire {
    fn delegate(target: &Arc<dyn Subagent>, extras: Extras<'_>) -> Vec<Self> {
        let Extras { answers_questions, attachments } = extras;
        let profile = target.profile();
        let wire = |definition, kind| Self { definition, target: Arc::clone(target), kind };
        if profile.kind == subagent::Kind::Proxy {
            return profile
                .tools
                .iter()
                .map(|tool| wire(ToolDefinition::clone(tool), Kind::ProxiedTool))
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
        vec![wire(
            ToolDefinition::new(&*profile.key, description, parameters),
            Kind::Task { answers_questions },
        )]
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
    pub(crate) fn takes_over(&self, tool: &str) -> Option<AgentRef> {
        (self.kind == Kind::Handoff && self.definition.name == tool).then(|| self.target())
    }

    fn target(&self) -> AgentRef {
        AgentRef::Agent(Arc::clone(&self.target))
    }
}

/// A wire in one agent's turn.
pub(crate) struct LiveWire {
    pub(crate) wire: Wire,
    pub(crate) agent: AgentContext,
    pub(crate) attachments: Attachments,
}

impl LiveWire {
    async fn give_task(
        &self,
        arguments: &Value,
        agent: &AgentContext,
        hears: bool,
    ) -> ToolResult<Consulted> {
        let target = self.wire.target();
        let text = |name: &str| {
            let given = arguments[name].as_str().filter(|text| !text.is_empty());
            given
                .ok_or_else(|| format!("invalid arguments: `{name}` is required, and must be text"))
        };
        if let (true, Ok(answer)) = (hears, text("answer")) {
            return agent.answer_delegate(EFFECT, &target, text("question_id")?, answer).await;
        }
        let media = self.attachments.pick(&arguments["attachments"])?;
        let task = Message::user(Output { media, ..Output::from(text("task")?) });
        if hears {
            agent.consult(EFFECT, &target, task).await
        } else {
            agent.delegate_as(EFFECT, &target, task).await.map(Consulted::Done)
        }
    }
}

#[async_trait]
impl Tool for LiveWire {
    fn definition(&self) -> &ToolDefinition {
        &self.wire.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let (agent, target) = (self.agent.for_call(context), self.wire.target());
        let key = target.key();
        let output = match self.wire.kind {
            Kind::Handoff => {
                // The result says so, and it must hold even if the round's other calls never finish.
                agent.set_speaker(&target)?;
                format!("The conversation is now with {key}.").into()
            }
            Kind::ProxiedTool => {
                let request = json!({"tool": self.wire.definition.name, "arguments": arguments});
                agent.delegate_as(EFFECT, &target, request.to_string().into()).await?
            }
            Kind::Task { answers_questions } => match self.give_task(&arguments, &agent, answers_questions).await? {
                Consulted::Done(output) => output,
                Consulted::Question { id, text } => {
                    format!("{key} is awaiting your input. It asks: {text}\nCall {key} with your `answer` and the `question_id` {id}").into()
                }
            },
        };
        Ok(Content::from(output).into())
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// What the other agent does is recorded as its own, and is continued and not repeated.
    fn read_only(&self) -> bool {
        true
    }

    fn checks_arguments(&self) -> bool {
        true
    }
}
