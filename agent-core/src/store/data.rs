//! The data that a run and its store exchange.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TaskRow;
use crate::{Identity, ThreadKey};

/// One run's hold on a thread. It lapses unless renewed, so a crashed run blocks nobody for long.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// An id that is unique to the run.
    pub holder: String,
    /// How long the hold lasts after each claim or append.
    ///
    /// It may be zero or `Duration::MAX`, so saturate when you add it to a time.
    pub duration: Duration,
}

impl Lease {
    /// Makes a lease for this holder.
    pub fn new(holder: impl Into<String>, duration: Duration) -> Self {
        Self { holder: holder.into(), duration }
    }
}

/// One record of a conversation's log, as a store keeps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// Its sequence number. Numbers start at 1 and rise, with gaps where rows were removed.
    pub seq: u64,
    /// The position of the message that it holds or is about. Rows may share a position.
    pub position: Option<u64>,
    /// Whether it is a snapshot of the state after the rows before it.
    pub is_snapshot: bool,
    /// The ids of the attachments that it refers to, each once.
    pub attachments: Vec<String>,
    /// The record, as JSON text. It holds no NUL byte.
    pub body: String,
}

/// A file in a message. It is kept once for a user, for as long as any row of theirs refers to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// The SHA-256 hash of the data, in hexadecimal.
    pub id: String,
    /// A `data:` URL.
    pub data: String,
}

/// Which rows to read. It is exhaustive, since a store must serve every case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rows {
    /// The first rows above a sequence number.
    After {
        /// The last number already seen, or 0.
        seq: u64,
        /// The most to return.
        limit: u32,
    },
    /// The rows with these sequence numbers, which are in order.
    Numbered(Vec<u64>),
    /// The rows whose position is in this range.
    Positions(Range<u64>),
    /// The rows at the thread's last positions: this many, up to and including its highest.
    LastPositions(u32),
    /// The last snapshot below a sequence number, and the rows between the two.
    /// If there is no such snapshot, every row below that number.
    FromSnapshot {
        /// The first number to leave out. It may be `u64::MAX`.
        before: u64,
    },
}

/// The result of claiming a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claimed {
    /// The highest sequence number that the thread has ever had, or 0.
    pub last_seq: u64,
    /// The latest snapshot and every row after it, as [`Rows::FromSnapshot`] gives them.
    pub rows: Vec<Row>,
    /// The signals that an earlier holder left unread.
    pub signals: Vec<Signal>,
}

/// One write to a thread. An empty one only renews the lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// Rows to remove first. If the batch has a row that is not new, it is a repeat: remove nothing.
    pub removal: Option<Removal>,
    /// Rows to add. If there are any, the thread counts as updated now.
    pub rows: Vec<Row>,
    /// The files that these rows add. Skip those that the user has already. A row that refers to a
    /// file which is neither here nor stored fails the batch with `NotFound`.
    pub attachments: Vec<Attachment>,
    /// The tasks that these rows begin or change, each once. Ignore them unless a row is new.
    pub tasks: Vec<TaskRow>,
    /// Where the conversation stands after these rows. Ignore it if there are none.
    pub progress: Progress,
    /// The key of the agent that its latest turn began with. Ignore it if there are no rows.
    pub agent: String,
    /// Signals up to this id have been read, and can be deleted.
    pub signals_read: u64,
    /// Whether to release the lease. While a signal is unread, the lease is renewed instead.
    /// A thread that is released without ever having had a row should leave no trace.
    pub release: bool,
}

/// The rows that a rewind takes out of a thread.
///
/// An attachment is removed with them if no other row of the user's refers to it. So is a task whose last record is among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    /// Their sequence numbers.
    pub seqs: Vec<Range<u64>>,
    /// `Memories`, of agent-memory, erases the thread's memories from this time on. Other stores ignore it.
    pub since: Timestamp,
}

/// Where a conversation stands, according to its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Its last turn was answered or cancelled.
    #[default]
    Idle,
    /// A turn is under way, unless its process has died.
    Working,
    /// A turn waits for a decision.
    Paused,
    /// Its last turn failed.
    Failed,
}

/// Something that another process has left for the run that holds a thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    /// Its id, which is above 0 and above the id of every earlier signal of the thread.
    pub id: u64,
    /// JSON text. It holds no NUL byte.
    pub body: String,
}

/// Which threads to list. It is exhaustive, since a store must serve every case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing {
    /// This thread, if it exists.
    One(ThreadKey),
    /// A page of one user's threads under one root agent.
    OfUser {
        /// The tenant and the user.
        identity: Identity,
        /// The root agent's key.
        root: String,
        /// The time and name of the last thread of the page before. Threads come in descending
        /// order of that pair, with names compared as bytes.
        before: Option<(Timestamp, String)>,
        /// The most to return.
        limit: u32,
    },
    /// Anyone's threads that are [`Progress::Working`] with no lease running.
    Abandoned {
        /// Only those that were last updated before this time, to get the next page.
        before: Option<Timestamp>,
        /// The most to return.
        limit: u32,
    },
}

/// A conversation as a list shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadInfo {
    /// Whose it is, and its name.
    pub key: ThreadKey,
    /// The key of the agent that its latest turn began with.
    pub agent: String,
    /// When a row was last added, to the microsecond.
    pub updated: Timestamp,
    /// Where it stands according to its log.
    pub progress: Progress,
    /// Whether a lease on it is running.
    pub is_held: bool,
    /// The highest sequence number that it has ever had.
    pub last_seq: u64,
    /// The application's own data, such as a title. It is null until it is set.
    pub metadata: Value,
}

impl ThreadInfo {
    /// What the conversation is doing.
    pub fn status(&self) -> ThreadStatus {
        match self.progress {
            _ if self.is_held => ThreadStatus::Running,
            Progress::Idle => ThreadStatus::Idle,
            Progress::Paused => ThreadStatus::Paused,
            Progress::Working | Progress::Failed => ThreadStatus::Interrupted,
        }
    }
}

/// What a conversation is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadStatus {
    /// It is ready for a message.
    Idle,
    /// A run holds it.
    Running,
    /// It waits for an approval, an answer or a result.
    Paused,
    /// Its last turn crashed or failed, and can be continued.
    Interrupted,
}
