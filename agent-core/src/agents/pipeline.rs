//! Agents that run one after another.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{new_profile, rekey};
use crate::template::{JsonTemplate, Template, value_text};
use crate::{
    AgentKind, AgentRef, BoxError, Error, Faults, Message, Output, Profile, Reply, Subagent, Turn,
    Variables,
};

/// Runs agents in order, and answers with the last one's answer.
///
/// Each answer is the next step's request, unless that step has an [input](Step::input). It is also
/// a variable for later steps, under the agent's key: `#{extract.vendor}`.
#[derive(Clone, Debug)]
pub struct Pipeline(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: PipelineBuilder,
    /// Each step's input template, if it has one.
    inputs: Vec<Option<JsonTemplate>>,
}

/// One step of a [`Pipeline`]. An agent or its key converts into it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// The agent to run.
    pub agent: AgentRef,
    /// Its request, as text or JSON with placeholders. `#{input}` is the pipeline's own request.
    #[serde(default)]
    pub input: Option<Value>,
}

impl Step {
    /// Creates a step whose request is the previous step's answer.
    pub fn new(agent: impl Into<AgentRef>) -> Self {
        Self { agent: agent.into(), input: None }
    }

    /// Sets the step's request: text, or JSON such as a proxy's `{"tool", "arguments"}`.
    #[must_use]
    pub fn input(mut self, template: impl Into<Value>) -> Self {
        self.input = Some(template.into());
        self
    }
}

impl<A: Into<AgentRef>> From<A> for Step {
    fn from(agent: A) -> Self {
        Self::new(agent)
    }
}

impl Pipeline {
    /// Returns a builder for a pipeline with this key.
    pub fn builder(key: impl AsRef<str>) -> PipelineBuilder {
        PipelineBuilder { profile: new_profile(key, AgentKind::Custom), inputs: Vec::new() }
    }

    /// Returns a builder for a copy of this pipeline under a new key. The original is not changed.
    pub fn copy_as(&self, key: impl AsRef<str>) -> PipelineBuilder {
        let mut copy = self.0.source.clone();
        rekey(&mut copy.profile, key.as_ref());
        copy
    }
}

#[async_trait]
impl Subagent for Pipeline {
    fn profile(&self) -> &Profile {
        &self.0.source.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        let context = turn.context();
        let mut output = Output::from(&turn.request().content);
        let mut own = Variables::default();
        own.set("input", output.to_value());
        let mut lookup = |name: &str| {
            own.get(name)
                .map_or_else(|| context.public_variable(name), |input| Ok(Cow::Borrowed(input)))
        };
        for (index, (agent, input)) in self.profile().steps.iter().zip(&self.0.inputs).enumerate() {
            let task = match input {
                Some(template) => {
                    Message::user(&*value_text(&template.render(&mut lookup).map_err(Error::from)?))
                }
                None => Message::user(output),
            };
            output = context.delegate_as(&format!("step {index}"), agent, task).await?;
        }
        Ok(output.into())
    }
}

/// Builds a [`Pipeline`], and reports all that is wrong with it at once.
#[derive(Clone, Debug)]
#[must_use]
pub struct PipelineBuilder {
    profile: Profile,
    inputs: Vec<Option<Value>>,
}

impl PipelineBuilder {
    profile_setters!();

    /// Adds the next step.
    pub fn step(mut self, step: impl Into<Step>) -> Self {
        let step = step.into();
        self.profile.steps.push(step.agent);
        self.inputs.push(step.input);
        self
    }

    /// Builds the pipeline.
    ///
    /// # Errors
    ///
    /// Returns a fault for each wrong field, such as an invalid key, no steps or a malformed input
    /// template.
    pub fn build(self) -> Result<Pipeline, Faults> {
        let mut faults = self.profile.faults();
        if self.inputs.is_empty() {
            faults.add("steps", "a pipeline needs at least one step");
        }
        let compile = |(index, input): (usize, &Option<Value>)| {
            faults.check(format!("steps.{index}.input"), compile_input(input.as_ref()?))
        };
        let inputs = self.inputs.iter().enumerate().map(compile).collect();
        faults.finish()?;
        Ok(Pipeline(Arc::new(Compiled { source: self, inputs })))
    }
}

/// Compiles a step's input. A string that holds JSON is treated as JSON, so that no value can break
/// out of it.
fn compile_input(input: &Value) -> Result<JsonTemplate, BoxError> {
    let Value::String(text) = input else {
        return Ok(JsonTemplate::parse(input)?);
    };
    let tree = |text: &str| {
        serde_json::from_str(text).ok().filter(|json: &Value| json.is_object() || json.is_array())
    };
    if let Some(tree) = tree(text) {
        return Ok(JsonTemplate::parse(&tree)?);
    }
    if tree(&Template::parse(text)?.render(|_| Ok::<_, BoxError>(Value::from(0)))?).is_some() {
        let fault = "a placeholder in JSON needs quotes, and then keeps its value's type: \
                     write \"#{name}\"";
        return Err(fault.into());
    }
    Ok(JsonTemplate::parse(input)?)
}
