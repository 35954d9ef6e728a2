//! One agent's Markdown file.

use std::path::{Path, PathBuf};

use agent_a2a::RemoteSettings;
use agent_context::ContextSettings;
use agent_core::agents::AssistantSettings;
use agent_core::output::OutputSettings;
use agent_core::{AgentRef, Budget, Profile, ToolDefinition};
use agent_memory::MemorySettings;
use schemars::JsonSchema;
use serde::Deserialize;

use super::lists::{Names, ShortStep, switch_or};
use super::tools::{ToolKeys, Tools};
use super::{DEFAULT, key_of, other_keys};
use crate::Diagnostic;
use crate::document::Document;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct CommonKeys {
    /// The agent's key. Without one, or when this holds spaces, the file's name is the key.
    name: Option<String>,
    /// A name for people.
    display_name: Option<String>,
    /// What the agent is for. A model reads this to choose between agents.
    description: Option<String>,
    /// `assistant` by default, or `pipeline` with `steps`, or `refiner` with `optimizer`.
    #[serde(rename = "type")]
    kind: Option<Kind>,
    /// Where the agent runs.
    transport: Transport,
    /// Groups the agent under a root, whose key it stores under. It does not connect the two agents, and copies no settings.
    parent: Option<String>,
    /// Lets every assistant hand off to this agent.
    global: bool,
    /// The limits of runs that start with this agent.
    budget: Budget,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "AgentType")]
