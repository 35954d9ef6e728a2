//! The command line, and its help.

use std::borrow::Cow;
use std::net::IpAddr;
use std::path::PathBuf;

use agent_core::{Caller, Identity};
use agent_memory::Scope;
use clap::{Args, Parser, Subcommand, ValueEnum};
use serde_json::Value;

use crate::trim::TrimArgs;

/// Runs the agents in a folder of Markdown files
#[derive(Debug, Parser)]
#[command(
    name = "agents",
    version,
    after_help = "\
Examples:
  agents init shop && cd shop
  agents run support \"Where is my order?\"
  agents chat support --user ana

Results go to standard output, and all else to standard error.
Exit codes: 0 done, 1 failed, 2 wrong usage, 3 paused."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) shared: Shared,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Shared options")]
pub(crate) struct Shared {
    /// The project's folder
    #[arg(long, global = true, value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub(crate) project: PathBuf,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// The organisation to act for
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub(crate) tenant: Option<String>,
    /// The user to act for
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub(crate) user: Option<String>,
    /// The conversation's name
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub(crate) thread: Option<String>,
    /// Set a variable for #{NAME}; may be repeated
    #[arg(long = "var", global = true, value_name = "NAME=VALUE", value_parser = variable)]
    pub(crate) variables: Vec<(String, String)>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Write a small project that runs offline, on a mock model
    #[command(after_help = "Example:\n  agents init shop")]
    Init {
        /// Where to write it, in place of the project's folder
        folder: Option<PathBuf>,
    },
    /// Report every fault in every file
    #[command(after_help = "Example:\n  agents check --project shop")]
    Check,
    /// Take one turn of a conversation
    #[command(after_help = "\
Examples:
  agents run support \"Where is my order?\" --thread t1 --var shop=paris
  agents run support --thread t1 --allow
  agents run support --thread t1 --continue
  agents run extract --file invoice.pdf --json")]
    Run(RunArgs),
    /// Hold a conversation, and be asked for approvals
    #[command(
        after_help = "Ctrl-C stops a reply and keeps the conversation. Ctrl-D or /exit leaves, and /help lists the other commands.\n\nExample:\n  agents chat support --thread t1"
    )]
    Chat {
        /// The agent's name
        agent: String,
    },
    /// List an agent's tools, or call one as the model would and print what the model would get
    #[command(
        after_help = "Examples:\n  agents tool support\n  agents tool support order-status --args '{\"order_id\": \"A-1001\"}' --dry-run"
    )]
    Tool(ToolArgs),
    /// List the agents, with each remote one's card and state
    #[command(after_help = "Example:\n  agents list order --json")]
    List {
        /// Only those whose name or description holds these words
        #[arg(value_name = "WORD")]
        words: Vec<String>,
    },
    /// Print the agents, their grouping and their wiring, as Mermaid
    #[command(after_help = "Example:\n  agents graph > agents.mmd")]
    Graph,
    /// Allow this project the environment variables, programs and outside files that it needs now
    #[command(
        after_help = "AGENTS_TRUST=1 does the same for one command.\n\nExample:\n  agents trust --project shop"
    )]
    Trust {
        /// Withdraw the trust
        #[arg(long)]
        revoke: bool,
    },
    /// List, show and erase conversations
    #[command(subcommand)]
    Threads(ThreadsCommand),
    /// Import, search and erase memories
    #[command(subcommand)]
    Memory(MemoryCommand),
    /// Download the cards of remote agents
    #[command(after_help = "Example:\n  agents refresh && agents approve devops")]
    Refresh {
        /// Only this one
        agent: Option<String>,
    },
    /// Show a remote agent's card, and approve it
    #[command(after_help = "Example:\n  agents approve devops")]
    Approve {
        /// The remote agent's name
        agent: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Withdraw a remote agent's approval
    #[command(after_help = "Example:\n  agents revoke devops")]
    Revoke {
        /// The remote agent's name
        agent: String,
    },
    /// Show recent remote tasks and their messages
    #[command(after_help = "Example:\n  agents exchanges --user ana --thread t1")]
    Exchanges,
    /// Expose an agent over A2A
    #[command(after_help = "Example:\n  agents serve support --port 8080")]
    Serve {
        /// The agent's name
        agent: String,
        /// The port, or 0 for any free one
        #[arg(long, default_value_t = 8080)]
        port: u16,
        /// The address, in place of loopback; any other needs callers under [a2a.server]
        #[arg(long)]
        host: Option<IpAddr>,
    },
    Trim(TrimArgs),
    /// Print a JSON Schema for editors
    #[command(after_help = "Example:\n  agents schema project > agents.schema.json")]
    Schema {
        /// The kind of file
        #[arg(value_enum, default_value_t = FileKind::Agent)]
        of: FileKind,
    },
}

