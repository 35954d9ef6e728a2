//! What the run loop itself costs, with scripted models: `cargo bench --bench run --features benches/peers`.

#![expect(clippy::print_stdout, reason = "a benchmark's result is what it prints")]
#![expect(clippy::result_large_err, reason = "a run's result leaves the timed closure as it is")]

mod at_once;
mod long_history;
#[cfg(feature = "peers")]
mod rig;
mod stored;
mod ten_steps;
mod workload;

use agent_core::BoxError;

fn main() -> Result<(), BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let [_, flag, database, thread] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == stored::ONE_TURN
    {
        return runtime.block_on(stored::one_turn(database, thread));
    }
    // First, while no freed memory can hide what the runs need.
    at_once::report()?;
    ten_steps::report(&runtime)?;
    long_history::report(&runtime)?;
    runtime.block_on(stored::report())
}
