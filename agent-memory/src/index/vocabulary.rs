//! The stems of a tail, among which a query finds other forms of its words.

use crate::text::forms::{self, Affixes};

#[derive(Debug, Default)]
pub(super) struct Vocabulary {
    /// Apart from the text, so that a search scans four bytes a stem.
    edges: Vec<Affixes>,
    /// Where each stem ends in `text`.
    ends: Vec<usize>,
    text: String,
}

impl Vocabulary {
    /// Adds a stem that is not here yet.
    pub(super) fn add(&mut self, stem: &str) {
        if let Some(edges) = forms::edges(stem) {
            self.text.push_str(stem);
            self.edges.push(edges);
            self.ends.push(self.text.len());
        }
    }

    /// Visits each stem that shares an edge with one of `wanted`, with the place of that one.
    pub(super) fn find<'a>(
        &'a self,
        wanted: &[Option<Affixes>],
        mut visit: impl FnMut(usize, &'a str),
    ) {
        const FILTER: usize = 4_096;
        let mut filter = [false; FILTER];
        for edge in wanted.iter().flatten().flatten() {
            filter[usize::from(*edge) % FILTER] = true;
        }
        for (at, &[start, end]) in self.edges.iter().enumerate() {
            if filter[usize::from(start) % FILTER] | filter[usize::from(end) % FILTER] {
                for (place, edges) in wanted.iter().enumerate() {
                    if edges.is_some_and(|edges| edges[0] == start || edges[1] == end) {
                        visit(place, self.stem(at));
                    }
                }
            }
        }
    }

    pub(super) fn stems(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|at| self.stem(at))
    }

    pub(super) fn bytes(&self) -> usize {
        super::vec_bytes(&self.edges) + super::vec_bytes(&self.ends) + self.text.capacity()
    }

    fn stem(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[at]]
    }
}
