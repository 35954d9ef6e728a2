//! Tells what an item of a request's list is, while the text is scanned.

use std::borrow::Cow;
use std::collections::VecDeque;

use agent_core::Role;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::{Error, StrDeserializer};

use super::cursor::{Cursor, Invalid};
use crate::filter::is_server_block;

/// The fields of an item that decide its kind.
#[derive(Default)]
pub(super) struct Head<'a> {
    role: Option<Role>,
    kind: Option<Cow<'a, str>>,
    pub(super) has_calls: bool,
    pub(super) results: u32,
    has_rest: bool,
    pub(super) marks: Marks,
}

/// The blocks of an Anthropic message that have rules of their own.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Marks(u8);

impl Marks {
    /// The call or result of a tool that the server runs.
    pub(super) const SERVER_TOOL: Self = Self(1);
    /// A result after a block of another kind.
    pub(super) const LATE_RESULT: Self = Self(2);
    pub(super) const THINKING: Self = Self(4);
    pub(super) const COMPACTION: Self = Self(8);

    pub(super) fn has(self, mark: Self) -> bool {
        self.0 & mark.0 != 0
    }

    /// Marks a block that is not text, a function's call or its result.
    #[cold]
    fn of(kind: &str) -> Self {
        match kind {
            "thinking" | "redacted_thinking" => Self::THINKING,
            "compaction" => Self::COMPACTION,
            _ if is_server_block(kind) => Self::SERVER_TOOL,
            _ => Self::default(),
        }
    }
}

/// What an item of the list is.
pub(super) enum ItemKind {
    Message(Role),
    Unknown,
    Calls,
    /// How many `tool_result` blocks it has, and whether there are others.
    Results(u32, bool),
    Reasoning,
    Call,
    Output,
    OtherOutput,
    Reference,
    /// The server's own summary of an earlier part of the conversation.
    Compaction,
    Other,
}

impl<'a> Head<'a> {
    #[inline]
    pub(super) fn read(
        &mut self,
        cursor: &mut Cursor<'a>,
        results: &mut VecDeque<&'a str>,
    ) -> Result<(), Invalid> {
        if cursor.peek() != Some(b'{') {
            return cursor.pass();
        }
        cursor.object(|key, cursor| {
            match (&*key, cursor.peek()) {
                ("role", Some(b'"')) => self.role = role(&cursor.string()?),
                ("type", Some(b'"')) => self.kind = Some(cursor.string()?),
                ("content", Some(b'[')) => cursor.array(|cursor| self.block(cursor, results))?,
                _ => cursor.pass()?,
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn block(
        &mut self,
        cursor: &mut Cursor<'a>,
        results: &mut VecDeque<&'a str>,
    ) -> Result<(), Invalid> {
        let mut kind = Cow::Borrowed("");
        let json = cursor.spanning(|cursor| match cursor.peek() {
            Some(b'{') => cursor.object(|key, cursor| match cursor.peek() {
                Some(b'"') if key == "type" => cursor.string().map(|name| kind = name),
                _ => cursor.pass(),
            }),
            _ => cursor.pass(),
        })?;
        match &*kind {
            "tool_result" => {
                results.push_back(json);
                if self.has_rest {
                    self.marks.0 |= Marks::LATE_RESULT.0;
                }
                self.results = self.results.checked_add(1).ok_or(Invalid)?;
            }
            "tool_use" => self.has_calls = true,
            "text" => self.has_rest = true,
            other => {
                self.has_rest = true;
                self.marks.0 |= Marks::of(other).0;
            }
        }
        Ok(())
    }

    pub(super) fn has_role(&self) -> bool {
        self.role.is_some()
    }

    #[inline]
    pub(super) fn into_kind(self) -> ItemKind {
        match (self.role, self.kind.as_deref(), self.has_calls, self.results == 0) {
            (Some(role), _, false, true) => ItemKind::Message(role),
            (Some(Role::Assistant), _, true, true) => ItemKind::Calls,
            (Some(Role::User), _, false, false) => ItemKind::Results(self.results, self.has_rest),
            (Some(_), ..) | (None, None | Some("message"), ..) => ItemKind::Unknown,
            (None, Some(kind), ..) => match kind {
                "reasoning" => ItemKind::Reasoning,
                "function_call" | "custom_tool_call" => ItemKind::Call,
                "function_call_output" | "custom_tool_call_output" => ItemKind::Output,
                "item_reference" => ItemKind::Reference,
                "compaction" => ItemKind::Compaction,
                _ if kind.ends_with("_output") || kind.ends_with("_response") => {
                    ItemKind::OtherOutput
                }
                _ => ItemKind::Other,
            },
        }
    }
}

#[inline]
pub(super) fn role(name: &str) -> Option<Role> {
    let name: StrDeserializer<'_, Error> = name.into_deserializer();
    Role::deserialize(name).ok()
}
