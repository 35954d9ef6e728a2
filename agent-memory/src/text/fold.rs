//! Brings text to one spelling: lower case, no accents, and a space between words.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Appends the folded form of `text` to `folded`, as UTF-8.
pub(super) fn fold(mut text: &str, folded: &mut Vec<u8>) {
    if text.is_ascii() {
        return folded.extend(text.bytes().map(fold_ascii));
    }
    while !text.is_empty() {
        let (ascii, rest) = split_run(text, true);
        let (other, rest) = split_run(rest, false);
        folded.extend(ascii.bytes().map(fold_ascii));
        fold_unicode(other, folded);
        text = rest;
    }
}

fn split_run(text: &str, ascii: bool) -> (&str, &str) {
    let end = text.bytes().position(|byte| byte.is_ascii() != ascii);
    text.split_at(end.unwrap_or(text.len()))
}

fn fold_ascii(byte: u8) -> u8 {
    let in_word = byte.is_ascii_alphanumeric() | (byte == b'\'');
    if in_word { byte.to_ascii_lowercase() } else { b' ' }
}

fn fold_unicode(text: &str, folded: &mut Vec<u8>) {
    // Symbols go first: normalising would turn "Acme™" into one word, "acmetm".
    let letters = text.chars().filter_map(without_symbols).nfkd();
    let letters = letters.filter(|letter| !is_accent(*letter));
    let mut previous = None;
    let mut letters = letters.flat_map(char::to_lowercase).nfc().peekable();
    while let Some(letter) = letters.next() {
        if !is_unspaced(letter) {
            previous = None;
            push_letter(letter, folded);
            continue;
        }
        // Without spaces to find words by, every pair of characters counts as one.
        if let Some(previous) = previous {
            push_word(&[previous, letter], folded);
        }
        let alone = previous.is_none() && !letters.peek().copied().is_some_and(is_unspaced);
        if alone || is_word_by_itself(letter) {
            push_word(&[letter], folded);
        }
        previous = Some(letter);
    }
}

fn without_symbols(character: char) -> Option<char> {
    match character {
        '’' | '‘' | 'ʼ' | '´' | '＇' => Some('\''),
        // Soft hyphens, joiners and variation selectors change only how a word looks.
        '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}' => None,
        _ if character.is_alphanumeric() || is_combining_mark(character) => Some(character),
        _ => Some(' '),
    }
}

/// Marks that writers often leave out: Latin, Greek and Cyrillic accents, and Hebrew and Arabic
/// vowel points. The marks of Indic scripts, Thai and kana tell words apart, so they stay.
fn is_accent(character: char) -> bool {
    matches!(character, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{640}' | '\u{64b}'..='\u{65f}')
}

fn is_unspaced(letter: char) -> bool {
    let thai_or_lao = '\u{e00}'..='\u{eff}';
    let myanmar = '\u{1000}'..='\u{109f}';
    let khmer = '\u{1780}'..='\u{17ff}';
    let kana = '\u{3005}'..='\u{30ff}';
    is_word_by_itself(letter)
        || [thai_or_lao, myanmar, khmer, kana].iter().any(|script| script.contains(&letter))
}

/// Han characters and Hangul syllables.
fn is_word_by_itself(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

fn push_letter(letter: char, folded: &mut Vec<u8>) {
    let mut buffer = [0; 4];
    let spelling = match letter {
        _ if letter.is_ascii() => return folded.push(fold_ascii(letter as u8)),
        // Letters that Unicode does not decompose.
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'þ' => "th",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ς' => "σ",
        _ => letter.encode_utf8(&mut buffer),
    };
    folded.extend_from_slice(spelling.as_bytes());
}

fn push_word(letters: &[char], folded: &mut Vec<u8>) {
    folded.push(b' ');
    for letter in letters {
        folded.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
    }
    folded.push(b' ');
}
