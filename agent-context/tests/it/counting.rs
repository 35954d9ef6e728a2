//! Token counts, against tiktoken-rs.

use std::{fs, thread};

use agent_context::Encoding;
use fastrand::Rng;
use serde_json::json;
use tiktoken_rs::CoreBPE;

use crate::public_data;

/// Every class that the patterns tell apart, at each length in UTF-8, and their special cases.
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "a", "b", " the", "ing", "A", "E", "é", "É", "я", "Я", "ǅ", "ʰ", "ａ", "Ａ", "𝐀", "𝐚", "\u{212a}",
    "'", "'", "’", "'s", "s", "S", "ſ", "t", "m", "D", "l", "lL", "re", "Ve",
    "漢", "字", "の", "です", "ー", "한", "니다", "ก", "ा", "ั", "\u{301}", "\u{fe0f}", "\u{e0100}", "𠀀",
    "1", "23", "4567890", "٣", "²", "Ⅷ", "１", "𝟘",
    " ", " ", "    ", "\t", "\n", "\r", "\r\n", "\u{b}", "\u{85}", "\u{a0}", "\u{2028}", "\u{3000}",
    "/", ".", "-", "_", "\"", "“", "。", "©", "😀", "\0", "\u{1c}", "\u{200b}", "\u{feff}", "\u{10ffff}",
    "<|endoftext|>",
];

fn references() -> [(Encoding, &'static CoreBPE); 2] {
    [
        (Encoding::O200kBase, tiktoken_rs::o200k_base_singleton()),
        (Encoding::Cl100kBase, tiktoken_rs::cl100k_base_singleton()),
    ]
}

#[track_caller]
fn assert_exact(text: &str) {
    for (encoding, reference) in references() {
        let expected = reference.count_ordinary(text);
        assert_eq!(encoding.count(text), expected, "{encoding:?} {text:?}");
    }
}

/// Draws on a few fragments only, so that they meet each other and form runs.
fn awkward_text(rng: &mut Rng, fragments: usize) -> String {
    let kinds = rng.usize(1..12);
    let chosen = rng.choose_multiple(AWKWARD.iter().copied(), kinds);
    (0..fragments).map(|_| chosen[rng.usize(..kinds)]).collect()
}

fn random_text(rng: &mut Rng, alphabet: &str, len: usize) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    (0..len).filter_map(|_| rng.choice(&alphabet)).collect()
}

#[test]
fn known_texts_have_their_known_counts() {
    for (text, cl100k, o200k) in [
        ("", 0, 0),
        ("hello world", 2, 2),
        ("お誕生日おめでとう", 9, 8),
        ("<|endoftext|>", 7, 7),
        (".\n/", 2, 1),
        ("1234567", 3, 3),
        ("a'ſ", 4, 3),
    ] {
        assert_eq!(Encoding::Cl100kBase.count(text), cl100k, "{text:?}");
        assert_eq!(Encoding::O200kBase.count(text), o200k, "{text:?}");
    }
}

#[test]
fn awkward_strings_are_exact() {
    let mut rng = Rng::with_seed(1);
    for (strings, most_fragments) in [(10_000, 10), (3_000, 120), (20, 5_000)] {
        for _ in 0..strings {
            let fragments = rng.usize(1..=most_fragments);
            assert_exact(&awkward_text(&mut rng, fragments));
        }
    }
}

#[test]
fn counts_are_exact_across_the_edges_of_windows_and_batches() {
    let mut rng = Rng::with_seed(2);
    for offset in (50..70).chain(4_025..4_035).chain(4_085..4_100) {
        let filler = &"some words ".repeat(400)[..offset];
        for _ in 0..5 {
            assert_exact(&format!("{filler}{}", awkward_text(&mut rng, 8)));
        }
    }
}

#[test]
fn pieces_of_every_size_are_exact() {
    let mut rng = Rng::with_seed(3);
    let sizes = (1..70).chain([255, 256, 257, 264, 2_047, 2_049, 4_095, 4_096, 9_000]);
    for size in sizes {
        for alphabet in ["a", "ACGT", "etaoinshr", " ", " \n", "-=", "\0", "яон", "漢字のです"]
        {
            assert_exact(&random_text(&mut rng, alphabet, size));
        }
    }
}

