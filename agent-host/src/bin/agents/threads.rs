//! `agents threads`.

use agent_core::log::{Entry, Record, Verdict};
use agent_core::template::value_text;
use agent_core::terminal::OneLine;
use agent_core::threads::{ThreadInfo, Transcript};
use agent_core::{Message, Role, ThreadKey, Usage};
use serde_json::{Value, json};

use crate::args::{Shared, ThreadsCommand};
use crate::console::{self, BOLD, DIM, PLAIN};
use crate::project::{asking_for_trust, load, load_for};
use crate::{Exit, Result, wrong_usage};

const PAGE: u32 = 500;
const NO_SUCH_THREAD: &str = "there is no such thread: each agent, --tenant and --user has its own, which `agents threads list` shows";

pub(crate) async fn threads(shared: &Shared, command: &ThreadsCommand) -> Result {
    let thread =
        || shared.thread.as_deref().unwrap_or_else(|| wrong_usage("say which with --thread"));
    match command {
        ThreadsCommand::List { agent } => list(shared, agent).await,
        ThreadsCommand::Show { agent } => show(shared, agent, thread()).await,
        ThreadsCommand::Delete { agent, yes } => delete(shared, agent, thread(), *yes).await,
    }?;
    Ok(Exit::Done)
}

fn summary(info: &ThreadInfo) -> Value {
    json!({"thread": info.key.thread, "updated": info.updated, "status": info.status()})
}

async fn list(shared: &Shared, agent: &str) -> Result<()> {
    let project = load_for(shared, agent)?;
    let (root, user) = (project.root_of(agent)?, shared.identity());
    let threads = asking_for_trust(&project, || project.threads()).await?;
    let mut all = Vec::new();
    loop {
        let page = threads.list(&user, root, all.last(), PAGE).await?;
        let is_last = page.len() < PAGE as usize;
        all.extend(page);
        if is_last {
            break;
        }
    }
    if shared.json {
        return console::json(&Value::from_iter(all.iter().map(summary)));
    }
    if all.is_empty() {
        console::note(DIM, "There are no conversations. Each --tenant and --user has its own.");
    }
    for info in &all {
        let status = value_text(&json!(info.status())).into_owned();
        console::result(
            PLAIN,
            format_args!("{:.0}  {status:11}  {}", info.updated, OneLine(&info.key.thread)),
        )?;
    }
    Ok(())
}

async fn show(shared: &Shared, agent: &str, thread: &str) -> Result<()> {
    let project = load_for(shared, agent)?;
    let key = ThreadKey::new(shared.identity(), project.root_of(agent)?, thread);
    let threads = asking_for_trust(&project, || project.threads()).await?;
    let info = threads.info(&key).await?.ok_or(NO_SUCH_THREAD)?;
    let (transcript, pending) = (threads.transcript(&key).await?, threads.pending(&key).await?);
    let mut document = summary(&info);
    if shared.json {
        let Transcript { turns, records, usage, .. } = transcript;
        (document["turns"], document["records"]) = (json!(turns), json!(records));
        (document["usage"], document["pending"]) = (json!(usage), json!(pending));
        return console::json(&document);
    }
    console::result(
        BOLD,
        format_args!(
            "{}: {}, at {:.0}",
            OneLine(thread),
            value_text(&document["status"]),
            info.updated
        ),
    )?;
    for record in &transcript.records {
        let indent = "  ".repeat(record.depth as usize);
        // Further lines are indented more, so that no text can pass for a record.
        for text in describe(record) {
            console::result(
                PLAIN,
                format_args!("{indent}{}", text.replace('\n', &format!("\n{indent}  | "))),
            )?;
        }
    }
    for (model, usage) in &transcript.usage {
        console::result(DIM, format_args!("{}: {}", OneLine(model), describe_usage(usage)))?;
    }
    Ok(())
}

/// What a person needs to know of a record, if anything.
fn describe(record: &Record) -> Vec<String> {
    vec![match &record.entry {
        Entry::Message { message, .. } => return describe_message(message),
        Entry::Turn { agent, .. } if record.depth > 0 => format!("[{agent} begins]"),
        Entry::Queued { message } => format!("[queued] {}", message.text()),
        Entry::Handoff { path, .. } => {
            format!("[handed to {}]", path.last().map_or("", |agent| agent))
        }
        // A model's calls are in its message.
        Entry::Call { position: None, tool, arguments, .. } => format!("→ {tool} {arguments}"),
        Entry::Changed { arguments, .. } => format!("[arguments changed to {arguments}]"),
        Entry::Wait { pending, .. } => format!("[waits] {pending}"),
        Entry::Decision { verdict, by, .. } => {
            let by = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
            match verdict {
                Verdict::Approved => format!("[approved{by}]"),
                Verdict::Edited(arguments) => format!("[approved{by}, with {arguments}]"),
                Verdict::Denied(reason) => format!("[denied{by}] {reason}"),
                Verdict::Answered(text) | Verdict::Supplied(text) => {
                    format!("[answered{by}] {}", text.text())
                }
                _ => format!("[decided{by}]"),
            }
        }
        Entry::Finished { value, .. } => format!("← {value}"),
        Entry::Failed { error, .. } => format!("[failed] {error}"),
        Entry::Stopped { error, .. } => format!("[stopped] {error}"),
        Entry::Abandoned => "[the unfinished turn was given up]".to_owned(),
        Entry::Rewound { .. } => "[rewound]".to_owned(),
        Entry::Forked => "[forked here]".to_owned(),
        _ => return Vec::new(),
    }]
}

fn describe_message(message: &Message) -> Vec<String> {
    let speaker = match (message.role, message.sender.as_deref()) {
        (Role::Tool, _) if message.is_error => "← error:".to_owned(),
        (Role::Tool, _) => "←".to_owned(),
        (_, Some(sender)) => format!("{sender}:"),
        (Role::User, None) => "user:".to_owned(),
        _ => "assistant:".to_owned(),
    };
    let files = message
        .content
        .media()
        .map(|file| format!(" [{}]", file.filename.as_deref().unwrap_or("a file")));
    let text = message.text().into_owned()
        + &String::from_iter(files)
        + if message.cut { " [cut]" } else { "" };
    let said =
        (!text.is_empty() || message.tool_calls.is_empty()).then(|| format!("{speaker} {text}"));
    said.into_iter()
        .chain(message.tool_calls.iter().map(|call| format!("→ {} {}", call.name, call.arguments)))
        .collect()
}

fn describe_usage(usage: &Usage) -> String {
    let cost = usage.cost.map(|cost| format!(", costing {cost}")).unwrap_or_default();
    format!("{} input and {} output tokens{cost}", usage.input_tokens, usage.output_tokens)
}

async fn delete(shared: &Shared, agent: &str, thread: &str, yes: bool) -> Result<()> {
    // A handoff may have led to agents that this one no longer reaches.
    let (project, user) = (load(shared)?, shared.identity());
    let question = format!("Erase the thread {thread:?} and its memories? This cannot be undone.");
    if !yes && console::is_interactive() && !console::confirm(question) {
        return Err("nothing was erased".into());
    }
    let existed =
        asking_for_trust(&project, || project.delete_thread(agent, &user, thread)).await?;
    if !existed {
        return Err(NO_SUCH_THREAD.into());
    }
    console::note(PLAIN, format_args!("Erased the thread {thread:?}."));
    Ok(())
}
