use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use agent_core::{BoxError, Identity, Passage, Retriever, Tool, async_trait};
use agent_tools::{KnowledgeBase, KnowledgeBuilder, KnowledgeSettings};
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

const POLICY: &str = "# Returns\n\n## Shoes\n\nWithin 30 days, **unworn**. Café too.\n\n```sh\n# no heading\n```\n\nSale\n----\n\nFinal.\n\n## Free `over` 50\n";

/// Finds passages that hold the query, and remembers each indexing.
#[derive(Default)]
struct Substring(Mutex<Vec<Vec<Passage>>>);

#[async_trait]
impl Retriever for Substring {
    async fn index(&self, passages: Vec<Passage>) -> Result<(), BoxError> {
        self.0.lock().unwrap().push(passages);
        Ok(())
    }

    async fn search(
        &self,
        query: &str,
        limit: usize,
        _: &Identity,
    ) -> Result<Vec<Passage>, BoxError> {
        let passages = self.0.lock().unwrap().last().cloned().unwrap_or_default();
        Ok(passages
            .into_iter()
            .filter(|passage| passage.text.contains(query))
            .take(limit)
            .collect())
    }
}

pub(crate) fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

pub(crate) fn policy(base: impl AsRef<Path>) -> KnowledgeBuilder {
    KnowledgeBase::builder("policy", "Returns.")
        .base_dir(base.as_ref())
        .retriever(Substring::default())
}

pub(crate) fn texts(builder: KnowledgeBuilder) -> Vec<String> {
    let passages = builder.build().unwrap().read().unwrap().passages;
    passages.into_iter().map(|passage| passage.text).collect()
}

async fn find(base: &KnowledgeBase, query: &str) -> Vec<(String, String)> {
    let result = call(base, json!({ "query": query })).await.unwrap();
    let passages: Vec<Passage> =
        result.split_once('\n').map_or(vec![], |(_, json)| serde_json::from_str(json).unwrap());
    passages.into_iter().map(|passage| (passage.source, passage.text)).collect()
}

#[test]
fn markdown_is_split_at_headings_and_each_passage_carries_them() {
    let expected = [
        "Returns > Shoes\n\nWithin 30 days, **unworn**. Café too.\n\n```sh\n# no heading\n```",
        "Returns > Sale\n\nFinal.",
        "Returns > Free `over` 50",
    ];
    assert_eq!(texts(policy("").document("policy.md", POLICY)), expected);
}

#[test]
fn markdown_loses_its_comments_scripts_and_styles_outside_code() {
    let read = |text: &str| texts(policy("").document("a.md", text)).join("\n\n");
    let cases = [
        ("# Fees <!-- draft -->\n\n<!-- a\n\n# b -->\n\nTen<!-- or 5 -->.", "Fees\n\nTen."),
        ("a\n\n<SCRIPT src=x>\nb\n\nc</SCRIPT>\n\n<style>p {}</style>\n\nd", "a\n\nd"),
        ("<div>a<script>\n\nb()\n</script></div>", "<div>a</div>"),
        ("- a <style>b</style>c", "- a c"),
        ("The <script> tag.\n\n<script>b()</script>", "The <script> tag."),
    ];
    for (text, expected) in cases {
        assert_eq!(read(text), expected);
    }
    let kept = [
        "---\ntitle: <!-- a -->\n---\n\n`<!-- b -->`\n\n```\n<script>c</script>\n```",
        "a\n\n    <style>b</style>",
        "<style-guide>a</style>\n\n<!-- never closed",
    ];
    for text in kept {
        assert_eq!(read(text), text);
    }
}

#[test]
fn files_as_people_save_them_give_the_same_passages() {
    let utf16: Vec<u8> =
        format!("\u{feff}{POLICY}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    for bytes in [
        &utf16,
        windows.as_bytes(),
        POLICY.replace('\n', "\r").as_bytes(),
        POLICY.trim_end().as_bytes(),
    ] {
        let files = folder(&[("POLICY.MD", bytes)]);
        assert_eq!(
            texts(policy(&files).path(".")),
            texts(policy("").document("policy.md", POLICY))
        );
    }
}

