//! Closeness in meaning, by an exact scan.

use crate::index::{Index, Node, Vector};

/// The share of an adjacent turn's closeness that a turn receives.
const NEIGHBOUR_WEIGHT: f32 = 0.2;

/// For each index, by slot: from 0 for the farthest document to 1 for the closest, plus the
/// neighbours' share. Models differ in the range of their cosines, so only the order is trusted.
pub(super) fn score(indexes: &[&Index], query: &Vector, neighbours: bool) -> Vec<Vec<f32>> {
    let cosines =
        |index: &&Index| index.vectors.iter().map(|vector| vector.cosine(query)).collect();
    let cosines: Vec<Vec<Option<f32>>> = indexes.iter().map(cosines).collect();
    let all = || cosines.iter().flatten().flatten().copied();
    let highest = all().fold(f32::MIN, f32::max);
    // When all are alike, as with a single memory, they are measured from no likeness at all.
    let lowest =
        Some(all().fold(f32::MAX, f32::min)).filter(|lowest| *lowest < highest).unwrap_or(0.0);
    let scale = |cosine: f32| (cosine - lowest).max(0.0) / (highest - lowest).max(f32::EPSILON);
    let neighbour_weight = NEIGHBOUR_WEIGHT * f32::from(neighbours);
    let spread = |(index, cosines): (&&Index, &Vec<Option<f32>>)| {
        let own = |slot: usize| cosines.get(slot).copied().flatten().map_or(0.0, scale);
        let with_neighbours = |(slot, node): (usize, &Node)| {
            let [next, _, previous, _] = index.outline.neighbours(*node, slot);
            let other = |other: usize| if other == slot { 0.0 } else { own(other) };
            own(slot) + neighbour_weight * (other(previous) + other(next))
        };
        index.outline.nodes.iter().enumerate().map(with_neighbours).collect()
    };
    indexes.iter().zip(&cosines).map(spread).collect()
}
