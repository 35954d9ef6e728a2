//! Extreme limits, and histories so lopsided that quadratic work would never finish.

use agent_context::{
    Counter, History, Keep, Limit, Media, Message, Part, TooLarge, Trimmer, Visibility,
};
use agent_core::{ContextPolicy, ViewRequest};

use crate::notation::{assert_paired, history, last, message, needed};

const UNITS: [fn(usize) -> Limit; 3] = [Limit::Messages, Limit::Tokens, Limit::Chars];

#[tokio::test]
async fn the_least_and_greatest_limits_give_a_window_or_what_it_needs() {
    let prompt = Message::system("");
    for words in ["", "S", "T(x)", "A(x)", "S A A", "S U A(x) T(x) U2 A(y) T(y)"] {
        let history = history(words);
        for (unit, keep) in
            UNITS.into_iter().flat_map(|unit| [(unit, Keep::Turns), (unit, Keep::Rounds)])
        {
            let trimmer = |amount| Trimmer::new(unit(amount)).keep(keep).cut_to(0.5);
            let least = trimmer(0).trim(&history).map_or_else(needed, |_| 0);
            assert_eq!(trimmer(least).trim(&history).unwrap().cost(), least);
            assert!(trimmer(usize::MAX).trim(&history).unwrap().dropped().is_empty());

            for amount in [0, 1, least, usize::MAX - 1, usize::MAX] {
                match trimmer(amount).view(ViewRequest::new("me", &prompt, &history)).await {
                    Ok(view) => assert!(view.report.cost.unwrap() <= amount),
                    Err(error) => assert!(amount <= least || amount == 1, "{error}"),
                }
            }
        }
    }
}

#[test]
fn a_history_of_any_shape_can_be_trimmed_after_each_of_100_000_rounds() {
    let hiding = last(51).visibility(Visibility::default().hidden_senders(["a"]));
    for (opening, round, len) in [
        ("U", "A(x) T(x)", 51),
        ("U", "A(x)", 51),
        ("U", "A@a", 1),
        ("", "A", 51),
        ("", "U", 51),
        ("", "S", 100_000),
    ] {
        let (mut grown, round) = (history(opening), history(round));
        for _ in 0..100_000 {
            grown.extend(round.iter().cloned());
            assert!(hiding.trim(&grown).unwrap().cost() <= 51);
        }
        for window in [hiding.trim(&grown), hiding.trim_slice(&grown)] {
            assert_eq!(window.unwrap().len(), len);
        }
    }
}

#[test]
fn an_output_of_one_repeated_mark_is_compacted_in_linear_time() {
    let trimmer = last(2).compaction(agent_context::Compaction::built_in());
    for mark in ["[", "\\\"", "<a>", "a: ", "a=\"", "{},", "- a:\n ", "k: v\n"] {
        let mut history = history("U A(x)");
        history.extend([
            Message::tool_result("x", format!("[{}", mark.repeat(60_000))),
            message("U2"),
        ]);
        assert_eq!(trimmer.trim(&history).unwrap().len(), 2);
    }
}

#[tokio::test]
async fn ten_thousand_results_of_one_round_are_shortened_to_fit() {
    let ids: Vec<_> = (0..10_000).map(|n| n.to_string()).collect();
    let mut history = history(&format!("U A({})", ids.join(",")));
    history.extend(ids.iter().map(|id| Message::tool_result(id, "x".repeat(300))));
    let trimmer = Trimmer::new(Limit::Tokens(1_000_000)).counter(Counter::custom(str::len));
    let prompt = message("S");
    let view = trimmer.view(ViewRequest::new("me", &prompt, &history)).await.unwrap();

    assert_paired(view.messages.iter().map(|message| &**message));
    assert_eq!(view.report.shortened, 10_000);
    let sent: History = view.messages.iter().map(|message| Message::clone(message)).collect();
    assert_eq!(trimmer.trim(&sent).map(|window| window.cost()).ok(), view.report.cost);
}

#[tokio::test]
async fn shortening_fits_every_limit_from_the_one_that_the_error_asks_for() {
    let mut named = Message::tool_result("y", "word ".repeat(200));
    named.name = Some("a_tool_with_a_long_name".repeat(3));
    let picture = Media::from_bytes("image/png", [0]).into();
    let mut history = history("U A(w,x,y,z) T(w)");
    history.extend([
        Message::tool_result("x", "word ".repeat(99)),
        named,
        Message::tool_result("z", [Part::text("word ".repeat(300)), picture]),
    ]);
    let prompt = message("S");
    let request = ViewRequest::new("me", &prompt, &history);

    for unit in [Limit::Tokens, Limit::Chars] {
        let view = async |amount| Trimmer::new(unit(amount)).view(request).await;
        let error = view(1).await.unwrap_err();
        let least = error.downcast::<TooLarge>().unwrap().needed;
        assert!(view(least - 1).await.is_err());
        for amount in least..least + 100 {
            assert!(view(amount).await.unwrap().report.cost.unwrap() <= amount);
        }
    }
}
