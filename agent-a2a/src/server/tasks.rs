//! All of a server's tasks: who may see them, how many may run, and which are kept.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::access::Owner;
use super::conversation::{Branch, Conversation};
use super::entry::Entry;
use super::report::Reporter;
use crate::protocol::{ErrorCode, Message, RpcError, TaskState, new_id};
use crate::{ServerSettings, lock};

/// One conversation or task may not push out all the others.
const CONVERSATION_SHARE: usize = 4;

pub(super) struct Tasks {
    kept: Mutex<Kept>,
    running: Arc<Semaphore>,
    /// Each job holds a receiver until its task is at rest.
    jobs: watch::Sender<()>,
    report: Reporter,
    max_kept: usize,
    max_bytes: usize,
}

#[derive(Default)]
struct Kept {
    entries: HashMap<String, Arc<Entry>>,
    /// A conversation lasts as long as one of its tasks is kept.
    conversations: HashMap<(Owner, String), Weak<Mutex<Conversation>>>,
}

/// A message that was accepted, with all that is needed to work on it.
pub(super) struct Job {
    pub(super) entry: Arc<Entry>,
    pub(super) message: Message,
    pub(super) branch: Branch,
    pub(super) permit: OwnedSemaphorePermit,
    pub(super) guard: JobGuard,
}

/// Counts a job, and fails its task if a panic, as in the application's `prepare`, would leave that running for ever.
pub(super) struct JobGuard {
    entry: Arc<Entry>,
    _counted: watch::Receiver<()>,
}

impl Drop for JobGuard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.entry.end(TaskState::Failed, None);
        }
    }
}

impl Tasks {
    pub(super) fn new(settings: &ServerSettings, report: Reporter) -> Self {
        Self {
            kept: Mutex::default(),
            running: Arc::new(Semaphore::new(
                settings.max_running_tasks.min(Semaphore::MAX_PERMITS),
            )),
            jobs: watch::Sender::new(()),
            report,
            max_kept: settings.max_kept_tasks,
            max_bytes: settings.max_kept_bytes,
        }
    }

    /// Another caller's task is not found, just as one that never was.
    pub(super) fn find(&self, owner: &Owner, id: &str) -> Result<Arc<Entry>, RpcError> {
        let entry =
            lock(&self.kept).entries.get(id).filter(|entry| owner.may_see(&entry.owner)).cloned();
        entry.ok_or_else(|| {
            ErrorCode::TASK_NOT_FOUND.saying("There is no such task, or it is no longer kept.")
        })
    }

    pub(super) fn admit(&self, owner: &Owner, mut message: Message) -> Result<Job, RpcError> {
        let busy = |_| {
            let cause =
                if self.is_closed() { "is stopping" } else { "is running as many tasks as it may" };
            ErrorCode::INTERNAL_ERROR.saying(format!("The agent {cause}. Try again shortly."))
        };
        let waiting = message.task_id.as_deref().map(|id| self.find(owner, id)).transpose()?;
        let _counted = self.jobs.subscribe();
        let permit = Arc::clone(&self.running).try_acquire_owned().map_err(busy)?;
        let (branch, entry) = match waiting {
            Some(entry) if entry.summary().bytes > self.max_bytes / CONVERSATION_SHARE => {
                return Err(ErrorCode::INVALID_PARAMS.saying(
                    "This task is too long. Leave out `taskId` and `contextId` to start another.",
                ));
            }
            Some(entry) => (entry.resume(&mut message)?, entry),
            None => self.create(owner, &mut message)?,
        };
        let mut kept = lock(&self.kept);
        kept.entries.insert(entry.id.clone(), Arc::clone(&entry));
        kept.shrink_to(self.max_kept, self.max_bytes);
        Ok(Job {
            guard: JobGuard { entry: Arc::clone(&entry), _counted },
            entry,
            message,
            branch,
            permit,
        })
    }

    fn create(
        &self,
        owner: &Owner,
        message: &mut Message,
    ) -> Result<(Branch, Arc<Entry>), RpcError> {
        let context_id = message.context_id.clone().unwrap_or_else(new_id);
        let conversation = lock(&self.kept).conversation(owner, &context_id);
        let branch = match &*lock(&conversation) {
            full if full.bytes > self.max_bytes / CONVERSATION_SHARE => {
                return Err(ErrorCode::INVALID_PARAMS.saying(
                    "This conversation is too long. Leave out `contextId` to start another.",
                ));
            }
            so_far => so_far.branch(),
        };
        Ok((
            branch,
            Arc::new(Entry::new(
                owner.clone(),
                Arc::clone(&self.report),
                context_id,
                conversation,
                message,
            )),
        ))
    }

    pub(super) fn owned_by(&self, owner: &Owner) -> Vec<Arc<Entry>> {
        let mut entries = self.entries();
        entries.retain(|entry| owner.may_see(&entry.owner));
        entries
    }

    /// Refuses every later message.
    pub(super) fn close(&self) {
        self.running.close();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.running.is_closed()
    }

    /// Resolves once every run has wound up.
    pub(super) async fn idle(&self) {
        self.jobs.closed().await;
    }

    pub(super) fn cancel_all(&self) {
        for entry in self.entries() {
            entry.cancel();
        }
    }

    fn entries(&self) -> Vec<Arc<Entry>> {
        lock(&self.kept).entries.values().cloned().collect()
    }
}

impl Kept {
    fn conversation(&mut self, owner: &Owner, id: &str) -> Arc<Mutex<Conversation>> {
        let known = self.conversations.entry((owner.clone(), id.to_owned())).or_default();
        let conversation = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&conversation);
        conversation
    }

    /// Drops tasks of the caller who holds the most: those that have ended before any that wait, oldest
    /// first, and never one that runs.
    fn shrink_to(&mut self, most_tasks: usize, most_bytes: usize) {
        let mut bytes = 0;
        self.conversations.retain(|_, known| {
            known.upgrade().inspect(|conversation| bytes += lock(conversation).bytes).is_some()
        });
        let summaries = self
            .entries
            .values()
            .map(|entry| (entry.summary(), entry))
            .inspect(|(summary, _)| bytes += summary.bytes);
        let at_rest = summaries.filter(|(summary, _)| summary.state.is_at_rest());
        let mut spare: Vec<_> =
            at_rest.map(|(summary, entry)| (summary, Arc::clone(entry))).collect();
        while self.entries.len() > most_tasks || bytes > most_bytes {
            let mut held = HashMap::<_, usize>::new();
            for (summary, entry) in &spare {
                *held.entry(&entry.owner.caller).or_default() +=
                    if bytes > most_bytes { summary.bytes } else { 1 };
            }
            let oldest = spare.iter().enumerate().max_by_key(|(_, (summary, entry))| {
                (
                    held.get(&entry.owner.caller).copied(),
                    summary.state.is_terminal(),
                    Reverse(summary.updated),
                )
            });
            let Some((index, _)) = oldest else {
                return;
            };
            let (summary, entry) = spare.swap_remove(index);
            entry.cancel();
            self.entries.remove(&entry.id);
            let was_last = Arc::strong_count(&entry.conversation) == 1;
            bytes = bytes.saturating_sub(
                summary.bytes + if was_last { lock(&entry.conversation).bytes } else { 0 },
            );
        }
    }
}
