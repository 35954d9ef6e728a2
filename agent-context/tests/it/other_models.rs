//! Windows as real tokenizers and chat templates count them, and first requests as providers billed them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::path::PathBuf;
use std::sync::Arc;

use agent_context::{Counter, History, Limit, Message, Role, ToolCall, ToolDefinition, Trimmer};
use fastrand::Rng;
use minijinja::value::Kwargs;
use serde_json::{Value, json};

use crate::calibration::{LIMIT, chat, play};
use crate::public_data;

fn file(path: &str) -> PathBuf {
    PathBuf::from(
        std::env::var("TOKENIZERS")
            .expect("TOKENIZERS names the folder that .ci/services/tokenizers.sh fills"),
    )
    .join(path)
}

/// Counts a request as a server does: it renders the model's chat template and tokenizes that.
struct Server {
    tokenizer: Counter,
    templates: minijinja::Environment<'static>,
    /// The special token that opens a message. Nothing merges with it, so each message is tokenized only once.
    opener: &'static str,
    counted: RefCell<HashMap<String, usize>>,
}

impl Server {
    fn new(model: &str, opener: &'static str) -> Self {
        let mut templates = minijinja::Environment::new();
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        templates.add_filter("tojson", |value: minijinja::Value, options: Kwargs| {
            let indent = options.get::<Option<usize>>("indent").unwrap();
            let pretty = format!("{:#}", json!(value));
            // Python's layouts: a space after each comma, or four spaces for each level.
            let lines = pretty.lines().map(|line| match indent {
                Some(_) => format!("{}{line}\n", &line[..line.len() - line.trim_start().len()]),
                None => {
                    format!("{}{}", line.trim_start(), if line.ends_with(',') { " " } else { "" })
                }
            });
            lines.collect::<String>().trim_end().to_owned()
        });
        let template =
            std::fs::read_to_string(file(&format!("{model}/chat_template.jinja"))).unwrap();
        templates.add_template_owned("chat", template).unwrap();
        let tokenizer = Counter::from_tokenizer(file(&format!("{model}/tokenizer.json"))).unwrap();
        Self { tokenizer, templates, opener, counted: RefCell::default() }
    }

    fn size(&self, messages: &[&Message], tools: &[Arc<ToolDefinition>]) -> usize {
        let (text, mut counted) = (self.render(messages, tools), self.counted.borrow_mut());
        let parts = text.split_inclusive(self.opener).map(|part| {
            *counted.entry(part.to_owned()).or_insert_with(|| self.tokenizer.count(part))
        });
        parts.sum()
    }

    fn render(&self, messages: &[&Message], tools: &[Arc<ToolDefinition>]) -> String {
        let message = |message: &&Message| {
            let mut json = json!({"role": message.role, "content": message.text()});
            let calls = message.tool_calls.iter();
            let calls = calls.map(|call| json!({"function": {"name": call.name, "arguments": call.arguments.parse::<Value>().unwrap()}}));
            if !message.tool_calls.is_empty() {
                json["tool_calls"] = calls.collect();
            }
            json
        };
        let tools: Vec<_> =
            tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        let request = json!({
            "messages": messages.iter().map(message).collect::<Value>(),
            "tools": (!tools.is_empty()).then_some(tools),
            "add_generation_prompt": true,
            "bos_token": "\n",
        });
        self.templates.get_template("chat").unwrap().render(request).unwrap()
    }
}

fn paragraphs(language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(file(&format!("udhr/{language}.html"))).unwrap();
    let all = page.split("<p>").skip(1).map(|rest| rest.split("</p>").next().unwrap());
    let text = all.collect::<Vec<_>>().join(" ");
    let mut characters = text.chars().cycle();
    (0..80).map(|at| characters.by_ref().take(150 + at * 37 % 300).collect()).collect()
}

type Scenario = (String, Vec<Message>, Vec<Arc<ToolDefinition>>);

