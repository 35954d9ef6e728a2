//! Tools that the provider runs, whose results may come in a later reply.

use agent_context::{JsonError, Keep, TrimError, Visibility};
use serde_json::json;

use super::notation::{assert_window, list};
use crate::notation::last;

#[test]
fn a_call_and_a_result_in_a_later_reply_stay_or_go_together() {
    for (round, messages) in [
        ("A:server.s A:ran.s,done", 2),
        ("A:mcp.s A:served.s,done", 2),
        ("A:server.s,use.x U:result.x A:ran.s", 3),
        ("A:server.s,inner.sa U:result.sa A:inner.sb U:result.sb A:ran.s,server.t A:found.t", 6),
        ("program.p inner.pa output.pa inner.pb output.pb program_output.p", 5),
        ("ask.r approve.r approved.r", 3),
        ("tool_search_call.t call.x output.x call.y tool_search_output.t output.y", 5),
    ] {
        let words = format!("U:q1 {round} U:q2");
        for keep in [Keep::Turns, Keep::Rounds] {
            (1..=messages).for_each(|limit| assert_window(&last(limit).keep(keep), &words, "U:q2"));
        }
        assert_window(&last(messages + 1).keep(Keep::Rounds), &words, &format!("{round} U:q2"));
        assert_window(&last(messages + 2), &words, &words);
    }
}

#[test]
fn code_that_is_still_running_stays_with_the_calls_that_it_made() {
    for (before, round) in [
        ("A:use.x U:result.x", "A:server.s,inner.sa U:result.sa A:inner.sb U:result.sb"),
        ("call.x output.x", "program.p inner.pa output.pa inner.pb output.pb"),
    ] {
        let words = format!("U:q {before} {round}");
        assert_window(&last(5), &words, &format!("U:q {round}"));
        let error = last(4).trim_json(&json!(list(&words)).to_string());
        assert!(matches!(error, Err(JsonError::Trim(TrimError::TooLarge(e))) if e.needed == 5));
    }
}

#[test]
fn a_call_that_is_answered_in_its_own_reply_ties_nothing() {
    assert_window(
        &last(3),
        "U:q1 A:server.s,ran.s,use.x U:result.x A:done U:q2",
        "U:q1 A:done U:q2",
    );
}

#[test]
fn a_programs_output_after_the_users_words_is_no_orphan() {
    let words = "U:q1 program.p inner.pa output.pa U:q2 program_output.p";
    assert_window(&last(5), words, words);
}

#[test]
fn a_server_tools_result_is_hidden_with_its_call() {
    let hiding = last(9).visibility(Visibility::default().hide_tool_calls());
    assert_window(&hiding, "U:q1 A:server.s A:ran.s,done U:q2", "U:q1 A:done U:q2");
}

#[test]
fn code_that_makes_20_000_calls_is_trimmed_in_linear_time() {
    let calls: String = (0..20_000).map(|n| format!("A:server.{n},use.x U:result.x ")).collect();
    let words = format!("U:q1 {calls} A:ran.0 U:q2");
    assert_window(&last(50_000).cut_to(0.5), &words, &words);
}
