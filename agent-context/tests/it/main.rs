//! The trimmer and the policy, through the public API.

#![cfg(test)]

mod calibration;
mod compaction;
mod compression;
mod costs;
#[cfg(all(feature = "o200k_base", feature = "cl100k_base"))]
mod counting;
mod formats;
mod held_cut;
mod json;
mod malformed;
mod notation;
mod oracle;
#[cfg(all(feature = "tokenizer", feature = "o200k_base", feature = "cl100k_base"))]
mod other_models;
mod overflow;
mod properties;
mod providers;
mod public_data;
mod running;
mod settings;
mod shapes;
mod visibility;
mod windows;
