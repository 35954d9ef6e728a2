//! Which layers (optional content) are switched off when the file is opened.

use std::collections::HashSet;

use lopdf::{Dictionary, Document, Object};

use super::Budget;
use super::syntax::REFERENCE_COST;

pub(super) struct Layers<'a> {
    document: &'a Document,
    off: HashSet<*const Dictionary>,
}

impl<'a> Layers<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        let get = |from: Option<&'a Dictionary>, key: &[u8]| from?.get_deref(key, document).ok();
        let dictionary = |from, key| get(from, key)?.as_dict().ok();
        let all = dictionary(document.catalog().ok(), b"OCProperties");
        let view = dictionary(all, b"D");
        let mut off = HashSet::from_iter(groups(document, get(view, b"OFF")));
        if get(view, b"BaseState").and_then(|state| state.as_name().ok()) == Some(b"OFF") {
            let on = HashSet::<_>::from_iter(groups(document, get(view, b"ON")));
            off.extend(groups(document, get(all, b"OCGs")).filter(|group| !on.contains(group)));
        }
        Self { document, off }
    }

    /// `layer` is one layer, or a condition on several.
    pub(super) fn hide(&self, layer: Option<&Object>, budget: &mut Budget) -> Result<bool, String> {
        let Some(Object::Dictionary(layer)) = layer else { return Ok(false) };
        let get = |key: &[u8]| layer.get_deref(key, self.document).ok();
        let Some(members) = get(b"OCGs") else {
            return Ok(self.off.contains(&std::ptr::from_ref(layer)));
        };
        budget.spend(REFERENCE_COST * members.as_array().map_or(1, Vec::len))?;
        let (mut has_on, mut has_off) = (false, false);
        for group in groups(self.document, Some(members)) {
            *(if self.off.contains(&group) { &mut has_off } else { &mut has_on }) = true;
        }
        Ok(match get(b"P").and_then(|policy| policy.as_name().ok()) {
            Some(b"AllOn") => has_off,
            Some(b"AllOff") => has_on,
            Some(b"AnyOff") => has_on && !has_off,
            _ => has_off && !has_on,
        })
    }
}

/// The layers of an array, or one alone.
fn groups<'a>(
    document: &'a Document,
    list: Option<&'a Object>,
) -> impl Iterator<Item = *const Dictionary> {
    let items = match list {
        Some(Object::Array(items)) => &items[..],
        one => one.map_or(&[][..], std::slice::from_ref),
    };
    let groups = items.iter().filter_map(|item| document.dereference(item).ok()?.1.as_dict().ok());
    groups.map(std::ptr::from_ref)
}
