//! The crate's behaviour, through its public API.
#![cfg(test)]

mod agent;
mod embedding;
mod import;
mod index;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_connections;
#[cfg(feature = "postgres")]
mod postgres_costs;
mod races;
mod ranking;
mod recall;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_erasure;
#[cfg(feature = "sqlite")]
mod sqlite_writers;
mod support;
mod tools;
mod words;
