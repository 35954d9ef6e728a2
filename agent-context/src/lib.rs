#![doc = include_str!("../README.md")]

mod calibration;
mod compaction;
mod compression;
mod cost;
mod cut;
mod encoding;
mod error;
mod filter;
mod index;
mod json;
mod limit;
mod lru;
mod policy;
mod records;
mod settings;
#[doc(hidden)]
pub mod simd;
mod trimmable;
mod trimmer;
mod window;

pub use agent_core::{
    Content, Faults, FormatError, History, Media, MediaKind, Message, Part, Role, ToolCall,
    ToolDefinition,
};

pub use agent_core::window::Keep;

pub use compaction::{Compaction, SummaryError};
pub use compression::Compression;
#[cfg(feature = "tokenizer")]
pub use cost::TokenizerError;
pub use cost::{Costs, Counter};
pub use encoding::Encoding;
pub use error::{TooLarge, TrimError};
pub use filter::Visibility;
pub use json::{JsonError, TrimmedJson};
pub use limit::Limit;
pub use policy::Policy;
pub use settings::{ContextSettings, Mode, Summariser};
pub use trimmable::Trimmable;
pub use trimmer::Trimmer;
pub use window::{Item, Repair, Window};
