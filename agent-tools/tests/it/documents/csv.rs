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
        r#"a.csv: is not UTF-8 text: save it as text in UTF-8 ("CSV UTF-8" in Excel)"#,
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
fn the_separator_is_not_one_that_the_cells_hold() {
    let cases = [
        ("Item;Euros, net\nA1;4,20\nA2;3,10", "| A2 | 3,10 |"),
        ("Item;Net, EUR;Gross, EUR\nA1;4,20;4,90", "| A1 | 4,20 | 4,90 |"),
        ("Name, first, title\tSum\nKurz, Bo, Dr\t5", "| Kurz, Bo, Dr | 5 |"),
        ("Name,first;Sum\nKurz,Bo;5", "| Kurz,Bo | 5 |"),
        ("Prices, May\nItem;Euros, net\nA1;4,20\nA2;3,10", "| A2 | 3,10 |"),
        ("Item;Euros;Note\nA1;4,20\nA2;3,10;new\nA3;2,00", "| A3 | 2,00 |"),
        ("Item,Tags,Euros\nA1,red;big,4\nA2,blue;small,3", "| A2 | blue;small | 3 |"),
        ("A1,2025;2026,4\nA2,2026;2027,3", "| A2 | 2026;2027 | 3 |"),
        ("Id,Note\n1,\"soft; red\"\n2,\"hard; blue\"", "| 2 | hard; blue |"),
        ("Id,Code\n1,\"a;\nb;\nc;\nd;\ne\"", "| 1 | a; b; c; d; e |"),
        ("Item, Euros\nA1, 4", "| A1 | 4 |"),
        ("Id,Parts\n1,2|3\n4,5|6", "| 4 | 5\\|6 |"),
        ("Years,Id\n2025;2026,1\n2026;2027,2", "| 2026;2027 | 2 |"),
        ("Id, Title\n1, Home | Shop\n2, Help | Shop", "| 2 | Help \\| Shop |"),
        ("Prices, May\nA1;4,20\nA2;3,10", "| A2 | 3,10 |"),
    ];
    for (csv, last_row) in cases {
        let text = passages("a.csv", csv).concat();
        assert_eq!(text.lines().last(), Some(last_row), "{csv}");
    }
}

#[test]
fn a_quote_that_is_not_closed_is_text() {
    let start = "| Item | Name | Euros |\n| --- | --- | --- |\n| A1 | \"Cable | 9,00 |\n";
    for (name, shown) in [("Pad", "Pad"), ("\"Pad;\n\"\"XL\"\"\" ", "Pad; \"XL\"")] {
        let csv = format!("Item;Name;Euros\nA1;\"Cable;9,00\nA2;Mouse;5,00\nA3;{name};2,00\n");
        let expected = format!("{start}| A2 | Mouse | 5,00 |\n| A3 | {shown} | 2,00 |");
        assert_eq!(passages("a.csv", csv), [expected]);
    }
}

#[test]
fn names_under_a_spanning_name_are_repeated_too() {
    let rows = String::from_iter((0..200).map(|row| format!("A{row};1;2;3;4\n")));
    let last = |start: &str| passages("a.csv", format!("{start}\n{rows}")).pop().unwrap();
    assert_has(last("Item;Spain;;France;\n;Net;Gross;Net;Gross"), "| | Net | Gross | Net |");
    assert_has(last("Item;Size;Stock;Sales;\n;;;2025;2026"), "| | | | 2025 | 2026 |");
    for data in ["Item;A;B;C;D\n;7;7;7;7", ";A;B;C;D\n;7;7;7;7", "Item;A;;C;D\nAll;7;7;7;7"] {
        assert!(!last(data).contains("| 7 |"), "{data}");
    }
}
