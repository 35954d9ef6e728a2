//! Finds the pieces in 64 bytes at once, with a bit for each byte.
//!
//! A block begins where a piece does, so it needs nothing from the text before. It reports the start of a
//! piece only when its own bytes prove it, and never skips one, so the next block can begin at the last
//! start. `pattern` takes over when a block proves none.

use fearless_simd::{Simd, u8x64};

use super::bits::{before, between, bit, closed, equal, extend, firsts, load, positions};
use super::layout::Class;
use super::pattern::{Pattern, contraction};

/// Up to 64 bytes of text, with a mask for each class. Every byte of a character has the character's class.
pub(super) struct Block<'a> {
    pattern: Pattern,
    /// The text from the block's start on.
    text: &'a str,
    /// The bytes before the end of the text and before any character that is left to `pattern`.
    known: u64,
    /// The place after the last byte of the text, if all before it are known.
    end: u64,
    /// The bytes of a character after its first.
    trailing: u64,
    upper: u64,
    lower: u64,
    caseless: u64,
    pub(super) digit: u64,
    newline: u64,
    /// White space but for newlines.
    blank: u64,
    space: u64,
    slash: u64,
    apostrophe: u64,
}

impl<'a> Block<'a> {
    /// `vector` holds the first bytes of `text`, and `classes` their classes where not ASCII.
    #[inline(always)]
    pub(super) fn new<S: Simd>(
        pattern: Pattern,
        text: &'a str,
        vector: u8x64<S>,
        classes: &[u8],
    ) -> Self {
        let end = bit(text.len());
        let known = before(end);
        let newline = equal(vector, b'\n') | equal(vector, b'\r');
        let space = equal(vector, b' ');
        let mut block = Self {
            pattern,
            text,
            known,
            end,
            trailing: 0,
            upper: between(vector, b'A', b'Z'),
            lower: between(vector, b'a', b'z'),
            caseless: 0,
            digit: between(vector, b'0', b'9'),
            newline,
            blank: space | between(vector, b'\t', b'\r') & !newline,
            space,
            slash: equal(vector, b'/'),
            apostrophe: equal(vector, b'\''),
        };
        let beyond_ascii = between(vector, 0x80, 0xff) & known;
        if beyond_ascii != 0 {
            block.trailing = between(vector, 0x80, 0xbf);
            block.add_classes(load(vector.simd, classes, 0), beyond_ascii);
        }
        block
    }

    /// Gives their `classes` to the bytes in `mask`.
    #[inline(always)]
    fn add_classes<S: Simd>(&mut self, classes: u8x64<S>, mask: u64) {
        self.upper |= equal(classes, Class::UPPER.0) & mask;
        self.lower |= equal(classes, Class::LOWER.0) & mask;
        self.caseless = equal(classes, Class::CASELESS.0) & mask;
        // The rules below take a digit or a blank to be one byte.
        let mut rare = (equal(classes, Class::NUMBER.0) | equal(classes, Class::BLANK.0)) & mask;
        if self.pattern == Pattern::O200k {
            // A mark is a letter, except that after punctuation it may be more punctuation.
            let marks = equal(classes, Class::MARK.0) & mask;
            self.caseless |= marks;
            rare |= marks & self.symbols() << 1;
        }
        if rare != 0 {
            self.known &= before(rare);
            self.end = 0;
        }
    }

    #[inline(always)]
    fn letters(&self) -> u64 {
        self.upper | self.lower | self.caseless
    }

    #[inline(always)]
    fn symbols(&self) -> u64 {
        !(self.letters() | self.digit | self.newline | self.blank)
    }

    /// Where pieces start after the first, with the end of the text.
    #[inline(always)]
    pub(super) fn starts(&self) -> u64 {
        // Punctuation takes the newlines after it into its piece.
        let tail_bytes = match self.pattern {
            Pattern::O200k => self.newline | self.slash,
            Pattern::Cl100k => self.newline,
        };
        let tails = extend(self.newline & self.symbols() << 1, tail_bytes);
        let punctuation = firsts(self.symbols() & !tails) & !(self.space << 1);

        // A word takes one blank before it, or one symbol that would have started a piece.
        let first_symbols = extend(punctuation, punctuation | self.trailing);
        let prefixed = (self.blank | first_symbols) << 1;
        let words = firsts(self.letters()) & !prefixed;

        let starts = punctuation | words | self.number_starts() | self.whitespace_starts(tails);
        let starts = match self.pattern {
            Pattern::O200k => self.join_contractions(self.proven(starts | self.case_starts())),
            Pattern::Cl100k => self.split_contractions(self.proven(starts)),
        };
        starts & !1
    }

    #[inline(always)]
    fn proven(&self, starts: u64) -> u64 {
        starts & self.known | self.end
    }

    /// Every third digit of a run.
    #[inline(always)]
    fn number_starts(&self) -> u64 {
        let mut starts = firsts(self.digit);
        // The digits that have `stride` more before them.
        let mut deep = self.digit & self.digit << 1 & self.digit << 2 & self.digit << 3;
        for stride in [3, 6, 12, 24, 48] {
            // Numbers of up to 12 digits are too usual to be worth a branch.
            if stride > 6 && deep == 0 {
                break;
            }
            starts |= starts << stride & deep;
            deep &= deep << stride;
        }
        starts
    }

    /// A run of white space is cut after its last newline and before its last blank.
    #[inline(always)]
    fn whitespace_starts(&self, tails: u64) -> u64 {
        let whitespace = (self.blank | self.newline) & !tails;
        let visible = self.known & !(self.blank | self.newline);
        let closers = match self.pattern {
            Pattern::O200k => visible | self.end,
            Pattern::Cl100k => visible,
        };
        let indents = closed(self.newline << 1 & self.blank, self.blank & self.known, closers);
        firsts(whitespace) | indents | self.blank & visible >> 1
    }

    /// Where o200k_base cuts a run of letters: at a capital once there has been lower case, and
    /// before capitals that end the run after a caseless letter.
    #[inline(always)]
    fn case_starts(&self) -> u64 {
        if self.caseless == 0 {
            return self.upper & self.lower << 1;
        }
        let after_lower = extend(self.lower, self.lower | self.caseless) << 1;
        let closers = self.known & !self.letters() | self.end;
        let last_capitals =
            closed(self.caseless << 1 & self.upper, self.upper & self.known, closers);
        self.upper & after_lower | last_capitals
    }

    /// In o200k_base a contraction ends the word before it.
    #[inline(always)]
    fn join_contractions(&self, mut starts: u64) -> u64 {
        for at in positions(self.apostrophe & self.letters() << 1 & self.known) {
            let Some(after) = self.contraction_end(at) else {
                continue;
            };
            let word = before(bit(at));
            if after & starts & !(self.letters() | self.apostrophe) == 0 {
                // What follows was read as if it went on from a word, or is out of view.
                return starts & word | self.proven(after) & after;
            }
            starts &= word | !before(after);
        }
        starts
    }

    /// In cl100k_base a contraction is a piece of its own.
    #[inline(always)]
    fn split_contractions(&self, mut starts: u64) -> u64 {
        for at in positions(self.apostrophe & starts & self.known) {
            starts |= self.contraction_end(at).unwrap_or(0) & self.known;
        }
        starts
    }

    /// The bit after a contraction that starts `at`, which is zero if it is beyond the block.
    #[inline(always)]
    fn contraction_end(&self, at: usize) -> Option<u64> {
        let rest = contraction(&self.text[at..])?;
        Some(bit(self.text.len() - rest.len()))
    }
}
