//! Moving what a folder holds into a database.

use std::path::PathBuf;

use super::folder::{self, Folder};
use super::{Database, Store, database};
use crate::Error;
use crate::trust::Record;

impl Store {
    /// Moves every exchange in a [folder](Self::folder) into a database, with the cards and approvals of these agents.
    ///
    /// Each replica may move a folder of its own, at any time. The database takes an approval only if
    /// it has none for that agent, and has never seen one revoked.
    ///
    /// # Errors
    ///
    /// Fails if the folder or the database does. Nothing is lost, and calling it again finishes the move.
    pub async fn move_folder(
        path: impl Into<PathBuf>,
        database: &dyn Database,
        agents: &[&str],
    ) -> Result<(), Error> {
        let folder = Folder(path.into());
        for agent in agents {
            move_record(&folder, database, agent).await?;
        }
        for user in folder.blocking(Folder::user_folders).await? {
            // The lock keeps another process from saving them again after they were erased.
            let (locked, exchanges) = folder.blocking(|_| folder::lock_and_read(user)).await?;
            for exchange in exchanges.iter().rev() {
                database.save_exchange(exchange).await.map_err(Error::Database)?;
            }
            folder.blocking(|_| locked.erase()).await?;
        }
        folder.blocking(Folder::remove_exchanges).await
    }
}

async fn move_record(folder: &Folder, database: &dyn Database, agent: &str) -> Result<(), Error> {
    let path = folder.record_path(agent);
    let read = {
        let path = path.clone();
        folder.blocking(move |_| folder::read::<Record>(&path))
    };
    let Some(local) = read.await? else { return Ok(()) };
    let adopt = |shared: &mut Record| {
        shared.adopt(&local);
        Ok(())
    };
    database::update(database, agent, adopt).await?;
    folder.blocking(move |_| folder::remove(&path)).await
}
