//! Tests through the public API, against scripted agents, the official SDKs and this crate's own server.
#![cfg(test)]

mod cards;
mod credentials;
mod database;
mod delegation;
mod dialects;
mod discovery;
mod effects;
mod faulty_store;
mod following;
mod given_up;
mod peers;
mod recordings;
mod recovery;
mod rest;
#[cfg(feature = "server")]
mod server;
mod settings;
mod support;
mod tls;
mod trust;
