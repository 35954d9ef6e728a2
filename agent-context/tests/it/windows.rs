//! Which messages stay. Most of these are faults that users reported in other trimmers.

use std::borrow::Cow;

use agent_context::{History, Item, Keep, Limit, Message, Repair, Role, Trimmable, Trimmer};

use crate::notation::{assert_paired, history, last, message, needed, trimmed, words};

#[test]
fn a_result_leaves_with_its_call() {
    assert_eq!(trimmed(&last(3), "U A(x) T(x) A U2"), "U A U2");
}

#[test]
fn a_window_does_not_open_on_a_call() {
    assert_eq!(trimmed(&last(4), "U A(x) T(x) A U2"), "U A U2");
}

#[test]
fn calls_and_results_stay_together_at_every_limit() {
    for words in ["U A(x) T(x) A", "S U A(x) T(x) A"] {
        for limit in 2..6 {
            let history = history(words);
            let window = last(limit).trim(&history).unwrap();
            assert_paired(window.messages());
            assert_eq!(window.cost(), if limit < 4 { 2 } else { 4 });
        }
    }
}

#[test]
fn a_parallel_round_stays_or_goes_whole() {
    let ids: Vec<_> = (1..=10).map(|n| format!("x{n}")).collect();
    let round = format!("A({}) T({})", ids.join(","), ids.join(") T("));
    assert_eq!(last(6).trim(&history(&format!("U {round}"))).map_err(needed).unwrap_err(), 12);
    assert_eq!(trimmed(&last(12), &format!("U {round} A")), "U A");
}

#[test]
fn the_newest_round_stays_whole_or_the_error_says_what_it_needs() {
    let words = "S U A(x) T(x) A(y) T(y)";
    assert_eq!(trimmed(&last(3), words), "S U A(y) T(y)");
    let error = last(2).trim(&history(words)).unwrap_err();
    assert_eq!(needed(error.clone()), 3);
    assert!(error.to_string().contains("needs 3 messages, and the limit is 2"));
}

#[test]
fn a_long_tool_loop_keeps_its_question() {
    assert_eq!(trimmed(&last(4), "S U A(x) T(x) A(y) T(y)"), "S U A(y) T(y)");
    let rounds = |count| " A(x) T(x)".repeat(count);
    assert_eq!(trimmed(&last(50), &format!("S U{}", rounds(25))), format!("S U{}", rounds(24)));
}

#[test]
fn what_fits_comes_back_identical() {
    for words in [
        "",
        "S",
        "S U A(x) T(x)",
        "U A(c0) T(c0) A(c0) T(c0)",
        "U A(x,x,y) T(y) T(x) T(x)",
        "A S U D A",
    ] {
        let history = history(words);
        for trimmer in [Trimmer::default(), Trimmer::new(Limit::Tokens(1_000_000))] {
            let window = trimmer.trim(&history).unwrap();
            assert!(window.messages().eq(&history), "{words}");
            assert_eq!((window.dropped(), window.repairs().count()), (vec![], 0));
        }
    }
}

#[test]
fn system_messages_stay_where_they_stood() {
    let history = history("S U1 A1 D U2 A2 S2 A3 U3 S3");
    let window = last(3).trim(&history).unwrap();
    assert_eq!(words(window.messages()), "S D U2 S2 A3 U3 S3");
    assert_eq!(window.dropped(), [1..3, 5..6]);
    assert_eq!((window.len(), window.cost()), (7, 3));
}

#[test]
fn a_greeting_goes_with_the_first_cut() {
    assert_eq!(trimmed(&last(3), "A1 A2 U A3"), "U A3");
}

#[test]
fn without_a_user_the_last_rounds_stay() {
    assert_eq!(trimmed(&last(2), "S A1 A2 A3"), "S A2 A3");
}

#[test]
fn keeping_rounds_opens_anywhere_and_still_keeps_the_question() {
    assert_eq!(trimmed(&last(4).keep(Keep::Rounds), "U A(x) T(x) A U2"), "A(x) T(x) A U2");
    assert_eq!(trimmed(&last(2).keep(Keep::Rounds), "U A1 A2 A3"), "U A3");
}

#[test]
fn a_broken_history_is_mended_and_reported() {
    let history = history("T(w) U A(x,y) T(y) T(z) U2 A(v)");
    let window = Trimmer::default().trim(&history).unwrap();
    assert_eq!(words(window.messages()), "U A(x,y) T(y) T(x)* U2 A(v) T(v)*");
    assert!(window.indices().eq([1, 2, 3, 5, 6]));
    assert_eq!(window.items().nth(3), Some(Item::Added(&Message::interrupted("x"))));
    let unanswered = |index, id: &str| Repair::UnansweredCalls { index, ids: vec![id.into()] };
    let orphan = |index| Repair::OrphanResult { index };
    assert!(window.repairs().eq(&[orphan(0), unanswered(2, "x"), orphan(4), unanswered(6, "v")]));
}

#[test]
fn a_late_result_replaces_the_interrupted_one() {
    let mut history = history("U A(x,y) T(x)");
    assert_eq!(last(4).trim(&history).unwrap().repairs().count(), 1);
    history.push(message("T(y)"));
    let window = last(4).trim(&history).unwrap();
    assert_eq!(words(window.messages()), "U A(x,y) T(x) T(y)");
    assert_eq!(window.repairs().count(), 0);
}

#[test]
fn a_very_wide_round_in_reverse_order_is_matched() {
    let ids: Vec<_> = (0..50_000).map(|n| n.to_string()).collect();
    let mut history = history(&format!("U A({})", ids.join(",")));
    history.extend(ids.iter().rev().map(|id| Message::tool_result(id, "")));
    assert_eq!(Trimmer::default().trim(&history).unwrap().len(), history.len());
}

#[test]
fn a_window_outlives_a_wider_trim_of_the_same_history() {
    let history = history("U1 A1 U2 A2 U3 A3");
    let narrow = last(2).trim(&history).unwrap();
    let wide = last(6).trim(&history).unwrap();
    assert_eq!(words(narrow.messages()), "U3 A3");
    assert_eq!(wide.len(), 6);
}

#[test]
fn threads_share_a_history() {
    let history = history(&"U A ".repeat(500));
    std::thread::scope(|scope| {
        for turns in 1..=8 {
            let history = &history;
            scope.spawn(move || {
                assert_eq!(last(100 * turns).trim(history).unwrap().len(), 100 * turns)
            });
        }
    });
}

#[test]
fn a_users_own_type_is_converted_only_near_the_window() {
    #[derive(Debug, PartialEq)]
    struct Own(&'static str);

    impl Trimmable for Own {
        fn role(&self) -> Role {
            message(self.0).role
        }

        fn to_message(&self) -> Cow<'_, Message> {
            assert_ne!(self.0, "A0");
            Cow::Owned(message(self.0))
        }
    }

    let own = ["S", "U0", "A0", "U", "A(x)", "T(x)", "A", "U2"].map(Own);
    let window = last(3).trim_slice(&own).unwrap();
    assert!(window.indices().eq([0, 3, 6, 7]));
    assert_eq!(window.items().last(), Some(Item::Kept(7, &Own("U2"))));
    assert!(last(3).trim(&History::default()).unwrap().is_empty());
}
