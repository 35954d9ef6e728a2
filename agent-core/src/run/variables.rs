//! Where a run's variables are looked up and saved.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::Value;

use crate::log::Entry;
use crate::template::Template;
use crate::variables::descend;
use crate::{BoxError, Context, Registry, Variable, VariableError};

const DATE: &str = "run.date";

/// Variables.
impl Context {
    /// Looks up a variable. The first of these that has the name wins: the run's own variables, the
    /// caller's secrets and values, the project's secrets, agents' answers and saved responses, and
    /// the project's values.
    ///
    /// The run's own are `run.tenant`, `run.user`, `run.thread`, `run.date` and, in a tool,
    /// `run.call_id`.
    ///
    /// # Errors
    ///
    /// Fails with [`VariableError::Missing`] if nothing has this name.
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
        // The run's own variables may come from an end user. They count as derived, so that they
        // can never choose a host.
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

    /// Today's date in UTC, as `YYYY-MM-DD`. For a user in another time zone, set the caller's
    /// variable `run.date`, and this returns that.
    pub fn date(&self) -> String {
        match self.tree.options.caller.variables.get(DATE).and_then(Value::as_str) {
            Some(date) => date.to_owned(),
            None => Offset::UTC.to_datetime(Timestamp::now()).date().to_string(),
        }
    }

    /// Looks up a variable for use in text that a model will read.
    ///
    /// # Errors
    ///
    /// Fails if the variable is missing or is a secret.
    pub fn public_variable(&self, name: &str) -> Result<Cow<'_, Value>, VariableError> {
        match self.variable(name)? {
            Variable::Secret(_) => Err(VariableError::Secret(name.to_owned())),
            public => Ok(public.expose()),
        }
    }

    /// Fills the `#{name}` placeholders of a template with [public
    /// variables](Context::public_variable).
    ///
    /// # Errors
    ///
    /// Fails if the template is malformed, or names a secret or a missing variable.
    pub fn render(&self, template: &str) -> Result<String, BoxError> {
        Ok(Template::parse(template)?.render(|name| self.public_variable(name))?)
    }

    /// Saves a variable for the rest of the conversation. If the caller has a variable of the same
    /// name, the caller's wins.
    pub fn save_variable(&self, name: &str, mut value: Value) {
        self.mask().value(&mut value);
        self.record(Entry::Variable { name: name.to_owned(), value: value.to_string() });
    }
}
