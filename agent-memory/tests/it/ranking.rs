//! What a query matches, and what comes first.

use agent_core::{Identity, Passage, Retriever};
use agent_memory::{LocalRetriever, NewMemory, Rules, Scope};
use fastrand::Rng;

use crate::support::{ana, found, holding};

fn turn(speaker: &str, thread: &str, text: &str) -> NewMemory {
    NewMemory::new(text).speaker(speaker).thread(thread)
}

#[tokio::test]
async fn spellings_of_one_word_match_both_ways() {
    let pairs = [
        ("Café", "cafe"),
        ("cafe\u{301}", "CAFÉ"),
        ("Straße", "STRASSE"),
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
async fn words_are_found_inside_scripts_without_spaces() {
    let cases = [
        ("我买了iPhone手机", "iphone"),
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
async fn when_favours_a_time() {
    let new = vec![turn("Ana", "a", "moved flat yesterday"), turn("Ana", "b", "moved")];
    let texts = ["moved flat yesterday", "moved"];
    assert_rule(|rules| rules.when = false, new, "When did she move?", texts).await;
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
