//! The tools that an agent file declares.

use agent_tools::{KnowledgeSettings, WebhookSettings, WhatsAppSettings};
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
    Knowledge(KnowledgeSettings),
    WhatsApp(Box<WhatsAppSettings>),
    Mcp(Box<McpSettings>),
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
            || self.declared.iter().any(|tool| tool.name() == Some(name))
    }
}

impl Declared {
    /// The tool's name. A server's tools have none until it runs.
    pub(crate) fn name(&self) -> Option<&str> {
        match &self.source {
            Source::Webhook(settings) => Some(&settings.name),
            Source::Knowledge(settings) => Some(&settings.name),
            Source::WhatsApp(settings) => Some(&settings.name),
            Source::Mcp(_) => None,
        }
    }
}
