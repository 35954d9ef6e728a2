//! Making webhooks from an OpenAPI description, beside only parsing it with serde_json.

#![expect(clippy::print_stdout, reason = "a benchmark's result is what it prints")]

mod generate;

use std::path::{Path, PathBuf};

use agent_core::{BoxError, Tool};
use agent_tools::OpenApi;
use benches::{median, print_table, timed};
use clap::Parser;
use serde_json::Value;

#[derive(Parser)]
struct Options {
    /// A description in JSON, in place of a generated one of the size of GitHub's.
    data: Option<PathBuf>,
    /// How often each side runs.
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    let text = match &options.data {
        Some(path) => {
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path))?
        }
        None => generate::description(),
    };
    let all = OpenApi::text(&text).base_url("https://api.example");
    let api = all.clone().build()?;
    let names = Vec::from_iter(api.webhooks().iter().map(|webhook| &*webhook.definition().name));
    let ten = all.clone().operations(names.iter().copied().step_by(names.len().div_ceil(10)));
    println!(
        "{:.1} MB, {} operations, {} left out\n",
        text.len() as f64 / 1e6,
        names.len(),
        api.left_out().len()
    );

    let mut samples = Vec::new();
    for _ in 0..options.rounds {
        // An import frees the parsed description before it returns, so the peer does too.
        let (parsed, parsing) = timed(|| serde_json::from_str::<Value>(&text).map(drop));
        let [few, every] = [ten.clone(), all.clone()].map(|builder| timed(|| builder.build()));
        parsed?;
        few.0.and(every.0)?;
        samples.push([parsing, few.1, every.1]);
    }
    let times = [0, 1, 2].map(|side| median(samples.iter().map(|sample| sample[side])));
    let rows = ["Parsing alone", "Ten operations", "All operations"].into_iter().zip(times).map(
        |(name, time)| {
            vec![
                name.to_owned(),
                format!("{time:.1?}"),
                format!("{:.2}", time.div_duration_f64(times[0])),
            ]
        },
    );
    print_table(&["Work", "CPU", "Ratio"], &Vec::from_iter(rows));
    Ok(())
}
