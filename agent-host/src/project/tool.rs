//! Calling one of an agent's tools with no model.

use std::sync::Arc;

use agent_core::{
    Caller, Context, EventKind, History, Memory, Output, Pending, Proxy, Status, Subagent, Tool,
    ToolDefinition,
};
use serde_json::{Value, json};

use super::Project;
use crate::Error;
use crate::assemble::{Assembler, Needs};
use crate::files::{AgentFile, Body};

/// One tool of one agent, with the project's variables and secrets.
#[derive(Clone, Debug)]
pub struct ProjectTool {
    tool: Arc<dyn Tool>,
    /// Holds only this tool, under the key of the agent's root, so that the tool sees the agent's storage.
    proxy: Arc<dyn Subagent>,
}

impl Project {
    /// Starts one tool of an agent. The agent's model is not started, so no API key is needed.
    pub async fn tool(&self, agent: &str, name: &str) -> Result<ProjectTool, Error> {
        let file = self.holder_of(self.file(agent)?, name)?;
        let root = self.root_of(file.key())?;
        let mut needs = Needs::new(&self.0.sources);
        needs.add_tools(file, Some(name));
        let mut assembler = Assembler::connect(&self.0.sources, &needs).await?;
        let tools = tools_of(file, &mut assembler)?;
        self.record_roots(&needs, [root]);

        let names = || tools.iter().map(|tool| tool.definition().name.as_str());
        let unknown = || {
            Error::unknown(
                "tool",
                name,
                names(),
                &format!("declare it in {}", file.document.file().display()),
            )
        };
        let tool = tools
            .iter()
            .find(|tool| tool.definition().name == name)
            .cloned()
            .ok_or_else(unknown)?;
        let registry = assembler
            .empty_registry()
            .agent(Proxy::builder(root).tool(Arc::clone(&tool)).build()?)
            .build()?;
        Ok(ProjectTool { proxy: registry.get(root).ok_or_else(unknown)?, tool })
    }

    /// The tools that an agent's model is offered, its own and its proxy delegates'. Only their MCP servers are started.
    pub async fn tools(&self, agent: &str) -> Result<Vec<ToolDefinition>, Error> {
        let agent = self.file(agent)?;
        let delegates = agent.assistant().into_iter().flat_map(|keys| keys.delegates.iter());
        let proxies = delegates
            .filter_map(|key| self.file(key).ok())
            .filter(|file| matches!(file.body, Body::Proxy));
        let files = Vec::from_iter([agent].into_iter().chain(proxies));
        let mut needs = Needs::new(&self.0.sources);
        for file in &files {
            needs.add_servers(file);
        }
        let mut assembler = Assembler::connect(&self.0.sources, &needs).await?;
        let mut definitions = Vec::new();
        for file in files {
            definitions.extend(
                tools_of(file, &mut assembler)?.iter().map(|tool| tool.definition().clone()),
            );
        }
        Ok(definitions)
    }

    /// Whether this tool of an agent answers from its file, and sends nothing.
    pub fn is_mock(&self, agent: &str, tool: &str) -> bool {
        self.file(agent)
            .and_then(|file| self.holder_of(file, tool))
            .is_ok_and(|file| file.tools.is_mock(tool))
    }

    /// The agent itself, or the proxy among its delegates through which its model is offered this tool.
    fn holder_of<'a>(&'a self, agent: &'a AgentFile, name: &str) -> Result<&'a AgentFile, Error> {
        let delegates = agent.assistant().into_iter().flat_map(|keys| keys.delegates.iter());
        for delegate in delegates.filter_map(|key| self.file(key).ok()) {
            match delegate.body {
                Body::Proxy if delegate.tools.has(name) => return Ok(delegate),
                Body::Proxy => {}
                _ if delegate.key() == name => {
                    return Err(Error::Unknown {
                        what: "tool",
                        name: name.to_owned(),
                        remedy: format!(
                            "that is a delegate, so give it a task with `agents run {name} TEXT`"
                        ),
                    });
                }
                _ => {}
            }
        }
        Ok(agent)
    }
}

fn tools_of<'a>(
    file: &'a AgentFile,
    assembler: &mut Assembler<'a>,
) -> Result<Vec<Arc<dyn Tool>>, Error> {
    let mut found = Vec::new();
    let mut tools = assembler.tools(file, &mut found);
    if !found.is_empty() {
        return Err(Error::Files(found.into_iter().collect()));
    }
    tools.extend(assembler.served_tools(file));
    tools.extend(assembler.memory(file).transpose()?.iter().flat_map(Memory::tools));
    Ok(tools)
}

impl ProjectTool {
    /// The name, description and schema that a model sees.
    pub fn definition(&self) -> &ToolDefinition {
        self.tool.definition()
    }

    /// Calls the tool as a model would, and returns what the model would get.
    ///
    /// If the call needs approval, `approves` is asked. When it says no, nothing is sent and the result is `None`.
    /// A tool that asks a question fails, since only a run can answer one.
    pub async fn call(
        &self,
        caller: impl Into<Caller>,
        arguments: Value,
        mut approves: impl FnMut(&Pending) -> bool,
    ) -> Result<Option<Output>, Error> {
        let caller = caller.into();
        let request = json!({"tool": self.definition().name, "arguments": arguments});
        let mut run =
            self.proxy.run(caller.clone(), request.to_string()).history(History::default());
        loop {
            // A failure's causes are for the operator, so only its event has them.
            let (mut events, mut explained) = (run.stream(), None);
            while let Some(event) = events.next().await {
                if let EventKind::ToolResult { cause, .. } = event.kind {
                    explained = cause;
                }
            }
            let outcome = events.finish().await.map_err(|failed| {
                Error::Tool(explained.map_or_else(|| failed.error.into(), Into::into))
            })?;
            run = match outcome.status {
                Status::Completed(output) => return Ok(Some(output)),
                Status::Paused(pending) if !pending.iter().all(Pending::is_approval) => {
                    let asked = Vec::from_iter(pending.iter().map(ToString::to_string)).join("\n");
                    return Err(Error::Tool(
                        format!("the tool waits for an answer, which only a run can give: {asked}")
                            .into(),
                    ));
                }
                Status::Paused(pending) if pending.iter().all(&mut approves) => self
                    .proxy
                    .resume(caller.clone(), pending.iter().map(Pending::approve))
                    .history(outcome.history),
                Status::Paused(_) => return Ok(None),
            };
        }
    }

    /// The request that the call would send, with secrets masked. Nothing is sent.
    pub async fn dry_run(
        &self,
        caller: impl Into<Caller>,
        arguments: Value,
    ) -> Result<String, Error> {
        let context = Context::for_agent(Arc::clone(&self.proxy), caller)
            .map_err(|error| Error::Tool(error.into()))?;
        self.tool.dry_run(arguments, &context).await.map_err(Error::Tool)
    }
}
