//! The tools of Model Context Protocol servers.

mod builder;
mod program;
mod session;
mod settings;
mod tool;
mod transport;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::{Tool, Variables};

pub use self::builder::McpBuilder;
pub use self::settings::McpSettings;
pub use self::tool::McpTool;

use self::session::Session;
use self::transport::Transport;

/// An MCP server whose settings have been checked. Nothing runs until [`connect`](Self::connect).
///
/// ```no_run
/// # async fn example() -> Result<(), agent_core::BoxError> {
/// use agent_core::Variables;
/// use agent_tools::McpServer;
///
/// let server = McpServer::stdio("files", "npx")
///     .args(["-y", "@modelcontextprotocol/server-filesystem", "./docs"])
///     .inherit_env("PATH")
///     .tools(["read_text_file", "list_directory"])
///     .build()?;
/// let tools = server.connect(&Variables::default()).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct McpServer(Arc<Compiled>);

struct Compiled {
    settings: McpSettings,
    transport: Transport,
    timeout: Duration,
}

/// A server that cannot be reached or used. The message holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("MCP server `{server}`: {problem}")]
#[non_exhaustive]
pub struct McpError {
    /// The server's name in the settings.
    pub server: String,
    /// The cause.
    pub problem: String,
}

impl Compiled {
    fn error(&self, problem: impl ToString) -> McpError {
        let (server, problem) = (self.settings.name.clone(), problem.to_string());
        McpError { server, problem }
    }
}

impl McpServer {
    /// Starts declaring a program that serves over standard input and output.
    pub fn stdio(name: impl Into<String>, command: impl Into<String>) -> McpBuilder {
        let command = Some(command.into());
        McpSettings { command, ..McpSettings::new(name) }.into()
    }

    /// Starts declaring a streamable HTTP server.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> McpBuilder {
        let url = Some(url.into());
        McpSettings { url, ..McpSettings::new(name) }.into()
    }

    /// Starts or reaches the server, and gives its tools. They serve every run, so placeholders
    /// are filled from these `variables`, and never from a run's.
    pub async fn connect(&self, variables: &Variables) -> Result<Vec<McpTool>, McpError> {
        let server = &self.0;
        let resolved = server.transport.resolve(&server.settings, variables);
        let (endpoint, redactor) = resolved.map_err(|error| server.error(error))?;
        let session = Arc::new(Session::new(Arc::clone(server), endpoint, redactor));

        let mut listed = session.list().await?;
        if let Some(wanted) = &server.settings.tools {
            let offered: Vec<&str> = listed.iter().map(|tool| &*tool.name).collect();
            if let Some(missing) = wanted.iter().find(|name| !offered.contains(&name.as_str())) {
                return Err(
                    server.error(format!("it has no tool {missing:?}; its tools are {offered:?}"))
                );
            }
            listed.retain(|tool| wanted.iter().any(|name| *name == tool.name));
        }

        let tools: Vec<_> = listed.into_iter().map(|tool| McpTool::new(tool, &session)).collect();
        let mut seen = HashSet::new();
        let mut names = tools.iter().map(|tool| &tool.definition().name);
        if let Some(name) = names.find(|name| !seen.insert(*name)) {
            return Err(server.error(format!(
                "two of its tools would be called `{name}`: choose one with `tools`"
            )));
        }
        Ok(tools)
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpServer").field(&self.0.settings.name).finish()
    }
}
