//! Whom a memory belongs to.

use std::fmt;
use std::str::FromStr;

use agent_core::{Identity, ThreadKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::store::Origin;

/// How widely a memory is shared within its tenant.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// One conversation of one user.
    #[default]
    #[serde(alias = "Thread")]
    Thread,
    /// All of one user's conversations under one root agent.
    #[serde(alias = "Agent")]
    Agent,
    /// Every user and agent of the organisation.
    #[serde(alias = "Tenant")]
    Tenant,
}

impl Scope {
    /// Every scope, the narrowest first.
    pub const ALL: [Self; 3] = [Self::Thread, Self::Agent, Self::Tenant];

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Agent => "agent",
            Self::Tenant => "tenant",
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Scope {
    type Err = UnknownScope;

    fn from_str(name: &str) -> Result<Self, UnknownScope> {
        let found = Self::ALL.into_iter().find(|scope| scope.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| UnknownScope(name.to_owned()))
    }
}

/// A word that names no [`Scope`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0:?} is not a scope; use thread, agent or tenant")]
pub struct UnknownScope(String);

/// What to export or erase. Memories are selected by their writer, so a user's selection includes
/// what that user's runs wrote to tenant scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub(crate) identity: Identity,
    pub(crate) every_user: bool,
    root: Option<String>,
    thread: Option<String>,
}

impl Selection {
    /// Selects everything of this identity's tenant, for every user.
    pub fn tenant(identity: &Identity) -> Self {
        Self { every_user: true, ..Self::user(identity) }
    }

    /// Selects everything of this identity's user. If it has none, selects what was written for no user.
    pub fn user(identity: &Identity) -> Self {
        Self { identity: identity.clone(), every_user: false, root: None, thread: None }
    }

    /// Selects one conversation, and its turns in any scope.
    pub fn thread(key: &ThreadKey) -> Self {
        Self { thread: Some(key.thread.clone()), ..Self::user(&key.identity).under(&key.root) }
    }

    /// Keeps only what was written under this root agent.
    #[must_use]
    pub fn under(mut self, root: impl Into<String>) -> Self {
        self.root = Some(root.into());
        self
    }

    /// Whether something from this origin is selected, if its thread is.
    pub(crate) fn has_author(&self, user: Option<&str>, root: Option<&str>) -> bool {
        (self.every_user || self.identity.user() == user)
            && (self.root.is_none() || self.root.as_deref() == root)
    }

    /// The one conversation that is selected, if that is all.
    pub(crate) fn thread_key(&self) -> Option<ThreadKey> {
        Some(ThreadKey::new(self.identity.clone(), self.root.as_ref()?, self.thread.as_ref()?))
    }

    /// The entries that are selected in a namespace of this scope, given that the namespace is.
    pub(crate) fn origin(&self, scope: Scope) -> Origin {
        let thread = self.thread.clone();
        match scope {
            Scope::Thread => Origin::ANY,
            // These entries name no user, and saying so lets a store use its index.
            Scope::Agent if thread.is_some() => Origin { user: Some(None), thread, ..Origin::ANY },
            Scope::Agent => Origin::ANY,
            Scope::Tenant => {
                let user = (!self.every_user).then(|| self.identity.user().map(str::to_owned));
                Origin { user, agent: self.root.clone(), thread, ..Origin::ANY }
            }
        }
    }
}
