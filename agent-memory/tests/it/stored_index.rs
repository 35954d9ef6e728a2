//! The stored index: what it saves, that it ranks as the text does, and that it keeps no erased word.

use std::sync::atomic::Ordering::Relaxed;

use agent_memory::store::{InMemoryStore, IndexChange, Namespace, Page, Pages, Store};
use agent_memory::{Entry, Hit, Memories, NewMemory, Scope, Selection, Timestamp};
use fastrand::Rng;

use crate::support::{Watched, add, ana, found, key};

fn namespace() -> Namespace {
    Namespace::from_parts(["=acme", "=ana", "agent", "=shop", ""].map(str::to_owned))
}

/// Spaces take no time to index, and count toward the size at which an index is stored.
fn padded(text: &str, kilobytes: usize) -> NewMemory {
    NewMemory::new(format!("{text}{}", " ".repeat(kilobytes << 10)))
}

fn notes(count: usize) -> impl Iterator<Item = NewMemory> {
    (0..count).map(|number| NewMemory::new(format!("note {number}")).id(number.to_string()))
}

/// Enough to be stored.
fn few_notes() -> impl Iterator<Item = NewMemory> {
    (0..5).map(|number| padded(&format!("note {number}"), 16).id(number.to_string()))
}

async fn pages(store: &InMemoryStore, namespace: &Namespace) -> Vec<Page> {
    store.read_pages(namespace, vec![0..=u64::MAX]).await.unwrap()
}

async fn has_word(store: &InMemoryStore, namespace: &Namespace, word: &str) -> bool {
    let has = |page: &Page| page.data.windows(word.len()).any(|bytes| bytes == word.as_bytes());
    pages(store, namespace).await.iter().any(has)
}

async fn ids(memories: &Memories, query: &str) -> Vec<String> {
    let hits = memories.search(&ana(), &Scope::ALL, query, 20).await.unwrap();
    hits.into_iter().map(|hit| hit.id).collect()
}

/// A process that reads the same entries, and not their stored index.
fn from_the_text(store: &Watched) -> Memories {
    Memories::new(Watched { inner: store.inner.clone(), ..Watched::default() })
}

#[tokio::test]
async fn a_new_process_reads_little_and_a_replacement_costs_the_same_at_any_size() {
    let mut costs = Vec::new();
    for count in [8_192, 3 * 8_192] {
        let store = Watched::with_pages();
        let (writer, reader) = (Memories::new(store.clone()), Memories::new(store.clone()));
        let cost = || (store.scanned.swap(0, Relaxed), store.paged.swap(0, Relaxed));
        add(&writer, notes(count)).await;
        let (_, whole) = cost();

        assert_eq!(found(&reader, "4711").await, ["note 4711"]);
        let (entries, bytes) = cost();
        assert!(entries == 0 && bytes < 3 * count && bytes < whole / 10, "{entries}, {bytes}");
        assert_eq!(found(&reader, "4711").await, ["note 4711"]);
        assert_eq!(cost(), (0, 0));

        add(&writer, [NewMemory::new("walrus 4711").id("4711")]).await;
        assert_eq!(found(&reader, "4711").await, ["walrus 4711"]);
        costs.push(cost().1);
    }
    assert!(costs[1] < costs[0] + costs[0] / 20, "{costs:?}");
}

