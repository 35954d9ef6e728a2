//! The values that fill placeholders, and where each came from.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::Secret;

/// Named values and secrets, for one run or a whole project.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    values: BTreeMap<String, Value>,
    secrets: BTreeMap<String, Secret>,
}

impl Variables {
    /// Sets a value.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
    }

    /// Sets a secret.
    pub fn set_secret(&mut self, name: impl Into<String>, secret: impl Into<Secret>) {
        self.secrets.insert(name.into(), secret.into());
    }

    /// The value with this name. Dots reach into objects and arrays: `customer.phones.0`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name).or_else(|| {
            let (name, path) = name.split_once('.')?;
            descend(self.values.get(name)?, path)
        })
    }

    /// The secret with this name.
    pub fn secret(&self, name: &str) -> Option<&Secret> {
        self.secrets.get(name)
    }

    /// Iterates over the values that are not secrets, with their names.
    pub fn values(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Every secret.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.values()
    }
}

pub(crate) fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    })
}

/// A variable's value, by how far it can be trusted.
#[derive(Clone, Debug)]
pub enum Variable<'a> {
    /// Set by the application, for the run or the project.
    Given(&'a Value),
    /// An agent's output or a saved response. It must never choose a scheme, host or port.
    Derived(Value),
    /// A secret. It goes only where the author put it, and never into a prompt or into text that a
    /// model wrote.
    Secret(&'a Secret),
}

impl<'a> Variable<'a> {
    /// Returns the value, even if it is a secret. Use it only for a place that the author chose.
    pub fn expose(self) -> Cow<'a, Value> {
        match self {
            Self::Given(value) => Cow::Borrowed(value),
            Self::Derived(value) => Cow::Owned(value),
            Self::Secret(secret) => Cow::Owned(secret.expose().into()),
        }
    }
}

/// A placeholder that cannot be filled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VariableError {
    /// Nothing has this name.
    #[error(
        "the variable `{0}` is not set: set it for the run or the project, or, if the model should supply it \
         to a tool, add it to that tool's `parameters`"
    )]
    Missing(String),
    /// A secret was named where a model would read it.
    #[error(
        "`{0}` is a secret, and a secret never goes where a model can read it: use it in a tool's URL, headers or body"
    )]
    Secret(String),
}
