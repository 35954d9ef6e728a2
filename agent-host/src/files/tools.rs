//! The tools that an agent file declares.

use agent_core::{Faults, Tool};
use agent_tools::{
    KnowledgeSettings, OpenApi, OpenApiSettings, Webhook, WebhookSettings, WhatsAppSettings,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::lists::Names;

#[cfg(feature = "mcp")]
type McpSettings = agent_tools::McpSettings;
#[cfg(not(feature = "mcp"))]
type McpSettings = serde_json::Map<String, serde_json::Value>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ToolKeys {
    /// The application's own tools, by name. Without this key the agent gets none of them.
    tools: Names,
    /// HTTP requests that the model can make.
    webhooks: Vec<WebhookSettings>,
    /// APIs whose operations become webhooks, each from its OpenAPI description.
    openapi: Vec<OpenApiSettings>,
    /// Documents that it can search.
    knowledge_bases: Vec<KnowledgeSettings>,
    /// WhatsApp templates that it can send.
    whatsapp_templates: Vec<WhatsAppSettings>,
    /// Model Context Protocol servers whose tools it gets.
    mcp_servers: Vec<McpSettings>,
}

#[derive(Debug, Default)]
pub(crate) struct Tools {
    pub(crate) named: Names,
    pub(crate) declared: Vec<Declared>,
}

#[derive(Debug)]
pub(crate) struct Declared {
    /// Where it stands in its file, such as `webhooks.0`.
    pub(crate) field: String,
    pub(crate) source: Source,
}

#[derive(Debug)]
pub(crate) enum Source {
    Webhook(Box<WebhookSettings>),
    OpenApi(Box<Api>),
    Knowledge(KnowledgeSettings),
    WhatsApp(Box<WhatsAppSettings>),
    Mcp(Box<McpSettings>),
}

/// An API, whose description is read once, when the project is loaded.
#[derive(Debug)]
pub(crate) struct Api {
    pub(crate) settings: OpenApiSettings,
    pub(crate) built: Result<OpenApi, Faults>,
}

impl Api {
    pub(crate) fn webhooks(&self) -> &[Webhook] {
        self.built.as_ref().map_or(&[], OpenApi::webhooks)
    }
}

impl From<ToolKeys> for Tools {
    fn from(keys: ToolKeys) -> Self {
        fn declare<T>(
            key: &str,
            list: Vec<T>,
            source: fn(T) -> Source,
        ) -> impl Iterator<Item = Declared> {
            list.into_iter().enumerate().map(move |(index, settings)| Declared {
                field: format!("{key}.{index}"),
                source: source(settings),
            })
        }
        let declared =
            declare("webhooks", keys.webhooks, |webhook| Source::Webhook(webhook.into()))
                .chain(declare("openapi", keys.openapi, |settings| {
                    Source::OpenApi(Api { settings, built: Err(Faults::default()) }.into())
                }))
                .chain(declare("knowledge_bases", keys.knowledge_bases, Source::Knowledge))
                .chain(declare("whatsapp_templates", keys.whatsapp_templates, |template| {
                    Source::WhatsApp(template.into())
                }))
                .chain(declare("mcp_servers", keys.mcp_servers, |server| {
                    Source::Mcp(server.into())
                }));
        Self { named: keys.tools, declared: declared.collect() }
    }
}

impl Tools {
    /// Whether the file names or declares this tool.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.named.iter().any(|named| named == name)
            || self.declared.iter().any(|tool| tool.names().contains(&name))
    }

    /// Whether this tool answers without sending anything.
    pub(crate) fn is_mock(&self, name: &str) -> bool {
        self.declared.iter().any(|tool| match &tool.source {
            Source::Webhook(settings) => settings.mock_response_enabled && settings.name == name,
            Source::WhatsApp(settings) => settings.mock && settings.name == name,
            Source::OpenApi(api) => {
                api.webhooks().iter().any(|w| w.is_mock() && w.definition().name == name)
            }
            Source::Knowledge(_) | Source::Mcp(_) => false,
        })
    }
}

impl Declared {
    /// The names of its tools. A server's have none until it runs.
    pub(crate) fn names(&self) -> Vec<&str> {
        match &self.source {
            Source::Webhook(settings) => vec![&settings.name],
            Source::Knowledge(settings) => vec![&settings.name],
            Source::WhatsApp(settings) => vec![&settings.name],
            Source::OpenApi(api) => {
                api.webhooks().iter().map(|w| w.definition().name.as_str()).collect()
            }
            Source::Mcp(_) => Vec::new(),
        }
    }
}
