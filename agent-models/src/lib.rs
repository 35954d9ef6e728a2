#![cfg_attr(feature = "openai", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "openai"), doc = "Models and embedders for subagents.")]

#[cfg(feature = "local-embedder")]
mod local;
#[cfg(any(feature = "anthropic", feature = "openai"))]
mod remote;

#[cfg(feature = "local-embedder")]
pub use local::{Hub, LoadError, LocalEmbedder};
#[cfg(feature = "openai")]
pub use remote::RemoteEmbedder;
#[cfg(any(feature = "anthropic", feature = "openai"))]
pub use remote::{Api, ChatModel, Dialect, ModelBuilder, ModelSettings, Provider};
