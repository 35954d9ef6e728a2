//! What a project's files may say, and reading them.

mod agent;
mod discover;
mod labels;
mod lists;
mod other_keys;
mod project;
mod reach;
mod schema;
mod tools;

pub(crate) use agent::{AgentFile, AssistantKeys, Body};
pub(crate) use discover::{key_of, list_agent_files};
pub(crate) use labels::our_keys;
pub(crate) use project::{DatabaseSettings, EmbedderSettings, ModelProfile, ProjectFile};
pub(crate) use reach::{Candidate, keep_reachable};
pub use schema::{agent_schema, project_schema};
pub(crate) use tools::{Declared, Source};

/// The project's settings, in its folder.
pub(crate) const PROJECT_FILE: &str = "agents.toml";
/// The project's agents, in its folder.
pub(crate) const AGENTS_FOLDER: &str = ".agents/agents";
/// The model profile or database of an agent that names none.
pub(crate) const DEFAULT: &str = "default";

pub(crate) fn not_built_in(feature: &str) -> String {
    format!("is not in this build: build agent-host with the feature `{feature}`")
}
