//! Whom a run is for, and so whose data it may touch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A tenant and a user. Either can be any text, and each is only ever compared whole.
///
/// A missing tenant or user is not a wildcard. Data stored without one is kept apart from all other
/// data. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    tenant: Option<Arc<str>>,
    user: Option<Arc<str>>,
}

impl Identity {
    /// Creates the identity of one user of one tenant.
    pub fn new(tenant: impl Into<String>, user: impl Into<String>) -> Self {
        Self::for_tenant(tenant).with_user(user)
    }

    /// Creates the identity of a tenant, with no user.
    pub fn for_tenant(tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into().into()), user: None }
    }

    /// Creates the identity for a program that has only one user.
    pub const fn local() -> Self {
        Self { tenant: None, user: None }
    }

    /// The same tenant, with this user.
    #[must_use]
    pub fn with_user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into().into());
        self
    }

    /// The tenant, or `None` when local.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The user, if there is one.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }
}

/// The key under which a conversation, and everything that belongs to it, is stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadKey {
    /// The tenant and the user.
    pub identity: Identity,
    /// The key of the agent's topmost parent, or its own key if it has no parent.
    pub root: String,
    /// The conversation's name.
    pub thread: String,
}

impl ThreadKey {
    /// Creates the key of one conversation.
    pub fn new(identity: Identity, root: impl Into<String>, thread: impl Into<String>) -> Self {
        Self { identity, root: root.into(), thread: thread.into() }
    }
}
