//! One more turn on a stored conversation, in a process that has never seen it.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_context::{Encoding, Limit, Trimmer};
use agent_core::store::{Lease, upgrade};
use agent_core::{
    Assistant, BoxError, Caller, Identity, Message, Model, ModelError, ModelRequest, ModelResponse,
    Subagent, ThreadKey, ThreadStore, async_trait,
};
use agent_memory::Memories;
use benches::{median, print_table};
use serde_json::json;

use crate::workload::{PROMPT, QUESTION, STEPS, Stateless, assistant};

/// The argument that makes the benchmark take one turn, and print what it cost.
pub(crate) const ONE_TURN: &str = "--one-turn";
const LENGTHS: [usize; 4] = [100, 1_000, 10_000, 100_000];
const PROCESSES: usize = 21;
/// About 50 messages, so that even the shortest conversation is trimmed.
const LIMIT: Limit = Limit::Tokens(2_000);
const REPLY: &str = "It left the depot at noon, and the courier expects to bring it to your door on Thursday between nine and five. \
You will get a text message an hour before, with a link by which you can choose another day.";

struct Replying;

#[async_trait]
impl Model for Replying {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn complete(&self, _: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        Ok(ModelResponse::new(Message::assistant(REPLY)))
    }
}

fn question(order: usize) -> String {
    format!("Has order {order} left the depot, and when will it be here?")
}

fn open(database: &str) -> Result<Memories, BoxError> {
    Ok(if database.starts_with("postgres") {
        Memories::postgres(database)?
    } else {
        Memories::sqlite(database)
    })
}

fn agent() -> Result<Assistant, BoxError> {
    Ok(Assistant::builder("support")
        .prompt(PROMPT)
        .model(Replying)
        .context(Trimmer::new(LIMIT).counter(Encoding::O200kBase))
        .build()?)
}

/// Stores a conversation. Most is imported in one write, and its end is made by real turns.
async fn fill(store: &Memories, thread: &str, length: usize) -> Result<(), BoxError> {
    const PLAYED: usize = 40;
    let exchange = |order| [Message::user(question(order)), Message::assistant(REPLY)];
    let messages = (0..length / 2 - PLAYED).flat_map(exchange);
    let mut batch =
        upgrade(messages.map(|it| (Default::default(), json!({"message": it}).to_string())))?;
    (batch.agent, batch.release) = ("support".into(), true);
    let (key, lease) = (
        ThreadKey::new(Identity::local(), "support", thread),
        Lease::new("fill", Duration::from_secs(600)),
    );
    store.claim(&key, &lease).await?;
    store.append(&key, &lease, &batch).await?;
    for order in 0..PLAYED {
        agent()?.run(Caller::local().thread(thread), question(order)).store(store.clone()).await?;
    }
    Ok(())
}

/// Prints the seconds that the process's first turn took, those of a turn on the long conversation
/// after it, and the bytes that the process then held.
pub(crate) async fn one_turn(database: &str, thread: &str) -> Result<(), BoxError> {
    let (store, agent) = (open(database)?, agent()?);
    let turn = async |caller| {
        let start = Instant::now();
        agent
            .run(caller, question(0))
            .store(store.clone())
            .await
            .map(|_| start.elapsed().as_secs_f64())
    };
    // The first turn, on a new thread, pays for connecting and for paging in the tokenizer.
    let first = turn(Caller::local()).await?;
    let long = turn(Caller::local().thread(thread)).await?;
    let memory = memory_stats::memory_stats().ok_or("the memory in use is unknown")?.physical_mem;
    println!("{first} {long} {memory}");
    Ok(())
}

fn numbers(command: &mut Command) -> Result<Vec<f64>, BoxError> {
    let output = command.stderr(std::process::Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{command:?} failed").into());
    }
    Ok(String::from_utf8(output.stdout)?
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<_, _>>()?)
}

fn median_of(samples: &[Vec<f64>], column: usize) -> f64 {
    median(samples.iter().map(|sample| Duration::from_secs_f64(sample[column]))).as_secs_f64()
}

async fn measure(name: &str, database: &str) -> Result<Vec<Vec<String>>, BoxError> {
    let store = open(database)?;
    let threads = LENGTHS.map(|length| format!("{length}-{}", fastrand::u64(..)));
    for (thread, length) in threads.iter().zip(LENGTHS) {
        fill(&store, thread, length).await?;
    }
    let mut samples = LENGTHS.map(|_| Vec::new());
    for _ in 0..PROCESSES {
        for (thread, samples) in threads.iter().zip(&mut samples) {
            samples.push(numbers(
                Command::new(std::env::current_exe()?).args([ONE_TURN, database, thread]),
            )?);
        }
    }
    let row = |what: &str, column, scale: f64| {
        let cells =
            samples.iter().map(|samples| format!("{:.2}", median_of(samples, column) * scale));
        [format!("{name}, {what}")].into_iter().chain(cells).collect()
    };
    let rows = vec![
        row("ms", 1, 1e3),
        row("MB of process", 2, 1e-6),
        row("ms to start and take a first turn", 0, 1e3),
    ];
    println!(
        "{name}: a step with a tool call takes {:.2} ms.",
        step(Arc::new(store.clone())).await?.as_secs_f64() * 1e3
    );
    for thread in threads {
        store.delete(&ThreadKey::new(Identity::local(), "support", thread)).await?;
    }
    Ok(rows)
}

async fn step(store: Arc<dyn ThreadStore>) -> Result<Duration, BoxError> {
    let (agent, mut samples) = (assistant(Stateless::default(), 200).build()?, Vec::new());
    for _ in 0..PROCESSES {
        let start = Instant::now();
        agent.run(Identity::local(), QUESTION).store(Arc::clone(&store)).await?;
        samples.push(start.elapsed() / STEPS);
    }
    Ok(median(samples))
}

pub(crate) async fn report() -> Result<(), BoxError> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let file = |name| folder.path().join(name).to_string_lossy().into_owned();
    let mut rows = measure("SQLite", &file("chats.db")).await?;
    match std::env::var("AGENT_MEMORY_POSTGRES_URL") {
        Ok(url) => rows.extend(measure("PostgreSQL", &url).await?),
        Err(_) => println!("PostgreSQL is left out: set AGENT_MEMORY_POSTGRES_URL."),
    }
    match std::env::var("LANGGRAPH_PYTHON") {
        Ok(python) => {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/langgraph_turn.py");
            for channel in ["default", "delta"] {
                let mut row = vec![format!("LangGraph on SQLite, {channel} channel, ms")];
                for length in LENGTHS {
                    let arguments = [
                        script,
                        &file("langgraph.db"),
                        channel,
                        &length.to_string(),
                        &question(0),
                        REPLY,
                    ];
                    row.extend(
                        numbers(Command::new(&python).args(arguments))?
                            .iter()
                            .map(|it| format!("{:.2}", it * 1e3)),
                    );
                }
                rows.push(row);
            }
        }
        Err(_) => println!("LangGraph is left out: set LANGGRAPH_PYTHON to a Python that has it."),
    }
    print_table(&["One more turn, after", "100 messages", "1,000", "10,000", "100,000"], &rows);
    Ok(())
}
