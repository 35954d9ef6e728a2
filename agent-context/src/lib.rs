#![doc = include_str!("../README.md")]

mod calibration;
mod compaction;
mod compression;
mod cost;
mod encoding;
mod error;
mod hold;
mod json;
mod ledger;
mod lens;
mod limit;
mod policy;
mod recent;
mod records;
mod settings;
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
#[doc(hidden)]
pub use encoding::hold_to_avx2;
pub use error::{TooLarge, TrimError};
pub use json::{JsonError, TrimmedJson};
pub use lens::Visibility;
pub use limit::Limit;
pub use policy::Policy;
pub use settings::{ContextSettings, Mode, Summariser};
pub use trimmable::Trimmable;
pub use trimmer::Trimmer;
pub use window::{Item, Repair, Window};
