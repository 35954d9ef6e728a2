//! Indexes follow the store without being rebuilt, and stay under their cap.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use agent_memory::store::InMemoryStore;
use agent_memory::{Error, Memories, NewMemory, Scope, Selection, Timestamp, conformance};
use fastrand::Rng;

use crate::support::{Watched, add, ana, found, holding, key};

fn notes(count: usize) -> impl Iterator<Item = NewMemory> {
    (0..count).map(|number| NewMemory::new(format!("note {number}")).id(number.to_string()))
}

#[tokio::test]
async fn the_in_memory_store_conforms() {
    // Spawned, as a user's test may be, which needs the suite to be `Send`.
    tokio::spawn(conformance::check(InMemoryStore::default())).await.unwrap().unwrap();
}

#[tokio::test]
async fn the_suite_catches_a_store_that_ignores_case() {
    let faults =
        conformance::check(Watched { ignores_case: true, ..Watched::default() }).await.unwrap_err();
    assert_eq!(
        faults.iter().map(|fault| &*fault.field).collect::<Vec<_>>(),
        ["names_are_compared_whole"]
    );
}

#[tokio::test]
async fn a_search_reads_only_what_was_written_since_the_last() {
    let store = Watched::default();
    let (here, elsewhere) = (Memories::new(store.clone()), Memories::new(store.clone()));
    add(&elsewhere, notes(1_500)).await;
    assert_eq!(found(&here, "1499").await, ["note 1499"]);
    assert_eq!(store.scanned.swap(0, Relaxed), 1_500);

    add(&here, ["a walrus"]).await;
    add(&elsewhere, [NewMemory::new("another walrus").id("7")]).await;
    assert_eq!(found(&here, "walrus 7").await, ["a walrus", "another walrus"]);
    assert_eq!(store.scanned.load(Relaxed), 2);
    assert!(elsewhere.remove(&ana(), Scope::Agent, "8").await.unwrap());
    assert_eq!(found(&here, "8 9").await, ["note 9"]);
}

#[tokio::test]
async fn a_replacement_is_followed_without_listing_the_scope() {
    let store = Watched::default();
    let (here, elsewhere) = (Memories::new(store.clone()), Memories::new(store.inner.clone()));
    add(&elsewhere, notes(500)).await;
    for round in 0..100 {
        add(&elsewhere, [NewMemory::new(format!("walrus {round}")).id("7")]).await;
        assert_eq!(found(&here, "walrus").await, [format!("walrus {round}")]);
    }
    assert_eq!(store.listed.load(Relaxed), 0);
}

