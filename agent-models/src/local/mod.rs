//! Embeddings made in the process, with no server or key.

mod hub;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::{BoxError, Embedder, async_trait, http};
use aws_lc_rs::digest;
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

pub use hub::Hub;

const NAME: &str = "all-MiniLM-L6-v2";
const INPUTS: [&str; 3] = ["input_ids", "attention_mask", "token_type_ids"];
const OUTPUT: &str = "last_hidden_state";
/// The length that sentence-transformers gives this model.
const MAX_TOKENS: usize = 256;
/// A text is cut to this before it is tokenized, so that a huge one is no slower than a long one. It is far
/// more than `MAX_TOKENS` tokens.
const MAX_TEXT_BYTES: usize = 64 * 1024;

/// Why a [`LocalEmbedder`] could not be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A file is missing, damaged, or cannot be written.
    #[error("cannot use {}: {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: BoxError,
    },
    /// The hub did not deliver a file.
    #[error("cannot download {NAME}: {0}; a copy in a folder loads without a network")]
    Download(#[from] http::Error),
    /// The hub delivered other content than the pinned revision has.
    #[error("the download of {0} has the wrong checksum; try again, or load a copy from a folder")]
    Checksum(&'static str),
    /// The mirror's address is not a URL.
    #[error("HF_ENDPOINT is not a URL; it should start with https://")]
    Endpoint,
    /// The system names no folder for caches.
    #[error("there is no cache folder for this user; name one with `Hub::cache`")]
    NoCache,
}

impl LoadError {
    fn file<E: Into<BoxError>>(path: &Path) -> impl FnOnce(E) -> Self {
        |source| Self::File { path: path.to_owned(), source: source.into() }
    }
}

/// all-MiniLM-L6-v2 on the CPU: unit vectors of 384 numbers, from a text's first 256 tokens.
/// The model was trained on English. Clones share its weights.
///
/// ```no_run
/// # async fn example() -> Result<(), agent_models::LoadError> {
/// let embedder = agent_models::LocalEmbedder::from_hub().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct LocalEmbedder(Arc<Encoder>);

impl LocalEmbedder {
    /// Loads the model from the user's cache, downloading its 91 MB the first time.
    ///
    /// # Errors
    ///
    /// Fails if the model cannot be downloaded, stored or read.
    pub async fn from_hub() -> Result<Self, LoadError> {
        Self::from_folder(Hub::default().download().await?).await
    }

    /// Loads `tokenizer.json` and `onnx/model.onnx` (or `model.onnx`) from a folder.
    ///
    /// Other BERT encoders with mean pooling load too. Their vectors are recorded under a name
    /// made from their checksum, so they are never compared with MiniLM's.
    ///
    /// # Errors
    ///
    /// Fails if a file is missing or damaged, or the model lacks BERT's inputs and output.
    pub async fn from_folder(folder: impl Into<PathBuf>) -> Result<Self, LoadError> {
        let folder = folder.into();
        let encoder = blocking(folder, Encoder::load).await?;
        Ok(Self(Arc::new(encoder)))
    }
}

#[async_trait]
impl Embedder for LocalEmbedder {
    fn model(&self) -> &str {
        &self.0.name
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BoxError> {
        let mut vectors = Vec::with_capacity(texts.len());
        // One task a text, so that dropping the future stops the work.
        for text in texts {
            let text = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
            let encoder = Arc::clone(&self.0);
            vectors.push(tokio::task::spawn_blocking(move || encoder.embed(&text)).await??);
        }
        Ok(vectors)
    }
}

impl fmt::Debug for LocalEmbedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalEmbedder").field(&self.0.name).finish()
    }
}

struct Encoder {
    name: String,
    network: rten::Model,
    tokenizer: Tokenizer,
}

impl Encoder {
    fn load(folder: &Path) -> Result<Self, LoadError> {
        let path = folder.join(hub::TOKENIZER.path);
        let json = std::fs::read_to_string(&path).map_err(LoadError::file(&path))?;
        let json = json.trim_start_matches('\u{feff}');
        let tokenizer = tokenizers::from_str(json).map_err(LoadError::file(&path))?;

        let flat = Some(folder.join("model.onnx")).filter(|path| path.exists());
        let path = flat.unwrap_or_else(|| folder.join(hub::WEIGHTS.path));
        let weights = std::fs::read(&path).map_err(LoadError::file(&path))?;
        let name = match sha256(&weights) {
            checksum if checksum == hub::WEIGHTS.sha256 => NAME.to_owned(),
            checksum => format!("onnx-{checksum:.16}"),
        };
        let network = rten::Model::load(weights).map_err(LoadError::file(&path))?;
        for node in INPUTS.into_iter().chain([OUTPUT]) {
            network.node_id(node).map_err(LoadError::file(&path))?;
        }
        Ok(Self { name, network, tokenizer })
    }

    fn token_ids(&self, text: &str) -> Result<Vec<i32>, BoxError> {
        let mut options = EncodeOptions::default();
        options.padding = Override::Off;
        options.truncation = TruncationParams::new(MAX_TOKENS).into();
        let encodings = self.tokenizer.encode(text, &options).wait()?;
        let ids = encodings.iter().flat_map(|encoding| encoding.ids());
        Ok(ids.map(|id| id.cast_signed()).collect())
    }

    fn embed(&self, text: &str) -> Result<Vec<f32>, BoxError> {
        let ids = self.token_ids(text)?;
        let shape = [1, ids.len()];
        let tensors =
            [NdTensor::from_data(shape, ids), NdTensor::full(shape, 1), NdTensor::zeros(shape)];
        let mut inputs = Vec::new();
        for (name, tensor) in INPUTS.into_iter().zip(tensors) {
            inputs.push((self.network.node_id(name)?, tensor.into()));
        }
        let output = self.network.node_id(OUTPUT)?;
        let [tokens] = self.network.run_n(inputs, [output], None)?;
        Ok(unit_mean(&tokens.try_into()?))
    }
}

/// The mean of the tokens' vectors, scaled to length one.
fn unit_mean(tokens: &NdTensor<f32, 3>) -> Vec<f32> {
    let mut sum: Vec<f32> = tokens.lanes(1).map(Iterator::sum).collect();
    let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt();
    sum.iter_mut().for_each(|x| *x /= length.max(f32::EPSILON));
    sum
}

/// By aws-lc, which is quick on a whole model even in a debug build.
fn sha256(content: &[u8]) -> String {
    let digest = digest::digest(&digest::SHA256, content);
    digest.as_ref().iter().map(|b| format!("{b:02x}")).collect()
}

/// Does file work on `path` off the async threads.
async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> Result<T, LoadError> + Send + 'static,
) -> Result<T, LoadError> {
    let moved = path.clone();
    let done = tokio::task::spawn_blocking(move || work(&moved)).await;
    done.map_err(LoadError::file(&path))?
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It stops at the tokens, since the network is slow over that many in a debug build.
    #[tokio::test]
    #[ignore = "downloads 91 MB from the model hub"]
    async fn a_long_text_is_cut_and_keeps_its_end_marker() {
        const SEP: i32 = 102;
        let encoder = LocalEmbedder::from_hub().await.unwrap().0;
        let ids = encoder.token_ids(&"word ".repeat(1000)).unwrap();
        assert_eq!((ids.len(), ids.last()), (MAX_TOKENS, Some(&SEP)));
    }
}