fn scenarios(has_tools: bool) -> Vec<Scenario> {
    let mut rng = Rng::with_seed(1);
    let languages = [
        "eng", "swh", "ind", "vie", "rus", "heb", "hye", "hin", "khm", "tha", "amh", "cmn_hans",
        "jpn",
    ];
    let mut texts: Vec<_> =
        languages.map(|language| (language.to_owned(), paragraphs(language))).into();
    let mut list = |item: fn(&mut Rng) -> String| -> Vec<String> {
        (0..80)
            .map(|_| (0..rng.usize(2..14)).map(|_| item(&mut rng)).collect::<Vec<_>>().join(", "))
            .collect()
    };
    let uuids = list(|rng| {
        format!(
            "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
            rng.u32(..),
            rng.u16(..),
            rng.u16(..),
            rng.u16(..),
            rng.u64(..) >> 16
        )
    });
    texts.push((
        "numbers".into(),
        list(|rng| format!("{} {} {}", rng.u32(..), rng.u16(..), rng.f32())),
    ));
    texts.push(("emoji".into(), list(|rng| (0..12).map(|_| rng.char('😀'..='🙏')).collect())));
    texts.push(("UUIDs".into(), uuids));
    let changing = texts.iter().flat_map(|(_, texts)| texts[..12].to_vec()).collect();
    let mixed = (0..80).map(|at| texts[rng.usize(..texts.len())].1[at].clone()).collect();
    let as_results = |texts: &[String]| -> Vec<Message> {
        let call = Message::assistant("").with_calls([ToolCall::new(
            "c",
            "search",
            r#"{"query":"next","page":2}"#,
        )]);
        let turn = |some: &[String]| {
            [
                Message::user("More?"),
                call.clone(),
                Message::tool_result("c", some.join("\n")),
                Message::assistant("Found."),
            ]
        };
        texts.chunks(3).flat_map(turn).collect()
    };
    texts.extend([("changing".to_owned(), changing), ("mixed".to_owned(), mixed)]);

    let mut all: Vec<_> =
        texts.iter().map(|(name, texts)| (name.clone(), chat(texts.clone()), Vec::new())).collect();
    if has_tools {
        let field = |about| json!({"type": "string", "description": about});
        let schema = json!({"type": "object", "properties": {"query": field("What to look for."), "page": field("From 1.")}, "required": ["query"]});
        let tools: Vec<_> = ["search", "book", "cancel"]
            .map(|name| Arc::new(ToolDefinition::new(name, "Does what it says.", schema.clone())))
            .into();
        let recorded = public_data::conversations().into_iter().take(5).flat_map(|chat| {
            let answered = chat.iter().rposition(|message| message.role == Role::User).unwrap();
            chat[1..answered].to_vec()
        });
        all.push(("agent".into(), recorded.collect(), tools.clone()));
        all.extend(texts.iter().rev().take(5).map(|(name, texts)| {
            (format!("{name} from a tool"), as_results(texts), tools.clone())
        }));
    }
    all
}

async fn fits_and_fills(model: &str, opener: &'static str) {
    let (server, mut faults) = (Server::new(model, opener), Vec::new());
    for (name, coming, tools) in scenarios(model != "gemma3") {
        let opening: Vec<_> = coming[..4].iter().collect();
        let whole = server.tokenizer.count(&server.render(&opening, &tools));
        assert_eq!(server.size(&opening, &tools), whole, "{name}");

        let by_estimate = Trimmer::new(Limit::Tokens(LIMIT));
        let by_tokenizer = by_estimate.clone().counter(server.tokenizer.clone());
        let size = |messages: &[&Message]| server.size(messages, &tools);
        for (counter, trimmer) in [("estimate", by_estimate), ("tokenizer", by_tokenizer)] {
            let sizes =
                play((&trimmer, model), (&mut History::default(), &coming), &tools, size, |size| {
                    size
                })
                .await;
            // A first request that is cut from a long history has no report to go by.
            let newest =
                coming.iter().rposition(|message| message.role == Role::Assistant).unwrap();
            let mut long = History::from(coming[..newest].to_vec());
            let first =
                play((&trimmer, model), (&mut long, &coming[newest..=newest]), &tools, size, |_| 0)
                    .await[0];
            let largest = sizes.into_iter().max().unwrap();
            println!(
                "{model}, {name}, {counter}: the first request has {first} tokens and the largest {largest}"
            );
            if first > LIMIT || !(LIMIT * 85 / 100..=LIMIT).contains(&largest) {
                faults.push((name.clone(), counter, first, largest));
            }
        }
    }
    assert_eq!(faults, []);
}

