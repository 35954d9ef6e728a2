//! Puts Thai and Lao back as they are typed.

use std::ops::RangeInclusive;

/// The vowel `am`, the ring and the `aa` that it is drawn as, and the tone marks.
const SCRIPTS: [(char, char, char, RangeInclusive<char>); 2] = [
    ('\u{e33}', '\u{e4d}', '\u{e32}', '\u{e48}'..='\u{e4b}'),
    ('\u{eb3}', '\u{ecd}', '\u{eb2}', '\u{ec8}'..='\u{ecb}'),
];

/// A font draws `am` in two parts, with the syllable's tone mark between them. It is typed as one
/// letter after that mark, and a search finds only that spelling.
pub(super) fn join_vowels(text: &mut String) {
    for (am, ring, aa, tones) in SCRIPTS {
        if text.contains(ring) {
            *text = text.replace(&format!("{ring}{aa}"), &am.to_string());
            for tone in tones {
                *text = text.replace(&format!("{ring}{tone}{aa}"), &format!("{tone}{am}"));
            }
        }
    }
}
