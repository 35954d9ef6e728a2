//! Exact counts from a Hugging Face `tokenizer.json`.

use std::io;
use std::path::{Path, PathBuf};

use agent_core::BoxError;
use tokenizers::{EncodeOptions, Override};

/// Why a `tokenizer.json` could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenizerError {
    /// The file cannot be read.
    #[error("cannot read the tokenizer {}: {source}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The file holds something else.
    #[error("{} is not a Hugging Face tokenizer.json: {source}", path.display())]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: BoxError,
    },
}

/// Loads the file, and gives the function that counts with it.
pub(super) fn load(path: &Path) -> Result<impl Fn(&str) -> usize + use<>, TokenizerError> {
    let json = std::fs::read_to_string(path)
        .map_err(|source| TokenizerError::Read { path: path.to_owned(), source })?;
    let tokenizer = tokenizers::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|source| TokenizerError::Format { path: path.to_owned(), source })?;
    // A file may ask for every text to be cut or padded to one length.
    let mut options = EncodeOptions::no_specials();
    (options.padding, options.truncation) = (Override::Off, Override::Off);
    Ok(move |text: &str| match tokenizer.encode(text, &options).wait() {
        Ok(encodings) => encodings.iter().map(|encoding| encoding.ids().len()).sum(),
        // A vocabulary with no token for unknown text fails on it. A token a byte errs high.
        Err(_) => text.len(),
    })
}
