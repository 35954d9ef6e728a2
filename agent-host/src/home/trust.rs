//! The record of what the user has allowed a project.

use std::fs;
use std::io;

use serde::{Deserialize, Serialize};

use super::{Home, temp_file};
use crate::{Access, Error};

const FILE: &str = "trust.json";
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    /// Trust does not follow a move, after which the same files may reach other things.
    #[serde(default)]
    folder: String,
    /// Format 1 had none, and allowed everything.
    #[serde(default)]
    access: Access,
}

impl Home {
    /// What the project has been allowed.
    pub(crate) fn granted(&self) -> Result<Access, Error> {
        Ok(self.record()?.map(|record| record.access).unwrap_or_default())
    }

    /// Whether it was trusted before trust named what it covers.
    pub(crate) fn has_blanket_trust(&self) -> Result<bool, Error> {
        Ok(self.record()?.is_some_and(|record| record.format == 1))
    }

    /// Allows exactly this.
    pub(crate) fn grant(&self, access: Access) -> Result<(), Error> {
        let state = self.create_state()?;
        let record = Record { format: FORMAT, folder: self.project.display().to_string(), access };
        let file = state.join(FILE);
        let write = || -> io::Result<()> {
            temp_file(&state, &serde_json::to_vec_pretty(&record)?)?.persist(&file)?;
            Ok(())
        };
        write().map_err(Error::file(&file))
    }

    pub(crate) fn revoke(&self) -> Result<(), Error> {
        let file = self.state(false).join(FILE);
        match fs::remove_file(&file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(&file)(error)),
            _ => Ok(()),
        }
    }

    fn record(&self) -> Result<Option<Record>, Error> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let file = self.state(false).join(FILE);
        let bytes = fs::read(&file).unwrap_or_default();
        if let Ok(Header { format }) = serde_json::from_slice(&bytes)
            && format > FORMAT
        {
            let newer =
                format!("it has format {format}, and this release reads up to {FORMAT}: upgrade");
            return Err(Error::file(&file)(io::Error::other(newer)));
        }
        let record = serde_json::from_slice::<Record>(&bytes).ok();
        Ok(record.filter(|record| {
            record.format == 1 || record.folder == self.project.display().to_string()
        }))
    }
}