#[tokio::test]
async fn it_ranks_as_the_text_does_after_any_changes() {
    let long = "filler ".repeat(20);
    let words =
        ["tea", "cat", "Rome", "Romeo", "Römer", "why?", "Ben", "3 May 1970", "in May", &long];
    let text = |rng: &mut Rng| {
        Vec::from_iter((0..rng.usize(1..6)).map(|_| words[rng.usize(..words.len())])).join(" ")
    };
    let memory = |id: u16, rng: &mut Rng| {
        let at = Timestamp::from_second(rng.i64(100..140) * 86_400).unwrap();
        let mut memory = NewMemory::new(text(rng)).id(id.to_string()).at(at);
        memory.thread = rng.choice([None, Some("a"), Some("b")]).flatten().map(Into::into);
        memory.speaker = rng.choice([None, Some("Ben"), Some("Cat Lee")]).flatten().map(Into::into);
        memory
    };
    for seed in 0..3 {
        let (mut rng, store) = (Rng::with_seed(seed), Watched::with_pages());
        let (writer, warm) = (Memories::new(store.clone()), Memories::new(store.clone()));
        let mut revisions = Vec::new();
        for step in 0..70 {
            match (step, rng.u8(..8)) {
                // These come between two turns of a thread, and the second lot closes a span.
                (10, _) => {
                    drop(add(&writer, notes(300).map(|note| NewMemory::new(note.text))).await)
                }
                (30, _) if seed == 1 => drop(add(&writer, [padded("tea", 2_048)]).await),
                (_, 0..2) => {
                    drop(add(&writer, [padded(&format!("cat {step}"), 64).id("large")]).await)
                }
                (_, 2..4) => {
                    let id = rng.u8(..40).to_string();
                    writer.remove(&ana(), Scope::Agent, &id).await.unwrap();
                }
                _ => {
                    let first = rng.u16(..40);
                    let batch = Vec::from_iter((first..first + 3).map(|id| memory(id, &mut rng)));
                    add(&writer, batch).await;
                }
            }
            revisions.push(store.head(&namespace()).await.unwrap().revision);
            let (query, limit) = (text(&mut rng), [3, 1_000][step % 2]);
            let search = async |memories: &Memories| -> Vec<Hit> {
                memories.search(&ana(), &Scope::ALL, &query, limit).await.unwrap()
            };
            if rng.u8(..3) == 0 {
                let expected = search(&from_the_text(&store)).await;
                assert!(search(&warm).await == expected, "warm, seed {seed}, step {step}");
                let new = Memories::new(store.clone());
                assert!(search(&new).await == expected, "new, seed {seed}, step {step}");
            }
        }
        revisions.dedup();
        assert!(revisions.len() > 20, "seed {seed}");
    }
}

#[tokio::test]
async fn a_word_leaves_the_index_with_the_last_memory_that_has_it() {
    let (store, shared) = (InMemoryStore::default(), ["=acme", "", "tenant", "", ""]);
    let (memories, shared) =
        (Memories::new(store.clone()), Namespace::from_parts(shared.map(str::to_owned)));
    let say = async |user, text, id| {
        memories.add(&key(user, "one"), Scope::Tenant, [padded(text, 64).id(id)]).await.unwrap();
    };
    for (user, text) in [("bob", "walrus dugong"), ("cy", "walrus narwhal"), ("di", "kraken")] {
        say(user, text, user).await;
    }
    for id in ["a", "b", "c", "d"] {
        say("ana", "tea", id).await;
    }
    let has = async |word| has_word(&store, &shared, word).await;
    assert!(has("dugong").await && has("narwhal").await && has("kraken").await);
    let revision = store.head(&shared).await.unwrap().revision;

    memories.erase(&Selection::user(&key("bob", "").identity)).await.unwrap();
    assert!(!has("dugong").await && has("walrus").await);
    memories.remove(&ana(), Scope::Tenant, "cy").await.unwrap();
    assert!(!has("narwhal").await && !has("walrus").await);
    memories.add(&ana(), Scope::Tenant, [NewMemory::new("tea").id("di")]).await.unwrap();
    assert!(!has("kraken").await);
    // It was edited each time, and not made again.
    assert_eq!(store.head(&shared).await.unwrap().revision, revision + 3);
    memories.erase(&Selection::user(&ana().identity)).await.unwrap();
    assert_eq!(pages(&store, &shared).await, []);
}

#[tokio::test]
async fn entries_without_an_index_get_one_at_their_first_search() {
    let store = Watched::with_pages();
    let entry =
        |number| Entry::new(format!("{number}"), format!("note {number}"), Timestamp::now());
    store.commit(&namespace(), &[], &Vec::from_iter((0..1_100).map(entry))).await.unwrap();
    assert_eq!(ids(&Memories::new(store.clone()), "7").await, ["7"]);
    store.scanned.store(0, Relaxed);
    assert_eq!(ids(&Memories::new(store.clone()), "8").await, ["8"]);
    assert_eq!(store.scanned.load(Relaxed), 0);
}

#[tokio::test]
async fn small_writes_reach_the_index() {
    let store = Watched::with_pages();
    for note in notes(1_000) {
        add(&Memories::new(store.clone()), [note]).await;
    }
    store.scanned.store(0, Relaxed);
    assert_eq!(ids(&Memories::new(store.clone()), "7").await, ["7"]);
    assert!(store.scanned.load(Relaxed) < 500);
}

