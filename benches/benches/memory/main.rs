//! Memory search beside SQLite FTS5: what it finds, and how fast.

#![expect(clippy::print_stdout, reason = "a benchmark's result is what it prints")]

mod command;
mod data;
mod erasure;
mod fts5;
mod recall;
mod speed;

use std::path::{Path, PathBuf};

use agent_core::BoxError;
use clap::{Parser, ValueEnum};

use crate::data::Conversation;

#[derive(Parser)]
struct Arguments {
    /// The folder with `beam/beam.json`, `locomo/locomo.json` and `xquad/xquad.json`, each
    /// `[{"turns": [..], "questions": [..]}]`. Without it, text is generated and recall is not measured.
    data: Option<PathBuf>,
    /// A JSON array of passages, for recall on documents. Without it, they are generated.
    #[arg(long)]
    documents: Option<PathBuf>,
    /// Runs only these parts.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Memories in one scope, for each run of that part.
    #[arg(long, value_delimiter = ',', default_values_t = [3_000, 100_000, 300_000])]
    memories: Vec<usize>,
    /// Tenants of 1,000 memories each.
    #[arg(long, default_value_t = 1_000)]
    tenants: usize,
    /// The `agents` executable, to time imports and first searches through the command.
    #[arg(long)]
    agents: Option<PathBuf>,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Recall,
    /// Recall with an embedder, if built with `local-embedder`.
    Meaning,
    Documents,
    Scope,
    Tenants,
    Erasure,
    /// It needs `--agents`.
    Command,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments = Arguments::parse();
    let wanted = |part| arguments.only.is_empty() || arguments.only.contains(&part);
    let set = |data: &Path, name: &str| read(&data.join(name).join(name).with_extension("json"));
    let conversations: Vec<Conversation> = arguments
        .data
        .as_deref()
        .map_or_else(|| Ok(data::generate()), |data| set(data, "locomo"))?;
    if wanted(Part::Recall) || wanted(Part::Meaning) {
        match &arguments.data {
            Some(data) => {
                let (beam, xquad) = (set(data, "beam")?, set(data, "xquad")?);
                let sets = recall::Sets { beam: &beam, locomo: &conversations, xquad: &xquad };
                if wanted(Part::Recall) {
                    sets.by_keywords().await?;
                }
                #[cfg(feature = "local-embedder")]
                if wanted(Part::Meaning) {
                    sets.by_meaning().await?;
                }
            }
            None => println!("Recall needs labelled data: pass the path of its folder.\n"),
        }
    }
    if wanted(Part::Documents) {
        let passages =
            arguments.documents.as_deref().map_or_else(|| Ok(data::generate_passages()), read)?;
        recall::documents(&passages).await?;
    }
    if wanted(Part::Scope) {
        for size in &arguments.memories {
            speed::one_scope(&conversations, *size).await?;
        }
    }
    if wanted(Part::Tenants) {
        speed::many_tenants(&conversations, arguments.tenants).await?;
    }
    if wanted(Part::Erasure) {
        erasure::by_size(&conversations).await?;
    }
    if wanted(Part::Command) {
        match &arguments.agents {
            Some(agents) => {
                command::by_size(&from_root(agents), &conversations, &arguments.memories)?
            }
            None => println!("To time the command, pass its path with --agents."),
        }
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
