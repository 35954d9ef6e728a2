//! What comes first.

use agent_core::{Identity, Passage, Retriever};
use agent_memory::{LocalRetriever, NewMemory, Rules, Scope};

use crate::support::{ana, found, holding};

fn turn(speaker: &str, thread: &str, text: &str) -> NewMemory {
    NewMemory::new(text).speaker(speaker).thread(thread)
}

fn said(text: &str, day: &str) -> NewMemory {
    NewMemory::new(text).at(format!("{day}T03:00:00Z").parse().unwrap())
}

/// Asserts that `wanted` ranks above `rival` by this rule, and not without it.
async fn assert_rule(
    off: fn(&mut Rules),
    new: Vec<NewMemory>,
    query: &str,
    [wanted, rival]: [&str; 2],
) {
    let (memories, mut rules) = (holding(new).await, Rules::default());
    off(&mut rules);
    let first = |texts: Vec<String>| {
        texts.into_iter().find(|text| text == wanted || text == rival).unwrap()
    };
    assert_eq!(first(found(&memories, query).await), wanted, "{query}");
    assert_eq!(first(found(&memories.with_rules(rules), query).await), rival, "{query}");
}

#[tokio::test]
async fn an_answer_is_found_by_its_question() {
    let new = vec![
        turn("Ben", "a", "Which breed is your dog?"),
        turn("Ben", "b", "Old breed"),
        turn("Ana", "a", "A beagle."),
    ];
    assert_rule(|rules| rules.neighbours = false, new, "dog breed", ["A beagle.", "Old breed"])
        .await;
}

#[tokio::test]
async fn a_turn_gains_from_its_thread() {
    let texts = ["Lisbon", "one", "two", "three", "hotel Sol"];
    let mut new: Vec<_> = texts.iter().map(|text| turn("Ana", "a", text)).collect();
    new.push(turn("Ana", "b", "hotel Mar"));
    assert_rule(|rules| rules.threads = false, new, "Lisbon hotel", ["hotel Sol", "hotel Mar"])
        .await;
}

#[tokio::test]
async fn a_date_favours_its_time() {
    let on = |text, at: &str| NewMemory::new(text).at(at.parse().unwrap());
    for date in ["8 May 2023", "May 8th, 2023", "the 8th of May 2023", "2023-05-08", "may 2023"] {
        let new = vec![
            on("cooked rice", "2023-05-09T10:00:00Z"),
            on("cooked pasta", "2023-08-01T10:00:00Z"),
        ];
        assert_rule(
            |rules| rules.dates = false,
            new.clone(),
            &format!("What did I cook, {date}?"),
            ["cooked rice", "cooked pasta"],
        )
        .await;
        assert_eq!(found(&holding(new).await, date).await, ["cooked rice"]);
    }
}

#[tokio::test]
async fn a_month_without_a_year_is_the_latest() {
    let new = [("rice", "2022-06-09"), ("pasta", "2023-06-09"), ("soup", "2024-02-01")];
    let new = new.map(|(dish, day)| said(&format!("cooked {dish}"), day));
    assert_eq!(found(&holding(new).await, "What did I cook in June?").await[0], "cooked pasta");
}

#[tokio::test]
async fn a_date_is_the_speakers_day() {
    let late = said("plumber", "2026-03-01").utc_offset(-8 * 3600);
    assert_eq!(found(&holding([late.clone()]).await, "21 February 2026").await, ["plumber"]);
    assert!(found(&holding([late.utc_offset(0)]).await, "21 February 2026").await.is_empty());
}

#[tokio::test]
async fn ties_go_to_what_was_said_later() {
    let new = [said("address: Elm Road", "2026-01-01"), said("address: Oak Road", "2024-01-01")];
    let hits = holding(new).await.search(&ana(), &Scope::ALL, "address", 1).await.unwrap();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| &*hit.text)), ["address: Elm Road"]);
}

#[tokio::test]
async fn the_last_place_goes_to_a_newer_statement() {
    let moved = "I have moved, and now live in Graz with two cats and a view of the river";
    for (repeats, thread) in [(5, None), (5, Some("old")), (200, None), (200, Some("old"))] {
        let mut new = vec![said(moved, "2026-05-01"), said("Where do I live?", "2026-06-01")];
        new.extend((0..repeats).map(|_| said("I live in Porto", "2024-05-01")));
        new[2..].iter_mut().for_each(|memory| memory.thread = thread.map(Into::into));
        new[1].thread = Some("new".into());
        let memories = holding(new).await;
        for limit in [1, 3, 5] {
            let hits =
                memories.search(&ana(), &Scope::ALL, "Where do I live?", limit).await.unwrap();
            assert_eq!(hits.len(), limit);
            assert_eq!(hits.iter().any(|hit| hit.text == moved), limit > 1, "{hits:?}");
            assert!(hits.is_sorted_by(|left, right| left.score >= right.score));
        }
    }
}

#[tokio::test]
async fn a_newer_statement_need_not_share_a_querys_grammar() {
    for [query, old, new] in [
        [
            "Was ist meine Lieferadresse?",
            "Meine Lieferadresse ist Ulmenweg",
            "Neue Lieferadresse: Eichenweg",
        ],
        [
            "Teslimat adresim nedir?",
            "Teslimat adresim Gül Sokak",
            "Teslimat adresimi Lale Sokak yapın",
        ],
        ["私の配送先はどこですか？", "私の配送先は東京です", "配送先を大阪に変更しました"],
        ["मेरा डिलीवरी पता क्या है?", "मेरा डिलीवरी पता दिल्ली है", "डिलीवरी पता बदलकर पुणे कर दीजिए"],
    ] {
        let repeats = (0..8).map(|number| said(&format!("{old} {number}"), "2024-05-01"));
        let others = (0..20).map(|number| said(&format!("note {number}"), "2026-06-01"));
        let memories = holding(repeats.chain([said(new, "2026-05-01")]).chain(others)).await;
        let hits = memories.search(&ana(), &Scope::ALL, query, 5).await.unwrap();
        assert!(hits.iter().any(|hit| hit.text == new), "{query}");
    }
}

