//! The models and embedders, against servers on loopback. `../recordings` holds llama.cpp's replies.
#![cfg(test)]
#![cfg(all(feature = "anthropic", feature = "openai"))]

mod anthropic;
mod assembly;
mod caching;
mod embedder;
mod failures;
mod histories;
mod live_model;
#[cfg(feature = "local-embedder")]
mod local_embedder;
mod media;
mod ollama;
mod openai;
mod overflow;
mod reasoning;
mod refusals;
mod replay;
mod responses;
mod runs;
mod schemas;
mod settings;
mod support;
