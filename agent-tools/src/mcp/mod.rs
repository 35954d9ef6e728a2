//! The tools of Model Context Protocol servers.

mod builder;
mod call;
mod connection;
mod discovery;
mod http;
mod message_limit;
mod program;
mod question;
mod result;
mod routing;
mod session;
mod settings;
mod tool;
mod toolset;
mod transport;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::Variables;

pub use self::builder::McpBuilder;
pub use self::settings::McpSettings;
pub use self::tool::McpTool;
pub use self::toolset::McpToolset;

use self::session::Session;
use self::transport::Transport;

/// An MCP server whose settings have been checked. Nothing runs until its tools are asked for.
///
/// ```no_run
/// # fn example() -> Result<(), agent_core::BoxError> {
/// use agent_core::Variables;
/// use agent_tools::McpServer;
///
/// let server = McpServer::stdio("files", "npx")
///     .args(["-y", "@modelcontextprotocol/server-filesystem", "./docs"])
///     .inherit_env("PATH")
///     .tools(["read_text_file", "list_directory"])
///     .build()?;
/// let files = server.toolset(&Variables::default())?; // give it to an assistant with `.toolset(files)`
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

    /// Returns a toolset that offers the server's current tools at each step. While the server is down, an
    /// agent runs without them.
    ///
    /// One toolset serves every run, so placeholders are filled from these `variables`, and never from a
    /// run's.
    ///
    /// # Errors
    ///
    /// Fails if a placeholder has no value, or if a secret would be sent unencrypted.
    pub fn toolset(&self, variables: &Variables) -> Result<McpToolset, McpError> {
        self.session(variables).map(McpToolset::new)
    }

    /// Starts or connects to the server, and returns the tools that it has now. Use it for an agent that
    /// cannot work without them.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`toolset`](Self::toolset), or if the server is down or lacks a tool
    /// that the settings name.
    pub async fn connect(&self, variables: &Variables) -> Result<Vec<McpTool>, McpError> {
        let session = self.session(variables)?;
        match McpTool::choose(session.list().await?.0, &session) {
            (tools, None) => Ok(tools),
            (_, Some(missing)) => Err(self.0.error(missing)),
        }
    }

    fn session(&self, variables: &Variables) -> Result<Arc<Session>, McpError> {
        let resolved = self.0.transport.resolve(&self.0.settings, variables);
        let (endpoint, redactor) = resolved.map_err(|error| self.0.error(error))?;
        Ok(Arc::new(Session::new(Arc::clone(&self.0), endpoint, redactor)))
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpServer").field(&self.0.settings.name).finish()
    }
}
