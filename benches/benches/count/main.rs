//! Token counting beside tiktoken-rs and, with the feature `peers`, fastokens.
//!
//! Every figure is the CPU time of one thread in a new process, on text that it has not seen.

mod counters;
mod texts;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use benches::{median, print_table};
use clap::Parser;

use counters::{Counter, Vocabulary};
use trial::{Outcome, Trial};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
struct Args {
    /// A folder of JSON files, each an array of messages. Without it, text is generated.
    #[arg(long)]
    data: Option<PathBuf>,
    /// A folder of Rust files to count as code. Without it, this workspace.
    #[arg(long)]
    code: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "o200k_base")]
    encoding: Vocabulary,
    /// The number of processes behind each median.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Holds our counter to AVX2, as on a processor without AVX-512.
    #[arg(long)]
    avx2: bool,
    /// Runs the one trial on standard input.
    #[arg(long, hide = true)]
    trial: bool,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if args.trial {
        return trial::serve();
    }
    let texts = texts::load(args.data.as_deref(), args.code.as_deref())?;
    throughput(&args, &texts)?;
    first_count(&args)?;
    growth(&args)
}

/// Gives the counters turns, so that all see the same load, and returns each one's medians.
fn compare(
    args: &Args,
    counters: &[Counter],
    warm_up: &[String],
    messages: &[String],
) -> Result<Vec<Outcome>> {
    let mut samples = vec![Vec::new(); counters.len()];
    for _ in 0..args.rounds {
        for (&counter, samples) in counters.iter().zip(&mut samples) {
            let (warm_up, messages) = (warm_up.into(), messages.into());
            samples.push(
                Trial { counter, vocabulary: args.encoding, avx2: args.avx2, warm_up, messages }
                    .run()?,
            );
        }
    }
    let medians: Vec<Outcome> = (samples.iter())
        .map(|samples| Outcome {
            start: median(samples.iter().map(|sample| sample.start)),
            counting: median(samples.iter().map(|sample| sample.counting)),
            ..samples[0]
        })
        .collect();
    if medians.iter().any(|outcome| outcome.tokens != medians[0].tokens) {
        return Err(format!("the counts of {counters:?} differ: {medians:?}").into());
    }
    Ok(medians)
}

fn throughput(args: &Args, texts: &[texts::Text]) -> Result<()> {
    let peers = &Counter::ALL[1..];
    let warm_up = texts::warm_up()?;
    let mut log_ratios = vec![0.0; peers.len()];
    let mut rows = Vec::new();
    for text in texts {
        let megabytes = text.messages.iter().map(String::len).sum::<usize>() as f64 / 1e6;
        let outcomes = compare(args, Counter::ALL, &warm_up, &text.messages)?;
        let speed = |outcome: &Outcome| megabytes / outcome.counting.as_secs_f64();
        let ours = speed(&outcomes[0]);
        let mut row = vec![text.name.clone(), format!("{megabytes:.2}"), format!("{ours:.0}")];
        for (peer, log_ratio) in outcomes[1..].iter().map(speed).zip(&mut log_ratios) {
            *log_ratio += (ours / peer).ln() / texts.len() as f64;
            row.extend([format!("{peer:.0}"), format!("{:.2}x", ours / peer)]);
        }
        rows.push(row);
    }

    let mut header = vec!["Text (MB/s)", "MB", Counter::Ours.name()];
    let mut mean = vec!["geometric mean".to_owned(), String::new(), String::new()];
    for (peer, log_ratio) in peers.iter().zip(log_ratios) {
        header.extend([peer.name(), "ratio"]);
        mean.extend([String::new(), format!("{:.2}x", log_ratio.exp())]);
    }
    rows.push(mean);
    print_table(&header, &rows);
    Ok(())
}

/// Leaves out fastokens, which has no vocabulary of its own to load.
fn first_count(args: &Args) -> Result<()> {
    let counters = [Counter::Ours, Counter::TiktokenRs];
    let outcomes = compare(args, &counters, &[], &texts::warm_up()?[..11])?;
    let total = |outcome: &Outcome| outcome.start + outcome.counting;
    let rows: Vec<_> = (counters.iter().zip(&outcomes))
        .map(|(counter, outcome)| {
            let ratio = total(outcome).div_duration_f64(total(&outcomes[0]));
            let memory = outcome.added_bytes.map(|bytes| format!("{:.1}", bytes as f64 / 1e6));
            let memory = memory.unwrap_or_else(|| "unknown".to_owned());
            vec![counter.name().to_owned(), millis(total(outcome)), format!("{ratio:.0}x"), memory]
        })
        .collect();
    print_table(&["First count, 11 KB", "ms", "ratio", "MB added"], &rows);
    Ok(())
}

/// Ten times the text should take ten times as long, whatever it is.
fn growth(args: &Args) -> Result<()> {
    let mut rows = Vec::new();
    for (name, text) in texts::unbroken(10_000_000) {
        let mut row = vec![name.to_owned()];
        for len in [text.len() / 10, text.len()] {
            let (counter, vocabulary) = (Counter::Ours, args.encoding);
            let (warm_up, messages) = (Vec::new().into(), vec![text[..len].to_owned()].into());
            row.push(millis(
                Trial { counter, vocabulary, avx2: args.avx2, warm_up, messages }.run()?.counting,
            ));
        }
        rows.push(row);
    }
    print_table(&["One string (ms)", "1 MB", "10 MB"], &rows);
    Ok(())
}

fn millis(time: Duration) -> String {
    format!("{:.1}", time.as_secs_f64() * 1e3)
}
