//! Reads the named values out of a text, whatever its syntax.

use serde::{Deserialize, Serialize};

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

fn is_zero(number: &u8) -> bool {
    *number == 0
}

/// Whether a word looks like a code, a number, an address or a path: something that cannot be guessed.
pub(super) fn is_identifier(word: &str) -> bool {
    let is_joined =
        word.trim_matches(|c: char| !c.is_alphanumeric()).contains(['_', '@', '/', '\\']);
    let is_code = word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    !word.contains(' ') && (word.chars().any(char::is_numeric) || is_joined || is_code)
}

/// Words, with the punctuation inside an address, a date or a path. A script without spaces has its
/// own characters split from any Latin code among them.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let is_inner = move |c: char| {
        is_name(c) && !is_unspaced(c) || matches!(c, '@' | '/' | '\\' | ':' | '#' | '+')
    };
    let spaced =
        text.split(move |c| !is_inner(c)).map(|word| word.trim_end_matches(['.', ':', '-']));
    spaced.filter(|word| !word.is_empty()).chain(text.matches(is_unspaced))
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
            for chunk in records::split(text, 4 * MAX_VALUE_BYTES) {
                match chunk.is_whole {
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
        fn cells(line: &str, delimiter: char) -> Vec<&str> {
            let mut is_quoted = false;
            let splits = |c| {
                is_quoted ^= c == '"';
                c == delimiter && !is_quoted
            };
            line.trim()
                .trim_matches('|')
                .split(splits)
                .map(|cell| cell.trim().trim_matches('"'))
                .collect()
        }

        let lines: Vec<_> =
            text.lines().filter(|line| line.contains(char::is_alphanumeric)).collect();
        let is_title = |cell: &&str| {
            cell.len() <= MAX_NAME_BYTES
                && cell.starts_with(char::is_alphabetic)
                && !cell.contains([':', '='])
        };
        let header = lines.iter().take(3).enumerate().find_map(|(at, line)| {
            ['\t', '|', ';', ','].into_iter().find_map(|delimiter| {
                let names = cells(line, delimiter);
                let rows =
                    lines[at + 1..].iter().filter(|row| cells(row, delimiter).len() == names.len());
                let is_table = names.len() > 1
                    && names.iter().all(is_title)
                    && 2 * rows.count() >= lines.len();
                is_table.then_some((at, delimiter, names))
            })
        });
        let Some((header, delimiter, names)) = header else { return false };
        for (_, line) in lines.iter().enumerate().filter(|(at, _)| *at != header) {
            match cells(line, delimiter) {
                row if row.len() == names.len() => {
                    self.record("", |reader| {
                        names.iter().zip(row).for_each(|(name, cell)| reader.fact(name, cell))
                    });
                }
                _ => self.lines(line),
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
        let mut label = [""; 2];
        let is_tag = |word: &&str| {
            line[..word.as_ptr().addr() - line.as_ptr().addr()].ends_with('<')
                && !word.contains('@')
        };
        for word in words(line).filter(|word| !is_tag(word)) {
            if word.len() >= 3 && is_identifier(word) {
                let count = self.pieces.len();
                self.fact(&std::mem::take(&mut label).join(" "), word);
                if let Some(Piece::Fact(fact)) = self.pieces.get_mut(count) {
                    fact.is_mention = true;
                }
            } else if word.contains(char::is_alphabetic) {
                label = [label[1], word];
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
