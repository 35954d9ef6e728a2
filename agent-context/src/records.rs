//! Finds the records in a tool's output, whatever its syntax, so that none is taken apart.
//!
//! A block is what brackets or tags enclose, a line with those indented under it, or a run of
//! `name: value` lines. A record is a block that has a sibling of the same shape.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// Deeper blocks are not opened, which keeps the work linear.
const MAX_DEPTH: usize = 12;
/// How many brackets or tags that never close a closing one looks past.
const MAX_UNCLOSED: usize = 8;

/// A slice of the text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk<'a> {
    pub(crate) text: &'a str,
    /// Whether it must not be split. One field of a record would mislead beside a field of another.
    pub(crate) is_whole: bool,
}

/// Splits `text` into chunks that make it up in order. A block of more than `longest` bytes is split
/// further, unless it is a record.
pub(crate) fn split(text: &str, longest: usize) -> Vec<Chunk<'_>> {
    let mut splitter = Splitter { text, longest, enclosed: enclosed(text), chunks: Vec::new() };
    splitter.split(0..text.len(), 0);
    splitter.chunks
}

/// The range that a pair of brackets or tags encloses. `outer` includes the pair itself.
#[derive(Clone)]
struct Enclosed {
    inner: Range<usize>,
    outer: Range<usize>,
}

struct Block<'a> {
    span: Range<usize>,
    /// The part to split if it is too long. `None` for plain text.
    inner: Option<Range<usize>>,
    /// The first field's name, which records of one kind share.
    shape: Option<&'a str>,
}

struct Splitter<'a> {
    text: &'a str,
    longest: usize,
    /// In the order in which they open.
    enclosed: Vec<Enclosed>,
    chunks: Vec<Chunk<'a>>,
}

impl<'a> Splitter<'a> {
    fn split(&mut self, range: Range<usize>, depth: usize) {
        let blocks = self.blocks(range);
        let mut shapes = HashMap::<_, usize>::new();
        for block in &blocks {
            *shapes.entry(block.shape).or_default() += 1;
        }
        for block in blocks {
            let is_record = block.shape.is_some() && shapes[&block.shape] > 1;
            match block.inner {
                Some(inner) if block.span.len() > self.longest && !is_record => {
                    self.push(block.span.start..inner.start, false);
                    match depth {
                        MAX_DEPTH => self.push(inner.clone(), false),
                        _ => self.split(inner.clone(), depth + 1),
                    }
                    self.push(inner.end..block.span.end, false);
                }
                inner => self.push(block.span, inner.is_some()),
            }
        }
    }

    fn push(&mut self, span: Range<usize>, is_whole: bool) {
        if !span.is_empty() {
            self.chunks.push(Chunk { text: &self.text[span], is_whole });
        }
    }

    fn blocks(&self, range: Range<usize>) -> Vec<Block<'a>> {
        let (mut blocks, mut at) = (Vec::new(), range.start);
        while at < range.end {
            let block = self.enclosure(at..range.end).unwrap_or_else(|| self.lines(at..range.end));
            at = block.span.end;
            blocks.push(block);
        }
        blocks
    }

    fn next_enclosed(&self, range: Range<usize>) -> Option<&Enclosed> {
        let next = self.enclosed.partition_point(|pair| pair.outer.start < range.start);
        self.enclosed.get(next).filter(|pair| pair.outer.start < range.end)
    }

    /// The block in brackets or tags at the start of the range, with any key before it and any comma after
    /// it.
    fn enclosure(&self, range: Range<usize>) -> Option<Block<'a>> {
        let pair = self.next_enclosed(range.clone()).filter(|pair| pair.outer.end <= range.end)?;
        let before = &self.text[range.start..pair.outer.start];
        if before.bytes().take(self.longest).any(|byte| byte == b'\n') {
            return None;
        }
        // What comes before the key is plain text, such as the fields before a nested record.
        if let Some(comma) = before.rfind(',').or(before.rfind('\n')) {
            return Some(Block {
                span: range.start..range.start + comma + 1,
                inner: None,
                shape: None,
            });
        }
        let after = &self.text[pair.outer.end..range.end];
        let gap = after.len() - after.trim_start_matches([',', ' ', '\r']).len();
        let end = pair.outer.end + gap + usize::from(after[gap..].starts_with('\n'));
        // The rest of a line of prose or of a log stays with its brackets.
        let is_inline = after[gap..].starts_with(char::is_alphanumeric) && !after.starts_with(',');
        (!is_inline || pair.outer.len() > self.longest).then(|| Block {
            span: range.start..end,
            inner: Some(pair.inner.clone()),
            shape: first_field(&self.text[pair.inner.clone()]),
        })
    }

    /// The block of the first line and the lines that belong to it, because they are indented under it or add
    /// more fields.
    fn lines(&self, range: Range<usize>) -> Block<'a> {
        let mut lines = self.text[range.clone()].split_inclusive('\n');
        let first = lines.next().unwrap_or_default();
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let mut names: HashSet<_> = field_name(first).into_iter().collect();
        let (head_end, mut end) = (range.start + first.len(), range.start + first.len());
        let mut is_flat = false;
        for line in lines.take_while(|line| !line.trim().is_empty()) {
            let is_item = line.trim_start().starts_with("- ") && first.trim_end().ends_with(':');
            let is_under = indent(line) > indent(first) || is_item && indent(line) == indent(first);
            let goes_on = !is_under
                && !names.is_empty()
                && field_name(line).is_some_and(|name| names.insert(name));
            if !is_under && !goes_on {
                break;
            }
            (end, is_flat) = (end + line.len(), is_flat || goes_on);
        }
        let inner = (end > head_end).then_some(head_end..end);
        let shape = inner.clone().and_then(|inner| match first.trim_start().strip_prefix("- ") {
            Some(item) => first_field(item),
            None if is_flat => field_name(first),
            None => first_field(&self.text[inner]),
        });
        Block { span: range.start..end, inner, shape }
    }
}