#[tokio::test]
async fn a_memory_that_is_replaced_at_any_step_of_a_search_is_still_found() {
    for drops_the_index in [false, true] {
        for step in 0.. {
            let store = Watched::with_pages();
            let elsewhere = if drops_the_index {
                from_the_text(&store)
            } else {
                Memories::new(store.inner.clone())
            };
            add(&Memories::new(store.clone()), few_notes()).await;
            store.intrude(step, async move {
                add(&elsewhere, [NewMemory::new("new note 3").id("3")]).await;
            });
            assert_eq!(ids(&Memories::new(store.clone()), "3").await, ["3"], "step {step}");
            if !store.has_intruded() {
                assert!(step >= 4);
                break;
            }
        }
    }
}

#[tokio::test]
async fn no_race_with_another_writer_leaves_an_erased_word() {
    for step in 0.. {
        // A removal comes into the storing of an index, and the other way round.
        let stores = [Watched::with_pages(), Watched::with_pages()];
        for (store, removes_first) in stores.iter().zip([false, true]) {
            let write = async move |memories: Memories, removes: bool| match removes {
                true => assert!(memories.remove(&ana(), Scope::Agent, "secret").await.unwrap()),
                false => drop(add(&memories, few_notes()).await),
            };
            let elsewhere = Memories::new(store.inner.clone());
            add(&elsewhere, [NewMemory::new("walrus").id("secret")]).await;
            store.intrude(step, write(elsewhere, !removes_first));
            write(Memories::new(store.clone()), removes_first).await;
            if store.has_intruded() {
                assert!(!has_word(&store.inner, &namespace(), "walrus").await, "step {step}");
                assert_eq!(ids(&Memories::new(store.clone()), "walrus note").await.len(), 5);
            }
        }
        if !stores.iter().any(Watched::has_intruded) {
            assert!(step >= 5);
            break;
        }
    }
}

/// Damages one page of a small index, counted around from the first, and then uses the index.
async fn survives(page: usize, damage: impl FnOnce(&mut Vec<u8>)) {
    let store = InMemoryStore::default();
    let memories = Memories::new(store.clone());
    let threads = ["a", "a", "b", "a", "a"];
    add(&memories, few_notes().zip(threads).map(|(note, thread)| note.thread(thread))).await;
    let mut pages = pages(&store, &namespace()).await;
    let Page { key, mut data, .. } = pages.swap_remove(page % pages.len());
    damage(&mut data);
    let mut change = IndexChange::default();
    change.base = store.head(&namespace()).await.unwrap().revision;
    (change.revision, change.pages) = (change.base, vec![Page::new(key, data)]);
    store.commit_indexed(&namespace(), &[], &[], change).await.unwrap();

    if let Err(error) = memories.search(&ana(), &Scope::ALL, "notes 3 in May", 5).await {
        assert!(agent_core::error_chain(&error).contains("index is damaged"), "{error:?}");
    }
    assert!(memories.remove(&ana(), Scope::Agent, "3").await.unwrap(), "page {page}");
    assert_eq!(memories.erase(&Selection::user(&ana().identity)).await.unwrap().memories, 4);
}

#[tokio::test]
async fn a_damaged_page_causes_no_panic_and_never_stops_an_erasure() {
    let mut rng = Rng::with_seed(1);
    for page in 0..40 {
        let damage = |data: &mut Vec<u8>| {
            let at = rng.usize(..data.len());
            if rng.bool() { data[at] = rng.u8(..) } else { data.truncate(at) }
        };
        survives(page, damage).await;
    }
    // The second page has the lengths and threads, whose numbers become places in arrays.
    for (at, byte) in (0..46).flat_map(|at| [(at, 0), (at, 3)]) {
        survives(1, |data| data[at] = byte).await;
    }
}

#[tokio::test]
async fn a_text_is_found_whatever_its_number_of_words() {
    let store = InMemoryStore::default();
    let text = |words: usize| NewMemory::new(format!("walrus{}", " tusk".repeat(words - 1)));
    let texts = [4_095, 4_096, 4_097, 65_536].map(|words| text(words).id(words.to_string()));
    add(&Memories::new(store.clone()), texts.map(|text| text.thread("a"))).await;
    assert!(has_word(&store, &namespace(), "walrus").await);
    assert_eq!(ids(&Memories::new(store), "walrus").await.len(), 4);
}

