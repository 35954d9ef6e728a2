//! An agent's memories, from outside a run.

use std::collections::BTreeSet;

use agent_core::{Identity, ThreadKey};
use agent_memory::{Memories, MemorySettings, Selection};
use serde::Serialize;

use super::Project;
use crate::assemble::{Assembler, Needs};
use crate::files::DEFAULT;
use crate::{Error, RemoteAgentDatabase};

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
    /// The key for one conversation. Agent and tenant scope ignore the thread.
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
    /// The roots that they were looked for under, in databases that other projects may share.
    pub roots: BTreeSet<String>,
    /// The roots under which those databases still hold data of the user. Each is another project's, or
    /// an earlier one of this project that `earlier_roots` in `agents.toml` should name.
    pub other_roots: BTreeSet<String>,
}

impl Project {
    /// Opens an agent's memories. Its model is not started, so no API key is needed for that.
    pub async fn memory(&self, agent: &str) -> Result<ProjectMemory, Error> {
        let file = self.file(agent)?;
        let mut needs = Needs::new(&self.0.sources);
        needs.add_database(file.database());
        needs.add_embedder();
        let assembler = Assembler::connect(&self.0.sources, &needs).await?;
        let root = self.root_of(agent)?;
        self.record_roots(&needs, [root]);
        Ok(ProjectMemory {
            memories: assembler.database(file.database()).clone(),
            root: root.to_owned(),
            settings: file.assistant().and_then(|keys| keys.memory.clone()),
        })
    }

    /// Every root that this project has, or has stored data under. Of the user's own agents, which are in
    /// every project, it has those that have run in it and those that `agent` reaches.
    pub(super) fn roots(&self, agent: Option<&str>) -> Result<BTreeSet<String>, Error> {
        let sources = &self.0.sources;
        let mut roots = sources.home.roots()?;
        roots.extend(sources.settings.earlier_roots.iter().cloned());
        let files = || sources.agents.iter().chain(&sources.broken);
        if let Some(agent) =
            agent.filter(|key| !roots.contains(*key) && files().all(|file| file.key() != *key))
        {
            self.root_of(agent)?;
        }
        let is_users = |key: &str| {
            self.file(key).is_ok_and(|file| sources.user_files.contains(file.document.file()))
        };
        let reached = self.reach(|key| agent == Some(key) || !is_users(key));
        let broken = sources
            .broken
            .iter()
            .filter(|file| file.profile.parent.is_none())
            .map(|file| file.key());
        roots.extend(
            reached
                .into_iter()
                .filter_map(|key| self.0.stubbed.root_of(key))
                .chain(broken)
                .map(str::to_owned),
        );
        Ok(roots)
    }

    /// Erases all that the project holds of a user: memories, conversations and exchanges with remote agents.
    /// It then cancels the remote tasks that those conversations left open.
    ///
    /// A database that `agents.toml` or the application names may serve other projects too. There, only what
    /// lies under a root that this project has or has had is erased, and [`Forgotten::other_roots`] tells what
    /// is left. If one database fails, the others are erased all the same.
    ///
    /// An `agent`, if one is named, must be or have been the project's, which guards against a wrong folder.
    pub async fn forget(
        &self,
        agent: impl Into<Option<&str>>,
        user: &Identity,
    ) -> Result<Forgotten, Error> {
        let (sources, roots) = (&self.0.sources, self.roots(agent.into())?);
        // Not only those that the agents name today: one of them may have named another before.
        let databases: BTreeSet<&str> = sources.databases().collect();
        let mut needs = Needs::new(sources);
        for name in &databases {
            needs.add_database(name);
        }
        let assembler = Assembler::connect(sources, &needs).await?;

        let is_named = |name: &str| {
            sources.settings.databases.contains_key(name)
                || sources.given.databases.contains_key(name)
        };
        let named = databases.into_iter().filter(|name| is_named(name));
        let named = Vec::from_iter(named.map(|name| assembler.database(name)));
        let mut selections = Vec::new();
        for &database in &named {
            selections.extend(
                roots.iter().map(|root| (database.clone(), Selection::user(user).under(root))),
            );
        }
        // The project's own file may hold data from before another default was named.
        let own = sources.home.database_path();
        if !is_named(DEFAULT) {
            selections.push((assembler.database(DEFAULT).clone(), Selection::user(user)));
        } else if own.exists() && sources.home.is_in_project(&own) {
            selections.push((Memories::sqlite(own), Selection::user(user)));
        }

        // Whatever keeps these from being read must not keep anything from being erased.
        let threads = self.threads_in(assembler.database(DEFAULT));
        let remote_tasks = self.open_remote_tasks(&threads, user, &roots).await.unwrap_or_default();

        let (mut forgotten, mut failure) = (Forgotten { roots, ..Forgotten::default() }, None);
        for (database, selection) in selections {
            match database.erase(&selection).await {
                Ok(erased) => {
                    forgotten.memories += erased.memories;
                    forgotten.conversations += erased.conversations;
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let exchanges = self.erase_exchanges(user, forgotten.roots.clone()).await;
        threads.cancel_remote_tasks(user, &remote_tasks).await;
        if let Some(error) = failure {
            return Err(error.into());
        }
        forgotten.exchanges = exchanges?;
        match self.roots_with_data(user, &named).await {
            Ok(left) => forgotten.other_roots = &left - &forgotten.roots,
            // What is left is not this project's, so it cannot fail the erasure.
            Err(error) => tracing::warn!("{error}; data of the user may be left under other roots"),
        }
        Ok(forgotten)
    }

    /// The roots, of any project, under which these databases hold something of a user.
    async fn roots_with_data(
        &self,
        user: &Identity,
        databases: &[&Memories],
    ) -> Result<BTreeSet<String>, Error> {
        let mut roots = BTreeSet::new();
        for database in databases {
            let held = database.export(&Selection::user(user)).await?;
            roots.extend(held.conversations.into_iter().map(|conversation| conversation.key.root));
            roots.extend(held.memories.into_iter().filter_map(|memory| memory.entry.agent));
            roots.extend(RemoteAgentDatabase::new(database).roots_with_exchanges(user).await?);
        }
        Ok(roots)
    }

    async fn erase_exchanges(
        &self,
        user: &Identity,
        roots: BTreeSet<String>,
    ) -> Result<usize, Error> {
        Ok(self.0.sources.exchanges_under(roots).await?.erase_user_async(user).await?)
    }
}
