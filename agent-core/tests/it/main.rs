//! The core crate, through its public API.
#![cfg(test)]
#![cfg(feature = "runtime")]

mod budgets;
mod building;
mod events;
mod openai_format;
mod pauses;
mod recovery;
mod replay;
mod schemas;
mod secrets;
mod stores;
mod structured_output;
mod support;
mod templates;
mod test_store;
mod tool_loop;
mod wiring;
