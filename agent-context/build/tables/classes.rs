//! The class of every character, from the Unicode data that tiktoken-rs's patterns use.

use regex_syntax::hir::{self, HirKind};

use super::layout::{CLASS_BLOCK, CLASS_BLOCKS, Class};
use super::{Result, write_table};

const CLASSES: [(Class, &str); 7] = [
    (Class::UPPER, r"[\p{Lu}\p{Lt}]"),
    (Class::LOWER, r"\p{Ll}"),
    (Class::CASELESS, r"[\p{Lm}\p{Lo}]"),
    (Class::MARK, r"\p{M}"),
    (Class::NUMBER, r"\p{N}"),
    (Class::NEWLINE, r"[\r\n]"),
    (Class::BLANK, r"[\s--[\r\n]]"),
];

/// Writes each distinct block of classes, and an index from code points to blocks.
pub(super) fn write() -> Result<()> {
    let mut classes = vec![Class::SYMBOL.0; char::MAX as usize + 1];
    for (class, pattern) in CLASSES {
        let HirKind::Class(hir::Class::Unicode(set)) = regex_syntax::parse(pattern)?.into_kind()
        else {
            return Err(format!("{pattern} is not a set of characters").into());
        };
        for range in set.ranges() {
            classes[range.start() as usize..=range.end() as usize].fill(class.0);
        }
    }

    let mut blocks: Vec<&[u8]> = classes.chunks(CLASS_BLOCK).collect();
    blocks.sort_unstable();
    blocks.dedup();
    let mut index = Vec::new();
    for block in classes.chunks(CLASS_BLOCK) {
        index.push(u8::try_from(blocks.partition_point(|other| *other < block))?);
    }
    write_table("classes.index", &index)?;
    blocks.resize(CLASS_BLOCKS, &[0; CLASS_BLOCK]);
    write_table("classes", &blocks.concat())
}
