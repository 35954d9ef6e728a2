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
    /// Starts an assistant with this key.
    pub fn builder(key: impl AsRef<str>) -> AssistantBuilder {
        AssistantBuilder::new(key.as_ref())
    }

    /// Starts a copy under a new key. Changing it leaves this one as it is.
    pub fn copy_as(&self, key: impl AsRef<str>) -> AssistantBuilder {
        let mut copy = self.0.source.clone();
        copy.profile.rekey(key.as_ref());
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
            // The answer stands, and a parent that was told otherwise would have the work done again.
            if let Err(error) = memory.remember(&context.thread_key(), turn.finished()).await {
                context.fail_later(Error::Memory(error));
            }
        }
        Ok(reply)
    }
}