/// Neighbours in rank often share a script, and some tokens hold only part of a character.
#[test]
fn tokens_side_by_side_are_exact() {
    let mut rng = Rng::with_seed(4);
    for (_, reference) in references() {
        for _ in 0..2_000 {
            let near = rng.u32(..99_000);
            let ranks: Vec<u32> = (0..6).map(|_| near + rng.u32(..1_000)).collect();
            assert_exact(&String::from_utf8_lossy(&reference.decode_bytes(&ranks).unwrap()));
        }
    }
}

#[test]
fn characters_from_all_of_unicode_are_exact() {
    let mut rng = Rng::with_seed(5);
    for last in ['\u{7ff}', '\u{ffff}', '\u{1ffff}', char::MAX] {
        for _ in 0..1_000 {
            let (first, second) = (rng.char(..=last), rng.char(..=last));
            assert_exact(&format!("a{first}B {first}{second}'s1{second}.\n"));
        }
    }
}

/// tiktoken-rs overflows a stack on the spaces, so these counts are by arithmetic: the longest
/// tokens that runs settle into are 8 letters, 128 spaces and 3 digits.
#[test]
fn a_million_of_one_character_is_counted() {
    for &encoding in Encoding::BUILT_IN {
        for (character, tokens) in [("a", 125_000), (" ", 7_813), ("7", 333_334)] {
            assert_eq!(encoding.count(&character.repeat(1_000_000)), tokens);
        }
    }
}

#[test]
fn counts_stay_exact_when_the_memo_overflows() {
    let mut rng = Rng::with_seed(6);
    let words: Vec<String> =
        (0..12_000).map(|index| random_text(&mut rng, "etaoinshr", [6, 50][index % 2])).collect();
    let text = words.join(" ");
    let expected = tiktoken_rs::o200k_base_singleton().count_ordinary(&text);
    for _ in 0..2 {
        assert_eq!(Encoding::O200kBase.count(&text), expected);
    }
}

#[test]
fn more_threads_than_counters_get_exact_counts_on_small_stacks() {
    let mut rng = Rng::with_seed(7);
    let texts: Vec<String> = (0..100).map(|_| awkward_text(&mut rng, 2_000)).collect();
    thread::scope(|scope| {
        for text in &texts {
            let expected = tiktoken_rs::o200k_base_singleton().count_ordinary(text);
            let count = move || assert_eq!(Encoding::O200kBase.count(text), expected);
            let small_stack = thread::Builder::new().stack_size(512 * 1024);
            small_stack.spawn_scoped(scope, count).unwrap();
        }
    });
}

#[test]
fn a_model_name_gives_its_encoding() {
    for (model, encoding) in [
        ("gpt-4o-2024-05-13", Some(Encoding::O200kBase)),
        ("gpt-5.4-mini", Some(Encoding::O200kBase)),
        ("gpt-oss-20b", Some(Encoding::O200kBase)),
        ("ft:gpt-4o:org:name:id", Some(Encoding::O200kBase)),
        ("gpt-4", Some(Encoding::Cl100kBase)),
        ("text-embedding-3-small", Some(Encoding::Cl100kBase)),
        ("text-davinci-003", None),
        ("claude-sonnet-4-5", None),
        ("", None),
    ] {
        assert_eq!(Encoding::for_model(model), encoding, "{model}");
    }
}

#[test]
fn encodings_go_by_their_usual_names() {
    let names = json!(["o200k_base", "cl100k_base"]);
    assert_eq!(json!(Encoding::BUILT_IN), names);
    let read: Vec<Encoding> = serde_json::from_value(names).unwrap();
    assert_eq!(read, Encoding::BUILT_IN);

    let schema = json!(schemars::schema_for!(Encoding));
    assert_eq!(schema["oneOf"][0]["const"], "o200k_base");
    assert_eq!(schema["oneOf"][1]["const"], "cl100k_base");
}

#[test]
#[ignore = "needs the public texts, in the folder that SHARED_DATA names"]
fn public_texts_are_exact() {
    for name in ["agent", "prose", "json", "cjk"] {
        let file = fs::read(public_data::path(&format!("text/{name}.json"))).unwrap();
        let messages: Vec<String> = serde_json::from_slice(&file).unwrap();
        assert!(!messages.is_empty());
        for message in &messages {
            assert_exact(message);
        }
        assert_exact(&messages[..20].concat());
    }
}
