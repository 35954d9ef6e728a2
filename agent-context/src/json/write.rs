//! Puts a window back into its request. What is kept is copied, and what was made is written in the request's format.

use std::borrow::Cow;
use std::collections::HashSet;

use agent_core::{Message, Role};
use serde_json::{Value, json};

use super::citations;
use super::cursor::Fields;
use super::outline::{Entry, Form, Format, Outline, offset};
use super::read::items;
use super::unread::{Source, Unread};
use crate::{Item, Repair, Window};

/// Writes the request with only the window's messages in its list, and adds any repair that this takes.
pub(super) fn write(
    document: &str,
    outline: &Outline<'_>,
    messages: &[Unread<'_>],
    window: &Window<'_, Unread<'_>>,
    repairs: &mut Vec<Repair>,
) -> String {
    let (Some(first), Some(last)) = (outline.items.first(), outline.items.last()) else {
        return document.to_owned();
    };
    let mut writer = Writer {
        document,
        outline,
        list: Vec::with_capacity(window.len()),
        results: Results::default(),
        repairs,
        reply: "",
        custom: None,
    };
    let mut items = window.items().peekable();
    // A user's message may open with a `compaction` block, before which nothing may come.
    let note = items.next_if(|item| matches!(item, Item::Added(_)));
    let has_summary = outline.marked.compactions.first() == Some(&0);
    let summary = items.next_if(|item| has_summary && matches!(item, Item::Kept(0, _)));
    for item in summary.into_iter().chain(note).chain(items) {
        match item {
            Item::Kept(_, Unread { entry, source }) => match source {
                Source::Request(_) => writer.kept(entry),
                Source::Edited(message) => writer.made(Some(entry), message),
                Source::Added(message) => writer.made(None, message),
            },
            Item::Edited(index, message) => writer.made(Some(messages[index].entry), message),
            Item::Added(message) => writer.made(None, message),
        }
    }
    writer.end_results();
    writer.drop_lost_citations();

    let list = writer.list.iter().flat_map(|(separator, json)| [*separator, json]).skip(1);
    let (before, after) =
        (&document[..offset(document, first)], &document[offset(document, last) + last.len()..]);
    std::iter::once(before).chain(list).chain([after]).collect::<Vec<_>>().concat()
}

struct Writer<'a> {
    document: &'a str,
    outline: &'a Outline<'a>,
    /// Each item, after the comma and white space that go before it.
    list: Vec<(&'a str, Cow<'a, str>)>,
    results: Results<'a>,
    repairs: &'a mut Vec<Repair>,
    /// The latest reply's items, and once they are needed, the ids of its calls to custom tools.
    reply: &'a str,
    custom: Option<HashSet<Cow<'a, str>>>,
}

/// The Anthropic message that is being filled with one round's results.
#[derive(Default)]
struct Results<'a> {
    /// The first item that adds to it, and the latest.
    items: Option<(usize, usize)>,
    blocks: Vec<Cow<'a, str>>,
    /// The messages whose other blocks follow the results.
    rests: Vec<&'a str>,
    is_changed: bool,
}

impl<'a> Writer<'a> {
    fn push(&mut self, item: Option<usize>, json: impl Into<Cow<'a, str>>) {
        let items = &self.outline.items;
        let separator = match items.get(item.unwrap_or(0).max(1) - 1..) {
            Some([before, after, ..]) => {
                &self.document
                    [offset(self.document, before) + before.len()..offset(self.document, after)]
            }
            _ => ",",
        };
        self.list.push((separator, json.into()));
    }

    fn kept(&mut self, entry: &Entry<'a>) {
        match entry.form {
            Form::ResultBlock => self.add_result(entry.item, entry.json.into()),
            Form::Rest => self.add_rest(entry),
            form => {
                self.end_results();
                if form == Form::Reply {
                    (self.reply, self.custom) = (entry.json, None);
                }
                self.push(Some(entry.item), entry.json);
            }
        }
    }

