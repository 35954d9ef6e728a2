//! Webhook, WhatsApp and MCP calls, each beside the bare client making the same request, on loopback.

#![expect(clippy::print_stdout, reason = "a benchmark's result is what it prints")]

mod others;
mod replies;
mod server;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agent_core::{BoxError, Caller, Context, Tool};
use agent_tools::Webhook;
use benches::{median, print_table, timed};
use clap::Parser;
use serde_json::{Value, json};
use tokio::runtime::{self, Runtime};

use crate::server::Server;

const TOKEN: &str = "sk_live_4eC39HqLyjWDarjtT1zdp7dc";
/// Calls are timed in batches of about this many bytes, and of at most 100 calls.
const BATCH_BYTES: usize = 200_000;

#[derive(Parser)]
struct Options {
    /// A JSON file to serve in place of the generated replies.
    data: Option<PathBuf>,
    /// A JMESPath query to run on it.
    #[arg(long, requires = "data")]
    query: Option<String>,
    /// How many batches each side runs.
    #[arg(long, default_value_t = 41)]
    rounds: u32,
    #[arg(long, hide = true)]
    bench: bool,
}

struct Case {
    name: String,
    reply: String,
    query: Option<String>,
}

fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    let is_standard = options.data.is_none();
    let cases = match options.data {
        Some(path) => vec![Case {
            name: path.display().to_string(),
            reply: std::fs::read_to_string(
                Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path),
            )?,
            query: options.query,
        }],
        None => replies::cases(),
    };
    // One thread, so that its CPU time is all that the calls cost.
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let rows = cases.iter().map(|case| measure(case, options.rounds, &runtime));
    let header = ["Reply", "Webhook CPU", "Peer CPU", "CPU ratio", "Wall ratio", "Connections"];
    print_table(&header, &rows.collect::<Result<Vec<_>, _>>()?);
    if is_standard {
        let rows =
            [others::whatsapp(options.rounds, &runtime)?, others::mcp(options.rounds, &runtime)?];
        print_table(&["Call", "Our CPU", "Peer CPU", "CPU ratio", "Wall ratio"], &rows);
    }
    Ok(())
}

fn measure(case: &Case, rounds: u32, runtime: &Runtime) -> Result<Vec<String>, BoxError> {
    if case.reply.len() > 2 << 20 {
        println!("A reply over 2 MiB is shaped on another thread: go by the wall ratio.");
    }
    let server = Server::start(case.reply.clone())?;
    let webhook = webhook(&server.url, case.query.as_deref())?;
    let context = Context::new(Caller::local().variable("shop", "berlin").secret("token", TOKEN));
    let ours = async || {
        let arguments =
            json!({ "order_id": "A-1042", "note": "Leave it at the door", "quantity": 2 });
        webhook.call(arguments, &context).await
    };

    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let expression = case.query.as_deref().map(jmespath::compile).transpose()?;
    let peer = async || {
        let request = client.post(format!("{}/{}/orders/{}", server.url, "berlin", "A-1042"));
        let request = request
            .bearer_auth(TOKEN)
            .json(&json!({ "note": "Leave it at the door", "quantity": 2 }));
        let reply: Value = request.send().await?.json().await?;
        let found = expression.as_ref().map(|expression| expression.search(&reply));
        Ok::<_, BoxError>((found.transpose()?, reply))
    };

    let expected = match runtime.block_on(peer())? {
        (Some(found), _) => serde_json::to_value(found)?,
        (None, reply) => reply,
    };
    let text = runtime.block_on(ours())?.text().into_owned();
    if expected.as_str() != Some(&text) && serde_json::from_str::<Value>(&text)? != expected {
        return Err(format!("{}: the two sides give different results", case.name).into());
    }

    let calls = (BATCH_BYTES / case.reply.len().max(1)).clamp(1, 100) as u32;
    let mut row = compare(&case.name, runtime, [rounds, calls], ours, peer)?;
    row.push(server.connections().to_string());
    Ok(row)
}

/// Times both sides in turn, and gives their medians and ratios as a row.
fn compare<A, B>(
    name: &str,
    runtime: &Runtime,
    [rounds, calls]: [u32; 2],
    ours: impl AsyncFn() -> Result<A, BoxError> + Copy,
    peer: impl AsyncFn() -> Result<B, BoxError> + Copy,
) -> Result<Vec<String>, BoxError> {
    let mut samples = Vec::new();
    for _ in 0..rounds {
        samples.push([batch(runtime, calls, ours)?, batch(runtime, calls, peer)?]);
    }
    let [cpu, wall] = [0, 1]
        .map(|clock| [0, 1].map(|side| median(samples.iter().map(|sample| sample[side][clock]))));
    let ratio = |[ours, peer]: [Duration; 2]| format!("{:.2}", ours.div_duration_f64(peer));
    Ok(vec![
        name.to_owned(),
        format!("{:.1?}", cpu[0]),
        format!("{:.1?}", cpu[1]),
        ratio(cpu),
        ratio(wall),
    ])
}

/// A tool with a variable, a parameter, a secret and a validated body, whose result is never cut.
fn webhook(base_url: &str, query: Option<&str>) -> Result<Webhook, BoxError> {
    let properties = json!({ "note": { "type": "string", "maxLength": 200 }, "quantity": { "type": "integer", "minimum": 1 } });
    let webhook =
        Webhook::post("update-order", format!("{base_url}/#{{shop}}/orders/#{{order_id}}"))
            .header("Authorization", "Bearer #{token}")
            .parameter("order_id", json!({ "type": "string", "pattern": "^[A-Z]-[0-9]+$" }))
            .body_schema(
                json!({ "type": "object", "properties": properties, "required": ["quantity"] }),
            )
            .max_result_chars(usize::MAX);
    Ok(match query {
        Some(query) => webhook.jmespath_query(query).build()?,
        None => webhook.build()?,
    })
}

/// The CPU time and the wall time of one call, as the mean of `calls`.
fn batch<T>(
    runtime: &Runtime,
    calls: u32,
    call: impl AsyncFn() -> Result<T, BoxError>,
) -> Result<[Duration; 2], BoxError> {
    let start = Instant::now();
    let (result, cpu) = timed(|| {
        runtime.block_on(async {
            for _ in 0..calls {
                std::hint::black_box(call().await?);
            }
            Ok::<_, BoxError>(())
        })
    });
    result.map(|()| [cpu / calls, start.elapsed() / calls])
}