#[test]
fn splitting_loses_no_word_and_keeps_to_the_size() {
    let pieces = [
        "\n# ", "\n### ", "\n", "\n\n", "\n---\n", "\n```\n", "\n> ", "\n- ", "|", "*", "[", "](",
        "<b>", "\\", " ", "word. ", "語", "word ", "\t",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let mut text = jumble(&mut random, &pieces, 200);
        let words = text.matches("word").count();
        for number in 0..words {
            text = text.replacen("word", &format!(" w{number}x"), 1);
        }
        for source in ["a.md", "a.txt"] {
            let passages = texts(policy("").document(source, &text).passage_chars(100));
            let all = passages.concat();
            assert!((0..words).all(|number| all.contains(&format!("w{number}x"))), "{text:?}");
            assert!(
                source == "a.md" || passages.iter().all(|passage| passage.chars().count() <= 100)
            );
        }
    }
}

#[test]
fn a_long_document_is_cut_only_between_sentences() {
    let sentences: Vec<_> = (0..2000).map(|n| format!("Rule {n} holds in Köln.")).collect();
    let text = sentences.join(" ");
    for source in ["a.md", "a.txt"] {
        let passages = texts(policy("").document(source, &text).passage_chars(200));
        assert!(passages.iter().all(|passage| passage.ends_with("Köln.")));
        assert_eq!(passages.join(" "), text);
    }
}

#[test]
fn a_passage_ends_at_the_largest_boundary_that_fits() {
    let (a, b, han) = ("a".repeat(60), "b".repeat(60), "語".repeat(60));
    let listing = format!("```\nx\n\n{b}\n```");
    let cases = [
        (format!("{a}\n \r\nOne\n{b}"), [a.clone(), format!("One\n{b}")]),
        (format!("{a}\nOne. X{b}"), [a.clone(), format!("One. X{b}")]),
        (
            format!("\"{a}?\" Add 3.5, e.g. to {b}"),
            [format!("\"{a}?\""), format!("Add 3.5, e.g. to {b}")],
        ),
        (format!("{han}。{han}"), [format!("{han}。"), han.clone()]),
        (format!("{han}{han}"), ["語".repeat(100), "語".repeat(20)]),
        (format!("{a}\n\n{listing}"), [a.clone(), listing]),
        (format!("- {a}\n- One\n  {b}"), [format!("- {a}"), format!("- One\n  {b}")]),
        (format!("{a}\n\n    x: 1\n    {b}"), [a.clone(), format!("    x: 1\n    {b}")]),
        (format!("{han}．』{han}"), [format!("{han}．』"), han.clone()]),
        (format!("ก{}", "กิ".repeat(51)), [format!("ก{}", "กิ".repeat(49)), "กิกิ".to_owned()]),
    ];
    for (text, expected) in cases {
        assert_eq!(texts(policy("").document("a.md", text).passage_chars(100)), expected);
    }
}

#[tokio::test]
async fn loading_again_leaves_no_duplicate_and_nothing_stale() {
    let files = folder(&[
        ("docs/a.md", b"old rule"),
        ("docs/more/b.txt", b"gone rule"),
        ("docs/.git/c.md", b"hidden rule"),
    ]);
    let base = policy(&files).path("./docs/").path("docs/a.md").build().unwrap();
    let found = |source: &str, text: &str| (source.to_owned(), text.to_owned());
    assert_eq!(
        find(&base, "rule").await,
        [found("docs/a.md", "old rule"), found("docs/more/b.txt", "gone rule")]
    );

    fs::write(files.path().join("docs/a.md"), "new rule").unwrap();
    fs::remove_file(files.path().join("docs/more/b.txt")).unwrap();
    base.load().await.unwrap();
    assert_eq!(find(&base, "rule").await, [found("docs/a.md", "new rule")]);

    fs::write(files.path().join("docs/a.md"), b"caf\xe9").unwrap();
    assert_has(base.load().await.unwrap_err(), "a.md: is not UTF-8");
    assert_eq!(find(&base, "rule").await, [found("docs/a.md", "new rule")]);
}

#[tokio::test]
async fn documents_are_indexed_once_at_the_first_search() {
    let retriever = Arc::new(Substring::default());
    let base =
        policy("").document("a.txt", "rule").retriever(Arc::clone(&retriever)).build().unwrap();
    assert!(retriever.0.lock().unwrap().is_empty() && base.idempotent());
    let (found, missed) =
        tokio::join!(find(&base, "rule"), call(&base, json!({ "query": "other" })));
    assert_eq!(found.len(), 1);
    assert_has(missed.unwrap(), "No passage");

    let without_documents = policy("").retriever(Arc::clone(&retriever)).build().unwrap();
    assert_eq!(find(&without_documents, "rule").await.len(), 1);
    assert_eq!(retriever.0.lock().unwrap().len(), 1);
}

