//! Stubs for a model or an agent that is not available.

use agent_core::{
    BoxError, Model, ModelError, ModelErrorKind, ModelRequest, ModelResponse, Profile, PublicError,
    Reply, Subagent, Turn, async_trait,
};

pub(super) const NO_MODEL: &str =
    "there is no model to run this agent: add [models.default] to agents.toml";

pub(super) struct NoModel;

#[async_trait]
impl Model for NoModel {
    fn name(&self) -> &str {
        "none"
    }

    async fn complete(&self, _: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        Err(ModelError::new(ModelErrorKind::Other, NO_MODEL))
    }
}

/// Stands in for an agent with a faulty file while the others are checked, or for a proxy whose MCP servers are all down.
pub(super) struct StubAgent(pub(super) Profile);

#[async_trait]
impl Subagent for StubAgent {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, _: &mut Turn<'_>) -> Result<Reply, BoxError> {
        Err(PublicError::new(
            "this agent has no tools: its MCP servers were away when it was started",
        )
        .into())
    }
}
