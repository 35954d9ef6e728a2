//! A model's context overflows, with any policy or none.

use std::sync::{Arc, Mutex};

use agent_context::{Compaction, Counter, History, Limit, Message, Role, Trimmer};
use agent_core::store::InMemoryThreads;
use agent_core::window::LEFT_OUT;
use agent_core::{
    Assistant, AssistantBuilder, BoxError, Caller, ContextPolicy, Error, Identity, Model,
    ModelError, ModelErrorKind, ModelRequest, ModelResponse, Subagent, ToolCall, Usage, View,
    ViewRequest, async_trait,
};
use serde_json::json;

use crate::notation::{assert_paired, reloaded};
use crate::running::repeat;

const WINDOW: usize = 1_600;

/// What an overflow error says.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Says {
    Nothing,
    Limit,
    LimitAndSize,
    PerMinute,
}

const WORDINGS: [Says; 3] = [Says::Nothing, Says::Limit, Says::LimitAndSize];

/// A request's size in tokens, and its messages.
type Request = (usize, Vec<Message>);
type Policy = fn(AssistantBuilder) -> AssistantBuilder;

/// Takes a token for three bytes. Told to `fetch N` or `post N`, it calls a tool with a result or arguments that long.
#[derive(Clone)]
struct Small {
    says: Says,
    window: Arc<Mutex<usize>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Small {
    fn new(says: Says) -> Self {
        Self { says, window: Arc::new(WINDOW.into()), requests: Arc::default() }
    }

    /// The sizes of the requests since it was last asked, and the last of them.
    fn take(&self) -> (Vec<usize>, Vec<Message>) {
        let (sizes, mut requests): (Vec<_>, Vec<_>) =
            std::mem::take(&mut *self.requests.lock().unwrap()).into_iter().unzip();
        (sizes, requests.pop().unwrap_or_default())
    }
}

#[async_trait]
impl Model for Small {
    fn name(&self) -> &str {
        "small"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let messages: Vec<_> =
            request.messages.iter().map(|message| Message::clone(message)).collect();
        assert_paired(&messages);
        assert_eq!((messages[0].role, messages[1].role), (Role::System, Role::User));
        let bytes = |message: &Message| {
            message.text().len()
                + message.tool_calls.iter().map(|call| call.arguments.len()).sum::<usize>()
        };
        let size = 50 + messages.iter().map(|message| 4 + bytes(message) / 3).sum::<usize>();
        let last = messages[messages.len() - 1].text().into_owned();
        self.requests.lock().unwrap().push((size, messages));

        let window = *self.window.lock().unwrap();
        if size > window {
            let error = ModelError::new(ModelErrorKind::ContextOverflow, "the prompt is too long");
            return Err(match self.says {
                Says::Nothing => error,
                Says::Limit => error.with_context_limit(window as u64),
                says => error
                    .with_context_limit(window as u64)
                    .with_input_tokens(size as u64)
                    .with_per_minute(says == Says::PerMinute),
            });
        }
        let arguments = match last
            .split_once(' ')
            .and_then(|(verb, times)| Some((verb, times.parse().ok()?)))
        {
            Some(("fetch", times)) => Some(json!({"text": "word ", "times": times})),
            Some(("post", times)) => Some(json!({"text": "word ".repeat(times), "times": 0})),
            _ => None,
        };
        let calls = arguments.map(|arguments| ToolCall::new("c", "repeat", arguments.to_string()));
        Ok(ModelResponse::new(Message::assistant("Here you are.").with_calls(calls))
            .with_usage(Usage::new(size as u64, 1)))
    }
}

/// Knows nothing of limits, and copies every message.
struct Copying;

#[async_trait]
impl ContextPolicy for Copying {
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
        Ok(View::new(
            request.whole().messages.iter().map(|message| Message::clone(message).into()).collect(),
        ))
    }
}

fn compacting(tokens: usize) -> Trimmer {
    Trimmer::new(Limit::Tokens(tokens)).compaction(Compaction::built_in())
}

fn plain(model: &Small) -> AssistantBuilder {
    Assistant::builder("me").prompt("S").model(model.clone()).tool(repeat())
}

