//! Kills a real process before and after each model call, tool call and store write, and continues
//! its turn in another. `CRASH_SEED` picks where the second process is killed.

#![cfg(test)]

mod agents;
mod boundary;
mod worker;

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use agents::{EFFECTS, IDEMPOTENT};
use worker::{JOB, Job};

/// Processes mostly wait for a lease to lapse, so more run at once than there are cores.
const AT_ONCE: usize = 6;

#[test]
fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    kill_everywhere("on_sqlite", folder.path().join("chats.db").to_str().unwrap());
}

#[test]
#[ignore = "needs PostgreSQL at AGENT_MEMORY_POSTGRES_URL"]
fn on_postgresql() {
    kill_everywhere("on_postgresql", &std::env::var("AGENT_MEMORY_POSTGRES_URL").unwrap());
}

fn kill_everywhere(test: &str, database: &str) {
    // Each worker is this same test, run again with a job.
    if let Ok(job) = std::env::var(JOB) {
        worker::work(&serde_json::from_str(&job).unwrap());
    }
    let seed: u64 = std::env::var("CRASH_SEED").map_or(1, |seed| seed.parse().unwrap());
    for agent in ["desk", "pipeline"] {
        let job = || Job {
            database: database.to_owned(),
            agent: agent.to_owned(),
            thread: format!("{:016x}", fastrand::u64(..)),
            dies_at: None,
        };
        let undisturbed = Story::of(test, job(), &[]);
        let (next, unknowns) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let kill_at_each = || {
            while let first = next.fetch_add(1, Relaxed)
                && first < undisturbed.boundaries
            {
                // Recovery is itself killed every other time.
                let mut random = fastrand::Rng::with_seed(seed ^ (first as u64) << 8);
                let kills = [first, random.usize(..12)];
                let story = Story::of(test, job(), &kills[..random.usize(1..=2)]);
                unknowns.fetch_add(story.check(&undisturbed), Relaxed);
            }
        };
        std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| _ = scope.spawn(kill_at_each)));
        let (boundaries, unknowns) = (undisturbed.boundaries, unknowns.into_inner());
        println!(
            "{agent}: killed at {boundaries} boundaries; {unknowns} calls were reported as unknown"
        );
        assert!(boundaries > 30 && (1..boundaries / 2).contains(&unknowns));
    }
}

/// All that the processes which worked on one conversation did.
#[derive(Debug, Default)]
struct Story {
    boundaries: usize,
    /// The boundary at which each process died.
    deaths: Vec<String>,
    /// The call ids under which each tool took effect.
    effects: HashMap<String, Vec<String>>,
    model_calls: usize,
    answer: String,
}

impl Story {
    fn of(test: &str, mut job: Job, kills: &[usize]) -> Self {
        let mut story = Self::default();
        for dies_at in kills.iter().copied().map(Some).chain([None]) {
            job.dies_at = dies_at;
            story.watch(test, &job);
        }
        story
    }

    fn watch(&mut self, test: &str, job: &Job) {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .env(JOB, serde_json::to_string(job).unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        for line in BufReader::new(process.stdout.take().unwrap()).lines() {
            let line = line.unwrap();
            match line.split_once("@ ").and_then(|(_, report)| report.split_once(' ')) {
                Some(("boundary", _)) => self.boundaries += 1,
                Some(("model", _)) => self.model_calls += 1,
                Some(("answer", answer)) => self.answer = answer.to_owned(),
                Some(("effect", call)) => {
                    let (tool, id) = call.split_once(' ').unwrap();
                    self.effects.entry(tool.to_owned()).or_default().push(id.to_owned());
                }
                Some(("dying", boundary)) => {
                    self.deaths.push(boundary.to_owned());
                    process.kill().unwrap();
                }
                _ => {}
            }
        }
        let status = process.wait().unwrap();
        assert!(status.success() || status.code().is_none(), "{job:?} failed: {self:?}");
    }

    /// Holds it against an undisturbed run, and gives how many calls it reported as unknown.
    fn check(&self, undisturbed: &Self) -> usize {
        let (mut expected, mut unknowns) = (undisturbed.answer.clone(), 0);
        for tool in EFFECTS.into_iter().filter(|tool| undisturbed.effects.contains_key(*tool)) {
            let (unknown, times) =
                (format!("{tool}=unknown"), self.effects.get(tool).map_or(0, Vec::len));
            if self.answer.contains(&unknown) {
                expected = expected.replace(&format!("{tool}=done"), &unknown);
                unknowns += 1;
                assert!(times <= 1, "{tool} happened twice: {self:?}");
            } else {
                assert_eq!(times, 1, "{tool}: {self:?}");
            }
        }
        assert_eq!(self.answer, expected, "{self:?}");
        // A kill costs at most the one call or reply that was in flight.
        assert!(unknowns <= self.deaths.len(), "{self:?}");
        assert!(self.model_calls <= undisturbed.model_calls + self.deaths.len(), "{self:?}");
        let tries = &self.effects[IDEMPOTENT];
        assert!(
            tries.len() <= 1 + self.deaths.len() && tries.iter().all(|id| *id == tries[0]),
            "{self:?}"
        );
        unknowns
    }
}
