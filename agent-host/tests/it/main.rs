//! The loader through its public API, and the command as a real process.
#![cfg(test)]

mod embedding;
mod faults;
mod folder;
mod hostile_files;
mod remote_database;
mod saved_files;
mod schemas;
mod wiring;

#[cfg(feature = "command")]
mod command;