/// An assistant's reply of some hundred words, with these in the middle.
fn long_reply(number: usize, middle: &str) -> String {
    let half = |from: usize| String::from_iter((from..from + 150).map(|word| format!("w{word} ")));
    format!("{}{middle} {}", half(number), half(number + 150))
}

#[tokio::test]
async fn a_short_turn_is_not_buried_under_long_replies() {
    let mut new = vec![turn("user", "a", "My sprint ends on 29 March")];
    for number in 0..20 {
        new.push(turn("assistant", "a", &long_reply(number, &"The sprint ends. ".repeat(3))));
        new.push(turn("user", "a", "Thanks, go on"));
    }
    let first = found(&holding(new).await, "When does my sprint end?").await.remove(0);
    assert_eq!(first, "My sprint ends on 29 March");
}

#[tokio::test]
async fn one_sentence_of_a_long_reply_is_found_by_its_words_together() {
    let together = long_reply(0, "Stay at the hotel Sol in Zanzibar.");
    let apart = format!("hotel {} Zanzibar", long_reply(0, "stay at Sol"));
    let mut new = vec![turn("assistant", "a", &together), turn("assistant", "b", &apart)];
    new.extend((0..5).map(|thread| turn("user", &thread.to_string(), "a hotel")));
    new.extend((5..50).map(|thread| turn("user", &thread.to_string(), "something else")));
    assert_eq!(found(&holding(new).await, "hotel Zanzibar").await[0], together);
}

#[tokio::test]
async fn a_users_word_beats_an_assistants_echo() {
    let new = vec![turn("user", "a", "I keep bees"), turn("assistant", "b", "You keep bees")];
    assert_rule(|rules| rules.speakers = false, new, "bees", ["I keep bees", "You keep bees"])
        .await;
}

#[tokio::test]
async fn a_name_favours_its_speaker() {
    let new = vec![
        turn("Ana Silva", "a", "I paint boats"),
        turn("Ben", "b", "Ana, I paint"),
        turn("Ben", "c", "Hello, Ana"),
    ];
    assert_rule(
        |rules| rules.speakers = false,
        new,
        "What does Ana paint?",
        ["I paint boats", "Ana, I paint"],
    )
    .await;
}

#[tokio::test]
async fn a_name_in_very_many_texts_is_searched_only_when_it_stands_alone() {
    let greetings = (0..501).map(|thread| turn("Ben", &thread.to_string(), "Hello, Ana"));
    let memories = holding(greetings.chain([turn("Ana", "last", "I paint")])).await;
    assert_eq!(found(&memories, "What does Ana paint?").await, ["I paint"]);
    assert_eq!(found(&memories, "Ana").await.len(), 20);
}

#[tokio::test]
async fn a_role_is_not_a_name() {
    let memories =
        holding([turn("assistant", "a", "user manual"), turn("user", "b", "manual")]).await;
    assert_eq!(found(&memories, "user manual").await[0], "user manual");
}

#[tokio::test]
async fn a_statement_beats_a_question() {
    let new = vec![turn("Ana", "a", "I swim."), turn("Ben", "b", "Do you swim?")];
    assert_rule(|rules| rules.statements = false, new, "swim", ["I swim.", "Do you swim?"]).await;
}

#[tokio::test]
async fn scopes_are_ranked_as_one_collection() {
    let memories = holding(["refund policy for shoes", "refund policy"]).await;
    memories.add(&ana(), Scope::Thread, ["shoes"]).await.unwrap();
    let together = holding(["refund policy for shoes", "refund policy", "shoes"]).await;
    assert_eq!(
        found(&memories, "refund policy shoes").await,
        found(&together, "refund policy shoes").await
    );
}

#[tokio::test]
async fn the_retriever_ranks_passages_and_replaces_them_whole() {
    let retriever = LocalRetriever::new();
    let search = async |query| retriever.search(query, 2, &Identity::local()).await.unwrap();
    assert_eq!(search("shoes").await, []);
    let passages = [
        Passage::new("catalogue.md", "Shoes come in red."),
        Passage::new("returns.md", "Send shoes back within 30 days."),
        Passage::new("hours.md", "Open on Mondays."),
    ];
    retriever.index(passages.to_vec()).await.unwrap();
    assert_eq!(search("Can I return shoes?").await, [passages[1].clone(), passages[0].clone()]);
    retriever.index(passages[2..].to_vec()).await.unwrap();
    assert_eq!(search("shoes").await, []);
}

#[tokio::test]
async fn turns_are_neighbours_however_much_was_stored_between_them() {
    let mut rankings = Vec::new();
    for gap in [0, 127, 128, 255, 256, 300] {
        let mut filler = (0..1_500).map(|number| NewMemory::new(format!("filler{number}")));
        let mut all = Vec::new();
        for text in ["hello", "good day", "which walrus?", "the big one", "fine"] {
            all.push(NewMemory::new(text).thread("talk"));
            all.extend(filler.by_ref().take(gap));
        }
        all.extend(filler);
        let memories = holding(all).await;
        let hits = memories.search(&ana(), &Scope::ALL, "walrus", 9).await.unwrap();
        rankings.push(Vec::from_iter(hits.into_iter().map(|hit| (hit.text, hit.score))));
    }
    assert_eq!(rankings[0].len(), 5);
    assert!(rankings.iter().all(|ranking| *ranking == rankings[0]));
}
