//! Where a run's variables are looked up and saved.

use std::borrow::Cow;

use serde_json::Value;

use crate::variables::descend;
use crate::{BoxError, Context, Notes, Registry, Template, Variable, VariableError};

/// Variables.
impl Context {
    /// Looks among the secrets, the run's values, agents' outputs and saved responses, and the project's values.
    pub fn variable(&self, name: &str) -> Result<Variable<'_>, VariableError> {
        let own = &self.tree.options.caller.variables;
        let project = self.node.registry.as_ref().map(Registry::variables);
        let derived = || {
            let saved = |name| {
                let json = self.scopes().find_map(|notes| notes.get(&variable_note(name)))?;
                serde_json::from_str::<Value>(json.as_str()?).ok()
            };
            saved(name).or_else(|| {
                name.split_once('.').and_then(|(name, path)| descend(&saved(name)?, path).cloned())
            })
        };
        (own.secret(name).map(Variable::Secret))
            .or_else(|| own.get(name).map(Variable::Given))
            .or_else(|| project?.secret(name).map(Variable::Secret))
            .or_else(|| derived().map(Variable::Derived))
            .or_else(|| project?.get(name).map(Variable::Given))
            .ok_or_else(|| VariableError::Missing(name.to_owned()))
    }

    /// A variable's value for text that a model will read, which a secret's never is.
    pub fn public_variable(&self, name: &str) -> Result<Cow<'_, Value>, VariableError> {
        match self.variable(name)? {
            Variable::Secret(_) => Err(VariableError::Secret(name.to_owned())),
            public => Ok(public.expose()),
        }
    }

    /// Fills the placeholders of an author's text with [public variables](Context::public_variable).
    pub fn render(&self, template: &str) -> Result<String, BoxError> {
        Ok(Template::parse(template)?.render(|name| self.public_variable(name))?)
    }

    /// Keeps a value for the rest of the conversation. It never hides one that the run was given.
    pub fn save_variable(&self, name: &str, mut value: Value) {
        self.redactor().redact_value(&mut value);
        // As text, so that however deep it is, the conversation can be read back.
        let (key, json) = (variable_note(name), value.to_string());
        self.scopes().for_each(|notes| notes.set(&key, json.as_str()));
    }

    /// The notes of this agent's conversation, and of each one above it. Reading the nearest first
    /// keeps two tasks that run at once from seeing each other's variables in place of their own.
    pub(super) fn scopes(&self) -> impl Iterator<Item = &Notes> {
        self.node.lineage().filter_map(|node| node.notes.as_ref()).chain([self.notes()])
    }

    pub(super) fn own_notes(&self) -> &Notes {
        self.scopes().next().unwrap_or(self.notes())
    }
}

fn variable_note(name: &str) -> String {
    format!("run.variable.{name}")
}
