//! A conversation: its messages, and what is kept beside them.

mod notes;
mod saved;

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

pub(crate) use notes::OWN_PREFIX;
pub use notes::{Note, Notes};

use crate::log::{Entry, State};
use crate::sync::lock;
use crate::{Message, Pending};

/// The messages of a conversation, in order. It dereferences to a slice.
///
/// A history only grows, so anything computed about a message, such as its token count, stays true.
/// Its JSON is versioned, and holds everything that is needed to continue the conversation,
/// including a pause or a failed turn.
///
/// The history of a stored run may hold [only the end](History::has_earlier) of its conversation.
///
/// ```
/// use agent_core::{History, Message};
///
/// let mut history = History::default();
/// history.extend([Message::user("Hello"), Message::assistant("Hello!")]);
///
/// let saved = serde_json::to_string(&history)?;
/// assert_eq!(serde_json::from_str::<History>(&saved)?, history);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Default)]
pub struct History {
    messages: Vec<Message>,
    /// While a run has borrowed the state, this holds only the notes and the thread's name.
    state: Box<State>,
    /// How many messages at the end are placeholders that close an unfinished turn. They are
    /// removed when the turn is continued.
    provisional: usize,
    /// Set if the conversation is kept in a store.
    stored: Option<Tail>,
    caches: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// Which of a stored conversation's messages are loaded: some system messages, and then all from
/// `start` on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tail {
    pinned: Vec<usize>,
    start: usize,
}

impl History {
    /// Adds a message at the end. If the last turn failed, this abandons it.
    ///
    /// While something is [pending](History::pending), the message is queued instead. It is added
    /// after the paused round's last result.
    pub fn push(&mut self, message: impl Into<Message>) {
        let origin = self.state.top_origin();
        if self.state.open.is_some() && !self.pending().is_empty() {
            self.state.add(origin, Entry::Queued { message: message.into() });
            return;
        }
        if self.state.open.is_some() {
            self.drop_provisional();
            for entry in self.state.abandonment() {
                self.state.add(origin, entry);
            }
            self.settle();
        }
        self.messages.push(message.into());
    }

    /// The messages, without the notes or any unfinished turn.
    pub fn into_messages(self) -> Vec<Message> {
        self.messages
    }

    /// The approvals, answers and results that the conversation waits for.
    pub fn pending(&self) -> Vec<Pending> {
        self.state.pending()
    }

    /// The conversation's name, once it has had a run.
    pub fn thread(&self) -> Option<&str> {
        self.state.thread.as_deref()
    }

    /// Whether the store has earlier messages that are not loaded. System messages are always
    /// loaded, however early they are.
    pub fn has_earlier(&self) -> bool {
        self.stored.as_ref().is_some_and(|tail| tail.start > 0)
    }

    /// Converts an index in this history to a position in the whole conversation. A message's
    /// position never changes. It equals the index unless there are [earlier
    /// messages](History::has_earlier).
    pub fn position(&self, index: usize) -> usize {
        let Some(Tail { pinned, start }) = &self.stored else { return index };
        pinned.get(index).copied().unwrap_or_else(|| start.saturating_add(index - pinned.len()))
    }

    /// The index of the message at this [position](History::position), if that message is loaded.
    pub fn index_of(&self, position: usize) -> Option<usize> {
        let index = self.index_from(position);
        (index < self.len() && self.position(index) == position).then_some(index)
    }

    /// The index of the first message here whose [position](History::position) is at least this.
    pub fn index_from(&self, position: usize) -> usize {
        let Some(Tail { pinned, start }) = &self.stored else { return position };
        pinned.partition_point(|at| *at < position).saturating_add(position.saturating_sub(*start))
    }

    /// Values that are saved with the conversation and never shown to a model.
    pub fn notes(&self) -> &Notes {
        &self.state.top.notes
    }

