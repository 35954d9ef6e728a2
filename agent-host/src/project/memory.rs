//! An agent's memories, from outside a run.

use std::collections::BTreeSet;

use agent_core::{Identity, ThreadKey};
use agent_memory::{Memories, MemorySettings, Selection};
use serde::Serialize;

use super::Project;
use crate::Error;
use crate::assemble::{Assembler, Needs};

/// The database that keeps one agent's memories, and what they are stored under.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProjectMemory {
    /// Import, search, export and erase through this.
    pub memories: Memories,
    /// The key of the agent's root.
    pub root: String,
    /// The agent's `memory` block, if it has one.
    pub settings: Option<MemorySettings>,
}

impl ProjectMemory {
    /// The key for one conversation. Agent and tenant scope take no notice of the thread.
    pub fn key(&self, identity: &Identity, thread: &str) -> ThreadKey {
        ThreadKey::new(identity.clone(), &self.root, thread)
    }
}

/// What [`Project::forget`] erased.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Forgotten {
    /// Memories, in any scope.
    pub memories: usize,
    /// Conversations.
    pub conversations: usize,
    /// Records of what was sent to remote agents.
    pub exchanges: usize,
    /// The roots that they were looked for under.
    pub roots: BTreeSet<String>,
}

impl Project {
    /// Opens an agent's memories, and nothing else: its model needs no key.
    pub async fn memory(&self, agent: &str) -> Result<ProjectMemory, Error> {
        let file = self.file(agent)?;
        let mut needs = Needs::default();
        needs.add_database(file.database());
        needs.add_embedder();
        Ok(ProjectMemory {
            memories: Assembler::supplied(&self.0.sources, &needs)
                .await?
                .database(file.database())
                .clone(),
            root: self.root_of(agent)?.to_owned(),
            settings: file.assistant().and_then(|keys| keys.memory.clone()),
        })
    }

    /// Each root under which a conversation with this agent, or with another under its root, can leave data.
    pub fn roots_within_reach(&self, agent: &str) -> Result<BTreeSet<&str>, Error> {
        let root = self.root_of(agent)?;
        self.reach(|key| self.0.outline.root_of(key) == Some(root))
            .into_iter()
            .map(|key| self.root_of(key))
            .collect()
    }

    /// Erases a user's memories and conversations under [each root that this agent reaches](Self::roots_within_reach),
    /// from every database of the project, and all of the user's exchanges with remote agents.
    ///
    /// If one database fails, the others are erased all the same.
    pub async fn forget(&self, agent: &str, user: &Identity) -> Result<Forgotten, Error> {
        let (sources, roots) = (&self.0.sources, self.roots_within_reach(agent)?);
        // Not only those that the agents name today: one of them may have named another before.
        let databases: BTreeSet<&str> = sources.databases().collect();
        let mut needs = Needs::default();
        databases.iter().for_each(|name| needs.add_database(name));
        let assembler = Assembler::supplied(sources, &needs).await?;

        let mut forgotten = Forgotten {
            roots: roots.iter().copied().map(str::to_owned).collect(),
            ..Forgotten::default()
        };
        let mut failure = None;
        for database in databases.into_iter().map(|name| assembler.database(name)) {
            for root in &roots {
                match database.erase(&Selection::user(user).under(*root)).await {
                    Ok(erased) => {
                        forgotten.memories += erased.memories;
                        forgotten.conversations += erased.conversations;
                    }
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
        }
        forgotten.exchanges = sources.a2a.store().erase_user(user)?;
        failure.map_or(Ok(forgotten), |error| Err(error.into()))
    }
}
