//! What a search finds.

use agent_core::{BoxError, Identity, ThreadKey};
use agent_memory::{Memories, NewMemory, Rules, Scope};
use benches::print_table;
use fastrand::Rng;

use crate::data::{Conversation, Question, Turn};
use crate::fts5::{Finder, Setup};

type Switch = fn(Rules, bool) -> Rules;

const RULES: [(&str, Switch); 5] = [
    ("neighbours", Rules::neighbours),
    ("threads", Rules::threads),
    ("dates", Rules::dates),
    ("speakers", Rules::speakers),
    ("statements", Rules::statements),
];

const CHAT_HEADER: [&str; 5] =
    ["Evidence recall@10", "All", "First half", "Second half", "Evidence in assistant turns"];

pub(crate) struct Sets<'a> {
    pub(crate) beam: &'a [Conversation],
    pub(crate) locomo: &'a [Conversation],
    pub(crate) xquad: &'a [Conversation],
}

impl Sets<'_> {
    pub(crate) async fn by_keywords(&self) -> Result<(), BoxError> {
        for (name, set) in [("BEAM", self.beam), ("LoCoMo", self.locomo)] {
            let memories = fill(Memories::in_memory(), set).await?;
            let mut rows = vec![
                peer(set, Setup::Plain, 10)?.chat_row("FTS5"),
                peer(set, Setup::Context, 10)?.chat_row("FTS5 with speaker, date and neighbours"),
                ours(&memories, set, 10).await?.chat_row("ours"),
            ];
            for (rule, switch) in RULES {
                let memories = memories.clone().with_rules(switch(Rules::default(), false));
                rows.push(ours(&memories, set, 10).await?.chat_row(&format!("without `{rule}`")));
            }
            println!("{name}\n");
            print_table(&CHAT_HEADER, &rows);
        }
        let memories = fill(Memories::in_memory(), self.xquad).await?;
        self.print_languages(&[
            peer(self.xquad, Setup::Plain, 1)?.language_row("FTS5"),
            peer(self.xquad, Setup::Trigrams, 1)?.language_row("FTS5 with trigrams"),
            ours(&memories, self.xquad, 1).await?.language_row("ours"),
        ]);
        Ok(())
    }

    #[cfg(feature = "local-embedder")]
    pub(crate) async fn by_meaning(&self) -> Result<(), BoxError> {
        const NAME: &str = "ours with all-MiniLM-L6-v2";
        let embedder = std::sync::Arc::new(agent_models::LocalEmbedder::from_hub().await?);
        let empty = || Memories::in_memory().with_embedder(std::sync::Arc::clone(&embedder));
        for (name, set) in [("LoCoMo", self.locomo), ("BEAM", self.beam)] {
            let row = ours(&fill(empty(), set).await?, set, 10).await?.chat_row(NAME);
            println!("{name}\n");
            print_table(&CHAT_HEADER, &[row]);
        }
        let memories = fill(empty(), self.xquad).await?;
        self.print_languages(&[ours(&memories, self.xquad, 1).await?.language_row(NAME)]);
        Ok(())
    }

    fn print_languages(&self, rows: &[Vec<String>]) {
        let languages =
            self.xquad.iter().filter_map(|set| set.questions.first()?.category.as_str());
        let header = ["XQuAD recall@1", "All", "First half", "Second half"];
        print_table(&Vec::from_iter(header.into_iter().chain(languages)), rows);
    }
}

/// The ids that a search gave for each question of each collection.
struct Found<'a> {
    set: &'a [Conversation],
    ids: Vec<Vec<Vec<String>>>,
}

