//! `memory add`, `search` and `forget`.

use serde_json::json;

use crate::folder::{Folder, MOCK};

const NOTES: &str = "{\"id\": \"tea\", \"text\": \"Ana drinks rooibos in Zürich\"}\n{\"id\": \"cat\", \"text\": \"Her cat is grey\"}\n";

#[tokio::test]
async fn memories_are_imported_found_and_forgotten_for_one_user() {
    let folder = Folder::new(MOCK);
    folder.agent("a", "memory: { store_to: agent }").write("notes.jsonl", NOTES);
    let search = async |user| {
        let hits = folder
            .agents(&[
                "memory",
                "search",
                "a",
                "-rooibos \"",
                "--scope",
                "agent",
                "--limit",
                "1",
                "--json",
                "--user",
                user,
            ])
            .await
            .json(0);
        hits.as_array()
            .unwrap()
            .iter()
            .map(|hit| (hit["id"].clone(), hit["score"].is_number()))
            .collect::<Vec<_>>()
    };
    for user in ["ana", "ben"] {
        folder
            .agents(&["memory", "add", "a", "notes.jsonl", "--scope", "agent", "--user", user])
            .await
            .prints("2 added");
    }
    assert_eq!((search("ana").await, search("cleo").await), (vec![(json!("tea"), true)], vec![]));

    folder.agents(&["run", "a", "Hello", "--user", "ana"]).await.exits(0);
    folder.agents(&["memory", "forget", "a"]).await.fails(2, "--user");
    folder
        .agents(&["memory", "forget", "a", "--user", "ana", "--thread", "t"])
        .await
        .fails(2, "--thread");
    folder
        .agents(&["memory", "forget", "a", "--user", "ana"])
        .await
        .prints("4 memories, 1 conversation");
    assert_eq!((search("ana").await.len(), search("ben").await.len()), (0, 1));
}

#[tokio::test]
async fn an_import_reads_files_as_people_save_them_and_stores_nothing_from_a_faulty_one() {
    let folder = Folder::new(MOCK);
    folder.agent("a", "memory: { store_to: agent }");
    let add = async |bytes: Vec<u8>| {
        folder.write("notes.jsonl", bytes).agents(&["memory", "add", "a", "notes.jsonl"]).await
    };
    add(format!("{NOTES}oops\n").into()).await.fails(1, "line 3");
    add(NOTES.into()).await.prints("2 added");
    add(format!("\u{feff}{}\r\n", NOTES.replace('\n', "\r\n")).into()).await.prints("2 unchanged");
    add(format!("\u{feff}{NOTES}").encode_utf16().flat_map(u16::to_le_bytes).collect())
        .await
        .prints("2 unchanged");
}
