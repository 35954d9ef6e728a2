//! An agent that reasons with a model and calls tools.

mod ask_user;
mod builder;
mod computed_prompt;
mod settings;
mod tool_loop;
mod window;

use std::sync::Arc;

use async_trait::async_trait;

pub use builder::AssistantBuilder;
pub use settings::AssistantSettings;
use settings::Prompt;
use tool_loop::ToolLoop;

use super::rekey;
use crate::{BoxError, Error, Profile, Reply, Subagent, Toolbox, Turn};

/// An agent that calls a model and its tools in a loop until the model answers.
///
/// It is cheap to clone, holds no conversation, and serves many runs at once.
#[derive(Clone, Debug)]
pub struct Assistant(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: AssistantBuilder,
    prompt: Prompt,
    tools: Toolbox,
}

impl Assistant {
    /// Returns a builder for an assistant with this key.
    pub fn builder(key: impl AsRef<str>) -> AssistantBuilder {
        AssistantBuilder::new(key.as_ref())
    }

    /// Returns a builder for a copy of this assistant under a new key. The original is not changed.
    pub fn copy_as(&self, key: impl AsRef<str>) -> AssistantBuilder {
        let mut copy = self.0.source.clone();
        rekey(&mut copy.profile, key.as_ref());
        copy
    }
}

#[async_trait]
impl Subagent for Assistant {
    fn profile(&self) -> &Profile {
        &self.0.source.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        if let Some(memory) = &self.0.source.memory {
            turn.forget_if_erased(Arc::clone(memory));
        }
        let reply = match turn.answered() {
            Some(output) => output.into(),
            None => ToolLoop::prepare(&self.0, turn).await?.run(turn).await?,
        };
        if let Some(memory) = &self.0.source.memory {
            let context = turn.context();
            context.save().await?;
            // The turn must not fail here: a parent that saw a failure would have the work done
            // again.
            if let Err(error) = memory.remember(&context.thread_key(), turn.finished()).await {
                context.fail_later(Error::Memory(error));
            }
        }
        Ok(reply)
    }
}
