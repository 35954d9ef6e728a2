//! Search by meaning, with embedders that fail and change.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use agent_core::{BoxError, Embedder, Identity, Passage, Retriever, async_trait};
use agent_memory::store::{Filter, InMemoryStore, Namespace, Store};
use agent_memory::{LocalRetriever, Memories, Scope, Selection, Timestamp};
use tracing::span;

use crate::support::{add, ana, found};

/// Has one dimension for each topic, and refuses any batch that holds "poison".
#[derive(Default)]
struct Topics {
    name: &'static str,
    topics: &'static [&'static str],
    down: AtomicBool,
    calls: AtomicUsize,
    texts: AtomicUsize,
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
        self.texts.fetch_add(texts.len(), Relaxed);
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
async fn an_embedder_that_misreads_a_language_does_not_overrule_keywords() {
    let memories = Memories::in_memory().with_embedder(embedder("a", &["dove oggi", "dorme"]));
    add(&memories, ["gatto nero dorme", "oggi vestito nero", "piove ancora molto"]).await;
    assert_eq!(found(&memories, "dove gatto nero").await[0], "gatto nero dorme");
}

#[tokio::test]
async fn the_closest_in_meaning_has_a_place_among_incidental_keyword_matches() {
    let texts = ["I like tea", "I like jazz", "I like rain", "Rex is my dog"];
    let topics = embedder("a", &["pet dog", "tea jazz rain"]);
    let memories = Memories::in_memory().with_embedder(Arc::clone(&topics));
    add(&memories, texts).await;
    let hits = memories.search(&ana(), &Scope::ALL, "Which pet do I like?", 2).await.unwrap();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| &*hit.text)), [texts[2], texts[3]]);

    let retriever = LocalRetriever::new().with_embedder(topics);
    retriever.index(texts.map(|text| Passage::new("a", text)).into()).await.unwrap();
    let passages = retriever.search("Which pet do I like?", 2, &Identity::local()).await.unwrap();
    assert_eq!(passages[1].text, texts[3]);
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

/// Indexes these texts as a new process would, and gives how many it embedded.
async fn load(memories: &Memories, model: &Arc<Topics>, texts: &[&str]) -> (LocalRetriever, usize) {
    let retriever = LocalRetriever::new().with_embedder(Arc::clone(model)).with_store(memories);
    model.texts.store(0, Relaxed);
    retriever.index(texts.iter().map(|text| Passage::new("a", *text)).collect()).await.unwrap();
    (retriever, model.texts.load(Relaxed))
}

async fn best(retriever: &LocalRetriever, query: &str) -> String {
    retriever.search(query, 1, &Identity::local()).await.unwrap().remove(0).text
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_passage_is_embedded_once_for_each_model_across_processes() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Memories::sqlite(folder.path().join("agents.db"));
    let (model, other) = (embedder("a", &[PETS, CARS]), embedder("b", &[CARS, PETS]));
    assert_eq!(load(&open(), &model, &["my puppy", "my car", "my car"]).await.1, 2);
    let (retriever, embedded) = load(&open(), &model, &["my car", "my puppy", "tea"]).await;
    assert_eq!((embedded, &*best(&retriever, "dog").await), (1, "my puppy"));
    assert_eq!(load(&open(), &other, &["my puppy", "my car"]).await.1, 2);
    assert_eq!(load(&open(), &model, &["my puppy", "my car"]).await.1, 0);
    let local = Selection::tenant(&Identity::local());
    assert_eq!(open().export(&local).await.unwrap().memories, []);

    // The same name, with vectors of another length.
    let (changed, texts) = (embedder("a", &["tea", CARS, PETS]), ["my car", "my puppy"]);
    assert_eq!(best(&load(&open(), &changed, &texts).await.0, "dog").await, "my puppy");
    assert_eq!(best(&load(&open(), &changed, &texts).await.0, "dog").await, "my puppy");
    assert_eq!(changed.texts.load(Relaxed), 1);

    let (retriever, embedded) = load(&Memories::sqlite(folder.path()), &model, &texts).await;
    assert_eq!((embedded, &*best(&retriever, "dog").await), (2, "my puppy"));
}

#[tokio::test]
async fn the_vectors_of_passages_that_are_gone_are_dropped_in_time() {
    let (store, model) = (InMemoryStore::default(), embedder("a", &[PETS, CARS]));
    let memories = Memories::new(store.clone());
    load(&memories, &model, &["my puppy", "my car"]).await;
    let place = Namespace::from_parts(["knowledge", "", "passages", "", ""].map(str::to_owned));
    let mut kept = store.read(&place, Filter::After { version: 0, limit: 9 }).await.unwrap();
    kept.iter_mut().for_each(|entry| entry.at = Timestamp::UNIX_EPOCH);
    store.commit(&place, &store.versions(&place).await.unwrap(), &kept).await.unwrap();

    assert_eq!(load(&memories, &model, &["my puppy"]).await.1, 0);
    assert_eq!(store.head(&place).await.unwrap().count, 1);
    assert_eq!(load(&memories, &model, &["my puppy"]).await.1, 0);
}

/// Takes one text at a time.
struct Narrow;

#[async_trait]
impl Embedder for Narrow {
    fn model(&self) -> &str {
        "narrow"
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BoxError> {
        match texts {
            [text] if *text != "poison" => Ok(vec![vec![1.0]]),
            _ => Err("refused".into()),
        }
    }
}

/// Counts warnings.
struct Warnings(Arc<AtomicUsize>);

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::WARN
    }

    fn event(&self, _: &tracing::Event<'_>) {
        self.0.fetch_add(1, Relaxed);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[tokio::test]
async fn a_refused_batch_that_is_then_embedded_singly_gives_no_warning() {
    let warnings = Arc::new(AtomicUsize::new(0));
    // With a single subscriber, tracing lets a thread that has none switch a warning off for all.
    let _second = tracing::Dispatch::new(Warnings(Arc::default()));
    let _listening = tracing::subscriber::set_default(Warnings(Arc::clone(&warnings)));
    let memories = Memories::in_memory().with_embedder(Narrow);
    assert!(add(&memories, ["tea", "jazz"]).await.not_embedded.is_empty());
    assert_eq!(warnings.load(Relaxed), 0);
    assert_eq!(add(&memories, ["milk", "poison"]).await.not_embedded.len(), 1);
    assert_eq!(warnings.load(Relaxed), 1);
}
