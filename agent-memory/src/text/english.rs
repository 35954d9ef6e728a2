//! What search knows of English.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

/// "anna's" is "anna" and "don't" is "dont". `None` for any other use of an apostrophe.
pub(super) fn without_contraction(word: &str) -> Option<Cow<'_, str>> {
    match word.rsplit_once('\'')? {
        (head, "s" | "m" | "d" | "ll" | "re" | "ve") => Some(head.into()),
        (head, "t") => Some([head, "t"].concat().into()),
        _ => None,
    }
}

/// The form that all inflections of a word share.
pub(super) fn stem(word: &str) -> Cow<'_, str> {
    if !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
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

/// Whether a reply opens by saying that the speaker does not know, and offers nothing in its place.
pub(crate) fn admits_ignorance(reply: &str) -> bool {
    let words = super::words(reply);
    let is = |word: &String, choices: &[&str]| choices.contains(&&**word);
    let denies = |words: &[String]| match words {
        [not, rest @ ..] if is(not, &["not", "dont", "cannot", "cant"]) => match rest {
            [verb, ..] if is(verb, &["know", "recall", "remember"]) => true,
            // With more words, it may go on to say what there is.
            [verb, what, more @ ..] if more.len() <= 2 => {
                is(verb, &["have", "find", "see"])
                    && is(what, &["your", "that", "access", "enough"])
            }
            _ => false,
        },
        _ => false,
    };
    let opening =
        words.iter().position(|word| !is(word, &["i", "am", "sorry", "afraid", "but", "do"]));
    let rest = &words[opening.unwrap_or(0)..];
    denies(rest) && !rest.iter().any(|word| is(word, &["but", "though", "however"]))
}

/// The number of a month, from its name or the first three letters or more.
pub(crate) fn month(word: &str) -> Option<i8> {
    let named = |(_, name): &(i8, &str)| word.len() >= 3 && name.starts_with(word);
    (1..).zip(MONTHS).find(named).map(|(number, _)| number)
}

/// The number of a month, from its whole name.
pub(crate) fn whole_month(word: &str) -> Option<i8> {
    month(word).filter(|_| MONTHS.contains(&word))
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
