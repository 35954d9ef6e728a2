//! Recall on public data, which must not fall. The `memory` benchmark has the whole figures.

use agent_memory::{NewMemory, Scope};
use serde::Deserialize;

use crate::support::{ana, holding};

#[derive(Deserialize)]
struct Collection {
    turns: Vec<Turn>,
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Turn {
    id: String,
    text: String,
    thread: Option<String>,
    speaker: Option<String>,
    at: Option<agent_memory::Timestamp>,
}

#[derive(Deserialize)]
struct Question {
    text: String,
    evidence: Vec<String>,
}

/// For each collection and question, the share of its evidence that is found, of that which counts.
async fn recall(set: &str, limit: usize, counts: fn(&Turn) -> bool) -> Vec<Vec<f64>> {
    let path = format!("{}/{set}/{set}.json", std::env::var("SHARED_DATA").unwrap());
    let collections: Vec<Collection> =
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let mut all = Vec::new();
    for Collection { turns, questions } in collections {
        let memory = |turn: &Turn| {
            let mut memory = NewMemory::new(&turn.text).id(&turn.id);
            (memory.thread, memory.speaker, memory.at) =
                (turn.thread.clone(), turn.speaker.clone(), turn.at);
            memory
        };
        let (memories, mut shares) = (holding(turns.iter().map(memory)).await, Vec::new());
        for Question { text, mut evidence } in questions {
            evidence.retain(|id| turns.iter().any(|turn| turn.id == *id && counts(turn)));
            if !evidence.is_empty() {
                let hits = memories.search(&ana(), &[Scope::Agent], &text, limit).await.unwrap();
                let found = hits.iter().filter(|hit| evidence.contains(&hit.id)).count();
                shares.push(found as f64 / evidence.len() as f64);
            }
        }
        all.push(shares);
    }
    all
}

#[track_caller]
fn assert_at_least(shares: &[f64], floor: f64) {
    let percent = 100.0 * shares.iter().sum::<f64>() / shares.len() as f64;
    assert!(percent >= floor, "recall is {percent:.1}, and should be at least {floor}");
}

#[tokio::test]
#[ignore = "needs the public data in $SHARED_DATA"]
async fn on_chats_with_an_assistant() {
    assert_at_least(&recall("beam", 10, |_| true).await.concat(), 52.0);
    let by_assistant = |turn: &Turn| turn.speaker.as_deref() == Some("assistant");
    assert_at_least(&recall("beam", 10, by_assistant).await.concat(), 15.5);
}

#[tokio::test]
#[ignore = "needs the public data in $SHARED_DATA"]
async fn on_chats_between_people() {
    assert_at_least(&recall("locomo", 10, |_| true).await.concat(), 81.4);
}

#[tokio::test]
#[ignore = "needs the public data in $SHARED_DATA"]
async fn in_twelve_languages() {
    // BM25 over Snowball stems, told the language: ar, de, el, en, es, hi, ro, ru, th, tr, vi, zh.
    let snowball = [87.7, 86.9, 88.7, 92.8, 90.4, 90.5, 91.3, 89.1, 87.1, 85.8, 90.5, 92.0];
    let languages = recall("xquad", 1, |_| true).await;
    assert_at_least(&languages.concat(), 91.5);
    for (shares, snowball) in languages.iter().zip(snowball) {
        assert_at_least(shares, snowball - 1.0);
    }
}
