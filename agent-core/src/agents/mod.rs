//! The agents that come with the library.

/// The setters that every builder has, for a builder with a `profile` field.
macro_rules! profile_setters {
    () => {
        /// Sets the name that people see. The default is the key.
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.profile.name = name.into();
            self
        }

        /// Says what the agent is for. A model reads this to choose between agents.
        pub fn description(mut self, description: impl Into<String>) -> Self {
            self.profile.description = description.into();
            self
        }

        /// Groups the agent under a root, whose key it stores under. It wires nothing.
        pub fn parent(mut self, parent: impl Into<$crate::AgentRef>) -> Self {
            self.profile.parent = Some(parent.into());
            self
        }

        /// Lets every assistant in its registry hand off to it.
        pub fn global(mut self, global: bool) -> Self {
            self.profile.global = global;
            self
        }

        /// Sets the budget of runs that start with it.
        pub fn budget(mut self, budget: $crate::Budget) -> Self {
            self.profile.budget = budget;
            self
        }

        /// Wraps the agent and all below it in this middleware, inside any that was added before.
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

use crate::Profile;

/// The tool with which a model asks the user a question.
pub(crate) const ASK_USER: &str = "ask_user";

impl Profile {
    /// An agent that loads no more of a stored conversation than it needs.
    fn built_in(key: impl AsRef<str>) -> Self {
        Self { reads_whole_history: false, ..Self::new(key, "") }
    }

    /// Starts a copy under another key. A name that was only the old key follows it.
    fn rekey(&mut self, key: &str) {
        if *self.name == *self.key {
            key.clone_into(&mut self.name);
        }
        self.key = key.into();
    }
}
