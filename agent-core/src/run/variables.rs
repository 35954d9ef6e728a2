//! Where a run's variables are looked up and saved.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::Value;

use crate::log::Entry;
use crate::variables::descend;
use crate::{BoxError, Context, Registry, Template, Variable, VariableError};

const DATE: &str = "run.date";

/// Variables.
impl Context {
    /// Looks among the run's own (`run.tenant`, `run.user`, `run.thread`, `run.date` and, in a tool,
    /// `run.call_id`), the secrets, the caller's values, agents' outputs and saved responses, and the project's values.
    pub fn variable(&self, name: &str) -> Result<Variable<'_>, VariableError> {
        let own = &self.tree.options.caller.variables;
        let project = self.node.registry.as_ref().map(Registry::variables);
        let derived = || {
            let log = self.tree.journal.lock();
            let saved = |name| {
                serde_json::from_str::<Value>(log.state.variable(self.scope.origin.turn, name)?)
                    .ok()
            };
            saved(name).or_else(|| {
                name.split_once('.').and_then(|(name, path)| descend(&saved(name)?, path).cloned())
            })
        };
        // These may come from an end user, so like a saved value they never choose a host.
        (self.run_variable(name).map(|text| Variable::Derived(text.into())))
            .or_else(|| own.secret(name).map(Variable::Secret))
            .or_else(|| {
                own.get(name).or_else(|| self.tree.inherited.get()?.get(name)).map(Variable::Given)
            })
            .or_else(|| project?.secret(name).map(Variable::Secret))
            .or_else(|| derived().map(Variable::Derived))
            .or_else(|| project?.get(name).map(Variable::Given))
            .ok_or_else(|| VariableError::Missing(name.to_owned()))
    }

    fn run_variable(&self, name: &str) -> Option<String> {
        match name {
            "run.tenant" => Some(self.identity().tenant().unwrap_or_default().to_owned()),
            "run.user" => Some(self.identity().user().unwrap_or_default().to_owned()),
            "run.thread" => Some(self.thread().to_owned()),
            "run.call_id" => self.call_id(),
            DATE => Some(self.date()),
            _ => None,
        }
    }

    /// Today as `YYYY-MM-DD`, in UTC. For a user in another time zone, set the caller's variable `run.date`.
    pub fn date(&self) -> String {
        match self.tree.options.caller.variables.get(DATE).and_then(Value::as_str) {
            Some(date) => date.to_owned(),
            None => Offset::UTC.to_datetime(Timestamp::now()).date().to_string(),
        }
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
        self.mask().value(&mut value);
        self.record(Entry::Variable { name: name.to_owned(), value: value.to_string() });
    }
}
