//! An assistant's settings, and the system prompt that is built from them.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::template::Template;
use crate::{Context, Faults, OutputSchema, Toolbox, VariableError};

/// What an [`Assistant`](super::Assistant) is told and how it behaves. The builder and agent files
/// both fill it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AssistantSettings {
    /// The system prompt. It may be left out when there is a role and a scope.
    pub prompt: Option<String>,
    /// Who the agent is, such as "a financial analyst".
    pub role: Option<String>,
    /// What it is responsible for.
    pub scope: Option<String>,
    /// Rules to follow, in order.
    pub instructions: Vec<String>,
    /// From 0 to 2. It is sent only when set.
    pub temperature: Option<f64>,
    /// How many of a round's tool calls run at once. The default is 16.
    pub concurrency: usize,
    /// Gives the model an `ask_user` tool, which pauses the run for an answer.
    pub can_ask: bool,
    /// Lets the model answer its delegates' questions. Otherwise those pause the run for the user
    /// to answer.
    pub answers_delegates: bool,
    /// Lets a turn go on without memories when they cannot be looked up. By default the run fails,
    /// since an agent that has forgotten what it was told answers wrongly and nobody can tell.
    pub memory_optional: bool,
}

impl Default for AssistantSettings {
    fn default() -> Self {
        Self {
            prompt: None,
            role: None,
            scope: None,
            instructions: Vec::new(),
            temperature: None,
            concurrency: Toolbox::DEFAULT_CONCURRENCY,
            can_ask: false,
            answers_delegates: false,
            memory_optional: false,
        }
    }
}

/// A system prompt, in sections that each have a fixed lead-in and the author's text.
#[derive(Clone, Debug)]
pub(super) struct Prompt(Vec<(String, Template)>);

impl AssistantSettings {
    /// Checks the settings and compiles their prompt.
    pub(super) fn compile(
        &self,
        output: Option<&OutputSchema>,
        has_computed: bool,
        faults: &mut Faults,
    ) -> Prompt {
        if self.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
            faults.add("temperature", "must be from 0 to 2");
        }
        if self.concurrency == 0 {
            faults.add("concurrency", "must be at least 1");
        }
        let [prompt, role, scope] = [&self.prompt, &self.role, &self.scope]
            .map(|text| text.as_deref().map(str::trim).filter(|text| !text.is_empty()));
        match (prompt, role, scope) {
            _ if has_computed => {}
            (None, None, None) => {
                faults.add("prompt", "an assistant needs a prompt, or a role and a scope")
            }
            (None, Some(_), None) => {
                faults.add("scope", "is needed beside the role, unless there is a prompt")
            }
            (None, None, Some(_)) => {
                faults.add("role", "is needed beside the scope, unless there is a prompt")
            }
            _ => {}
        }

        let mut sections = Vec::new();
        let mut add = |field: String, lead_in: String, text: &str| {
            if text.is_empty() {
                faults.add(field, "is empty: write it or remove it");
            } else if let Some(template) = faults.check(field, Template::parse(text)) {
                sections.push((lead_in, template));
            }
        };
        for (field, lead_in, text) in
            [("role", "Role: ", role), ("scope", "\nScope: ", scope), ("prompt", "\n\n", prompt)]
        {
            if let Some(text) = text {
                add(field.into(), lead_in.into(), text);
            }
        }
        for (index, instruction) in self.instructions.iter().enumerate() {
            let heading = if index == 0 { "\n\nInstructions:" } else { "" };
            add(
                format!("instructions.{index}"),
                format!("{heading}\n{}. ", index + 1),
                instruction.trim(),
            );
        }
        // Some servers only constrain tokens and never show the model the schema.
        if let Some(output) = output {
            let demand =
                "Your final reply must be JSON and nothing else, and must fit this JSON Schema:";
            sections.push((format!("\n\n{demand}\n{}", output.json_schema()), Template::default()));
        }
        if let Some((first, _)) = sections.first_mut() {
            *first = first.trim_start().to_owned();
        }
        Prompt(sections)
    }
}

impl Prompt {
    pub(super) fn render(&self, context: &Context) -> Result<String, VariableError> {
        let mut prompt = String::new();
        for (lead_in, template) in &self.0 {
            prompt += lead_in;
            prompt += &template.render(|name| context.public_variable(name))?;
        }
        Ok(prompt)
    }
}
