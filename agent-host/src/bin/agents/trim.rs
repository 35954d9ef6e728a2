//! `agents trim`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agent_context::{Compaction, Counter, Limit, Trimmer};
use agent_core::terminal::Plain;

use crate::{Exit, Result, console};

/// Trim OpenAI or Anthropic requests; needs no project
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  agents trim --tokens 8000 chat.json\n  agents trim --messages 20 < chats.jsonl > trimmed.jsonl\n  agents trim --tokens 4000 --compact --cut-to 0.8 --tokenizer tokenizer.json request.json"
)]
#[command(group = clap::ArgGroup::new("limit").required(true))]
pub(crate) struct TrimArgs {
    /// One chat, one a line, or a JSON array of them; standard input by default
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
    /// Count tokens as this model does, whichever the request names
    #[arg(long, conflicts_with_all = ["messages", "chars"])]
    pub(crate) model: Option<String>,
    /// Count tokens with this Hugging Face tokenizer.json
    #[arg(long, value_name = "FILE", conflicts_with_all = ["messages", "chars", "model"])]
    pub(crate) tokenizer: Option<PathBuf>,
    /// Put a note in place of what is cut: the user's words, and values from tools
    #[arg(long)]
    pub(crate) compact: bool,
    /// Cut to this share of the limit, such as 0.8, and only in steps, so that a prompt cache keeps hitting
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub(crate) cut_to: Option<f64>,
}

fn share(text: &str) -> std::result::Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0);
    share.ok_or("must be above 0 and at most 1, such as 0.8 for 80%")
}

impl TrimArgs {
    fn trimmer(&self) -> Result<Trimmer> {
        let (messages, tokens) =
            (self.messages.map(Limit::Messages), self.tokens.map(Limit::Tokens));
        let limit = messages.or(tokens).or(self.chars.map(Limit::Chars));
        let mut trimmer = limit.map(Trimmer::new).unwrap_or_default();
        if let Some(model) = &self.model {
            trimmer = trimmer.counter(Counter::for_model(model));
        }
        if let Some(path) = &self.tokenizer {
            trimmer = trimmer.counter(Counter::from_tokenizer(path)?);
        }
        if self.compact {
            trimmer = trimmer.compaction(Compaction::built_in());
        }
        Ok(trimmer.cut_to(self.cut_to.unwrap_or(1.0)))
    }
}

pub(crate) fn trim(args: &TrimArgs) -> Result {
    let trimmer = args.trimmer()?;
    let mut may_miscount =
        args.tokens.is_some() && args.model.is_none() && args.tokenizer.is_none();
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
        let is_unknown = |model: &&str| may_miscount && !Counter::knows_model(model);
        if let Some(model) = chat.trimmed.model.as_deref().filter(is_unknown) {
            console::warn(format_args!(
                "the chat at line {} is for {model:?}, which is unknown, so it is counted by o200k_base: give --model or --tokenizer",
                chat.line
            ));
            may_miscount = false;
        }
        io::stdout().write_all(Plain(&chat).to_string().as_bytes())?;
    }
    Ok(Exit::Done)
}