#[test]
fn what_is_not_read_is_named() {
    let files = folder(&[
        ("docs/a.md", b"text"),
        ("docs/b.pdf", b"%PDF-1.7"),
        ("docs/c.xlsx", b"PK"),
        ("docs/~$open.docx", b"lock"),
        ("sheets/c.xlsx", b"PK"),
    ]);
    let read = |path: &Path| policy(&files).path(path).build().unwrap().read();
    let contents = read(&files.path().join("docs")).unwrap();
    assert_eq!(contents.passages, [Passage::new("docs/a.md", "text")]);
    assert_eq!(contents.skipped, ["docs/b.pdf", "docs/c.xlsx"].map(|name| files.path().join(name)));
    assert_has(&contents.unread[1], "c.xlsx is not searched: save it as Markdown");
    assert_has(read("sheets".as_ref()).unwrap_err(), "sheets: holds no file of Markdown");
    assert_has(read("docs/b.pdf".as_ref()).unwrap_err(), "b.pdf: is not");
}

#[test]
fn every_passage_of_a_table_has_its_column_names() {
    let rows = String::from_iter((0..150).map(|row| format!("| K{row} | {row}.50 |\n")));
    let text = format!("# Prices\nAs of May.\n\n| Item | Euros |\n|---|--:|\n{rows}\nPlus tax.");
    let passages = texts(policy("").document("a.md", text).passage_chars(200));
    for row in rows.lines() {
        let passage = passages.iter().find(|passage| passage.contains(row)).unwrap();
        assert!(
            passage.starts_with("Prices\n\n") && passage.contains("| Item | Euros |\n|---|--:|\n")
        );
        assert!(passage.len() < 240);
    }
    assert!(passages.concat().contains("As of May.") && passages.concat().ends_with("Plus tax."));

    let short = "Sizes:\n\n| EU | UK |\n|---|---|\n| 42 | 8 |\n\nRoughly.";
    assert_eq!(texts(policy("").document("a.md", short)), [short]);
}

/// Writes a file as if that had been done some minutes ago.
fn write_earlier(path: impl AsRef<Path>, bytes: &[u8], minutes: u64) {
    fs::write(&path, bytes).unwrap();
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 - 60 * minutes);
    fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

async fn find_later(base: &KnowledgeBase, query: &str) -> Vec<String> {
    tokio::time::sleep(Duration::from_millis(1_050)).await;
    find(base, query).await.into_iter().map(|(_, text)| text).collect()
}

#[tokio::test]
async fn a_search_sees_edits_and_reads_only_the_files_that_changed() {
    let (files, retriever) = (folder(&[]), Arc::new(Substring::default()));
    let write =
        |name: &str, bytes: &[u8], minutes| write_earlier(files.path().join(name), bytes, minutes);
    write("a.md", b"old rule", 9);
    write("b.md", b"same rule", 9);
    write("c.md", b"gone rule", 9);
    let base = policy(&files).path(".").retriever(Arc::clone(&retriever)).build().unwrap();
    assert_eq!(find(&base, "rule").await.len(), 3);
    assert_eq!(find_later(&base, "rule").await.len(), 3);
    assert_eq!(retriever.0.lock().unwrap().len(), 1);

    write("a.md", b"new rule", 8);
    // With its time and length as they were, only reading this file would show the change.
    write("b.md", b"read rule", 9);
    fs::remove_file(files.path().join("c.md")).unwrap();
    write("d.md", b"added rule", 8);
    assert_eq!(find_later(&base, "rule").await, ["new rule", "same rule", "added rule"]);

    // A file that breaks keeps its last text for a moment, and does not hold the others back.
    write("d.md", b"later rule", 7);
    tokio::time::sleep(Duration::from_millis(1_050)).await;
    fs::write(files.path().join("a.md"), b"caf\xe9 rule").unwrap();
    let found = find(&base, "rule").await.into_iter().map(|(_, text)| text);
    assert_eq!(Vec::from_iter(found), ["new rule", "same rule", "later rule"]);
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(find_later(&base, "rule").await, ["same rule", "later rule"]);
}

