//! Messages, traits and the run tree for applications made of subagents.

#[cfg(feature = "http")]
pub mod http;
mod secret;

pub use secret::{Redactor, Secret};

/// Any error. Tools, agents and stores return it, so that `?` works on whatever they call.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
