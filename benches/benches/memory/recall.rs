//! What a search finds.

use std::path::Path;

use agent_core::{BoxError, Identity, ThreadKey};
use agent_memory::{Memories, NewMemory, Rules, Scope};
use benches::print_table;
use fastrand::Rng;

use crate::data::{Conversation, Question};
use crate::fts5::{Fts5, expression};

const CUTS: [usize; 3] = [5, 10, 20];

type Switch = fn(Rules, bool) -> Rules;

const RULES: [(&str, Switch); 6] = [
    ("neighbours", Rules::neighbours),
    ("threads", Rules::threads),
    ("dates", Rules::dates),
    ("speakers", Rules::speakers),
    ("when", Rules::when),
    ("statements", Rules::statements),
];

/// One scope's memories, and the questions asked of it.
struct Set<'a> {
    key: ThreadKey,
    memories: Vec<NewMemory>,
    questions: &'a [Question],
}

/// The share of each question's evidence among the first results, averaged over questions.
#[derive(Default)]
struct Recall {
    sums: [f64; 3],
    questions: f64,
}

impl Recall {
    fn count(&mut self, question: &Question, found: &[String]) {
        self.questions += 1.0;
        for (sum, cut) in self.sums.iter_mut().zip(CUTS) {
            let hit = |id: &&String| found.iter().take(cut).any(|found| found == *id);
            *sum += question.evidence.iter().filter(hit).count() as f64
                / question.evidence.len() as f64;
        }
    }

    fn row(&self, name: &str) -> Vec<String> {
        let cells = self.sums.map(|sum| format!("{:.1}", 100.0 * sum / self.questions));
        [name.to_owned()].into_iter().chain(cells).collect()
    }
}

pub(crate) async fn conversations(conversations: &[Conversation]) -> Result<(), BoxError> {
    let sets: Vec<Set<'_>> = (conversations.iter().enumerate())
        .map(|(number, conversation)| Set {
            key: key(number),
            memories: conversation.turns.iter().map(NewMemory::from).collect(),
            questions: &conversation.questions,
        })
        .collect();
    let memories = fill(Memories::in_memory(), &sets).await?;
    let mut rows = against_peer(&memories, &sets).await?;
    for (name, switch) in RULES {
        let rules = switch(Rules::default(), false);
        rows.push(
            ours(&memories.clone().with_rules(rules), &sets)
                .await?
                .row(&format!("without `{name}`")),
        );
    }
    #[cfg(feature = "local-embedder")]
    {
        let memories =
            Memories::in_memory().with_embedder(agent_models::LocalEmbedder::from_hub().await?);
        rows.push(ours(&fill(memories, &sets).await?, &sets).await?.row("with all-MiniLM-L6-v2"));
    }
    print_table(&["Evidence recall on conversations", "@5", "@10", "@20"], &rows);
    Ok(())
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
        Question { text: picked.join(" "), evidence: vec![number.to_string()] }
    };
    let questions: Vec<Question> = (0..passages.len()).map(question).collect();
    let memories = passages
        .iter()
        .enumerate()
        .map(|(number, text)| NewMemory::new(text).id(number.to_string()));
    let sets = [Set { key: key(0), memories: memories.collect(), questions: &questions }];
    let rows = against_peer(&fill(Memories::in_memory(), &sets).await?, &sets).await?;
    print_table(&["Recall of a known passage", "@5", "@10", "@20"], &rows);
    Ok(())
}

async fn against_peer(memories: &Memories, sets: &[Set<'_>]) -> Result<Vec<Vec<String>>, BoxError> {
    let none = RULES.iter().fold(Rules::default(), |rules, (_, switch)| switch(rules, false));
    Ok(vec![
        peer(sets)?.row("FTS5"),
        ours(&memories.clone().with_rules(none), sets).await?.row("ours, no rules"),
        ours(memories, sets).await?.row("ours"),
    ])
}

fn key(number: usize) -> ThreadKey {
    ThreadKey::new(Identity::for_tenant(number.to_string()), "agent", "thread")
}

async fn fill(memories: Memories, sets: &[Set<'_>]) -> Result<Memories, BoxError> {
    for set in sets {
        let added = memories.add(&set.key, Scope::Agent, set.memories.clone()).await?;
        if !added.not_embedded.is_empty() {
            return Err("the embedder failed; check that its model can be downloaded".into());
        }
    }
    Ok(memories)
}

async fn ours(memories: &Memories, sets: &[Set<'_>]) -> Result<Recall, BoxError> {
    let mut recall = Recall::default();
    for set in sets {
        for question in set.questions {
            let hits = memories.search(&set.key, &[Scope::Agent], &question.text, 20).await?;
            recall.count(question, &hits.into_iter().map(|hit| hit.id).collect::<Vec<_>>());
        }
    }
    Ok(recall)
}

fn peer(sets: &[Set<'_>]) -> Result<Recall, BoxError> {
    let mut recall = Recall::default();
    for set in sets {
        let mut peer = Fts5::create(Path::new(":memory:"))?;
        peer.add(
            None,
            set.memories
                .iter()
                .map(|memory| (memory.id.as_deref().unwrap_or_default(), &*memory.text)),
        )?;
        for question in set.questions {
            let rows = peer.search(None, &expression(&question.text), 20)?;
            recall.count(question, &rows.into_iter().map(|(id, _)| id).collect::<Vec<_>>());
        }
    }
    Ok(recall)
}
