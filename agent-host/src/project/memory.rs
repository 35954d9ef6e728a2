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
    /// The other roots under which agents within this one's reach keep memories. Those were not touched.
    pub other_roots: BTreeSet<String>,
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

    /// Erases a user's memories and conversations under this agent's root, from every database of the project,
    /// and all of the user's exchanges with remote agents.
    pub async fn forget(&self, agent: &str, user: &Identity) -> Result<Forgotten, Error> {
        let (sources, root) = (&self.0.sources, self.root_of(agent)?);
        // Not only those that the agents name today: one of them may have named another before.
        let databases: BTreeSet<&str> = sources.databases().collect();
        let mut needs = Needs::default();
        databases.iter().for_each(|name| needs.add_database(name));
        let assembler = Assembler::supplied(sources, &needs).await?;

        let remembering = self
            .within_reach(agent)
            .into_iter()
            .filter(|file| file.remembers());
        let roots = remembering.filter_map(|file| self.root_of(file.key()).ok());
        let mut forgotten = Forgotten {
            other_roots: roots
                .filter(|other| *other != root)
                .map(str::to_owned)
                .collect(),
            exchanges: sources.a2a.store().erase_user(user)?,
            ..Forgotten::default()
        };
        for name in databases {
            let erased = assembler
                .database(name)
                .erase(&Selection::user(user).under(root))
                .await?;
            forgotten.memories += erased.memories;
            forgotten.conversations += erased.conversations;
        }
        Ok(forgotten)
    }
}
