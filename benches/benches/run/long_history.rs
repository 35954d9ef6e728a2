//! The cost of a step against the length of a history that is trimmed away.

use agent_context::{Encoding, Limit, Trimmer};
use agent_core::{BoxError, History, Identity, Message, Subagent};
use benches::{median, print_table, timed};
use tokio::runtime::Runtime;

use crate::workload::{QUESTION, STEPS, Stateless, assistant};

const TURNS: usize = 200;

fn earlier_talk(length: usize) -> History {
    let exchange = |order| {
        [
            Message::user(format!("Has order {order} left the depot?")),
            Message::assistant("It left at noon."),
        ]
    };
    (0..length / 2).flat_map(exchange).collect()
}

pub(crate) fn report(runtime: &Runtime) -> Result<(), BoxError> {
    let mut rows = Vec::new();
    for (name, limit) in
        [("last 50 messages", Limit::Messages(50)), ("8,000 tokens", Limit::Tokens(8000))]
    {
        let agent = assistant(Stateless::default(), 200)
            .context(Trimmer::new(limit).counter(Encoding::O200kBase))
            .build()?;
        let mut row = vec![name.to_owned()];
        for length in [1000, 10_000, 100_000, 1_000_000] {
            let (mut history, mut samples) = (earlier_talk(length), Vec::new());
            for _ in 0..TURNS {
                let (outcome, time) = timed(|| {
                    runtime.block_on(
                        agent.run(Identity::local(), QUESTION).history(history).into_future(),
                    )
                });
                history = outcome?.history;
                samples.push(time / STEPS);
            }
            row.push(format!("{:.1}", median(samples).as_secs_f64() * 1e6));
        }
        rows.push(row);
    }
    print_table(
        &["One step, CPU µs, after", "1,000 messages", "10,000", "100,000", "1,000,000"],
        &rows,
    );
    Ok(())
}
