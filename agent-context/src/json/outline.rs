//! Finds a request's messages and its format, in one pass over the text.
//!
//! The trimmer expects rounds in the shape of OpenAI's chat format: a reply with its calls, and then one
//! message for each result. This module divides the other formats into such entries, so that the trimming
//! rules need not know them.

use std::collections::VecDeque;

use agent_core::Role;

use super::cursor::{Cursor, Fields, Invalid};
use super::head::{Head, ItemKind, Marks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Format {
    /// OpenAI's chat completions, or a chat with nothing that sets the others apart from it.
    #[default]
    Chat,
    Anthropic,
    Responses,
}

/// What the trimmer treats as one message. It may be a part of an item of the request's list, or several
/// items.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) json: &'a str,
    pub(super) role: Role,
    pub(super) form: Form,
    /// The position of its first item in the request's list.
    pub(super) item: usize,
    /// Whether the window may not begin here, since a call is open.
    pub(super) is_tied: bool,
}

/// The positions of the items that have rules of their own. Only they are read again to apply those.
#[derive(Default)]
pub(super) struct Marked {
    /// Items that may make or answer a call which is not a function's.
    pub(super) linked: Vec<usize>,
    pub(super) late_results: Vec<usize>,
    pub(super) thinking: Vec<usize>,
    pub(super) compactions: Vec<usize>,
}

impl Marked {
    #[cold]
    fn add(&mut self, item: usize, marks: Marks) {
        self.linked.extend(marks.has(Marks::SERVER_TOOL).then_some(item));
        self.late_results.extend(marks.has(Marks::LATE_RESULT).then_some(item));
        self.thinking.extend(marks.has(Marks::THINKING).then_some(item));
        self.compactions.extend(marks.has(Marks::COMPACTION).then_some(item));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// One item with a role and content.
    Message,
    /// An item that is not a message. Reading it is an error.
    Unknown,
    /// Anthropic: a message with `tool_use` blocks.
    Calls,
    /// Anthropic: one `tool_result` block.
    ResultBlock,
    /// Anthropic: the other blocks of a message that has `tool_result` blocks. Its JSON is the whole message.
    Rest,
    /// Responses: the items of one reply, with the commas between them.
    Reply,
    /// Responses: the output of a function or a custom tool.
    Output,
    /// Responses: an output whose call we cannot see or do not know. It stays with the reply before it.
    OtherOutput,
}

/// A request or a bare list, of which the messages have been found but not read.
pub(super) struct Outline<'a> {
    pub(super) format: Format,
    /// The request's other fields.
    pub(super) fields: Fields<'a>,
    pub(super) has_list: bool,
    /// Whether the list came without a request around it.
    pub(super) is_bare: bool,
    pub(super) items: Vec<&'a str>,
    pub(super) entries: Vec<Entry<'a>>,
    pub(super) marked: Marked,
    /// The `tool_result` blocks that are yet to become entries.
    results: VecDeque<&'a str>,
    reply: OpenReply,
    /// Whether the latest item that is not a result has `tool_use` blocks.
    follows_calls: bool,
}

/// What the latest reply in the Responses format holds so far.
#[derive(Clone, Copy, Default)]
struct OpenReply {
    has_reasoning: bool,
    has_calls: bool,
    has_reference: bool,
    ends_in_message: bool,
}

impl<'a> Outline<'a> {
    pub(super) fn new(document: &'a str) -> Result<Self, Invalid> {
        let mut outline = Self {
            format: Format::Chat,
            fields: Fields(Vec::new()),
            has_list: false,
            is_bare: false,
            items: Vec::new(),
            entries: Vec::new(),
            marked: Marked::default(),
            results: VecDeque::new(),
            reply: OpenReply::default(),
            follows_calls: false,
        };
        // Room for messages of a usual length, since growing a list touches all its pages again.
        let mut heads = Vec::with_capacity(document.len() / 256);
        outline.items.reserve(heads.capacity());
        let mut cursor = Cursor::new(document);
        if cursor.peek() == Some(b'[') {
            outline.is_bare = true;
            outline.list(&mut cursor, &mut heads)?;
        } else {
            cursor.object(|key, cursor| match &*key {
                "messages" | "input" if cursor.peek() == Some(b'[') && !outline.has_list => {
                    outline.format = if key == "input" { Format::Responses } else { Format::Chat };
                    outline.list(cursor, &mut heads)
                }
                _ => cursor.skip().map(|value| outline.fields.0.push((key, value))),
            })?;
        }
        cursor.end()?;

        outline.entries.reserve(heads.len());
        for (item, head) in heads.into_iter().enumerate() {
            outline.add(document, item, head);
        }
        outline.keep_opening_outputs();
        Ok(outline)
    }

