//! Looks up the value of each placeholder in one call.

use std::borrow::Cow;

use agent_core::template::Template;
use agent_core::{Context, Secret, Variable, VariableError, Variables};
use serde_json::{Map, Value};

use super::style::scalar;
use super::{Parameters, Placed, Source};
use crate::CallError;

/// Where variables come from: a run, or the project alone.
pub(crate) trait Scope: Sync {
    fn variable(&self, name: &str) -> Result<Variable<'_>, VariableError>;
}

impl Scope for Context {
    fn variable(&self, name: &str) -> Result<Variable<'_>, VariableError> {
        self.variable(name)
    }
}

impl Scope for Variables {
    fn variable(&self, name: &str) -> Result<Variable<'_>, VariableError> {
        (self.secret(name).map(Variable::Secret))
            .or_else(|| self.get(name).map(Variable::Given))
            .ok_or_else(|| VariableError::Missing(name.to_owned()))
    }
}

pub(crate) struct Values<'a> {
    pub(super) parameters: &'a Parameters,
    supplied: Map<String, Value>,
    scope: &'a dyn Scope,
    /// Every secret that has been put into the request. The server may echo them, so they are masked in its
    /// reply.
    pub(crate) secrets: Vec<Secret>,
    /// The saved values that went into a header for credentials. They are masked in approvals.
    pub(crate) session_tokens: Vec<Secret>,
}

impl<'a> Values<'a> {
    pub(crate) fn new(
        parameters: &'a Parameters,
        supplied: Map<String, Value>,
        scope: &'a dyn Scope,
    ) -> Self {
        Self { parameters, supplied, scope, secrets: Vec::new(), session_tokens: Vec::new() }
    }

    /// Whether this is an optional parameter that the model left out.
    pub(crate) fn is_absent(&self, name: &str) -> bool {
        self.parameters.contains(name) && !self.supplied.contains_key(name)
    }

    /// The value of a description's parameter, unless the model left it out.
    pub(super) fn of_placed(&mut self, placed: &Placed) -> Result<Option<Value>, CallError> {
        match &placed.source {
            Source::Argument(name) => Ok(self.supplied.get(name).cloned()),
            Source::Bound(template) => {
                let value = template.render(&mut |name| self.get(name))?;
                scalar(&placed.name, &value)?;
                Ok(Some(value))
            }
        }
    }

    pub(crate) fn get(&mut self, name: &str) -> Result<Cow<'a, Value>, CallError> {
        if self.parameters.contains(name) {
            let value = self.supplied.get(name).cloned();
            return Ok(Cow::Owned(value.unwrap_or_default()));
        }
        let variable = self.scope.variable(name)?;
        if let Variable::Secret(secret) = variable {
            self.secrets.push(secret.clone());
        }
        Ok(variable.expose())
    }

    /// The value as text for a path or a header: in its parameter's style, or else joined by commas.
    pub(super) fn styled(
        &mut self,
        name: &str,
        escape: fn(&str) -> String,
    ) -> Result<String, CallError> {
        match self.parameters.get(name).and_then(|parameter| parameter.encoding()) {
            Some(encoding) => encoding.text(name, &*self.get(name)?, escape),
            None => Ok(Vec::from_iter(self.items(name)?.iter().map(|item| escape(item))).join(",")),
        }
    }

    /// The value as text, or each item of a list.
    fn items(&mut self, name: &str) -> Result<Vec<String>, CallError> {
        match &*self.get(name)? {
            Value::Array(items) => items.iter().map(|item| scalar(name, item)).collect(),
            value => Ok(vec![scalar(name, value)?]),
        }
    }

    /// The value as text, with the items of a list joined by `separator`.
    fn joined(&mut self, name: &str, separator: &str) -> Result<String, CallError> {
        Ok(self.items(name)?.join(separator))
    }

    /// Fills a template with plain text. The items of a list are joined by `separator`.
    pub(crate) fn text(
        &mut self,
        template: &Template,
        separator: &str,
    ) -> Result<String, CallError> {
        template.render(|name| Ok(Value::from(self.joined(name, separator)?)))
    }

    /// Whether a model's answer or a server's reply gave this variable its value.
    pub(super) fn is_saved(&self, name: &str) -> bool {
        let is_derived = matches!(self.scope.variable(name), Ok(Variable::Derived(_)));
        is_derived && !self.parameters.contains(name) && !name.starts_with("run.")
    }

    /// The text of a variable that the application set. It fails for one that came from a model or a server.
    pub(super) fn trusted(&mut self, name: &str) -> Result<String, CallError> {
        if let Variable::Derived(_) = self.scope.variable(name)? {
            return Err(CallError::value(
                name,
                "is an agent's output, a saved response or one of `run.*`, which may not choose a \
                 scheme, host or port: set a variable for the run or the project",
            ));
        }
        self.joined(name, ",")
    }
}