#[tokio::test]
async fn a_root_that_is_cut_or_missing_or_wrong_never_stops_an_erasure() {
    for damage in 0..12 {
        let store = InMemoryStore::default();
        let memories = Memories::new(store.clone());
        add(&memories, few_notes().chain([NewMemory::new("walrus").id("secret")])).await;
        let mut root = pages(&store, &namespace()).await.swap_remove(0);
        match damage {
            0 => root.data.clear(),
            1 => root.data.truncate(56),
            _ => root.data[8 * (damage - 2)] ^= 1,
        }
        let mut change = IndexChange::default();
        change.base = store.head(&namespace()).await.unwrap().revision;
        (change.revision, change.pages) = (change.base, vec![root]);
        store.commit_indexed(&namespace(), &[], &[], change).await.unwrap();

        assert!(memories.remove(&ana(), Scope::Agent, "secret").await.unwrap(), "{damage}");
        assert!(!has_word(&store, &namespace(), "walrus").await, "{damage}");
        assert_eq!(ids(&memories, "3").await, ["3"]);
    }
}

#[tokio::test]
async fn one_later_date_does_not_make_a_search_read_the_times_of_all_matches() {
    let store = Watched::with_pages();
    let writer = Memories::new(store.clone());
    add(&writer, ["tea"]).await;
    let at = |second: usize| Timestamp::from_second(second as i64).unwrap();
    add(&writer, notes(2_000).enumerate().map(|(second, note)| note.at(at(second)))).await;
    add(&writer, [padded("note note", 64).id("best").at(at(0))]).await;
    store.paged.store(0, Relaxed);
    let hits = Memories::new(store.clone()).search(&ana(), &Scope::ALL, "note", 1).await.unwrap();
    assert_eq!(hits[0].id, "best");
    assert!(store.paged.load(Relaxed) < 2_000 * 12, "{:?}", store.paged);
}

#[tokio::test]
async fn after_a_newest_first_import_a_search_does_not_read_the_times_of_all_matches() {
    let store = Watched::with_pages();
    let writer = Memories::new(store.clone());
    let at = |hours_ago: usize| Timestamp::from_second(-3_600 * hours_ago as i64).unwrap();
    add(&writer, notes(2_000).enumerate().map(|(hours, note)| note.at(at(hours)))).await;
    add(&writer, [padded("note note", 64).id("best").at(at(2_000))]).await;
    add(&writer, [NewMemory::new("note note note").id("repeated").at(at(2_001))]).await;
    store.paged.store(0, Relaxed);
    let hits = Memories::new(store.clone()).search(&ana(), &Scope::ALL, "note", 2).await.unwrap();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| &*hit.id)), ["repeated", "0"]);
    assert!(store.paged.load(Relaxed) < 2_000 * 16, "{:?}", store.paged);
}

#[tokio::test]
async fn a_huge_query_looks_up_only_the_words_at_its_ends() {
    let store = Watched::with_pages();
    add(&Memories::new(store.clone()), notes(4_000)).await;
    let cost = async |words: usize| {
        let pasted = String::from_iter((0..words).map(|word| format!("w{word} ")));
        store.paged.store(0, Relaxed);
        let found = ids(&Memories::new(store.clone()), &format!("7 {pasted} 8")).await;
        assert_eq!(found, ["8", "7"]);
        store.paged.load(Relaxed)
    };
    let (long, huge) = (cost(600).await, cost(9_000).await);
    assert!(huge < long + long / 5, "{long}, {huge}");
}

#[tokio::test]
async fn a_large_erasure_edits_the_index_or_makes_it_again() {
    for erased in [300, 900] {
        let store = Watched::with_pages();
        let memories = Memories::new(store.clone());
        let said = notes(1_500)
            .enumerate()
            .map(|(number, note)| note.thread(if number < erased { "gone" } else { "kept" }));
        add(&memories, said).await;
        let revision = store.head(&namespace()).await.unwrap().revision;
        assert_eq!(
            memories.erase(&Selection::thread(&key("ana", "gone"))).await.unwrap().memories,
            erased
        );
        assert_eq!(store.head(&namespace()).await.unwrap().revision == revision + 2, erased == 300);
        store.scanned.store(0, Relaxed);
        assert_eq!(ids(&Memories::new(store.clone()), "299 1499").await[0], "1499");
        assert_eq!(store.scanned.load(Relaxed), 0);
    }
}

