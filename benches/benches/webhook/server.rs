//! An API on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::BoxError;
use axum::Router;
use axum::body::Bytes;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};

pub(crate) struct Server {
    pub(crate) url: String,
    connections: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl Server {
    /// Gives every request the same JSON.
    pub(crate) fn start(reply: String) -> Result<Self, BoxError> {
        let reply = ([("content-type", "application/json")], Bytes::from(reply));
        Self::serve(
            Router::new().fallback(move |_request: Bytes| std::future::ready(reply.clone())),
        )
    }

    pub(crate) fn serve(app: Router) -> Result<Self, BoxError> {
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}", listener.local_addr()?);

        let connections = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&connections);
        let listener = listener.tap_io(move |stream| {
            counter.fetch_add(1, Ordering::Relaxed);
            let _ = stream.set_nodelay(true);
        });
        runtime.spawn(axum::serve(listener, app).into_future());
        Ok(Self { url, connections, _runtime: runtime })
    }

    /// How many connections both sides have opened.
    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}
