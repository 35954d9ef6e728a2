//! The elements that are open, with HTML's rules for the end tags that may be left out.

use std::collections::HashMap;

use super::tag::{is_block, is_heading};

type Names = &'static [&'static [u8]];

const HEADINGS: Names = &[b"h1", b"h2", b"h3", b"h4", b"h5", b"h6"];
/// No tag within one of these closes an element outside it.
const SCOPES: Names = &[b"table", b"template"];

/// An element is found by its name without a search, however many are open.
pub(super) struct Stack<T> {
    open: Vec<Entry<T>>,
    /// A number for each name, which is its place in `innermost`.
    names: HashMap<Vec<u8>, usize>,
    /// The depth of the innermost open element of each name, counted from 1. It is 0 for none.
    innermost: Vec<usize>,
}

struct Entry<T> {
    name: usize,
    /// The depth of the next element of this name around it.
    namesake: usize,
    /// The depth of the innermost of [`SCOPES`] that it is, or is in.
    scope: usize,
    value: T,
}

impl<T> Stack<T> {
    pub(super) fn new() -> Self {
        Self { open: Vec::new(), names: HashMap::new(), innermost: Vec::new() }
    }

    /// About how much memory it holds.
    pub(super) fn bytes(&self) -> usize {
        self.open.capacity() * size_of::<Entry<T>>() + self.names.capacity() * 64
    }

    pub(super) fn top(&self) -> Option<&T> {
        self.open.last().map(|entry| &entry.value)
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn at(&mut self, depth: usize) -> Option<&mut T> {
        self.open.get_mut(depth.checked_sub(1)?).map(|entry| &mut entry.value)
    }

    pub(super) fn push(&mut self, name: &[u8], value: T) {
        let depth = self.open.len() + 1;
        let scope = if SCOPES.contains(&name) { depth } else { self.scope() };
        let name = self.names.get(name).copied().unwrap_or_else(|| {
            self.names.insert(name.into(), self.innermost.len());
            self.innermost.push(0);
            self.innermost.len() - 1
        });
        let namesake = std::mem::replace(&mut self.innermost[name], depth);
        self.open.push(Entry { name, namesake, scope, value });
    }

    /// Closes the innermost element, if it is at this depth or deeper.
    pub(super) fn pop_from(&mut self, depth: usize) -> Option<T> {
        if self.open.len() < depth {
            return None;
        }
        let entry = self.open.pop()?;
        self.innermost[entry.name] = entry.namesake;
        Some(entry.value)
    }

    /// The depth of the innermost element with one of these names, within the innermost scope.
    pub(super) fn find(&self, names: &[&[u8]]) -> Option<usize> {
        let depth = names.iter().filter_map(|name| self.depth(name)).max()?;
        (depth >= self.scope()).then_some(depth)
    }

    /// The depth of the element that an end tag closes.
    pub(super) fn closed_by_end(&self, name: &[u8]) -> Option<usize> {
        match name {
            b"template" => self.depth(name),
            _ if is_heading(name) => self.find(HEADINGS),
            _ => self.find(&[name]),
        }
    }

    /// The depth of the outermost element that a start tag closes.
    pub(super) fn closed_by_start(&self, name: &[u8]) -> Option<usize> {
        let child_of = |parents: Names| Some(self.find(parents)? + 1);
        let sibling = |names: Names, parents: Names| {
            self.find(names).filter(|depth| Some(*depth) > self.find(parents))
        };
        let closed = match name {
            b"td" | b"th" => child_of(&[b"tr", b"thead", b"tbody", b"tfoot", b"table"]),
            b"tr" => child_of(&[b"thead", b"tbody", b"tfoot", b"table"]),
            b"thead" | b"tbody" | b"tfoot" | b"caption" | b"colgroup" => child_of(&[b"table"]),
            b"li" => sibling(&[b"li"], &[b"ol", b"ul", b"menu"]),
            b"dd" | b"dt" => sibling(&[b"dd", b"dt"], &[b"dl"]),
            b"rb" | b"rp" | b"rt" => sibling(&[b"rb", b"rp", b"rt"], &[b"ruby"]),
            b"optgroup" => return self.find(&[name]).or_else(|| self.find(&[b"option"])),
            b"option" => return self.find(&[name]),
            _ => None,
        };
        let ends_paragraph = is_block(name) || is_heading(name) || name == b"table";
        closed.or_else(|| ends_paragraph.then(|| sibling(&[b"p"], &[b"button"]))?)
    }

    fn depth(&self, name: &[u8]) -> Option<usize> {
        Some(self.innermost[*self.names.get(name)?]).filter(|depth| *depth > 0)
    }

    fn scope(&self) -> usize {
        self.open.last().map_or(0, |entry| entry.scope)
    }
}
