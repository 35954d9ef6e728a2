//! Seeded conversations with server tools, summaries, thinking and citations.

use fastrand::Rng;
use serde_json::Value;

use super::notation::list;

/// Writes a conversation in the notation, and ends it where a request could.
pub(super) struct Generator {
    rng: Rng,
    words: Vec<String>,
    searches: Vec<String>,
    pub(super) is_broken: bool,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            words: Vec::new(),
            searches: Vec::new(),
            is_broken: seed.is_multiple_of(4),
        }
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn id(&self) -> String {
        format!("{}-", self.words.len())
    }

    pub(super) fn anthropic(mut self) -> Vec<Value> {
        if self.one_in(6) {
            self.words.push("A:summary.first".into());
        }
        for _ in 0..self.rng.usize(1..4) {
            let summary =
                if self.words.is_empty() && self.one_in(6) { "summary.first," } else { "" };
            self.words.push(format!("U:{summary}order-{}", self.id()));
            let mut running = None;
            for step in 0..self.rng.usize(..6) {
                self.reply(step == 0, &mut running);
            }
            self.words.extend(running.map(|(_, result)| format!("A:{result}")));
        }
        if self.words.last().is_some_and(|last| last.starts_with("A:")) && self.rng.bool() {
            self.words.pop();
        }
        list(&self.words.join(" "))
    }

    /// `running` is the id and the result of a server's call that is open.
    fn reply(&mut self, is_first: bool, running: &mut Option<(String, String)>) {
        let (id, mut blocks) = (self.id(), Vec::new());
        if running.is_none() && self.one_in(10) {
            blocks.push(if self.one_in(3) { "failed".into() } else { format!("summary.{id}") });
        }
        if is_first || self.one_in(3) {
            blocks.push("think".into());
        }
        if running.is_none() && self.rng.bool() {
            let (call, result) =
                [("server", "ran"), ("server", "found"), ("mcp", "served")][self.rng.usize(..3)];
            blocks.push(format!("{call}.{id}"));
            *running = Some((id.clone(), format!("{result}.{id}")));
        }
        if let Some((id, result)) = running.take_if(|_| self.one_in(3)) {
            self.searches.extend(result.starts_with("found").then_some(id));
            blocks.push(result);
        }
        blocks.extend(self.rng.choice(&self.searches).map(|search| format!("cite.{search}")));
        if blocks.is_empty() || self.rng.bool() {
            blocks.push(format!("said-{id}"));
        }
        let letter = char::from(b'A' + self.words.len() as u8 % 26);
        let calls = match running {
            Some((caller, _)) if self.rng.bool() => vec![("inner", format!("{caller}{letter}"))],
            _ => (0..self.rng.usize(..3)).map(|call| ("use", format!("{id}{call}"))).collect(),
        };
        blocks.extend(calls.iter().map(|(kind, id)| format!("{kind}.{id}")));
        self.words.push(format!("A:{}", blocks.join(",")));

        let mut results: Vec<_> = calls.iter().map(|(_, id)| format!("result.{id}")).collect();
        if !results.is_empty() {
            let at = if self.is_broken { self.rng.usize(..=results.len()) } else { results.len() };
            if running.is_none() && self.one_in(4) {
                results[at.saturating_sub(1)] = match at {
                    0 => format!("hurry-{id},{}", results[0]),
                    _ => format!("{},hurry-{id}", results[at - 1]),
                };
            }
            let separator = if self.is_broken && self.rng.bool() { " U:" } else { "," };
            self.words.push(format!("U:{}", results.join(separator)));
        }
    }

    pub(super) fn responses(mut self) -> Vec<Value> {
        for _ in 0..self.rng.usize(1..12) {
            let id = self.id();
            let interjection = if self.one_in(4) { format!("U:wait-{id}") } else { String::new() };
            let calls = ["a", "b"][..self.rng.usize(1..3)].iter();
            let calls: String =
                calls.map(|call| format!("inner.{id}{call} output.{id}{call} ")).collect();
            self.words.push(match self.rng.u8(..7) * u8::from(!self.words.is_empty()) {
                0 | 1 => format!("U:order-{id}"),
                2 => format!("reasoning A:said-{id}"),
                3 => format!("call.{id} output.{id}"),
                4 => format!("ask.{id} approve.{id} {interjection} approved.{id}"),
                5 => format!("program.{id} {calls} {interjection} program_output.{id}"),
                _ => format!("program.{id} {calls}"),
            });
        }
        list(&self.words.join(" "))
    }
}
