//! Following a run from another process.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};

use super::reader::PAGE;
use super::{Reader, Threads};
use crate::log::{Entry, Record, codec};
use crate::store::{Row, Rows};
use crate::{ThreadError, ThreadKey};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

impl Threads {
    /// Streams the records after this sequence number, as a run in any process writes them.
    ///
    /// The stream ends once it has caught up and no run holds the thread. It has whole messages
    /// rather than pieces of text. It leaves out records that only the run needs, such as variables
    /// and notes.
    pub fn follow(&self, key: &ThreadKey, after: u64) -> Follow {
        let follower = Follower { thread: self.reader(key), seq: after, rows: VecDeque::new() };
        let next =
            |mut follower: Follower| async { Ok(follower.next().await?.map(|it| (it, follower))) };
        Follow(stream::try_unfold(follower, next).boxed())
    }
}

/// A conversation's records as they are written. It is `Send + 'static`, so a web handler can
/// return it.
#[must_use = "a stream does nothing unless it is polled"]
pub struct Follow(BoxStream<'static, Result<Record, ThreadError>>);

impl Follow {
    /// The next record, or `None` once the run has ended.
    pub async fn next(&mut self) -> Option<Result<Record, ThreadError>> {
        self.0.next().await
    }
}

impl Stream for Follow {
    type Item = Result<Record, ThreadError>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(task)
    }
}

impl fmt::Debug for Follow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follow").finish_non_exhaustive()
    }
}

struct Follower {
    thread: Reader,
    seq: u64,
    rows: VecDeque<Row>,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Record>, ThreadError> {
        let mut pause = FIRST_PAUSE;
        loop {
            while let Some(row) = self.rows.pop_front() {
                self.seq = row.seq;
                let record = codec::decode(&row)?;
                if is_for_users(&record.entry) {
                    return Ok(Some(record));
                }
            }
            // Ask for the status before reading, so that the read includes everything that a
            // finished run wrote.
            let Some(info) = self.thread.info().await? else { return Ok(None) };
            if info.last_seq > self.seq {
                self.rows =
                    self.thread.rows(Rows::After { seq: self.seq, limit: PAGE }).await?.into();
            }
            if self.rows.is_empty() {
                if !info.is_held {
                    return Ok(None);
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    }
}

fn is_for_users(entry: &Entry) -> bool {
    matches!(
        entry,
        Entry::Turn { .. }
            | Entry::Message { .. }
            | Entry::Queued { .. }
            | Entry::Usage { .. }
            | Entry::Handoff { .. }
            | Entry::Call { position: Some(_), .. }
            | Entry::Wait { .. }
            | Entry::Decision { .. }
            | Entry::Undecided { .. }
            | Entry::Withdrawn { .. }
            | Entry::Paused { .. }
            | Entry::Answer { .. }
            | Entry::Completed { .. }
            | Entry::Stopped { .. }
            | Entry::Abandoned
            | Entry::Rewound { .. }
    )
}
