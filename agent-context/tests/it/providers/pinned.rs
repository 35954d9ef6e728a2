//! The older rounds of a request to Anthropic that must stay.

use agent_context::{Compaction, Repair, Visibility};
use serde_json::{Value, json};

use super::notation::{assert_window, list, request, trim};
use crate::notation::last;

#[test]
fn the_latest_summary_stays_with_its_round() {
    for (limit, words, expected) in [
        (2, "U:q1 A:summary.a,done U:q2 A:done U:q3", "A:summary.a,done U:q3"),
        (2, "U:summary.a,q1 A:done U:q2", "U:summary.a,q1 U:q2"),
        (2, "A:summary.a U:q1 A:summary.b U:q2 A:failed U:q3", "A:summary.b U:q3"),
        (3, "U:q1 A:summary.a,use.x U:result.x A:done U:q2", "A:summary.a,use.x U:result.x U:q2"),
        (2, "U:q1 A:use.x U:result.x A:summary.a", "U:q1 A:summary.a"),
    ] {
        assert_window(&last(limit), words, expected);
    }
}

#[test]
fn a_note_comes_after_a_summary_that_opens_the_request() {
    for opening in ["U:summary.a,q1", "A:summary.a U:q1"] {
        let words =
            format!("{opening} A:Order-4471-shipped. A:use.x U:result.x A:use.y U:result.y A:done");
        let (window, _) = trim(&last(4).compaction(Compaction::built_in()), &words);
        assert_eq!(window[0], list(opening)[0]);
        assert!(window[1]["content"].as_str().unwrap().starts_with("[Notes"));
    }
}

#[test]
fn the_turn_under_way_begins_with_thinking_if_that_is_manual() {
    let rounds = "U:result.x A:use.y U:result.y A:use.z U:result.z";
    let newest = "U:q A:use.y U:result.y A:use.z U:result.z";
    for block in ["think", "redacted"] {
        let words = format!("U:q A:{block},use.x {rounds}");
        let expected = format!("U:q A:{block},use.x U:result.x A:use.z U:result.z");
        assert_window(&last(5), &words, &expected);
        for (kind, expected) in
            [("enabled", &*expected), ("adaptive", newest), ("disabled", newest)]
        {
            let trimmed = last(5).trim_json(&request(&words, kind).to_string()).unwrap();
            assert_eq!(trimmed.json.parse::<Value>().unwrap(), request(expected, kind));
        }
    }
    let interleaved = "U:q A:think,use.x U:result.x A:think,use.y U:result.y";
    assert_window(&last(3), interleaved, "U:q A:think,use.y U:result.y");
    assert_window(&last(1), &format!("U:q A:think,use.x {rounds} U:q2"), "U:q2");
}

#[test]
fn a_round_that_must_stay_is_still_repaired_and_hidden() {
    for (reply, words) in [("think,use.x", ""), ("summary.a,use.x", ""), ("use.x", ",hurry")] {
        let later = "A:use.y U:result.y A:use.z U:result.z";
        let request = format!("U:q A:{reply} U:result.x{words} {later}");
        let hiding = last(6).visibility(Visibility::default().hide_tool_responses());
        let (window, _) = trim(&hiding, &request);
        assert_eq!(window[1], list(&request)[1]);
        assert!(!json!(window).to_string().contains("secret"), "{window:?}");

        let (window, repairs) = trim(&last(6), &request.replace("result.x", "result.stray"));
        assert_eq!(window[2]["content"][0]["tool_use_id"], "x");
        let unanswered = Repair::UnansweredCalls { index: 1, ids: vec!["x".into()] };
        assert_eq!(repairs, [unanswered, Repair::OrphanResult { index: 2 }]);
    }
    let hiding = last(2).visibility(Visibility::default().hide_tool_calls().hide_tool_responses());
    assert_window(&hiding, "U:q1 A:summary.a,use.x U:result.x A:done U:q2", "A:summary.a U:q2");
}
