//! Seeded requests under every setting. Each window must be one that its provider accepts.

use agent_context::{
    Compaction, Counter, JsonError, Keep, Limit, Repair, TrimError, TrimmedJson, Trimmer,
    Visibility,
};
use fastrand::Rng;
use serde_json::{Value, json};

use super::generator::Generator;
use crate::oracle::tokens;

fn blocks(item: &Value) -> &[Value] {
    item["content"].as_array().map_or(std::slice::from_ref(item), Vec::as_slice)
}

fn all_blocks(items: &[Value]) -> impl DoubleEndedIterator<Item = &Value> {
    items.iter().flat_map(blocks)
}

fn ids<'a>(blocks: &'a [Value], kind: &str, key: &str) -> Vec<&'a str> {
    let mut ids: Vec<_> = blocks
        .iter()
        .filter(|block| block["type"] == kind)
        .flat_map(|block| block[key].as_str())
        .collect();
    ids.sort_unstable();
    ids
}

/// The id of the call that a block or an item answers.
fn answered(block: &Value) -> Option<&str> {
    let of_output = block["type"].as_str()?.ends_with("_output").then(|| &block["call_id"]);
    [of_output.unwrap_or(&block["tool_use_id"]), &block["approval_request_id"]]
        .into_iter()
        .find_map(Value::as_str)
}

/// Checks that what refers to a call or a search comes after it, and that no call has lost an answer.
fn assert_linked(window: &[Value], request: &[Value]) {
    let mut seen = Vec::new();
    for block in all_blocks(window) {
        let callers = ["tool_id", "caller_id"].map(|key| block["caller"][key].as_str());
        for id in callers
            .into_iter()
            .chain([answered(block), block["citations"][0]["url"].as_str()])
            .flatten()
        {
            assert!(seen.contains(&id), "{id} is not there before {block}");
        }
        seen.extend(
            block["id"]
                .as_str()
                .or(block["call_id"].as_str())
                .filter(|_| answered(block).is_none()),
        );
    }
    let answers =
        |items| all_blocks(items).filter_map(answered).filter(|id| seen.contains(id)).count();
    assert_eq!(answers(window), answers(request), "a call has lost its answer");
}

fn assert_results_follow_calls(window: &[Value]) {
    for pair in window.windows(2) {
        let (calls, next) = (ids(blocks(&pair[0]), "tool_use", "id"), blocks(&pair[1]));
        let leading = next.iter().take_while(|block| block["type"] == "tool_result").count();
        assert_eq!(calls, ids(&next[..leading], "tool_result", "tool_use_id"));
        assert_eq!(calls, ids(next, "tool_result", "tool_use_id"));
    }
}

fn assert_anthropic_accepts(window: &[Value], request: &[Value], hides_calls: bool) {
    assert_results_follow_calls(window);
    let is_summary = |block: &&Value| block["type"] == "compaction" && block["content"].is_string();
    let summary = all_blocks(request).rfind(is_summary);
    assert_eq!(all_blocks(window).rfind(is_summary), summary);
    if summary == all_blocks(request).next() {
        assert_eq!(all_blocks(window).next(), summary);
    }

    let is_question = |item: &Value| {
        item["role"] == "user" && ids(blocks(item), "tool_result", "tool_use_id").is_empty()
    };
    let turn = window.rsplit(is_question).next().unwrap();
    if let Some(first) = turn.first().filter(|_| !all_blocks(turn).any(|block| is_summary(&block)))
    {
        let thinks = blocks(first).iter().any(|block| block["type"] == "thinking");
        assert!(thinks || hides_calls, "the turn under way has lost its thinking");
    }
}

struct Settings {
    trimmer: Box<dyn Fn(usize) -> Trimmer>,
    hides_calls: bool,
    hides_responses: bool,
    compacts: bool,
    limit: usize,
}

impl Settings {
    fn new(rng: &mut Rng, may_hide: bool) -> Self {
        let units = [
            (Limit::Messages as fn(usize) -> Limit, 16),
            (Limit::Chars, 1_200),
            (Limit::Tokens, 600),
        ];
        let (unit, most) = units[rng.usize(..3)];
        let [hides_calls, hides_responses] = [(); 2].map(|()| may_hide && rng.u8(..5) == 0);
        let (compacts, cut_to) = (rng.u8(..4) == 0, [1.0, 0.7][rng.usize(..2)]);
        let keep = [Keep::Turns, Keep::Rounds][rng.usize(..2)];
        let trimmer = Box::new(move |limit| {
            let shown = Visibility::default();
            let shown = if hides_calls { shown.hide_tool_calls() } else { shown };
            let shown = if hides_responses { shown.hide_tool_responses() } else { shown };
            let trimmer = Trimmer::new(unit(limit)).counter(Counter::custom(tokens));
            let trimmer = trimmer.keep(keep).cut_to(cut_to).visibility(shown);
            if compacts { trimmer.compaction(Compaction::built_in()) } else { trimmer }
        });
        Self { trimmer, hides_calls, hides_responses, compacts, limit: rng.usize(1..most) }
    }

