//! A server on a port of its own: its connections, its health check and how it stops.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Shared, routes};

/// How long tasks that were stopped have to clean up, and open responses to end.
const CLEANUP: Duration = Duration::from_secs(5);

/// A server whose port is open.
#[must_use = "nothing is answered until it is served"]
pub struct Listening {
    pub(super) listener: TcpListener,
    pub(super) address: SocketAddr,
    pub(super) shared: Arc<Shared>,
}

impl Listening {
    /// The address, with the port that was chosen.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL to give to callers.
    pub fn url(&self) -> String {
        let public_url = self.shared.settings.public_url.clone();
        public_url.unwrap_or_else(|| format!("http://{}", self.address))
    }

    /// Answers requests until `shutdown` resolves.
    ///
    /// It then takes no new message, and running tasks have `shutdown_grace_secs` to end. Any replica
    /// on the same store continues those that do not. Without a store, they are cancelled.
    pub async fn serve_until(self, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        let Self { mut listener, shared, .. } = self;
        let _also_when_dropped = shared.stop.clone().drop_guard();
        shared.start_sweeping();
        let router = routes(Arc::clone(&shared))
            .route("/healthz", get(health).with_state(Arc::clone(&shared)));
        let mut draining = pin!(async {
            shutdown.await;
            let grace = Duration::from_secs_f64(shared.settings.shutdown_grace_secs);
            shared.runs.close();
            timeout(grace, shared.runs.idle()).await
        });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                (socket, _) = Listener::accept(&mut listener) => {
                    connections.spawn(serve(socket, router.clone(), Arc::clone(&shared)));
                }
                Some(_) = connections.join_next() => {}
                _ = &mut draining => break,
            }
        }
        drop(listener);
        shared.stop.cancel();
        let stopped = async {
            shared.runs.idle().await;
            while connections.join_next().await.is_some() {}
        };
        timeout(CLEANUP, stopped).await.or(Ok(()))
    }
}

/// Tells a load balancer whether to send messages here.
async fn health(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match shared.runs.is_closed() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

/// `axum::serve` sets no limit on the time that a request's headers take, so this drives hyper itself.
async fn serve(socket: TcpStream, router: Router, shared: Arc<Shared>) {
    drop(socket.set_nodelay(true));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(Duration::from_secs_f64(shared.settings.header_timeout_secs))
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router));
    let mut connection = pin!(connection);
    // A connection that fails concerns only its caller.
    if shared.stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        drop(connection.await);
    }
}

impl fmt::Debug for Listening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listening").field(&self.address).finish()
    }
}
