//! Counts that the provider's reports correct.

use std::sync::Arc;

use agent_context::{History, Limit, Media, Message, Part, Role, ToolDefinition, Trimmer};
use agent_core::{ContextPolicy, ViewRequest};
use fastrand::Rng;

use crate::notation::reloaded;

pub(crate) const LIMIT: usize = 4_000;

/// Plays a conversation, and gives the true size of each request. `report` is told that size and says what is reported.
pub(crate) async fn play(
    (trimmer, model): (&Trimmer, &str),
    (history, coming): (&mut History, &[Message]),
    tools: &[Arc<ToolDefinition>],
    size: impl Fn(&[&Message]) -> usize,
    mut report: impl FnMut(usize) -> usize,
) -> Vec<usize> {
    let (prompt, mut sizes) = (
        Message::system("You are a careful assistant. Answer in the user's language."),
        Vec::new(),
    );
    for message in coming {
        if message.role == Role::Assistant {
            if sizes.len() % 16 == 2 {
                *history = reloaded(history);
            }
            let mut request = ViewRequest::new("me", &prompt, history);
            (request.model, request.tools) = (model, tools);
            let view = trimmer.view(request).await.unwrap();
            let tokens = size(&view.messages.iter().map(|message| &**message).collect::<Vec<_>>());
            trimmer.observe(request, &view, report(tokens) as u64);
            sizes.push(tokens);
        }
        history.push(message.clone());
    }
    sizes
}

pub(crate) fn chat(texts: impl IntoIterator<Item = String>) -> Vec<Message> {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    roles.zip(texts).map(|(role, text)| Message::new(role, text)).collect()
}

/// Forty turns of words from these letters.
fn talk(letters: std::ops::RangeInclusive<char>) -> Vec<Message> {
    let mut rng = Rng::with_seed(1);
    let words: Vec<String> = (0..300)
        .map(|_| (0..rng.usize(2..7)).map(|_| rng.char(letters.clone())).collect())
        .collect();
    chat((0..80).map(|_| {
        (0..rng.usize(20..80)).map(|_| &*words[rng.usize(..300)]).collect::<Vec<_>>().join(" ")
    }))
}

const HINDI: std::ops::RangeInclusive<char> = 'क'..='ह';
const KHMER: std::ops::RangeInclusive<char> = 'ក'..='អ';

/// A model that is very good at Hindi, lacks Khmer, and charges 2,500 tokens for a document.
fn size(messages: &[&Message]) -> usize {
    let cost = |c| if KHMER.contains(&c) { 12 } else { 1 };
    let each = |message: &&Message| {
        5 + message.text().chars().map(cost).sum::<usize>() / 4
            + 2_500 * message.content.media().count()
    };
    20 + messages.iter().map(each).sum::<usize>()
}

async fn sizes(
    model: &str,
    history: &mut History,
    coming: &[Message],
    report: impl FnMut(usize) -> usize,
) -> Vec<usize> {
    play((&Trimmer::new(Limit::Tokens(LIMIT)), model), (history, coming), &[], size, report).await
}

fn largest(sizes: &[usize]) -> usize {
    sizes.iter().copied().max().unwrap()
}

#[tokio::test]
async fn reports_fill_the_window_and_a_new_script_does_not_overflow_it() {
    let mut history = History::default();
    for script in [HINDI, KHMER, HINDI] {
        let sizes = sizes("local", &mut history, &talk(script), |size| size).await;
        assert!((LIMIT * 85 / 100..=LIMIT).contains(&largest(&sizes)), "{sizes:?}");
    }
}

#[tokio::test]
async fn what_was_learnt_is_kept_for_each_model() {
    let (mut history, talk) = (History::default(), talk(HINDI));
    sizes("local", &mut history, &talk, |size| size).await;
    assert!(largest(&sizes("other", &mut history.clone(), &talk[..20], |_| 0).await) < LIMIT / 3);
    assert!(largest(&sizes("local", &mut history, &talk[..20], |_| 0).await) > LIMIT * 3 / 4);
}

