//! Checking a set of agents against each other.

use std::collections::HashMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Contents, NO_MODEL, Registry};
use crate::agents::wiring::{Targets, TaskOptions};
use crate::{
    AgentKind, AgentRef, FaultKind, Faults, Middleware, Profile, Secret, Subagent, ThreadStore,
    Variables,
};

/// Builds a [`Registry`]. Each fault's field starts with the key of the agent that has it.
#[derive(Debug, Default)]
#[must_use]
pub struct RegistryBuilder {
    agents: Vec<Arc<dyn Subagent>>,
    variables: Variables,
    store: Option<Arc<dyn ThreadStore>>,
    lease: Option<Duration>,
    middleware: Vec<Arc<dyn Middleware>>,
}

impl RegistryBuilder {
    /// Adds an agent, and those that it holds directly.
    pub fn agent(mut self, agent: impl Subagent) -> Self {
        self.agents.push(Arc::new(agent));
        self
    }

    /// Sets a project variable. A caller's variable or an agent's answer of the same name takes
    /// precedence.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.variables.set(name, value);
        self
    }

    /// Sets a project secret.
    pub fn secret(mut self, name: impl Into<String>, secret: impl Into<Secret>) -> Self {
        self.variables.set_secret(name, secret);
        self
    }

    /// Sets the store for runs that have no history or store of their own.
    pub fn store(mut self, store: impl ThreadStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Sets the [lease](crate::Run::lease) of runs that have none of their own.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Adds middleware for every agent in the registry. It runs inside any that you added earlier,
    /// and outside the agents' own.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Builds the registry.
    ///
    /// # Errors
    ///
    /// Returns a fault for each duplicate key, unknown reference, parent cycle, missing model and
    /// clash of tool names.
    pub fn build(self) -> Result<Registry, Faults> {
        let mut faults = Faults::default();
        let Self { agents: mut unvisited, variables, store, lease, middleware } = self;
        let mut contents = Contents { variables, store, lease, middleware, ..Contents::default() };
        while let Some(agent) = unvisited.pop() {
            let profile = agent.profile();
            match contents.agents.entry(Arc::clone(&profile.key)) {
                Entry::Vacant(place) => {
                    unvisited.extend(profile.held_agents().cloned());
                    place.insert(agent);
                }
                // Clones of one agent share the allocation of its key.
                Entry::Occupied(taken) if Arc::ptr_eq(taken.key(), &profile.key) => {}
                Entry::Occupied(_) => faults.add_as(
                    FaultKind::Duplicate,
                    format!("{}.key", profile.key),
                    "two agents have this key: rename one",
                ),
            }
        }
        contents.globals =
            contents.agents.values().filter(|agent| agent.profile().global).cloned().collect();

        let mut known = HashMap::new();
        for (key, agent) in &contents.agents {
            contents.trace_ancestry(agent.profile(), &mut known);
            if let Some((ancestry, root)) = known.get(key) {
                faults.nest(key, contents.check(agent.profile(), *ancestry));
                contents.roots.insert(Arc::clone(key), Arc::clone(root));
            }
        }
        faults.finish().map(|()| Registry(Arc::new(contents)))
    }
}

/// What following an agent's parents leads to.
#[derive(Clone, Copy, PartialEq)]
enum Ancestry {
    HasModel,
    NoModel,
    UnknownParent,
    Cycle,
}

impl Contents {
    /// Adds the ancestry and root of the agent and its ancestors to `known`, so that a long line of
    /// parents is followed once.
    fn trace_ancestry(
        &self,
        profile: &Profile,
        known: &mut HashMap<Arc<str>, (Ancestry, Arc<str>)>,
    ) {
        let parent_of =
            |child: &&Profile| Some(self.agents.get(child.parent.as_ref()?.key())?.profile());
        let (mut line, mut above, mut root) =
            (Vec::new(), Ancestry::NoModel, Arc::clone(&profile.key));
        for ancestor in std::iter::successors(Some(profile), parent_of) {
            if let Some(settled) = known.get(&ancestor.key) {
                (above, root) = settled.clone();
                break;
            }
            root = Arc::clone(&ancestor.key);
            above =
                if ancestor.parent.is_some() { Ancestry::UnknownParent } else { Ancestry::NoModel };
            // Meeting this again before the walk ends means that the parents form a cycle.
            known.insert(Arc::clone(&root), (Ancestry::Cycle, Arc::clone(&root)));
            line.push(ancestor);
        }
        for ancestor in line.into_iter().rev() {
            if above == Ancestry::NoModel && ancestor.model.is_some() {
                above = Ancestry::HasModel;
            }
            known.insert(Arc::clone(&ancestor.key), (above, Arc::clone(&root)));
        }
    }

    fn check(&self, profile: &Profile, ancestry: Ancestry) -> Result<(), Faults> {
        let mut faults = profile.faults();
        for (field, link) in
            profile.links().filter(|(_, link)| !self.agents.contains_key(link.key()))
        {
            let fault = format!("there is no agent `{}`", link.key());
            faults.add_as(FaultKind::UnknownAgent, field, fault);
        }
        if ancestry == Ancestry::Cycle {
            faults
                .add("parent", "the parents go round in a circle: one of them must have no parent");
        }
        if profile.kind == AgentKind::Assistant {
            if ancestry == Ancestry::NoModel {
                faults.add("model", NO_MODEL);
            }
            let known = |links: &[AgentRef]| {
                links.iter().filter_map(|link| self.agents.get(link.key())).cloned().collect()
            };
            let targets = Targets {
                delegates: known(&profile.delegates),
                handoffs: known(&profile.handoffs),
                globals: &self.globals,
            };
            faults.nest("", targets.tools(profile, TaskOptions::default()));
        }
        faults.finish()
    }
}
