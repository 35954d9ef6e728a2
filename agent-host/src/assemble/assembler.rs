//! Hands each file's settings to the builder that owns them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use agent_core::agents::AssistantSettings;
use agent_core::middleware::Fallback;
use agent_core::tools::Toolset;
use agent_core::{
    Assistant, Embedder, FaultKind, Faults, Model, Pipeline, Profile, Proxy, Refiner, Registry,
    RegistryBuilder, Secret, Subagent, Tool,
};
use agent_memory::{AgentMemory, Memories};
use agent_tools::{KnowledgeBase, KnowledgeSettings};

use super::Sources;
use super::stubs::{NoModel, StubAgent};
use crate::Diagnostic;
use crate::files::{AgentFile, AssistantKeys, Body, DEFAULT};

/// Gives a builder what every kind of agent has.
macro_rules! with_profile {
    ($builder:expr, $profile:expr) => {{
        let Profile { name, description, parent, global, budget, .. } = $profile.clone();
        let builder = $builder.name(name).description(description).global(global).budget(budget);
        match parent {
            Some(parent) => builder.parent(parent),
            None => builder,
        }
    }};
}

/// Builds agents from the models, databases and servers that it has connected, and from stubs for the rest.
pub(crate) struct Assembler<'a> {
    pub(super) sources: &'a Sources,
    pub(super) models: BTreeMap<String, Arc<dyn Model>>,
    pub(super) tokenizers: BTreeMap<&'a str, agent_context::Counter>,
    pub(super) databases: BTreeMap<String, Memories>,
    pub(super) embedder: Option<Arc<dyn Embedder>>,
    pub(super) secrets: BTreeMap<String, Secret>,
    /// The MCP servers, by the key of the agent that declares them.
    pub(super) servers: HashMap<&'a str, Vec<McpConnection>>,
    /// Agents that declare the same knowledge base share its index.
    pub(super) knowledge: HashMap<(&'a Path, &'a KnowledgeSettings), KnowledgeBase>,
    no_database: Memories,
}

/// An MCP server that has been started.
pub(super) struct McpConnection {
    pub(super) toolset: Arc<dyn Toolset>,
    /// Its tools when it was started. There are none if it was down.
    pub(super) tools: Vec<Arc<dyn Tool>>,
}

impl<'a> Assembler<'a> {
    pub(crate) fn with_stubs(sources: &'a Sources) -> Self {
        Self {
            sources,
            models: sources.given.models.clone(),
            databases: sources.given.databases.clone(),
            tokenizers: BTreeMap::new(),
            embedder: None,
            secrets: sources.given.secrets.clone(),
            servers: HashMap::new(),
            knowledge: HashMap::new(),
            no_database: Memories::in_memory(),
        }
    }

    pub(crate) fn database(&self, name: &str) -> &Memories {
        self.databases.get(name).unwrap_or(&self.no_database)
    }

    /// A registry with the project's variables and secrets, and no agents yet.
    pub(crate) fn empty_registry(&self) -> RegistryBuilder {
        let mut registry = Registry::builder().lease(self.sources.settings.lease);
        for (name, value) in self.variables() {
            registry = registry.variable(name, value.clone());
        }
        for (name, secret) in &self.secrets {
            registry = registry.secret(name, secret.clone());
        }
        for middleware in &self.sources.given.middleware {
            registry = registry.middleware(Arc::clone(middleware));
        }
        registry
    }

