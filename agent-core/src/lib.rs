#![cfg_attr(feature = "runtime", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "runtime"),
    doc = "Messages and traits for applications made of subagents."
)]

pub mod env;
mod faults;
pub mod files;
pub mod hash;
mod history;
mod identity;
pub mod log;
pub mod media_type;
mod message;
mod model;
mod pause;
mod policy;
mod retrieval;
pub mod secret;
pub mod settings;
pub mod store;
pub mod sync;
pub mod template;
pub mod terminal;
mod variables;
pub mod window;

#[cfg(feature = "runtime")]
pub mod agents;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "runtime")]
mod memory;
#[cfg(feature = "runtime")]
pub mod middleware;
#[cfg(feature = "runtime")]
pub mod output;
#[cfg(feature = "runtime")]
mod registry;
#[cfg(feature = "runtime")]
mod run;
#[cfg(feature = "runtime")]
pub mod schema;
#[cfg(feature = "runtime")]
mod subagent;
#[cfg(feature = "runtime")]
pub mod tasks;
#[cfg(feature = "runtime")]
pub mod testing;
#[cfg(feature = "runtime")]
pub mod threads;
#[cfg(feature = "runtime")]
pub mod tools;

pub use async_trait::async_trait;

pub use faults::{Fault, FaultKind, Faults};
pub use history::{History, Note, Notes};
pub use identity::{Identity, ThreadKey};
pub use message::{
    Content, FormatError, Media, MediaKind, Message, MessageRef, Output, Part, ProviderData, Role,
    ToolCall,
};
pub use model::{
    Cost, Delta, DeltaSink, Finish, InvalidName, Model, ModelError, ModelErrorKind, ModelRequest,
    ModelResponse, Price, TextSink, ToolChoice, ToolDefinition, Usage,
};
pub use pause::{Decision, Need, Pending};
pub use policy::{ContextPolicy, Recalled, View, ViewReport, ViewRequest, ViewServices};
pub use retrieval::{Embedder, Passage, Retriever};
pub use secret::Secret;
pub use store::{ThreadError, ThreadStore};
pub use variables::{Variable, VariableError, Variables};

#[cfg(feature = "runtime")]
pub use {
    agents::{Assistant, AssistantBuilder, Pipeline, Proxy, Refiner, Step},
    memory::{FinishedTurn, Memory},
    middleware::{Middleware, Refusal},
    output::{Field, OutputSchema},
    registry::{Registry, RegistryBuilder},
    run::{
        AgentContext, Budget, BudgetLimit, Caller, CancelGuard, Consulted, Context, Error, Event,
        EventKind, Outcome, PublicError, Run, RunError, RunStream, Status, Turn,
    },
    subagent::{AgentKind, AgentRef, Profile, Reply, Subagent},
    threads::Threads,
    tokio_util::sync::CancellationToken,
    tools::{Tool, ToolError, ToolExt, ToolOutput, ToolResult, Toolbox, tool},
};

/// Any error. Tools, agents and stores return it, so that `?` works on whatever they call.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Formats an error and each of its causes on one line, for an operator to read.
pub fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
