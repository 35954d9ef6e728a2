//! The faults that no builder can see: names that refer to nothing, and documents that cannot be read.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use agent_core::template::Template;
use agent_core::{Memory, error_chain};

use super::needs::real;
use super::stubs::NO_MODEL;
use super::{Access, Assembler, INHERIT, Sources};
use crate::files::{AgentFile, Body, DEFAULT, Declared, Source};
use crate::{Diagnostic, suggest};

/// Other products' names for a size of model.
const FOREIGN_MODELS: [&str; 3] = ["haiku", "opus", "sonnet"];
const RUN_VARIABLES: [&str; 5] =
    ["run.call_id", "run.date", "run.tenant", "run.thread", "run.user"];
const MAX_SUGGESTIONS: usize = 100;

/// Checks each agent, model, database and tool that a file names.
pub(crate) fn check_links(sources: &Sources, found: &mut Vec<Diagnostic>) {
    let given = &sources.given;
    let table = |key| sources.settings.document.keys_of(key).into_iter();
    let mut checker = Checker {
        sources,
        assembler: Assembler::with_stubs(sources),
        agents: sources
            .agents
            .iter()
            .chain(&sources.broken)
            .map(AgentFile::key)
            .chain(sources.unread.iter().map(String::as_str))
            .chain(given.agents.iter().map(|agent| &*agent.profile().key))
            .collect(),
        models: table("models").chain(given.models.keys().cloned()).collect(),
        databases: table("databases")
            .chain(given.databases.keys().cloned())
            .chain([DEFAULT.to_owned()])
            .collect(),
        suggestions: Suggestions { left: MAX_SUGGESTIONS },
        found,
    };
    checker.fallbacks();
    for file in &sources.agents {
        checker.agents_in(file);
        checker.tools_in(file);
        checker.operations_in(file);
        checker.placeholders_in(file);
        if sources.settings.is_parsed {
            checker.profiles_in(file);
        }
    }
}

struct Checker<'a> {
    sources: &'a Sources,
    assembler: Assembler<'a>,
    agents: BTreeSet<&'a str>,
    models: BTreeSet<String>,
    databases: BTreeSet<String>,
    suggestions: Suggestions,
    found: &'a mut Vec<Diagnostic>,
}

/// Finding the closest name takes time in the number of names, so only the first faults get one.
struct Suggestions {
    left: usize,
}

impl Suggestions {
    fn remedy<'a>(
        &mut self,
        word: &str,
        names: impl Iterator<Item = &'a str>,
        otherwise: &str,
    ) -> String {
        if self.left == 0 {
            return otherwise.to_owned();
        }
        self.left -= 1;
        suggest::remedy(word, names, otherwise)
    }
}

