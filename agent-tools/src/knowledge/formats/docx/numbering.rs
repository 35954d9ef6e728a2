//! The numbers of lists and headings, which Word does not store but counts.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::mem::{replace, take};

use quick_xml::events::BytesStart;

use super::ELEMENT_COST;
use super::styles::Styles;
use super::xml::{Item, is_on, number, value, walk};
use crate::knowledge::formats::Budget;
use crate::knowledge::formats::numeral::{Case, Numeral};

const LEVELS: usize = 9;
const MAX_PATTERN_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Numbering {
    definitions: HashMap<u32, Definition>,
    lists: HashMap<u32, List>,
}

/// An `abstractNum`. The lists that share one count on from each other.
#[derive(Default)]
struct Definition {
    levels: [Option<Level>; LEVELS],
    counts: [Option<i32>; LEVELS],
}

/// A `num`, with the levels that it overrides.
#[derive(Default)]
struct List {
    definition: Option<u32>,
    levels: [Option<Level>; LEVELS],
    starts: [Option<i32>; LEVELS],
    /// Which levels have had an item. Only the first item restarts the count.
    has_begun: [bool; LEVELS],
}

#[derive(Default)]
struct Level {
    start: i32,
    /// Such as "%1.%2", in which each digit names a level.
    pattern: String,
    numeral: Numeral,
    is_bullet: bool,
    has_no_number: bool,
    /// Whether its label writes every level in digits.
    is_legal: bool,
    /// How many of the top levels restart it, if not all above it.
    restarted_by: Option<usize>,
    style: Option<usize>,
}

impl Level {
    fn set(&mut self, name: &str, tag: &BytesStart<'_>, styles: &Styles) {
        match name {
            "start" => self.start = number(tag, "val").unwrap_or(0),
            "lvlText" => {
                let pattern = value(tag);
                self.pattern = pattern[..pattern.floor_char_boundary(MAX_PATTERN_BYTES)].into();
            }
            "numFmt" => {
                let format = value(tag);
                (self.is_bullet, self.has_no_number) = (format == "bullet", format == "none");
                self.numeral = match &*format {
                    "decimalZero" => Numeral::Padded,
                    "lowerLetter" => Numeral::RepeatedLetter(Case::Lower),
                    "upperLetter" => Numeral::RepeatedLetter(Case::Upper),
                    "lowerRoman" => Numeral::Roman(Case::Lower),
                    "upperRoman" => Numeral::Roman(Case::Upper),
                    _ => Numeral::Decimal,
                };
            }
            "isLgl" => self.is_legal = is_on(tag),
            "lvlRestart" => self.restarted_by = number(tag, "val"),
            "pStyle" => self.style = styles.find(&value(tag)),
            _ => {}
        }
    }
}

impl Numbering {
    pub(super) fn read(xml: &str, styles: &Styles, budget: &mut Budget) -> Result<Self, String> {
        let mut numbering = Self::default();
        let (mut id, mut depth, mut level) = (0, 0, Level::default());
        let (mut levels, mut list) = (<[Option<Level>; LEVELS]>::default(), List::default());
        // A definition may leave its levels to another, by way of a list style.
        let (mut owners, mut borrowers) = (HashMap::new(), HashMap::new());
        walk(xml, &mut |item| {
            budget.spend(ELEMENT_COST)?;
            match item {
                Item::Start("abstractNum", tag) => id = number(tag, "abstractNumId").unwrap_or(0),
                Item::Start("num", tag) => id = number(tag, "numId").unwrap_or(0),
                Item::Start("lvl" | "lvlOverride", tag) => {
                    depth = number(tag, "ilvl").unwrap_or(depth);
                    level = Level::default();
                }
                Item::Start("abstractNumId", tag) => list.definition = number(tag, "val"),
                Item::Start("startOverride", tag) if depth < LEVELS => {
                    list.starts[depth] = number(tag, "val");
                }
                Item::Start("styleLink", tag) => owners.extend([(value(tag), id)]),
                Item::Start("numStyleLink", tag) => borrowers.extend([(id, value(tag))]),
                Item::Start(name, tag) => level.set(name, tag, styles),
                Item::End("lvl") if depth < LEVELS => levels[depth] = Some(take(&mut level)),
                Item::End("abstractNum") => {
                    budget.spend(size_of::<Definition>())?;
                    let definition =
                        Definition { levels: take(&mut levels), counts: [None; LEVELS] };
                    numbering.definitions.insert(id, definition);
                }
                Item::End("num") => {
                    budget.spend(size_of::<List>())?;
                    numbering
                        .lists
                        .insert(id, List { levels: take(&mut levels), ..take(&mut list) });
                }
                _ => {}
            }
            Ok(())
        })?;
        let lenders: HashMap<_, _> =
            borrowers.iter().filter_map(|(id, style)| Some((*id, *owners.get(style)?))).collect();
        for id in numbering.lists.values_mut().filter_map(|list| list.definition.as_mut()) {
            *id = lenders.get(id).copied().unwrap_or(*id);
        }
        Ok(numbering)
    }

    /// Counts a paragraph, and gives its label. Without a depth, its style tells which level it is.
    pub(super) fn next(
        &mut self,
        id: u32,
        depth: Option<u8>,
        style: Option<usize>,
    ) -> Option<String> {
        // List 0 takes away the number that a style gives.
        let List { definition, levels: overrides, starts, has_begun } =
            self.lists.get_mut(&id).filter(|_| id > 0)?;
        let Definition { levels, counts } = self.definitions.get_mut(&(*definition)?)?;
        let level = |depth: usize| overrides.get(depth)?.as_ref().or(levels[depth].as_ref());
        let has_style =
            |depth: &usize| style.is_some() && level(*depth).is_some_and(|it| it.style == style);
        let depth = depth.map(usize::from).or_else(|| (0..LEVELS).find(has_style)).unwrap_or(0);
        let own = level(depth)?;
        let start = |depth: usize| starts[depth].or(level(depth).map(|it| it.start)).unwrap_or(0);
        if !replace(&mut has_begun[depth], true) && starts[depth].is_some() {
            counts[depth] = None;
        }
        for (other, count) in counts.iter_mut().enumerate() {
            let is_restarted =
                || level(other).and_then(|it| it.restarted_by).is_none_or(|by| depth < by);
            *count = match (other.cmp(&depth), *count) {
                (Ordering::Less | Ordering::Equal, None) => Some(start(other)),
                (Ordering::Equal, Some(count)) => Some(count.saturating_add(1)),
                (Ordering::Greater, _) if is_restarted() => None,
                (_, count) => count,
            };
        }
        let mut pieces = own.pattern.split('%');
        let mut label = pieces.next().filter(|_| !own.is_bullet)?.to_owned();
        for piece in pieces {
            let Some(digit @ b'1'..=b'9') = piece.bytes().next() else {
                label.extend(["%", piece]);
                continue;
            };
            let named = usize::from(digit - b'1');
            if let Some(level) = level(named).filter(|it| !it.is_bullet && !it.has_no_number) {
                let is_kept = !own.is_legal || level.numeral == Numeral::Padded;
                let numeral = if is_kept { level.numeral } else { Numeral::Decimal };
                label.push_str(&numeral.write(counts[named].unwrap_or_else(|| start(named))));
            }
            label.push_str(&piece[1..]);
        }
        Some(label.trim().to_owned()).filter(|label| !label.is_empty())
    }
}
