//! One agent's memory settings.

use agent_core::Faults;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Scope;

pub(super) const MAX_LIMIT: usize = 20;

/// How an agent stores and retrieves long-term memory. Each switch works whatever the others say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MemorySettings {
    /// When off, nothing is stored, retrieved, offered or injected.
    pub enabled: bool,
    /// Whether each turn's messages are stored.
    pub store: bool,
    /// Where they are stored.
    pub store_to: Scope,
    /// Whether the model gets the search, summary and recall tools.
    pub tools: bool,
    /// The scopes that injection and the tools read. By default, the one stored to.
    pub search: Option<Vec<Scope>>,
    /// Whether memories that match the user's message are put before the model.
    pub inject: bool,
    /// How many memories are injected.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    pub limit: usize,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            enabled: true,
            store: true,
            store_to: Scope::Thread,
            tools: true,
            search: None,
            inject: true,
            limit: 5,
        }
    }
}

impl MemorySettings {
    /// Fails if `limit` is not from 1 to 20.
    pub fn validate(&self) -> Result<(), Faults> {
        match self.limit {
            1..=MAX_LIMIT => Ok(()),
            limit => Err(Faults::one(
                "limit",
                format!(
                    "must be from 1 to {MAX_LIMIT}, not {limit}; to inject nothing, set `inject: false`"
                ),
            )),
        }
    }

    /// The scopes that are searched, the narrowest first.
    pub fn search_scopes(&self) -> Vec<Scope> {
        let listed = self.search.as_deref().unwrap_or(std::slice::from_ref(&self.store_to));
        Scope::ALL.into_iter().filter(|scope| listed.contains(scope)).collect()
    }

    /// Sets [`enabled`](#structfield.enabled).
    #[must_use]
    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// Sets [`store`](#structfield.store).
    #[must_use]
    pub fn store(self, store: bool) -> Self {
        Self { store, ..self }
    }

    /// Sets [`store_to`](#structfield.store_to).
    #[must_use]
    pub fn store_to(self, store_to: Scope) -> Self {
        Self { store_to, ..self }
    }

    /// Sets [`tools`](#structfield.tools).
    #[must_use]
    pub fn tools(self, tools: bool) -> Self {
        Self { tools, ..self }
    }

    /// Sets [`search`](#structfield.search).
    #[must_use]
    pub fn search(self, scopes: impl IntoIterator<Item = Scope>) -> Self {
        Self { search: Some(scopes.into_iter().collect()), ..self }
    }

    /// Sets [`inject`](#structfield.inject).
    #[must_use]
    pub fn inject(self, inject: bool) -> Self {
        Self { inject, ..self }
    }

    /// Sets [`limit`](#structfield.limit).
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}
