//! Memory search beside SQLite FTS5: what it finds, and how fast.

#![expect(clippy::print_stdout, reason = "a benchmark's result is what it prints")]

mod data;
mod fts5;
mod recall;
mod speed;

use std::path::{Path, PathBuf};

use agent_core::BoxError;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Arguments {
    /// LoCoMo as `[{"turns": [..], "questions": [..]}]`. Without it, text is generated and recall is not measured.
    data: Option<PathBuf>,
    /// A JSON array of passages, for recall on documents. Without it, they are generated.
    #[arg(long)]
    documents: Option<PathBuf>,
    /// Runs only these parts.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Memories in the one large scope.
    #[arg(long, default_value_t = 100_000)]
    memories: usize,
    /// Tenants of 1,000 memories each.
    #[arg(long, default_value_t = 1_000)]
    tenants: usize,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Recall,
    Documents,
    Scope,
    Tenants,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments = Arguments::parse();
    let wanted = |part| arguments.only.is_empty() || arguments.only.contains(&part);
    let conversations = match &arguments.data {
        Some(path) if from_root(path).is_dir() => read(&path.join("locomo.json"))?,
        Some(path) => read(path)?,
        None => data::generate(),
    };
    if wanted(Part::Recall) {
        match arguments.data {
            Some(_) => recall::conversations(&conversations).await?,
            None => println!(
                "Recall on conversations needs labelled data: pass the path of locomo.json.\n"
            ),
        }
    }
    if wanted(Part::Documents) {
        let passages =
            arguments.documents.as_deref().map_or_else(|| Ok(data::generate_passages()), read)?;
        recall::documents(&passages).await?;
    }
    if wanted(Part::Scope) {
        speed::one_scope(&conversations, arguments.memories).await?;
    }
    if wanted(Part::Tenants) {
        speed::many_tenants(&conversations, arguments.tenants).await?;
    }
    Ok(())
}

fn from_root(path: &Path) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, BoxError> {
    let bytes =
        std::fs::read(from_root(path)).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(serde_json::from_slice(&bytes)?)
}
