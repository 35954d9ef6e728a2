//! `agents memory`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use agent_core::ThreadKey;
use agent_core::terminal::OneLine;
use agent_host::ProjectMemory;
use agent_memory::Scope;

use crate::args::{MemoryCommand, Shared};
use crate::console::{self, DIM, PLAIN, count};
use crate::project::{asking_for_trust, load, load_for};
use crate::{Exit, Result, wrong_usage};

/// Where thread scope is when no `--thread` is given.
const DEFAULT_THREAD: &str = "default";

pub(crate) async fn memory(shared: &Shared, command: &MemoryCommand) -> Result {
    match command {
        MemoryCommand::Add { agent, file, scope } => add(shared, agent, file, *scope).await,
        MemoryCommand::Search { agent, query, scope, limit } => {
            search(shared, agent, query, scope, limit.get()).await
        }
        MemoryCommand::Forget { agent, no_user, yes } => {
            forget(shared, agent.as_deref(), *no_user, *yes).await
        }
    }?;
    Ok(Exit::Done)
}

async fn open(shared: &Shared, agent: &str) -> Result<ProjectMemory> {
    let project = load_for(shared, agent)?;
    asking_for_trust(&project, || project.memory(agent)).await
}

fn key(shared: &Shared, memory: &ProjectMemory, scopes: &[Scope]) -> ThreadKey {
    if shared.thread.is_none() && scopes.contains(&Scope::Thread) {
        console::note(
            DIM,
            format_args!(
                "With no --thread, thread scope is that of the thread `{DEFAULT_THREAD}`."
            ),
        );
    }
    memory.key(&shared.identity(), shared.thread.as_deref().unwrap_or(DEFAULT_THREAD))
}

async fn add(shared: &Shared, agent: &str, file: &Path, scope: Option<Scope>) -> Result<()> {
    let memory = open(shared, agent).await?;
    let scope = scope
        .or(memory.settings.as_ref().map(|settings| settings.store_to))
        .unwrap_or(Scope::Agent);
    let mut progress = Progress::new();
    let key = key(shared, &memory, &[scope]);
    let added = memory
        .memories
        .import(&key, scope, console::read(file)?, |done, total| progress.show(done, total))
        .await;
    progress.clear();
    let added = added.map_err(|error| match error {
        agent_memory::Error::Invalid(faults) => {
            format!("nothing was imported from {}:\n{faults}", file.display()).into()
        }
        other => agent_core::BoxError::from(other),
    })?;

    if added.ids.is_empty() {
        console::warn(format_args!("{} holds no memories", file.display()));
    }
    if !added.ignored_keys.is_empty() {
        console::warn(format_args!("these keys were not read: {}", added.ignored_keys.join(", ")));
    }
    if !added.not_embedded.is_empty() {
        console::warn(format_args!(
            "the embedder failed on {}, which only keywords will find",
            count(added.not_embedded.len(), "memory")
        ));
    }
    if !memory
        .settings
        .is_some_and(|settings| settings.enabled && settings.search_scopes().contains(&scope))
    {
        console::warn(format_args!(
            "{agent} does not search {scope} scope: add it to `memory.search` in its file"
        ));
    }
    if shared.json {
        return console::json(
            &serde_json::json!({"added": added.added, "replaced": added.replaced, "unchanged": added.unchanged}),
        );
    }
    Ok(console::result(
        PLAIN,
        format_args!(
            "{} added, {} replaced, {} unchanged",
            added.added, added.replaced, added.unchanged
        ),
    )?)
}

async fn search(
    shared: &Shared,
    agent: &str,
    query: &str,
    scopes: &[Scope],
    limit: usize,
) -> Result<()> {
    let memory = open(shared, agent).await?;
    let scopes = match (scopes, &memory.settings) {
        ([], Some(settings)) => settings.search_scopes(),
        ([], None) => vec![Scope::Agent],
        _ => scopes.to_vec(),
    };
    let hits =
        memory.memories.search(&key(shared, &memory, &scopes), &scopes, query, limit).await?;
    if shared.json {
        return console::json(&hits);
    }
    if hits.is_empty() {
        console::note(DIM, "No memory fits. Each --tenant, --user and --scope has its own.");
    }
    Ok(hits.iter().try_for_each(|hit| {
        console::result(PLAIN, OneLine(format_args!("{:6.2}  {}  {}", hit.score, hit.id, hit.text)))
    })?)
}

async fn forget(shared: &Shared, agent: Option<&str>, no_user: bool, yes: bool) -> Result<()> {
    if shared.user.is_some() == no_user {
        wrong_usage("say whom to forget, with either --user or --no-user");
    }
    if shared.thread.is_some() {
        wrong_usage("all of a user's threads are erased, so --thread does not apply");
    }
    let project = load(shared)?;
    let whose =
        shared.user.as_ref().map_or("that have no user".into(), |user| format!("of {user:?}"));
    let question = format!(
        "Erase all memories and conversations {whose} in this project? This cannot be undone."
    );
    if !yes && console::is_interactive() && !console::confirm(question) {
        return Err("nothing was erased".into());
    }
    let identity = shared.identity();
    let erased = asking_for_trust(&project, || project.forget(agent, &identity)).await?;
    for root in &erased.other_roots {
        console::warn(format_args!(
            "data of this user is left under the root agent {root:?}: if that was this project's, add it to `earlier_roots` in agents.toml and run this again"
        ));
    }
    if shared.json {
        return console::json(&erased);
    }
    let counts = [
        count(erased.memories, "memory"),
        count(erased.conversations, "conversation"),
        count(erased.exchanges, "exchange"),
    ];
    Ok(console::result(PLAIN, format_args!("Erased {}.", counts.join(", ")))?)
}

/// One line that is rewritten on a terminal, and a new line now and then in a log.
struct Progress {
    in_place: bool,
    last: Instant,
}

impl Progress {
    fn new() -> Self {
        Self { in_place: io::stderr().is_terminal(), last: Instant::now() }
    }

    fn show(&mut self, done: usize, total: usize) {
        if self.last.elapsed() >= Duration::from_millis(if self.in_place { 100 } else { 2000 }) {
            self.last = Instant::now();
            let _ = write!(
                io::stderr(),
                "Imported {done} of {total}{}",
                if self.in_place { '\r' } else { '\n' }
            );
        }
    }

    fn clear(&self) {
        if self.in_place {
            let _ = write!(io::stderr(), "{:50}\r", "");
        }
    }
}
