//! Reading one conversation out of its store.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::log::{Entry, Record, State, codec};
use crate::run::{Request, in_time};
use crate::store::{Listing, Row, Rows, ThreadInfo};
use crate::{History, Message, Role, ThreadError, ThreadKey, ThreadStore};

pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The fewest messages that are loaded at once.
const MIN_MESSAGES: usize = 64;
/// How many rows are read at a time.
pub(super) const PAGE: u32 = 512;

/// One thread of a store.
#[derive(Clone, Debug)]
pub(crate) struct Reader<S = Arc<dyn ThreadStore>> {
    pub(crate) store: S,
    pub(crate) key: ThreadKey,
}

impl<S: Deref<Target: ThreadStore> + Sync> Reader<S> {
    pub(crate) async fn rows(&self, rows: Rows) -> Result<Vec<Row>, ThreadError> {
        in_time(READ_TIMEOUT, self.store.read(&self.key, rows)).await
    }

    /// Visits every row above a sequence number, with one page in memory at a time.
    pub(super) async fn scan(
        &self,
        mut seq: u64,
        mut visit: impl FnMut(Row) -> Result<(), ThreadError> + Send,
    ) -> Result<(), ThreadError> {
        loop {
            let page = self.rows(Rows::After { seq, limit: PAGE }).await?;
            let next = page.get(PAGE as usize - 1).map(|last| last.seq);
            page.into_iter().try_for_each(&mut visit)?;
            match next {
                Some(last) => seq = last,
                None => return Ok(()),
            }
        }
    }

    pub(crate) async fn info(&self) -> Result<Option<ThreadInfo>, ThreadError> {
        Ok(self.store.list(&Listing::One(self.key.clone())).await?.pop())
    }

    /// The rows' records, with their files in them.
    pub(crate) async fn whole(&self, rows: &[Row]) -> Result<Vec<Record>, ThreadError> {
        let mut records = rows.iter().map(codec::decode).collect::<Result<Vec<_>, _>>()?;
        codec::attach(&*self.store, &self.key.identity, records.iter_mut().zip(rows).collect())
            .await?;
        Ok(records)
    }

    /// The top conversation's message at this position.
    pub(crate) async fn message_at(&self, position: usize) -> Result<Message, ThreadError> {
        let rows = self.rows(Rows::Positions(position as u64..position as u64 + 1)).await?;
        let message = self.whole(&rows).await?.into_iter().find_map(|record| match record.entry {
            Entry::Message { message, .. } => Some(message),
            _ => None,
        });
        message.ok_or(ThreadError::NotFound)
    }

    /// Builds the state from a snapshot and the rows after it. Also returns the time of the last
    /// row.
    pub(crate) async fn fold(&self, rows: &[Row]) -> Result<(State, Timestamp), ThreadError> {
        // The top conversation's messages are loaded apart, so the files of its requests and
        // replies are not needed.
        let mut records = rows.iter().map(codec::decode).collect::<Result<Vec<_>, _>>()?;
        let open =
            records.iter().rposition(|it| it.depth == 0 && matches!(it.entry, Entry::Turn { .. }));
        let needs_files = |index: usize, record: &Record| match &record.entry {
            Entry::Message { message, .. } if record.depth == 0 => match message.role {
                Role::Tool => open.is_none_or(|open| index > open),
                role => role.is_system(),
            },
            Entry::Submitted(_) => false,
            _ => true,
        };
        let wanted = records.iter_mut().zip(rows).enumerate();
        let wanted =
            wanted.filter(|(index, (record, _))| needs_files(*index, record)).map(|it| it.1);
        codec::attach(&*self.store, &self.key.identity, wanted.collect()).await?;

        let clock = records.last().map(|record| record.at).unwrap_or_default();
        let mut state = State::default();
        for record in records {
            state.apply(record);
        }
        state.top.messages.clear();
        Ok((state, clock))
    }

    /// The state just before the record with this number.
    pub(super) async fn state_before(&self, before: u64) -> Result<State, ThreadError> {
        Ok(self.fold(&self.rows(Rows::FromSnapshot { before }).await?).await?.0)
    }

    pub(crate) async fn state(&self) -> Result<State, ThreadError> {
        self.state_before(u64::MAX).await
    }

    /// The whole conversation as it stands.
    pub(crate) async fn history(&self) -> Result<History, ThreadError> {
        let state = self.state().await?;
        let mut history = History::of_stored(&state, &self.key.thread);
        self.load_from(&mut history, 0).await?;
        history.return_state(state);
        Ok(history)
    }

    /// Makes sure that the history has the message at this position, and some before it.
    pub(crate) async fn load_from(
        &self,
        history: &mut History,
        position: usize,
    ) -> Result<(), ThreadError> {
        match history.tail_start().checked_sub(position) {
            Some(count) => self.load_earlier(history, count).await,
            None => Ok(()),
        }
    }

    /// Loads at least this many more messages from before the loaded tail. The new tail begins with
    /// a user's message.
    pub(crate) async fn load_earlier(
        &self,
        history: &mut History,
        least: usize,
    ) -> Result<(), ThreadError> {
        let (end, mut count) = (history.tail_start(), (least + least / 4).max(MIN_MESSAGES));
        while history.has_earlier() {
            let start = end.saturating_sub(count);
            let rows = self.rows(Rows::Positions(start as u64..end as u64)).await?;
            let mut messages = vec![None; end - start];
            for record in self.whole(&rows).await? {
                match record.entry {
                    Entry::Message { position, message, .. } => {
                        if let Some(slot) =
                            position.checked_sub(start).and_then(|at| messages.get_mut(at))
                        {
                            *slot = Some(message);
                        }
                    }
                    Entry::Note { key, value, position } => {
                        history.notes().load(position, key, value)
                    }
                    _ => {}
                }
            }
            let missing =
                || ThreadError::Backend("the conversation changed while it was read".into());
            let mut messages =
                messages.into_iter().collect::<Option<Vec<_>>>().ok_or_else(missing)?;
            let first =
                messages.iter().position(|message| start == 0 || message.role == Role::User);
            if let Some(first) = first.filter(|first| start == 0 || messages.len() - first >= least)
            {
                messages.drain(..first);
                history.prepend(messages);
                break;
            }
            count *= 2;
        }
        Ok(())
    }

    /// Leaves a request for the run that holds the thread. Returns whether any run does.
    pub(crate) async fn signal(&self, request: &Request) -> Result<bool, ThreadError> {
        let body =
            serde_json::to_string(request).map_err(|error| ThreadError::Backend(error.into()))?;
        self.store.signal(&self.key, &body).await
    }
}
