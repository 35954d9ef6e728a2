//! Tasks a second of our server on each store, and of the official Python and JavaScript servers.
//!
//! Each is a process with an agent that echoes, and one thread for requests, since the peers have no more.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use agent_a2a::server::Server;
use agent_core::{BoxError, Profile, Reply, Subagent, Turn, async_trait};
use agent_memory::Memories;
use benches::{median, print_table};

use crate::load::{self, Round};
use crate::{QUESTION, TOKEN};

/// Long enough for V8 to compile what is hot.
const WARM_UP: Duration = Duration::from_secs(6);
const ROUND: Duration = Duration::from_secs(3);
const ROUNDS: usize = 5;
/// The inside of a JSON string, with the escapes that text usually has.
const PROSE: &str = r#"The release went out on Tuesday, after the last of its checks had passed. It is called \"Ivy\".\n"#;

/// What is not given is left out.
#[derive(clap::Args)]
pub(crate) struct Peers {
    /// A Python that has a2a-sdk, uvicorn, uvloop and httptools
    #[arg(long)]
    python: Option<PathBuf>,
    /// A folder whose `node_modules` has @a2a-js/sdk and express
    #[arg(long)]
    node: Option<PathBuf>,
    /// The URL of a PostgreSQL database or schema that may be filled
    #[arg(long)]
    postgres: Option<String>,
    /// Put this many bytes of prose before the question of each message to a server
    #[arg(long, default_value_t = 0)]
    bytes: usize,
}

struct Echo(Profile);

#[async_trait]
impl Subagent for Echo {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        Ok(turn.request().text().into_owned().into())
    }
}

pub(crate) fn serve(store: &str, port: u16) -> Result<(), BoxError> {
    let server = Server::new(Echo(Profile::new("echo", "Repeats."))).caller("bench", TOKEN);
    let server = match store {
        "memory" => server,
        url if url.starts_with("postgres") => server.store(Memories::postgres(url)?),
        path => server.store(Memories::sqlite(path)),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime
        .block_on(async { Ok(server.bind(port).await?.serve_until(std::future::pending()).await?) })
}

struct Running {
    name: &'static str,
    port: u16,
    process: Child,
    rounds: Vec<Round>,
}

impl Running {
    fn start(name: &'static str, command: &mut Command, last: &[&str]) -> Result<Self, BoxError> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let process = command.arg(port.to_string()).args(last).spawn()?;
        let mut running = Self { name, port, process, rounds: Vec::new() };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if let Some(status) = running.process.try_wait()? {
                return Err(format!("{name} did not start: {status}").into());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(running)
    }

    /// The median round's, and the slowest and the fastest.
    fn tasks_a_second(&self) -> [f64; 3] {
        let mut rates: Vec<_> = self.rounds.iter().map(Round::tasks_a_second).collect();
        rates.sort_by(f64::total_cmp);
        [rates[ROUNDS / 2], rates[0], rates[ROUNDS - 1]]
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

pub(crate) fn measure(Peers { python, node, postgres, bytes }: &Peers) -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let ours = |name, store: &str| {
        Running::start(name, Command::new(std::env::current_exe()?).args(["--serve", store]), &[])
    };
    let file = folder.path().join("tasks.sqlite");
    let mut servers =
        vec![ours("ours, in memory", "memory")?, ours("ours, SQLite", &file.to_string_lossy())?];
    servers.extend(postgres.as_ref().map(|url| ours("ours, PostgreSQL", url)).transpose()?);
    let first_peer = servers.len();
    if let Some(folder) = node {
        let mut node = Command::new("node");
        // Node's guide to memory advises a larger young generation for servers.
        node.args([
            "--max-semi-space-size=64",
            "--input-type=module",
            "--eval",
            include_str!("server.mjs"),
        ]);
        let node = node.current_dir(folder).env("NODE_ENV", "production");
        servers.push(Running::start("JavaScript SDK, in memory", node, &[TOKEN])?);
    }
    if let Some(python) = python {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/a2a_server.py");
        servers.push(Running::start(
            "Python SDK, in memory",
            Command::new(python).arg(script),
            &[TOKEN],
        )?);
    }

    let text = (PROSE.repeat(bytes.div_ceil(PROSE.len())) + QUESTION).into();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for server in &servers {
        runtime.block_on(load::run(server.port, &text, WARM_UP))?;
    }
    for _ in 0..ROUNDS {
        for server in &mut servers {
            server.rounds.push(runtime.block_on(load::run(server.port, &text, ROUND))?);
        }
    }

    let best_peer = servers[first_peer..].iter().map(|it| it.tasks_a_second()[0]).reduce(f64::max);
    let row = |server: &Running| {
        let [rate, least, most] = server.tasks_a_second();
        let latency = |percent| {
            format!("{:.1?}", median(server.rounds.iter().map(|it| it.percentile(percent))))
        };
        let ratio = best_peer.map(|peer| format!("{:.2}x", rate / peer)).unwrap_or_default();
        vec![
            server.name.into(),
            format!("{rate:.0}"),
            format!("{least:.0} to {most:.0}"),
            ratio,
            latency(50),
            latency(99),
        ]
    };
    let header = [
        "Server",
        "Tasks a second",
        "Range",
        "To the faster peer",
        "Median latency",
        "99th percentile",
    ];
    print_table(&header, &Vec::from_iter(servers.iter().map(row)));
    Ok(())
}
