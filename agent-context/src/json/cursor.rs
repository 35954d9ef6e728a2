//! Walks through JSON text, and checks it on the way.
//!
//! serde_json gives either a value's place in the text or its fields, so with it every message is
//! scanned twice. It also stops at each escape, of which a tool's JSON result has one every few bytes.

use std::borrow::Cow;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use serde::de::IgnoredAny;

use crate::encoding::level;

/// What is nested deeper is left to serde_json, which needs no stack for it.
const MAX_DEPTH: usize = 32;
const BLOCK: usize = 64;

/// The text is not JSON, or not of the kind that was asked for. serde_json can say why.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Invalid;

pub(crate) struct Cursor<'a> {
    text: &'a str,
    at: usize,
    level: Level,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0, level: level() }
    }

    /// The next byte that is not white space.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Passes `byte` if it comes next.
    #[inline]
    pub(crate) fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Invalid> {
        self.eat(byte).then_some(()).ok_or(Invalid)
    }

    pub(crate) fn end(&mut self) -> Result<(), Invalid> {
        self.peek().map_or(Ok(()), |_| Err(Invalid))
    }

    /// The text of the value that `read` passes.
    #[inline]
    pub(crate) fn spanning(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Invalid>,
    ) -> Result<&'a str, Invalid> {
        self.peek();
        let start = self.at;
        read(self)?;
        Ok(&self.text[start..self.at])
    }

    /// Reads an object. `field` is given each key, and must pass its value.
    #[inline]
    pub(crate) fn object(
        &mut self,
        mut field: impl FnMut(Cow<'a, str>, &mut Self) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        self.list(b'{', b'}', |cursor| {
            let key = cursor.string()?;
            cursor.expect(b':')?;
            field(key, cursor)
        })
    }

    /// Reads an array. `item` must pass each value.
    #[inline]
    pub(crate) fn array(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        self.list(b'[', b']', item)
    }

    #[inline]
    fn list(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.expect(close);
            }
        }
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Result<Cow<'a, str>, Invalid> {
        self.expect(b'"')?;
        let start = self.at;
        let has_escapes = self.pass_string()?;
        match has_escapes {
            true => unescape(&self.text[start - 1..self.at]).map(Cow::Owned),
            false => Ok(Cow::Borrowed(&self.text[start..self.at - 1])),
        }
    }

    /// Passes any value, and gives its text.
    #[inline]
    pub(crate) fn skip(&mut self) -> Result<&'a str, Invalid> {
        self.spanning(|cursor| cursor.pass(0))
    }

    fn pass(&mut self, depth: usize) -> Result<(), Invalid> {
        match self.peek() {
            Some(b'"') => {
                self.at += 1;
                self.pass_string().map(drop)
            }
            Some(b'{') if depth < MAX_DEPTH => self.list(b'{', b'}', |cursor| {
                cursor.expect(b'"')?;
                cursor.pass_string()?;
                cursor.expect(b':')?;
                cursor.pass(depth + 1)
            }),
            Some(b'[') if depth < MAX_DEPTH => self.array(|cursor| cursor.pass(depth + 1)),
            Some(b'n') if self.text.as_bytes()[self.at..].starts_with(b"null") => {
                self.at += 4;
                Ok(())
            }
            _ => {
                let mut values = serde_json::Deserializer::from_str(&self.text[self.at..])
                    .into_iter::<IgnoredAny>();
                values.next().and_then(Result::ok).ok_or(Invalid)?;
                self.at += values.byte_offset();
                Ok(())
            }
        }
    }

    /// Passes the rest of a string, and says whether it has escapes.
    #[inline(always)]
    fn pass_string(&mut self) -> Result<bool, Invalid> {
        let rest = &self.text.as_bytes()[self.at..];
        let (len, has_escapes) = match short_string_len(rest) {
            Some(len) => (len, false),
            None => dispatch!(self.level, simd => string_len(simd, rest))?,
        };
        self.at += len + 1;
        Ok(has_escapes)
    }
}

fn unescape(quoted: &str) -> Result<String, Invalid> {
    serde_json::from_str(quoted).map_err(|_| Invalid)
}

