//! Many runs at once on two threads.

use std::sync::Arc;
use std::time::Instant;

use agent_context::{Encoding, Limit, Trimmer};
use agent_core::{BoxError, Caller, Subagent};
use tokio::sync::Barrier;

use crate::workload::{ANSWER, QUESTION, Stateless, assistant};

const RUNS: usize = 10_000;

fn resident_bytes() -> Result<usize, BoxError> {
    Ok(memory_stats::memory_stats().ok_or("this system does not report memory use")?.physical_mem)
}

pub(crate) fn report() -> Result<(), BoxError> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let gate = Arc::new(Barrier::new(RUNS + 1));
    let model = Stateless { gate: Some(Arc::clone(&gate)) };
    let agent = assistant(model, 200)
        .context(Trimmer::new(Limit::Tokens(8000)).counter(Encoding::O200kBase))
        .build()?;

    runtime.block_on(async {
        let (before, start) = (resident_bytes()?, Instant::now());
        let spawn = |user: usize| {
            tokio::spawn(agent.run(Caller::new("shop", user.to_string()), QUESTION).into_future())
        };
        let runs: Vec<_> = (0..RUNS).map(spawn).collect();
        // Every run is now at its last step, holding its whole history.
        gate.wait().await;
        let each = resident_bytes()?.saturating_sub(before) / RUNS;
        gate.wait().await;
        for run in runs {
            assert_eq!(run.await??.text(), ANSWER);
        }
        let seconds = start.elapsed().as_secs_f64();
        println!(
            "{RUNS} ten-step runs at once, trimmed by tokens: {seconds:.2} s, {:.1} KB each\n",
            each as f64 / 1000.0
        );
        Ok(())
    })
}