enum Kind {
    /// Reasons with a model, and calls tools.
    Assistant,
    /// Runs the tool calls that it is handed, with no model.
    Proxy,
    /// Runs agents in order.
    Pipeline,
    /// Has one agent draft and another judge.
    Refiner,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Transport {
    /// In this process.
    #[default]
    Local,
    /// On the server in `a2a`.
    A2aRemote,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AssistantKeys {
    /// A profile in agents.toml, or `inherit` for the parent's model. Of a list, the first that exists.
    pub(crate) model: Names,
    /// The agents that it can give a task to.
    pub(crate) delegates: Names,
    /// The agents that it can hand the conversation to.
    pub(crate) handoffs: Names,
    /// Long-term memory: `true`, or its settings. Without this key the agent has none.
    #[schemars(schema_with = "switch_or::<MemorySettings>")]
    pub(crate) memory: Option<MemorySettings>,
    /// The database in agents.toml that keeps its memories.
    pub(crate) database: Option<String>,
    /// What the model gets to see of the conversation.
    pub(crate) context: Option<ContextSettings>,
    /// Makes the answer JSON that fits a schema.
    pub(crate) output: Option<OutputSettings>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PipelineKeys {
    /// A pipeline's agents, in order.
    steps: Vec<ShortStep>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct RefinerKeys {
    /// The agent that drafts.
    pub(crate) optimizer: Option<String>,
    /// The agent that judges each draft.
    pub(crate) evaluator: Option<String>,
    /// The most drafts. The default is 3.
    pub(crate) max_rounds: Option<u32>,
    /// Answers with the last draft when none is accepted, instead of failing.
    pub(crate) settle_for_last: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RemoteKeys {
    /// Where a remote agent is, and its credentials.
    a2a: Option<RemoteSettings>,
}

#[derive(Debug)]
pub(crate) struct AgentFile {
    pub(crate) document: Document,
    /// Where its relative paths start.
    pub(crate) base: PathBuf,
    /// What every kind of agent has: no wiring, tools or model yet.
    pub(crate) profile: Profile,
    pub(crate) body: Body,
    pub(crate) tools: Tools,
}

#[derive(Debug)]
pub(crate) enum Body {
    Assistant(Box<(AssistantSettings, AssistantKeys)>),
    Proxy,
    Pipeline(Vec<ShortStep>),
    Refiner(RefinerKeys),
    Remote(RemoteSettings),
    /// A file so faulty that its kind is unknown. It keeps its key, so that references to it are not reported too.
    Unreadable,
}

impl AgentFile {
    pub(crate) fn read(file: &Path, base: &Path, found: &mut Vec<Diagnostic>) -> Self {
        let parsed = Document::markdown(file, found);
        let is_parsed = parsed.is_some();
        let (mut document, text) = parsed.unwrap_or_else(|| (Document::empty(file), None));
        let common: CommonKeys = document.take(found);
        let (body, tools) =
            if is_parsed && !document.has_error_at("type") && !document.has_error_at("transport") {
                common.read_rest(&mut document, text, found)
            } else {
                (Body::Unreadable, ToolKeys::default())
            };
        Self {
            profile: common.into_profile(file),
            document,
            base: base.to_owned(),
            body,
            tools: tools.into(),
        }
    }

    pub(crate) fn key(&self) -> &str {
        &self.profile.key
    }

    pub(crate) fn assistant(&self) -> Option<&AssistantKeys> {
        match &self.body {
            Body::Assistant(assistant) => Some(&assistant.1),
            _ => None,
        }
    }

    pub(crate) fn remembers(&self) -> bool {
        self.assistant().and_then(|keys| keys.memory.as_ref()).is_some_and(|memory| memory.enabled)
    }

    /// The database that keeps its memories.
    pub(crate) fn database(&self) -> &str {
        self.assistant().and_then(|keys| keys.database.as_deref()).unwrap_or(DEFAULT)
    }

    /// The agents that it cannot run without.
    pub(crate) fn wiring(&self) -> impl Iterator<Item = &str> {
        self.links()
            .into_iter()
            .filter(|(field, _)| !field.starts_with("context."))
            .map(|(_, key)| key)
    }

    /// Every agent that it names, with the field that does.
    pub(crate) fn links(&self) -> Vec<(String, &str)> {
        fn listed<'a>(
            key: &str,
            names: impl Iterator<Item = &'a str>,
        ) -> impl Iterator<Item = (String, &'a str)> {
            names.enumerate().map(move |(index, name)| (format!("{key}.{index}"), name))
        }
        let mut links = Vec::from_iter(
            self.profile.parent.iter().map(|parent| ("parent".to_owned(), parent.key())),
        );
        match &self.body {
            Body::Assistant(assistant) => {
                links.extend(listed("delegates", assistant.1.delegates.iter().map(String::as_str)));
                links.extend(listed("handoffs", assistant.1.handoffs.iter().map(String::as_str)));
                if let Some(context) = &assistant.1.context {
                    // The user is a sender too, and is always shown.
                    let mut senders = Vec::from_iter(listed(
                        "context.visible_senders",
                        context.visible_senders.iter().map(String::as_str),
                    ));
                    senders.retain(|(_, sender)| *sender != "user");
                    links.extend(senders);
                    links.extend(listed(
                        "context.hidden_senders",
                        context.hidden_senders.iter().map(String::as_str),
                    ));
                }
            }
            Body::Pipeline(steps) => {
                links.extend(listed("steps", steps.iter().map(|step| step.0.agent.key())))
            }
            Body::Refiner(keys) => {
                let roles = [("optimizer", &keys.optimizer), ("evaluator", &keys.evaluator)];
                links.extend(
                    roles
                        .into_iter()
                        .filter_map(|(key, name)| Some((key.to_owned(), name.as_deref()?))),
                );
            }
            Body::Proxy | Body::Remote(_) | Body::Unreadable => {}
        }
        links
    }
}

impl CommonKeys {
    fn read_rest(
        &self,
        document: &mut Document,
        text: Option<String>,
        found: &mut Vec<Diagnostic>,
    ) -> (Body, ToolKeys) {
        let implied = [("steps", Kind::Pipeline), ("optimizer", Kind::Refiner)]
            .into_iter()
            .find(|(key, _)| document.has(key));
        let kind = self.kind.or(implied.map(|(_, kind)| kind)).unwrap_or(Kind::Assistant);
        let mut tools = ToolKeys::default();
        let (body, noun) = match (self.transport, kind) {
            (Transport::A2aRemote, _) => {
                let RemoteKeys { a2a } = document.take(found);
                if a2a.is_none() && !document.has_error_at("a2a") {
                    found.push(document.error(
                        "transport",
                        "a remote agent needs an `a2a` block with its `endpoint`",
                    ));
                }
                (a2a.map_or(Body::Unreadable, Body::Remote), "a remote agent")
            }
            (_, Kind::Assistant) if document.has("a2a") => {
                found.push(
                    document.error("a2a", "is for a remote agent: add `transport: a2a-remote`"),
                );
                return (Body::Unreadable, tools);
            }
            (_, Kind::Assistant) => {
                document.read_switch_as_block("memory");
                document.read_as_sentences("instructions");
                let mut settings: AssistantSettings = document.take(found);
                if settings.prompt.is_some() && text.is_some() {
                    found.push(document.error(
                        "prompt",
                        "is given both as a key and below the front matter: remove one",
                    ));
                }
                settings.prompt = text.or(settings.prompt);
                tools = document.take(found);
                (Body::Assistant(Box::new((settings, document.take(found)))), "an assistant")
            }
            (_, Kind::Proxy) => {
                tools = document.take(found);
                (Body::Proxy, "a proxy")
            }
            (_, Kind::Pipeline) => {
                (Body::Pipeline(document.take::<PipelineKeys>(found).steps), "a pipeline")
            }
            (_, Kind::Refiner) => (Body::Refiner(document.take(found)), "a refiner"),
        };
        other_keys::report(document, noun, found);
        (body, tools)
    }

    fn into_profile(self, file: &Path) -> Profile {
        let key = self.name.clone().filter(|name| ToolDefinition::check_name(name).is_ok());
        let mut profile = Profile::new(
            key.unwrap_or_else(|| key_of(file)),
            self.description.unwrap_or_default().trim(),
        );
        profile.name = self.display_name.or(self.name).unwrap_or(profile.name);
        profile.parent = self.parent.map(AgentRef::Key);
        profile.global = self.global;
        profile.budget = self.budget;
        profile
    }
}
