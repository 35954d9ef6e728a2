//! Closeness in meaning, by an exact scan.

use crate::index::{Index, Node, Vector};

/// The share of an adjacent turn's closeness that a turn receives.
const NEIGHBOUR_WEIGHT: f32 = 0.2;

/// What the closest document gains, beside a keyword score that runs from 0 to 1. With more, a
/// model that does not know the language would overrule keywords that are right.
const WEIGHT: f32 = 0.3;
/// Enough to list documents below the average in order, where results have room for them.
const ORDER_WEIGHT: f32 = 0.001;

/// For each index, by slot: from 0 for a document of average closeness to [`WEIGHT`] for the closest,
/// plus the neighbours' share. Cosines are scaled because their range differs between models.
pub(super) fn score(indexes: &[&Index], query: &Vector, neighbours: bool) -> Vec<Vec<f32>> {
    let cosines =
        |index: &&Index| index.vectors.iter().map(|vector| vector.cosine(query)).collect();
    let cosines: Vec<Vec<Option<f32>>> = indexes.iter().map(cosines).collect();
    let all = || cosines.iter().flatten().flatten().copied();
    let highest = all().fold(f32::MIN, f32::max);
    let mean = (all().map(f64::from).sum::<f64>() / all().count() as f64) as f32;
    let lowest = all().fold(f32::MAX, f32::min);
    let share = |cosine: f32, base: f32| {
        // When all are equal, as with a single memory, they are measured from zero.
        let base = if base < highest { base } else { 0.0 };
        (cosine - base).max(0.0) / (highest - base).max(f32::EPSILON)
    };
    let scale = |cosine| WEIGHT * share(cosine, mean) + ORDER_WEIGHT * share(cosine, lowest);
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
