#![doc = include_str!("../README.md")]

mod assemble;
mod attachment;
mod chats;
mod diagnostic;
mod document;
mod error;
mod files;
mod home;
mod loader;
mod mock;
mod project;
mod remote_store;
mod starter;
mod suggest;

pub use {agent_a2a, agent_context, agent_core, agent_memory};

pub use assemble::Access;
pub use attachment::attachment;
pub use chats::{ChatError, TrimmedChat, TrimmedChats, trim_chats};
pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use error::Error;
pub use files::{agent_schema, project_schema};
pub use loader::Loader;
pub use project::{Agent, Forgotten, Listing, Project, ProjectMemory, ProjectTool};
pub use remote_store::RemoteAgentDatabase;
pub use starter::init;