/// An assistant for each kind of policy and each wording of the error, with what sets it apart.
fn assistants() -> Vec<(String, Small, Assistant)> {
    let policies: [(_, Policy); 6] = [
        ("no policy", |agent| agent),
        ("no limit", |agent| agent.context(Trimmer::default())),
        ("tokens", |agent| agent.context(Trimmer::new(Limit::Tokens(10_000_000)))),
        ("compaction", |agent| {
            agent.context(Trimmer::default().compaction(Compaction::built_in()))
        }),
        ("messages", |agent| agent.context(Trimmer::new(Limit::Messages(9_999)))),
        ("copying", |agent| agent.context(Copying)),
    ];
    let each = |(name, policy): (_, fn(_) -> AssistantBuilder)| {
        WORDINGS.map(Small::new).map(|model| {
            (
                format!("{name}, {:?}", model.says),
                model.clone(),
                policy(plain(&model)).build().unwrap(),
            )
        })
    };
    policies.into_iter().flat_map(each).collect()
}

async fn turn(agent: &Assistant, history: &mut History, text: &str) -> Result<(), Error> {
    let result;
    (result, *history) =
        match agent.run(Identity::local(), text).history(std::mem::take(history)).await {
            Ok(outcome) => (Ok(()), outcome.history),
            Err(failed) => (Err(failed.error), failed.history),
        };
    result
}

fn question(turn: usize) -> String {
    format!("Question {turn}: {}", "what else is there to know? ".repeat(2 + turn % 4))
}

fn long(turns: usize) -> History {
    (0..turns)
        .flat_map(|turn| [Message::user(question(turn)), Message::assistant("Much.")])
        .collect()
}

#[tokio::test]
async fn a_long_conversation_is_cut_and_goes_on_and_the_limit_is_remembered() {
    for (name, model, agent) in assistants() {
        let mut history = long(150);
        turn(&agent, &mut history, "Hello?").await.expect(&name);
        assert_eq!(model.take().1.last(), Some(&Message::user("Hello?")), "{name}");
        history = reloaded(&history);
        for number in 0..30 {
            turn(&agent, &mut history, &question(number)).await.expect(&name);
        }
        let sizes = model.take().0;
        let (taken, refused): (Vec<usize>, Vec<usize>) =
            sizes.iter().partition(|size| **size <= WINDOW);
        let least = if model.says == Says::Nothing { WINDOW * 45 / 100 } else { WINDOW * 70 / 100 };
        assert!(refused.len() <= 1 && taken.iter().any(|size| *size > least), "{name}: {sizes:?}");
        assert_eq!(history.len(), 2 * 181);
    }
}

#[tokio::test]
async fn a_result_or_arguments_that_overflow_are_shortened() {
    for (name, model, agent) in assistants() {
        for order in ["fetch 4000", "post 2000"] {
            let mut history = long(2);
            turn(&agent, &mut history, order).await.expect(&name);
            let (sizes, last) = model.take();
            assert!(
                json!(last).to_string().contains("[Shortened to fit:")
                    && last.contains(&order.into()),
                "{name}"
            );
            assert!(sizes[sizes.len() - 1] > WINDOW / 3, "{name}: {sizes:?}");
            turn(&agent, &mut history, "Hello?").await.expect(&name);
            assert_eq!(model.take().0.len(), 1, "{name}");
        }
    }
}

#[tokio::test]
async fn a_message_that_can_never_fit_fails_its_own_turn_and_no_later_one() {
    for (name, model, agent) in assistants() {
        let mut history = long(2);
        let error = turn(&agent, &mut history, &"word ".repeat(3_600)).await.unwrap_err();
        assert!(
            matches!(&error, Error::Model(error) if error.kind() == ModelErrorKind::ContextOverflow),
            "{name}"
        );
        assert!(
            error.to_string().contains("too long") && error.public_message().contains("too long"),
            "{name}"
        );
        assert!(model.take().0.len() <= 2, "{name}");
        for text in ["Hello?", &"word ".repeat(900), "Thanks."] {
            turn(&agent, &mut history, text).await.expect(&name);
        }
    }
}

#[tokio::test]
async fn a_message_that_can_never_fit_costs_later_turns_nothing() {
    let limited = [Trimmer::new(Limit::Tokens(1_200)), compacting(1_200)].map(|trimmer| {
        let model = Small::new(Says::Limit);
        (format!("{trimmer:?}"), model.clone(), plain(&model).context(trimmer).build().unwrap())
    });
    for (name, model, agent) in assistants().into_iter().chain(limited) {
        // With no limit named, a message that is only just too long leads to guesses below the true one.
        let nearly_full = if model.says == Says::Nothing { 30 } else { 4 };
        for (turns, words) in [(nearly_full, 1_000), (60, 2_000)] {
            let mut history = long(turns);
            turn(&agent, &mut history, "Hello?").await.expect(&name);
            let mut spared = history.clone();
            spared.push(LEFT_OUT.clone());
            turn(&agent, &mut spared, "And now?").await.expect(&name);
            let expected = model.take().1;

            turn(&agent, &mut history, &"word ".repeat(words)).await.unwrap_err();
            turn(&agent, &mut reloaded(&history), "And now?").await.expect(&name);
            assert_eq!(model.take().1, expected, "{name}, {turns} turns");
        }
    }
}

