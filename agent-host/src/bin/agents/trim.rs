//! `agents trim`.

use std::io::{self, Write};
use std::path::Path;

use agent_context::{Counter, Limit, Trimmer};
use agent_core::terminal::Plain;

use crate::args::TrimArgs;
use crate::{Exit, Result, console};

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
