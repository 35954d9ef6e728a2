//! DOCX, HTML and CSV in a knowledge base, and what all formats share.

use std::io::{Cursor, Write};

use agent_tools::{Contents, LoadError};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::knowledge::{folder, policy, texts};
use crate::support::*;

const HANDBOOK: [(&str, &[u8]); 3] = [
    ("handbook.docx", include_bytes!("../documents/handbook.docx")),
    ("handbook.html", include_bytes!("../documents/handbook.html")),
    ("handbook.pdf", include_bytes!("../documents/handbook.pdf")),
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
fn csv_as_spreadsheets_save_it_gives_the_same_passages() {
    let rows = String::from_iter((0..150).map(|row| format!("K{row},\"{row},50\",\"big\nred\"\n")));
    let clean = format!("Item,Euros,Note\n{rows}");
    let expected = passages("a.csv", &clean);
    assert!(
        expected.len() > 1
            && expected.iter().all(|text| text.starts_with("| Item | Euros | Note |\n"))
    );
    assert!(expected.last().unwrap().ends_with("| K149 | 149,50 | big red |"));

    let with = |by: &str| {
        let rows = (0..150).map(|row| format!("K{row}{by}{row},50{by}big red\n"));
        format!("Item{by}Euros{by}Note\n{}", String::from_iter(rows))
    };
    let variants = [
        with(";"),
        with("\t"),
        with(" | "),
        with(";").replace('\n', ";;\n;;\n"),
        format!("sep=;\n{}", with(";")),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
    ];
    for variant in variants {
        assert_eq!(passages("a.csv", &variant), expected, "{variant}");
    }
    let grouped = passages("a.csv", format!("Goods,Details,\n{clean}"));
    assert!(grouped.iter().all(|text| text.contains("| Item | Euros | Note |")));
    let survey = format!("{}?,Age\n{}", "Why ".repeat(60), rows.replace(",\"big\nred\"", ""));
    assert!(passages("a.csv", survey).iter().all(|text| text.starts_with("| Why ")));
    let titled = passages("a.csv", format!("Spring list,,\n\n{clean}"));
    assert!(titled[0].starts_with("Spring list") && titled.last().unwrap().starts_with("| Item |"));
    assert_eq!(
        passages("a.csv", "Name\nAna\nSilva, Ben\nCy"),
        ["| Name |\n| --- |\n| Ana |\n| Silva, Ben |\n| Cy |"]
    );
    assert_has(
        read("a.csv", b"caf\xe9,1").unwrap_err(),
        "a.csv: is not UTF-8 text: save it as text in UTF-8",
    );
}

#[test]
fn a_row_longer_than_a_passage_keeps_the_column_names() {
    let files = folder(&[(
        "a.csv",
        format!(
            "Id,Text\n1,{}",
            String::from_iter((0..100).map(|number| format!("word{number} ")))
        )
        .as_bytes(),
    )]);
    let passages = texts(policy(&files).path(".").passage_chars(100));
    assert!(passages.iter().all(|text| text.starts_with("| Id | Text |") && text.len() < 140));
    assert_eq!(passages.concat().matches("word").count(), 100);
}

#[test]
fn html_is_read_as_a_browser_shows_it() {
    let cases: [(&[u8], &str); 7] = [
        (b"<p>a&nbsp;b<!-- c --><template><p>d</template><P>e<br>f <img alt=g>", "a b\n\ne\nf g"),
        (
            b"<title>Shop</title><ul><li>one<li>two</ul><pre>x\n  y</pre>",
            "Shop\n\none\n\ntwo\n\nx\n  y",
        ),
        (b"<meta content='text/html; charset=windows-1252'>caf\xe9", "caf\u{e9}"),
        (b"<h2><div>Hours</div></h2>Nine", "Hours\n\nNine"),
        (b"<table><tr><td><h1>Framed</h1><p>Text</table>", "Framed\n\nText"),
        (
            b"<table><tr><th>A<th>B<th>C<tr><td rowspan=2>x<td colspan=2>y<tr><td>1<td>2|3</table>",
            "| A | B | C |\n| --- | --- | --- |\n| x | y |\n| x | 1 | 2\\|3 |",
        ),
        (
            b"<table><tr><td><table><tr><th>A<th>B<tr><td>1<td>2",
            "| A | B |\n| --- | --- |\n| 1 | 2 |",
        ),
    ];
    for (html, expected) in cases {
        assert_eq!(passages("a.html", html), [expected]);
    }
    assert_has(read("app.html", b"<script>draw()</script>").unwrap_err(), "holds no text");
}

#[test]
fn a_word_document_is_read_with_its_changes_accepted() {
    let styles = r#"<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>"#;
    let cell = |text: &str, properties: &str| {
        format!("<w:tc><w:tcPr>{properties}</w:tcPr><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>")
    };
    let rows = [
        cell("Land", "") + &cell("Stadt", ""),
        cell("AT", r#"<w:vMerge w:val="restart"/>"#) + &cell("Graz", ""),
        cell("", "<w:vMerge/>") + &cell("Linz", ""),
    ];
    let body = format!(
        r#"<w:p><w:pPr><w:pStyle w:val="berschrift1"/></w:pPr><w:r><w:t>Frist</w:t></w:r></w:p>
        <w:p><w:del><w:r><w:delText>14</w:delText></w:r></w:del><w:ins><w:r><w:t>30</w:t></w:r></w:ins>
        <w:moveFrom><w:r><w:t>moved</w:t></w:r></w:moveFrom><w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>
        <w:r><w:instrText>PAGE</w:instrText><w:t> Tage &amp; N&#228;chte</w:t></w:r></w:p>
        <w:tbl><w:tr>{}</w:tr></w:tbl>"#,
        rows.join("</w:tr><w:tr>")
    );
    let notes = "<w:p><w:r><w:t>Ab Kauf.</w:t></w:r></w:p>";
    assert_eq!(
        passages("a.docx", docx(&[("document", &body), ("styles", styles), ("footnotes", notes)])),
        [
            "Frist\n\n30 Tage & Nächte\n\n| Land | Stadt |\n| --- | --- |\n| AT | Graz |\n| AT | Linz |",
            "Footnotes\n\nAb Kauf."
        ]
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
