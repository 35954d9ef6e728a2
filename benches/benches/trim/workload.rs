//! The messages that every contender gets.

use std::fs;
use std::path::Path;

use agent_core::{BoxError, Message, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contenders::Contender;

/// The share of the turns that is kept out of the history, to be added later as text not seen before.
const HELD_BACK: usize = 5;

/// A system prompt and turns to build histories from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pool {
    pub(crate) system: Message,
    pub(crate) turns: Vec<Vec<Message>>,
}

/// What one process is to measure.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) contender: Contender,
    pub(crate) messages: usize,
    pub(crate) tokens: usize,
    pub(crate) avx2: bool,
    pub(crate) pool: Pool,
}

impl Pool {
    pub(crate) fn load(path: &Path) -> Result<Self, BoxError> {
        #[derive(Deserialize)]
        struct Chat {
            messages: Vec<Value>,
        }

        let (mut system, mut turns) = (None, Vec::<Vec<Message>>::new());
        let text = fs::read_to_string(path)?;
        for chat in serde_json::Deserializer::from_str(&text).into_iter::<Chat>() {
            for json in chat?.messages {
                let message = Message::from_openai_owned(json)?;
                match (message.role, turns.last_mut()) {
                    (Role::System | Role::Developer, _) => system = system.or(Some(message)),
                    (Role::User, _) | (_, None) => turns.push(vec![message]),
                    (_, Some(turn)) => turn.push(message),
                }
            }
        }
        if turns.len() < HELD_BACK {
            return Err(format!("at least {HELD_BACK} turns are needed").into());
        }
        let system = system.unwrap_or_else(|| Message::system("You are a helpful assistant."));
        Ok(Self { system, turns })
    }

    /// The same turns from another start, so that each run has other text in its window.
    pub(crate) fn rotated(&self, run: usize, runs: usize) -> Self {
        let mut pool = self.clone();
        pool.turns.rotate_left(self.turns.len() * run / runs);
        pool
    }
}

impl Job {
    /// A history of whole turns, repeated until it is long enough, and other turns to add to it.
    pub(crate) fn build(&self) -> (Vec<Message>, Vec<Vec<Message>>) {
        let (later, earlier) = self.pool.turns.split_at(self.pool.turns.len() / HELD_BACK);
        let mut history = vec![self.pool.system.clone()];
        for turn in earlier.iter().cycle() {
            if history.len() >= self.messages {
                break;
            }
            history.extend_from_slice(turn);
        }
        (history, later.to_vec())
    }
}
