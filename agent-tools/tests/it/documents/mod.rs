//! DOCX, HTML and CSV in a knowledge base, and what all formats share.

mod csv;
mod html;
mod word;

use std::io::{Cursor, Write};

use agent_tools::{Contents, LoadError};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::knowledge::{folder, policy};
use crate::support::*;

const HANDBOOK: [(&str, &[u8]); 3] = [
    ("handbook.docx", include_bytes!("../../documents/handbook.docx")),
    ("handbook.html", include_bytes!("../../documents/handbook.html")),
    ("handbook.pdf", include_bytes!("../../documents/handbook.pdf")),
];

pub(crate) fn read(name: &str, bytes: &[u8]) -> Result<Contents, LoadError> {
    let files = folder(&[(name, bytes)]);
    policy(&files).path(name).build().unwrap().read()
}

pub(crate) fn passages(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    read(name, bytes.as_ref()).unwrap().passages.into_iter().map(|passage| passage.text).collect()
}

fn docx(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        archive.start_file(format!("word/{name}.xml"), SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_folder_of_any_formats_is_read_with_places_and_column_names() {
    let files = folder(&HANDBOOK);
    let contents = policy(&files).path(".").passage_chars(400).build().unwrap().read().unwrap();
    assert_eq!(contents.unread, []);
    for (name, _) in HANDBOOK {
        let with = |words: &str| {
            let found = contents
                .passages
                .iter()
                .find(|found| found.source == name && found.text.contains(words));
            &found.unwrap_or_else(|| panic!("{name} lacks {words:?}: {contents:?}")).text
        };
        let place = |heading, page| {
            if name.ends_with("pdf") {
                format!("Page {page}\n")
            } else {
                format!("Handbook > {heading}\n")
            }
        };
        assert!(
            with("The office accepts unworn shoes & boots within 30 days.")
                .starts_with(&place("Returns", 1))
        );
        assert!(with("Мы доставляем в Москву.").starts_with(&place("Abroad", 1)));
        with("המשלוח עולה 25 שקלים");
        let late_row = with("| Kettle 69 | 69.50 | 207 |");
        assert!(late_row.starts_with(&place("Prices", 2)), "{late_row}");
        assert_has(late_row, "| Item | Euros | Stock |");
    }
    assert!(
        contents
            .passages
            .iter()
            .all(|found| !found.text.contains("unseen") && !found.text.contains("padding"))
    );
}

#[test]
fn a_file_that_unpacks_to_far_more_than_its_size_is_refused() {
    let mut bomb = docx(&[("document", &" ".repeat(17 << 20))]);
    assert_has(read("a.docx", &bomb).unwrap_err(), "unpacks to more than 16 MiB");

    let size = (17_u32 << 20).to_le_bytes();
    while let Some(at) = bomb.windows(4).position(|bytes| bytes == size) {
        bomb[at..at + 4].copy_from_slice(&100_u32.to_le_bytes());
    }
    assert_has(read("a.docx", &bomb).unwrap_err(), "is not a readable Word document");

    let entities =
        r#"<!DOCTYPE d [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><w:p><w:t>x&b;</w:t></w:p>"#;
    assert_eq!(passages("a.docx", docx(&[("document", entities)])), ["x"]);
    let merged =
        format!("<table><tr><td rowspan=65000>{}{}", "x".repeat(100_000), "<tr><td>".repeat(5_000));
    assert_has(read("a.html", merged.as_bytes()).unwrap_err(), "unpacks to more than");
    let interrupted = format!(
        "<table><tr><th>{}<th>b{}",
        "word ".repeat(20_000),
        "<tr><td>x<td>y<table></table>".repeat(50)
    );
    assert!(passages("a.html", interrupted).concat().len() < 100_000 + 50 * 10_000);
    let nested = "<div><table><tr><td>".repeat(20_000) + "deep";
    assert_eq!(passages("a.html", nested), ["deep"]);
}

#[test]
fn work_that_gives_no_text_is_limited_too() {
    let blank = format!(
        "<table><tr><td rowspan=999><pre>a{}b</pre>{}",
        " ".repeat(30_000),
        "<tr><td>".repeat(900)
    );
    assert_has(read("a.html", blank.as_bytes()).unwrap_err(), "unpacks to more than 16 MiB");
    let mut wordy = docx(&[("document", &format!("<w:t>{}</w:t>", "a".repeat(6 << 20)))]);
    assert_has(read("a.docx", &wordy).unwrap_err(), "unpacks to more than 16 MiB");
    wordy = docx(&[("document", &format!("{}{}", " ".repeat(15 << 20), "<a/>".repeat(100_000)))]);
    assert_has(read("a.docx", &wordy).unwrap_err(), "unpacks to more than 16 MiB");
    for cells in ["\n".repeat(2_000_001), format!("sep=,\n{}", ",".repeat(10_000_001))] {
        assert_has(
            read("a.csv", cells.as_bytes()).unwrap_err(),
            "2 million line breaks or 10 million separators",
        );
    }
}

#[test]
fn a_broken_file_is_named_and_the_others_are_read() {
    let files = folder(&[
        ("docs/a.md", b"text"),
        ("docs/cut.docx", &HANDBOOK[0].1[..2_000]),
        ("docs/empty.pdf", b""),
        ("docs/locked.docx", b"\xd0\xcf\x11\xe0\xa1\xb1"),
        ("only/empty.pdf", b""),
    ]);
    let contents = policy(&files).path("docs").build().unwrap().read().unwrap();
    assert_eq!((contents.passages.len(), contents.skipped.len()), (1, 3));
    policy(&files).path("docs/a.md").path("docs").build().unwrap().read().unwrap();
    let causes =
        ["cut.docx is not a readable Word", "empty.pdf is empty", "locked.docx has a password"];
    contents.unread.iter().zip(causes).for_each(|(unread, cause)| assert_has(unread, cause));
    assert_has(
        policy(&files).path("only").build().unwrap().read().unwrap_err(),
        "empty.pdf: is empty",
    );
}

#[test]
fn no_order_of_tags_causes_a_panic() {
    let tags = [
        "p",
        "r",
        "t",
        "pPr",
        "rPr",
        "tr",
        "trPr",
        "tc",
        "td",
        "td hidden",
        "tbl",
        "table",
        "del",
        "s",
        "sup",
        "oMath",
        "num",
        "den",
        "d",
        "e",
        "mfrac",
        "msqrt",
        "ol",
        "li",
        "h1",
        "strike",
    ];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let (mut markup, mut open) = (String::new(), Vec::new());
        for step in 0..200 {
            if step < 100 && random.bool() {
                let tag = random.choice(tags).unwrap().replace("hidden", "hidden=''");
                markup += &format!("<{tag}>{}", random.choice(["", "é", "1 ", "(", "語"]).unwrap());
                open.push(tag);
            } else if let Some(tag) = open.pop() {
                markup += &format!("</{}>", tag.split(' ').next().unwrap());
            }
        }
        let markup = format!("<t>a</t>{markup}");
        passages("a.docx", docx(&[("document", &markup)]));
        passages("a.html", markup);
    }
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(3);
    for (name, bytes) in HANDBOOK {
        for _ in 0..40 {
            let mut bytes = bytes.to_vec();
            for _ in 0..random.usize(1..20) {
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(b' '..=b'~');
            }
            if let Err(error) = read(name, &bytes) {
                assert!(
                    error.to_string().contains(name)
                        && !error.to_string().contains("its reader failed"),
                    "{error}"
                );
            }
        }
    }
}
