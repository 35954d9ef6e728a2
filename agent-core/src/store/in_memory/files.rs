//! The attachments that rows refer to.

use std::collections::HashMap;

use crate::Identity;
use crate::store::{Attachment, Row, ThreadError};

/// Each user's attachments by id, with the number of rows that refer to each.
#[derive(Default)]
pub(super) struct Files(HashMap<(Identity, String), (String, usize)>);

impl Files {
    pub(super) fn get(&self, identity: &Identity, id: &str) -> Option<&String> {
        self.0.get(&(identity.clone(), id.to_owned())).map(|(data, _)| data)
    }

    /// Counts the references of these rows, or fails and changes nothing.
    pub(super) fn retain(
        &mut self,
        identity: &Identity,
        rows: &[Row],
        brought: &[Attachment],
    ) -> Result<(), ThreadError> {
        let ids = rows.iter().flat_map(|row| &row.attachments);
        let data = |id: &str| brought.iter().find(|file| file.id == id).map(|file| &file.data);
        if ids.clone().any(|id| data(id).or(self.get(identity, id)).is_none()) {
            return Err(ThreadError::NotFound);
        }
        for id in ids {
            let file = self.0.entry((identity.clone(), id.clone()));
            file.or_insert_with(|| (data(id).cloned().unwrap_or_default(), 0)).1 += 1;
        }
        Ok(())
    }

    /// Takes one reference off each of these.
    pub(super) fn release(&mut self, identity: &Identity, ids: impl IntoIterator<Item = String>) {
        for id in ids {
            let key = (identity.clone(), id);
            match self.0.get_mut(&key) {
                Some((_, references @ 2..)) => *references -= 1,
                _ => drop(self.0.remove(&key)),
            }
        }
    }
}
