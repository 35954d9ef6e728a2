//! Chooses the SIMD instruction set for the token counter and the JSON scanner.

use std::sync::OnceLock;

use fearless_simd::Level;

static LEVEL: OnceLock<Level> = OnceLock::new();

/// The processor's best instruction set, unless a benchmark has chosen one first.
#[inline]
pub(crate) fn level() -> Level {
    *LEVEL.get_or_init(Level::new)
}

/// Limits this process to AVX2, for benchmarks. Returns false without AVX2, or if anything was already counted.
pub fn limit_to_avx2() -> bool {
    let avx2 = cfg_select! {
        target_arch = "x86_64" => Level::new().as_avx2().map(Level::Avx2),
        _ => None,
    };
    avx2.is_some_and(|level| LEVEL.set(level).is_ok())
}
