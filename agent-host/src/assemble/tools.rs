//! An agent's tools.

use std::sync::Arc;

use agent_core::{Faults, Tool};
use agent_memory::LocalRetriever;
use agent_tools::{
    KnowledgeBase, KnowledgeBuilder, KnowledgeSettings, WebhookBuilder, WhatsAppBuilder,
};

use super::Assembler;
use crate::Diagnostic;
use crate::files::{AgentFile, DEFAULT, Declared, Source};

impl<'a> Assembler<'a> {
    /// The tools that its file declares, except those of MCP servers, and the application's tools that it names.
    pub(crate) fn tools(
        &mut self,
        file: &'a AgentFile,
        found: &mut Vec<Diagnostic>,
    ) -> Vec<Arc<dyn Tool>> {
        let mut tools = Vec::from_iter(
            file.tools.named.iter().filter_map(|name| self.sources.given.tools.get(name)).cloned(),
        );
        for declared in &file.tools.declared {
            tools.extend(
                file.document
                    .nest(&declared.field, self.build(file, declared), found)
                    .into_iter()
                    .flatten(),
            );
        }
        tools
    }

    fn build(
        &mut self,
        file: &'a AgentFile,
        declared: &'a Declared,
    ) -> Result<Vec<Arc<dyn Tool>>, Faults> {
        let client = self.sources.given.client.clone().unwrap_or_default();
        Ok(match &declared.source {
            Source::Webhook(settings) => {
                vec![Arc::new(WebhookBuilder::from(*settings.clone()).client(client).build()?)]
            }
            Source::OpenApi(api) => {
                api.built.clone()?.into_iter().map(|webhook| Arc::new(webhook) as _).collect()
            }
            Source::WhatsApp(settings) => {
                vec![Arc::new(WhatsAppBuilder::from(*settings.clone()).client(client).build()?)]
            }
            Source::Knowledge(settings) => vec![Arc::new(self.knowledge_base(file, settings)?)],
            #[cfg(feature = "mcp")]
            Source::Mcp(settings) => self.server(file, settings).map(|_| Vec::new())?,
            #[cfg(not(feature = "mcp"))]
            Source::Mcp(_) => return Err(Faults::one("", crate::files::not_built_in("mcp"))),
        })
    }

    pub(super) fn knowledge_base(
        &mut self,
        file: &'a AgentFile,
        settings: &'a KnowledgeSettings,
    ) -> Result<KnowledgeBase, Faults> {
        if let Some(shared) = self.knowledge.get(&(&file.base, settings)) {
            return Ok(shared.clone());
        }
        let mut retriever = LocalRetriever::new();
        if let Some(embedder) = self.embedder.clone() {
            retriever = retriever.with_embedder(embedder).with_store(self.database(DEFAULT));
        }
        let built = KnowledgeBuilder::from(settings.clone())
            .base_dir(&file.base)
            .retriever(retriever)
            .build()?;
        self.knowledge.insert((&file.base, settings), built.clone());
        Ok(built)
    }

    #[cfg(feature = "mcp")]
    pub(super) fn server(
        &self,
        file: &AgentFile,
        settings: &agent_tools::McpSettings,
    ) -> Result<agent_tools::McpServer, Faults> {
        let client = self.sources.given.client.clone().unwrap_or_default();
        agent_tools::McpBuilder::from(settings.clone()).base_dir(&file.base).client(client).build()
    }
}