impl Checker<'_> {
    fn fallbacks(&mut self) {
        let settings = &self.sources.settings;
        for (name, (fallback, line)) in &settings.fallbacks {
            let message = if !self.models.contains(fallback) {
                let others = self.models.iter().map(String::as_str).filter(|other| other != name);
                format!(
                    "there is no model profile `{fallback}`: {}",
                    suggest::remedy(fallback, others, "add it under [models]")
                )
            } else if self.sources.with_fallbacks(fallback).contains(&name.as_str()) {
                "the fallbacks go round in a circle: one of them must have none".to_owned()
            } else {
                continue;
            };
            let key = format!("models.{name}.fallback");
            self.found.push(Diagnostic {
                key,
                ..Diagnostic::error(settings.document.file(), *line, message)
            });
        }
    }

    fn agents_in(&mut self, file: &AgentFile) {
        for (field, key) in file.links().into_iter().filter(|(_, key)| !self.agents.contains(key)) {
            let remedy = self.suggestions.remedy(
                key,
                self.agents.iter().copied(),
                "add its file to .agents/agents/",
            );
            self.found
                .push(file.document.error(&field, format!("there is no agent `{key}`: {remedy}")));
        }
    }

    fn tools_in(&mut self, file: &AgentFile) {
        let (named, document) = (&file.tools.named, &file.document);
        if named.is_empty() {
            return;
        }
        let memory_tools = self
            .assembler
            .memory(file)
            .and_then(Result::ok)
            .map(|memory| memory.tools())
            .unwrap_or_default();
        let declared: Vec<&str> = file.tools.declared.iter().flat_map(Declared::names).collect();
        let others = memory_tools
            .iter()
            .chain(self.sources.given.tools.values())
            .map(|tool| tool.definition().name.as_str());
        let known: BTreeSet<&str> = declared.iter().copied().chain(others).collect();
        for (index, name) in
            named.iter().enumerate().filter(|(_, name)| !known.contains(name.as_str()))
        {
            let remedy = self.suggestions.remedy(
                name,
                known.iter().copied(),
                "remove it, or have the application add it with `Loader::tool`",
            );
            self.found.push(
                document.error(
                    &format!("tools.{index}"),
                    format!("there is no tool `{name}`: {remedy}"),
                ),
            );
        }
        let named: HashSet<&str> = named.iter().map(String::as_str).collect();
        let (listed, unlisted): (Vec<&str>, Vec<&str>) =
            declared.iter().partition(|name| named.contains(*name));
        if let ([_, ..], [name, ..]) = (listed.as_slice(), unlisted.as_slice()) {
            let message = format!(
                "does not keep `{name}` from the agent, which gets every tool that its file declares: remove that tool, or list it"
            );
            self.found.push(document.error("tools", message).into_warning());
        }
    }

    fn operations_in(&mut self, file: &AgentFile) {
        for declared in &file.tools.declared {
            if let Source::OpenApi(api) = &declared.source {
                let left_out = api.built.iter().flat_map(|built| built.left_out());
                self.found.extend(
                    left_out.map(|one| file.document.error(&declared.field, one).into_warning()),
                );
            }
        }
    }

    fn placeholders_in(&mut self, file: &AgentFile) {
        for declared in &file.tools.declared {
            // One connection serves every run.
            let known =
                if matches!(declared.source, Source::Mcp(_)) { &[][..] } else { &RUN_VARIABLES };
            for text in file.document.texts(&declared.field) {
                self.run_variables_in(file, &declared.field, text, known);
            }
        }
        let Body::Assistant(assistant) = &file.body else {
            return;
        };
        let settings = &assistant.0;
        let is_secret = |name: &str| {
            self.sources.settings.secrets.contains_key(name)
                || self.sources.given.secrets.contains_key(name)
        };
        let texts = [
            ("prompt", settings.prompt.as_slice()),
            ("role", settings.role.as_slice()),
            ("scope", settings.scope.as_slice()),
            ("instructions", &settings.instructions),
        ];
        for (field, text) in
            texts.into_iter().flat_map(|(field, texts)| texts.iter().map(move |text| (field, text)))
        {
            let secrets = Template::parse_known(text, is_secret);
            let faults = secrets.names().map(|name| {
                file.document.error(field, agent_core::VariableError::Secret(name.to_owned()))
            });
            self.found.extend(faults);
            self.run_variables_in(file, field, text, &RUN_VARIABLES[1..]);
        }
    }

    fn run_variables_in(&mut self, file: &AgentFile, field: &str, text: &str, known: &[&str]) {
        let Sources { given, settings, .. } = self.sources;
        // An agent or a variable of the project's own may be called `run`.
        let is_taken = self.agents.contains("run")
            || settings.variables.contains_key("run")
            || given.variables.contains_key("run");
        let Ok(template) = Template::parse(text) else { return };
        for name in
            template.names().filter(|name| name.starts_with("run.") && !known.contains(name))
        {
            let fault = match (RUN_VARIABLES.contains(&name), known) {
                (true, []) => {
                    format!("`{name}` has no value here, since one connection serves every run")
                }
                (true, _) => format!("`{name}` has a value only in a tool"),
                _ if is_taken => continue,
                _ => format!(
                    "there is no variable `{name}`: {}",
                    suggest::remedy(name, RUN_VARIABLES, "")
                ),
            };
            // The caller may yet set a variable of that name.
            let fault = file.document.error(field, fault);
            self.found.push(if RUN_VARIABLES.contains(&name) {
                fault
            } else {
                fault.into_warning()
            });
        }
    }

    fn profiles_in(&mut self, file: &AgentFile) {
        let (Some(keys), document) = (file.assistant(), &file.document) else {
            return;
        };
        if !self.databases.contains(file.database()) {
            let remedy = suggest::remedy(
                file.database(),
                self.databases.iter().map(String::as_str),
                "add it under [databases] in agents.toml",
            );
            self.found
                .push(document.error("database", format!("there is no such database: {remedy}")));
        }
        let is_settled =
            keys.model.iter().any(|name| name == INHERIT || self.models.contains(name));
        match &*keys.model {
            [name] if !is_settled && !FOREIGN_MODELS.contains(&name.as_str()) => {
                let remedy = suggest::remedy(
                    name,
                    self.models.iter().map(String::as_str).chain([INHERIT]),
                    "add it under [models] in agents.toml",
                );
                self.found.push(
                    document
                        .error("model", format!("there is no model profile `{name}`: {remedy}")),
                );
            }
            [name, ..] if !is_settled => {
                let message = format!(
                    "there is no model profile `{name}`, so `default` is used: add it under [models] in agents.toml to choose another"
                );
                self.found.push(document.error("model", message).into_warning());
            }
            _ if self.sources.model_of(file, keys) == Some(DEFAULT)
                && !self.models.contains(DEFAULT)
                && !keys.model.iter().any(|name| name != DEFAULT && self.models.contains(name)) =>
            {
                self.found.push(document.error("model", NO_MODEL).into_warning());
            }
            _ => {}
        }
    }
}

