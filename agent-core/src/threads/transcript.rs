//! What happened in a conversation, at every depth.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::Threads;
use crate::log::{Entry, Record, codec};
use crate::{ThreadError, ThreadKey, Usage};

/// A whole conversation, for an operator or a log viewer.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// Every turn of every agent, in the order that they began.
    pub turns: Vec<TurnInfo>,
    /// Its records, without snapshots and notes. Files are addresses, which [`Threads::attachment`]
    /// reads.
    pub records: Vec<Record>,
    /// The tokens used, by the model's name. Those of rewound turns count, and those of a fork's
    /// source do not.
    pub usage: BTreeMap<Arc<str>, Usage>,
}

/// One turn in a [`Transcript`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TurnInfo {
    /// The id that its records have as their `turn`.
    pub id: u64,
    /// The key of the agent that it began with.
    pub agent: Arc<str>,
    /// Its depth in the run tree. The top agent has depth 0.
    pub depth: u32,
    /// For a delegate, the id of the turn that gave it its task.
    pub parent: Option<u64>,
}

impl Threads {
    /// Returns everything that happened in a conversation, at every depth: messages, calls,
    /// results, decisions and usage.
    ///
    /// # Errors
    ///
    /// Fails with [`ThreadError::NotFound`] if the conversation does not exist.
    pub async fn transcript(&self, key: &ThreadKey) -> Result<Transcript, ThreadError> {
        let mut transcript = Transcript::default();
        self.reader(key).scan(0, |row| codec::decode(&row).map(|it| transcript.add(it))).await?;
        if transcript.records.is_empty() { Err(ThreadError::NotFound) } else { Ok(transcript) }
    }
}

impl Transcript {
    fn add(&mut self, record: Record) {
        add_usage(&mut self.usage, &record.entry);
        match &record.entry {
            Entry::Snapshot(_) | Entry::Note { .. } => return,
            Entry::Turn { agent, parent, .. } => {
                let above = self.records.binary_search_by_key(parent, |record| record.seq).ok();
                let parent = above.map(|index| self.records[index].turn);
                let agent = Arc::clone(agent);
                self.turns.push(TurnInfo { id: record.seq, agent, depth: record.depth, parent });
            }
            _ => {}
        }
        self.records.push(record);
    }
}

pub(super) fn add_usage(total: &mut BTreeMap<Arc<str>, Usage>, entry: &Entry) {
    let mut add =
        |model: &Arc<str>, usage: &Usage| *total.entry(Arc::clone(model)).or_default() += *usage;
    match entry {
        Entry::Usage { model, usage } => add(model, usage),
        Entry::Rewound { usage, .. } => usage.iter().for_each(|(model, usage)| add(model, usage)),
        Entry::Forked => total.clear(),
        _ => {}
    }
}