impl Found<'_> {
    /// The share of a question's evidence that was found, averaged over questions. Evidence counts
    /// if `counts` says so, given the number of its collection.
    fn recall(&self, counts: impl Fn(usize, &Turn) -> bool) -> String {
        let mut shares = Vec::new();
        for (number, (collection, ids)) in self.set.iter().zip(&self.ids).enumerate() {
            for (question, ids) in collection.questions.iter().zip(ids) {
                let evidence =
                    collection.turns.iter().filter(|turn| question.evidence.contains(&turn.id));
                let evidence = Vec::from_iter(evidence.filter(|turn| counts(number, turn)));
                let found = evidence.iter().filter(|turn| ids.contains(&turn.id)).count();
                shares.extend((!evidence.is_empty()).then(|| found as f64 / evidence.len() as f64));
            }
        }
        match shares.len() {
            0 => String::new(),
            count => format!("{:.1}", 100.0 * shares.iter().sum::<f64>() / count as f64),
        }
    }

    /// The halves are every second chat. Weights are chosen on the first.
    fn chat_row(&self, name: &str) -> Vec<String> {
        vec![
            name.to_owned(),
            self.recall(|_, _| true),
            self.recall(|number, _| number % 2 == 0),
            self.recall(|number, _| number % 2 == 1),
            self.recall(|_, turn| turn.speaker.as_deref() == Some("assistant")),
        ]
    }

    /// The halves are every second of the articles that have questions. An id is "article:paragraph".
    fn language_row(&self, name: &str) -> Vec<String> {
        let article = |id: &str| id.split(':').next().and_then(|number| number.parse::<u32>().ok());
        let questions = self.set.iter().flat_map(|set| &set.questions);
        let mut asked =
            Vec::from_iter(questions.flat_map(|question| &question.evidence).map(|id| article(id)));
        asked.sort_unstable();
        asked.dedup();
        let in_half = |half, turn: &Turn| {
            asked.binary_search(&article(&turn.id)).is_ok_and(|place| place % 2 == half)
        };
        let halves = [0, 1].map(|half| self.recall(|_, turn| in_half(half, turn)));
        let languages =
            (0..self.set.len()).map(|language| self.recall(|number, _| number == language));
        [name.to_owned(), self.recall(|_, _| true)]
            .into_iter()
            .chain(halves)
            .chain(languages)
            .collect()
    }
}

/// Looks for each passage by four of its words, among two from elsewhere.
pub(crate) async fn documents(passages: &[String]) -> Result<(), BoxError> {
    let mut rng = Rng::with_seed(3);
    let words: Vec<Vec<&str>> =
        passages.iter().map(|passage| passage.split_whitespace().collect()).collect();
    let question = |number: usize| {
        let sources =
            [number, number, number, number, rng.usize(..words.len()), rng.usize(..words.len())];
        let picked: Vec<&str> =
            sources.iter().filter_map(|source| rng.choice(&words[*source]).copied()).collect();
        Question {
            text: picked.join(" "),
            evidence: vec![number.to_string()],
            ..Question::default()
        }
    };
    let turn = |(number, text): (usize, &String)| Turn {
        id: number.to_string(),
        text: text.clone(),
        ..Turn::default()
    };
    let set = [Conversation {
        turns: passages.iter().enumerate().map(turn).collect(),
        questions: (0..passages.len()).map(question).collect(),
    }];
    let memories = fill(Memories::in_memory(), &set).await?;
    let rows =
        [("FTS5", peer(&set, Setup::Plain, 10)?), ("ours", ours(&memories, &set, 10).await?)];
    let rows = rows.map(|(name, found)| vec![name.to_owned(), found.recall(|_, _| true)]);
    print_table(&["Recall of a known passage", "@10"], &rows);
    Ok(())
}

fn key(number: usize) -> ThreadKey {
    ThreadKey::new(Identity::for_tenant(number.to_string()), "agent", "thread")
}

async fn fill(memories: Memories, set: &[Conversation]) -> Result<Memories, BoxError> {
    for (number, collection) in set.iter().enumerate() {
        let turns = collection.turns.iter().map(NewMemory::from);
        if !memories.add(&key(number), Scope::Agent, turns).await?.not_embedded.is_empty() {
            return Err("the embedder failed; check that its model can be downloaded".into());
        }
    }
    Ok(memories)
}

async fn ours<'a>(
    memories: &Memories,
    set: &'a [Conversation],
    limit: usize,
) -> Result<Found<'a>, BoxError> {
    let mut ids = vec![Vec::new(); set.len()];
    for (number, collection) in set.iter().enumerate() {
        for question in &collection.questions {
            let hits =
                memories.search(&key(number), &[Scope::Agent], &question.text, limit).await?;
            ids[number].push(hits.into_iter().map(|hit| hit.id).collect());
        }
    }
    Ok(Found { set, ids })
}

fn peer(set: &[Conversation], setup: Setup, limit: usize) -> Result<Found<'_>, BoxError> {
    let search = |collection: &Conversation| {
        let finder = Finder::new(&collection.turns, setup)?;
        collection.questions.iter().map(|question| finder.ids(&question.text, limit)).collect()
    };
    Ok(Found { set, ids: set.iter().map(search).collect::<rusqlite::Result<_>>()? })
}
