//! The tools, through their public API and against servers on loopback.

#![cfg(test)]

#[cfg(feature = "documents")]
mod documents;
#[cfg(feature = "knowledge")]
mod knowledge;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "openapi")]
mod openapi;
#[cfg(feature = "documents")]
mod pdf;
mod support;
mod webhook;
mod whatsapp;
