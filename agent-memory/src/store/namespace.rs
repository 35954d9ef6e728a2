//! The partitions of a store.

use agent_core::{Faults, Identity, ThreadKey};

use crate::Scope;

/// Four of these fit one row of a PostgreSQL index.
const MAX_NAME_BYTES: usize = 512;

/// What a namespace holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Memories(Scope),
    /// The full texts of a thread's compressed messages.
    Archive,
    /// A conversation as version 1 kept it, which a store of a user's own may still hold.
    Log,
}

impl Kind {
    pub(crate) const OF_MEMORIES: [Self; 4] = [
        Self::Memories(Scope::Thread),
        Self::Memories(Scope::Agent),
        Self::Memories(Scope::Tenant),
        Self::Archive,
    ];

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::OF_MEMORIES.into_iter().chain([Self::Log])
    }

    fn name(self) -> &'static str {
        match self {
            Self::Memories(scope) => scope.name(),
            Self::Archive => "archive",
            Self::Log => "log",
        }
    }

    pub(crate) fn scope(self) -> Scope {
        match self {
            Self::Memories(scope) => scope,
            Self::Archive | Self::Log => Scope::Thread,
        }
    }
}

impl From<Scope> for Kind {
    fn from(scope: Scope) -> Self {
        Self::Memories(scope)
    }
}

/// Names one partition of a [`Store`](super::Store), by five strings.
///
/// Keep them apart and compare each for equality: they may hold any character, NUL included.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace([String; 5]);

impl Namespace {
    /// The tenant, user, kind, root agent and thread. A part that does not apply is empty.
    pub fn parts(&self) -> &[String; 5] {
        &self.0
    }

    /// The namespace whose [`parts`](Self::parts) these are.
    pub fn from_parts(parts: [String; 5]) -> Self {
        Self(parts)
    }

    pub(crate) fn new(key: &ThreadKey, kind: impl Into<Kind>) -> Result<Self, Faults> {
        let (identity, kind) = (&key.identity, kind.into());
        let (user, root, thread) = match kind.scope() {
            Scope::Thread => (identity.user(), Some(&*key.root), Some(&*key.thread)),
            Scope::Agent => (identity.user(), Some(&*key.root), None),
            Scope::Tenant => (None, None, None),
        };
        let names =
            [("tenant", identity.tenant()), ("user", user), ("agent", root), ("thread", thread)];
        let mut faults = Faults::default();
        for (field, name) in names {
            check_name(field, name, &mut faults);
        }
        faults.finish()?;
        let [tenant, user, root, thread] = names.map(|(_, name)| part(name));
        Ok(Self([tenant, user, kind.name().to_owned(), root, thread]))
    }

    /// `None` for a kind that this version does not know.
    pub(crate) fn kind(&self) -> Option<Kind> {
        Kind::all().find(|kind| kind.name() == self.0[2])
    }

    pub(crate) fn scope(&self) -> Scope {
        self.kind().map_or(Scope::Thread, Kind::scope)
    }

    pub(crate) fn tenant(&self) -> Option<&str> {
        self.name(0)
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.name(1)
    }

    pub(crate) fn root(&self) -> Option<&str> {
        self.name(3)
    }

    pub(crate) fn thread(&self) -> Option<&str> {
        self.name(4)
    }

    pub(crate) fn thread_key(&self) -> ThreadKey {
        let [tenant, user, _, root, thread] = self.0.clone();
        thread_key([tenant, user, root, thread])
    }

    fn name(&self, part: usize) -> Option<&str> {
        self.0[part].strip_prefix('=')
    }
}

/// The key whose tenant, user, root agent and thread have these [parts](part).
pub(super) fn thread_key(parts: [String; 4]) -> ThreadKey {
    let [tenant, user, root, thread] = parts.each_ref().map(|part| part.strip_prefix('='));
    let mut identity = tenant.map_or(Identity::local(), Identity::for_tenant);
    if let Some(user) = user {
        identity = identity.with_user(user);
    }
    ThreadKey::new(identity, root.unwrap_or_default(), thread.unwrap_or_default())
}

/// The mark keeps "no user" apart from a user whose name is empty.
pub(crate) fn part(name: Option<&str>) -> String {
    name.map_or_else(String::new, |name| ["=", name].concat())
}

pub(crate) fn check_name(field: &str, name: Option<&str>, faults: &mut Faults) {
    if let Some(length) = name.map(str::len).filter(|length| *length > MAX_NAME_BYTES) {
        faults
            .add(field, format!("is {length} bytes long; shorten it to at most {MAX_NAME_BYTES}"));
    }
}
