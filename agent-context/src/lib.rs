//! Token counting and a context trimmer that keeps tool calls with their results.

mod encoding;

pub use encoding::Encoding;
