//! Seeded random histories against the oracle, trimmed as they grow by several trimmers at once.

use agent_context::{
    Compression, Content, Counter, History, Keep, Limit, Message, Policy, Role, ToolCall, Trimmer,
    Visibility, Window,
};
use agent_core::testing::ScriptedModel;
use fastrand::Rng;

use crate::notation::{assert_paired, chars, needed, reloaded};
use crate::oracle::{Rules, tokens};
use crate::running::{agent, ask, repeat, repeating, within};

fn text(rng: &mut Rng) -> String {
    let longest = if rng.u8(..10) == 0 { 300 } else { 20 };
    (0..rng.usize(..longest)).map(|_| ['a', 'b', 'c', 'é', '→'][rng.usize(..5)]).collect()
}

pub(crate) fn messages(rng: &mut Rng, is_broken: bool) -> Vec<Message> {
    let mut messages = Vec::new();
    for _ in 0..rng.usize(..25) {
        let mut reply =
            Message::assistant(if rng.bool() { text(rng).into() } else { Content::None });
        reply.sender = [None, Some("a"), Some("b")][rng.usize(..3)].map(Into::into);
        match rng.u8(..12) {
            0 => messages
                .push(Message::new([Role::System, Role::Developer][rng.usize(..2)], text(rng))),
            1..5 => messages.push(Message::user(text(rng))),
            5..8 => messages.push(reply),
            _ => {
                let mut ids: Vec<_> =
                    (0..rng.usize(1..4)).map(|_| rng.u8(..3).to_string()).collect();
                messages.push(
                    reply.with_calls(ids.iter().map(|id| ToolCall::new(id, "look", text(rng)))),
                );
                rng.shuffle(&mut ids);
                messages.extend(ids.iter().map(|id| Message::tool_result(id, text(rng))));
            }
        }
    }
    if is_broken {
        messages.retain(|_| rng.u8(..6) > 0);
    }
    messages
}

pub(crate) fn rules(rng: &mut Rng) -> Rules {
    let limit = match rng.u8(..3) {
        0 => Limit::Messages(rng.usize(..30)),
        1 => Limit::Chars(rng.usize(..900)),
        _ => Limit::Tokens(rng.usize(..600)),
    };
    let hides = rng.bool();
    let mut sometimes = || hides && rng.u8(..3) == 0;
    let only_sender = sometimes().then_some("a");
    Rules {
        only_sender,
        hidden_sender: sometimes().then_some(if only_sender.is_some() { "b" } else { "a" }),
        hide_calls: sometimes(),
        hide_responses: sometimes(),
        limit,
        reserve: if matches!(limit, Limit::Messages(_)) { 0 } else { rng.usize(..2) },
        keep: if rng.u8(..3) == 0 { Keep::Rounds } else { Keep::Turns },
    }
}

fn visibility(rules: &Rules) -> Visibility {
    let mut visibility = Visibility::default()
        .visible_senders(rules.only_sender)
        .hidden_senders(rules.hidden_sender);
    if rules.hide_calls {
        visibility = visibility.hide_tool_calls();
    }
    if rules.hide_responses {
        visibility = visibility.hide_tool_responses();
    }
    visibility
}

pub(crate) fn trimmer(rules: &Rules, counter: &Counter) -> Trimmer {
    let trimmer = Trimmer::new(rules.limit).counter(counter.clone()).reserve(rules.reserve);
    trimmer.keep(rules.keep).visibility(visibility(rules))
}

/// The window's messages, once all that it says of itself has been checked.
fn checked(window: &Window<'_>, history: &[Message], rules: &Rules) -> Vec<Message> {
    let messages: Vec<_> = window.messages().cloned().collect();
    assert_paired(&messages);
    assert_eq!((window.len(), window.cost()), (messages.len(), rules.cost(&messages)));
    assert!(window.cost() + rules.reserve <= rules.limit.amount());

    let kept: Vec<_> = window.indices().collect();
    assert!(kept.is_sorted_by(|a, b| a < b));
    let must_stay = (0..history.len()).filter(|index| history[*index].role.is_system());
    let latest_user = history.iter().rposition(|message| message.role == Role::User);
    assert!(must_stay.chain(latest_user).all(|index| kept.contains(&index)));

    if visibility(rules) == Visibility::default() {
        let orphans = window.repairs().map(|repair| repair.index());
        let orphans = orphans.filter(|index| history[*index].role == Role::Tool);
        let mut all: Vec<_> =
            window.dropped().into_iter().flatten().chain(kept).chain(orphans).collect();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..history.len()), "each message is kept, dropped or reported");
    }
    messages
}

