//! What a tool can know and do during a run.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::node::{Node, Place};
use super::scope::Scope;
use super::tree::Tree;
use crate::log::Entry;
use crate::secret::Redactor;
use crate::{BoxError, Error, Event, EventKind, Identity, Notes, ThreadKey};

/// A tool's handle on the run. It is cheap to clone. An agent gets an
/// [`AgentContext`](crate::AgentContext), which can do more.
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

    /// The key of the running agent. In a tool, this is the agent that called the tool.
    pub fn agent(&self) -> &str {
        self.node.key()
    }

    /// The agent's depth in the run tree. The top agent has depth 0, and its delegates have depth
    /// 1.
    pub fn depth(&self) -> u32 {
        self.node.place.depth
    }

    /// The conversation's name.
    pub fn thread(&self) -> &str {
        &self.tree.thread
    }

    /// The key under which this agent's data for this conversation is stored.
    pub fn thread_key(&self) -> ThreadKey {
        ThreadKey::new(self.identity().clone(), self.node.root(), self.thread())
    }

    /// In a tool, returns a UUID that is unique to the call and stays the same if the call is
    /// repeated. Use it as an idempotency key. Outside a tool, returns `None`.
    pub fn call_id(&self) -> Option<String> {
        let (log, frame) = (self.tree.journal.lock(), self.scope.frame);
        let [high, low] = match self.tree.scripted_verdicts {
            Some(_) => log.state.run,
            None => log.state.frame(frame)?.as_work()?.run,
        };
        Some(uuid::Uuid::from_u64_pair(high, low ^ frame).to_string())
    }

    /// Returns the value of this type that was given to [`Caller::value`](crate::Caller::value).
    ///
    /// # Errors
    ///
    /// Fails if the caller has no value of this type.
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

    /// Waits until everything that the run has recorded, including its notes, is in the store.
    /// Without a store it returns at once.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::Store`] if the store cannot be written or the run has lost its thread.
    pub async fn save(&self) -> Result<(), Error> {
        self.tree.journal.save().await
    }

    /// The redactor that masks the secrets of the run and the project.
    pub fn redactor(&self) -> &Redactor {
        &self.node.redactor
    }

    /// The [headers](crate::Caller::trace_headers) that carry the run's trace to another service,
    /// if any.
    pub fn trace_headers(&self) -> Vec<(String, String)> {
        self.tree.options.caller.trace.as_ref().map(|headers| headers.0()).unwrap_or_default()
    }
}

/// Events.
impl Context {
    /// Whether anything is listening to the run's events. If not, there is no need to stream.
    pub fn is_streaming(&self) -> bool {
        let options = &self.tree.options;
        options.stream.is_some() || !options.listeners.is_empty()
    }

    /// Whether a middleware [holds text back](crate::Middleware::withholds_text) until it has been
    /// checked. If so, put no words of a model in a progress event, which nothing checks.
    pub fn withholds_text(&self) -> bool {
        self.node.chain.withholds_text
    }

    /// Emits a [`Progress`](EventKind::Progress) event. Listeners see it, and models do not.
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
            for listener in &self.tree.options.listeners {
                listener(&event);
            }
            if let Some(stream) = &self.tree.options.stream {
                stream.send(event);
            }
        }
    }
}

impl Context {
    pub(super) fn from_parts(tree: Arc<Tree>, node: Node) -> Self {
        Self { tree, node: Arc::new(node), scope: Arc::default() }
    }

    /// The same agent's context, for one attempt at the scope's frame.
    pub(super) fn with_scope(&self, scope: Scope) -> Self {
        Self { tree: Arc::clone(&self.tree), node: Arc::clone(&self.node), scope: Arc::new(scope) }
    }

    /// Adds a record to this context's turn, and returns its sequence number.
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
