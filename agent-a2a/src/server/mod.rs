//! Exposes any [`Subagent`] over A2A.
//!
//! ```no_run
//! use agent_a2a::server::Server;
//!
//! # async fn example(agent: agent_core::Assistant, token: String) -> Result<(), agent_core::BoxError> {
//! let listening = Server::new(agent).caller("partner", token).bind(8080).await?;
//! println!("serving at {}", listening.url());
//! listening.serve_until(std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod access;
mod card;
mod endpoint;
mod incoming;
mod job;
mod listening;
mod listing;
mod live;
mod methods;
mod quota;
mod report;
mod send;
mod shared;
mod stored;
mod sweeper;
mod trace;
mod validation;
mod view;
mod watch;
mod worker;

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;
use std::{fmt, io};

use agent_core::env::EnvVar;
use agent_core::http::is_loopback;
use agent_core::store::InMemoryThreads;
use agent_core::{BoxError, ThreadKey};
use agent_core::{Caller, CancellationToken, Faults, Secret, Subagent, ThreadStore, Threads};
use axum::Router;
use axum::routing::{get, post};
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;

pub use access::Authenticator;
use access::{Access, AnonymousAccess};
pub use agent_core::tasks::Rejected;
pub use incoming::Incoming;
pub use listening::Listening;
use live::Runs;
use quota::Quota;
use report::Reporter;
pub use report::TaskReport;
use shared::Shared;

use crate::card::{CARD_PATH, OLD_CARD_PATH};
use crate::{ServerSettings, Settings, address};

const NEEDS_CREDENTIAL: &str = "other machines may reach this server: name a caller and its token under `callers`, or set `allow_anonymous` to let anybody in";

/// How much a server without a store keeps for each caller, and for how long.
const QUOTA_IN_MEMORY: usize = 256 << 20;
const EXPIRY_IN_MEMORY: Duration = Duration::from_secs(24 * 3600);

type Delete = Box<dyn Fn(ThreadKey) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;
type Prepare = Box<dyn Fn(Caller) -> Caller + Send + Sync>;

/// An agent, and how it is to be served. Turn it into a [`router`](Self::router), or [`bind`](Self::bind) it.
#[must_use]
pub struct Server {
    agent: Arc<dyn Subagent>,
    settings: ServerSettings,
    tokens: Vec<(String, Secret)>,
    authenticator: Option<Box<dyn Authenticator>>,
    prepare: Prepare,
    report: Reporter,
    threads: Option<Threads>,
    memory_quota: usize,
    delete: Option<Delete>,
    faults: Faults,
}

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BindError {
    /// Its settings are wrong.
    #[error(transparent)]
    Invalid(#[from] Faults),
    /// Its address cannot be used.
    #[error("cannot listen on {address}: {source}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The operating system's error.
        source: io::Error,
    },
}

