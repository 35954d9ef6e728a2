//! JSON Lines, as people save them.

use agent_core::Memory;
use agent_memory::{Added, Entry, Error, Memories, MemorySettings, Scope, Selection};
use fastrand::Rng;
use serde_json::json;

use crate::support::{ana, key};

const FILE: &str = r#"{"id": "a", "text": "Ana likes tea", "thread": "t", "speaker": "Ben", "at": "2027-01-31T14:30:00Z"}
{"id": 2, "text": "Café at nine", "at": "2027-02-01T00:00:00Z"}
"#;

async fn import(memories: &Memories, file: impl Into<Vec<u8>>) -> Result<Added, Error> {
    memories.import(&ana(), Scope::Agent, file, |_, _| {}).await
}

async fn stored(memories: &Memories) -> Vec<Entry> {
    let export = memories.export(&Selection::tenant(&ana().identity)).await.unwrap();
    export.memories.into_iter().map(|memory| memory.entry).collect()
}

async fn read(file: &str) -> Vec<Entry> {
    let memories = Memories::in_memory();
    import(&memories, file).await.unwrap();
    stored(&memories).await
}

#[tokio::test]
async fn other_spellings_of_a_file_give_the_same_memories() {
    let clean = read(FILE).await;
    assert_eq!(
        (&*clean[0].text, clean[0].speaker.as_deref(), &*clean[1].id),
        ("Ana likes tea", Some("Ben"), "2")
    );
    let variants = [
        format!("\u{feff}{}", FILE.replace('\n', "\r\n")),
        format!("\n{}", FILE.replace('\n', " \n\n")),
        FILE.trim_end().to_owned(),
        FILE.replace('\n', "\r"),
        FILE.replace("2027-01-31T14:30:00Z", "2027-01-31 14:30"),
        FILE.replace("2027-01-31T14:30:00Z", "2027-01-31T14:30:00+00:00"),
        FILE.replace("\"2027-01-31T14:30:00Z\"", "1801405800"),
        FILE.replace("2027-02-01T00:00:00Z", "2027-02-01"),
        FILE.replace("\"id\": 2", "\"id\": 2, \"speaker\": null, \"thread\": \"\""),
    ];
    for variant in variants {
        assert_eq!(read(&variant).await, clean, "{variant}");
    }
}

#[tokio::test]
async fn a_time_keeps_its_offset() {
    let memories = Memories::in_memory();
    import(&memories, r#"{"text": "The plumber comes tomorrow", "at": "2026-03-09T19:30-08:00"}"#)
        .await
        .unwrap();
    let hits = memories.search(&ana(), &Scope::ALL, "plumber", 1).await.unwrap();
    assert_eq!(hits[0].at, "2026-03-10T03:30:00Z".parse().unwrap());
    for shown in [json!(hits[0]), json!(stored(&memories).await[0])] {
        assert_eq!(shown["at"], "2026-03-09T19:30:00-08:00");
    }
    let memory = memories.for_agent(MemorySettings::default().store_to(Scope::Agent)).unwrap();
    let recalled = memory.recall(&ana(), "plumber").await.unwrap();
    assert!(recalled.items[0].contains("2026-03-09 19:30 UTC-08:00"), "{recalled:?}");
}

#[tokio::test]
async fn a_faulty_file_stores_nothing_and_names_every_line() {
    let memories = Memories::in_memory();
    let file = format!(
        "{FILE}{}",
        r#"{"content": "x"}
{"text": "x", "at": "01/02/2027"}
{"text": "x", "id": "a"}
["x"]
{"text": "x
{"text": ["x"], "at": 1801405800000}"#
    );
    let message = import(&memories, file).await.unwrap_err().to_string();
    let expected = [
        "line 3: text: is missing",
        "line 4: at: \"01/02/2027\" is not a time",
        "line 5: id: \"a\" is given twice",
        "line 6: each line must be one JSON object",
        "line 7: the JSON breaks off",
        "line 8: text: must be a string",
        "line 8: at: \"1801405800000\" is not a time",
    ];
    assert_eq!(message.lines().count(), expected.len(), "{message}");
    assert!(
        message.lines().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{message}"
    );
    assert_eq!(stored(&memories).await, []);
    let array = import(&memories, "[\n{\"text\": \"a\"}\n]").await.unwrap_err();
    assert!(array.to_string().starts_with("line 1: starts a JSON array"));
    let latin1 =
        import(&memories, *b"{\"text\": \"a\"}\n{\"text\": \"caf\xe9\"}").await.unwrap_err();
    assert!(latin1.to_string().starts_with("line 2: is not UTF-8"));
}

#[tokio::test]
async fn repeating_an_import_adds_nothing() {
    let (memories, file) =
        (Memories::in_memory(), "{\"text\": \"ok\", \"mood\": 1}\n".repeat(2_500));
    let mut progress = Vec::new();
    let first = memories
        .import(&ana(), Scope::Agent, &*file, |done, total| progress.push((done, total)))
        .await
        .unwrap();
    assert_eq!((first.added, &*first.ignored_keys), (2_500, &["mood".to_owned()][..]));
    assert_eq!(progress, [(1_000, 2_500), (2_000, 2_500), (2_500, 2_500)]);
    assert_eq!(import(&memories, file).await.unwrap().unchanged, 2_500);

    import(&memories, FILE).await.unwrap();
    let edited = import(&memories, FILE.replace("tea", "jazz")).await.unwrap();
    assert_eq!((edited.added, edited.replaced, edited.unchanged), (0, 1, 1));
}

#[tokio::test]
async fn in_thread_scope_a_line_goes_to_its_own_thread() {
    let memories = Memories::in_memory();
    memories.import(&ana(), Scope::Thread, FILE, |_, _| {}).await.unwrap();
    for (thread, id) in [("t", "a"), ("one", "2")] {
        let hits =
            memories.search(&key("ana", thread), &[Scope::Thread], "tea cafe", 5).await.unwrap();
        assert_eq!(hits.iter().map(|hit| &*hit.id).collect::<Vec<_>>(), [id]);
    }
}

#[tokio::test]
async fn a_damaged_file_is_stored_whole_or_not_at_all() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..500 {
        let (memories, mut file) = (Memories::in_memory(), FILE.as_bytes().to_vec());
        file[rng.usize(..FILE.len())] = rng.u8(..);
        let expected = match import(&memories, file).await {
            Ok(_) => 2,
            Err(Error::Invalid(_)) => 0,
            Err(other) => panic!("{other}"),
        };
        assert_eq!(stored(&memories).await.len(), expected);
    }
}