    /// Trims to the limit, or else to the one that the error asks for.
    fn trim(&self, request: &[Value]) -> TrimmedJson {
        let trim = |limit| (self.trimmer)(limit).trim_json(&json!(request).to_string());
        let limit = match trim(self.limit) {
            Err(JsonError::Trim(TrimError::TooLarge(error))) => error.needed,
            _ => self.limit,
        };
        let trimmed = trim(limit).unwrap();
        assert!(trimmed.cost <= limit);
        assert!(!(self.hides_responses && trimmed.json.contains("secret")));
        assert!(!(self.hides_calls && trimmed.json.contains("tool_use")));
        trimmed
    }

    /// The checked window, its repairs, and whether anything was cut.
    fn window(&self, request: &[Value]) -> (Vec<Value>, Vec<Repair>, bool) {
        let trimmed = self.trim(request);
        let window: Vec<Value> = serde_json::from_str(&trimmed.json).unwrap();
        assert_linked(&window, request);

        let said = all_blocks(request).filter_map(|block| block["text"].as_str());
        let latest = said
            .rev()
            .find(|text| ["order", "hurry", "wait"].iter().any(|word| text.starts_with(word)));
        assert!(latest.is_none_or(|text| all_blocks(&window).any(|block| block["text"] == text)));
        if !(self.hides_calls || self.hides_responses || self.compacts)
            && trimmed.repairs.is_empty()
        {
            let kept = (0..request.len())
                .filter(|at| !trimmed.dropped.iter().any(|range| range.contains(at)));
            let uncited = |item: &Value| -> Vec<Value> {
                blocks(item)
                    .iter()
                    .map(|block| block.get("text").unwrap_or(block).clone())
                    .collect()
            };
            assert!(kept.map(|at| uncited(&request[at])).eq(window.iter().map(uncited)));
        }
        (window, trimmed.repairs, !trimmed.dropped.is_empty())
    }
}

/// Names the seed when a check fails.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}", self.0);
        }
    }
}

#[test]
fn anthropic_accepts_every_window() {
    let (mut cuts, mut moves) = (0, 0);
    for seed in (0..3_000).map(Seed) {
        let (generator, settings) =
            (Generator::new(seed.0), Settings::new(&mut Rng::with_seed(!seed.0), true));
        let (is_broken, request) = (generator.is_broken, generator.anthropic());
        let (window, repairs, is_cut) = settings.window(&request);
        assert_anthropic_accepts(&window, &request, settings.hides_calls);
        assert!(
            repairs
                .iter()
                .all(|repair| is_broken && matches!(repair, Repair::MisplacedResults { .. }))
        );
        (cuts, moves) = (cuts + usize::from(is_cut), moves + repairs.len());
    }
    assert!(cuts > 1_000 && moves > 100, "{cuts} cuts and {moves} moves");
}

#[test]
fn responses_accepts_every_window() {
    let mut cuts = 0;
    for seed in (0..1_500).map(Seed) {
        let settings = Settings::new(&mut Rng::with_seed(!seed.0), false);
        let (_, repairs, is_cut) = settings.window(&Generator::new(seed.0).responses());
        assert_eq!(repairs, []);
        cuts += usize::from(is_cut);
    }
    assert!(cuts > 400, "{cuts} cuts");
}

#[test]
fn a_request_that_has_lost_messages_still_gets_its_calls_paired() {
    let mut repairs = 0;
    for seed in (0..1_500).map(Seed) {
        let (mut request, mut rng) = (Generator::new(seed.0).anthropic(), Rng::with_seed(!seed.0));
        request.retain(|_| rng.u8(..5) > 0);
        let trimmed = Settings::new(&mut rng, true).trim(&request);
        assert_results_follow_calls(&serde_json::from_str::<Vec<Value>>(&trimmed.json).unwrap());
        repairs += trimmed.repairs.len();
    }
    assert!(repairs > 300, "{repairs} repairs");
}
