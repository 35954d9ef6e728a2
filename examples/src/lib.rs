//! What the examples share: the choice of a model, and a printer for events.

#![expect(clippy::print_stdout, reason = "the examples show what happens")]

#[cfg(doctest)]
mod manual;

use std::sync::Arc;

use agent_core::terminal::OneLine;
use agent_core::testing::ScriptedModel;
use agent_core::{Event, EventKind, Faults, Model};
use agent_models::ChatModel;
use clap::Parser;

/// Runs on a scripted model, or on any OpenAI-compatible one.
#[derive(Debug, Parser)]
pub struct Options {
    /// The server, such as http://127.0.0.1:11434/v1
    #[arg(long, requires = "model")]
    base_url: Option<String>,
    /// The model's name on that server
    #[arg(long, requires = "base_url")]
    model: Option<String>,
    /// The environment variable that holds the server's key
    #[arg(long, requires = "base_url", value_name = "NAME")]
    api_key_env: Option<String>,
}

/// The model that the command line names, or else the script.
pub fn model_or(script: ScriptedModel) -> Result<Arc<dyn Model>, Faults> {
    let Options { base_url: Some(base_url), model: Some(name), api_key_env } = Options::parse()
    else {
        println!(
            "The model is scripted: its words are fixed, and all else is real. Use --base-url and --model for a real one."
        );
        return Ok(Arc::new(script));
    };
    let model = ChatModel::openai(name).base_url(base_url);
    Ok(Arc::new(match api_key_env {
        Some(variable) => model.api_key_env(variable).build()?,
        None => model.build()?,
    }))
}

/// Prints each call, result, cut and answer, indented by its depth in the run tree.
pub fn show(event: &Event) {
    let line = match &event.kind {
        EventKind::ToolCall { name, arguments, .. } => format!("  -> {name} {arguments}"),
        EventKind::ToolResult { name, text, .. } => format!("  <- {name} {text}"),
        EventKind::Trimmed(report) => {
            let cut =
                report.dropped.iter().map(|range| format!("{} to {}", range.start + 1, range.end));
            match cut.collect::<Vec<_>>().join(" and ") {
                none if none.is_empty() => return,
                cut => format!(
                    "  .. trimming dropped messages {cut}; the request has {} tokens",
                    report.cost.unwrap_or_default()
                ),
            }
        }
        EventKind::Completed { output } => format!("{}: {}", event.agent, output.text),
        EventKind::Failed { cause, .. } => format!("{} failed: {cause}", event.agent),
        _ => return,
    };
    println!("{:indent$}{}", "", OneLine(line), indent = 5 * event.depth as usize);
}
