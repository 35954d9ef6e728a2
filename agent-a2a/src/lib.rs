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

pub use client::{Client, RemoteAgent, RemoteAgentBuilder, Updates};
pub use error::Error;
pub use settings::{CredentialSettings, RemoteSettings, Role, ServerSettings, Settings};
pub use store::{Database, Exchange, Store};
pub use trust::{Change, Trust, Unapproved};
