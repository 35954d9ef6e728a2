//! The application under load: one agent for all tenants, as two replicas on one database.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use agent_a2a::{RemoteAgent, Store};
use agent_context::{Limit, Trimmer};
use agent_core::{Assistant, BoxError, Caller, http};
use agent_memory::store::PostgresStore;
use agent_memory::{Memories, MemorySettings, Scope, Selection};
use agent_models::ChatModel;
use agent_tools::{Webhook, WebhookBuilder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::marks::{COURIER_KEY, MODEL_KEY, Tag};
use crate::plan::Size;
use crate::servers::Servers;

/// The HTTP pool keeps 8 KB for each connection that a server has closed, until it next sweeps. It
/// does so every 90 s by default, which would make the heap differ from wave to wave.
pub(crate) const POOL_SWEEP: Duration = Duration::from_secs(1);
const POSTGRES_CONNECTIONS: usize = 4;

/// All that a replica is configured with.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Site {
    model: String,
    shop: String,
    courier: String,
    folder: PathBuf,
    /// Without one, the database is a SQLite file in the folder.
    postgres: Option<String>,
    timeout: Duration,
    pub(crate) index_cap: usize,
}

impl Site {
    pub(crate) fn database(&self) -> Result<Memories, BoxError> {
        Ok(match &self.postgres {
            Some(url) => Memories::new(
                PostgresStore::builder(url).connections(POSTGRES_CONNECTIONS).build()?,
            ),
            None => Memories::sqlite(self.folder.join("desk.db")),
        })
    }

    pub(crate) fn exchanges(&self) -> Store {
        Store::folder(self.folder.join("a2a"))
    }
}

pub(crate) struct Replica {
    pub(crate) agent: Assistant,
    pub(crate) memories: Memories,
    courier: RemoteAgent,
}

impl Replica {
    pub(crate) fn open(site: &Site, client: &http::Client) -> Result<Self, BoxError> {
        let model = ChatModel::openai("stand-in")
            .base_url(&site.model)
            .api_key(MODEL_KEY)
            .client(client.clone())
            .timeout(Duration::from_secs(site.timeout.as_secs() * 3 / 2))
            .idle_timeout(site.timeout)
            .retries(1)
            .build()?;

        let to_shop = |webhook: WebhookBuilder| {
            webhook
                .header("Authorization", "Bearer #{shop_key}")
                .header("X-Customer", "#{customer}")
                .parameter("parcel", json!({"type": "string"}))
                .timeout(site.timeout)
                .client(client.clone())
        };
        let url = |action| format!("{}/{action}/#{{parcel}}", site.shop);
        let post = |name| Webhook::post(name, url(name)).body(json!({"for": "#{customer}"}));
        let webhooks = [
            to_shop(Webhook::get("lookup", url("lookup")))
                .retries(1)
                .retry_wait(Duration::from_millis(20))
                .build()?,
            to_shop(post("order")).build()?,
            to_shop(post("refund")).require_approval().build()?,
        ];

        let settings = json!({"request_timeout_secs": site.timeout.as_secs()});
        let courier = agent_a2a::Client::new(serde_json::from_value(settings)?)?
            .with_client(client.clone())
            .with_store(site.exchanges())
            .agent("courier", &site.courier)
            .description("Sends parcels.")
            .bearer(COURIER_KEY)
            .build()?;

        let memories = site.database()?.with_index_cap(site.index_cap);
        let memory = MemorySettings::default()
            .store_to(Scope::Agent)
            .search([Scope::Agent, Scope::Tenant])
            .limit(3);
        let agent = Assistant::builder("desk")
            .prompt("You help the customer #{customer}.")
            .model(model)
            .tools(webhooks)
            .delegate(courier.clone())
            .memory(memories.for_agent(memory)?)
            // Not tokens, whose counters fill caches of their own that would pass for a leak.
            .context(Trimmer::new(Limit::Chars(5000)))
            .build()?;
        Ok(Self { agent, memories, courier })
    }
}

pub(crate) fn client() -> Result<http::Client, BoxError> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    Ok(client.pool_idle_timeout(POOL_SWEEP).build()?.into())
}

pub(crate) fn caller(tag: Tag) -> Caller {
    let key = tag.key();
    Caller::from(key.identity)
        .thread(key.thread)
        .variable("customer", tag.to_string())
        .secret("shop_key", tag.shop_key())
}

pub(crate) struct Desk {
    pub(crate) site: Site,
    pub(crate) replicas: [Replica; 2],
    requests: AtomicUsize,
    /// Every run holds a clone, for as long as any of its state lives.
    witness: Arc<()>,
}

impl Desk {
    pub(crate) async fn open(
        size: Size,
        servers: &Servers,
        folder: &Path,
    ) -> Result<Self, BoxError> {
        let site = Site {
            model: servers.model.clone(),
            shop: servers.shop.clone(),
            courier: servers.courier.clone(),
            folder: folder.to_owned(),
            postgres: std::env::var("LOAD_POSTGRES_URL").ok(),
            timeout: size.timeout,
            // Too small for every user's index, so that they are evicted and built again under load.
            index_cap: size.tenants * size.users_per_tenant * 4096,
        };
        let client = client()?;
        let replicas = [Replica::open(&site, &client)?, Replica::open(&site, &client)?];
        let Replica { courier, memories, .. } = &replicas[0];
        // A busy machine may miss the short timeout.
        let card = match courier.refresh().await {
            Ok(card) => card,
            Err(_) => courier.refresh().await?,
        };
        courier.approve(&card)?;
        for first in size.conversations(0).take(size.tenants) {
            // A PostgreSQL server may have an earlier run's data.
            memories.erase(&Selection::tenant(&first.key().identity)).await?;
            memories.add(&first.key(), Scope::Tenant, [first.policy()]).await?;
        }
        Ok(Self { site, replicas, requests: AtomicUsize::new(0), witness: Arc::default() })
    }

    /// The replica that the load balancer gives the next request to.
    pub(crate) fn replica(&self) -> &Replica {
        &self.replicas[self.requests.fetch_add(1, Relaxed) % self.replicas.len()]
    }

    pub(crate) fn caller(&self, tag: Tag) -> Caller {
        caller(tag).value(Arc::clone(&self.witness))
    }

    pub(crate) fn runs_alive(&self) -> usize {
        Arc::strong_count(&self.witness) - 1
    }

    /// The most tasks that stay when nothing runs: the HTTP pool's timer, and one for each connection to PostgreSQL.
    pub(crate) fn idle_tasks(&self) -> usize {
        1 + self.site.postgres.as_ref().map_or(0, |_| self.replicas.len() * POSTGRES_CONNECTIONS)
    }
}
