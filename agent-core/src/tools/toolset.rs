//! Tools that come and go.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{Context, Toolbox};

/// A source of tools whose list can change, such as an MCP server. An assistant asks it before each
/// step.
#[async_trait]
pub trait Toolset: Send + Sync + 'static {
    /// Returns the tools that are available now. Reuse the [`Toolbox`] between calls, since making
    /// one compiles its schemas.
    ///
    /// If the agent already has a tool of the same name, the toolset's is left out.
    async fn offer(&self, context: &Context) -> Offer;
}

#[async_trait]
impl<T: Toolset + ?Sized> Toolset for Arc<T> {
    async fn offer(&self, context: &Context) -> Offer {
        (**self).offer(context).await
    }
}

impl fmt::Debug for dyn Toolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Toolset")
    }
}

/// What a [`Toolset`] has for one step.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Offer {
    /// The tools.
    pub tools: Toolbox,
    /// A notice to add to the system prompt, such as that some tools are unavailable.
    pub notice: Option<String>,
}

impl Offer {
    /// Creates an offer of these tools, with no notice.
    pub fn new(tools: Toolbox) -> Self {
        Self { tools, notice: None }
    }

    /// Adds a notice.
    #[must_use]
    pub fn with_notice(self, notice: impl Into<String>) -> Self {
        Self { notice: Some(notice.into()), ..self }
    }
}
