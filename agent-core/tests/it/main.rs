//! The core crate, through its public API.
#![cfg(test)]
#![cfg(feature = "runtime")]

mod budgets;
mod building;
mod control;
mod crashes;
mod edits;
mod events;
mod formats;
mod guardrails;
mod middleware;
mod openai_format;
#[cfg(feature = "opentelemetry")]
mod opentelemetry;
mod pauses;
mod random_trees;
mod recordings;
mod recovery;
mod redaction;
mod replay;
mod running_turns;
mod schemas;
mod secrets;
mod stores;
mod structured_output;
mod support;
mod tasks;
mod templates;
mod test_store;
mod threads;
mod tool_loop;
mod waits;
mod wiring;