/// Stores "1,299" under an index of version 0, which knew it only as "1" and "299".
async fn with_an_outdated_index(store: &impl Store) {
    let entries = |price: &str| {
        let texts = [format!("walrus {price}"), "narwhal".into(), padded("tea", 64).text];
        let entry = |(id, text): (u8, String)| Entry::new(id.to_string(), text, Timestamp::now());
        Vec::from_iter((0..).zip(texts).map(entry))
    };
    let earlier = InMemoryStore::default();
    let memory = |entry: Entry| NewMemory::new(entry.text).id(entry.id);
    add(&Memories::new(earlier.clone()), entries("1 299").into_iter().map(memory)).await;
    let mut change = IndexChange::default();
    change.revision = earlier.head(&namespace()).await.unwrap().revision;
    change.pages = pages(&earlier, &namespace()).await;
    let (checksum, manifest) = change.pages[0].data.split_at_mut(8);
    checksum.copy_from_slice(&xxhash_rust::xxh3::xxh3_64(manifest).to_le_bytes());
    let pages = store.pages().unwrap();
    pages.commit_indexed(&namespace(), &[], &entries("1,299"), change).await.unwrap();
}

#[tokio::test]
async fn an_outdated_index_is_made_again_by_a_search_or_a_removal() {
    for removes in [false, true] {
        let store = Watched::with_pages();
        with_an_outdated_index(&store).await;
        let memories = Memories::new(store.clone());
        if removes {
            assert!(memories.remove(&ana(), Scope::Agent, "1").await.unwrap());
            assert!(!has_word(&store.inner, &namespace(), "narwhal").await);
        }
        assert_eq!(ids(&memories, "1299").await, ["0"]);
        store.scanned.store(0, Relaxed);
        assert_eq!(ids(&Memories::new(store.clone()), "1299").await, ["0"]);
        assert_eq!(store.scanned.load(Relaxed), 0);
        // No page of the old index is left to hold it.
        assert!(memories.remove(&ana(), Scope::Agent, "0").await.unwrap());
        assert!(!has_word(&store.inner, &namespace(), "walrus").await);
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn an_outdated_index_in_a_file_is_made_again_once() {
    let folder = tempfile::tempdir().unwrap();
    let store = agent_memory::store::SqliteStore::new(folder.path().join("memory.db"));
    with_an_outdated_index(&store).await;
    let revision = async || store.head(&namespace()).await.unwrap().revision;
    let outdated = revision().await;
    assert_eq!(ids(&Memories::new(store.clone()), "1299").await, ["0"]);
    let current = revision().await;
    assert!(current != outdated && current != 0);
    assert_eq!(ids(&Memories::new(store.clone()), "1299").await, ["0"]);
    assert_eq!(revision().await, current);
}

#[tokio::test]
async fn an_outdated_index_gives_no_wrong_result_whenever_another_process_replaces_it() {
    for step in 0.. {
        let store = Watched::with_pages();
        with_an_outdated_index(&store).await;
        let elsewhere = Memories::new(store.inner.clone());
        store.intrude(step, async move { assert_eq!(ids(&elsewhere, "1299").await, ["0"]) });
        assert_eq!(ids(&Memories::new(store.clone()), "1299").await, ["0"], "step {step}");
        if !store.has_intruded() {
            assert!(step >= 4);
            break;
        }
    }
}

/// Stored indexes hold the digests of words. If this fails because words are now split, stemmed or
/// laid out otherwise, raise the index's `VERSION`.
#[tokio::test]
async fn its_bytes_are_those_of_this_format() {
    let (store, text) = (InMemoryStore::default(), "Who bought Müller's 咖啡 in Москве, for ٤٥?");
    let memory = padded(&text.repeat(5), 64).thread("a").speaker("Ana").at(Timestamp::UNIX_EPOCH);
    add(&Memories::new(store.clone()), [memory]).await;
    let pages = pages(&store, &namespace()).await;
    // The root is random.
    let bytes =
        pages[1..].iter().flat_map(|page| [&page.key.to_le_bytes()[..], &page.data].concat());
    assert_eq!(xxhash_rust::xxh3::xxh3_64(&Vec::from_iter(bytes)), 7_561_158_710_472_422_882);
}
