//! Hands a request's entries to the trimmer, and parses only those that it asks for.

use std::borrow::Cow;
use std::cell::OnceCell;

use agent_core::{Message, Role, error_chain};

use super::malformed::Malformed;
use super::outline::{Entry, Form, Outline};
use super::{JsonError, read};
use crate::{Repair, Trimmable};

pub(super) struct Reader<'a> {
    outline: &'a Outline<'a>,
    hides: bool,
    /// The first message that turned out to be malformed.
    fault: OnceCell<(usize, Malformed)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(outline: &'a Outline<'a>, hides: bool) -> Self {
        let reader = Self { outline, hides, fault: OnceCell::new() };
        // An item that is no message is an error even outside the window. Reading it records why.
        if let Some(unknown) = outline.entries.iter().find(|entry| entry.form == Form::Unknown) {
            reader.read(unknown);
        }
        reader
    }

    /// Parses an entry. One that is malformed is recorded, and reads as empty.
    fn read(&self, entry: &Entry<'_>) -> Message {
        let read = match entry.form {
            Form::OtherOutput if self.hides => Err(Malformed::Unpaired),
            _ => read::message(entry, self.outline, self.hides),
        };
        read.unwrap_or_else(|fault| {
            self.fault.get_or_init(|| (entry.item, fault));
            Message::new(entry.role, "")
        })
    }

    /// Records a chat's result that was left out after calls only because it has no id. Reading it cannot
    /// tell, since some servers give neither a call nor its result an id.
    pub(super) fn check_orphans(&self, repairs: &[Repair]) {
        let (mut searched, mut follows_calls) = (0, false);
        for repair in repairs {
            let Repair::OrphanResult { index } = *repair else { continue };
            let at = self.outline.entry_at(index);
            let Some([before @ .., orphan]) = self.outline.entries.get(searched..=at) else {
                continue;
            };
            if orphan.form != Form::Message || self.read(orphan).tool_call_id.is_some() {
                continue;
            }
            if let Some(head) = before.iter().rfind(|entry| entry.role != Role::Tool) {
                follows_calls = !self.read(head).tool_calls.is_empty();
            }
            searched = at;
            if follows_calls {
                let fault = Malformed::Missing { what: "a result", key: "tool_call_id" };
                self.fault.get_or_init(|| (index, fault));
            }
        }
    }

    /// Fails if a message that was read is malformed.
    pub(super) fn check(&self) -> Result<(), JsonError> {
        match self.fault.get() {
            Some((index, fault)) => {
                Err(JsonError::Message { index: *index, reason: error_chain(fault) })
            }
            None => Ok(()),
        }
    }
}

/// An entry of which only the role has been read. Most of a long chat is never read further.
pub(super) struct Unread<'a> {
    pub(super) entry: &'a Entry<'a>,
    pub(super) source: &'a Source<'a>,
}

/// Where an entry's message comes from. Only a pinned round has messages that were made beforehand.
pub(super) enum Source<'a> {
    Request(&'a Reader<'a>),
    Edited(Message),
    Added(Message),
}

impl Unread<'_> {
    /// Whether it is a reply, which answered an earlier request.
    pub(super) fn is_reply(&self) -> bool {
        let is_pinned_reply =
            self.entry.form == Form::Calls && !matches!(self.source, Source::Added(_));
        self.entry.role == Role::Assistant || is_pinned_reply
    }
}

impl Trimmable for Unread<'_> {
    fn role(&self) -> Role {
        self.entry.role
    }

    fn to_message(&self) -> Cow<'_, Message> {
        match self.source {
            Source::Request(reader) => Cow::Owned(reader.read(self.entry)),
            Source::Edited(message) | Source::Added(message) => Cow::Borrowed(message),
        }
    }

    fn answers_a_call(&self) -> bool {
        !matches!(self.entry.form, Form::Rest | Form::OtherOutput)
    }

    fn continues_a_round(&self) -> bool {
        self.entry.is_tied
    }
}
