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
/// Of a longer output only the start is read.
const MAX_PIECES: usize = 3_000;
const MAX_TEXT_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_SENTENCE_BYTES: usize = 300;

/// One step through a tree of records.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Piece {
    /// A record begins, under this name or none.
    Open(String),
    Close,
    Fact(Fact),
}

/// A value with its field's name, or a sentence with none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Fact {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) name: String,
    pub(super) value: String,
    /// Who has used the value since: 1 for the assistant in words, 2 for the user or a call.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) used: u8,
    /// How many other values its result has under the same name.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) rivals: u8,
    /// Whether the present note has it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_noted: bool,
    /// Whether it was picked out of prose, so that its name is only the words before it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_mention: bool,
    /// Whether words that came before this sentence are gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) after_gap: bool,
}

pub(super) fn facts_in(pieces: &[Piece]) -> impl Iterator<Item = &Fact> {
    pieces.iter().filter_map(|piece| match piece {
        Piece::Fact(fact) => Some(fact),
        Piece::Open(_) | Piece::Close => None,
    })
}

pub(super) fn facts_in_mut(pieces: &mut [Piece]) -> impl Iterator<Item = &mut Fact> {
    pieces.iter_mut().filter_map(|piece| match piece {
        Piece::Fact(fact) => Some(fact),
        Piece::Open(_) | Piece::Close => None,
    })
}

fn is_zero(number: &u8) -> bool {
    *number == 0
}

/// The sentences of a user's message, which together are the whole of it, or its start and end.
pub(super) fn sentences(text: &str) -> Vec<Piece> {
    let (mut pieces, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let after_gap = pieces.len() == MAX_PIECES / 10 && rest.len() > MAX_TEXT_BYTES / 64;
        if after_gap {
            rest = &rest[rest.ceil_char_boundary(rest.len() - MAX_TEXT_BYTES / 64)..];
        }
        let window = &rest[..rest.floor_char_boundary(MAX_SENTENCE_BYTES)];
        // The number of an item in a list ends no sentence.
        let skipped = window.floor_char_boundary(4);
        let after = |mark: &str| Some(skipped + window[skipped..].find(mark)? + mark.len());
        let end =
            ["\n", ". ", "? ", "! ", "。", "？", "！", "। "].into_iter().filter_map(after).min();
        let between_words =
            window.rfind(' ').filter(|_| window.len() < rest.len()).map(|space| space + 1);
        let end = end.or(between_words).unwrap_or(window.len());
        let sentence;
        (sentence, rest) = rest.split_at(rest.len() - rest[end..].trim_start().len());
        pieces.push(Piece::Fact(Fact { value: sentence.to_owned(), after_gap, ..Fact::default() }));
    }
    pieces
}

/// The values in a tool's arguments or output.
pub(super) fn of_data(text: &str) -> Vec<Piece> {
    let mut reader = Reader::default();
    reader.data("", text.trim(), 0);
    let mut values = HashMap::<_, HashSet<_>>::new();
    for fact in facts_in(&reader.pieces) {
        values.entry(&*fact.name).or_default().insert(&*fact.value);
    }
    let rivals = facts_in(&reader.pieces).map(|fact| values[&*fact.name].len() - 1);
    let rivals: Vec<_> = rivals.map(|count| u8::try_from(count).unwrap_or(u8::MAX)).collect();
    facts_in_mut(&mut reader.pieces).zip(rivals).for_each(|(fact, rivals)| fact.rivals = rivals);
    reader.pieces
}

/// The identifiers in prose, each named by the words before it.
pub(super) fn of_prose(text: &str) -> Vec<Piece> {
    let mut reader = Reader::default();
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].lines().for_each(|line| reader.prose(line));
    reader.pieces
}

#[derive(Default)]
struct Reader {
    pieces: Vec<Piece>,
}

impl Reader {
    fn fact(&mut self, name: &str, value: &str) {
        let (name, value) = (name.trim(), value.trim());
        if self.pieces.len() < MAX_PIECES && !value.is_empty() && value.len() <= MAX_VALUE_BYTES {
            let name = name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..]
                .to_owned();
            self.pieces.push(Piece::Fact(Fact {
                name,
                value: value.to_owned(),
                ..Fact::default()
            }));
        }
    }

    /// Puts what `read` finds in a record, unless that is nothing.
    fn record<T>(&mut self, name: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.pieces.len();
        self.pieces.push(Piece::Open(name[..name.floor_char_boundary(MAX_VALUE_BYTES)].to_owned()));
        let outcome = read(self);
        // A record that is filed under its own id need not say it twice.
        let is_name = |piece: &Piece| matches!(piece, Piece::Fact(fact) if fact.value == name);
        if self.pieces[start..].iter().any(is_name) {
            self.pieces[start] = Piece::Open(String::new());
        }
        match self.pieces.len() - start {
            1 => self.pieces.truncate(start),
            _ => self.pieces.push(Piece::Close),
        }
        outcome
    }

    fn data(&mut self, name: &str, text: &str, depth: usize) {
        let start = self.pieces.len();
        if text.starts_with(['{', '[']) {
            let mut cursor = Cursor::new(text);
            if self.fields(name, &mut cursor, depth).is_ok() && cursor.end().is_ok() {
                return;
            }
            self.pieces.truncate(start);
        }
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        if !self.table(text) {
            let chunks = records::split(text, 4 * MAX_VALUE_BYTES);
            for chunk in &chunks {
                // Each of several lines with several values is about a thing of its own.
                match chunk.is_whole || chunks.len() > 1 && mentions(chunk.text).len() > 1 {
                    true => self.record("", |reader| reader.lines(chunk.text)),
                    false => self.lines(chunk.text),
                }
            }
        }
        // A short answer such as "Cancelled." is itself what matters.
        if self.pieces.len() == start {
            self.fact(name, text);
        }
    }

    /// One JSON value. The fields of an outermost object are in no record.
    fn fields(&mut self, name: &str, cursor: &mut Cursor<'_>, depth: usize) -> Result<(), Invalid> {
        match cursor.peek() {
            _ if depth > MAX_DEPTH || self.pieces.len() >= MAX_PIECES => cursor.skip().map(drop),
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

    /// Reads rows of cells under a header as records, and says whether most of the text is such a table.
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
            let count = self.pieces.len();
            self.fact(&name, value);
            if let Some(Piece::Fact(fact)) = self.pieces.get_mut(count) {
                fact.is_mention = true;
            }
        }
    }
}

/// The text before the line's first pair, its name, its value, and the text after it.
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
