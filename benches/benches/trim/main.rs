//! Times a first trim, and adding a turn and trimming again, beside other trimmers.
//!
//! Every sample comes from a new process, so no contender has seen the text or warmed a cache on it.

#![expect(clippy::print_stdout, reason = "a benchmark's result is what it prints")]

mod chart;
mod contenders;
mod generate;
mod json;
#[cfg(feature = "peers")]
mod rig;
mod workload;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use agent_core::BoxError;
use benches::{median, print_table};
use clap::Parser;

use contenders::{Contender, Sample};
use json::Format;
use workload::{Job, Pool};

#[derive(Parser)]
struct Args {
    /// Chats in OpenAI's format, one `{"messages": [...]}` a line. Without it they are generated.
    #[arg(long)]
    data: Option<PathBuf>,
    /// The lengths of the histories.
    #[arg(long, value_delimiter = ',', default_value = "100,1000,10000,100000")]
    messages: Vec<usize>,
    /// The limit.
    #[arg(long, default_value_t = 128_000)]
    tokens: usize,
    /// Processes for each figure, of which the median is shown.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Holds our counter to AVX2, as on a processor without AVX-512.
    #[arg(long)]
    avx2: bool,
    /// Times `trim_json` in each format instead, beside serde_json only checking the text.
    #[arg(long, conflicts_with = "chart")]
    json: bool,
    /// Writes a chart of the results to this SVG file.
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Takes one sample of the job on standard input.
    #[arg(long, hide = true)]
    sample: bool,
    #[arg(long, hide = true)]
    bench: bool,
}

/// One contender's medians, for each length.
struct Series {
    contender: Contender,
    samples: Vec<Sample>,
}

fn main() -> Result<(), BoxError> {
    let args = Args::parse();
    if args.sample {
        let mut job = String::new();
        io::stdin().read_to_string(&mut job)?;
        let sample = contenders::sample(&serde_json::from_str(&job)?)?;
        return Ok(serde_json::to_writer(io::stdout(), &sample)?);
    }

    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (pool, input) = match &args.data {
        Some(path) => {
            let pool = Pool::load(&root.join(path));
            let pool = pool.map_err(|error| format!("{}: {error}", path.display()))?;
            (pool, path.display().to_string())
        }
        None => (generate::pool()?, "generated chats".to_owned()),
    };
    println!(
        "Trimming to {} tokens of o200k_base, on {input}. CPU time of one thread, median of {} new processes.\n",
        args.tokens, args.runs
    );
    if args.json {
        return report_json(&args, &pool);
    }
    let all = measure(&args, &pool, Contender::ALL)?;
    report(&args.messages, &all);
    if let Some(path) = &args.chart {
        fs::write(root.join(path), chart::draw(&args.messages, args.tokens, &all)?)?;
    }
    Ok(())
}

fn measure(args: &Args, pool: &Pool, contenders: &[Contender]) -> Result<Vec<Series>, BoxError> {
    let series = |&contender| Series { contender, samples: Vec::new() };
    let mut all: Vec<_> = contenders.iter().map(series).collect();
    for &messages in &args.messages {
        let mut samples = vec![Vec::new(); all.len()];
        // Contenders take turns, so that a busy moment on the machine hits them alike.
        for run in 0..args.runs {
            let pool = pool.rotated(run.into(), args.runs.into());
            for (series, samples) in all.iter().zip(&mut samples) {
                samples.push(in_new_process(&Job {
                    contender: series.contender,
                    messages,
                    tokens: args.tokens,
                    avx2: args.avx2,
                    pool: pool.clone(),
                })?);
            }
        }
        for (series, samples) in all.iter_mut().zip(samples) {
            let middle = |time: fn(&Sample) -> Duration| median(samples.iter().map(time));
            series.samples.push(Sample {
                start_up: middle(|sample| sample.start_up),
                first: middle(|sample| sample.first),
                next: middle(|sample| sample.next),
                kept: samples.iter().map(|sample| sample.kept).sum::<usize>() / samples.len(),
            });
        }
    }
    Ok(all)
}

fn in_new_process(job: &Job) -> Result<Sample, BoxError> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("--sample").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn()?;
    let job = serde_json::to_vec(job)?;
    child.stdin.take().ok_or("no pipe")?.write_all(&job)?;
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err("a sample failed, for the reason above".into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn report(lengths: &[usize], all: &[Series]) {
    let table = |title: &str, cell: &dyn Fn(&Sample, &Sample) -> String| {
        let titles: Vec<_> =
            lengths.iter().map(|length| format!("{} messages", grouped(*length))).collect();
        let header: Vec<_> = [title].into_iter().chain(titles.iter().map(String::as_str)).collect();
        let rows = all.iter().map(|series| {
            let cells =
                series.samples.iter().zip(&all[0].samples).map(|(theirs, ours)| cell(theirs, ours));
            [series.contender.name().to_owned()].into_iter().chain(cells).collect()
        });
        print_table(&header, &rows.collect::<Vec<_>>());
    };
    let times = |title, time: fn(&Sample) -> Duration| {
        table(title, &|theirs, ours| {
            let ratio = time(theirs).div_duration_f64(time(ours));
            format!("{} ({ratio:.1}x)", short(time(theirs)))
        });
    };
    times("First trim, after start-up", |sample| sample.first);
    times("First trim, with start-up", |sample| sample.start_up + sample.first);
    times("Add a turn and trim again", |sample| sample.next);
    table("Messages kept", &|sample, _| grouped(sample.kept));
    println!("Start-up is loading the vocabulary and counting a few kilobytes of unrelated text.");
}

fn report_json(args: &Args, pool: &Pool) -> Result<(), BoxError> {
    let mut rows = Vec::new();
    for (format, name) in Format::ALL {
        let both =
            measure(args, pool, &[Contender::TrimJson(format), Contender::CheckJson(format)])?;
        for ((messages, ours), theirs) in
            args.messages.iter().zip(&both[0].samples).zip(&both[1].samples)
        {
            let ratio = format!("{:.2}x", ours.first.div_duration_f64(theirs.first));
            let megabytes = format!("{:.1}", theirs.kept as f64 / 1e6);
            rows.push(vec![
                name.to_owned(),
                grouped(*messages),
                megabytes,
                short(ours.first),
                short(theirs.first),
                ratio,
            ]);
        }
    }
    print_table(&["Format", "Messages", "MB", "trim_json", "serde_json, checking", "Ratio"], &rows);
    Ok(())
}

/// Three figures and a unit.
fn short(time: Duration) -> String {
    let (amount, unit) = match time.as_secs_f64() * 1e6 {
        micros @ ..1e3 => (micros, "µs"),
        micros => (micros / 1e3, "ms"),
    };
    let decimals = usize::from(amount < 100.0) + usize::from(amount < 10.0);
    format!("{amount:.decimals$} {unit}")
}

fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
