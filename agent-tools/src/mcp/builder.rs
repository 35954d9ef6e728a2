//! Declaring an MCP server in Rust.

use std::path::PathBuf;
use std::sync::Arc;

use agent_core::http::Client;
use agent_core::settings::{self, within};
use agent_core::{Faults, ToolDefinition};

use super::transport::Transport;
use super::{Compiled, McpServer, McpSettings};

/// Builds an MCP server by filling in [`McpSettings`], which explains each setting. Use `From` to start from
/// loaded settings.
#[derive(Debug, Clone)]
#[must_use]
pub struct McpBuilder {
    settings: McpSettings,
    base: PathBuf,
    client: Client,
}

impl From<McpSettings> for McpBuilder {
    fn from(settings: McpSettings) -> Self {
        Self { settings, base: PathBuf::new(), client: Client::default() }
    }
}

impl McpBuilder {
    crate::setters::http_setters!(
        timeout = "connecting, listing and each call. The default is 60 s"
    );

    /// Adds arguments for the program.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets one of the program's environment variables. The value may hold placeholders.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.env.insert(name.into(), value.into());
        self
    }

    /// Passes on one of this process's environment variables, such as `PATH`.
    pub fn inherit_env(mut self, name: impl Into<String>) -> Self {
        self.settings.inherit_env.push(name.into());
        self
    }

    /// Sets the folder in which the program starts, and that a relative `cwd` starts from.
    pub fn base_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.base = folder.into();
        self
    }

    /// Adds a header, whose value may hold placeholders.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.headers.insert(name.into(), value.into());
        self
    }

    /// Offers only these tools, by the server's names.
    pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.tools = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Puts this before each tool's name.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.prefix = prefix.into();
        self
    }

    /// Limits the text that the model gets from a call, to 200,000 characters by default.
    pub fn max_result_chars(mut self, chars: usize) -> Self {
        self.settings.max_result_chars = chars;
        self
    }

    /// Checks every setting. It starts no process and opens no connection.
    ///
    /// # Errors
    ///
    /// Returns every fault, such as a malformed URL, or arguments for a server that has no `command`.
    pub fn build(self) -> Result<McpServer, Faults> {
        let compiled = crate::compile(|faults| self.compile(faults))?;
        Ok(McpServer(Arc::new(compiled)))
    }

    fn compile(self, faults: &mut Faults) -> Option<Compiled> {
        let Self { settings, base, client } = self;
        faults.check("name", ToolDefinition::check_name(&settings.name));
        if !settings.prefix.is_empty() {
            faults.check("prefix", ToolDefinition::check_name(&settings.prefix));
        }
        faults.check("max_result_chars", within(settings.max_result_chars, 1..=usize::MAX));
        let timeout = faults.check("timeout_secs", settings::timeout(settings.timeout_secs));
        Some(Compiled {
            transport: Transport::new(&settings, &base, client, faults)?,
            timeout: timeout?,
            settings,
        })
    }
}
