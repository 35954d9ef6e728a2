//! Puts a window back into its request. What is kept is copied, and what was made is written in the request's format.

use std::borrow::Cow;
use std::collections::HashSet;

use agent_core::{Message, Role};
use serde_json::{Value, json};

use super::cursor::Fields;
use super::outline::{Entry, Form, Format, Outline, offset};
use super::read::items;
use crate::{Item, Trimmable, Window};

/// Writes the request with only the window's messages in its list.
pub(super) fn write<M: Trimmable>(
    document: &str,
    outline: &Outline<'_>,
    window: &Window<'_, M>,
) -> String {
    let (Some(first), Some(last)) = (outline.items.first(), outline.items.last()) else {
        return document.to_owned();
    };
    let mut writer = Writer {
        document,
        outline,
        list: Vec::with_capacity(window.len()),
        results: Results::default(),
        reply: "",
        custom: None,
    };
    for item in window.items() {
        match item {
            Item::Kept(index, _) => writer.kept(&outline.entries[index]),
            Item::Edited(index, message) => writer.made(Some(&outline.entries[index]), message),
            Item::Added(message) => writer.made(None, message),
        }
    }
    writer.end_results();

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
    /// The latest reply's items, and once they are needed, the ids of its calls to custom tools.
    reply: &'a str,
    custom: Option<HashSet<Cow<'a, str>>>,
}

/// The Anthropic message that is being filled with results.
#[derive(Default)]
struct Results<'a> {
    item: Option<usize>,
    blocks: Vec<Cow<'a, str>>,
    has_rest: bool,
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
            Form::ResultBlock => self.results_of(entry).blocks.push(entry.json.into()),
            Form::Rest => self.results_of(entry).has_rest = true,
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
                let results = match entry {
                    Some(entry) => self.results_of(entry),
                    None => &mut self.results,
                };
                results.blocks.push(block.to_string().into());
                results.is_changed = true;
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

    fn is_custom(&mut self, id: &str) -> bool {
        let custom = self.custom.get_or_insert_with(|| {
            let calls = items(self.reply).filter(|(_, item)| item.is("custom_tool_call"));
            calls.filter_map(|(_, call)| call.text("call_id")).collect()
        });
        custom.contains(id)
    }

    fn results_of(&mut self, entry: &Entry<'a>) -> &mut Results<'a> {
        if self.results.item != Some(entry.item) {
            self.end_results();
            self.results.item = Some(entry.item);
        }
        &mut self.results
    }

    /// Writes the message of results. It is copied if all of it stays. Otherwise it is rebuilt from the
    /// blocks that stay, with the results first.
    fn end_results(&mut self) {
        if self.results.item.is_none() && self.results.blocks.is_empty() {
            return;
        }
        let Results { item, mut blocks, has_rest, is_changed } = std::mem::take(&mut self.results);
        if let Some(item) = item {
            let (entries, json) = (&self.outline.entries, self.outline.items[item]);
            let of_item = &entries[entries.partition_point(|entry| entry.item < item)..];
            let count = of_item.iter().take_while(|entry| entry.item == item).count();
            if !is_changed && count == blocks.len() + usize::from(has_rest) {
                return self.push(Some(item), json);
            }
            blocks.extend(other_blocks(json).filter(|_| has_rest).map(Cow::Borrowed));
        }
        self.push(item, format!(r#"{{"role":"user","content":[{}]}}"#, blocks.join(",")));
    }
}

/// The blocks of a message that are not results.
fn other_blocks(message: &str) -> impl Iterator<Item = &str> {
    let blocks = Fields::of(message).into_iter().flat_map(|fields| fields.blocks());
    blocks.filter(|(_, block)| !block.is("tool_result")).map(|(json, _)| json)
}
