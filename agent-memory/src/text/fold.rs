//! Brings text to one spelling.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::numbers;

/// Appends the words of `text` to `words` as UTF-8: in lower case, with their accents, and with
/// spaces between them. Digits keep the [separators](numbers::SEPARATORS) between them.
pub(super) fn separate(mut text: &str, words: &mut Vec<u8>) {
    if text.is_ascii() {
        words.extend(text.bytes().map(fold_ascii));
    } else {
        while !text.is_empty() {
            let (ascii, rest) = split_run(text, true);
            let (other, rest) = split_run(rest, false);
            words.extend(ascii.bytes().map(fold_ascii));
            separate_unicode(other, words);
            text = rest;
        }
    }
    numbers::blank_punctuation(words);
}

fn split_run(text: &str, ascii: bool) -> (&str, &str) {
    let end = text.bytes().position(|byte| byte.is_ascii() != ascii);
    text.split_at(end.unwrap_or(text.len()))
}

fn fold_ascii(byte: u8) -> u8 {
    let [a, b, c] = numbers::SEPARATORS.map(|separator| byte == separator);
    let in_word = byte.is_ascii_alphanumeric() | (byte == b'\'') | a | b | c;
    if in_word { byte.to_ascii_lowercase() } else { b' ' }
}

fn separate_unicode(text: &str, words: &mut Vec<u8>) {
    // Symbols go first: normalising would turn "Acme™" into one word, "acmetm".
    let letters = text.chars().filter_map(without_symbols).nfkc().flat_map(char::to_lowercase);
    let mut letters = letters.map(ascii_digit).peekable();
    let (mut second_last, mut last) = (None, None);
    while let Some(letter) = letters.next() {
        if !is_unspaced(letter) {
            (second_last, last) = (None, None);
            match u8::try_from(letter) {
                Ok(byte @ ..0x80) => words.push(fold_ascii(byte)),
                _ => push_letter(letter, words),
            }
            continue;
        }
        // Without spaces to find words by, every pair of characters counts as one. So do three
        // letters of an alphabet, and a character that has a meaning of its own.
        if let Some(last) = last {
            push_word(&[last, letter], words);
        }
        let alone = last.is_none() && !letters.peek().copied().is_some_and(is_unspaced);
        if alone || is_word_by_itself(letter) {
            push_word(&[letter], words);
        } else if let (Some(second_last), Some(last)) = (second_last, last) {
            push_word(&[second_last, last, letter], words);
        }
        (second_last, last) = (last, Some(letter));
    }
}

fn without_symbols(character: char) -> Option<char> {
    match character {
        '’' | '‘' | 'ʼ' | '´' | '＇' => Some('\''),
        '，' | '\u{66c}' => Some(','),
        '．' | '\u{66b}' => Some('.'),
        '\u{a0}' | '\u{2007}' | '\u{2009}' | '\u{202f}' => Some('_'),
        // Soft hyphens, joiners and variation selectors change only how a word looks.
        '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}' => None,
        _ if character.is_alphanumeric() || is_combining_mark(character) => Some(character),
        _ => Some(' '),
    }
}

/// Turns a digit of another script into the ASCII one, and leaves other characters alone.
fn ascii_digit(character: char) -> char {
    let code = u32::from(character);
    let zero = match code {
        // From Devanagari to Sinhala, each script has a block of 128 with its digits in one place.
        0x900..0xe00 => code & !0x7f | 0x66,
        // Arabic, Persian, Thai, Lao, Tibetan, Burmese and Khmer.
        0x660..0x670 | 0x6f0..0x700 | 0xe50..0xe60 | 0xed0..0xee0 => code & !0xf,
        0xf20..0xf30 | 0x1040..0x1050 | 0x17e0..0x17f0 => code & !0xf,
        _ => return character,
    };
    char::from_digit(code.wrapping_sub(zero), 10).unwrap_or(character)
}

/// A word without its accents, and with one form for letters that have several.
pub(super) fn plain(word: &str) -> String {
    let mut plain = String::with_capacity(word.len());
    for letter in word.nfd().filter(|letter| !is_accent(*letter)).nfc() {
        match letter {
            'ß' => plain.push_str("ss"),
            'æ' => plain.push_str("ae"),
            'œ' => plain.push_str("oe"),
            'þ' => plain.push_str("th"),
            _ => plain.push(usual_form(letter)),
        }
    }
    plain
}

/// A word with its accents, but as "Muenchen" is typed for "München".
pub(super) fn with_umlauts_spelt_out(word: &str) -> String {
    let word = String::from_iter(word.nfc());
    if !word.contains(['ä', 'ö', 'ü']) {
        return word;
    }
    word.replace('ä', "ae").replace('ö', "oe").replace('ü', "ue").replace('ß', "ss")
}

/// For letters that Unicode does not decompose.
#[rustfmt::skip]
fn usual_form(letter: char) -> char {
    match letter {
        'ø' => 'o', 'ł' => 'l', 'đ' | 'ð' => 'd', 'ħ' => 'h', 'ı' => 'i',
        // Forms for the end of a word, in Greek and Hebrew.
        'ς' => 'σ', '\u{5da}' => '\u{5db}', '\u{5dd}' => '\u{5de}', '\u{5df}' => '\u{5e0}',
        '\u{5e3}' => '\u{5e4}', '\u{5e5}' => '\u{5e6}',
        // Arabic and Persian keyboards differ in yeh and kaf, and teh marbuta is often typed as heh.
        '\u{649}' | '\u{6cc}' => '\u{64a}', '\u{6a9}' => '\u{643}', '\u{629}' => '\u{647}',
        // Hindi writes a nasal vowel with either sign.
        '\u{901}' => '\u{902}',
        _ => letter,
    }
}

/// Marks that writers often leave out: Latin, Greek and Cyrillic accents, and Hebrew and Arabic
/// vowel points, and the nukta of Hindi. Other marks of Indic scripts, and those of Thai and kana,
/// tell words apart, so they stay.
fn is_accent(character: char) -> bool {
    matches!(character, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{93c}')
}

pub(super) fn is_unspaced(letter: char) -> bool {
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

fn push_letter(letter: char, words: &mut Vec<u8>) {
    words.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
}

fn push_word(letters: &[char], words: &mut Vec<u8>) {
    words.push(b' ');
    letters.iter().for_each(|letter| push_letter(*letter, words));
    words.push(b' ');
}

/// Arabic writes its article, and a conjunction or preposition before that, as part of the word.
pub(super) fn without_article(word: &str) -> &str {
    const ARTICLES: [&str; 6] = ["ال", "وال", "بال", "كال", "فال", "لل"];
    let noun = ARTICLES.iter().find_map(|article| word.strip_prefix(article));
    noun.filter(|noun| noun.chars().nth(1).is_some()).unwrap_or(word)
}
