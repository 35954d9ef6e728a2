//! Downloads the pinned revision of the model into a cache.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_core::http::{self, Bytes, Client, Request, Retry, Url};

use super::{LoadError, NAME, blocking, sha256};

const HUB: &str = "https://huggingface.co";
const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_REDIRECTS: usize = 5;

pub(super) struct File {
    pub(super) path: &'static str,
    pub(super) sha256: &'static str,
    size: usize,
}

pub(super) const TOKENIZER: File = File {
    path: "tokenizer.json",
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    size: 711_661,
};
pub(super) const WEIGHTS: File = File {
    path: "onnx/model.onnx",
    sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    size: 90_387_606,
};

/// Where the model comes from and where it is kept. By default that is Hugging Face, or the
/// mirror in `HF_ENDPOINT`, and `agent-models` in the user's cache folder.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Hub {
    endpoint: Option<Url>,
    cache: Option<PathBuf>,
    client: Client,
}

impl Hub {
    /// Downloads from a mirror.
    pub fn endpoint(mut self, endpoint: Url) -> Self {
        self.endpoint = Some(endpoint);
        self
    }

    /// Keeps the model under this folder.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache = Some(folder.into());
        self
    }

    /// Downloads with this client.
    pub fn client(mut self, client: impl Into<Client>) -> Self {
        self.client = client.into();
        self
    }

    /// Downloads what the cache lacks, and returns the folder for
    /// [`LocalEmbedder::from_folder`](super::LocalEmbedder::from_folder).
    ///
    /// # Errors
    ///
    /// Fails if a download fails or has the wrong checksum, or if the cache folder cannot be found or
    /// written.
    pub async fn download(&self) -> Result<PathBuf, LoadError> {
        let users_cache = || Some(dirs::cache_dir()?.join(env!("CARGO_PKG_NAME")));
        let cache = self.cache.clone().or_else(users_cache);
        let folder = cache.ok_or(LoadError::NoCache)?.join(NAME).join(REVISION);
        for file in [TOKENIZER, WEIGHTS] {
            let path = folder.join(file.path);
            if path.metadata().is_ok_and(|m| m.len() == file.size as u64) {
                continue;
            }
            let url = self.url(&file)?;
            tracing::info!(file = file.path, bytes = file.size, "downloading {NAME}");
            let content = Retry::new(2).run(|| self.fetch(&url, file.size)).await?;
            blocking(path, move |path| {
                if sha256(&content) != file.sha256 {
                    return Err(LoadError::Checksum(file.path));
                }
                save(path, &content).map_err(LoadError::file(path))
            })
            .await?;
        }
        Ok(folder)
    }

    fn url(&self, file: &File) -> Result<Url, LoadError> {
        let endpoint = match &self.endpoint {
            Some(endpoint) => endpoint.to_string(),
            None => std::env::var("HF_ENDPOINT").unwrap_or_else(|_| HUB.to_owned()),
        };
        let endpoint = endpoint.trim_end_matches('/');
        let url = format!("{endpoint}/{REPOSITORY}/resolve/{REVISION}/{}", file.path);
        url.parse().map_err(|_| LoadError::Endpoint)
    }

    /// Follows redirects to other origins, where the hub stores its files. That is safe because no credential
    /// is sent, and the checksum is verified.
    async fn fetch(&self, url: &Url, size: usize) -> Result<Bytes, http::Error> {
        let get = |url| Request::get(url).timeout(TIMEOUT);
        let mut response = self.client.send(&get(url.clone())).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(target) = response.location() else {
                break;
            };
            response = self.client.send(&get(target)).await?;
        }
        response.error_for_status().await?.bytes(size).await
    }
}

/// Writes a temporary file and renames it, so that no process ever reads half of the file.
fn save(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
