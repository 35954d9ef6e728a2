//! Anthropic wants a round's results at the start of one message.

use agent_context::Repair;

use super::notation::{list, trim};
use crate::notation::last;

#[test]
fn results_are_moved_to_directly_after_their_calls() {
    for (results, repaired, index) in [
        ("U:hurry,result.x,result.y", "U:result.x,result.y,hurry", 2),
        ("U:result.x,hurry,result.y", "U:result.x,result.y,hurry", 2),
        ("U:result.y U:result.x", "U:result.y,result.x", 3),
        ("U:result.x,hurry U:please,result.y", "U:result.x,result.y,hurry,please", 3),
    ] {
        let [broken, repaired] =
            [results, repaired].map(|words| format!("U:q A:use.x,use.y {words} A:done"));
        assert_eq!(
            trim(&last(9), &broken),
            (list(&repaired), vec![Repair::MisplacedResults { index }])
        );
    }
}
