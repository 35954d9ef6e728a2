//! Which column a value is in, and which row names the columns.

use super::*;

/// Where a text begins in a column that is 100 wide, by its width.
type Align = fn(i32) -> i32;
const LEFT: Align = |_| 0;
const RIGHT: Align = |width| 90 - width;
const CENTRE: Align = |width| 45 - width / 2;

/// Draws a row cell by cell. Bars part the cells, and slashes the lines of one.
fn row(y: i32, cells: &str, align: Align) -> String {
    let mut content = String::new();
    for (column, cell) in (0..).zip(cells.split('|')) {
        for (line, text) in (0..).zip(cell.split('/')) {
            content += &at(100 * column + align(5 * text.len() as i32), y - 12 * line, text);
        }
    }
    content
}

fn rows(top: i32, rows: &[&str], align: Align) -> String {
    let (mut content, mut y) = (String::new(), top);
    for cells in rows {
        content += &row(y, cells, align);
        y -= 16 + 12 * cells.split('|').map(|cell| cell.matches('/').count()).max().unwrap() as i32;
    }
    content
}

const LEDGER: [&str; 4] = ["Account|Debit|Credit", "Rent|900.00|", "Salary||2500.00", "Food|5|"];
const NAMES: &str = "| Account | Debit | Credit |\n| --- | --- | --- |\n";
const ROWS: &str = "| Rent | 900.00 |\n| Salary | | 2500.00 |\n| Food | 5 |";

#[test]
fn a_value_stays_in_its_column_however_cells_are_aligned() {
    for (names, values) in
        [(LEFT, LEFT), (RIGHT, RIGHT), (CENTRE, CENTRE), (LEFT, RIGHT), (CENTRE, RIGHT)]
    {
        let page = row(700, LEDGER[0], names) + &rows(684, &LEDGER[1..], values);
        assert_eq!(text_of(pdf(&[&page])), format!("{NAMES}{ROWS}"));
    }
}

#[test]
fn a_table_may_have_titles_years_and_a_column_without_a_name() {
    let page = rows(700, &["|2023|2024", "Assets", "Cash|1|2", "Debts", "Loans||3"], LEFT);
    let expected = "| | 2023 | 2024 |\n| --- | --- | --- |\n| Assets |\n| Cash | 1 | 2 |\n| Debts |\n| Loans | | 3 |";
    assert_eq!(text_of(pdf(&[&page])), expected);
}

#[test]
fn a_narrow_gap_parts_cells_where_words_have_spaces() {
    let tight = [at(0, 668, "Tax due"), at(100, 668, "1,000,000,000,000.0"), at(198, 668, "7")];
    let page = rows(700, &LEDGER[..2], LEFT) + &tight.concat();
    assert_has(text_of(pdf(&[&page])), "| Tax due | 1,000,000,000,000.0 | 7 |");
}

#[test]
fn cells_may_be_padded_with_spaces_or_drawn_in_any_order() {
    let padded = at(0, 700, &format!("{:20}{:20}Credit", "Account", "Debit"));
    assert_eq!(
        text_of(pdf(&[&(padded + &rows(684, &LEDGER[1..], LEFT))])),
        format!("{NAMES}{ROWS}")
    );
    let late = row(668, "||7", LEFT) + &row(668, "Tax/due", LEFT);
    assert_has(text_of(pdf(&[&(rows(700, &LEDGER[..2], LEFT) + &late)])), "| Tax due | | 7 |");
}

#[test]
fn the_widths_of_a_standard_font_are_guessed_by_letter() {
    let page = rows(700, &["Item|Cost|Tax", "little tilt, lift it first|1|3", "b|2|4"], LEFT);
    assert_has(text_of(pdf(&[&page.replace("/F", "/S")])), "| little tilt, lift it first | 1 |");
}