#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    /// The agent's name
    pub(crate) agent: String,
    /// The message, the answer to an open question, or the reason for --deny; `-` reads standard input
    #[arg(required_unless_present_any = ["decision", "files", "continues"], allow_negative_numbers = true)]
    pub(crate) text: Option<String>,
    /// Attach a document or an image; may be repeated
    #[arg(long = "file", value_name = "PATH", conflicts_with = "decision")]
    pub(crate) files: Vec<PathBuf>,
    /// Finish the thread's turn that crashed or failed, and repeat nothing that it had done
    #[arg(long = "continue", conflicts_with_all = ["text", "decision", "files"])]
    pub(crate) continues: bool,
    /// Let the thread's pending calls run, or only the one with this id
    #[arg(long, group = "decision", value_name = "ID", require_equals = true)]
    pub(crate) allow: Option<Option<String>>,
    /// Refuse the thread's pending calls, or only the one with this id
    #[arg(long, group = "decision", value_name = "ID", require_equals = true)]
    pub(crate) deny: Option<Option<String>>,
}

#[derive(Debug, Args)]
pub(crate) struct ToolArgs {
    /// The agent's name
    pub(crate) agent: String,
    /// The tool's name; without one, the tools are listed
    pub(crate) tool: Option<String>,
    /// The arguments, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json_object, requires = "tool")]
    pub(crate) args: Value,
    /// Print the request, with secrets masked, and send nothing
    #[arg(long, requires = "tool")]
    pub(crate) dry_run: bool,
    /// Approve the call, if it needs that
    #[arg(long, requires = "tool")]
    pub(crate) allow: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ThreadsCommand {
    /// List the user's conversations, newest first
    #[command(after_help = "Example:\n  agents threads list support --user ana")]
    List {
        /// The agent's name
        agent: String,
    },
    /// Show what happened in one, at every depth
    #[command(after_help = "Example:\n  agents threads show support --thread t1")]
    Show {
        /// The agent's name
        agent: String,
    },
    /// Erase one, with its memories
    #[command(after_help = "Example:\n  agents threads delete support --thread t1")]
    Delete {
        /// The agent's name
        agent: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum MemoryCommand {
    /// Import JSON Lines of `text` and optional `id`, `thread`, `speaker` and `at`
    #[command(
        after_help = "Example:\n  agents memory add support notes.jsonl --scope agent --user ana"
    )]
    Add {
        /// The agent's name
        agent: String,
        /// The file, or `-` for standard input
        file: PathBuf,
        /// thread, agent or tenant; by default, where the agent stores
        #[arg(long)]
        scope: Option<Scope>,
    },
    /// Print the memories that best fit a query
    #[command(
        after_help = "Example:\n  agents memory search support \"delivery address\" --scope agent --user ana"
    )]
    Search {
        /// The agent's name
        agent: String,
        /// Any text
        #[arg(allow_hyphen_values = true)]
        query: String,
        /// Any of thread, agent and tenant; by default, those that the agent searches
        #[arg(long, value_delimiter = ',')]
        scope: Vec<Scope>,
        /// How many
        #[arg(long, default_value = "10")]
        limit: std::num::NonZeroUsize,
    },
    /// Erase all that the project holds of a user
    #[command(after_help = "Example:\n  agents memory forget --user ana")]
    Forget {
        /// An agent that the project must have or have had, as a guard against a wrong folder
        agent: Option<String>,
        /// In place of --user: erase what was stored for no user
        #[arg(long)]
        no_user: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum FileKind {
    /// An agent file's front matter
    Agent,
    /// agents.toml
    Project,
}

impl Shared {
    pub(crate) fn identity(&self) -> Identity {
        let tenant = self.tenant.as_ref().map_or(Identity::local(), Identity::for_tenant);
        match &self.user {
            Some(user) => tenant.with_user(user),
            None => tenant,
        }
    }

    pub(crate) fn caller(&self) -> Caller {
        let mut caller = Caller::from(self.identity());
        if let Some(thread) = &self.thread {
            caller = caller.thread(thread);
        }
        self.with_variables(caller)
    }

    pub(crate) fn with_variables(&self, mut caller: Caller) -> Caller {
        for (name, value) in &self.variables {
            caller = caller.variable(name, value.as_str());
        }
        caller
    }

    /// The command that goes on with this thread, ready to paste into a shell.
    pub(crate) fn again(&self, command: &str, agent: &str, thread: &str) -> String {
        let project = Some(self.project.to_string_lossy()).filter(|folder| folder != ".");
        let options = [
            ("--project", project.as_deref()),
            ("--tenant", self.tenant.as_deref()),
            ("--user", self.user.as_deref()),
            ("--thread", Some(thread)),
        ];
        let variables: Vec<String> =
            self.variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let options = options.into_iter().filter_map(|(option, value)| Some([option, value?]));
        let words = ["agents", command, agent]
            .into_iter()
            .chain(options.chain(variables.iter().map(|pair| ["--var", pair])).flatten());
        words.map(quote).collect::<Vec<_>>().join(" ")
    }
}

/// Quotes a word for a POSIX shell. Only a NUL fails, and no argument can hold one.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}

fn variable(pair: &str) -> Result<(String, String), &'static str> {
    let (name, value) = pair
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write NAME=VALUE, such as shop=berlin")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn json_object(text: &str) -> Result<Value, String> {
    let object = serde_json::from_str(text).map(Value::Object);
    object.map_err(|error| {
        format!(
            "{error}; write a JSON object in single quotes, such as '{{\"order_id\": \"A-1001\"}}'"
        )
    })
}
