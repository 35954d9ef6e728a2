//! What a tool can know and do during a run.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::node::{Node, Place};
use super::scope::Scope;
use super::tree::Tree;
use crate::log::Entry;
use crate::{BoxError, Error, Event, EventKind, Identity, Notes, Redactor, ThreadKey};

/// A tool's handle on the run. Cheap to clone. An agent gets the wider [`AgentContext`](crate::AgentContext).
#[derive(Clone)]
pub struct Context {
    pub(super) tree: Arc<Tree>,
    pub(super) node: Arc<Node>,
    pub(super) scope: Arc<Scope>,
}

/// Who is calling, and with what.
impl Context {
    /// The run's tenant and user.
    pub fn identity(&self) -> &Identity {
        &self.tree.options.caller.identity
    }

    /// The key of the agent that is running, or whose tool is.
    pub fn agent(&self) -> &str {
        self.node.key()
    }

    /// How many agents are above that one.
    pub fn depth(&self) -> u32 {
        self.node.place.depth
    }

    /// The conversation's name.
    pub fn thread(&self) -> &str {
        &self.tree.thread
    }

    /// What this agent's data for this conversation is stored under.
    pub fn thread_key(&self) -> ThreadKey {
        ThreadKey::new(self.identity().clone(), self.node.root(), self.thread())
    }

    /// In a tool, a UUID that is unique to the call and the same each time that it is tried.
    /// Use it as an idempotency key.
    pub fn call_id(&self) -> Option<String> {
        let (log, frame) = (self.tree.journal.lock(), self.scope.frame);
        let [high, low] = match self.tree.prepared {
            Some(_) => log.state.run,
            None => log.state.frame(frame)?.as_work()?.run,
        };
        Some(uuid::Uuid::from_u64_pair(high, low ^ frame).to_string())
    }

    /// The host's value of this type, given with [`Caller::value`](crate::Caller::value).
    pub fn value<T: 'static>(&self) -> Result<&T, BoxError> {
        let found = self.tree.options.caller.values.iter().find_map(|value| value.downcast_ref());
        found.ok_or_else(|| {
            let name = std::any::type_name::<T>();
            format!("the run has no `{name}`: pass one with `Caller::value`").into()
        })
    }

    /// The notes of the top conversation, which last across turns and processes.
    pub fn notes(&self) -> &Notes {
        self.tree.notes.get_or_init(Notes::default)
    }

    /// Waits until the notes, and all else that the run has recorded, are in its store if it has one.
    pub async fn save(&self) -> Result<(), Error> {
        self.tree.journal.save().await
    }

    /// Masks the secrets of the run and the project.
    pub fn redactor(&self) -> &Redactor {
        &self.node.redactor
    }

    /// The [headers](crate::Caller::trace_headers) that carry the run's trace to another service, if any.
    pub fn trace_headers(&self) -> Vec<(String, String)> {
        self.tree.options.caller.trace.as_ref().map(|headers| headers.0()).unwrap_or_default()
    }
}

/// Events.
impl Context {
    /// Whether anything listens to the run's events, so that streaming is worth it.
    pub fn is_streaming(&self) -> bool {
        !self.tree.options.listeners.is_empty()
    }

    /// Says how the work is getting on. No model sees it.
    pub fn emit_progress(&self, text: &str) {
        self.emit(|| EventKind::Progress { text: self.masked(text) });
    }

    pub(super) fn emit(&self, kind: impl FnOnce() -> EventKind) {
        self.emit_for_model(None, kind);
    }

    pub(super) fn emit_for_model(&self, model: Option<Arc<str>>, kind: impl FnOnce() -> EventKind) {
        if self.is_streaming() {
            let Place { depth, turn, parent_turn } = self.node.place;
            let seq = Some(self.tree.journal.saved.load(Ordering::Acquire)).filter(|seq| *seq > 0);
            let agent = Arc::clone(self.node.key());
            let event = Event { agent, depth, turn, parent_turn, seq, model, kind: kind() };
            self.tree.options.listeners.iter().for_each(|listener| listener(&event));
        }
    }
}

impl Context {
    pub(super) fn from_parts(tree: Arc<Tree>, node: Node) -> Self {
        Self { tree, node: Arc::new(node), scope: Arc::default() }
    }

    /// The same place in the tree, for a pass through this frame.
    pub(super) fn with_scope(&self, scope: Scope) -> Self {
        Self { tree: Arc::clone(&self.tree), node: Arc::clone(&self.node), scope: Arc::new(scope) }
    }

    /// Adds a record to this context's turn, and gives its number.
    pub(super) fn record(&self, entry: Entry) -> u64 {
        self.tree.journal.lock().append(self.scope.origin, entry)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("agent", &self.agent())
            .field("identity", self.identity())
            .finish_non_exhaustive()
    }
}
