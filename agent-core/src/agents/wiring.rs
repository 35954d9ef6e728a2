//! Delegates and handoffs, as the tools that a model sees.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::run::{Errand, Heard};
use crate::{
    AgentRef, Content, Context, Faults, Profile, Subagent, Tool, ToolDefinition, ToolResult,
    subagent,
};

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

/// The agents that one agent leads to.
pub(crate) struct Targets<'a> {
    pub(crate) delegates: Vec<Arc<dyn Subagent>>,
    pub(crate) handoffs: Vec<Arc<dyn Subagent>>,
    pub(crate) globals: &'a [Arc<dyn Subagent>],
}

impl Targets<'_> {
    /// The tools for these targets, whose names must not clash with the agent's own.
    pub(crate) fn wire(
        self,
        profile: &Profile,
        answers_questions: bool,
    ) -> Result<Vec<Wire>, Faults> {
        let is_new = |global: &&Arc<dyn Subagent>| {
            let key = &global.profile().key;
            *key != profile.key
                && !self.handoffs.iter().any(|declared| declared.profile().key == *key)
        };
        let handoffs =
            self.handoffs.iter().chain(self.globals.iter().filter(is_new)).map(Wire::handoff);
        let delegates =
            self.delegates.iter().flat_map(|target| Wire::delegate(target, answers_questions));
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
    fn delegate(target: &Arc<dyn Subagent>, answers_questions: bool) -> Vec<Self> {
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
        let parameters = if answers_questions {
            let (id, answer) = (
                text("The id of the question that you answer."),
                text("In place of a task, your answer to that question."),
            );
            json!({"type": "object", "properties": {"task": task, "question_id": id, "answer": answer}})
        } else {
            json!({"type": "object", "properties": {"task": task}, "required": ["task"]})
        };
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
        (self.kind == Kind::Handoff && self.definition.name == tool)
            .then(|| AgentRef::Agent(Arc::clone(&self.target)))
    }
}

#[async_trait]
impl Tool for Wire {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let target = AgentRef::Agent(Arc::clone(&self.target));
        let key = &self.target.profile().key;
        let text = |name: &str| {
            let given = arguments[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
            given
                .ok_or_else(|| format!("invalid arguments: `{name}` is required, and must be text"))
        };
        let effect = "delegate".to_owned();
        let output = match self.kind {
            Kind::Handoff => {
                // The result says so, and it must hold even if the round's other calls never finish.
                context.set_speaker(key);
                return Ok(format!("The conversation is now with {key}.").into());
            }
            Kind::ProxiedTool => {
                let request = json!({"tool": self.definition.name, "arguments": arguments});
                context.delegate_as(effect, target, request.to_string().into()).await?
            }
            Kind::Task { answers_questions: false } => {
                context.delegate_as(effect, target, text("task")?.into()).await?
            }
            Kind::Task { answers_questions: true } => {
                let errand = match text("answer") {
                    Ok(answer) => {
                        Errand::Answer { question_id: text("question_id")?, text: answer }
                    }
                    Err(_) => Errand::Task(text("task")?),
                };
                match context.delegate_or_hear(effect, target, errand).await? {
                    Heard::Done(output) => output,
                    Heard::Question { id, text } => {
                        format!("{key} is awaiting your input. It asks: {text}\nCall {key} with your `answer` and the `question_id` {id}").into()
                    }
                }
            }
        };
        Ok(Content::from(output).into())
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }
}
