//! One of a server's tools.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::schema::Schema;
use agent_core::{Content, Context, Part, Tool, ToolDefinition, ToolResult, async_trait};
use rmcp::model::{CallToolRequestParams, RequestParamsMeta};
use serde_json::{Value, json};

use super::result::Output;
use super::session::Session;
use crate::limits::shorten;
use crate::names::unique_name;
use crate::request::schema::{translate, walk};

/// A tool of an MCP server. The server's process or session ends when its last tool is dropped.
#[derive(Clone)]
pub struct McpTool {
    definition: ToolDefinition,
    server_name: String,
    /// Whether its schema is one that we cannot compile.
    is_checked_by_server: bool,
    session: Arc<Session>,
}

impl McpTool {
    /// Selects and names the tools that the settings ask for. Also returns a message if the server lacks one
    /// of them.
    pub(super) fn choose(
        mut listed: Vec<rmcp::model::Tool>,
        session: &Arc<Session>,
    ) -> (Vec<Self>, Option<String>) {
        let settings = &session.server.settings;
        let offered = Vec::from_iter(listed.iter().map(|tool| &*tool.name));
        let missing =
            settings.tools.iter().flatten().find(|name| !offered.contains(&name.as_str()));
        let missing =
            missing.map(|name| format!("it has no tool {name:?}; its tools are {offered:?}"));
        listed.retain(|tool| {
            !tool.name.is_empty()
                && settings
                    .tools
                    .as_ref()
                    .is_none_or(|all| all.iter().any(|name| *name == tool.name))
        });

        // MCP allows dots, slashes and longer names than models do. A name that needs no change is kept.
        let full_name = |tool: &rmcp::model::Tool| format!("{}{}", settings.prefix, tool.name);
        let valid =
            listed.iter().map(full_name).filter(|name| ToolDefinition::check_name(name).is_ok());
        let (reserved, mut taken): (HashSet<_>, HashSet<_>) = (valid.collect(), HashSet::new());
        let tools = listed.into_iter().enumerate().map(|(position, tool)| {
            let full = full_name(&tool);
            let plain = full.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let name = unique_name(&plain, position, |name| {
                (*name == full || !reserved.contains(name)) && taken.insert(name.clone())
            });
            Self::new(name, tool, session)
        });
        (tools.collect(), missing)
    }

    fn new(name: String, listed: rmcp::model::Tool, session: &Arc<Session>) -> Self {
        let mut schema = Value::Object(Arc::unwrap_or_clone(listed.input_schema));
        session.redactor.redact_value(&mut schema);
        schema["type"] = json!("object");
        if !schema["properties"].is_object() {
            schema["properties"] = json!({});
        }
        let is_checked_by_server = Schema::new(&schema).is_err();
        if is_checked_by_server {
            // The model's provider may be as strict as we are.
            walk(&mut schema, &mut |keywords| translate(keywords, false));
        }
        let description = listed.description.unwrap_or_default();
        Self {
            definition: ToolDefinition::new(name, session.redactor.redact(&description), schema),
            server_name: listed.name.into_owned(),
            is_checked_by_server,
            session: Arc::clone(session),
        }
    }

    fn show(&self, arguments: &Value) -> String {
        let shown = format!(
            "tools/call {} at {}\n\n{arguments}\n",
            self.server_name, self.session.endpoint
        );
        self.session.redactor.redact(&shown).into_owned()
    }
}

#[async_trait]
impl Tool for McpTool {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let session = &self.session;
        if self.needs_approval() {
            context.approval_of_request(
                &self.definition.name,
                &arguments,
                &self.show(&arguments),
            )?;
        }
        let Value::Object(arguments) = arguments else {
            return Err("invalid arguments: they must be an object".into());
        };
        let mut request = CallToolRequestParams::new(self.server_name.clone());
        request.arguments = Some(arguments);
        for (name, value) in context.trace_headers() {
            request.meta_or_default().0.0.insert(name, value.into());
        }
        let output = Output::new(session.call(request, context).await?);
        let Output { mut text, media, is_error } =
            output.ok_or_else(|| session.unknown_outcome("its answer is not a tool's result"))?;

        // After the cut, half a secret would match no mask.
        session.redactor.redact_string(&mut text);
        context.redactor().redact_string(&mut text);
        shorten(&mut text, session.server.settings.max_result_chars);
        match (is_error, text.is_empty(), media.is_empty()) {
            (true, true, _) => Err("the tool failed, and gave no reason".into()),
            (true, false, _) => Err(text.into()),
            (false, true, true) => Ok("Done.".into()),
            (false, false, true) => Ok(text.into()),
            (false, _, false) => {
                let text = Some(text).filter(|text| !text.is_empty()).map(Part::text);
                Ok(Content::Parts(
                    text.into_iter().chain(media.into_iter().map(Part::from)).collect(),
                )
                .into())
            }
        }
    }

    /// The session has its own timeout for each request.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn needs_approval(&self) -> bool {
        self.session.server.settings.require_approval
    }

    fn checks_arguments(&self) -> bool {
        self.is_checked_by_server
    }

    async fn dry_run(&self, arguments: Value, _: &Context) -> ToolResult<String> {
        Ok(self.show(&arguments))
    }
}

impl fmt::Debug for McpTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpTool").field(&self.definition.name).finish()
    }
}
