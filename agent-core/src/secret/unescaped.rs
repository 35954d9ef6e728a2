//! Text as a reader would decode it, with the way back to how it was spelt.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr3_iter;

use super::escapes::{OPENERS, is_unfinished, readings};

/// Text in which each escape of JSON, HTML or a URL is replaced by its character.
pub(crate) struct Unescaped<'a> {
    pub(crate) source: &'a str,
    pub(crate) text: Cow<'a, str>,
    escapes: Vec<Escape>,
}

struct Escape {
    source: Range<usize>,
    /// Where its character ends in the unescaped text.
    end: usize,
}

impl<'a> Unescaped<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        Self::up_to(source, source.len())
    }

    /// Reads the start of a text, up to any escape that more text could complete or lengthen.
    pub(crate) fn finished_part(source: &'a str) -> Self {
        let unfinished = openers(source).find(|at| is_unfinished(&source[*at..]));
        Self::up_to(source, unfinished.unwrap_or(source.len()))
    }

    /// An escape that `end` would split is left out.
    fn up_to(source: &'a str, mut end: usize) -> Self {
        let (mut text, mut escapes, mut copied) = (String::new(), Vec::new(), 0);
        for at in openers(&source[..end]) {
            if at >= copied
                && let Some((character, length)) = longest_escape(&source[at..])
            {
                if at + length > end {
                    end = at;
                    break;
                }
                text.push_str(&source[copied..at]);
                text.push(character);
                copied = at + length;
                escapes.push(Escape { source: at..copied, end: text.len() });
            }
        }
        let source = &source[..end];
        let text =
            if escapes.is_empty() { source.into() } else { (text + &source[copied..]).into() };
        Self { source, text, escapes }
    }

    /// Where each escape is in the source.
    pub(crate) fn escapes(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.escapes.iter().map(|escape| escape.source.clone())
    }

    /// The escape that would be split by a cut at this offset of the source.
    pub(crate) fn escape_around(&self, at: usize) -> Option<&Range<usize>> {
        let next = self.escapes.partition_point(|escape| escape.source.end <= at);
        Some(&self.escapes.get(next)?.source).filter(|escape| escape.start < at)
    }

    /// The part of the source that spells this part of the text.
    pub(crate) fn in_source(&self, range: Range<usize>) -> Range<usize> {
        let offset = |at: usize| {
            let before = &self.escapes[..self.escapes.partition_point(|escape| escape.end <= at)];
            before.last().map_or(at, |last| last.source.end.saturating_add(at - last.end))
        };
        offset(range.start)..offset(range.end)
    }
}

fn openers(text: &str) -> impl Iterator<Item = usize> {
    let [a, b, c] = OPENERS;
    memchr3_iter(a, b, c, text.as_bytes())
}

/// The character that the start of `text` escapes, and how many bytes that takes.
fn longest_escape(text: &str) -> Option<(char, usize)> {
    let mut longest = None;
    readings(text, |character, rest| {
        let length = text.len() - rest.len();
        if length > longest.map_or(1, |(_, longest)| longest) {
            longest = Some((character, length));
        }
    });
    longest
}
