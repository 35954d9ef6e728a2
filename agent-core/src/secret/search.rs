//! Finding a secret in text, however each of its characters is escaped.

use std::ops::Range;

use memchr::memmem::Finder;
use memchr::{memchr_iter, memchr3_iter};

use super::escapes::{OPENERS, is_unfinished, readings, short_escape};

/// The most bytes that one byte of a secret can take when it is escaped.
const MAX_BYTES_PER_BYTE: usize = 24;

/// The search structures for the needles, which are built once.
pub(super) struct Prepared {
    finders: Vec<Finder<'static>>,
    /// One bit for each ASCII character that some needle holds.
    ascii: u128,
}

impl Prepared {
    pub(super) fn new(needles: &[String]) -> Self {
        let finders = needles.iter().map(|needle| Finder::new(needle).into_owned()).collect();
        let bytes = needles.iter().flat_map(|needle| needle.bytes()).filter(u8::is_ascii);
        Self { finders, ascii: bytes.fold(0, |bits, byte| bits | (1 << byte)) }
    }

    fn may_hold(&self, character: char) -> bool {
        !character.is_ascii() || self.ascii & (1 << u32::from(character)) != 0
    }
}

/// Finds the needles, in no order.
pub(super) fn find(needles: &[String], prepared: &Prepared, text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for finder in &prepared.finders {
        let starts = finder.find_iter(text.as_bytes());
        found.extend(starts.map(|start| start..start + finder.needle().len()));
    }
    // Every other spelling has a first escape, and the needle appears literally up to that point.
    let [a, b, c] = OPENERS;
    let plus_signs = prepared.may_hold(' ').then(|| memchr_iter(b'+', text.as_bytes()));
    for at in memchr3_iter(a, b, c, text.as_bytes()).chain(plus_signs.into_iter().flatten()) {
        // Most escapes in JSON are of quotes and line ends, which few secrets hold.
        if let [b'\\', letter, ..] = text.as_bytes()[at..]
            && short_escape(letter).is_some_and(|character| !prepared.may_hold(character))
        {
            continue;
        }
        let (before, escape) = text.split_at(at);
        readings(escape, |character, rest| {
            let is_plain = rest.len() + 1 == escape.len() && escape.starts_with(character);
            if is_plain || !prepared.may_hold(character) {
                return;
            }
            for needle in needles {
                for (index, spelt) in needle.match_indices(character) {
                    if before.ends_with(&needle[..index])
                        && let Some(left) = read(&needle[index + spelt.len()..], rest).left
                    {
                        found.push(at - index..text.len() - left);
                    }
                }
            }
        });
    }
    found
}

/// Finds where the end of the text could be the start of a needle.
pub(super) fn find_unfinished(needles: &[String], text: &str) -> Option<usize> {
    let longest = needles.iter().map(String::len).max()?;
    let from = text.len().saturating_sub(longest.saturating_mul(MAX_BYTES_PER_BYTE));
    (from..text.len()).find(|start| {
        text.get(*start..).is_some_and(|end| {
            let is_escape = end.starts_with(['\\', '&', '%', '+']);
            let may_start =
                |needle: &&String| is_escape || needle.bytes().next() == end.bytes().next();
            needles.iter().filter(may_start).any(|needle| read(needle, end).ran_out)
        })
    })
}

struct Attempt {
    /// How many bytes of the text follow the needle, if the text starts with it.
    left: Option<usize>,
    /// Whether the text ended before the needle did.
    ran_out: bool,
}

fn read(needle: &str, text: &str) -> Attempt {
    // `&amp;` may be one character or five, so several readings go on side by side.
    let (mut rests, mut ran_out) = (vec![text], false);
    for wanted in needle.chars() {
        for rest in std::mem::take(&mut rests) {
            ran_out |= rest.is_empty() || is_unfinished(rest);
            readings(rest, |character, after| {
                if character == wanted && rests.iter().all(|known| known.len() != after.len()) {
                    rests.push(after);
                }
            });
        }
        if rests.is_empty() {
            break;
        }
    }
    // The shortest reading leaves the escapes of the text around it whole.
    let ends_in_backslash = needle.ends_with('\\');
    let lengths = rests.iter().map(|rest| rest.len());
    Attempt { left: if ends_in_backslash { lengths.min() } else { lengths.max() }, ran_out }
}