#[test]
fn the_lines_of_a_wrapped_cell_are_one_cell() {
    let expected = "| Plan | Monthly price | Notes |\n| --- | --- | --- |\n\
                    | One two three | 9 | By mail |\n| Pro | 49 | All day |";
    let cells = ["Plan|Monthly/price|Notes", "One/two/three|9|By/mail", "Pro|49|All/day"];
    assert_eq!(text_of(pdf(&[&rows(700, &cells, LEFT)])), expected);
    let aligned = |cells: [&str; 3], drop: i32| {
        let mut page = String::new();
        for (top, height, cells) in [(700, 2, cells[0]), (672, 3, cells[1]), (632, 2, cells[2])] {
            for (column, cell) in cells.split('|').enumerate() {
                let y = top - drop * (height - cell.split('/').count() as i32);
                page += &row(y, &("|".repeat(column) + cell), LEFT);
            }
        }
        text_of(pdf(&[&page]))
    };
    // Each line that a cell lacks moves it down: by half a line to the middle, or by a whole one.
    assert_eq!(aligned(cells, 6), expected);
    assert_eq!(aligned([cells[0], "One two three|9|By/mail", cells[2]], 12), expected);
}

#[test]
fn what_is_around_a_table_is_not_its_rows() {
    let head = row(740, "Acme|Report|Draft", LEFT) + &rows(700, &LEDGER, LEFT);
    assert_eq!(text_of(pdf(&[&head])), format!("Acme Report Draft\n\n{NAMES}{ROWS}"));
    let after = |more: String| text_of(pdf(&[&(rows(700, &LEDGER, LEFT) + &more)]));
    assert_eq!(after(row(612, "Acme||7", LEFT)), format!("{NAMES}{ROWS}\n\nAcme 7"));
    assert_eq!(after(at(400, 700, "Next column")), format!("{NAMES}{ROWS}\n\nNext column"));
    let other = after(rows(636, &["Next", "Item|Net|Gross", "a|1|2", "b|3|4"], LEFT));
    assert_has(other, "| Food | 5 |\n\nNext\n\n| Item | Net | Gross |\n| --- |");
}

#[test]
fn a_table_keeps_its_names_on_the_next_page() {
    let first = rows(100, &LEDGER, LEFT) + &row(10, "Acme||1", LEFT);
    let rest = rows(700, &["Tax||8", "Gift|3|"], LEFT);
    let head = row(780, "Acme||2", LEFT);
    let repeated = row(716, LEDGER[0], LEFT) + &rest;
    for second in [rest.clone(), head + &rest, format!("1 0 0 1 40 0 cm {rest}"), repeated] {
        let found = passages("a.pdf", pdf(&[&first, &second]));
        assert!(
            found[1].ends_with(&format!("\n\n{NAMES}| Tax | | 8 |\n| Gift | 3 |")),
            "{found:?}"
        );
    }
    let cut_cell = rows(760, &["the", "rest", "of it", "here"], LEFT);
    let found =
        passages("a.pdf", pdf(&[&first, &(cut_cell + &rows(696, &["Tax||8", "Gift|3|"], LEFT))]));
    assert_has(&found[1], NAMES);
    let other = rows(700, &["Item|Net|Gross", "a|1|2", "b|3|4"], LEFT);
    assert!(passages("a.pdf", pdf(&[&first, &other]))[1].starts_with("Page 2\n\n| Item | Net |"));
}

#[test]
fn rows_that_leave_doubt_are_plain_lines() {
    let doubtful = [
        rows(700, &["Rent|900|100", "Salary|25|26", "Food|50|25"], LEFT),
        rows(700, &["Rent|9 EUR", "Salary|25 EUR", "Food|5 EUR"], LEFT),
        rows(700, &["Customer:|Ada", "Invoice:|17", "Total:|90"], LEFT),
        rows(700, &["None|Typo", "17|Crash", "18|Leak"], LEFT),
        rows(700, &["Typo|None", "Crash|17", "Leak|18", "Hang|19", "Slow|None"], LEFT),
        rows(700, &["Name|Ada", "Town|Ely", "Trade|Smith"], LEFT),
        rows(700, &["Region|Price||Days", "EU|10|12|3", "US|20|24|4"], LEFT),
        // The values are between two names, and under neither.
        row(700, LEDGER[0], LEFT) + &rows(684, &["Rent|9", "Food|5"], RIGHT),
    ];
    for page in doubtful {
        let text = text_of(pdf(&[&page]));
        assert!(!text.contains('|'), "{text}");
    }
    let bold =
        row(700, "Name|Town", LEFT).replace("/F", "/S") + &rows(684, &["Ada|Ely", "Bo|Rye"], LEFT);
    assert!(text_of(pdf(&[&bold])).starts_with("| Name | Town |\n"));
}

