//! An agent that runs the tool calls that it is handed, with no model.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{new_profile, rekey};
use crate::{
    AgentKind, BoxError, Content, Faults, Message, Output, Profile, PublicError, Reply, Subagent,
    Tool, ToolCall, Toolbox, Turn,
};

const EXPECTED: &str = r#"a proxy takes {"tool": NAME, "arguments": {...}}, or a list of those"#;

/// Runs tool calls with no model.
///
/// Its request is `{"tool": NAME, "arguments": {...}}`, and its answer is that tool's result. A
/// list of calls gives a list of results. If a call fails, the proxy fails, because it has no model
/// to read the error.
#[derive(Clone, Debug)]
pub struct Proxy(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: ProxyBuilder,
    tools: Toolbox,
}

impl Proxy {
    /// Returns a builder for a proxy with this key.
    pub fn builder(key: impl AsRef<str>) -> ProxyBuilder {
        ProxyBuilder { profile: new_profile(key, AgentKind::Proxy), tools: Vec::new() }
    }

    /// Returns a builder for a copy of this proxy under a new key. The original is not changed.
    pub fn copy_as(&self, key: impl AsRef<str>) -> ProxyBuilder {
        let mut copy = self.0.source.clone();
        rekey(&mut copy.profile, key.as_ref());
        copy
    }
}

#[async_trait]
impl Subagent for Proxy {
    fn profile(&self) -> &Profile {
        &self.0.source.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        let request: Value = serde_json::from_str(&turn.request().text())
            .map_err(|error| PublicError::new(format!("{EXPECTED}: {error}")))?;
        if turn.last_round().0.is_empty() {
            let calls = request.as_array().map_or(std::slice::from_ref(&request), Vec::as_slice);
            let calls = calls.iter().map(read_call).collect::<Option<Vec<_>>>();
            let calls =
                calls.filter(|calls| !calls.is_empty()).ok_or(PublicError::new(EXPECTED))?;
            turn.push_calls(Message::assistant(Content::None).with_calls(calls));
        }
        turn.run_calls(&self.0.tools).await?;

        let (calls, results) = turn.last_round();
        if let Some((call, failed)) = calls.iter().zip(results).find(|(_, result)| result.is_error)
        {
            let fault = format!("{} returned: {}", call.name, failed.text());
            return Err(PublicError::new(fault).into());
        }
        let mut outputs = results.iter().map(|result| Output::from(&result.content));
        Ok(match request {
            Value::Array(_) => {
                Output::from_data(outputs.map(|output| output.to_value()).collect()).into()
            }
            _ => outputs.next().unwrap_or_default().into(),
        })
    }
}

fn read_call(request: &Value) -> Option<ToolCall> {
    let (tool, fields) = (request.get("tool")?.as_str()?, request.as_object()?);
    let arguments = request.get("arguments").cloned().unwrap_or(json!({}));
    let only_known = fields.keys().all(|key| key == "tool" || key == "arguments");
    only_known.then(|| ToolCall::new("", tool, arguments.to_string()))
}

/// Builds a [`Proxy`], and reports all that is wrong with it at once.
#[derive(Clone, Debug)]
#[must_use]
pub struct ProxyBuilder {
    profile: Profile,
    tools: Vec<Arc<dyn Tool>>,
}

impl ProxyBuilder {
    profile_setters!();

    /// Adds a tool.
    pub fn tool(self, tool: impl Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = impl Tool>) -> Self {
        self.tools.extend(tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>));
        self
    }

    /// Builds the proxy.
    ///
    /// # Errors
    ///
    /// Returns a fault for each wrong field, such as an invalid key, no tools or two tools with one
    /// name.
    pub fn build(mut self) -> Result<Proxy, Faults> {
        let mut faults = self.profile.faults();
        if self.tools.is_empty() {
            faults.add("tools", "a proxy needs at least one tool");
        }
        let tools = Toolbox::gather(self.tools.iter().cloned(), &mut faults);
        self.profile.tools = tools.definitions().to_vec();
        faults.finish()?;
        Ok(Proxy(Arc::new(Compiled { source: self, tools })))
    }
}
