//! What search knows of English. Words of other languages are matched as they are written.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

/// Drops what an apostrophe attaches: "anna's" is "anna", "l'ecole" is "ecole", "don't" is "dont".
pub(super) fn without_clitics(word: &str) -> Cow<'_, str> {
    let word = word.trim_matches('\'');
    match word.split_once('\'') {
        None => word.into(),
        Some((head, "s" | "m" | "d" | "ll" | "re" | "ve")) => head.into(),
        Some((head, tail)) if head.len() <= 2 && tail.len() > 2 => tail.into(),
        Some(_) => word.replace('\'', "").into(),
    }
}

/// The form that all inflections of a word share.
pub(super) fn stem(word: &str) -> Cow<'_, str> {
    // The stemmer has no business with identifiers, or with a megabyte of one letter.
    if word.len() > 32 || !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word.into();
    }
    Stemmer::create(Algorithm::English).stem(regular(word))
}

#[rustfmt::skip]
pub(super) fn is_stop_word(word: &str) -> bool {
    matches!(
        word,
        "" | "a" | "about" | "after" | "all" | "also" | "am" | "an" | "and" | "any" | "are" | "as"
        | "at" | "be" | "because" | "been" | "before" | "being" | "both" | "but" | "by" | "can"
        | "could" | "did" | "do" | "does" | "doing" | "during" | "each" | "for" | "from" | "had"
        | "has" | "have" | "having" | "he" | "her" | "here" | "hers" | "herself" | "him" | "himself"
        | "his" | "how" | "i" | "if" | "in" | "into" | "is" | "it" | "its" | "itself" | "just"
        | "me" | "more" | "most" | "my" | "myself" | "of" | "on" | "or" | "other" | "our" | "ours"
        | "out" | "over" | "own" | "she" | "should" | "so" | "some" | "such" | "than" | "that"
        | "the" | "their" | "theirs" | "them" | "themselves" | "then" | "there" | "these" | "they"
        | "this" | "those" | "through" | "to" | "too" | "up" | "very" | "was" | "we" | "were"
        | "what" | "when" | "where" | "which" | "while" | "who" | "whom" | "whose" | "why" | "with"
        | "would" | "you" | "your" | "yours" | "yourself"
    )
}

/// Whether the word places something in time.
#[rustfmt::skip]
pub(super) fn is_time_word(word: &str) -> bool {
    matches!(
        word,
        "yesterday" | "today" | "tonight" | "tomorrow" | "ago" | "last" | "next" | "recently"
        | "since" | "week" | "weeks" | "weekend" | "month" | "months" | "year" | "years" | "monday"
        | "tuesday" | "wednesday" | "thursday" | "friday" | "saturday" | "sunday"
    ) || (word != "may" && MONTHS.contains(&word))
}

/// The number of a month, from its name or the first three letters or more.
pub(crate) fn month(word: &str) -> Option<i8> {
    let named = |(_, name): &(i8, &str)| word.len() >= 3 && name.starts_with(word);
    (1..).zip(MONTHS).find(named).map(|(number, _)| number)
}

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
];

/// Questions say "did you buy" where statements say "I bought", and no stemmer joins those.
#[rustfmt::skip]
fn regular(word: &str) -> &str {
    match word {
        "ate" | "eaten" => "eat", "became" => "become", "began" | "begun" => "begin",
        "bought" => "buy", "broke" | "broken" => "break", "brought" => "bring", "built" => "build",
        "came" => "come", "caught" => "catch", "children" => "child", "chose" | "chosen" => "choose",
        "drank" => "drink", "drew" | "drawn" => "draw", "drove" | "driven" => "drive",
        "fed" => "feed", "feet" => "foot", "fell" | "fallen" => "fall", "felt" => "feel",
        "flew" | "flown" => "fly", "forgot" | "forgotten" => "forget", "fought" => "fight",
        "found" => "find", "gave" | "given" => "give", "got" | "gotten" => "get",
        "grew" | "grown" => "grow", "heard" => "hear", "held" => "hold", "kept" => "keep",
        "knew" | "known" => "know", "led" => "lead", "lost" => "lose", "made" => "make",
        "meant" => "mean", "men" => "man", "met" => "meet", "paid" => "pay", "ran" => "run",
        "rode" | "ridden" => "ride", "said" => "say", "sang" | "sung" => "sing", "sat" => "sit",
        "saw" | "seen" => "see", "sent" => "send", "shot" => "shoot", "slept" => "sleep",
        "sold" => "sell", "spent" => "spend", "spoke" | "spoken" => "speak",
        "stole" | "stolen" => "steal", "stood" => "stand", "swam" => "swim", "taught" => "teach",
        "teeth" => "tooth", "thought" => "think", "threw" | "thrown" => "throw", "told" => "tell",
        "took" | "taken" => "take", "went" | "gone" | "goes" => "go", "woke" => "wake",
        "women" => "woman", "won" => "win", "wore" | "worn" => "wear",
        "wrote" | "written" => "write",
        _ => word,
    }
}
