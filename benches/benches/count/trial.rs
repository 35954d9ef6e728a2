//! One measurement, in a process of its own so that no cache has seen the text.

use std::borrow::Cow;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use benches::timed;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::counters::{Counter, Vocabulary};

#[derive(Serialize, Deserialize)]
pub(crate) struct Trial<'a> {
    pub(crate) counter: Counter,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) avx2: bool,
    /// Counted first, untimed, for counters that build tables on first use.
    pub(crate) warm_up: Cow<'a, [String]>,
    pub(crate) messages: Cow<'a, [String]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) start: Duration,
    pub(crate) counting: Duration,
    pub(crate) tokens: usize,
    /// The growth in resident memory, pages of the program's file included. Known on Linux.
    pub(crate) added_bytes: Option<u64>,
}

impl Trial<'_> {
    pub(crate) fn run(&self) -> Result<Outcome> {
        let mut child = Command::new(env::current_exe()?)
            .arg("--trial")
            .env("FASTOKENS_BPE_THREADS", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let input = child.stdin.as_mut().ok_or("the trial has no input")?;
        input.write_all(&serde_json::to_vec(self)?)?;
        let output = child.wait_with_output()?;
        if !output.status.success() {
            return Err(format!("{} failed: {}", self.counter.name(), output.status).into());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// The child's side of `Trial::run`.
pub(crate) fn serve() -> Result<()> {
    let trial: Trial = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    if trial.avx2 && !agent_context::simd::limit_to_avx2() {
        return Err("--avx2 needs a processor with AVX2".into());
    }
    let before = resident_bytes();
    let (count, start) = timed(|| trial.counter.load(trial.vocabulary));
    let count = count?;
    let count_all = |texts: &[String]| texts.iter().map(|text| count(text)).sum::<Result<usize>>();
    count_all(&trial.warm_up)?;
    let (tokens, counting) = timed(|| count_all(&trial.messages));
    let added_bytes = resident_bytes().zip(before).map(|(now, before)| now.saturating_sub(before));
    let outcome = Outcome { start, counting, tokens: tokens?, added_bytes };
    Ok(serde_json::to_writer(io::stdout(), &outcome)?)
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