#[tokio::test]
async fn a_cut_that_was_made_for_a_message_which_the_provider_refused_is_undone() {
    let model = Small::new(Says::Nothing);
    let trimmer =
        Trimmer::new(Limit::Tokens(1_400)).counter(Counter::custom(|text| text.len() / 5));
    let (agent, mut history) = (plain(&model).context(trimmer).build().unwrap(), long(20));
    turn(&agent, &mut history, &"word ".repeat(1_050)).await.unwrap_err();
    turn(&agent, &mut history, "Hello?").await.unwrap();
    assert_eq!(model.take().1[1], Message::user(question(0)));
}

#[tokio::test]
async fn undoing_a_cut_brings_back_the_one_before_it_with_its_note() {
    let model = Small::new(Says::Nothing);
    let trimmer = compacting(1_400).counter(Counter::custom(|text| text.len() / 5));
    let (agent, mut history) = (plain(&model).context(trimmer).build().unwrap(), long(200));
    for number in 200..204 {
        turn(&agent, &mut history, &question(number)).await.unwrap();
    }
    let mut spared = history.clone();
    spared.push(LEFT_OUT.clone());
    turn(&agent, &mut spared, "And now?").await.unwrap();
    let expected = model.take().1;

    turn(&agent, &mut history, &"word ".repeat(1_050)).await.unwrap_err();
    turn(&agent, &mut reloaded(&history), "And now?").await.unwrap();
    assert_eq!(model.take().1, expected);
}

#[tokio::test]
async fn a_short_message_is_not_blamed_for_a_request_that_was_too_long() {
    for (name, model, agent) in assistants() {
        let mut history = long(2);
        *model.window.lock().unwrap() = 0;
        turn(&agent, &mut history, "Cancel order 123.").await.unwrap_err();
        *model.window.lock().unwrap() = WINDOW;
        turn(&agent, &mut history, "Try again.").await.expect(&name);
        assert!(!model.take().1.contains(&LEFT_OUT), "{name}");
    }
}

#[tokio::test]
async fn a_provider_that_refuses_everything_is_asked_a_bounded_number_of_times() {
    for (name, model, agent) in assistants() {
        *model.window.lock().unwrap() = 0;
        turn(&agent, &mut long(100), "Hello?").await.unwrap_err();
        assert!((2..=12).contains(&model.take().0.len()), "{name}");
    }
}

#[tokio::test]
async fn a_limit_on_tokens_a_minute_is_not_remembered() {
    let model = Small::new(Says::PerMinute);
    for agent in [plain(&model), plain(&model).context(Trimmer::new(Limit::Tokens(100_000)))] {
        let (agent, mut history) = (agent.build().unwrap(), long(100));
        *model.window.lock().unwrap() = WINDOW;
        turn(&agent, &mut history, "Hello?").await.unwrap();
        assert_eq!(model.take().0.len(), 2);
        *model.window.lock().unwrap() = usize::MAX;
        turn(&agent, &mut history, "And now?").await.unwrap();
        assert_eq!(model.take().1.len(), history.len());
    }
}

#[tokio::test]
async fn a_stored_conversation_gets_the_same_requests_and_loads_only_its_end() {
    for policy in [
        None,
        Some(Trimmer::new(Limit::Messages(9))),
        Some(Trimmer::new(Limit::Tokens(600))),
        Some(compacting(600)),
    ] {
        let (model, store) = (Small::new(Says::LimitAndSize), InMemoryThreads::new());
        let agent = match policy {
            Some(policy) => plain(&model).context(policy),
            None => plain(&model),
        };
        let (agent, mut held, mut loaded) = (agent.build().unwrap(), History::default(), 0);
        for number in 0..80 {
            let text = match number {
                45 => "word ".repeat(1_250),
                _ if number % 7 == 0 => "fetch 50".to_owned(),
                _ => question(number),
            };
            let is_taken = turn(&agent, &mut held, &text).await.is_ok();
            let expected = model.take();
            let run =
                agent.run(Caller::from(Identity::local()).thread("t"), &*text).store(store.clone());
            let outcome = run.await;
            assert_eq!((is_taken, outcome.is_ok()), (number != 45, number != 45));
            loaded = outcome.map_or(loaded, |outcome| outcome.history.len());
            assert_eq!(model.take(), expected, "turn {number}");
        }
        assert!(loaded < held.len() / 2, "{loaded} of {}", held.len());
    }
}
