//! What the run loop itself costs, with scripted models: `cargo bench --bench run --features benches/peers`.

#![expect(clippy::print_stdout, reason = "a benchmark's result is what it prints")]
#![expect(clippy::result_large_err, reason = "a run's result leaves the timed closure as it is")]

mod at_once;
mod long_history;
#[cfg(feature = "peers")]
mod rig;
mod ten_steps;
mod workload;

use agent_core::BoxError;

fn main() -> Result<(), BoxError> {
    // First, while no freed memory can hide what the runs need.
    at_once::report()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    ten_steps::report(&runtime)?;
    long_history::report(&runtime)
}
