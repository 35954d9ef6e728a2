//! The application under load: one agent, one database and one HTTP client for all tenants.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_a2a::Store;
use agent_context::{Limit, Trimmer};
use agent_core::{Assistant, BoxError, Caller, http};
use agent_memory::{Memories, MemorySettings, Scope};
use agent_models::ChatModel;
use agent_tools::{Webhook, WebhookBuilder};
use serde_json::json;

use crate::marks::{COURIER_KEY, MODEL_KEY, Tag};
use crate::plan::Size;
use crate::servers::Servers;

pub(crate) struct Desk {
    pub(crate) agent: Assistant,
    pub(crate) memories: Memories,
    pub(crate) exchanges: Store,
    pub(crate) folder: PathBuf,
    /// Every run holds a clone, for as long as any of its state lives.
    witness: Arc<()>,
}

/// Too small for every user's index, so that they are evicted and built again under load.
pub(crate) fn index_cap(size: Size) -> usize {
    size.tenants * size.users_per_tenant * 4096
}

impl Desk {
    pub(crate) async fn open(
        size: Size,
        servers: &Servers,
        folder: &Path,
    ) -> Result<Self, BoxError> {
        let client = http::Client::builder().build()?;
        let model = ChatModel::openai("stand-in")
            .base_url(&servers.model)
            .api_key(MODEL_KEY)
            .client(client.clone())
            .timeout(Duration::from_secs(size.timeout.as_secs() * 3 / 2))
            .idle_timeout(size.timeout)
            .retries(1)
            .build()?;

        let to_shop = |webhook: WebhookBuilder| {
            webhook
                .header("Authorization", "Bearer #{shop_key}")
                .header("X-Customer", "#{customer}")
                .parameter("parcel", json!({"type": "string"}))
                .timeout(size.timeout)
                .client(client.clone())
        };
        let url = |action| format!("{}/{action}/#{{parcel}}", servers.shop);
        let post = |name| Webhook::post(name, url(name)).body(json!({"for": "#{customer}"}));
        let webhooks = [
            to_shop(Webhook::get("lookup", url("lookup")))
                .retries(1)
                .retry_wait(Duration::from_millis(20))
                .build()?,
            to_shop(post("order")).build()?,
            to_shop(post("refund")).require_approval().build()?,
        ];

        let exchanges = Store::folder(folder.join("a2a"));
        let settings = json!({"request_timeout_secs": size.timeout.as_secs()});
        let courier = agent_a2a::Client::new(serde_json::from_value(settings)?)?
            .with_client(client)
            .with_store(exchanges.clone())
            .agent("courier", &servers.courier)
            .description("Sends parcels.")
            .bearer(COURIER_KEY)
            .build()?;
        // A busy machine may miss the short timeout.
        let card = match courier.refresh().await {
            Ok(card) => card,
            Err(_) => courier.refresh().await?,
        };
        courier.approve(&card)?;

        let memories = database(folder).with_index_cap(index_cap(size));
        for first in size.conversations(0).take(size.tenants) {
            memories.add(&first.key(), Scope::Tenant, [first.policy()]).await?;
        }
        let memory = MemorySettings::default()
            .store_to(Scope::Agent)
            .search([Scope::Agent, Scope::Tenant])
            .limit(3);
        let agent = Assistant::builder("desk")
            .prompt("You help the customer #{customer}.")
            .model(model)
            .tools(webhooks)
            .delegate(courier)
            .memory(memories.for_agent(memory)?)
            // Not tokens, whose counters fill caches of their own that would pass for a leak.
            .context(Trimmer::new(Limit::Chars(5000)))
            .build()?;
        Ok(Self { agent, memories, exchanges, folder: folder.to_owned(), witness: Arc::default() })
    }

    pub(crate) fn caller(&self, tag: Tag) -> Caller {
        let key = tag.key();
        Caller::from(key.identity)
            .thread(key.thread)
            .variable("customer", tag.to_string())
            .secret("shop_key", tag.shop_key())
            .value(Arc::clone(&self.witness))
    }

    pub(crate) fn runs_alive(&self) -> usize {
        Arc::strong_count(&self.witness) - 1
    }
}

pub(crate) fn database(folder: &Path) -> Memories {
    Memories::sqlite(folder.join("desk.db"))
}
