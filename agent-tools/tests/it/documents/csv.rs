use super::{passages, read};
use crate::knowledge::{folder, policy, texts};
use crate::support::*;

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
