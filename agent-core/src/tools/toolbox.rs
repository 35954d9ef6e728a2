//! An agent's tools, checked once and then called safely.

use std::sync::Arc;

use serde_json::Value;

use super::{Tool, ToolResult};
use crate::run::catch_panic;
use crate::schema::Schema;
use crate::{Context, FaultKind, Faults, ToolDefinition};

/// A tool with its compiled schema.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CheckedTool<'a> {
    pub(crate) tool: &'a dyn Tool,
    /// `None` for a tool that checks its own arguments.
    pub(super) schema: Option<&'a Schema>,
}

/// Checks a tool's definition, and compiles its schema if that is to be used.
pub(super) fn compile(tool: &dyn Tool) -> Result<Option<Schema>, Faults> {
    let definition = tool.definition();
    let mut faults = Faults::default();
    faults.check("name", ToolDefinition::check_name(&definition.name));
    let schema = (!tool.checks_arguments()).then(|| Schema::new(&definition.parameters));
    let schema = schema.and_then(|schema| faults.check("parameters", schema));
    if definition.parameters.get("type").is_some_and(|kind| kind != "object") {
        faults.add(
            "parameters",
            "must describe an object: put the arguments in a struct with named fields",
        );
    }
    faults.finish().map(|()| schema)
}

impl<'a> CheckedTool<'a> {
    pub(crate) fn name(self) -> &'a str {
        &self.tool.definition().name
    }

    pub(crate) async fn call(self, mut arguments: Value, context: &Context) -> ToolResult {
        if let Some(schema) = self.schema {
            let read = schema.read(&mut arguments);
            read.map_err(|violations| format!("invalid arguments: {violations}"))?;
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

/// Tools with valid, distinct names and compiled schemas, for
/// [`Turn::run_calls`](crate::Turn::run_calls).
#[derive(Clone, Debug)]
pub struct Toolbox {
    definitions: Vec<Arc<ToolDefinition>>,
    tools: Vec<(Arc<dyn Tool>, Option<Schema>)>,
    pub(crate) concurrency: usize,
}

impl Default for Toolbox {
    fn default() -> Self {
        Self { definitions: Vec::new(), tools: Vec::new(), concurrency: Self::DEFAULT_CONCURRENCY }
    }
}

impl Toolbox {
    /// How many of a round's calls run at once, unless [set](Toolbox::concurrency).
    pub const DEFAULT_CONCURRENCY: usize = 16;

    /// Checks the tools and compiles their schemas.
    ///
    /// # Errors
    ///
    /// Returns a fault for each invalid name, duplicate name and invalid schema.
    pub fn new(tools: impl IntoIterator<Item = impl Tool>) -> Result<Self, Faults> {
        let mut faults = Faults::default();
        let toolbox = Self::gather(tools, &mut faults);
        faults.finish().map(|()| toolbox)
    }

    /// Like [`Toolbox::new`], but keeps the valid tools, and adds what is wrong with the others to
    /// `faults`.
    pub fn gather(tools: impl IntoIterator<Item = impl Tool>, faults: &mut Faults) -> Self {
        let mut toolbox = Self::default();
        for tool in tools {
            faults.nest(format!("tools.{}", tool.definition().name), toolbox.add(tool));
        }
        toolbox
    }

    /// Checks one more tool and adds it.
    ///
    /// # Errors
    ///
    /// Fails if its name is invalid or taken, or if its schema is invalid.
    pub fn add(&mut self, tool: impl Tool) -> Result<(), Faults> {
        let schema = compile(&tool)?;
        if self.get(&tool.definition().name).is_some() {
            let mut faults = Faults::default();
            faults.add_as(FaultKind::Duplicate, "", "two tools have this name: rename one");
            return Err(faults);
        }
        self.definitions.push(Arc::new(tool.definition().clone()));
        self.tools.push((Arc::new(tool), schema));
        Ok(())
    }

    /// Adds each of `other`'s tools whose name is not taken.
    pub fn merge(&mut self, other: &Self) {
        for (definition, tool) in other.definitions.iter().zip(&other.tools) {
            if self.get(&definition.name).is_none() {
                self.definitions.push(Arc::clone(definition));
                self.tools.push(tool.clone());
            }
        }
    }

    /// Sets how many of a round's calls run at once. Zero is treated as one.
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// The definitions to send to a model.
    pub fn definitions(&self) -> &[Arc<ToolDefinition>] {
        &self.definitions
    }

    pub(crate) fn get(&self, name: &str) -> Option<CheckedTool<'_>> {
        let place = self.definitions.iter().position(|definition| definition.name == name)?;
        let (tool, schema) = self.tools.get(place)?;
        Some(CheckedTool { tool: &**tool, schema: schema.as_ref() })
    }
}

/// The result of a call to a tool that the model was not offered.
pub(crate) fn no_such_tool<'a>(name: &str, offered: impl Iterator<Item = &'a str>) -> String {
    format!("there is no tool named {name:?}; the tools are {:?}", Vec::from_iter(offered))
}
