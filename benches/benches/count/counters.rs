//! The counters under test, each set up at its fastest for one thread.

use agent_context::Encoding;
use serde::{Deserialize, Serialize};
use tiktoken_rs::CoreBPE;

use crate::Result;

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
pub(crate) enum Vocabulary {
    O200kBase,
    Cl100kBase,
}

impl Vocabulary {
    pub(crate) fn reference(self) -> Result<CoreBPE> {
        Ok(match self {
            Self::O200kBase => tiktoken_rs::o200k_base()?,
            Self::Cl100kBase => tiktoken_rs::cl100k_base()?,
        })
    }
}

/// The bytes of each ordinary token, in order of rank.
pub(crate) fn tokens(reference: &CoreBPE) -> impl Iterator<Item = Vec<u8>> {
    (0..).map_while(|rank| reference.decode_bytes(&[rank]).ok())
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Counter {
    Ours,
    #[cfg(feature = "peers")]
    Fastokens,
    TiktokenRs,
}

type Count = Box<dyn Fn(&str) -> Result<usize>>;

impl Counter {
    pub(crate) const ALL: &[Self] = &[
        Self::Ours,
        #[cfg(feature = "peers")]
        Self::Fastokens,
        Self::TiktokenRs,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ours => "agent-context",
            #[cfg(feature = "peers")]
            Self::Fastokens => "fastokens",
            Self::TiktokenRs => "tiktoken-rs",
        }
    }

    pub(crate) fn load(self, vocabulary: Vocabulary) -> Result<Count> {
        Ok(match self {
            Self::Ours => {
                let encoding = match vocabulary {
                    Vocabulary::O200kBase => Encoding::O200kBase,
                    Vocabulary::Cl100kBase => Encoding::Cl100kBase,
                };
                Box::new(move |text| Ok(encoding.count(text)))
            }
            #[cfg(feature = "peers")]
            Self::Fastokens => fastokens(vocabulary)?,
            Self::TiktokenRs => {
                let reference = vocabulary.reference()?;
                Box::new(move |text| Ok(reference.count_ordinary(text)))
            }
        })
    }
}

/// Its preset pattern selects its SIMD scanner, and `encode_ordinary` skips the search for special
/// tokens. Its piece cache is on; its optional caches serve only whole texts that come again.
#[cfg(feature = "peers")]
fn fastokens(vocabulary: Vocabulary) -> Result<Count> {
    use fastokens::tiktoken::TiktokenConfig;

    let config = match vocabulary {
        Vocabulary::O200kBase => TiktokenConfig::o200k_base(),
        Vocabulary::Cl100kBase => TiktokenConfig::cl100k_base(),
    };
    let ranks: Vec<_> = tokens(&vocabulary.reference()?).zip(0..).collect();
    let tokenizer = fastokens::Tokenizer::from_tiktoken_ranks(&ranks, config)?;
    Ok(Box::new(move |text| Ok(tokenizer.encode_ordinary(text)?.len())))
}
