//! Cutting deeper and less often, for providers' prompt caches.

use agent_context::{History, Limit, Message, Trimmer, Visibility};

use crate::notation::reloaded;

/// The first index and cost of each window as turns of ten characters are added.
fn play(trimmers: &[Trimmer], between: fn(History) -> History) -> Vec<(usize, usize)> {
    let mut history = History::default();
    let turn = |_| {
        history.extend([Message::user("hello"), Message::assistant("hello")]);
        history = between(std::mem::take(&mut history));
        let windows = trimmers.iter().map(|trimmer| trimmer.trim(&history).unwrap());
        let window = windows.collect::<Vec<_>>().remove(0);
        (window.indices().next().unwrap(), window.cost())
    };
    (0..17).map(turn).skip(9).collect()
}

const HELD: [(usize, usize); 8] =
    [(0, 100), (6, 80), (6, 90), (6, 100), (12, 80), (12, 90), (12, 100), (18, 80)];

fn holding() -> Trimmer {
    Trimmer::new(Limit::Chars(100)).cut_to(0.8)
}

#[test]
fn without_a_mark_the_cut_moves_every_turn() {
    let moving: Vec<_> = (0..8).map(|turn| (2 * turn, 100)).collect();
    assert_eq!(play(&[Trimmer::new(Limit::Chars(100))], |history| history), moving);
}

#[test]
fn the_cut_goes_to_the_mark_and_holds_until_the_next_overflow() {
    assert_eq!(play(&[holding()], |history| history), HELD);
}

#[test]
fn the_cut_holds_in_another_process() {
    assert_eq!(play(&[holding()], |history| reloaded(&history)), HELD);
}

#[test]
fn other_trimmers_hold_their_own_cuts() {
    let hiding = holding().visibility(Visibility::default().hide_tool_calls());
    let trimmers = [holding(), Trimmer::new(Limit::Chars(30)).cut_to(0.5), hiding.reserve(40)];
    assert_eq!(play(&trimmers, |history| history), HELD);
}

#[test]
fn a_minimum_above_the_mark_is_no_error() {
    let history =
        History::from_iter([Message::user("x".repeat(20)), Message::user("y".repeat(95))]);
    assert_eq!(holding().trim(&history).unwrap().cost(), 95);
}