    fn list(&mut self, cursor: &mut Cursor<'a>, heads: &mut Vec<ItemKind>) -> Result<(), Invalid> {
        self.has_list = true;
        cursor.array(|cursor| {
            let mut head = Head::default();
            self.items.push(cursor.spanning(|cursor| head.read(cursor, &mut self.results))?);
            if head.marks != Marks::default() && head.has_role() {
                self.marked.add(heads.len(), head.marks);
            }
            let (results, has_calls, item) =
                (head.results as usize, head.has_calls, head.into_kind());
            if matches!(item, ItemKind::Unknown) {
                self.results.truncate(self.results.len() - results);
                if self.format == Format::Chat && (has_calls || results > 0) {
                    self.format = Format::Anthropic;
                }
            }
            match item {
                ItemKind::Message(_) | ItemKind::Unknown => {}
                ItemKind::Calls | ItemKind::Results(..) => self.format = Format::Anthropic,
                ItemKind::Other | ItemKind::OtherOutput => {
                    self.format = Format::Responses;
                    self.marked.linked.push(heads.len());
                }
                _ => self.format = Format::Responses,
            }
            heads.push(item);
            Ok(())
        })
    }

    fn add(&mut self, document: &'a str, item: usize, kind: ItemKind) {
        if !matches!(kind, ItemKind::Results(..)) {
            self.follows_calls = matches!(kind, ItemKind::Calls);
        }
        let entry = |role, form| Entry { json: self.items[item], role, form, item, is_tied: false };
        let entry = match kind {
            ItemKind::Message(Role::Assistant) if self.format == Format::Responses => {
                return self.add_to_reply(document, item, &kind);
            }
            ItemKind::Reasoning | ItemKind::Call | ItemKind::Reference | ItemKind::Other => {
                return self.add_to_reply(document, item, &kind);
            }
            ItemKind::Message(role) => entry(role, Form::Message),
            ItemKind::Unknown => entry(Role::User, Form::Unknown),
            ItemKind::Calls => entry(Role::Assistant, Form::Calls),
            ItemKind::Compaction => entry(Role::System, Form::Reply),
            ItemKind::Output if !self.reply.has_reference => entry(Role::Tool, Form::Output),
            ItemKind::Output | ItemKind::OtherOutput => entry(Role::Tool, Form::OtherOutput),
            ItemKind::Results(count, has_rest) => {
                let blocks = self.results.drain(..count as usize);
                let rest =
                    entry(if self.follows_calls { Role::Tool } else { Role::User }, Form::Rest);
                let block =
                    |json| Entry { json, role: Role::Tool, form: Form::ResultBlock, ..rest };
                self.entries.extend(blocks.map(block).chain(has_rest.then_some(rest)));
                return;
            }
        };
        self.entries.push(entry);
    }

    /// Adds an item to the latest reply, or starts a new reply. A reply is all that the model gave at once.
    /// Reasoning and the items that it led to must stay or go together.
    fn add_to_reply(&mut self, document: &'a str, item: usize, kind: &ItemKind) {
        let (json, reply) = (self.items[item], &mut self.reply);
        let is_message = matches!(kind, ItemKind::Message(_));
        let begins = matches!(kind, ItemKind::Reasoning) || is_message && !reply.has_reasoning;
        let is_over = begins && reply.ends_in_message && !reply.has_calls;
        match self.entries.last_mut().filter(|last| last.role == Role::Assistant && !is_over) {
            Some(last) => {
                last.json =
                    &document[offset(document, last.json)..offset(document, json) + json.len()]
            }
            None => {
                *reply = OpenReply::default();
                self.entries.push(Entry {
                    json,
                    role: Role::Assistant,
                    form: Form::Reply,
                    item,
                    is_tied: false,
                });
            }
        }
        reply.has_reasoning |= matches!(kind, ItemKind::Reasoning);
        reply.has_calls |= matches!(kind, ItemKind::Call);
        reply.has_reference |= matches!(kind, ItemKind::Reference);
        reply.ends_in_message = is_message;
    }

    /// The position of the last entry that holds a part of this item.
    pub(super) fn entry_at(&self, item: usize) -> usize {
        self.entries.partition_point(|entry| entry.item <= item).saturating_sub(1)
    }

    /// Whether a chat that suits both formats is meant for Anthropic. It is a guess, so it only words errors.
    pub(super) fn seems_anthropic(&self) -> bool {
        let is_claude = self.fields.text("model").is_some_and(|model| model.starts_with("claude"));
        let is_openai = |entry: &Entry<'_>| matches!(entry.role, Role::Tool | Role::Developer);
        (is_claude || self.fields.get("system").is_some()) && !self.entries.iter().any(is_openai)
    }

    /// Gives the system role, which is never cut, to the outputs that answer calls which the server holds.
    fn keep_opening_outputs(&mut self) {
        if self.fields.get("previous_response_id").or(self.fields.get("conversation")).is_some() {
            let opening = self.entries.iter_mut().take_while(|entry| entry.role != Role::Assistant);
            for output in opening.filter(|entry| entry.role == Role::Tool) {
                output.role = Role::System;
            }
        }
    }
}

/// Where in `document` a slice of it begins.
pub(super) fn offset(document: &str, slice: &str) -> usize {
    slice.as_ptr().addr() - document.as_ptr().addr()
}
