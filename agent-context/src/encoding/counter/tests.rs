//! The paths that the public API does not reach on this processor, or on any known text.

use fastrand::Rng;
use fearless_simd::Level;
use tiktoken_rs::CoreBPE;

use super::tables::{self, Vocabulary};
use super::{Scratch, long};

fn vocabularies() -> Vec<(&'static Vocabulary, &'static CoreBPE)> {
    vec![
        #[cfg(feature = "o200k_base")]
        (&tables::O200K_BASE, tiktoken_rs::o200k_base_singleton()),
        #[cfg(feature = "cl100k_base")]
        (&tables::CL100K_BASE, tiktoken_rs::cl100k_base_singleton()),
    ]
}

fn levels() -> Vec<Level> {
    let best = Level::new();
    let levels = [
        Some(best),
        Some(Level::baseline()),
        #[cfg(target_arch = "x86_64")]
        best.as_sse4_2().map(Level::Sse4_2),
        #[cfg(target_arch = "x86_64")]
        best.as_avx2().map(Level::Avx2),
    ];
    levels.into_iter().flatten().collect()
}

fn random_text(rng: &mut Rng, alphabet: &str, len: usize) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    (0..len).filter_map(|_| rng.choice(&alphabet)).collect()
}

#[test]
fn every_instruction_set_gives_the_same_counts() {
    let alphabets = ["aesT'  \n\t/.12", "abcdefgh", "é漢字のA a\u{301}“😀٣"];
    for (vocabulary, reference) in vocabularies() {
        for level in levels() {
            let mut rng = Rng::with_seed(1);
            let mut counter = Scratch::new(vocabulary);
            for len in 0..200 {
                let text = random_text(&mut rng, alphabets[len % alphabets.len()], len);
                let expected = reference.count_ordinary(&text);
                assert_eq!(counter.count(level, &text), expected, "{level:?} {text:?}");
            }
        }
    }
}

#[test]
fn stretches_too_short_to_agree_are_widened() {
    let mut rng = Rng::with_seed(2);
    for (vocabulary, reference) in vocabularies() {
        for alphabet in ["a", "ab", "etaoins", "-=", "漢字の", " "] {
            for stretch in 2..40 {
                let piece = random_text(&mut rng, alphabet, 300);
                let tokens = long::count_from(vocabulary, piece.as_bytes(), stretch);
                assert_eq!(tokens, reference.count_ordinary(&piece), "{stretch} {piece:?}");
            }
        }
    }
}
