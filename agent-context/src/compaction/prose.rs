//! Picks the values out of running text.

use crate::records::is_name;

/// The most words in one value, as in a name or a telephone number.
const MAX_WORDS: usize = 5;

/// Whether a word looks like a code, a number, an address or a path: something that cannot be guessed.
pub(super) fn is_identifier(word: &str) -> bool {
    let is_joined =
        word.trim_matches(|c: char| !c.is_alphanumeric()).contains(['_', '@', '/', '\\']);
    let is_code = word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    !word.contains(' ') && (word.chars().any(char::is_numeric) || is_joined || is_code)
}

/// Splits text into words, keeping the punctuation inside an address, a date or a path. In a script without
/// spaces, each character is a word, and Latin text among them stays whole.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let is_inner = move |c: char| {
        is_name(c) && !is_unspaced(c) || matches!(c, '@' | '/' | '\\' | ':' | '#' | '+')
    };
    let spaced =
        text.split(move |c| !is_inner(c)).map(|word| word.trim_end_matches(['.', ':', '-']));
    spaced.filter(|word| !word.is_empty()).chain(text.matches(is_unspaced))
}

/// Whether a word looks like the name of a file, package or symbol, such as `main.rs` or `camelCase`.
pub(super) fn is_compound(word: &str) -> bool {
    let mut pairs = word.chars().zip(word.chars().skip(1));
    let joins = |(a, b): (char, char)| {
        a.is_lowercase() && b.is_uppercase() || matches!(a, '-' | '.') && b.is_alphabetic()
    };
    word.len() >= 6 && !word.contains(' ') && pairs.any(joins)
}

/// Finds the codes, numbers and names in a line. Each comes with a label, made of the two words before it.
pub(super) fn mentions(line: &str) -> Vec<(String, &str)> {
    let start = |word: &str| word.as_ptr().addr() - line.as_ptr().addr();
    let is_tag = |word: &&str| line[..start(word)].ends_with('<') && !word.contains('@');
    let is_number = |word: &str| word.trim_start_matches('+').bytes().all(|it| it.is_ascii_digit());
    let is_capitalised = |word: &str| word.starts_with(char::is_uppercase) && !is_identifier(word);

    let (mut found, mut label) = (Vec::new(), [""; 2]);
    let mut words = words(line).filter(|word| !is_tag(word)).peekable();
    while let Some(word) = words.next() {
        let (from, mut to, mut last) = (start(word), start(word) + word.len(), word);
        // Any word is capitalised at the start of a sentence.
        let before = line[..from].trim_end().chars().next_back();
        let is_name =
            is_capitalised(word) && before.is_some_and(|c| c.is_alphanumeric() || c == ',');
        for _ in 1..MAX_WORDS {
            let goes_on = |next: &&str| match line.get(to..start(next)) {
                Some(" ") if is_name => is_capitalised(next),
                // After a title or an initial.
                Some(". ") => is_name && last.len() <= 2 && is_capitalised(next),
                Some(" ") => is_number(last) && is_number(next),
                _ => false,
            };
            let Some(next) = words.next_if(goes_on) else { break };
            (to, last) = (start(next) + next.len(), next);
        }
        let value = &line[from..to];
        if value.len() >= 3 && (is_name || is_identifier(word) || is_compound(word)) {
            found.push((std::mem::take(&mut label).join(" "), value));
        } else if word.contains(char::is_alphabetic) {
            label = [label[1], word];
        }
    }
    found
}
