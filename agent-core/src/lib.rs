#![cfg_attr(feature = "runtime", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "runtime"),
    doc = "Messages and traits for applications made of subagents."
)]

mod env_var;
mod faults;
mod hash;
mod history;
mod identity;
pub mod log;
mod message;
mod model;
mod pause;
mod policy;
mod retrieval;
mod secret;
pub mod store;
mod template;
pub mod terminal;
mod variables;
pub mod window;

#[cfg(feature = "runtime")]
mod agents;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "runtime")]
mod memory;
#[cfg(feature = "runtime")]
pub mod middleware;
#[cfg(feature = "runtime")]
mod output;
#[cfg(feature = "runtime")]
mod registry;
#[cfg(feature = "runtime")]
mod run;
#[cfg(feature = "runtime")]
mod schema;
#[cfg(feature = "runtime")]
mod subagent;
#[cfg(feature = "runtime")]
pub mod tasks;
#[cfg(feature = "runtime")]
pub mod testing;
#[cfg(feature = "runtime")]
pub mod threads;
#[cfg(feature = "runtime")]
mod tool;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use async_trait::async_trait;

pub use env_var::{EnvVar, EnvVarError};
pub use faults::{Fault, Faults};
pub use hash::{StableHasher, stable_hash};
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
pub use secret::{Redactor, Secret};
pub use store::{ThreadError, ThreadStore};
pub use template::{JsonTemplate, Segment, Template, TemplateError, value_text};
pub use variables::{Variable, VariableError, Variables};

#[cfg(feature = "runtime")]
pub use {
    agents::{
        Assistant, AssistantBuilder, AssistantSettings, Pipeline, PipelineBuilder, Proxy,
        ProxyBuilder, Refiner, RefinerBuilder, Step,
    },
    memory::{FinishedTurn, Memory},
    middleware::{Middleware, Refusal},
    output::{Field, FieldType, OutputSchema, OutputSettings, find_json},
    registry::{Registry, RegistryBuilder},
    run::{
        AgentContext, Budget, BudgetLimit, Caller, CancelGuard, Consulted, Context, Error, Event,
        EventKind, Outcome, PublicError, Run, RunError, RunStream, Status, Turn,
    },
    schema::{Schema, SchemaError, Violations, schema_of},
    subagent::{AgentRef, Profile, Reply, Subagent},
    threads::Threads,
    tokio_util::sync::CancellationToken,
    tool::{
        FunctionTool, Offer, Tool, ToolError, ToolExt, ToolFunction, ToolOutput, ToolResult,
        Toolbox, Toolset, Wrapped, tool,
    },
};

/// Any error. Tools, agents and stores return it, so that `?` works on whatever they call.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error and each of its causes on one line, for an operator to read.
pub fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |line, cause| match cause.to_string() {
        said if line.contains(&said) => line,
        new => format!("{line}: {new}"),
    })
}

/// Locks a mutex that guards plain data, which a panic elsewhere cannot leave half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
