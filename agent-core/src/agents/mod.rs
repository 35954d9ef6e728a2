//! The agents that come with the library, with their builders and settings.
//!
//! They use only this crate's public API, so an agent of your own can do all that they do.

/// The setters that every builder has, for a builder with a `profile` field.
macro_rules! profile_setters {
    () => {
        /// Sets the name that people see. The default is the key.
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.profile.name = name.into();
            self
        }

        /// Sets what the agent is for. A model reads this to choose between agents.
        pub fn description(mut self, description: impl Into<String>) -> Self {
            self.profile.description = description.into();
            self
        }

        /// Sets the agent's parent. The agent's conversations and memories are stored under the key
        /// of its topmost parent. This does not make it the parent's delegate.
        pub fn parent(mut self, parent: impl Into<$crate::AgentRef>) -> Self {
            self.profile.parent = Some(parent.into());
            self
        }

        /// Lets every assistant in the same registry hand off to this agent.
        pub fn global(mut self, global: bool) -> Self {
            self.profile.global = global;
            self
        }

        /// Sets the budget of runs that start with this agent.
        pub fn budget(mut self, budget: $crate::Budget) -> Self {
            self.profile.budget = budget;
            self
        }

        /// Adds middleware for this agent and every agent below it. It runs inside any that you
        /// added earlier.
        pub fn middleware(mut self, middleware: impl $crate::Middleware) -> Self {
            self.profile.middleware.push(std::sync::Arc::new(middleware));
            self
        }
    };
}

mod assistant;
mod attachments;
mod pipeline;
mod proxy;
mod refiner;
pub(crate) mod wiring;

pub use assistant::{Assistant, AssistantBuilder, AssistantSettings};
pub use pipeline::{Pipeline, PipelineBuilder, Step};
pub use proxy::{Proxy, ProxyBuilder};
pub use refiner::{Refiner, RefinerBuilder};

use crate::{AgentKind, Profile};

/// The tool with which a model asks the user a question.
pub(crate) const ASK_USER: &str = "ask_user";

/// The profile of an agent that loads no more of a stored conversation than it needs.
fn new_profile(key: impl AsRef<str>, kind: AgentKind) -> Profile {
    let mut profile = Profile::new(key, "");
    profile.kind = kind;
    profile.reads_whole_history = false;
    profile
}

/// Changes a profile's key. If the name was just the old key, it changes too.
fn rekey(profile: &mut Profile, key: &str) {
    if *profile.name == *profile.key {
        key.clone_into(&mut profile.name);
    }
    profile.key = key.into();
}