    fn made(&mut self, entry: Option<&Entry<'a>>, message: &Message) {
        let (id, text) = (message.tool_call_id.as_deref().unwrap_or_default(), message.text());
        let json = match (self.outline.format, message.role) {
            (Format::Anthropic, Role::Tool) => {
                let block = json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": message.is_error});
                match entry {
                    Some(entry) => self.add_result(entry.item, block.to_string().into()),
                    None => self.results.blocks.push(block.to_string().into()),
                }
                self.results.is_changed = true;
                return;
            }
            (Format::Responses, Role::Tool) => {
                let kind = if self.is_custom(id) {
                    "custom_tool_call_output"
                } else {
                    "function_call_output"
                };
                json!({"type": kind, "call_id": id, "output": text})
            }
            (Format::Responses, role) => {
                let mut json = message.to_openai();
                let parts = json["content"].as_array_mut().into_iter().flatten();
                for part in parts.filter(|part| part["type"] == "text") {
                    part["type"] = Value::from(if role == Role::Assistant {
                        "output_text"
                    } else {
                        "input_text"
                    });
                }
                json
            }
            _ => message.to_openai(),
        };
        self.end_results();
        self.push(entry.map(|entry| entry.item), json.to_string());
    }

    fn drop_lost_citations(&mut self) {
        let Outline { items, marked, format, .. } = self.outline;
        let is_citing = |json: &str| json.contains("\"web_search_result_location\"");
        if marked.linked.is_empty()
            || *format == Format::Responses
            || !self.list.iter().any(|(_, json)| is_citing(json))
        {
            return;
        }
        // A reply that was edited is a new text, and has lost its searches too.
        let copied: HashSet<_> = self.list.iter().map(|(_, json)| json.as_ptr()).collect();
        let searches = marked.linked.iter().map(|item| items[*item]);
        let lost = citations::sources(searches.filter(|json| !copied.contains(&json.as_ptr())));
        for (_, json) in self.list.iter_mut().filter(|(_, json)| is_citing(json)) {
            if let Some(shorter) = citations::without(json, &lost) {
                *json = shorter.into();
            }
        }
    }

    fn is_custom(&mut self, id: &str) -> bool {
        let custom = self.custom.get_or_insert_with(|| {
            let calls = items(self.reply).filter(|(_, item)| item.is("custom_tool_call"));
            calls.filter_map(|(_, call)| call.text("call_id")).collect()
        });
        custom.contains(id)
    }

    /// Adds a result. Anthropic wants all of a round's results at the start of one message.
    fn add_result(&mut self, item: usize, block: Cow<'a, str>) {
        let (first, latest) = self.results.items.unzip();
        let is_late = || self.outline.marked.late_results.binary_search(&item).is_ok();
        if latest != Some(item) && (first.is_some() || is_late()) {
            self.repairs.push(Repair::MisplacedResults { index: item });
            self.results.is_changed = true;
        }
        self.results.items = Some((first.unwrap_or(item), item));
        self.results.blocks.push(block);
    }

    fn add_rest(&mut self, entry: &Entry<'a>) {
        // With no calls before it, it is a message of its own.
        if entry.role == Role::User {
            self.end_results();
        }
        let first = self.results.items.map_or(entry.item, |(first, _)| first);
        self.results.items = Some((first, entry.item));
        self.results.is_changed |= first != entry.item;
        self.results.rests.push(entry.json);
    }

    /// Writes the message of results. It is copied if all of it stays as it is. Otherwise it is rebuilt from
    /// the blocks that stay, with the results first.
    fn end_results(&mut self) {
        if self.results.items.is_none() && self.results.blocks.is_empty() {
            return;
        }
        let Results { items, mut blocks, rests, is_changed } = std::mem::take(&mut self.results);
        let item = items.map(|(first, _)| first);
        if let Some(item) = item.filter(|_| !is_changed) {
            let of_item = self.outline.entries[..=self.outline.entry_at(item)].iter().rev();
            if of_item.take_while(|entry| entry.item == item).count() == blocks.len() + rests.len()
            {
                return self.push(Some(item), self.outline.items[item]);
            }
        }
        blocks.extend(rests.into_iter().flat_map(other_blocks).map(Cow::Borrowed));
        self.push(item, format!(r#"{{"role":"user","content":[{}]}}"#, blocks.join(",")));
    }
}

/// The blocks of a message that are not results.
fn other_blocks(message: &str) -> impl Iterator<Item = &str> {
    let blocks = Fields::of(message).into_iter().flat_map(|fields| fields.blocks());
    blocks.filter(|(_, block)| !block.is("tool_result")).map(|(json, _)| json)
}
