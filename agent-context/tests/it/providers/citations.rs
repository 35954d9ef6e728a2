//! Anthropic's citations.

use agent_context::{Limit, Trimmer, Visibility};
use serde_json::json;

use super::notation::{assert_window, list};
use crate::notation::last;

#[test]
fn a_citation_goes_when_its_search_does() {
    let words = "U:q1 A:server.a,found.a U:q2 A:server.b,found.b,cite.a,cite.b U:q3";
    assert_window(&last(5), words, words);
    assert_window(&last(3), words, "U:q2 A:server.b,found.b,quote,cite.b U:q3");

    let hiding = last(5).visibility(Visibility::default().hide_tool_calls());
    assert_window(&hiding, "U:q1 A:server.a,found.a A:cite.a U:q2", "U:q1 A:quote U:q2");
}

#[test]
fn a_citation_costs_nothing() {
    let cost = |words| {
        let request = json!(list(words)).to_string();
        Trimmer::new(Limit::Tokens(9_000)).trim_json(&request).unwrap().cost
    };
    assert_eq!(cost("U:q A:server.a,found.a,cite.a"), cost("U:q A:server.a,found.a,quote"));
}
