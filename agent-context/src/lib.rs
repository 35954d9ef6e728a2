#![doc = include_str!("../README.md")]

mod attachments;
mod compression;
mod cost;
mod encoding;
mod error;
mod json;
mod ledger;
mod lens;
mod limit;
mod policy;
mod recent;
mod settings;
mod trimmable;
mod trimmer;
mod window;

pub use agent_core::{
    Content, Faults, FormatError, History, Media, MediaKind, Message, Part, Role, ToolCall,
    ToolDefinition,
};

pub use compression::Compression;
pub use cost::{Costs, Counter};
pub use encoding::Encoding;
pub use error::{TooLarge, TrimError};
pub use json::{JsonError, TrimmedJson};
pub use ledger::Keep;
pub use lens::Visibility;
pub use limit::Limit;
pub use policy::Policy;
pub use settings::{ContextSettings, Mode, Summariser};
pub use trimmable::Trimmable;
pub use trimmer::Trimmer;
pub use window::{Item, Repair, Window};
