//! The remote side's id for a conversation. As a note of the conversation it is stored, and erased, with it.

use agent_core::{Context, Note};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::Connection;
use crate::address;

pub(super) struct RemoteContext<'a> {
    context: &'a Context,
    /// An id is given back only to the agent that issued it, and for the user that it was issued to.
    owner: Value,
}

#[derive(Serialize, Deserialize)]
struct RemoteContextNote {
    owner: Value,
    id: String,
}

impl Note for RemoteContextNote {
    const KEY: &'static str = "a2a.context";
}

impl<'a> RemoteContext<'a> {
    pub(super) fn of(context: &'a Context, connection: &Connection) -> Self {
        let owner = json!([address::shown(&connection.offered.url), context.thread_key()]);
        Self { context, owner }
    }

    pub(super) fn get(&self) -> Option<String> {
        let note = self.context.notes().read::<RemoteContextNote>(self.context.agent())?;
        (note.owner == self.owner).then_some(note.id)
    }

    /// Keeps the id, if the agent gave one.
    pub(super) fn set(&self, id: Option<&str>) {
        if let Some(id) = id {
            let note = RemoteContextNote { owner: self.owner.clone(), id: id.to_owned() };
            self.context.notes().write(self.context.agent(), &note);
        }
    }

    pub(super) fn forget(&self) {
        self.context.notes().clear::<RemoteContextNote>(self.context.agent());
    }
}
