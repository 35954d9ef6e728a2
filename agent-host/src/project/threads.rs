//! An agent's conversations, from outside a run.

use std::collections::BTreeSet;

use agent_core::log::RemoteTaskId;
use agent_core::{Identity, ThreadKey, Threads};
use agent_memory::{Memories, Selection};

use super::Project;
use crate::Error;
use crate::assemble::{Assembler, Needs};
use crate::files::DEFAULT;

impl Project {
    /// Opens the project's conversations. No model is started, so no API key is needed.
    ///
    /// An agent's are under [its root](Self::root_of). To erase one, use [`delete_thread`](Self::delete_thread).
    pub async fn threads(&self) -> Result<Threads, Error> {
        let mut needs = Needs::new(&self.0.sources);
        needs.add_database(DEFAULT);
        let assembler = Assembler::connect(&self.0.sources, &needs).await?;
        Ok(self.threads_in(assembler.database(DEFAULT)))
    }

    /// The conversations in this database, with the agents that can cancel their remote tasks.
    pub(super) fn threads_in(&self, database: &Memories) -> Threads {
        let mut threads = Threads::new(database.clone());
        // A remote agent that cannot be built must not keep anything from being read or erased.
        for agent in self.remotes().unwrap_or_default() {
            threads = threads.agent(&agent);
        }
        threads
    }

    /// The remote tasks that this user's conversations under these roots have left open.
    pub(super) async fn open_remote_tasks(
        &self,
        threads: &Threads,
        user: &Identity,
        roots: &BTreeSet<String>,
    ) -> Result<Vec<RemoteTaskId>, Error> {
        let mut tasks = Vec::new();
        if self.remotes()?.is_empty() {
            return Ok(tasks);
        }
        for root in roots {
            for thread in threads.list(user, root, None, u32::MAX).await? {
                tasks.extend(threads.open_remote_tasks(&thread.key).await);
            }
        }
        Ok(tasks)
    }

    /// Erases one conversation, what any agent remembered of it in any database, and its exchanges with remote agents.
    /// Returns whether the conversation, or an exchange of it, existed.
    pub async fn delete_thread(
        &self,
        agent: &str,
        user: &Identity,
        thread: &str,
    ) -> Result<bool, Error> {
        let key = ThreadKey::new(user.clone(), self.root_of(agent)?, thread);
        self.eraser().await?.delete(&key).await
    }

    pub(super) async fn eraser(&self) -> Result<Eraser, Error> {
        let sources = &self.0.sources;
        let names = BTreeSet::from_iter(sources.databases());
        let mut needs = Needs::new(sources);
        for name in &names {
            needs.add_database(name);
        }
        let assembler = Assembler::connect(sources, &needs).await?;
        Ok(Eraser {
            project: self.clone(),
            threads: self.threads_in(assembler.database(DEFAULT)),
            databases: names.into_iter().map(|name| assembler.database(name).clone()).collect(),
        })
    }
}

/// Every place that may hold something of a conversation, opened.
#[derive(Clone)]
pub(super) struct Eraser {
    project: Project,
    threads: Threads,
    databases: Vec<Memories>,
}

impl Eraser {
    pub(super) async fn delete(&self, key: &ThreadKey) -> Result<bool, Error> {
        let transcript = match self.threads.transcript(key).await {
            Err(agent_core::ThreadError::NotFound) => Default::default(),
            read => read?,
        };
        // A delegate with a root of its own remembers under that.
        let roots =
            transcript.turns.iter().filter_map(|it| self.project.0.stubbed.root_of(&it.agent));
        let others = roots.filter(|root| *root != key.root).map(|root| under(root, key));
        let others = BTreeSet::from_iter(others);
        // The conversation goes first. That stops its run, which could otherwise store memories after they were erased.
        let mut existed = self.threads.delete(key).await?;
        for database in &self.databases {
            database.erase(&Selection::thread(key)).await?;
            for other in &others {
                database.erase_since(other, Default::default()).await?;
            }
        }
        existed |= self.erase_exchanges(key, others).await? > 0;
        Ok(existed)
    }

    /// Release 0.1 filed an exchange under the remote agent's root. So those under a root that this
    /// conversation has used or can reach are its own too, unless that root has a thread of this name.
    async fn erase_exchanges(
        &self,
        key: &ThreadKey,
        mut others: BTreeSet<ThreadKey>,
    ) -> Result<usize, Error> {
        let agents = &self.project.0.stubbed;
        let reached = self.project.reach(|agent| agents.root_of(agent) == Some(&key.root));
        let roots = reached.into_iter().filter_map(|agent| agents.root_of(agent));
        others.extend(roots.filter(|root| *root != key.root).map(|root| under(root, key)));

        let roots = self.project.roots(Some(&key.root))?;
        let store = self.project.0.sources.exchanges_under(roots).await?;
        let mut erased = store.erase_conversation(key).await?;
        for other in &others {
            if self.threads.info(other).await?.is_none() {
                erased += store.erase_conversation(other).await?;
            }
        }
        Ok(erased)
    }
}

/// The same user's thread of the same name, under another root.
fn under(root: &str, key: &ThreadKey) -> ThreadKey {
    ThreadKey::new(key.identity.clone(), root, &key.thread)
}
