//! Reads the named values out of a text, whatever its syntax.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::prose::mentions;
use super::table::Table;
use crate::json::{Cursor, Invalid};
use crate::records::{self, is_name};

/// A longer value is prose, or data that no call will repeat.
const MAX_VALUE_BYTES: usize = 160;
const MAX_NAME_BYTES: usize = 60;
/// Only the start of an output is read if it has more nodes or bytes than these.
const MAX_NODES: usize = 3_000;
const MAX_TEXT_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_SENTENCE_BYTES: usize = 300;

/// One node of a tree of records, flattened in document order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Node {
    /// A record begins, under this name or none.
    Open(String),
    Close,
    Fact(Fact),
}

/// A value with its field's name, or a sentence, which has no name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Fact {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) name: String,
    pub(super) value: String,
    /// Who has used the value since it appeared: 0 for nobody, 1 for the assistant in its text, 2 for the
    /// user or a call.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) used: u8,
    /// How many other values its result has under the same name.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) rivals: u8,
    /// Whether the current note includes it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_noted: bool,
    /// Whether it was picked out of prose, so that its name is only the words before it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_mention: bool,
    /// Whether the text before this sentence was left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) after_gap: bool,
}

pub(super) fn facts_in(nodes: &[Node]) -> impl Iterator<Item = &Fact> {
    nodes.iter().filter_map(|node| match node {
        Node::Fact(fact) => Some(fact),
        Node::Open(_) | Node::Close => None,
    })
}

pub(super) fn facts_in_mut(nodes: &mut [Node]) -> impl Iterator<Item = &mut Fact> {
    nodes.iter_mut().filter_map(|node| match node {
        Node::Fact(fact) => Some(fact),
        Node::Open(_) | Node::Close => None,
    })
}

fn is_zero(number: &u8) -> bool {
    *number == 0
}

/// Splits a user's message into sentences. A very long message gives only its start and its end.
pub(super) fn sentences(text: &str) -> Vec<Node> {
    let (mut nodes, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let after_gap = nodes.len() == MAX_NODES / 10 && rest.len() > MAX_TEXT_BYTES / 64;
        if after_gap {
            rest = &rest[rest.ceil_char_boundary(rest.len() - MAX_TEXT_BYTES / 64)..];
        }
        let window = &rest[..rest.floor_char_boundary(MAX_SENTENCE_BYTES)];
        // The full stop after a list item's number does not end a sentence.
        let skipped = window.floor_char_boundary(4);
        let after = |mark: &str| Some(skipped + window[skipped..].find(mark)? + mark.len());
        let end =
            ["\n", ". ", "? ", "! ", "。", "？", "！", "। "].into_iter().filter_map(after).min();
        let between_words =
            window.rfind(' ').filter(|_| window.len() < rest.len()).map(|space| space + 1);
        let end = end.or(between_words).unwrap_or(window.len());
        let sentence;
        (sentence, rest) = rest.split_at(rest.len() - rest[end..].trim_start().len());
        nodes.push(Node::Fact(Fact { value: sentence.to_owned(), after_gap, ..Fact::default() }));
    }
    nodes
}

/// The values in a tool's arguments or output.
pub(super) fn of_data(text: &str) -> Vec<Node> {
    let mut reader = Reader::default();
    reader.data("", text.trim(), 0);
    let mut values = HashMap::<_, HashSet<_>>::new();
    for fact in facts_in(&reader.nodes) {
        values.entry(&*fact.name).or_default().insert(&*fact.value);
    }
    let rivals = facts_in(&reader.nodes).map(|fact| values[&*fact.name].len() - 1);
    let rivals: Vec<_> = rivals.map(|count| u8::try_from(count).unwrap_or(u8::MAX)).collect();
    facts_in_mut(&mut reader.nodes).zip(rivals).for_each(|(fact, rivals)| fact.rivals = rivals);
    reader.nodes
}

/// The identifiers in prose, each named by the words before it.
pub(super) fn of_prose(text: &str) -> Vec<Node> {
    let mut reader = Reader::default();
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].lines().for_each(|line| reader.prose(line));
    reader.nodes
}

#[derive(Default)]
struct Reader {
    nodes: Vec<Node>,
}

