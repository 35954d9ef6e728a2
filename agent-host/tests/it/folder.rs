//! A project and a home in a temporary folder.

use std::fs;
use std::path::PathBuf;

use agent_core::testing::{ScriptedModel, SeenRequest};
use agent_core::{Identity, Subagent};
use agent_host::{Diagnostics, Loader, Project};
use tempfile::TempDir;

pub(crate) const MOCK: &str =
    "[models.default]\nprovider = \"mock\"\nrules = [{ reply = \"heard #{input}\" }]\n";

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn empty() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.project()).unwrap();
        folder
    }

    pub(crate) fn new(settings: &str) -> Self {
        let folder = Self::empty();
        folder.write("agents.toml", settings);
        folder
    }

    pub(crate) fn project(&self) -> PathBuf {
        self.0.path().join("project")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    /// The path starts at the project's folder.
    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let file = self.project().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
        self
    }

    pub(crate) fn file(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.write(&format!(".agents/agents/{name}.md"), content)
    }

    /// The keys begin on line 2.
    pub(crate) fn agent(&self, name: &str, keys: &str) -> &Self {
        self.file(name, format!("---\n{keys}\n---\nYou are {name}.\n"))
    }

    pub(crate) fn loader(&self) -> Loader {
        Project::loader(self.project()).home(self.home()).environment(|_| None)
    }

    pub(crate) fn check(&self) -> Diagnostics {
        self.loader().check().unwrap()
    }

    /// Checks that there are these faults and no others, each as `file:line: severity` and some of its words.
    #[track_caller]
    pub(crate) fn assert_faults(&self, expected: &[(&str, &str)]) {
        let found = self.check();
        assert_eq!(found.len(), expected.len(), "\n{found}");
        for (fault, (place, words)) in found.iter().map(ToString::to_string).zip(expected) {
            assert!(
                fault.contains(&format!("/{place}")) && fault.contains(words),
                "expected {place} {words:?} in\n{found}"
            );
        }
        assert_eq!(
            !self.loader().load().is_ok_and(|project| project.errors().is_empty()),
            found.has_errors()
        );
    }
}

/// What an agent's model is sent when the agent is greeted.
pub(crate) async fn first_request(loader: Loader, key: &str) -> SeenRequest {
    let model = ScriptedModel::new().say("Hello.");
    let project =
        loader.model("default", model.clone()).load().unwrap_or_else(|error| panic!("{error}"));
    project.start(key).await.unwrap().run(Identity::local(), "Hi").await.unwrap();
    model.requests().remove(0)
}

pub(crate) fn tool_names(request: &SeenRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

pub(crate) fn own_tool(name: &str) -> impl agent_core::Tool {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}

    agent_core::tool(name, "The application's own.", |_: Nothing| async {
        agent_core::ToolResult::Ok("from the application")
    })
}
