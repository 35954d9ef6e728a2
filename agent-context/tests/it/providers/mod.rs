//! What Anthropic's Messages and OpenAI's Responses ask of a request, beyond pairing functions.

mod notation;
mod pinned;
mod results;
mod server_tools;