/// The name of the field that a text starts with, in any syntax.
fn first_field(text: &str) -> Option<&str> {
    let start = text[..text.floor_char_boundary(200)]
        .trim_start_matches([' ', '\t', '\r', '\n', '"', '\'', '<', '-']);
    let (name, rest) = start.split_at(start.find(|c| !is_name(c) && c != ' ')?);
    let is_field =
        !name.is_empty() && rest.trim_start_matches(['"', '\'', ' ']).starts_with([':', '=', '>']);
    is_field.then_some(name)
}

pub(crate) fn is_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '.')
}

/// The name in a line such as `PendingSummary date: Monday`.
fn field_name(line: &str) -> Option<&str> {
    let start = &line[..line.floor_char_boundary(40)];
    let name = start[..start.find([':', '=', '：'])?].trim();
    let is_plain =
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| is_name(c) || c == ' ');
    is_plain.then_some(name)
}

/// Every pair of brackets or tags that match, outside quoted strings.
fn enclosed(text: &str) -> Vec<Enclosed> {
    let bytes = text.as_bytes();
    let (mut pairs, mut open) = (Vec::new(), Vec::<(&[u8], Range<usize>)>::new());
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let (name, closes, len): (&[u8], _, _) = match byte {
            b'{' | b'}' => (b"{", byte == b'}', 1),
            b'[' | b']' => (b"[", byte == b']', 1),
            b'<' => tag(&bytes[at..]).unwrap_or((b"", false, 1)),
            b'"' if !open.is_empty() => (b"", false, string_len(&bytes[at..])),
            b'\\' if bytes.get(at + 1) == Some(&b'"') => (b"", false, 2),
            _ => (b"", false, 1),
        };
        if closes {
            let nearest =
                open.iter().rev().take(MAX_UNCLOSED).position(|(opened, _)| *opened == name);
            let opener = nearest.and_then(|back| open.drain(open.len() - 1 - back..).next());
            pairs.extend(
                opener
                    .map(|(_, span)| Enclosed { inner: span.end..at, outer: span.start..at + len }),
            );
        } else if !name.is_empty() {
            open.push((name, at..at + len));
        }
        at += len;
    }
    pairs.sort_by_key(|pair| pair.outer.start);
    pairs
}

/// The name of the tag that `bytes` start with, whether it closes, and its length.
fn tag(bytes: &[u8]) -> Option<(&[u8], bool, usize)> {
    let len = 2 + bytes[1..].iter().position(|byte| matches!(byte, b'<' | b'>'))?;
    let inside = bytes[1..len].strip_suffix(b">").filter(|inside| !inside.ends_with(b"/"))?;
    let (inside, closes) = inside.strip_prefix(b"/").map_or((inside, false), |name| (name, true));
    let name = inside.split(u8::is_ascii_whitespace).next()?;
    name.first()?.is_ascii_alphabetic().then_some((name, closes, len))
}

/// The length of the quoted string that `bytes` start with, or 1 if it does not end on its line.
fn string_len(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = bytes.get(at).filter(|byte| **byte != b'\n') {
        at += match byte {
            b'"' => return at + 1,
            b'\\' => 2,
            _ => 1,
        };
    }
    1
}