#[tokio::test]
async fn a_kept_index_ranks_as_a_new_one_after_any_changes() {
    let long = "filler ".repeat(20);
    let words = ["tea", "cat", "Rome", "Romeo", "Römer", "why?", "Ben", "3 May 1970", "the", &long];
    for seed in 0..10 {
        let (mut rng, memories) = (Rng::with_seed(seed), Memories::in_memory());
        let text = |rng: &mut Rng| {
            (0..rng.usize(1..6))
                .map(|_| words[rng.usize(..words.len())])
                .collect::<Vec<_>>()
                .join(" ")
        };
        for _ in 0..150 {
            let (id, scope) = (rng.u8(..25).to_string(), Scope::ALL[rng.usize(1..3)]);
            let at = Timestamp::from_second(rng.i64(100..140) * 86_400).unwrap();
            let mut memory = NewMemory::new(text(&mut rng)).id(&id).at(at);
            memory.thread = rng.choice([None, Some("a"), Some("b")]).flatten().map(Into::into);
            memory.speaker =
                rng.choice([None, Some("Ben"), Some("Cat Lee")]).flatten().map(Into::into);
            match rng.u8(..3) {
                0 => drop(memories.remove(&ana(), scope, &id).await.unwrap()),
                _ => drop(memories.add(&ana(), scope, [memory]).await.unwrap()),
            }
            if rng.bool() {
                let (query, fresh) = (text(&mut rng), memories.clone().with_index_cap(usize::MAX));
                let mut all = fresh.search(&ana(), &Scope::ALL, &query, usize::MAX).await.unwrap();
                let kept = async |limit| memories.search(&ana(), &Scope::ALL, &query, limit).await;
                assert_eq!(kept(usize::MAX).await.unwrap(), all, "seed {seed}");
                // The last place may go to a newer statement.
                let mut best = kept(5).await.unwrap();
                all.truncate(4);
                best.truncate(4);
                assert_eq!(best, all, "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn indexes_stay_under_the_cap_and_the_least_used_go_first() {
    let (store, cap) = (Watched::default(), 200_000);
    let memories = Memories::new(store.clone()).with_index_cap(cap);
    add(&memories, notes(200)).await;
    for user in 0..30 {
        let key = key(&user.to_string(), "one");
        memories.add(&key, Scope::Agent, notes(200)).await.unwrap();
        assert_eq!(memories.search(&key, &[Scope::Agent], "7", 5).await.unwrap().len(), 1);
        assert_eq!(found(&memories, "7").await, ["note 7"]);
        assert!((1..=cap).contains(&memories.index_bytes()));
    }
    assert_eq!(store.scanned.load(Relaxed), 31 * 200);
    assert!(memories.index_bytes() > cap / 2);
}

#[tokio::test]
async fn a_scope_above_the_cap_is_still_searched() {
    let memories = holding(notes(500)).await.with_index_cap(1_000);
    assert_eq!(found(&memories, "7").await, ["note 7"]);
    assert_eq!(memories.index_bytes(), 0);
}

#[tokio::test]
async fn erasing_drops_the_index() {
    let memories = holding(notes(101)).await;
    assert_eq!(found(&memories, "note").await.len(), 20);
    assert_eq!(memories.erase(&Selection::user(&ana().identity)).await.unwrap().memories, 101);
    assert_eq!(memories.index_bytes(), 0);
}

#[tokio::test]
async fn rewriting_the_same_memories_does_not_grow_the_index() {
    for store in [Watched::default(), Watched::with_pages()] {
        let (memories, mut sizes) = (Memories::new(store), Vec::new());
        for round in 0..20 {
            add(
                &memories,
                (0..600).map(|id| NewMemory::new(format!("round {round}")).id(id.to_string())),
            )
            .await;
            assert_eq!(found(&memories, "round").await[0], format!("round {round}"));
            sizes.push(memories.index_bytes());
        }
        assert!(sizes[10..].iter().max() <= sizes[..10].iter().max(), "{sizes:?}");
    }
}

#[tokio::test]
async fn a_cancelled_search_leaves_a_usable_index() {
    let memories = Memories::new(Watched::default());
    add(&memories, notes(5_000)).await;
    assert!(tokio::time::timeout(Duration::ZERO, found(&memories, "4999")).await.is_err());
    assert_eq!(found(&memories, "4999 0").await, ["note 4999", "note 0"]);
}

#[tokio::test]
async fn a_stale_fact_is_a_conflict_and_costs_no_other_memory() {
    let (memories, ana) = (Memories::in_memory(), ana());
    let set = |name, text, version| memories.set_fact(&ana, Scope::Agent, name, text, version);
    let read = set("summary", "likes tea", None).await.unwrap();
    add(&memories, ["likes jazz"]).await;
    set("summary", "likes coffee", Some(read)).await.unwrap();
    assert!(matches!(set("summary", "likes cocoa", Some(read)).await, Err(Error::Conflict)));
    let current = memories.get(&ana, Scope::Agent, "summary").await.unwrap().unwrap();
    assert!(matches!(
        set("other", "likes cocoa", Some(current.version)).await,
        Err(Error::Conflict)
    ));
    assert_eq!(found(&memories, "likes").await, ["likes coffee", "likes jazz"]);
}

#[tokio::test]
async fn a_fact_goes_with_a_conversation_only_if_it_names_it_or_is_in_its_scope() {
    let (memories, ana) = (Memories::in_memory(), ana());
    add(&memories, [NewMemory::new("note"), NewMemory::new("learned").thread("one")]).await;
    memories.set_fact(&ana, Scope::Tenant, "plan", "plan", None).await.unwrap();
    memories.set_fact(&ana, Scope::Thread, "topic", "topic", None).await.unwrap();
    agent_core::store::ThreadStore::delete(&memories, &ana).await.unwrap();
    let mut left = found(&memories, "note learned plan topic").await;
    left.sort_unstable();
    assert_eq!(left, ["note", "plan"]);
}

#[tokio::test]
async fn an_overlong_name_is_refused() {
    let error = Memories::in_memory()
        .add(&key(&"u".repeat(513), "one"), Scope::Agent, ["text"])
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("user: is 513 bytes long; shorten it to at most 512"),
        "{error}"
    );
}
