//! Reading files within a limit, and keeping them private.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// Creates a folder and its parents, if they are missing. On Unix only their owner can open them.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Reads a regular file of at most this many mebibytes. A larger one is
/// [`ErrorKind::FileTooLarge`].
pub fn read_bounded(path: &Path, max_mib: u32) -> io::Result<Vec<u8>> {
    // Opening a named pipe would wait for ever.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let limit = u64::from(max_mib) << 20;
    let too_large =
        || io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {max_mib} MiB"));
    if metadata.len() > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    // It may have grown since.
    let length = File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if length as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}
