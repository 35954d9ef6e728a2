//! What a query matches.

use fastrand::Rng;

use crate::support::{found, holding};

#[tokio::test]
async fn spellings_of_one_word_match_both_ways() {
    let pairs = [
        ("Café", "cafe"),
        ("cafe\u{301}", "CAFÉ"),
        ("Straße", "STRASSE"),
        ("München", "Muenchen"),
        ("Grüße", "Gruesse"),
        ("मूंगफली", "मूँगफली"),
        ("ख़रीद", "खरीद"),
        ("A-10457", "A10457"),
        ("KD00482913", "KD 00482913"),
        ("Łódź", "lodz"),
        ("Việt", "viet"),
        ("İstanbul", "istanbul"),
        ("ΟΔΟΣ", "οδός"),
        ("ＡＢＣ１", "abc1"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("ﬁnance", "finance"),
        ("Acme™", "acme"),
        ("hy\u{ad}phen", "hyphen"),
        ("don’t", "dont"),
        ("Anna's", "anna"),
        ("l'école", "école"),
        ("مُحَمَّد", "محمد"),
        ("٤٥٨٢", "4582"),
        ("۴۵۸۲", "४५८२"),
        ("کتاب", "الكتاب"),
        ("thé", "THÉ"),
        ("running", "runs"),
        ("bought", "buying"),
        ("antidisestablishmentarianism", "Antidisestablishmentarianism"),
    ];
    for (text, query) in pairs.into_iter().flat_map(|(left, right)| [(left, right), (right, left)])
    {
        assert_eq!(found(&holding([text, "other"]).await, query).await, [text], "{query}");
    }
}

#[tokio::test]
async fn a_number_is_found_however_its_digits_are_grouped() {
    let thousands = [
        "1299",
        "1,299",
        "1.299",
        "1'299",
        "1’299",
        "1\u{a0}299",
        "1\u{202f}299",
        "١٬٢٩٩",
        "１，２９９",
        "$1,299.50",
        "1.299,50€",
        "1,299kg",
        "Rs1,299",
    ];
    for spellings in [&thousands[..], &["1234567", "1,234,567", "12,34,567"]] {
        for text in spellings {
            let memories = holding([text, "other"]).await;
            for query in spellings {
                assert_eq!(found(&memories, query).await, [*text], "{query}");
            }
        }
    }
    let memories = holding(["1299", "2,299", "299"]).await;
    assert_eq!(found(&memories, "1,299").await[0], "1299");
    // It may be a list.
    assert_eq!(found(&holding(["order 102", "other"]).await, "101,102").await, ["order 102"]);
}

#[tokio::test]
async fn decimals_dates_and_lists_are_not_one_number() {
    let texts = ["1,5", "12.50", "0,125", "3.10.2024", "1, 299", "1,2345", "2024,100", "7,500.250"];
    let memories = holding(texts).await;
    for query in ["15", "1250", "0125", "3102024", "310", "1299", "12345", "2024100", "7500250"] {
        assert_eq!(found(&memories, query).await, [""; 0], "{query}");
    }
}

#[tokio::test]
async fn other_forms_of_a_word_are_found_in_any_language() {
    let cases = [
        ("Die Rechnungen sind bezahlt", "Rechnung"),
        ("Wo ist der Mietvertrag", "Vertrag"),
        ("Я живу в Москве", "Москва"),
        ("Ankara'da yaşıyorum", "Ankara"),
        ("Van’dan geldim", "Van"),
        ("lo stato dell'ordine", "ordine"),
        ("İstanbul'da çalışıyorum", "istanbul"),
        ("رقم الطلب ٤٥٨٢", "4582"),
        ("ذهبت بالسيارة", "سيارة"),
        ("אני גר בירושלים", "ירושלים"),
        ("Asun Helsingissä", "Helsinki"),
        ("Mieszkam w Warszawie", "Where is Warszawa?"),
    ];
    let english = (0..50).map(|number| format!("This is the note that I wrote on day {number}"));
    let memories = holding(english.chain(cases.map(|(text, _)| text.to_owned()))).await;
    for (text, query) in cases {
        assert_eq!(found(&memories, query).await, [text]);
    }
}

#[tokio::test]
async fn a_word_beats_its_other_forms_and_a_chance_likeness_is_no_match() {
    let memories =
        holding(["Rechnung", "Rechnungen", "Wohnung", "team", "order 45821", "bà", "ba", "bá"])
            .await;
    assert_eq!(found(&memories, "Rechnung").await, ["Rechnung", "Rechnungen"]);
    assert_eq!(found(&memories, "bà").await, ["bà", "bá", "ba"]);
    assert!(found(&holding(["order17", "17"]).await, "order18 room17").await.is_empty());
    assert!(found(&memories, "tea 4582").await.is_empty());
}

#[tokio::test]
async fn an_interrogative_is_not_what_is_asked_about() {
    let memories = holding(["Der Preis steigt", "Preis offen", "Egal welcher"]).await;
    assert_eq!(found(&memories, "Welcher Preis?").await.last().unwrap(), "Egal welcher");
}

#[tokio::test]
async fn words_are_found_inside_scripts_without_spaces() {
    let cases = [
        ("我买了iPhone手机", "iphone"),
        ("Pixel9を買った", "Pixel"),
        ("我的猫很可爱", "猫"),
        ("明日は東京へ行きます", "東京"),
        ("コーヒーが好きです", "コーヒー"),
        ("집에 갑니다", "집"),
        ("ผมชอบกินข้าวผัด", "ข้าวผัด"),
        ("मुझे किताब चाहिए", "किताब"),
    ];
    let memories = holding(cases.map(|(text, _)| text)).await;
    for (text, query) in cases {
        assert_eq!(found(&memories, query).await, [text]);
    }
}

#[tokio::test]
async fn any_text_can_be_stored_and_asked() {
    let pieces = [
        "a", "'", "’", " ", "\0", "\"", "*", "é", "\u{301}", "\u{200d}", "咖", "ー", "ำ", "ﷺ",
        "🙂", "-", "31", "of", "may ", "9999 ", "zebra",
    ];
    let mut rng = Rng::with_seed(1);
    for _ in 0..500 {
        let noise: String =
            (0..rng.usize(..30)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let text = format!("{noise} walrus");
        assert_eq!(found(&holding([&*text]).await, &text).await, [text]);
    }
}

#[tokio::test]
async fn a_huge_query_is_searched_by_its_rarest_words() {
    let common: String = (0..1_000).map(|word| format!("w{word} ")).collect();
    let memories =
        holding([format!("{common} a1"), format!("{common} a2"), "walrus".to_owned()]).await;
    let query = format!("{common} walrus {}", "x".repeat(5_000_000));
    assert!(found(&memories, &query).await.contains(&"walrus".to_owned()));
}

#[tokio::test]
async fn a_question_after_a_long_paste_and_a_name_within_a_message_are_searched_for() {
    let memories = holding(["my locker code is 5521", "Zanzibar"]).await;
    let log = String::from_iter((0..20_000).map(|line| format!("w{line} ")));
    assert_eq!(found(&memories, &format!("{log} What is my locker code?")).await.len(), 1);
    let han = |from: char| String::from_iter((from..).take(200));
    assert_eq!(
        found(&memories, &format!("{} Zanzibar {}", han('一'), han('咖'))).await,
        ["Zanzibar"]
    );
}