#[tokio::test]
#[ignore = "needs the tokenizers under TOKENIZERS, and SHARED_DATA"]
async fn qwen3_is_never_over_the_limit_and_uses_most_of_it() {
    fits_and_fills("qwen3", "<|im_start|>").await;
}

#[tokio::test]
#[ignore = "needs the tokenizers under TOKENIZERS, and SHARED_DATA"]
async fn llama3_is_never_over_the_limit_and_uses_most_of_it() {
    fits_and_fills("llama3", "<|start_header_id|>").await;
}

#[tokio::test]
#[ignore = "needs the tokenizers under TOKENIZERS"]
async fn gemma3_is_never_over_the_limit_and_uses_most_of_it() {
    fits_and_fills("gemma3", "<start_of_turn>").await;
}

#[test]
#[ignore = "needs the tokenizers under TOKENIZERS"]
fn a_script_that_a_tokenizer_may_lack_is_estimated_at_about_a_token_a_byte() {
    for language in ["khm", "sin", "lao", "amh"] {
        let text = paragraphs(language).concat();
        assert!(Counter::estimate().count(&text) >= text.len() * 99 / 100, "{language}");
    }
}

#[test]
fn a_file_that_is_no_tokenizer_is_named() {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    assert!(
        Counter::from_tokenizer(manifest)
            .unwrap_err()
            .to_string()
            .contains("Cargo.toml is not a Hugging Face tokenizer")
    );
    assert!(
        Counter::from_tokenizer("absent.json")
            .unwrap_err()
            .to_string()
            .contains("cannot read the tokenizer absent.json")
    );
}

#[test]
#[ignore = "needs the recorded requests under SHARED_DATA"]
fn recorded_requests_come_back_whole_and_their_count_errs_high() {
    let recordings =
        std::fs::File::open(public_data::path("recordings/requests.jsonl.gz")).unwrap();
    let mut by_provider = BTreeMap::<_, Vec<_>>::new();
    for line in std::io::BufReader::new(flate2::read::GzDecoder::new(recordings)).lines() {
        let recording: Value = line.unwrap().parse().unwrap();
        let (request, model) =
            (recording["request"].to_string(), recording["model"].as_str().unwrap_or_default());
        let counter = Counter::for_model(model);
        let kind = if counter == Counter::estimate() { "estimate" } else { "encoding" };
        let trimmed =
            Trimmer::new(Limit::Tokens(usize::MAX)).counter(counter).trim_json(&request).unwrap();
        assert!(trimmed.json == request || !trimmed.repairs.is_empty(), "{}", recording["id"]);
        let excess = trimmed.cost as i64 - recording["input_tokens"].as_i64().unwrap();
        // Nothing in a request shows the size of what the server fetches, or of a second pass.
        let unknowable = [".pdf\"", "web_search", r#""mode":"pro""#];
        let is_unknowable = unknowable.iter().any(|mark| request.contains(mark));
        assert!(excess > -60 || is_unknowable, "{}: {excess}", recording["id"]);
        let provider = recording["provider"].as_str().unwrap().to_owned();
        by_provider.entry((kind, provider)).or_default().push(excess);
    }
    for ((kind, provider), mut excess) in by_provider {
        excess.sort_unstable();
        let under = |least: i64| excess.iter().filter(|excess| **excess < least).count();
        let (count, median) = (excess.len(), excess[excess.len() / 2]);
        // Under a limit of 4,000 tokens the estimate's margin is 500 and not 1,600.
        let in_small = under(if kind == "estimate" { 1_100 } else { 0 });
        println!("| {provider} | {kind} | {count} | {} | {in_small} | {median} |", under(0));
        assert!(under(0) <= 1.max(count / 20), "{provider}: {excess:?}");
    }
}
