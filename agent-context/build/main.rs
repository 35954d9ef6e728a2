//! Turns tiktoken-rs's vocabularies into tables that the counter can use without loading them.

#[cfg(any(feature = "o200k_base", feature = "cl100k_base"))]
mod tables;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[expect(clippy::print_stdout, reason = "Cargo reads what a build script prints")]
fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build");
    #[cfg(any(feature = "o200k_base", feature = "cl100k_base"))]
    tables::write()?;
    Ok(())
}
