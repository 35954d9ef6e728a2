//! Prompt caches hit although the memories before the newest message change on every turn.

use agent_core::{Cost, Message, Price, Usage};
use agent_models::{ChatModel, Dialect, ModelBuilder};
use serde_json::{Value, json};

use crate::support::*;

/// The request's texts in order, and for each mark how many of them come up to it.
fn texts_and_marks(body: &Value) -> (Vec<String>, Vec<usize>) {
    let (mut texts, mut marks) = (Vec::new(), Vec::new());
    let lists = ["system", "messages", "input"].map(|key| body[key].as_array());
    for message in lists.into_iter().flatten().flatten() {
        let content = message.get("content").unwrap_or(message);
        for block in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
            let text = block.as_str().or(block["text"].as_str()).unwrap();
            texts.extend(text.split("\n\n").map(str::to_owned));
            if block.get("cache_control").or(block.get("prompt_cache_breakpoint")).is_some() {
                marks.push(texts.len());
            }
        }
    }
    (texts, marks)
}

fn through_openrouter(server: &Server, model: &str) -> ModelBuilder {
    ChatModel::openai(model).base_url(server.url()).dialect(Dialect::OpenRouter)
}

#[tokio::test]
async fn each_turn_marks_a_prefix_that_the_next_one_marks_too() {
    let server = Server::replying([fine()]).await;
    for (model, unmarked_tail) in [
        (server.anthropic(), 0),
        (through_openrouter(&server, "anthropic/claude-sonnet-5.5"), 0),
        // OpenAI takes marks only on input, so the last answer stays outside.
        (server.responses().dialect(Dialect::OpenAi), 1),
    ] {
        let mut history = vec![Message::system("Be brief.")];
        let mut cached: Vec<Vec<String>> = Vec::new();
        for turn in 0..5_usize {
            let (memories, question) = (format!("Memories {turn}"), format!("Question {turn}"));
            let messages =
                [history.clone(), vec![memories.clone().into(), question.clone().into()]];
            ask(messages.concat()).plain(model.clone()).await.unwrap();

            let (texts, marks) = texts_and_marks(&server.last_body().await);
            assert_eq!(texts[history.len()..], [memories, question.clone()]);
            let prefixes: Vec<_> = marks.iter().map(|end| texts[..*end].to_vec()).collect();
            let hit = prefixes.iter().filter(|prefix| cached.contains(prefix)).map(Vec::len).max();
            // All that came before the last turn's memories.
            let expected = (turn > 0).then(|| (history.len() - 2 - unmarked_tail).max(1));
            assert!(hit == expected && marks.len() <= 4, "{turn}: {hit:?} {marks:?}");
            cached.extend(prefixes);
            history.extend([question.into(), Message::assistant(format!("Answer {turn}"))]);
        }
    }
}

#[tokio::test]
async fn marks_go_only_where_they_are_needed() {
    let server = Server::replying([fine()]).await;
    let claude = through_openrouter(&server, "anthropic/claude-sonnet-5.5");
    for (model, expected) in [
        (claude.clone(), vec![1, 2]),
        (claude.prompt_caching(false), vec![]),
        (through_openrouter(&server, "openai/gpt-6.1-sol"), vec![]),
        (server.responses().dialect(Dialect::OpenAi), vec![]),
    ] {
        ask([Message::system("Be brief."), "Hello".into()]).plain(model).await.unwrap();
        assert_eq!(texts_and_marks(&server.last_body().await).1, expected);
    }
}

#[tokio::test]
async fn a_price_gives_usage_a_cost_with_cached_tokens_at_their_own_rate() {
    let usage = json!({
        "input_tokens": 1000, "cache_read_input_tokens": 8000, "cache_creation_input_tokens": 400,
        "output_tokens": 100,
    });
    let server = Server::replying([json_reply(200, json!({"content": [], "usage": usage}))]).await;
    let price = Price::new(2.5, 10.0);
    for (price, cost) in [
        (price, 0.02475),
        (price.with_cached_input(0.25), 0.00675),
        (price.with_cached_input(0.25).with_cache_write(5.0), 0.0075),
    ] {
        let (response, seen) =
            hello().watched(&server.anthropic().price(price).build().unwrap()).await;
        assert_eq!(response.unwrap().usage.cost, Some(Cost::new(cost)));
        assert_eq!(seen.usage.unwrap().cost, Some(Cost::new(cost)));
    }
    assert_eq!(hello().plain(server.anthropic()).await.unwrap().usage.cost, None);
}

#[test]
fn costs_add_exactly_and_are_plain_numbers_wherever_they_are_nested() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    #[serde(tag = "type")]
    enum Record {
        Used {
            #[serde(flatten)]
            usage: Usage,
            price: Price,
        },
    }
    let (price, mut usage) = (Price::new(0.1, 3.0), Usage::default());
    assert!(!serde_json::to_string(&usage).unwrap().contains("cost"));
    for _ in 0..3 {
        let mut step = Usage::new(1_000_000, 0);
        step.cost = Some(price.cost(&step));
        usage += step;
        usage += Usage::default();
    }
    let record = Record::Used { usage, price };
    let text = serde_json::to_string(&record).unwrap();
    assert!(text.contains(r#""cost":0.3,"#), "{text}");
    assert_eq!(serde_json::from_str::<Record>(&text).unwrap(), record);
    assert!(serde_json::from_str::<Price>(r#"{"input": -1, "output": 1}"#).is_err());
}
