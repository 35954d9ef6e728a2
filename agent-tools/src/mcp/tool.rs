//! One of a server's tools.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::{Context, Tool, ToolDefinition, ToolResult, async_trait};
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use super::session::Session;
use crate::limits::shorten;

const MAX_NAME_CHARS: usize = 64;

/// A tool of an MCP server. The server's process or session ends when its last tool is dropped.
#[derive(Clone)]
pub struct McpTool {
    definition: ToolDefinition,
    server_name: String,
    session: Arc<Session>,
}

impl McpTool {
    pub(super) fn new(listed: rmcp::model::Tool, session: &Arc<Session>) -> Self {
        // MCP allows dots, slashes and longer names than models do.
        let name = session.server.settings.prefix.chars().chain(listed.name.chars());
        let name = name.map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
        let description = listed.description.unwrap_or_default();
        let mut schema = Value::Object(Arc::unwrap_or_clone(listed.input_schema));
        session.redactor.redact_value(&mut schema);
        Self {
            definition: ToolDefinition::new(
                name.take(MAX_NAME_CHARS).collect::<String>(),
                session.redactor.redact(&description),
                schema,
            ),
            server_name: listed.name.into_owned(),
            session: Arc::clone(session),
        }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let settings = &self.session.server.settings;
        if settings.require_approval {
            context.approval(&self.definition.name, &arguments)?;
        }
        let mut request = CallToolRequestParams::new(self.server_name.clone());
        request.arguments = Some(serde_json::from_value(arguments)?);
        let result = self.session.call(request).await?;

        let is_error = result.is_error == Some(true);
        let mut text = result_text(result);
        self.session.redactor.redact_string(&mut text);
        context.redactor().redact_string(&mut text);
        shorten(&mut text, settings.max_result_chars);
        match (is_error, text.is_empty()) {
            (true, true) => Err("the tool failed, and gave no reason".into()),
            (true, false) => Err(text.into()),
            (false, true) => Ok("Done.".into()),
            (false, false) => Ok(text.into()),
        }
    }

    /// The session limits each step.
    fn timeout(&self) -> Option<Duration> {
        None
    }
}

/// Servers repeat structured content as text, so it is shown only when there is no text.
fn result_text(result: CallToolResult) -> String {
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    let structured = result.structured_content.filter(|_| !has_text);
    let blocks = result.content.into_iter().map(block_text);
    let texts: Vec<String> = blocks.chain(structured.map(|json| json.to_string())).collect();
    texts.join("\n")
}

fn block_text(block: ContentBlock) -> String {
    let note = |kind: &str, base64: &str| {
        let bytes = base64.trim_end_matches('=').len() * 3 / 4;
        format!("Binary content ({kind}, {bytes} bytes), not shown.")
    };
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => note(&image.mime_type, &image.data),
        ContentBlock::Audio(audio) => note(&audio.mime_type, &audio.data),
        ContentBlock::ResourceLink(link) => format!("{}: {}", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("{uri}:\n{text}"),
            ResourceContents::BlobResourceContents { uri, blob, .. } => note(&uri, &blob),
            _ => "A resource of an unknown kind, not shown.".into(),
        },
        _ => "Content of an unknown kind, not shown.".into(),
    }
}

impl fmt::Debug for McpTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpTool").field(&self.definition.name).finish()
    }
}
