//! Passes over all scores, in chunks of fixed size that the compiler turns into vector instructions.

const LANES: usize = 16;

/// The highest score, or 0.
pub(super) fn highest(scores: &[f32]) -> f32 {
    let (chunks, rest) = scores.as_chunks::<LANES>();
    let mut highest = [0.0; LANES];
    for chunk in chunks {
        for (highest, score) in highest.iter_mut().zip(chunk) {
            *highest = higher(*highest, *score);
        }
    }
    highest.iter().chain(rest).copied().fold(0.0, f32::max)
}

/// Scores, with the highest of each chunk, so that a look for high ones can skip most chunks.
pub(super) struct BlockMax<'a> {
    scores: &'a [f32],
    peaks: Vec<f32>,
}

impl<'a> BlockMax<'a> {
    pub(super) fn new(scores: &'a [f32]) -> Self {
        let peak = |chunk: &[f32; LANES]| {
            let lane = |at: usize| {
                higher(higher(chunk[at], chunk[at + 4]), higher(chunk[at + 8], chunk[at + 12]))
            };
            higher(higher(lane(0), lane(2)), higher(lane(1), lane(3)))
        };
        let (chunks, rest) = scores.as_chunks();
        let peaks = chunks.iter().map(peak).chain([highest(rest)]).collect();
        Self { scores, peaks }
    }

    pub(super) fn highest(&self) -> f32 {
        highest(&self.peaks)
    }

    /// The slots whose score is above `floor` and at most `ceiling`.
    pub(super) fn between(&self, floor: f32, ceiling: f32) -> Vec<usize> {
        let (mut chunks, mut slots) = (Vec::new(), Vec::new());
        for (first, peaks) in (0..).step_by(LANES).zip(self.peaks.chunks(LANES)) {
            select(&mut chunks, first, peaks, |peak| floor < peak);
        }
        for first in chunks.into_iter().map(|chunk| chunk * LANES) {
            let scores = &self.scores[first..self.scores.len().min(first + LANES)];
            select(&mut slots, first, scores, |score| (floor < score) & (score <= ceiling));
        }
        slots
    }
}

/// Appends the places, counted from `first`, of up to [`LANES`] values that are wanted.
fn select(places: &mut Vec<usize>, first: usize, values: &[f32], wanted: impl Fn(f32) -> bool) {
    let mask = |values: &[f32]| {
        let bits = values.iter().enumerate().map(|(lane, value)| u16::from(wanted(*value)) << lane);
        bits.fold(0, |mask, bit| mask | bit)
    };
    // A known length lets the comparisons run side by side.
    let mut mask = values.first_chunk::<LANES>().map_or_else(|| mask(values), |all| mask(all));
    while mask != 0 {
        places.push(first + mask.trailing_zeros() as usize);
        mask &= mask - 1;
    }
}

/// Not `max`, whose care for NaN costs several instructions.
pub(super) fn higher(left: f32, right: f32) -> f32 {
    if left > right { left } else { right }
}
