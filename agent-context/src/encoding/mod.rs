//! Exact token counts for OpenAI's encodings.

#[cfg(any(feature = "o200k_base", feature = "cl100k_base"))]
mod counter;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A tokenizer whose vocabulary is built into this program.
///
/// Each variant needs the default Cargo feature of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Encoding {
    /// The encoding of GPT-4o, GPT-4.1, GPT-5 and the o series.
    #[cfg(feature = "o200k_base")]
    #[serde(rename = "o200k_base")]
    O200kBase,
    /// The encoding of GPT-3.5, GPT-4 and the text-embedding-3 models.
    #[cfg(feature = "cl100k_base")]
    #[serde(rename = "cl100k_base")]
    Cl100kBase,
}

impl Encoding {
    /// The encodings in this build, newest first.
    pub const BUILT_IN: &[Self] = &[
        #[cfg(feature = "o200k_base")]
        Self::O200kBase,
        #[cfg(feature = "cl100k_base")]
        Self::Cl100kBase,
    ];

    /// The encoding that was made for English, in which other scripts cost the most.
    pub(crate) const ENGLISH: Option<Self> = cfg_select! {
        feature = "cl100k_base" => Some(Self::Cl100kBase),
        _ => None,
    };

    /// The encoding of an OpenAI model, or `None` if the model has another tokenizer or this
    /// build lacks its vocabulary. The name may be a gateway's, such as `openai/gpt-4o` or `gpt-oss:20b`.
    #[must_use]
    pub fn for_model(name: &str) -> Option<Self> {
        #[cfg(any(feature = "o200k_base", feature = "cl100k_base"))]
        {
            use tiktoken_rs::tokenizer::{Tokenizer, get_tokenizer};
            // Gateways put the maker in front, Ollama has a colon before the size, and deployments vary in case.
            let bare = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
            let bare = bare.rsplit("openai.").next().unwrap_or(&bare).replace(':', "-");
            match get_tokenizer(name)
                .or_else(|| get_tokenizer(&bare))
                .or_else(|| get_tokenizer(&format!("{bare}-")))?
            {
                #[cfg(feature = "o200k_base")]
                Tokenizer::O200kBase | Tokenizer::O200kHarmony => Some(Self::O200kBase),
                #[cfg(feature = "cl100k_base")]
                Tokenizer::Cl100kBase => Some(Self::Cl100kBase),
                _ => None,
            }
        }
        #[cfg(not(any(feature = "o200k_base", feature = "cl100k_base")))]
        {
            let _ = name;
            None
        }
    }

    /// The number of tokens in `text`. A marker such as `<|endoftext|>` counts as ordinary text.
    ///
    /// The count equals tiktoken's and takes linear time. There is nothing to load first, and many
    /// threads can count at once.
    #[must_use]
    pub fn count(self, text: &str) -> usize {
        #[cfg(not(any(feature = "o200k_base", feature = "cl100k_base")))]
        let _ = text;
        match self {
            #[cfg(feature = "o200k_base")]
            Self::O200kBase => counter::pool::O200K_BASE.count(text),
            #[cfg(feature = "cl100k_base")]
            Self::Cl100kBase => counter::pool::CL100K_BASE.count(text),
        }
    }
}