    /// The project's variables, and then the application's, which override them.
    pub(super) fn variables(
        &self,
    ) -> impl Iterator<Item = (&'a String, &'a serde_json::Value)> + use<'a> {
        self.sources.settings.variables.iter().chain(&self.sources.given.variables)
    }

    /// These files' agents, and the application's.
    pub(crate) fn registry(
        &mut self,
        files: impl IntoIterator<Item = &'a AgentFile>,
        found: &mut Vec<Diagnostic>,
    ) -> Option<Registry> {
        let mut registry = self.empty_registry().store(self.database(DEFAULT).clone());
        for agent in &self.sources.given.agents {
            registry = registry.agent(Arc::clone(agent));
        }
        let mut by_key = HashMap::<&str, &AgentFile>::new();
        for file in files {
            let agent = self.agent(file, found);
            match by_key.entry(file.key()) {
                Entry::Occupied(first) => {
                    let message = format!(
                        "{} has the key `{}` too: rename one",
                        first.get().document.file().display(),
                        file.key()
                    );
                    found.push(file.document.error("name", message));
                }
                Entry::Vacant(place) => {
                    place.insert(file);
                    registry = registry.agent(agent.unwrap_or_else(|| faulty(file)));
                }
            }
        }
        let faults = match registry.build() {
            Ok(registry) => return Some(registry),
            Err(faults) => faults,
        };
        for fault in faults {
            let (key, field) = fault.field.split_once('.').unwrap_or((&fault.field, ""));
            match by_key.get(key) {
                // `check_links` has said this already, with the line and a suggestion.
                Some(_) if fault.kind == FaultKind::UnknownAgent => {}
                Some(file) => found.push(file.document.error(&in_file(file, field), fault.message)),
                None => found.push(
                    self.sources
                        .settings
                        .document
                        .error("", format!("the application's agent {fault}")),
                ),
            }
        }
        None
    }

    fn agent(
        &mut self,
        file: &'a AgentFile,
        found: &mut Vec<Diagnostic>,
    ) -> Option<Arc<dyn Subagent>> {
        fn shared(agent: impl Subagent) -> Arc<dyn Subagent> {
            Arc::new(agent)
        }
        let (key, profile, document) = (file.key(), &file.profile, &file.document);
        let earlier = found.len();
        let mut tools = self.tools(file, found);
        // A proxy's tools are fixed when it is built. An assistant asks its servers at each step.
        if matches!(file.body, Body::Proxy) {
            tools.extend(self.served_tools(file));
        }
        let lacks_tools = tools.len() < file.tools.named.len() + file.tools.declared.len()
            || found.len() > earlier;
        let built = match &file.body {
            Body::Assistant(assistant) => {
                self.assistant(file, &assistant.0, &assistant.1, tools, found).map(shared)
            }
            // Its tools have faults of their own, or belong to a server that is not running.
            Body::Proxy if tools.is_empty() && (lacks_tools || document.has_error_at("")) => {
                return None;
            }
            Body::Proxy => {
                with_profile!(Proxy::builder(key), profile).tools(tools).build().map(shared)
            }
            Body::Pipeline(steps) if steps.is_empty() && document.has_error_at("steps") => {
                return None;
            }
            Body::Pipeline(steps) => {
                let mut pipeline = with_profile!(Pipeline::builder(key), profile);
                for step in steps {
                    pipeline = pipeline.step(step.0.clone());
                }
                pipeline.build().map(shared)
            }
            Body::Refiner(keys) => match (keys.optimizer.as_deref(), keys.evaluator.as_deref()) {
                (Some(optimizer), Some(evaluator)) => {
                    let mut refiner =
                        with_profile!(Refiner::builder(key, optimizer, evaluator), profile)
                            .settle_for_last(keys.settle_for_last);
                    if let Some(rounds) = keys.max_rounds {
                        refiner = refiner.max_rounds(rounds);
                    }
                    refiner.build().map(shared)
                }
                (None, _) => {
                    Err(Faults::one("optimizer", "is missing: name the agent that drafts"))
                }
                (_, None) => {
                    Err(Faults::one("evaluator", "is missing: name the agent that judges"))
                }
            },
            Body::Remote(settings) => {
                document.nest("a2a", settings.validate(), found)?;
                self.sources.remote(file, settings).map(shared)
            }
            Body::Unreadable => return None,
        };
        let placed = built.map_err(|faults| {
            let mut placed = Faults::default();
            for fault in faults {
                placed.add(in_file(file, &fault.field), fault.message);
            }
            placed
        });
        document.nest("", placed, found)
    }

    fn assistant(
        &self,
        file: &AgentFile,
        settings: &AssistantSettings,
        keys: &AssistantKeys,
        tools: Vec<Arc<dyn Tool>>,
        found: &mut Vec<Diagnostic>,
    ) -> Result<Assistant, Faults> {
        let document = &file.document;
        let mut assistant = with_profile!(Assistant::builder(file.key()), file.profile)
            .settings(settings.clone())
            .tools(tools);
        for key in keys.delegates.iter() {
            assistant = assistant.delegate(key.as_str());
        }
        for key in keys.handoffs.iter() {
            assistant = assistant.handoff(key.as_str());
        }
        if let Some(name) = self.sources.model_of(file, keys) {
            assistant = assistant.model(self.model(name));
        }
        // Through its proxies' servers it also gets the tools of a server that was down when the proxy was built.
        let is_proxy = |key: &&str| {
            self.sources.agents.iter().any(|it| it.key() == *key && matches!(it.body, Body::Proxy))
        };
        let delegates =
            keys.delegates.iter().map(String::as_str).filter(|key| self.servers.contains_key(key));
        for key in [file.key()].into_iter().chain(delegates.filter(is_proxy)) {
            for server in self.servers.get(key).into_iter().flatten() {
                assistant = assistant.toolset(Arc::clone(&server.toolset));
            }
        }
        if let Some(memory) =
            self.memory(file).and_then(|memory| document.nest("memory", memory, found))
        {
            assistant = assistant.memory(memory);
        }
        if let Some(policy) = keys
            .context
            .as_ref()
            .and_then(|context| document.nest("context", context.build(), found))
        {
            let tokenizer =
                self.sources.counting_profile(file).and_then(|name| self.tokenizers.get(name));
            assistant = assistant.context(match tokenizer {
                Some(tokenizer) => policy.default_counter(tokenizer.clone()),
                None => policy,
            });
        }
        let output = keys.output.clone().filter(|_| !document.has_error_at("output"));
        if let Some(schema) =
            output.and_then(|output| document.nest("output", output.build(), found))
        {
            assistant = assistant.output(schema);
        }
        assistant.build()
    }

    /// A profile's model, with its fallbacks behind it.
    fn model(&self, name: &str) -> Arc<dyn Model> {
        let chain = self.sources.with_fallbacks(name).into_iter().rev();
        let models = chain.filter_map(|name| self.models.get(name).cloned());
        let backed = models.reduce(|backup, first| Arc::new(Fallback::to(backup).behind(first)));
        backed.unwrap_or_else(|| Arc::new(NoModel))
    }

    /// The tools that this agent's servers had when they were started.
    pub(crate) fn served_tools(&self, file: &AgentFile) -> impl Iterator<Item = Arc<dyn Tool>> {
        self.servers
            .get(file.key())
            .into_iter()
            .flatten()
            .flat_map(|server| server.tools.iter().cloned())
    }

    pub(crate) fn memory(&self, file: &AgentFile) -> Option<Result<AgentMemory, Faults>> {
        let settings = file.assistant()?.memory.clone()?;
        Some(self.database(file.database()).for_agent(settings))
    }
}

fn faulty(file: &AgentFile) -> Arc<dyn Subagent> {
    let mut profile = Profile::new(file.key(), "");
    profile.parent.clone_from(&file.profile.parent);
    profile.reads_whole_history = false;
    profile.model = Some(Arc::new(NoModel));
    Arc::new(StubAgent(profile))
}

/// The field of the file that a builder's field stands for.
fn in_file(file: &AgentFile, field: &str) -> String {
    let tool = field
        .strip_prefix("tools.")
        .and_then(|name| file.tools.declared.iter().rfind(|tool| tool.names().contains(&name)));
    match (field, tool) {
        (_, Some(tool)) => format!("{}.name", tool.field),
        ("key", _) => "name".to_owned(),
        _ => field.to_owned(),
    }
}
