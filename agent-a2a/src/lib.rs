#![doc = include_str!("../README.md")]

mod address;
pub mod card;
mod client;
mod error;
mod parts;
pub mod protocol;
#[cfg(feature = "server")]
pub mod server;
mod settings;
mod store;
mod trust;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use client::{Client, RemoteAgent, RemoteAgentBuilder, Updates};
pub use error::Error;
pub use settings::{CredentialSettings, RemoteSettings, Role, ServerSettings, Settings};
pub use store::{Database, Exchange, Store};
pub use trust::{Change, Trust, Unapproved};

/// Locks a mutex that guards plain data, which a panic elsewhere cannot leave half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
