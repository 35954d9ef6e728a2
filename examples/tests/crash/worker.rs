//! One process of an application: it looks at the conversation, and takes it to its answer.

use std::time::Duration;

use agent_core::{Caller, Error, Identity, Pending, Subagent, ThreadKey, ThreadStore, Threads};
use agent_memory::Memories;
use serde::{Deserialize, Serialize};

use crate::agents;
use crate::boundary::{self, Watched};

/// The environment variable that holds a worker's job.
pub(crate) const JOB: &str = "CRASH_JOB";
const LEASE: Duration = Duration::from_millis(300);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) database: String,
    pub(crate) agent: String,
    pub(crate) thread: String,
    /// How many boundaries it passes before it is killed.
    pub(crate) dies_at: Option<usize>,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn work(job: &Job) {
    boundary::die_after(job.dies_at);
    let store = match job.database.starts_with("postgres") {
        true => Memories::postgres(&job.database).unwrap(),
        false => Memories::sqlite(&job.database),
    };
    let (agent, threads) = (agents::build(&job.agent), Threads::new(store.clone()));
    let key = ThreadKey::new(Identity::new("acme", "ana"), &job.agent, &job.thread);
    let caller = || Caller::from(key.identity.clone()).thread(&job.thread);
    loop {
        let pending = threads.pending(&key).await.unwrap();
        let run = match threads.info(&key).await.unwrap() {
            None => agent.run(caller(), "Go."),
            Some(info) if info.progress == agent_core::store::Progress::Idle => break,
            Some(_) if pending.is_empty() => agent.retry(caller()),
            Some(_) => agent.resume(caller(), pending.iter().map(Pending::approve)),
        };
        match run.store(Watched(store.clone())).lease(LEASE).await {
            Err(failed) if matches!(failed.error, Error::Busy) => {
                tokio::time::sleep(LEASE / 3).await
            }
            result => drop(result.unwrap()),
        }
    }
    println!("@ answer {}", store.history(&key).await.unwrap().last().unwrap().text());
    std::process::exit(0);
}
