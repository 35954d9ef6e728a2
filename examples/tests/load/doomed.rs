//! A replica that is a process of its own, so that it can be killed in the middle of a run.

use std::process::Stdio;
use std::time::Duration;

use agent_core::{BoxError, CancellationToken};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::conversation::Move;
use crate::desk::{self, Replica, Site};
use crate::marks::Tag;

/// The environment variable that makes the test play one run instead.
const JOB: &str = "LOAD_JOB";
const LEASE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) site: Site,
    pub(crate) tag: Tag,
    pub(crate) next: Move,
    pub(crate) streamed: bool,
}

impl Job {
    /// Plays the run in another process, and kills that at the cue. Says whether it came to that.
    pub(crate) async fn play_until(&self, cue: &CancellationToken) -> Result<bool, BoxError> {
        let mut replica = Command::new(std::env::current_exe()?);
        let mut replica =
            replica.env(JOB, serde_json::to_string(self)?).stdout(Stdio::null()).spawn()?;
        match cue.run_until_cancelled(replica.wait()).await.transpose()? {
            Some(status) if status.success() => Ok(false),
            Some(status) => Err(format!("a replica ended with {status}").into()),
            None => Ok(replica.kill().await.map(|()| true)?),
        }
    }

    /// The job that this process was started for, if any.
    pub(crate) fn of_this_process() -> Option<Self> {
        std::env::var(JOB).ok().map(|job| serde_json::from_str(&job).unwrap())
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn play(self) -> Result<(), BoxError> {
        let replica = Replica::open(&self.site, &desk::client()?)?;
        let run = self.next.prepare(&replica, desk::caller(self.tag), self.tag).lease(LEASE);
        // Its parent learns how it went from the store, as after a kill.
        drop(if self.streamed { run.stream().finish().await } else { run.await });
        Ok(())
    }
}
