//! The A2A client beside a bare POST, and the server beside those of the official SDKs.

mod canned;
mod client;
mod load;
mod servers;

use agent_core::BoxError;
use clap::{Parser, ValueEnum};

const TOKEN: &str = "bench-0123456789abcdef";
const QUESTION: &str = "Which version of the checkout service is running in production?";

#[derive(Parser)]
struct Arguments {
    /// Only this half
    only: Option<Half>,
    #[command(flatten)]
    peers: servers::Peers,
    /// Be our server, on this store: `memory`, a file or a PostgreSQL URL
    #[arg(long, hide = true, num_args = 2, value_names = ["STORE", "PORT"])]
    serve: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Half {
    Client,
    Server,
}

fn main() -> Result<(), BoxError> {
    let Arguments { only, peers, serve, .. } = Arguments::parse();
    if let [store, port] = &serve[..] {
        return servers::serve(store, port.parse()?);
    }
    if only != Some(Half::Server) {
        client::measure()?;
    }
    if only != Some(Half::Client) {
        servers::measure(&peers)?;
    }
    Ok(())
}
