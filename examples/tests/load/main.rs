//! Waves of conversations for many tenants at once, against loopback servers that fail by a seeded plan.
//!
//! `LOAD_SIZE=full` plays 1,000 conversations a wave and needs about 8,000 open files. `LOAD_SEED`
//! picks another plan, and `LOAD_WAVES` the number of waves. The seed fixes what goes wrong in each turn,
//! but not how the turns interleave. `LOAD_POSTGRES_URL` puts the two replicas on PostgreSQL instead of SQLite.
//!
//! This is the binary's only test, since it watches the whole process's heap and panics.

#![cfg(test)]

mod audit;
mod conversation;
mod desk;
mod doomed;
mod heap;
mod marks;
mod plan;
mod servers;
mod wave;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use agent_core::BoxError;
use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::{sleep, timeout};

use desk::Desk;
use plan::{Plan, Size};
use servers::Servers;
use wave::{Seen, Wave};

/// How far the heap may differ between two waves. Whole runs that leak are counted exactly.
const HEAP_SLACK: usize = 32 * 1024;
const HEAP_SLACK_PER_CONVERSATION: usize = 128;
const TIME_TO_SETTLE: Duration = Duration::from_secs(30);

static PANICS: AtomicUsize = AtomicUsize::new(0);

#[test]
fn conversations_stay_whole_and_apart_while_servers_fail() -> Result<(), BoxError> {
    if let Some(job) = doomed::Job::of_this_process() {
        return job.play();
    }
    let mut size = match std::env::var("LOAD_SIZE").as_deref() {
        Ok("full") => Size::FULL,
        Ok("short") | Err(_) => Size::SHORT,
        Ok(other) => return Err(format!("LOAD_SIZE is `short` or `full`, not `{other}`").into()),
    };
    size.waves = std::env::var("LOAD_WAVES").map_or(Ok(size.waves), |waves| waves.parse())?;
    let seed = std::env::var("LOAD_SEED").map_or(Ok(1), |seed| seed.parse())?;
    println!("seed {seed}, {size:?}");

    // A run turns a tool's panic into a result, so only a hook sees them all.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Relaxed);
        report(panic);
    }));

    // The servers get a runtime of their own, so that every task on the other one is the libraries'.
    let (outside, inside) = (runtime(1)?, runtime(2)?);
    let servers = outside.block_on(Servers::start())?;
    let result = inside.block_on(play(size, seed, &servers));
    inside.shutdown_background();
    result
}

fn runtime(workers: usize) -> std::io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(workers).enable_all().build()
}

async fn play(size: Size, seed: u64, servers: &Servers) -> Result<(), BoxError> {
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let mut random = fastrand::Rng::with_seed(seed);
    let folder = tempfile::tempdir()?;
    let desk = Arc::new(Desk::open(size, servers, folder.path()).await?);
    let mut seen: BTreeMap<_, _> = Seen::all().map(|kind| (kind, 0)).collect();
    let mut heaps = Vec::new();

    for number in 0..size.waves {
        let wave = Arc::new(Wave::new(Plan::deal(size, number, &mut random)));
        servers.open(&wave);
        let started = Instant::now();
        let conversations = size
            .conversations(number)
            .map(|first| tokio::spawn(conversation::hold(desk.clone(), wave.clone(), first)));
        let accounts = timeout(size.hang, try_join_all(conversations))
            .await
            .map_err(|_| format!("wave {number} hangs"))??;
        let elapsed = started.elapsed();

        servers.close();
        settle("connections", || servers.connections()).await;
        settle("tasks", || tasks().saturating_sub(desk.idle_tasks())).await;
        settle("runs", || desk.runs_alive()).await;
        audit::stores(&desk, &wave, &accounts).await?;

        let completed = accounts.iter().filter(|it| it.is_complete()).count();
        let ledger = wave.close();
        assert_eq!(PANICS.load(Relaxed), 0, "something panicked");
        assert!(ledger.wrongs.is_empty(), "{ledger}");
        assert!(
            completed * 10 >= accounts.len() * 9,
            "only {completed} of {} conversations completed: {ledger}",
            accounts.len()
        );
        println!("wave {number}: {completed} conversations completed in {elapsed:.1?}; {ledger}");
        for (kind, count) in &ledger.seen {
            seen.entry(*kind).and_modify(|sum| *sum += count);
        }
        drop((ledger, accounts, wave));

        sleep(desk::POOL_SWEEP * 5 / 2).await;
        // Search indexes grow with what is stored, up to a cap of their own.
        let indexes = desk.replicas.each_ref().map(|replica| replica.memories.index_bytes());
        assert!(indexes.iter().all(|bytes| *bytes <= desk.site.index_cap));
        let indexes: usize = indexes.iter().sum();
        heaps.push(heap::live() - indexes);
        println!(
            "  heap: {} bytes, and {indexes} of indexes; peak {}",
            heaps[number],
            heap::peak()
        );
    }

    println!("{seen:?}");
    seen.retain(|_, count| *count == 0);
    assert!(seen.is_empty(), "these never happened: {:?}", seen.keys());

    // A leak adds to every wave. Connections' buffers grow once, and then stay.
    let slack = HEAP_SLACK + HEAP_SLACK_PER_CONVERSATION * size.conversations(0).count();
    assert!(
        heaps.windows(2).any(|pair| pair[1] <= pair[0] + slack),
        "the heap grows from wave to wave: {heaps:?}"
    );

    drop(desk);
    settle("tasks", tasks).await;
    assert_eq!(PANICS.load(Relaxed), 0, "something panicked");
    audit::no_secret_under(folder.path())
}

/// Waits until none is left.
async fn settle(what: &str, left: impl Fn() -> usize) {
    let started = Instant::now();
    while let count @ 1.. = left() {
        assert!(started.elapsed() < TIME_TO_SETTLE, "{count} {what} were left behind");
        sleep(Duration::from_millis(10)).await;
    }
}