#[tokio::test]
async fn an_edit_that_could_not_be_indexed_is_tried_again() {
    /// Refuses its second indexing.
    #[derive(Default)]
    struct Flaky(Substring, Mutex<u32>);

    #[async_trait]
    impl Retriever for Flaky {
        async fn index(&self, passages: Vec<Passage>) -> Result<(), BoxError> {
            *self.1.lock().unwrap() += 1;
            if *self.1.lock().unwrap() == 2 {
                return Err("down".into());
            }
            self.0.index(passages).await
        }

        async fn search(
            &self,
            query: &str,
            limit: usize,
            who: &Identity,
        ) -> Result<Vec<Passage>, BoxError> {
            self.0.search(query, limit, who).await
        }
    }

    let files = folder(&[("a.md", b"old rule")]);
    let base = policy(&files).path(".").retriever(Flaky::default()).build().unwrap();
    base.load().await.unwrap();
    fs::write(files.path().join("a.md"), "the new rule").unwrap();
    assert_eq!(find_later(&base, "rule").await, ["old rule"]);
    assert_eq!(find_later(&base, "rule").await, ["the new rule"]);
}

#[cfg(unix)]
#[test]
fn a_link_may_not_lead_out_of_its_folder() {
    let files = folder(&[("docs/a.md", b"public"), ("private.md", b"private")]);
    let link = |target, name| std::os::unix::fs::symlink(target, files.path().join(name)).unwrap();
    link("a.md", "docs/same.md");
    link(".", "docs/loop");
    assert_eq!(texts(policy(&files).path("docs")), ["public"]);
    link("../private.md", "docs/out.md");
    assert_has(
        policy(&files).path("docs").build().unwrap().read().unwrap_err(),
        "out.md: is a link",
    );
}

#[test]
fn every_fault_is_reported_at_once() {
    let yaml = "{ name: a b, path: nowhere, limit: 0, passage_chars: 1 }";
    let builder =
        KnowledgeBuilder::from(serde_saphyr::from_str::<KnowledgeSettings>(yaml).unwrap());
    assert_eq!(
        fields(builder.build().unwrap_err()),
        ["limit", "name", "passage_chars", "paths.0", "retriever"]
    );
}

#[tokio::test]
async fn indexing_goes_on_when_the_search_that_began_it_gives_up() {
    /// Indexes once it is let through, and counts the attempts.
    #[derive(Default)]
    struct Slow(Substring, tokio::sync::Notify, Mutex<u32>);

    #[async_trait]
    impl Retriever for Slow {
        async fn index(&self, passages: Vec<Passage>) -> Result<(), BoxError> {
            *self.2.lock().unwrap() += 1;
            self.1.notified().await;
            self.0.index(passages).await
        }

        async fn search(
            &self,
            query: &str,
            limit: usize,
            who: &Identity,
        ) -> Result<Vec<Passage>, BoxError> {
            self.0.search(query, limit, who).await
        }
    }

    let slow = Arc::new(Slow::default());
    let base = KnowledgeBase::builder("policy", "").document("a.md", POLICY);
    let base = base.retriever(Arc::clone(&slow)).build().unwrap();
    let search = || call(&base, json!({ "query": "unworn" }));
    while *slow.2.lock().unwrap() == 0 {
        let patience = std::time::Duration::from_millis(20);
        assert!(tokio::time::timeout(patience, search()).await.is_err());
    }
    slow.1.notify_one();
    assert_has(search().await.unwrap(), "30 days");
    assert_eq!(*slow.2.lock().unwrap(), 1);
}

#[test]
fn a_repeated_passage_is_kept_once() {
    let text = "# Terms\nAs is.\n# Terms\nAs is.\n";
    let base = KnowledgeBase::builder("policy", "").document("a.md", text).document("a.md", text);
    let base = base.retriever(Substring::default()).build().unwrap();
    assert_eq!(base.read().unwrap().passages.len(), 1);
}

#[test]
fn a_file_must_list_a_path() {
    let settings = serde_json::from_value::<KnowledgeSettings>(json!({ "name": "a", "paths": [] }));
    assert_has(settings.unwrap_err(), "at least one");
}
