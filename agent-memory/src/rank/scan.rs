//! Passes over all scores, in chunks of fixed size that the compiler turns into vector instructions.

const LANES: usize = 16;

/// The highest score, or 0.
pub(super) fn highest(scores: &[f32]) -> f32 {
    let (chunks, rest) = scores.as_chunks::<LANES>();
    let mut highest = [0.0; LANES];
    for chunk in chunks {
        for (highest, score) in highest.iter_mut().zip(chunk) {
            // Not `max`, whose care for NaN costs several instructions.
            *highest = if *highest > *score { *highest } else { *score };
        }
    }
    highest.iter().chain(rest).copied().fold(0.0, f32::max)
}

/// The slots whose score is above `floor` and at most `ceiling`.
pub(super) fn between(scores: &[f32], floor: f32, ceiling: f32) -> Vec<usize> {
    let within = |score: f32| (floor < score) & (score <= ceiling);
    let (chunks, rest) = scores.as_chunks::<LANES>();
    let mut slots = Vec::new();
    for (number, chunk) in chunks.iter().enumerate() {
        if !chunk
            .iter()
            .fold(false, |any, score| any | (floor < *score))
        {
            continue;
        }
        let mut mask = (0..LANES).fold(0_u32, |mask, lane| {
            mask | u32::from(within(chunk[lane])) << lane
        });
        while mask != 0 {
            slots.push(number * LANES + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
    slots.extend((scores.len() - rest.len()..scores.len()).filter(|slot| within(scores[*slot])));
    slots
}
