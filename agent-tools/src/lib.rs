#![doc = include_str!("../README.md")]

mod error;
#[cfg(feature = "knowledge")]
mod knowledge;
mod limits;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(any(feature = "mcp", feature = "openapi"))]
mod names;
#[cfg(feature = "openapi")]
mod openapi;
mod request;
mod setters;
mod webhook;
mod whatsapp;

use agent_core::Faults;

pub use error::CallError;
#[cfg(feature = "knowledge")]
pub use knowledge::{
    Contents, KnowledgeBase, KnowledgeBuilder, KnowledgeSettings, LoadError, Unread,
};
#[cfg(feature = "mcp")]
pub use mcp::{McpBuilder, McpError, McpServer, McpSettings, McpTool, McpToolset};
#[cfg(feature = "openapi")]
pub use openapi::{LeftOut, OpenApi, OpenApiBuilder, OpenApiSettings, OperationSettings};
pub use webhook::{
    Auth, BodyFormat, Method, OAuth2Settings, Webhook, WebhookBuilder, WebhookSettings,
};
pub use whatsapp::{
    ButtonKind, TemplateBody, TemplateButton, TemplateHeader, TemplateMedia, WhatsAppBuilder,
    WhatsAppSettings, WhatsAppTemplate,
};

/// Runs a step that records every fault that it finds. Returns its result only if there was no fault.
fn compile<T>(step: impl FnOnce(&mut Faults) -> Option<T>) -> Result<T, Faults> {
    let mut faults = Faults::default();
    step(&mut faults).filter(|_| faults.is_empty()).ok_or(faults)
}