/// Warns of each remote agent that the project's role does not let it call.
pub(crate) fn check_role(sources: &Sources, found: &mut Vec<Diagnostic>) {
    if sources.settings.is_parsed
        && !sources.settings.document.has_error_at("a2a")
        && !sources.settings.a2a.role.consumes()
    {
        // The user's own remote agents are in every project, most of which have no use for them.
        let remotes = sources.agents.iter().filter(|file| {
            matches!(file.body, Body::Remote(_))
                && !sources.user_files.contains(file.document.file())
        });
        found.extend(remotes.map(|file| {
            file.document.error("transport", agent_a2a::Error::NotEnabled).into_warning()
        }));
    }
}

/// Reads the tokenizers and each knowledge base's documents, except those that the project is not trusted with.
pub(crate) fn check_documents(sources: &Sources, found: &mut Vec<Diagnostic>) {
    let (mut assembler, mut seen) = (Assembler::with_stubs(sources), HashSet::new());
    let granted = sources.granted().unwrap_or_else(|_| Some(Access::default()));
    let may_read = |path: &Path| {
        sources.home.is_in_project(path)
            || granted.as_ref().is_none_or(|g| g.paths.contains(&real(path)))
    };
    for (profile, _) in sources.settings.tokenizers.iter().filter(|(_, (file, _))| may_read(file)) {
        sources.settings.tokenizer(profile, found);
    }
    for (file, declared) in sources
        .agents
        .iter()
        .flat_map(|file| file.tools.declared.iter().map(move |tool| (file, tool)))
    {
        let Source::Knowledge(settings) = &declared.source else {
            continue;
        };
        let Some(base) = seen
            .insert((&file.base, settings))
            .then(|| assembler.knowledge_base(file, settings).ok())
            .flatten()
        else {
            continue;
        };
        let fault = |message: String| file.document.error(&declared.field, message);
        if !settings.paths.iter().all(|path| may_read(&file.base.join(path))) {
            found.push(fault("its documents are outside the project, and were not checked: run `agents trust` first".into()).into_warning());
            continue;
        }
        match base.read() {
            Ok(contents) => found.extend(
                contents.unread.iter().map(|unread| fault(unread.to_string()).into_warning()),
            ),
            Err(error) => found.push(fault(error_chain(&error))),
        }
    }
}
