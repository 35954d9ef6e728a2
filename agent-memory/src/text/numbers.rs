//! Numbers whose digits are grouped, as in "1,299".

use memchr::memchr3;

/// What may stand between groups in folded text. The last also stands for a space that does not break.
pub(super) const SEPARATORS: [u8; 3] = *b",._";

pub(super) fn is_separator(character: char) -> bool {
    u8::try_from(character).is_ok_and(|byte| SEPARATORS.contains(&byte))
}

/// Turns each separator that is not between two digits into a space.
pub(super) fn blank_punctuation(folded: &mut [u8]) {
    let ([a, b, c], mut from) = (SEPARATORS, 0);
    while let Some(at) = memchr3(a, b, c, &folded[from..]).map(|skipped| from + skipped) {
        let is_digit = |at: usize| folded.get(at).is_some_and(u8::is_ascii_digit);
        if !(at > 0 && is_digit(at - 1) && is_digit(at + 1)) {
            folded[at] = b' ';
        }
        from = at + 1;
    }
}

/// The digits of a grouped number, without its decimals and any unit or currency.
///
/// Countries differ in which separator is the decimal one, so only the lengths of the groups tell:
/// "1,5" and "0.125" are not grouped, and "1.299" is taken to be.
pub(super) fn ungrouped(word: &str) -> Option<String> {
    let is_digit = |character: char| character.is_ascii_digit();
    let number = word.trim_matches(|character| !is_digit(character));
    let separator = number.chars().find(|character| !is_digit(*character))?;
    // The Swiss group with an apostrophe.
    if !(is_separator(separator) || separator == '\'') || number.starts_with('0') {
        return None;
    }
    let whole = number.split(|character| !is_digit(character) && character != separator).next()?;
    let groups = Vec::from_iter(whole.split(separator));
    let [first, middle @ .., last] = &groups[..] else { return None };
    let middle_has = |digits: usize| middle.iter().all(|group| group.len() == digits);
    // India has pairs before the last three digits.
    let is_grouped =
        last.len() == 3 && [3, 2].into_iter().any(|size| first.len() <= size && middle_has(size));
    is_grouped.then(|| groups.concat())
}