impl Reader {
    fn fact(&mut self, name: &str, value: &str) {
        let (name, value) = (name.trim(), value.trim());
        if self.nodes.len() < MAX_NODES && !value.is_empty() && value.len() <= MAX_VALUE_BYTES {
            let name = name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..]
                .to_owned();
            self.nodes.push(Node::Fact(Fact { name, value: value.to_owned(), ..Fact::default() }));
        }
    }

    /// Wraps the nodes that `read` adds in a record, unless it adds none.
    fn record<T>(&mut self, name: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.nodes.len();
        self.nodes.push(Node::Open(name[..name.floor_char_boundary(MAX_VALUE_BYTES)].to_owned()));
        let outcome = read(self);
        // If a record's key is also one of its values, such as its id, the key is dropped.
        let is_name = |node: &Node| matches!(node, Node::Fact(fact) if fact.value == name);
        if self.nodes[start..].iter().any(is_name) {
            self.nodes[start] = Node::Open(String::new());
        }
        match self.nodes.len() - start {
            1 => self.nodes.truncate(start),
            _ => self.nodes.push(Node::Close),
        }
        outcome
    }

    fn data(&mut self, name: &str, text: &str, depth: usize) {
        let start = self.nodes.len();
        if text.starts_with(['{', '[']) {
            let mut cursor = Cursor::new(text);
            if self.fields(name, &mut cursor, depth).is_ok() && cursor.end().is_ok() {
                return;
            }
            self.nodes.truncate(start);
        }
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        if !self.table(text) {
            let chunks = records::split(text, 4 * MAX_VALUE_BYTES);
            for chunk in &chunks {
                // Among several lines, one that has several values describes a thing of its own.
                if chunk.is_whole || chunks.len() > 1 && mentions(chunk.text).len() > 1 {
                    self.record("", |reader| reader.lines(chunk.text));
                } else {
                    self.lines(chunk.text);
                }
            }
        }
        // A short answer such as "Cancelled." is itself what matters.
        if self.nodes.len() == start {
            self.fact(name, text);
        }
    }

    /// Reads one JSON value. The fields of the outermost object are not wrapped in a record.
    fn fields(&mut self, name: &str, cursor: &mut Cursor<'_>, depth: usize) -> Result<(), Invalid> {
        match cursor.peek() {
            _ if depth > MAX_DEPTH || self.nodes.len() >= MAX_NODES => cursor.skip().map(drop),
            Some(b'{') => {
                let mut read = |reader: &mut Self| {
                    cursor.object(|key, cursor| reader.fields(&key, cursor, depth + 1))
                };
                if depth == 0 { read(self) } else { self.record(name, read) }
            }
            Some(b'[') => cursor.array(|cursor| self.fields(name, cursor, depth + 1)),
            Some(b'"') => {
                match cursor.string()? {
                    text if text.len() <= MAX_VALUE_BYTES => self.fact(name, &text),
                    text => self.record(name, |reader| reader.data("", &text, depth + 1)),
                }
                Ok(())
            }
            _ => {
                cursor.skip().map(|value| self.fact(name, if value == "null" { "" } else { value }))
            }
        }
    }

    /// If most of the text is a table with a header, reads each row as a record and returns true.
    fn table(&mut self, text: &str) -> bool {
        let Some(table) = Table::find(text) else { return false };
        for line in &table.lines {
            match table.row(line) {
                Some(row) => self.record("", |reader| {
                    table.names.iter().zip(row).for_each(|(name, cell)| reader.fact(name, cell))
                }),
                None => self.lines(line),
            }
        }
        true
    }

    /// Reads `name: value`, `name=value` and `<name>value` wherever they stand, and the rest as prose.
    fn lines(&mut self, text: &str) {
        for mut line in text.lines() {
            while let Some((before, name, value, rest)) = next_pair(line) {
                self.prose(before);
                match value.len() {
                    ..=MAX_VALUE_BYTES if value.split(' ').count() <= 8 => self.fact(name, value),
                    _ => self.prose(value),
                }
                line = rest;
            }
            self.prose(line);
        }
    }

    fn prose(&mut self, line: &str) {
        for (name, value) in mentions(line) {
            let count = self.nodes.len();
            self.fact(&name, value);
            if let Some(Node::Fact(fact)) = self.nodes.get_mut(count) {
                fact.is_mention = true;
            }
        }
    }
}

/// Finds the line's first pair. Returns the text before it, its name, its value and the text after it.
fn next_pair(line: &str) -> Option<(&str, &str, &str, &str)> {
    line.match_indices([':', '=', '>', '：']).find_map(|(at, mark)| {
        let (head, tail) =
            (line[..at].trim_end_matches(['"', '\'', '*', ' ']), &line[at + mark.len()..]);
        let mut before = head.trim_end_matches(is_name);
        // A name that opens its line may have several words.
        if mark != "="
            && head.len() <= MAX_NAME_BYTES / 2
            && head.chars().all(|c| is_name(c) || c == ' ')
        {
            before = &head[..head.len() - head.trim_start_matches([' ', '-']).len()];
        }
        let name = &head[before.len()..];
        let is_mark = match mark {
            ">" => before.ends_with('<'),
            // Not the colon in a time or an address.
            ":" => tail.starts_with([' ', '*', '"', '\'']) || head.len() < at,
            _ => !tail.starts_with('='),
        };
        if !is_mark || !name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return None;
        }
        let tail = tail.trim_start_matches([' ', '*']);
        let (value, rest) = match tail.chars().next()? {
            quote @ ('"' | '\'') => tail[1..].split_once(quote)?,
            '{' | '[' | '<' => return None,
            _ if mark == "=" => {
                tail.split_at(tail.find([' ', ',', ';', '&', ')', '}']).unwrap_or(tail.len()))
            }
            _ => {
                let window = &tail[..tail.floor_char_boundary(4 * MAX_VALUE_BYTES)];
                let ends = [", ", ",\"", "; ", ". ", " | ", "}", "</"]
                    .into_iter()
                    .filter_map(|end| window.find(end));
                tail.split_at(ends.min().unwrap_or(tail.len()))
            }
        };
        Some((before, name, value.trim_end_matches(','), rest))
    })
}
