//! Search by meaning, with embedders that fail and change.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use agent_core::{BoxError, Embedder, Identity, Passage, Retriever, async_trait};
use agent_memory::store::InMemoryStore;
use agent_memory::{LocalRetriever, Memories, Scope, Selection};

use crate::support::{add, ana, found};

/// Has one dimension for each topic, and refuses any batch that holds "poison".
#[derive(Default)]
struct Topics {
    name: &'static str,
    topics: &'static [&'static str],
    down: AtomicBool,
    calls: AtomicUsize,
}

const PETS: &str = "dog puppy";
const CARS: &str = "car vehicle";

fn embedder(name: &'static str, topics: &'static [&'static str]) -> Arc<Topics> {
    Arc::new(Topics { name, topics, ..Topics::default() })
}

#[async_trait]
impl Embedder for Topics {
    fn model(&self) -> &str {
        self.name
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BoxError> {
        self.calls.fetch_add(1, Relaxed);
        if self.down.load(Relaxed) || texts.iter().any(|text| text.contains("poison")) {
            return Err("refused".into());
        }
        let about =
            |text: &str, topic: &str| f32::from(topic.split(' ').any(|word| text.contains(word)));
        Ok(texts
            .iter()
            .map(|text| self.topics.iter().map(|topic| about(text, topic)).collect())
            .collect())
    }
}

fn everything() -> Selection {
    Selection::tenant(&ana().identity)
}

#[tokio::test]
async fn meaning_finds_what_shares_no_word() {
    let memories = Memories::in_memory().with_embedder(embedder("a", &[PETS, CARS]));
    add(&memories, ["my puppy"]).await;
    assert_eq!(found(&memories, "dog").await, ["my puppy"]);
    add(&memories, ["my car"]).await;
    assert_eq!(found(&memories, "vehicle").await, ["my car"]);
    assert!(found(&memories, "?").await.is_empty());
}

#[tokio::test]
async fn a_text_that_the_embedder_refuses_is_kept_and_named() {
    let memories = Memories::in_memory().with_embedder(embedder("a", &[PETS, CARS]));
    let added = add(&memories, ["poison ivy", "my puppy"]).await;
    assert_eq!(added.not_embedded, added.ids[..1]);
    assert_eq!(found(&memories, "ivy").await, ["poison ivy"]);
    assert_eq!(found(&memories, "dog").await, ["my puppy"]);
    assert_eq!(memories.embed_missing(&everything()).await.unwrap().failed, added.ids[..1]);
}

#[tokio::test]
async fn an_embedder_that_is_down_is_not_hammered_and_catches_up_later() {
    let model = embedder("a", &[PETS, CARS]);
    let memories = Memories::in_memory().with_embedder(Arc::clone(&model));
    model.down.store(true, Relaxed);
    let added = add(
        &memories,
        (0..200).map(|number| format!("car {number}")).chain(["my puppy".to_owned()]),
    )
    .await;
    assert_eq!((&added.not_embedded, model.calls.load(Relaxed)), (&added.ids, 2));
    assert_eq!(found(&memories, "puppy").await, ["my puppy"]);

    model.down.store(false, Relaxed);
    assert_eq!(memories.embed_missing(&everything()).await.unwrap().embedded, 201);
    assert_eq!(memories.embed_missing(&everything()).await.unwrap().embedded, 0);
    assert_eq!(found(&memories, "dog").await, ["my puppy"]);
    model.down.store(true, Relaxed);
    assert_eq!(found(&memories, "puppy").await, ["my puppy"]);
}

#[tokio::test]
async fn vectors_of_different_models_are_never_compared() {
    let successors = [
        embedder("b", &[CARS, PETS]),
        embedder("b", &[CARS, PETS, "tea"]),
        embedder("a", &[CARS, PETS, "tea"]),
    ];
    for successor in successors {
        let store = InMemoryStore::default();
        let old = Memories::new(store.clone()).with_embedder(embedder("a", &[PETS, CARS]));
        let ids = add(&old, ["my puppy", "my car", "old news"]).await.ids;

        let new = Memories::new(store).with_embedder(successor);
        assert!(found(&new, "dog").await.is_empty());
        assert_eq!(found(&new, "puppy").await, ["my puppy"]);
        assert!(new.remove(&ana(), Scope::Agent, &ids[2]).await.unwrap());
        assert_eq!(new.embed_missing(&everything()).await.unwrap().embedded, 2);
        assert_eq!(found(&new, "dog").await, ["my puppy"]);
    }
}

#[tokio::test]
async fn the_retriever_embeds_each_text_once_and_survives_a_failed_update() {
    let model = embedder("a", &[PETS, CARS]);
    let retriever = LocalRetriever::new().with_embedder(Arc::clone(&model));
    let passages = vec![Passage::new("a", "my puppy"), Passage::new("b", "my car")];
    retriever.index(passages.clone()).await.unwrap();
    retriever.index(passages.iter().rev().cloned().collect()).await.unwrap();
    assert_eq!(model.calls.load(Relaxed), 1);
    retriever.index(vec![Passage::new("c", "poison")]).await.unwrap_err();
    assert_eq!(retriever.search("dog", 5, &Identity::local()).await.unwrap(), passages[..1]);
}