/// Grows a history by random steps, which may end inside a round, and calls `check` after each.
fn grow(rng: &mut Rng, mut check: impl FnMut(&History, &mut Rng)) {
    let is_broken = rng.bool();
    let mut coming = messages(rng, is_broken).into_iter();
    let mut history = History::default();
    while coming.len() > 0 {
        let most = if rng.u8(..4) == 0 { 20 } else { 3 };
        history.extend(coming.by_ref().take(rng.usize(..most)));
        check(&history, rng);
    }
}

#[test]
fn every_window_is_the_one_that_the_rules_define() {
    let counter = Counter::custom(tokens);
    let (mut cuts, mut errors) = (0, 0);
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let first = rules(&mut rng);
        let all =
            [first, Rules { limit: rules(&mut rng).limit, reserve: 0, ..first }, rules(&mut rng)];
        grow(&mut rng, |history, rng| {
            for rules in all.iter().filter(|_| rng.u8(..4) > 0) {
                let (trimmer, expected) = (trimmer(rules, &counter), rules.window(history));
                for window in [trimmer.trim(history), trimmer.trim_slice(history)] {
                    cuts += usize::from(
                        window.as_ref().is_ok_and(|window| !window.dropped().is_empty()),
                    );
                    errors += usize::from(window.is_err());
                    let window = window.map(|window| checked(&window, history, rules));
                    assert_eq!(window.map_err(needed), expected, "seed {seed}, {rules:?}");
                }
            }
        });
    }
    assert!(cuts > 2_000 && errors > 500, "{cuts} cuts and {errors} errors");
}

#[test]
fn a_held_cut_moves_only_on_overflow_and_then_reaches_the_mark() {
    let counter = Counter::custom(tokens);
    let mut holds = 0;
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let rules = Rules { reserve: 0, ..rules(&mut rng) };
        let trimmer = trimmer(&rules, &counter).cut_to(0.75);
        let (mark, mut held) = (rules.limit.amount() * 3 / 4, 0);
        grow(&mut rng, |history, _| {
            let before = held;
            let expected = rules.held_window(history, mark, &mut held);
            holds += usize::from(held > 0 && held == before && expected.is_ok());
            for history in [&reloaded(history), history] {
                let window = trimmer.trim(history).map(|window| checked(&window, history, &rules));
                assert_eq!(window.map_err(needed), expected, "seed {seed}, {rules:?}");
            }
        });
    }
    assert!(holds > 100, "{holds} holds");
}

#[tokio::test]
async fn agents_that_share_a_history_send_valid_requests_and_the_same_ones_after_a_reload() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let mut start = messages(&mut rng, seed % 2 == 0);
        start.retain(|message| !message.role.is_system());
        let speakers = ["a", "b"].map(|key| {
            let limit = rng.usize(250..1_500);
            let policy = Policy::new(within(limit).visibility(visibility(&rules(&mut rng))));
            let compression = Compression::default().threshold(200);
            (key, limit, if rng.bool() { policy.compression(compression) } else { policy })
        });
        let (mut warm, mut cold) = (History::from(start.clone()), History::from(start));
        for turn in 0..6 {
            let (key, limit, policy) = &speakers[rng.usize(..2)];
            let sizes: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(..400)).collect();
            let question = format!("question {turn}");
            let play = async |history| {
                let model = sizes
                    .iter()
                    .fold(ScriptedModel::new(), |model, size| repeating(model, "é b. ", *size))
                    .say("A");
                let (history, _) =
                    ask(agent(key, &model, policy.clone()).tool(repeat()), history, &question)
                        .await;
                (history, model.requests())
            };
            let (requests, cold_requests);
            (warm, requests) = play(warm).await;
            (cold, cold_requests) = play(reloaded(&cold)).await;
            assert_eq!(requests, cold_requests, "seed {seed}");
            for (step, request) in requests.iter().enumerate() {
                assert_paired(&request.messages);
                assert!(chars(&request.messages) <= *limit, "seed {seed}");
                assert!(request.messages.contains(&Message::user(&*question)), "seed {seed}");
                let role = if step == 0 { Role::User } else { Role::Tool };
                assert_eq!(request.messages.last().unwrap().role, role, "seed {seed}");
            }
        }
    }
}
