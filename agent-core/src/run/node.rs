//! One agent's place in the run tree, what it inherits there, and how it finds the agents that it
//! names.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use super::deltas::StreamState;
use super::tree::Tree;
use crate::middleware::TextFilter;
use crate::secret::Redactor;
use crate::{AgentRef, Error, Faults, Middleware, Registry, Subagent};

pub(super) struct Node {
    pub(super) agent: Arc<dyn Subagent>,
    /// The agent that gave this one its task, or handed off to it.
    previous: Option<Arc<Node>>,
    pub(super) registry: Option<Registry>,
    pub(super) redactor: Arc<Redactor>,
    pub(super) chain: Chain,
    /// The topmost parent, if the agent has one.
    root: OnceLock<Arc<dyn Subagent>>,
    pub(super) place: Place,
    pub(super) stream: Mutex<Option<Box<StreamState>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) depth: u32,
    pub(super) turn: u32,
    pub(super) parent_turn: Option<u32>,
}

/// The middleware that applies to an agent, outermost first.
#[derive(Clone, Default)]
pub(super) struct Chain {
    pub(super) middleware: Vec<Arc<dyn Middleware>>,
    pub(super) filters: Vec<Arc<dyn TextFilter>>,
    pub(super) withholds_text: bool,
}

impl Chain {
    fn extend(&mut self, added: &[Arc<dyn Middleware>]) {
        for middleware in added {
            // The same middleware can come twice: agents may form a cycle, and each agent from a
            // registry brings the registry's.
            if !self.middleware.iter().any(|known| Arc::ptr_eq(known, middleware)) {
                self.filters.extend(middleware.text_filter());
                self.withholds_text |= middleware.withholds_text();
                self.middleware.push(Arc::clone(middleware));
            }
        }
    }
}

impl Node {
    pub(super) fn first(agent: Arc<dyn Subagent>, tree: &Tree) -> Self {
        let redactor = Arc::new(tree.options.caller.variables.secrets().collect());
        let mut chain = Chain::default();
        chain.extend(&tree.options.middleware);
        let place = Place { depth: 0, turn: tree.next_turn(), parent_turn: None };
        Self::new(agent, None, redactor, chain, place)
    }

    pub(super) fn after(
        previous: &Arc<Self>,
        agent: Arc<dyn Subagent>,
        place: Place,
    ) -> Result<Self, Error> {
        let (redactor, chain) = (Arc::clone(&previous.redactor), previous.chain.clone());
        let node = Self::new(agent, Some(Arc::clone(previous)), redactor, chain, place);
        node.find_root()?;
        Ok(node)
    }

    /// The node of the agent that takes over this turn. Handing back to an earlier agent drops the
    /// middleware of those in between.
    pub(super) fn successor(self: &Arc<Self>, agent: Arc<dyn Subagent>) -> Result<Self, Error> {
        let Some(earlier) = self.speakers().find(|node| *node.key() == agent.profile().key) else {
            return Self::after(self, agent, self.place);
        };
        let (agent, previous) = (Arc::clone(&earlier.agent), earlier.previous.clone());
        let redactor = Arc::clone(&self.redactor);
        let node = Self::new(agent, previous, redactor, earlier.chain.clone(), self.place);
        node.find_root()?;
        Ok(node)
    }

    fn new(
        agent: Arc<dyn Subagent>,
        previous: Option<Arc<Self>>,
        mut redactor: Arc<Redactor>,
        mut chain: Chain,
        place: Place,
    ) -> Self {
        let profile = agent.profile();
        if let Some(registry) = &profile.registry {
            Arc::make_mut(&mut redactor).extend(registry.variables().secrets());
            chain.extend(registry.middleware());
        }
        chain.extend(&profile.middleware);
        let registry =
            profile.registry.as_ref().or_else(|| previous.as_ref()?.registry.as_ref()).cloned();
        let (root, stream) = (OnceLock::new(), Mutex::default());
        Self { agent, previous, registry, redactor, chain, root, place, stream }
    }

    /// Finds the agent's root by following its parents. Call this before anything is stored under
    /// the root.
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
                let fault = format!("`{}` is its own ancestor", parent.key());
                return Err(Faults::one("parent", fault).into());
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
                let fault = format!(
                    "refers to `{key}`, which is unknown: list it in the profile, \
                     or put both in a `Registry` and run the agent that it gives"
                );
                Faults::one(&**agent, fault).into()
            }),
        }
    }

    /// The agents that have had this turn, from this one back to the one that began it.
    fn speakers(&self) -> impl Iterator<Item = &Self> {
        self.lineage().take_while(|node| node.place.turn == self.place.turn)
    }

    /// The keys of the agent that began this turn and of those that it was handed on to.
    pub(super) fn path(&self) -> Vec<Arc<str>> {
        let mut path: Vec<_> = self.speakers().map(|node| node.key().clone()).collect();
        path.reverse();
        path
    }

    pub(super) fn key(&self) -> &Arc<str> {
        &self.agent.profile().key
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
