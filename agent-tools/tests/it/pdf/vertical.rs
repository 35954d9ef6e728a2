//! Text that is written from top to bottom.

use super::*;

/// Draws upright letters one under another.
fn column(x: i32, top: i32, step: i32, text: &str) -> String {
    let letter = |(place, letter): (i32, char)| across(x, top - step * place, &letter.to_string());
    (0..).zip(text.chars()).map(letter).collect()
}

fn across(x: i32, y: i32, text: &str) -> String {
    format!("BT /U 10 Tf {x} {y} Td {} Tj ET ", utf_16(text))
}

#[test]
fn a_column_of_upright_letters_is_a_line() {
    let page = [
        // A mark is drawn back over its letter.
        format!(
            "q BT /U 10 Tf 60 Tz 100 750 Td [{} 1100 {}] TJ ET Q ",
            utf_16("ก"),
            utf_16("\u{e34}น")
        ),
        across(112, 750, "第1章"),
        column(300, 700, 10, "返品は三十日以内に、"),
        column(285, 700, 10, "新しい"),
        format!("BT /U 10 Tf 0 -1 1 0 286.2 678.8 Tm {} Tj ET ", utf_16("PC")),
        column(285, 650, 10, "は"),
        format!("q BT /U 10 Tf 50 Tz 285 640 Td {} Tj ET Q ", utf_16("12")),
        column(285, 630, 10, "月"),
        column(270, 700, 13, "に発") + &column(270, 680, 10, "売"),
    ];
    let expected = "กิน第1章\n\n返品は三十日以内に、\n新しいPCは12月\nに発売";
    assert_eq!(text_in("UniJIS-UCS2-H", &page.concat()), expected);
}

#[test]
fn a_vertical_font_goes_down_the_page() {
    let [first, second, third] = ["返品は", "三十日", "以内"].map(utf_16);
    let page = format!(
        "BT /U 10 Tf 300 700 Td {first} Tj 0 -30 Td {second} Tj -15 30 Td [{third} 500 {first}] TJ ET"
    );
    assert_eq!(text_in("UniJIS-UCS2-V", &page), "返品は三十日\n以内 返品は");
}

#[test]
fn a_list_of_single_letters_is_no_column() {
    for (step, letters) in [(12, "大中小"), (16, "月火水木金土日"), (12, "1234567")] {
        let lines = Vec::from_iter(letters.chars().map(String::from)).join("\n");
        assert_eq!(text_in("UniJIS-UCS2-H", &column(100, 700, step, letters)), lines);
    }
}
