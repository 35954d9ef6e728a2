//! What a model is asked.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::{ToolDefinition, Usage};
use crate::MessageRef;

/// Receives a reply's text, a piece at a time.
pub type TextSink<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// Receives the pieces of a streamed reply that are not its text.
pub type DeltaSink<'a> = &'a (dyn Fn(Delta<'_>) + Send + Sync);

/// A piece of a streamed reply that is not part of the answer's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the model's reasoning, or of its summary.
    Reasoning(&'a str),
    /// More of a tool call's arguments.
    Arguments {
        /// The call's position among the reply's calls, from 0.
        index: usize,
        /// The call's id. Empty while the server has given none.
        id: &'a str,
        /// The tool's name, as far as it has come.
        name: &'a str,
        /// The next piece of the arguments' JSON text.
        text: &'a str,
    },
    /// The request's usage so far, which replaces any earlier figure. If the reply is cancelled,
    /// this is the only usage that is counted.
    Usage(Usage),
    /// The reply starts again, so discard the text, reasoning and arguments so far.
    Restart,
}

/// Whether the model may, must or must not call a tool.
///
/// Not every provider can force a choice, so the caller checks the reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice<'a> {
    /// The model decides.
    #[default]
    Auto,
    /// It must answer without a tool.
    None,
    /// It must call at least one tool.
    Required,
    /// It must call the tool with this name.
    Tool(&'a str),
}

/// One request to a model. It borrows everything.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// What the model sees, system messages included.
    pub messages: &'a [MessageRef<'a>],
    /// The tools that it may call.
    pub tools: &'a [Arc<ToolDefinition>],
    /// Whether it has to call one.
    pub tool_choice: ToolChoice<'a>,
    /// The sampling temperature, when one is set.
    pub temperature: Option<f64>,
    /// A JSON Schema that the provider should enforce on the reply, if it can. The caller validates
    /// the reply either way.
    pub output_schema: Option<&'a Value>,
    /// When set, the model should stream and pass text here as it comes.
    pub on_text: Option<TextSink<'a>>,
    /// When set, the model should stream and pass reasoning, tool arguments and usage here as they
    /// come.
    pub on_delta: Option<DeltaSink<'a>>,
}

impl<'a> ModelRequest<'a> {
    /// Creates a request with these messages, and no tools or options.
    pub fn new(messages: &'a [MessageRef<'a>]) -> Self {
        Self {
            messages,
            tools: &[],
            tool_choice: ToolChoice::Auto,
            temperature: None,
            output_schema: None,
            on_text: None,
            on_delta: None,
        }
    }
}

impl fmt::Debug for ModelRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRequest")
            .field("messages", &self.messages)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