impl Server {
    /// Serves an agent that is defined in code, with the default settings.
    pub fn new(agent: impl Subagent) -> Self {
        Self {
            agent: Arc::new(agent),
            settings: ServerSettings::default(),
            tokens: Vec::new(),
            authenticator: None,
            prepare: Box::new(|caller| caller),
            report: Arc::new(|task: &TaskReport<'_>| tracing::info!("{task}")),
            threads: None,
            memory_quota: QUOTA_IN_MEMORY,
            delete: None,
            faults: Faults::default(),
        }
    }

    /// Serves an agent that a file defines, if `role` is `expose` or `both`. Callers' tokens are read through `environment`.
    pub fn load(
        agent: impl Subagent,
        settings: &Settings,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let mut server = Self::new(agent);
        if !settings.role.exposes() {
            server.faults.add("role", "serving is not enabled: set `role = \"expose\"` (or \"both\") under [a2a] in agents.toml");
            return server;
        }
        server.configure(settings.server.clone(), environment)
    }

    /// Replaces the settings. Callers' tokens are read from this process's environment.
    pub fn settings(self, settings: ServerSettings) -> Self {
        self.configure(settings, |name| std::env::var(name).ok())
    }

    fn configure(
        mut self,
        mut settings: ServerSettings,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Self {
        for (name, variable) in std::mem::take(&mut settings.callers) {
            let token = EnvVar::new(&variable).and_then(|it| it.read_with(&environment));
            let token = self.faults.check(format!("callers.{name}"), token);
            self.tokens.extend(token.map(|token| (name, token)));
        }
        Self { settings, ..self }
    }

    /// Keeps tasks and conversations in this store, which any number of replicas may share.
    ///
    /// The default is the store of the agent's registry, or else this process's memory.
    pub fn store(self, store: impl ThreadStore) -> Self {
        Self { threads: Some(Threads::new(store)), ..self }
    }

    /// Sets how many bytes each caller's conversations may take on a server without a store. The default is 256 MiB.
    ///
    /// Above that, the caller's least recently used conversations are deleted, unless they have unfinished tasks.
    /// Anonymous callers share one quota and lose nothing: their new conversations are refused instead.
    pub fn memory_quota(self, bytes: usize) -> Self {
        Self { memory_quota: bytes, ..self }
    }

    /// Calls `delete` in place of [`Threads::delete`] for each expired or evicted conversation, so that it can also erase related data.
    pub fn expire_with<F>(self, delete: impl Fn(ThreadKey) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self { delete: Some(Box::new(move |key| Box::pin(delete(key)))), ..self }
    }

    /// Sets the address to listen on. The default is loopback.
    pub fn host(mut self, host: impl Into<IpAddr>) -> Self {
        self.settings.host = host.into();
        self
    }

    /// Admits whoever sends this bearer token, as a caller of that name with tasks and users of its own.
    pub fn caller(mut self, name: impl Into<String>, token: impl Into<Secret>) -> Self {
        self.tokens.push((name.into(), token.into()));
        self
    }

    /// Lets the application say who is calling, for requests that bring no [caller](Self::caller)'s token.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.authenticator = Some(Box::new(authenticator));
        self
    }

    /// Lets anybody call without a credential. Each such conversation is then a user of its own.
    pub fn allow_anonymous(mut self) -> Self {
        self.settings.allow_anonymous = true;
        self
    }

    /// Adds the application's variables, secrets and values to every run, including one that continues another replica's task.
    pub fn prepare(mut self, prepare: impl Fn(Caller) -> Caller + Send + Sync + 'static) -> Self {
        self.prepare = Box::new(prepare);
        self
    }

    /// Passes a request's `traceparent` and `tracestate` on to the webhooks, MCP servers and agents that its run calls.
    pub fn trace_context(mut self) -> Self {
        self.settings.trace_context = true;
        self
    }

    /// Calls `report` as each task ends. By default, the report goes to `tracing` at level info.
    pub fn on_task_end(mut self, report: impl Fn(&TaskReport<'_>) + Send + Sync + 'static) -> Self {
        self.report = Arc::new(report);
        self
    }

    /// Builds the routes for the card and the JSON-RPC endpoint, to merge into an application or nest at any path.
    ///
    /// # Errors
    ///
    /// Reports every wrong setting. A router cannot tell who can reach it, so it also fails unless it has a
    /// caller, an authenticator or [`allow_anonymous`](Self::allow_anonymous).
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Result<Router<S>, Faults> {
        let shared = self.build(false)?;
        // Outside a runtime, this waits for the first request.
        if tokio::runtime::Handle::try_current().is_ok() {
            shared.start_sweeping();
        }
        Ok(routes(shared))
    }

    /// Opens the port, or any free one for 0.
    ///
    /// # Errors
    ///
    /// Fails if a setting is wrong or the address cannot be used. Beyond loopback, it also fails unless it has a
    /// caller, an authenticator or [`allow_anonymous`](Self::allow_anonymous).
    pub async fn bind(self, port: u16) -> Result<Listening, BindError> {
        let address = SocketAddr::new(self.settings.host, port);
        let public_url = self.settings.public_url.as_deref().map(address::parse);
        let is_proxied = matches!(public_url, Some(Ok(url)) if !is_loopback(&url));
        let shared = self.build(address.ip().is_loopback() && !is_proxied)?;
        let listening = async {
            let listener = TcpListener::bind(address).await?;
            Ok(Listening { address: listener.local_addr()?, listener, shared })
        };
        listening.await.map_err(|source| BindError::Listen { address, source })
    }

    fn build(self, is_local: bool) -> Result<Arc<Shared>, Faults> {
        let Self { agent, settings, tokens, authenticator, mut faults, .. } = self;
        let has_credentials = !tokens.is_empty() || authenticator.is_some();
        if faults.is_empty() && !has_credentials && !settings.allow_anonymous && !is_local {
            faults.add("callers", NEEDS_CREDENTIAL);
        }
        let anonymous = match (settings.allow_anonymous, has_credentials) {
            (true, _) => AnonymousAccess::Anybody,
            (false, true) => AnonymousAccess::Nobody,
            (false, false) => AnonymousAccess::ThisMachine,
        };
        let access =
            Access::new(tokens, authenticator, anonymous, settings.tenant.clone(), &mut faults);
        faults.nest("", settings.validate());
        faults.finish()?;
        let root = agent.thread_key(agent_core::Identity::local(), "").ok().map(|key| key.root);
        let name = serde_json::json!([&*agent.profile().key, root, settings.tenant]).to_string();
        let given = self.threads.map(|threads| threads.agent(&agent));
        let (threads, quota) = match given.or_else(|| Threads::of(&agent)) {
            Some(threads) => (threads, None),
            None => {
                let store = InMemoryThreads::new();
                (
                    Threads::new(store.clone()).agent(&agent),
                    Some(Quota { store, bytes: self.memory_quota }),
                )
            }
        };
        let expiry = settings.expire_after_secs.map(Duration::from_secs_f64);
        Ok(Arc::new(Shared {
            expiry: expiry.or(quota.is_some().then_some(EXPIRY_IN_MEMORY)),
            threads,
            quota,
            runs: Runs::new(settings.max_running_tasks),
            started: jiff::Timestamp::now(),
            stop: CancellationToken::new(),
            sweeping: Once::new(),
            cancels: Mutex::default(),
            name: name.into(),
            agent,
            settings,
            access,
            prepare: self.prepare,
            delete: self.delete,
            reporter: self.report,
        }))
    }
}

fn routes<S: Clone + Send + Sync + 'static>(shared: Arc<Shared>) -> Router<S> {
    Router::new()
        .route("/", post(endpoint::answer))
        .route(CARD_PATH, get(card::serve))
        .route(OLD_CARD_PATH, get(card::serve))
        .with_state(shared)
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("agent", &self.agent)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
