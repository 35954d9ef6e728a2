//! Conversations: read, generated, or spliced into as many memories as a run needs.

use agent_memory::{NewMemory, Timestamp};
use fastrand::Rng;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(crate) struct Conversation {
    pub(crate) turns: Vec<Turn>,
    pub(crate) questions: Vec<Question>,
}

#[derive(Clone, Default, Deserialize)]
pub(crate) struct Turn {
    pub(crate) id: String,
    pub(crate) thread: Option<String>,
    pub(crate) speaker: Option<String>,
    pub(crate) at: Option<Timestamp>,
    pub(crate) text: String,
}

#[derive(Default, Deserialize)]
pub(crate) struct Question {
    pub(crate) text: String,
    pub(crate) evidence: Vec<String>,
    /// In XQuAD, the language.
    pub(crate) category: Value,
}

impl From<&Turn> for NewMemory {
    fn from(turn: &Turn) -> Self {
        let Turn { id, thread, speaker, at, text } = turn.clone();
        let mut memory = Self::new(text).id(id);
        (memory.thread, memory.speaker, memory.at) = (thread, speaker, at);
        memory
    }
}

/// `count` turns in threads of 20, each the first half of one real turn and the second of another.
pub(crate) fn splice(conversations: &[Conversation], count: usize, rng: &mut Rng) -> Vec<Turn> {
    let turns: Vec<&Turn> =
        conversations.iter().flat_map(|conversation| &conversation.turns).collect();
    let middle = |text: &str| {
        text.match_indices(' ').nth(text.matches(' ').count() / 2).map_or(0, |(at, _)| at)
    };
    let turn = |number: usize| {
        let [first, second] = [(); 2].map(|()| turns[rng.usize(..turns.len())]);
        let text =
            [&first.text[..middle(&first.text)], &second.text[middle(&second.text)..]].concat();
        Turn {
            id: number.to_string(),
            thread: Some((number / 20).to_string()),
            text,
            ..first.clone()
        }
    };
    (0..count).map(turn).collect()
}

pub(crate) fn generate() -> Vec<Conversation> {
    let mut rng = Rng::with_seed(1);
    let turn = |number: usize| Turn {
        id: number.to_string(),
        thread: Some((number / 20).to_string()),
        speaker: Some(["Ana", "Ben"][number % 2].to_owned()),
        at: Some(Timestamp::UNIX_EPOCH),
        text: sentence(8..45, &mut rng),
    };
    let turns = (0..5_000).map(turn).collect();
    let question = |_| Question { text: sentence(6..14, &mut rng), ..Question::default() };
    vec![Conversation { turns, questions: (0..500).map(question).collect() }]
}

pub(crate) fn generate_passages() -> Vec<String> {
    let mut rng = Rng::with_seed(2);
    (0..1_000).map(|_| sentence(30..400, &mut rng)).collect()
}

/// Half stop words, and half made-up words whose frequencies follow Zipf's law.
fn sentence(words: std::ops::Range<usize>, rng: &mut Rng) -> String {
    const COMMON: [&str; 8] = ["the", "and", "to", "of", "was", "it", "my", "with"];
    const SYLLABLES: [&str; 16] = [
        "ba", "ko", "mi", "tu", "ra", "no", "pi", "lu", "da", "go", "fi", "zu", "ha", "vo", "ki",
        "wu",
    ];
    let count = rng.usize(words);
    let word = |_| {
        if rng.bool() {
            return COMMON[rng.usize(..COMMON.len())].to_owned();
        }
        let rank = (30.0 * 1_000_f64.powf(rng.f64())) as usize;
        (0..=rank.ilog(16)).map(|digit| SYLLABLES[rank >> (4 * digit) & 15]).collect()
    };
    let words: Vec<String> = (0..count).map(word).collect();
    words.join(" ") + ["?", ".", "."][rng.usize(..3)]
}