/// The length of a string of under 16 bytes with no escape, as keys and roles are.
#[inline(always)]
fn short_string_len(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the high bit of the first byte that is below the limit, and perhaps of later ones.
    let below =
        |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & ONES << 7;
    let stops = |word: [u8; 8]| {
        let word = u64::from_le_bytes(word);
        let is = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        u128::from(is(b'"') | is(b'\\') | below(word, b' '))
    };
    let (&[low, high, ..], _) = bytes.as_chunks() else { return None };
    let len = (stops(low) | stops(high) << 64).trailing_zeros() as usize / 8;
    (len < 16 && bytes[len] == b'"').then_some(len)
}

/// The number of bytes before the closing quote, and whether any is an escape.
#[inline(always)]
fn string_len<S: Simd>(simd: S, bytes: &[u8]) -> Result<(usize, bool), Invalid> {
    let (mut at, mut has_escapes, mut first_is_escaped) = (0, false, false);
    loop {
        let rest = bytes.get(at..).ok_or(Invalid)?;
        let block = match rest.first_chunk::<BLOCK>() {
            Some(block) => u8x64::from_slice(simd, block),
            // No string may hold a zero, so the padding ends one that is not closed.
            None => {
                let mut padded = [0; BLOCK];
                padded[..rest.len()].copy_from_slice(rest);
                u8x64::from_slice(simd, &padded)
            }
        };
        let quotes = block.simd_eq(b'"').to_bitmask();
        let backslashes = block.simd_eq(b'\\').to_bitmask();
        let controls = block.simd_le(0x1f).to_bitmask();
        let (mut ends, before) = (quotes | controls, |mask: u64| !mask & mask.wrapping_sub(1));
        if backslashes & before(ends) != 0 || first_is_escaped {
            let escaped = escaped(backslashes, &mut first_is_escaped);
            (ends, has_escapes) = (quotes & !escaped | controls, true);
            let usual = quotes | backslashes | block.simd_eq(b'n').to_bitmask();
            check_escapes(rest, escaped & !usual & before(ends))?;
        }
        if ends != 0 {
            let len = ends.trailing_zeros();
            return (quotes >> len & 1 == 1)
                .then_some((at + len as usize, has_escapes))
                .ok_or(Invalid);
        }
        at += BLOCK;
    }
}

/// The bytes that follow an odd number of backslashes. `carry` says so of the first byte, and then of the next block's.
#[inline(always)]
fn escaped(backslashes: u64, carry: &mut bool) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = backslashes & !u64::from(*carry);
    let followers = backslashes << 1 | u64::from(*carry);
    // Adding a run's first bit clears the run. That leaves the runs which start on an even bit.
    let odd_starts = backslashes & !followers & !EVEN;
    let even_runs;
    (even_runs, *carry) = backslashes.overflowing_add(odd_starts);
    (EVEN ^ even_runs << 1) & followers
}

#[inline(always)]
fn check_escapes(bytes: &[u8], mut escaped: u64) -> Result<(), Invalid> {
    while escaped != 0 {
        match bytes.get(escaped.trailing_zeros() as usize..) {
            Some([b'/' | b'b' | b'f' | b'r' | b't', ..]) => {}
            Some([b'u', rest @ ..])
                if rest
                    .first_chunk::<4>()
                    .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) => {}
            _ => return Err(Invalid),
        }
        escaped &= escaped - 1;
    }
    Ok(())
}

/// An object's fields, each as its JSON text.
pub(super) struct Fields<'a>(pub(super) Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Fields<'a> {
    pub(super) fn read(cursor: &mut Cursor<'a>) -> Result<Self, Invalid> {
        let mut fields = Vec::with_capacity(8);
        cursor.object(|key, cursor| cursor.skip().map(|value| fields.push((key, value))))?;
        Ok(Self(fields))
    }

    pub(super) fn of(json: &'a str) -> Result<Self, Invalid> {
        Self::read(&mut Cursor::new(json))
    }

    /// A field that is there and not `null`. Of a repeated key the last counts, as for most parsers.
    pub(super) fn get(&self, key: &str) -> Option<&'a str> {
        let field = self.0.iter().rfind(|(name, _)| name == key);
        field.map(|(_, json)| *json).filter(|json| *json != "null")
    }

    pub(super) fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        Cursor::new(self.get(key)?).string().ok()
    }
}
