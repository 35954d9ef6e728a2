//! A set of agents that know each other by key.

mod builder;
mod graph;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use builder::RegistryBuilder;

use crate::{BoxError, Middleware, Profile, Reply, Subagent, ThreadStore, Turn, Variables};

pub(crate) const NO_MODEL: &str =
    "neither this agent nor any of its parents has a model: give one of them a model";

/// Agents that refer to each other by key, with the project's variables and conversation store.
///
/// ```
/// # use agent_core::{Assistant, Identity, Registry, Subagent, testing::ScriptedModel};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::BoxError> {
/// # let model = ScriptedModel::new().call("transfer_to_billing", serde_json::json!({})).say("Refunded.");
/// let support = Assistant::builder("support").prompt("Help at #{shop}.").model(model).handoff("billing");
/// let billing = Assistant::builder("billing").prompt("Settle bills.").parent("support").handoff("support");
/// let registry = Registry::builder().agent(support.build()?).agent(billing.build()?).variable("shop", "Berlin").build()?;
///
/// let support = registry.get("support").ok_or("no such agent")?;
/// assert_eq!(support.run(Identity::local(), "I was billed twice.").await?.text(), "Refunded.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Registry(Arc<Contents>);

#[derive(Default)]
struct Contents {
    agents: BTreeMap<Arc<str>, Arc<dyn Subagent>>,
    /// Each agent's topmost parent, or itself.
    roots: HashMap<Arc<str>, Arc<str>>,
    globals: Vec<Arc<dyn Subagent>>,
    variables: Variables,
    store: Option<Arc<dyn ThreadStore>>,
    lease: Option<Duration>,
    middleware: Vec<Arc<dyn Middleware>>,
}

impl Registry {
    /// Returns a builder with no agents.
    pub fn builder() -> RegistryBuilder {
        RegistryBuilder::default()
    }

    /// Returns the agent with this key, ready to run with the registry's agents, variables and
    /// store.
    pub fn get(&self, key: &str) -> Option<Arc<dyn Subagent>> {
        let agent = Arc::clone(self.unbound(key)?);
        let profile = Profile { registry: Some(self.clone()), ..agent.profile().clone() };
        Some(Arc::new(Member { agent, profile }))
    }

    /// Every agent's profile, in the order of their keys.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.0.agents.values().map(|agent| agent.profile())
    }

    /// Finds the agents whose key, name or description has every one of the words, ignoring case.
    pub fn search(&self, words: &str) -> Vec<&Profile> {
        let words = words.to_lowercase();
        let matches = |profile: &&Profile| {
            let text =
                format!("{} {} {}", profile.key, profile.name, profile.description).to_lowercase();
            words.split_whitespace().all(|word| text.contains(word))
        };
        self.profiles().filter(matches).collect()
    }

    /// Returns the key that this agent's data is stored under. That is its topmost parent's key, or
    /// its own.
    pub fn root_of(&self, key: &str) -> Option<&str> {
        self.0.roots.get(key).map(|root| &**root)
    }

    /// The agents, their grouping and their wiring, as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        graph::Mermaid(self).to_string()
    }

    pub(crate) fn unbound(&self, key: &str) -> Option<&Arc<dyn Subagent>> {
        self.0.agents.get(key)
    }

    pub(crate) fn globals(&self) -> &[Arc<dyn Subagent>] {
        &self.0.globals
    }

    pub(crate) fn variables(&self) -> &Variables {
        &self.0.variables
    }

    pub(crate) fn store(&self) -> Option<Arc<dyn ThreadStore>> {
        self.0.store.clone()
    }

    pub(crate) fn lease(&self) -> Option<Duration> {
        self.0.lease
    }

    pub(crate) fn middleware(&self) -> &[Arc<dyn Middleware>] {
        &self.0.middleware
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.agents.keys()).finish()
    }
}

/// An agent together with its registry. If the agent itself held the registry, the reference cycle
/// would leak both.
struct Member {
    agent: Arc<dyn Subagent>,
    profile: Profile,
}

#[async_trait]
impl Subagent for Member {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        self.agent.respond(turn).await
    }
}
