//! Whom a run is for, and so whose data it may touch.

use serde::{Deserialize, Serialize};

/// A tenant and a user. Any text serves for either, and parts are only ever compared whole.
///
/// No tenant (local) and no user are partitions of their own, never wildcards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    tenant: Option<String>,
    user: Option<String>,
}

impl Identity {
    /// One user of one organisation.
    pub fn new(tenant: impl Into<String>, user: impl Into<String>) -> Self {
        Self::for_tenant(tenant).with_user(user)
    }

    /// An organisation, with no user.
    pub fn for_tenant(tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), user: None }
    }

    /// A program that serves one person on their own machine.
    pub const fn local() -> Self {
        Self { tenant: None, user: None }
    }

    /// The same tenant, with this user.
    #[must_use]
    pub fn with_user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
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

/// What a conversation, and all that belongs to it, is stored under.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadKey {
    /// The tenant and the user.
    pub identity: Identity,
    /// The key of the agent's topmost parent, or its own.
    pub root: String,
    /// The conversation's name.
    pub thread: String,
}

impl ThreadKey {
    /// The key of one conversation.
    pub fn new(identity: Identity, root: impl Into<String>, thread: impl Into<String>) -> Self {
        Self { identity, root: root.into(), thread: thread.into() }
    }
}
