//! An agent's conversations, from outside a run.

use std::collections::BTreeSet;

use agent_core::{Identity, ThreadKey, Threads};
use agent_memory::Selection;

use super::Project;
use crate::Error;
use crate::assemble::{Assembler, Needs};
use crate::files::DEFAULT;

impl Project {
    /// Opens the project's conversations, and nothing else: no model needs its key.
    ///
    /// An agent's are under [its root](Self::root_of). To erase one, use [`delete_thread`](Self::delete_thread).
    pub async fn threads(&self) -> Result<Threads, Error> {
        let mut needs = Needs::new(&self.0.sources);
        needs.add_database(DEFAULT);
        let assembler = Assembler::supplied(&self.0.sources, &needs).await?;
        Ok(Threads::new(assembler.database(DEFAULT).clone()))
    }

    /// Erases one conversation, and what any agent remembered of it in any database. Says whether it existed.
    pub async fn delete_thread(
        &self,
        agent: &str,
        user: &Identity,
        thread: &str,
    ) -> Result<bool, Error> {
        let (sources, root) = (&self.0.sources, self.root_of(agent)?);
        let key = |root| ThreadKey::new(user.clone(), root, thread);
        let databases = BTreeSet::from_iter(sources.databases());
        let mut needs = Needs::new(sources);
        databases.iter().for_each(|name| needs.add_database(name));
        let assembler = Assembler::supplied(sources, &needs).await?;

        let threads = Threads::new(assembler.database(DEFAULT).clone());
        let transcript = match threads.transcript(&key(root)).await {
            Err(agent_core::ThreadError::NotFound) => Default::default(),
            read => read?,
        };
        // A delegate with a root of its own remembers under that.
        let others = transcript.turns.iter().filter_map(|turn| self.0.outline.root_of(&turn.agent));
        let others = BTreeSet::from_iter(others.filter(|other| *other != root));
        // The conversation goes first. That stops its run, which could else store memories behind us.
        let existed = threads.delete(&key(root)).await?;
        for database in databases.into_iter().map(|name| assembler.database(name)) {
            database.erase(&Selection::thread(&key(root))).await?;
            for other in &others {
                database.erase_since(&key(other), Default::default()).await?;
            }
        }
        Ok(existed)
    }
}
