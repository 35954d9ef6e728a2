//! A chat service for many tenants that runs as any number of replicas on one database.
//!
//! ```sh
//! cargo run --example chat_service -- chats.db 8080 &    # or a postgres:// URL
//! cargo run --example chat_service -- chats.db 8081 &
//!
//! ana='Authorization: Bearer ana-token' sam='Authorization: Bearer sam-token'
//! curl -N localhost:8080/threads/t1/messages -H "$ana" -d 'Refund order 7'
//! curl localhost:8081/staff/ana/t1/pending -H "$sam"
//! curl -N localhost:8081/staff/ana/t1/pending/ID/approve -H "$sam" -X POST
//! curl -N localhost:8080/threads/t1/events -H "$ana" -H 'Last-Event-ID: 0'
//! curl localhost:8080/threads -H "$ana"
//! ```
//!
//! Kill the replica that took the approval while the billing agent writes its receipt. The other
//! finishes the turn, and the order is refunded once.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "the example shows what happens")]

mod agents;
mod auth;
mod routes;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use agent_core::{BoxError, Caller, Registry, Subagent, Threads, error_chain};
use agent_memory::Memories;
use tokio::net::TcpListener;

/// Short, so that you need not wait long after killing a replica. The default is 30 seconds.
const LEASE: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct App {
    agent: Arc<dyn Subagent>,
    threads: Threads,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, database, port] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a database and a port, such as: chats.db 8080".into());
    };
    serve(database, port.parse()?).await
}

async fn serve(database: &str, port: u16) -> Result<(), BoxError> {
    let is_url = database.starts_with("postgres://") || database.starts_with("postgresql://");
    let store = if is_url { Memories::postgres(database)? } else { Memories::sqlite(database) };
    let registry =
        Registry::builder().agent(agents::support()?).store(store.clone()).lease(LEASE).build()?;
    let app = App {
        agent: registry.get(agents::ROOT).ok_or("no such agent")?,
        threads: Threads::new(store),
    };

    tokio::spawn(continue_interrupted(app.clone()));
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes::router(app)).await?)
}

/// Finishes the turns of replicas that have died. When two replicas try, one gets a conflict.
async fn continue_interrupted(app: App) {
    loop {
        let found = app.threads.interrupted(None, 100).await;
        for thread in
            found.inspect_err(|error| eprintln!("{}", error_chain(error))).unwrap_or_default()
        {
            let caller = Caller::from(thread.key.identity).thread(thread.key.thread);
            tokio::spawn(app.agent.retry(caller).into_future());
        }
        tokio::time::sleep(LEASE / 2).await;
    }
}
