//! Where words begin and end.

use super::*;

fn check(cases: &[(&str, &str)]) {
    for (operators, expected) in cases {
        let page = format!("BT /F 10 Tf 12 TL {operators} ET");
        assert_eq!(text_of(pdf(&[&page])), *expected, "{operators}");
    }
}

#[test]
fn a_raised_or_lowered_number_is_kept_apart_from_a_number() {
    check(&[
        ("(Fee 49) Tj /F 7 Tf 30 4 Td (12) Tj /F 10 Tf 7 -4 Td ( euros) Tj", "Fee 49^12 euros"),
        ("(101) Tj -2 Ts (2) Tj", "101_2"),
        ("(10) Tj 4 Ts (-6) Tj", "10^-6"),
        (r"(10) Tj 4 Ts (\2616) Tj", "10^–6"),
        ("(in 2024.) Tj 4 Ts (3) Tj", "in 2024.^3"),
        ("/F 7 Tf 4 Ts (1) Tj /F 10 Tf 0 Ts (2024 was) Tj", "1 2024 was"),
        ("(m) Tj 4 Ts (2) Tj 0 Ts ( H) Tj -2 Ts (2) Tj 0 Ts (O 1) Tj 4 Ts (st) Tj", "m2 H2O 1st"),
    ]);
}

#[test]
fn a_font_may_have_superscript_digits_of_its_own() {
    let mut document = document(
        &[
            "BT /H 10 Tf (12) Tj ET BT 10 0 Td (3) Tj ET BT 13 0 Td ( ) Tj ET BT 18 0 Td (1) Tj ET BT 23 0 Td (2) Tj ET",
        ],
        "",
    );
    let font = dictionary! {
        "FirstChar" => 49,
        "Widths" => vec![500.into(), 500.into(), 300.into()],
        "Encoding" => dictionary! { "Differences" => vec![51.into(), "two.sups".into()] },
    };
    first_page(&mut document)
        .set("Resources", dictionary! { "Font" => dictionary! { "H" => font } });
    assert_eq!(text_of(save(document)), "12^2 12");
}

#[test]
fn spacing_parts_words_unless_every_letter_has_it() {
    check(&[
        ("(flo) Tj 2.5 Tc (wf) Tj 0 Tc 27.5 0 Td (or) Tj", "flow for"),
        ("(i) Tj 2.5 Tc (sab) Tj 0 Tc 25 0 Td (ook) Tj", "is a book"),
        ("4 Tc (SECRET NOTE 12) Tj", "SECRET NOTE 12"),
        ("[(T) -200 (O) -120 (P) -480 (T) -200 (E) -200 (N)] TJ", "TOP TEN"),
        ("[(1) -250 (2) -250 (3) -250 (4)] TJ", "1 2 3 4"),
        ("[(x) -333 (y) -333 (z)] TJ", "x y z"),
    ]);
}

#[test]
fn overprinted_text_is_read_once() {
    check(&[
        ("(Bill 100) Tj 0.3 0 Td (Bill 100) Tj 0 0.3 Td (Bill 100) Tj", "Bill 100"),
        ("[(a) 470 (a) 30 (l) 470 (l) 30 (l) 470 (l)] TJ", "all"),
    ]);
}

#[test]
fn a_hyphen_that_only_breaks_a_word_is_dropped() {
    check(&[
        (r"(a ware\001) Tj (house) '", "a warehouse"),
        (r"(a ware\002) Tj (house) '", "a warehouse"),
        (r"[(w\001) 500 (are\001) 500 (-)] TJ (house) '", "warehouse"),
        ("(in the ware-) Tj (house by the) '", "in the warehouse by the"),
        ("(Depots: a de-) Tj (pots car-) ' (pet) '", "Depots: a depots carpet"),
        ("(ELEMENT, ELE-) Tj (MENT) '", "ELEMENT, ELEMENT"),
    ]);
}

#[test]
fn a_hyphen_that_belongs_to_a_word_is_kept() {
    check(&[
        ("(by a third-) Tj (party) '", "by a third-party"),
        (r"(KT\001200) Tj", "KT-200"),
        (r"(e\002mail, third\002) Tj (party) '", "e‐mail, third‐party"),
    ]);
    // These stay even in a document that breaks words.
    let kept = [
        ("to customer-", "service@example.com", "to customer-service@example.com"),
        ("die Ein-", "und Ausfuhr", "die Ein-\nund Ausfuhr"),
        ("order KT-", "200", "order KT-200"),
        ("re-sign or re-", "sign", "re-sign or re-sign"),
        ("well known, well-", "known", "well known, well-known"),
        ("a dash --", "then", "a dash --\nthen"),
    ];
    for (above, below, expected) in kept {
        let operators = format!("(depot de-) Tj (pot) ' ({above}) ' ({below}) '");
        check(&[(&operators, &format!("depot depot\n{expected}"))]);
    }
}

#[test]
fn short_words_before_a_kerned_pair_are_not_letter_spaced_text() {
    check(&[("[(a) -250 (I) -250 (T) 80 (ake)] TJ", "a I Take")]);
}

#[test]
fn a_thai_or_lao_vowel_that_is_drawn_in_two_parts_is_read_as_it_is_typed() {
    for (drawn, typed) in [
        ("น\u{e4d}\u{e49}า", "น้ำ"),
        ("น\u{e49}\u{e4d}า", "น้ำ"),
        ("ท\u{e4d}างานที่นี่", "ทำงานที่นี่"),
        ("ນ\u{ecd}\u{ec9}າ ບໍ່", "ນ້ຳ ບໍ່"),
    ] {
        let page = format!("BT /U 10 Tf {} Tj ET", utf_16(drawn));
        assert_eq!(text_in("UniJIS-UCS2-H", &page), typed);
    }
}
