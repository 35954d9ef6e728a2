//! An MCP server as an author declares it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::limits::default_result_chars;

/// A Model Context Protocol server, by either `command` or `url`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct McpSettings {
    /// The server's name in error messages.
    pub name: String,
    /// The program that serves over standard input and output. No shell is involved.
    pub command: Option<String>,
    /// The program's arguments, which may hold `#{variables}`.
    #[serde(default)]
    pub args: Vec<String>,
    /// The program's environment, whose values may hold variables and secrets.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The variables of this process that the program also gets, such as `PATH` and `HOME`.
    #[serde(default)]
    pub inherit_env: Vec<String>,
    /// The program's working folder.
    pub cwd: Option<PathBuf>,
    /// The endpoint of a streamable HTTP server. It may hold variables.
    pub url: Option<String>,
    /// Headers for that server, whose values may hold variables and secrets.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Lets secrets go over plain HTTP to another machine.
    #[serde(default)]
    pub allow_http: bool,
    /// The only tools to offer, by the server's names. All of them by default.
    pub tools: Option<Vec<String>>,
    /// Goes before each tool's name, to keep two servers' tools apart.
    #[serde(default)]
    pub prefix: String,
    /// Pauses the run until the caller approves each call.
    #[serde(default)]
    pub require_approval: bool,
    /// How long starting up, and each call, may take.
    #[serde(default = "default_timeout_secs")]
    pub timeout_secs: f64,
    /// The most text that the model gets from a call. A longer result is cut, and says so.
    #[serde(default = "default_result_chars")]
    pub max_result_chars: usize,
}

const fn default_timeout_secs() -> f64 {
    60.0
}

impl McpSettings {
    /// A server that still needs its `command` or `url`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            inherit_env: Vec::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            allow_http: false,
            tools: None,
            prefix: String::new(),
            require_approval: false,
            timeout_secs: default_timeout_secs(),
            max_result_chars: default_result_chars(),
        }
    }
}
