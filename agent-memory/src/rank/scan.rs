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
    let within = |score: &f32| u8::from((floor < *score) & (*score <= ceiling));
    let mut slots = Vec::new();
    // Blocks are long, so that the branch on whether one has any is seldom met.
    for (number, block) in scores.chunks(u64::BITS as usize).enumerate() {
        let mut flags = [0; u64::BITS as usize];
        flags
            .iter_mut()
            .zip(block)
            .for_each(|(flag, score)| *flag = within(score));
        let eights = flags.as_chunks().0.iter().rev();
        let mut mask = eights.fold(0, |mask, eight| mask << 8 | bits(*eight));
        while mask != 0 {
            slots.push(number * flags.len() + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
    slots
}

/// Eight flags of 0 or 1 as eight bits: the product gathers them in its top byte.
fn bits(flags: [u8; 8]) -> u64 {
    u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56
}
