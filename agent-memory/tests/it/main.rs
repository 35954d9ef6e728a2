//! The crate's behaviour, through its public API.
#![cfg(test)]

mod agent;
mod conversations;
mod embedding;
mod import;
mod index;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_connections;
#[cfg(feature = "postgres")]
mod postgres_costs;
#[cfg(feature = "postgres")]
mod postgres_upgrade;
mod races;
mod ranking;
mod recall;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_erasure;
#[cfg(feature = "sqlite")]
mod sqlite_upgrade;
#[cfg(feature = "sqlite")]
mod sqlite_writers;
mod stored_index;
mod support;
mod tools;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod upgrade;
mod words;
