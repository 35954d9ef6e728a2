//! The trimmer and the policy, through the public API.

#![cfg(test)]

mod compression;
mod costs;
mod held_cut;
mod json;
mod notation;
mod oracle;
mod properties;
mod public_data;
mod running;
mod settings;
mod shapes;
mod visibility;
mod windows;
