//! `agents trim`.

use std::io::{self, Write};
use std::path::Path;

use std::path::PathBuf;

use agent_context::{Counter, Limit, Trimmer};
use agent_core::terminal::Plain;

use crate::{Exit, Result, console};

/// Trim chats in OpenAI's format; needs no project
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  agents trim --tokens 8000 chat.json\n  agents trim --messages 20 < chats.jsonl > trimmed.jsonl"
)]
#[command(group = clap::ArgGroup::new("limit").required(true))]
pub(crate) struct TrimArgs {
    /// One chat, or one a line; standard input by default
    pub(crate) file: Option<PathBuf>,
    /// Keep at most N messages, system messages aside
    #[arg(long, group = "limit", value_name = "N")]
    pub(crate) messages: Option<usize>,
    /// Keep at most N tokens
    #[arg(long, group = "limit", value_name = "N")]
    pub(crate) tokens: Option<usize>,
    /// Keep at most N characters
    #[arg(long, group = "limit", value_name = "N")]
    pub(crate) chars: Option<usize>,
    /// Count tokens as this model does, and not by o200k_base
    #[arg(long, conflicts_with_all = ["messages", "chars"])]
    pub(crate) model: Option<String>,
}

pub(crate) fn trim(args: &TrimArgs) -> Result {
    let limit = args
        .messages
        .map(Limit::Messages)
        .or(args.tokens.map(Limit::Tokens))
        .or(args.chars.map(Limit::Chars));
    let trimmer =
        args.model.iter().fold(limit.map(Trimmer::new).unwrap_or_default(), |trimmer, model| {
            trimmer.counter(Counter::for_model(model))
        });
    let mut chats = agent_host::trim_chats(
        &trimmer,
        console::open(args.file.as_deref().unwrap_or(Path::new("-")))?,
    )
    .peekable();
    if chats.peek().is_none() {
        return Err("the input is empty: give a chat as JSON, or one chat a line".into());
    }
    // Stopping at the first fault keeps each line of the output beside its line of the input.
    for chat in chats {
        let chat = chat?;
        for repair in &chat.trimmed.repairs {
            console::warn(format_args!("the chat at line {}: {repair}", chat.line));
        }
        io::stdout().write_all(format!("{}\n", Plain(&chat.trimmed.json)).as_bytes())?;
    }
    Ok(Exit::Done)
}
