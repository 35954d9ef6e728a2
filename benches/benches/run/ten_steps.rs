//! One ten-step tool loop, on each library's own scripted model.

use std::time::Duration;

use agent_core::testing::ScriptedModel;
use agent_core::{BoxError, Identity, Middleware, Subagent};
use benches::{median, print_table, timed};
use tokio::runtime::Runtime;

use crate::workload::{ANSWER, CALLS, Lookup, QUESTION, TOOL, assistant};

const SAMPLES: usize = 500;

/// Times one run, without the building of its agent.
type Contender = fn(&Runtime, usize) -> Result<Duration, BoxError>;

const CONTENDERS: &[(&str, Contender)] = &[
    ("agent-core", |runtime, bytes| ours(runtime, bytes, false, 0)),
    ("agent-core, streamed", |runtime, bytes| ours(runtime, bytes, true, 0)),
    ("agent-core, five idle middlewares", |runtime, bytes| ours(runtime, bytes, false, 5)),
    #[cfg(feature = "peers")]
    ("rig 0.44", crate::rig::time),
];

/// Passes everything on, through each of its four hooks.
struct Idle;

impl Middleware for Idle {}

fn ours(
    runtime: &Runtime,
    result_bytes: usize,
    streamed: bool,
    middlewares: usize,
) -> Result<Duration, BoxError> {
    let model = (0..CALLS)
        .fold(ScriptedModel::new(), |model, order| model.call(TOOL, Lookup::arguments(order)))
        .say(ANSWER);
    let agent = (0..middlewares)
        .fold(assistant(model, result_bytes), |it, _| it.middleware(Idle))
        .build()?;
    let (outcome, time) = timed(|| {
        let run = agent.run(Identity::local(), QUESTION);
        if streamed {
            runtime.block_on(run.stream().finish())
        } else {
            runtime.block_on(run.into_future())
        }
    });
    let history = outcome?.history;
    assert!(history.len() == 2 * CALLS + 2 && history.iter().all(|message| !message.is_error));
    Ok(time)
}

pub(crate) fn report(runtime: &Runtime) -> Result<(), BoxError> {
    let mut rows: Vec<Vec<String>> =
        CONTENDERS.iter().map(|(name, _)| vec![(*name).to_owned()]).collect();
    for result_bytes in [200, 20_000] {
        let mut samples = vec![Vec::new(); CONTENDERS.len()];
        for _ in 0..SAMPLES {
            for ((_, time), samples) in CONTENDERS.iter().zip(&mut samples) {
                // Otherwise each would pay for the caches that the one before it has emptied.
                time(runtime, result_bytes)?;
                samples.push(time(runtime, result_bytes)?);
            }
        }
        let micros: Vec<f64> =
            samples.into_iter().map(|samples| median(samples).as_secs_f64() * 1e6).collect();
        for (row, time) in rows.iter_mut().zip(&micros) {
            row.push(format!("{time:.0} ({:.2}x)", time / micros[0]));
        }
    }
    print_table(&["Ten steps, CPU µs", "200 B results", "20 KB results"], &rows);
    Ok(())
}
