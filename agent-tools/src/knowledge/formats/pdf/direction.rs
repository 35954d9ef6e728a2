//! Puts text that runs from right to left into the order in which it is read.

/// Hebrew and Arabic letters, but not their digits.
pub(super) fn is_right_to_left(text: &str) -> bool {
    let in_script = |letter| matches!(letter, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
    text.chars().any(|letter| in_script(letter) && !letter.is_numeric())
}

/// A line runs the way of most of its letters.
pub(super) fn runs_right_to_left<'a>(pieces: impl Iterator<Item = &'a str> + Clone) -> bool {
    let is_latin = |piece: &&str| piece.contains(|letter: char| letter.is_ascii_alphabetic());
    pieces.clone().filter(|piece| is_right_to_left(piece)).count() > pieces.filter(is_latin).count()
}

/// A page has glyphs from left to right, whichever way they are read. Stretches of the other
/// direction run against their line.
pub(super) fn into_reading_order(pieces: &mut [&str], is_reversed: bool) {
    if is_reversed {
        pieces.reverse();
    }
    let runs = |piece: &str, reversed: bool| {
        let is_text = is_right_to_left(piece) || piece.contains(char::is_alphanumeric);
        is_text && is_right_to_left(piece) == reversed
    };
    let against = |piece: &str| runs(piece, !is_reversed);
    for run in pieces.split_mut(|piece| runs(piece, is_reversed)) {
        let (first, last) = (
            run.iter().position(|piece| against(piece)),
            run.iter().rposition(|piece| against(piece)),
        );
        if let (Some(first), Some(last)) = (first, last) {
            run[first..=last].reverse();
        }
    }
}
