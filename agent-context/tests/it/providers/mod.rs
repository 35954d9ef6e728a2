//! What Anthropic's Messages and OpenAI's Responses ask of a request, beyond pairing functions.

mod citations;
mod generator;
mod notation;
mod pinned;
mod properties;
mod results;
mod server_tools;
