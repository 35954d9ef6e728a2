//! Writes each table as a file of little-endian entries.

mod classes;
#[path = "../../src/encoding/counter/layout.rs"]
mod layout;
mod merges;
mod perfect;
mod vocabulary;

use std::path::PathBuf;
use std::{env, fs, thread};

use crate::Result;

pub(crate) fn write() -> Result<()> {
    thread::scope(|scope| {
        let jobs = [
            #[cfg(feature = "o200k_base")]
            scope.spawn(|| vocabulary::write("o200k_base", &tiktoken_rs::o200k_base()?)),
            #[cfg(feature = "cl100k_base")]
            scope.spawn(|| vocabulary::write("cl100k_base", &tiktoken_rs::cl100k_base()?)),
            scope.spawn(classes::write),
        ];
        jobs.into_iter().try_for_each(|job| job.join().map_err(|_| "a table was not written")?)
    })
}

fn write_table(name: &str, bytes: &[u8]) -> Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    Ok(fs::write(folder.join(name), bytes)?)
}
