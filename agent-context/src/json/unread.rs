//! Hands a request's entries to the trimmer, and parses only those that it asks for.

use std::borrow::Cow;
use std::cell::OnceCell;

use agent_core::{Message, Role, error_chain};

use super::outline::{Entry, Form, Format};
use super::{JsonError, read};
use crate::Trimmable;

pub(super) struct Reader {
    pub(super) format: Format,
    pub(super) hides: bool,
    /// The first message that turned out to be malformed.
    pub(super) fault: OnceCell<JsonError>,
}

/// An entry of which only the role has been read. Most of a long chat is never read further.
pub(super) struct Unread<'a> {
    pub(super) entry: &'a Entry<'a>,
    pub(super) reader: &'a Reader,
}

impl Trimmable for Unread<'_> {
    fn role(&self) -> Role {
        self.entry.role
    }

    fn to_message(&self) -> Cow<'_, Message> {
        let Self { entry, reader } = self;
        let read = match entry.form {
            Form::OtherOutput if reader.hides => {
                Err("this output cannot be paired with a call, so neither can be hidden".into())
            }
            _ => read::message(entry, reader.format, reader.hides),
        };
        Cow::Owned(read.unwrap_or_else(|error| {
            reader.fault.get_or_init(|| JsonError::Message {
                index: entry.item,
                reason: error_chain(&*error),
            });
            Message::new(entry.role, "")
        }))
    }

    fn answers_a_call(&self) -> bool {
        !matches!(self.entry.form, Form::Rest | Form::OtherOutput)
    }
}