#[test]
fn a_page_of_many_rows_that_could_be_names_is_read_within_the_budget() {
    for names in ["a|b", "a||b"] {
        let page = String::from_iter(
            (0..6_000).map(|at| row(-16 * at, if at % 2 == 0 { names } else { "a|b" }, LEFT)),
        );
        assert!(!text_of(pdf(&[&page])).is_empty());
    }
}

#[test]
fn the_first_of_a_list_of_pairs_is_not_taken_for_names() {
    let series = ["a|1 kg", "b|2 kg", "c|3 kg", "d|4 kg", "e|5 kg", "f|6 kg"];
    let under = |first: String, pairs: &[&str]| text_of(pdf(&[&(first + &rows(684, pairs, LEFT))]));
    let plain = |cells| row(700, cells, LEFT);
    let lists = [
        under(plain("Model|Kestrel"), &["Gears|7", "Price|1999"]),
        under(plain("Model|Kestrel"), &[&series[..], &["Range|80 km"]].concat()),
        under(
            plain("Model|") + &plain("|Kestrel").replace("/F", "/S"),
            &["Maker|Acme", "Use|Town"],
        ),
        under(plain("Preface|vii"), &series),
    ];
    for text in lists {
        assert!(!text.contains('|'), "{text}");
    }
    assert!(under(plain("Part|Weight"), &series).starts_with("| Part | Weight |\n"));
}

#[test]
fn the_first_row_of_lists_side_by_side_is_not_taken_for_names() {
    let lists = [
        ["Name|Ada|Town|Ely", "Trade|Baker|Phone|01353", "Born|1980|Children|2"],
        ["Model|Kestrel|Colour|Red", "Gears|7|Weight|12 kg", "Price|1999|Range|80 km"],
        ["Client|Acme|Status|Open", "Contact|Ada|Owner|Bo", "Region|North"],
        ["Client|Acme|Status|Open|Tier|Top", "Seats|9|Owner|Bo|Term|2", "Town|Ely|Due|May|Tax|7"],
    ];
    for list in lists {
        let page = rows(700, &list, LEFT);
        let bold_labels =
            page.replace("/F 10 Tf 0 ", "/S 10 Tf 0 ").replace("/F 10 Tf 200 ", "/S 10 Tf 200 ");
        for page in [page, bold_labels] {
            assert_eq!(text_of(pdf(&[&page])), list.join("\n").replace('|', " "));
        }
    }
}

#[test]
fn four_columns_are_a_table_if_anything_tells_them_from_lists() {
    let names = row(700, "Item|Count|Shop|Price", LEFT);
    let body = ["Tea|2|Ely|4", "Pie|3|Rye|5", "Jam|1|Hove|6"];
    let tables = [
        names.replace("/F", "/S") + &rows(684, &body[..2], LEFT),
        row(700, "Item|Price|Item|Price", LEFT) + &rows(684, &body[..2], LEFT),
        names.clone() + &rows(684, &body, LEFT),
        names.clone() + &rows(684, &[body[0], "Pie|3|Ely|5"], LEFT),
        names.clone() + &rows(684, &[body[0], "Pie|3||5"], LEFT),
        names + &rows(684, &[body[0], "Pie|3|7|5"], LEFT),
    ];
    for page in tables {
        assert_has(text_of(pdf(&[&page])), "| --- |\n| Tea | 2 | Ely | 4 |");
    }
}
