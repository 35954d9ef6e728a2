//! The `agents` command: a thin shell over `agent_host`.

mod args;
mod chat;
mod console;
mod interrupt;
mod memory;
mod project;
mod remote;
mod render;
mod run;
mod threads;
mod tool;
mod trim;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use agent_core::{BoxError, error_chain};
use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command, FileKind};
use crate::console::PLAIN;

type Result<T = Exit> = std::result::Result<T, BoxError>;

/// Wrong usage, which is 2, is clap's to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Paused = 3,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let exit = console::show_warnings().and_then(|()| {
        let runtime = tokio::runtime::Runtime::new()?;
        let exit = runtime.block_on(dispatch(cli));
        // A cancelled run may have left a thread that is still indexing documents.
        runtime.shutdown_timeout(Duration::from_secs(1));
        exit
    });
    ExitCode::from(exit.unwrap_or_else(|error| report(&error)) as u8)
}

async fn dispatch(Cli { command, shared }: Cli) -> Result {
    match command {
        Command::Init { folder } => project::init(folder.as_ref().unwrap_or(&shared.project)),
        Command::Check => project::check(&shared),
        Command::Run(args) => run::run(&shared, &args).await,
        Command::Chat { agent } => chat::chat(&shared, &agent).await,
        Command::Tool(args) => tool::tool(&shared, args).await,
        Command::List { words } => project::list(&shared, &words.join(" ")).await,
        Command::Graph => print(project::load(&shared)?.to_mermaid().trim_end()),
        Command::Trust { revoke } => project::trust(&shared, !revoke),
        Command::Threads(command) => threads::threads(&shared, &command).await,
        Command::Memory(command) => memory::memory(&shared, &command).await,
        Command::Refresh { agent } => remote::refresh(&shared, agent.as_deref()).await,
        Command::Approve { agent, yes } => remote::approve(&shared, &agent, yes).await,
        Command::Revoke { agent } => remote::revoke(&shared, &agent).await,
        Command::Exchanges => remote::exchanges(&shared).await,
        Command::Serve { agent, port, host } => remote::serve(shared, &agent, port, host).await,
        Command::Trim(args) => trim::trim(&args),
        Command::Schema { of: FileKind::Agent } => {
            print(&format!("{:#}", agent_host::agent_schema()))
        }
        Command::Schema { of: FileKind::Project } => {
            print(&format!("{:#}", agent_host::project_schema()))
        }
    }
}

fn print(text: &str) -> Result {
    console::result(PLAIN, text)?;
    Ok(Exit::Done)
}

fn report(error: &BoxError) -> Exit {
    match (error.downcast_ref(), error.downcast_ref::<io::Error>()) {
        (Some(agent_host::Error::Files(found)), _) => {
            found.iter().for_each(|fault| console::note(project::style_of(fault), fault))
        }
        // Whoever was reading has gone, as `head` does.
        (_, Some(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        _ => console::error(error_chain(&**error)),
    }
    Exit::Failed
}

fn wrong_usage(message: &str) -> ! {
    Cli::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}