    /// Returns this history's cached value of type `T`, which is created on first use. Caches are
    /// neither saved nor cloned.
    pub fn cache<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut caches = lock(&self.caches);
        let found = caches.iter().find(|cache| (***cache).is::<T>());
        found.and_then(|cache| Arc::clone(cache).downcast().ok()).unwrap_or_else(|| {
            let cache = Arc::new(T::default());
            caches.push(cache.clone());
            cache
        })
    }

    /// Moves the state's new messages into the history. If a turn is unfinished and not paused,
    /// adds placeholders that close it.
    pub(crate) fn settle(&mut self) {
        self.messages.append(&mut self.state.top.messages);
        if self.state.open.is_some() && self.pending().is_empty() {
            let mut closing = self.state.top.held.clone();
            closing.extend(self.state.closing());
            self.provisional = closing.len();
            self.messages.extend(closing.into_values());
        }
    }

    fn drop_provisional(&mut self) {
        if self.provisional > 0 {
            self.messages.truncate(self.messages.len() - std::mem::take(&mut self.provisional));
            lock(&self.caches).clear();
        }
    }
}

/// What a run does with a history.
#[cfg(feature = "runtime")]
impl History {
    /// A stored conversation of which no message has been loaded yet.
    pub(crate) fn of_stored(state: &State, thread: &str) -> Self {
        let (pinned, messages) = state.pinned.iter().cloned().unzip();
        let stored = Some(Tail { pinned, start: state.top.length });
        Self { messages, stored, ..Self::sharing(&state.top.notes, thread) }
    }

    /// An empty history that shares these notes with a running conversation.
    pub(crate) fn sharing(notes: &Notes, thread: &str) -> Self {
        let mut history = Self::default();
        (history.state.top.notes, history.state.thread) = (notes.share(), Some(thread.to_owned()));
        history
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// The position of the first message in the loaded tail.
    pub(crate) fn tail_start(&self) -> usize {
        self.stored.as_ref().map_or(0, |tail| tail.start)
    }

    /// Extends the loaded tail with the messages that come just before it.
    pub(crate) fn prepend(&mut self, earlier: Vec<Message>) {
        let Some(Tail { pinned, start }) = &mut self.stored else { return };
        *start -= earlier.len();
        let (kept, all) = (pinned.partition_point(|at| at < start), pinned.len());
        pinned.truncate(kept);
        self.messages.splice(kept..all, earlier);
        lock(&self.caches).clear();
    }

    /// Hands the state to a run. The notes are shared with it.
    pub(crate) fn lend_state(&mut self, thread: &str) -> State {
        self.drop_provisional();
        let mut state = std::mem::take(&mut *self.state);
        if state.open.is_none() {
            state.top.length = self.position(self.len());
            (state.top.round, state.top.held) = Default::default();
        }
        (self.state.top.notes, self.state.thread) = (state.top.notes.share(), Some(thread.into()));
        state
    }

    pub(crate) fn return_state(&mut self, mut state: State) {
        if !self.is_stored() {
            state.pinned.clear();
        }
        *self.state = state;
        self.settle();
    }

    /// Gives a run access to the messages, to append the new ones from its state.
    pub(crate) fn messages_mut(&mut self) -> &mut Vec<Message> {
        &mut self.messages
    }
}

impl Deref for History {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.messages
    }
}

impl<'a> IntoIterator for &'a History {
    type Item = &'a Message;
    type IntoIter = std::slice::Iter<'a, Message>;

    fn into_iter(self) -> Self::IntoIter {
        self.messages.iter()
    }
}

impl Extend<Message> for History {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        if self.state.open.is_some() {
            messages.into_iter().for_each(|message| self.push(message));
        } else if self.messages.is_empty() {
            // Collecting a `Vec` takes over its buffer, where extending would copy it.
            self.messages = messages.into_iter().collect();
        } else {
            self.messages.extend(messages);
        }
    }
}

impl From<Vec<Message>> for History {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

impl FromIterator<Message> for History {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        Vec::from_iter(messages).into()
    }
}

impl Clone for History {
    fn clone(&self) -> Self {
        Self {
            messages: self.messages.clone(),
            state: self.state.clone(),
            provisional: self.provisional,
            stored: self.stored.clone(),
            caches: Mutex::default(),
        }
    }
}

/// Two histories are equal if they have the same messages and notes, and wait for the same things.
impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        self.messages == other.messages
            && self.notes() == other.notes()
            && self.pending() == other.pending()
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("History")
            .field("messages", &self.messages)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
