//! Imports and first searches through the `agents` command, each in a process of its own.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use agent_core::BoxError;
use benches::{median, print_table};
use fastrand::Rng;
use serde_json::json;

use crate::data::{Conversation, Turn, splice};
use crate::speed::questions;

const AGENT: &str = "---\nmemory: { store_to: agent }\n---\nYou remember.\n";
const SETTINGS: &str = "[models.default]\nprovider = \"mock\"\n";

pub(crate) fn by_size(
    agents: &Path,
    conversations: &[Conversation],
    sizes: &[usize],
) -> Result<(), BoxError> {
    let (mut rows, mut smallest) = (Vec::new(), None);
    for size in sizes {
        let (folder, mut rng) = (tempfile::tempdir()?, Rng::with_seed(4));
        let project = folder.path();
        fs::create_dir_all(project.join(".agents/agents"))?;
        fs::write(project.join(".agents/agents/a.md"), AGENT)?;
        fs::write(project.join("agents.toml"), SETTINGS)?;
        let line = |Turn { id, thread, speaker, at, text }| {
            let turn =
                json!({"id": id, "thread": thread, "speaker": speaker, "at": at, "text": text});
            format!("{turn}\n")
        };
        let lines = splice(conversations, *size, &mut rng).into_iter().map(line);
        fs::write(project.join("turns.jsonl"), String::from_iter(lines))?;

        let import = time(agents, project, &["add", "a", "turns.jsonl"])?.as_secs_f64();
        let search =
            |question| time(agents, project, &["search", "a", "--limit=20", "--", question]);
        let searches = questions(conversations, &mut rng).into_iter().take(101).map(search);
        let search = median(searches.collect::<Result<Vec<_>, _>>()?).as_secs_f64();
        rows.push(vec![
            size.to_string(),
            format!("{import:.2} s"),
            format!("{:.1} ms", search * 1e3),
            format!("{:.1}", search / *smallest.get_or_insert(search)),
        ]);
    }
    print_table(&["Memories", "memory add", "memory search", "Search / first row's"], &rows);
    Ok(())
}

/// The elapsed time of `agents memory`, from the start of its process to the end.
fn time(agents: &Path, project: &Path, arguments: &[&str]) -> Result<Duration, BoxError> {
    let mut command = Command::new(agents);
    command.current_dir(project).env("AGENTS_HOME", project.join("home")).env("AGENTS_TRUST", "1");
    let start = Instant::now();
    let output = command.arg("memory").args(arguments).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(start.elapsed())
}