#[tokio::test]
async fn a_report_that_is_missing_or_does_not_grow_never_widens_the_window() {
    let talk = talk(HINDI);
    let unreported = largest(&sizes("local", &mut History::default(), &talk, |_| 0).await);
    assert!(unreported < LIMIT / 3);
    for constant in [1, 90, 400] {
        assert!(
            largest(&sizes("local", &mut History::default(), &talk, |_| constant).await)
                <= unreported
        );
    }
    // A server that silently cuts the request reports its own limit, or what is left after whole messages.
    let mut rng = Rng::with_seed(2);
    for (cap, jitter) in [(2_048, 1), (2_048, 150), (3_000, 150)] {
        let report = |size: usize| if size > cap { cap - rng.usize(..jitter) } else { size };
        let sizes =
            sizes("local", &mut History::default(), &[&talk[..], &talk].concat(), report).await;
        assert!(largest(&sizes) <= LIMIT, "{cap}: {sizes:?}");
    }
}

#[cfg(feature = "o200k_base")]
#[tokio::test]
async fn a_prompt_that_the_provider_adds_has_room_from_the_first_request() {
    let talk =
        chat((0..708).map(|turn| format!("Turn {turn}: {}", "tell me more ".repeat(turn % 13))));
    let (earlier, coming) = talk.split_at(700);
    let trimmer = Trimmer::new(Limit::Tokens(13_000)).cut_to(1.0);
    for (model, hidden, each) in [("gpt-oss-20b", 90, 4), ("local", 1_570, 6)] {
        let counter = agent_context::Counter::for_model(model);
        let size = |messages: &[&Message]| {
            hidden
                + messages
                    .iter()
                    .map(|message| each + counter.count(&message.text()))
                    .sum::<usize>()
        };
        let history = (&mut earlier.to_vec().into(), coming);
        let sizes = play((&trimmer, model), history, &[], size, |size| size).await;
        assert!((12_000..=13_000).contains(&largest(&sizes)), "{model}: {sizes:?}");
    }
}

#[tokio::test]
async fn an_exact_count_is_never_lowered() {
    let talk = talk(HINDI);
    let unreported = sizes("gpt-4o", &mut History::default(), &talk, |_| 0).await;
    assert_eq!(sizes("gpt-4o", &mut History::default(), &talk, |size| size).await, unreported);
}

#[tokio::test]
async fn a_document_is_charged_what_it_was_billed_until_it_is_cut() {
    let english = |turn: usize| {
        format!("Turn {turn}: {}", "what does it say about that? ".repeat(10 + turn % 7))
    };
    let mut talk = chat((0..120).map(english));
    talk[10] = Message::user([
        Part::text("Read this."),
        Media::from_bytes("application/pdf", "%PDF").into(),
    ]);
    for model in ["gpt-4o", "claude-sonnet-4-6"] {
        let sizes = sizes(model, &mut History::default(), &talk, |size| size).await;
        assert!(
            largest(&sizes) <= LIMIT && largest(&sizes[30..]) > LIMIT * 85 / 100,
            "{model}: {sizes:?}"
        );
    }
}

#[tokio::test]
async fn a_wild_report_does_not_end_the_conversation() {
    let talk = chat(
        (0..120).map(|turn| format!("Turn {turn}: {}", "tell me more. ".repeat(20 + turn % 7))),
    );
    for (model, wild) in [("local", 0), ("local", 9), ("gpt-4o", 9)] {
        let mut requests = 0..;
        let report = |size| if requests.next() == Some(wild) { usize::MAX } else { size };
        let sizes = sizes(model, &mut History::default(), &talk, report).await;
        assert!(
            largest(&sizes) <= LIMIT && largest(&sizes[30..]) > LIMIT * 3 / 4,
            "{model}: {sizes:?}"
        );
    }
}

#[cfg(feature = "o200k_base")]
#[tokio::test]
async fn a_first_message_that_may_fit_is_sent_and_one_that_cannot_is_not() {
    let question = |times| chat(["नमस्ते, आप कैसे हैं? ".repeat(times), String::new()]);
    assert_eq!(sizes("local", &mut History::default(), &question(300), |size| size).await.len(), 1);

    let (prompt, history) = (Message::system(""), History::from(question(3_000)[..1].to_vec()));
    assert!(
        Trimmer::new(Limit::Tokens(LIMIT))
            .view(ViewRequest::new("me", &prompt, &history))
            .await
            .is_err()
    );
}
