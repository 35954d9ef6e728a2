//! A project's `.agents/data/`, and the id in it that tells the project from its copies.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use uuid::Uuid;

use super::{DATA_FOLDER, temp_file};
use crate::Error;

pub(super) const ID: &str = "id";
const MAX_ID_BYTES: u64 = 64;

/// Gives a new project its id, so that it takes over nothing from an earlier one at the same path.
pub(crate) fn mark_as_new(project: &Path) -> Result<(), Error> {
    let folder = project.join(DATA_FOLDER);
    create(&folder, None).map_err(Error::file(&folder))
}

/// Makes whatever is missing of the folder, its `.gitignore` and its id, which is random unless given.
pub(super) fn create(folder: &Path, id: Option<Uuid>) -> io::Result<()> {
    let is_there = |name| folder.join(name).symlink_metadata().is_ok();
    if !is_there(ID) {
        // Only the data is private, and not the agents beside it.
        folder.parent().map_or(Ok(()), fs::create_dir_all)?;
        agent_core::files::create_private_dir(folder)?;
    }
    let id = format!("{}\n", id.unwrap_or_else(Uuid::new_v4).simple());
    for (name, content) in [(".gitignore", "*\n"), (ID, &id)] {
        if !is_there(name) {
            let placed =
                temp_file(folder, content.as_bytes())?.persist_noclobber(folder.join(name));
            // Another process may have been quicker.
            placed.map(drop).or_else(|e| if is_there(name) { Ok(()) } else { Err(e.error) })?;
        }
    }
    Ok(())
}

pub(super) fn read_id(folder: &Path) -> Option<(Uuid, Metadata)> {
    let file = folder.join(ID);
    let metadata =
        file.symlink_metadata().ok().filter(|m| m.is_file() && m.len() <= MAX_ID_BYTES)?;
    Some((fs::read_to_string(file).ok()?.trim().parse().ok()?, metadata))
}

/// A name that stays when the folder is renamed, and that no copy has: the id, and when its file was made.
pub(super) fn fingerprint(folder: &Path) -> Option<String> {
    let (id, metadata) = read_id(folder)?;
    Some(Uuid::new_v5(&id, created_at(&metadata).as_bytes()).simple().to_string())
}

/// The same for a project that cannot hold an id: its path, and when its agents' folder was made.
pub(super) fn folder_fingerprint(project: &Path) -> String {
    let metadata = project.join(".agents").symlink_metadata().or_else(|_| project.metadata());
    let made = metadata.map(|metadata| created_at(&metadata)).unwrap_or_default();
    Uuid::new_v5(&path_id(project), made.as_bytes()).simple().to_string()
}

pub(super) fn path_id(project: &Path) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, project.as_os_str().as_encoded_bytes())
}

/// A time that copying does not carry over.
fn created_at(metadata: &Metadata) -> String {
    let created =
        metadata.created().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
    #[cfg(unix)]
    if created.is_none() {
        use std::os::unix::fs::MetadataExt;
        return format!("{}.{}", metadata.ctime(), metadata.ctime_nsec());
    }
    created.unwrap_or_default().as_nanos().to_string()
}
