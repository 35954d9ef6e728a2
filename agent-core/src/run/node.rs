//! One agent's place in the run tree, and how it finds the agents that it names.

use std::collections::HashSet;

use std::sync::{Arc, Mutex, OnceLock};

use super::trail::Trail;
use super::tree::Tree;
use crate::{AgentRef, Error, Faults, Notes, Redactor, Registry, Subagent};

pub(super) struct Node {
    pub(super) agent: Arc<dyn Subagent>,
    /// The agent that gave this one its task, or handed off to it.
    previous: Option<Arc<Node>>,
    pub(super) registry: Option<Registry>,
    pub(super) redactor: Arc<Redactor>,
    /// The topmost parent, if the agent has one.
    root: OnceLock<Arc<dyn Subagent>>,
    pub(super) place: Place,
    /// The notes of the conversation that began here, unless that is the top one.
    pub(super) notes: Option<Notes>,
    /// Where the calls that succeed in that conversation are counted for the level above.
    pub(super) trail: Option<Trail>,
    /// Once the agent has streamed text, the end of it that is held back because a secret may start there.
    pub(super) held_text: Mutex<Option<String>>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) depth: u32,
    pub(super) turn: u32,
    pub(super) parent_turn: Option<u32>,
}

impl Node {
    pub(super) fn first(agent: Arc<dyn Subagent>, tree: &Tree) -> Self {
        let redactor = Arc::new(tree.options.caller.variables.secrets().collect());
        Self::new(
            agent,
            None,
            redactor,
            Place { depth: 0, turn: tree.next_turn(), parent_turn: None },
        )
    }

    pub(super) fn after(
        previous: &Arc<Self>,
        agent: Arc<dyn Subagent>,
        place: Place,
    ) -> Result<Self, Error> {
        let node =
            Self::new(agent, Some(Arc::clone(previous)), Arc::clone(&previous.redactor), place);
        node.find_root()?;
        Ok(node)
    }

    fn new(
        agent: Arc<dyn Subagent>,
        previous: Option<Arc<Self>>,
        mut redactor: Arc<Redactor>,
        place: Place,
    ) -> Self {
        let profile = agent.profile();
        if let Some(registry) = &profile.registry {
            Arc::make_mut(&mut redactor).extend(registry.variables().secrets());
        }
        let registry =
            profile.registry.as_ref().or_else(|| previous.as_ref()?.registry.as_ref()).cloned();
        Self {
            root: OnceLock::new(),
            agent,
            previous,
            registry,
            redactor,
            place,
            notes: None,
            trail: None,
            held_text: Mutex::default(),
        }
    }

    /// Follows the agent's parents, which must be done before anything is stored.
    pub(super) fn find_root(&self) -> Result<(), Error> {
        if let Some(root) = self.ancestors()?.pop() {
            self.root.get_or_init(|| root);
        }
        Ok(())
    }

    /// The key that the agent's data is stored under.
    pub(super) fn root(&self) -> &str {
        &self.root.get().unwrap_or(&self.agent).profile().key
    }

    /// The agent's parent, that one's parent, and so on.
    pub(super) fn ancestors(&self) -> Result<Vec<Arc<dyn Subagent>>, Error> {
        let mut ancestors: Vec<Arc<dyn Subagent>> = Vec::new();
        while let Some(parent) = &ancestors.last().unwrap_or(&self.agent).profile().parent {
            if ancestors.iter().any(|seen| *seen.profile().key == *parent.key()) {
                return Err(Faults::one(
                    "parent",
                    format!("`{}` is its own ancestor", parent.key()),
                )
                .into());
            }
            ancestors.push(self.resolve(parent)?);
        }
        Ok(ancestors)
    }

    pub(super) fn resolve(&self, link: &AgentRef) -> Result<Arc<dyn Subagent>, Error> {
        match link {
            AgentRef::Agent(agent) => Ok(Arc::clone(agent)),
            AgentRef::Key(key) => self.find(key).ok_or_else(|| {
                let agent = &self.agent.profile().key;
                let fault = format!("refers to `{key}`, which is unknown: list it in the profile, or put both in a `Registry` and run the agent that it gives");
                Faults::one(&**agent, fault).into()
            }),
        }
    }

    /// The key of the agent that this turn began with, before any handoff.
    pub(super) fn first_speaker(&self) -> &str {
        let first = self.lineage().take_while(|node| node.place.turn == self.place.turn).last();
        &first.unwrap_or(self).agent.profile().key
    }

    /// This node and those that led to it, the nearest first.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |node| node.previous.as_deref())
    }

    /// Looks in the registry, and then among the agents that this run's agents hold directly.
    pub(super) fn find(&self, key: &str) -> Option<Arc<dyn Subagent>> {
        if let Some(agent) = self.registry.as_ref().and_then(|registry| registry.unbound(key)) {
            return Some(Arc::clone(agent));
        }

        let mut unvisited: Vec<&Arc<dyn Subagent>> =
            self.lineage().map(|node| &node.agent).collect();
        let mut visited = HashSet::new();
        while let Some(agent) = unvisited.pop() {
            let profile = agent.profile();
            if *profile.key == *key {
                return Some(Arc::clone(agent));
            }
            if visited.insert(&profile.key) {
                unvisited.extend(profile.held_agents());
            }
        }
        None
    }
}
