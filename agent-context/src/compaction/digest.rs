//! Writes the built-in note. It has a line for each message or call, with as many facts as there is room for.

use std::collections::{HashMap, HashSet};

use agent_core::hash::stable_hash;
use serde::{Deserialize, Serialize};

use super::NoteLimit;
use super::facts::{self, Fact, Node, facts_in, facts_in_mut};
use super::prose::words;
use super::rank::{Ranking, rank};
use super::transcript::Event;
use crate::records::is_name;

/// The digest holds this many times the facts that a note has room for.
const CAPACITY: usize = 3;
/// A full note is rewritten only if it lacks one of its best facts. This share of the facts that would fit
/// count as the best.
const ESSENTIAL: f32 = 0.3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Digest {
    /// Oldest first.
    pub(super) lines: Vec<Line>,
    /// How many lines have ever been added, including those that were pruned.
    pub(super) count: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Line {
    /// Its position among all the lines that have ever been added.
    pub(super) number: usize,
    pub(super) speaker: Speaker,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) arguments: Vec<Node>,
    pub(super) content: Vec<Node>,
    /// How many facts its content had at first.
    pub(super) size: usize,
    /// A hash of the tool's name and all its arguments, since some arguments may have been pruned from the
    /// line.
    pub(super) call: Option<u64>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Speaker {
    User,
    Assistant,
    Tool(String),
}

impl Line {
    fn new(number: usize, event: &Event) -> Self {
        let (speaker, arguments, content) = match event {
            Event::User(text) => (Speaker::User, Vec::new(), facts::sentences(text)),
            Event::Assistant(text) => (Speaker::Assistant, Vec::new(), facts::of_prose(text)),
            Event::Tool { name, arguments, result } => {
                (Speaker::Tool(name.clone()), facts::of_data(arguments), facts::of_data(result))
            }
        };
        let call = match event {
            Event::Tool { name, arguments, .. } if !name.is_empty() => {
                Some(stable_hash(format!("{name} {arguments}")))
            }
            _ => None,
        };
        Self { number, speaker, call, arguments, size: facts_in(&content).count(), content }
    }

    pub(super) fn facts(&self) -> impl Iterator<Item = &Fact> {
        facts_in(&self.arguments).chain(facts_in(&self.content))
    }

    /// The line with only the facts that `keep` accepts. It is called once for each fact, in order.
    fn keeping(&self, keep: &mut impl FnMut() -> bool) -> Option<Self> {
        let (arguments, content) = (only(&self.arguments, keep), only(&self.content, keep));
        let is_empty = arguments.is_empty() && content.is_empty();
        (!is_empty).then(|| Self { speaker: self.speaker.clone(), arguments, content, ..*self })
    }

    fn write(&self, note: &mut String) {
        match &self.speaker {
            Speaker::User => {
                note.push_str("User: ");
                for sentence in facts_in(&self.content) {
                    note.extend([if sentence.after_gap { "… " } else { "" }, &sentence.value]);
                }
            }
            Speaker::Assistant => {
                note.push_str("Assistant: ");
                write_nodes(&self.content, note);
            }
            Speaker::Tool(name) => {
                write_text(if name.is_empty() { "tool" } else { name }, note);
                note.push('(');
                write_nodes(&self.arguments, note);
                note.push_str(if self.content.is_empty() { ")" } else { ") -> " });
                write_nodes(&self.content, note);
            }
        }
        note.truncate(note.trim_end().len());
    }
}

impl Digest {
    /// Adds the events that were `cut`, and ranks all the facts. `kept` is what the window still shows.
    pub(super) fn update(&mut self, cut: &[Event], kept: &[Event], size: &NoteLimit) -> Ranking {
        let new = (self.count..).zip(cut).map(|(number, event)| Line::new(number, event));
        self.lines.extend(new);
        self.count += cut.len();

        let mut uses = HashMap::new();
        for event in cut.iter().chain(kept) {
            let (text, used) = match event {
                Event::Assistant(text) => (text, 1),
                Event::User(text) | Event::Tool { arguments: text, .. } => (text, 2),
            };
            for word in words(text) {
                uses.entry(word).and_modify(|most| *most = used.max(*most)).or_insert(used);
            }
        }
        let from_tools =
            self.lines.iter_mut().filter(|line| matches!(line.speaker, Speaker::Tool(_)));
        for fact in from_tools.flat_map(|line| facts_in_mut(&mut line.content)) {
            let each = words(&fact.value).map(|word| uses.get(word).copied().unwrap_or(0));
            fact.used = fact.used.max(each.min().unwrap_or(0));
        }

        let kept: Vec<_> = kept.iter().map(|event| Line::new(0, event)).collect();
        let calls = self.lines.iter().chain(&kept).flat_map(|line| facts_in(&line.arguments));
        let parameters: HashSet<_> = calls.map(|fact| fact.name.as_str()).collect();
        let in_window = kept.iter().flat_map(Line::facts).map(|fact| (&*fact.name, &*fact.value));
        rank(self, &parameters, &in_window.collect(), &size.meter)
    }

    /// Writes the note with as many of the best facts as `fits` allows. The note is empty if none fits.
    ///
    /// If the `present` note still fits and has the essential facts, it is kept, because a new note would
    /// miss the prompt cache.
    pub(super) fn write(
        &mut self,
        ranking: &Ranking,
        present: Option<&str>,
        fits: impl Fn(&str) -> bool,
    ) -> String {
        let with_best = |count| {
            let mut note = String::new();
            for line in self.keeping(&ranking.for_note(count)) {
                note.extend((!note.is_empty()).then_some('\n'));
                line.write(&mut note);
            }
            note
        };
        // Doubling first keeps the work in proportion to the note, however many facts there are.
        let (mut best, mut count, mut too_many) = (String::new(), 0, ranking.len() + 1);
        while too_many - count > 1 {
            let tried = (2 * count + 16).min(count.midpoint(too_many));
            match with_best(tried) {
                note if fits(&note) => (best, count) = (note, tried),
                _ => too_many = tried,
            }
        }

        let needed =
            if count == ranking.len() { count } else { (count as f32 * ESSENTIAL).ceil() as usize };
        let noted: HashSet<_> = self
            .lines
            .iter()
            .flat_map(Line::facts)
            .filter(|fact| fact.is_noted)
            .map(|fact| (&fact.name, &fact.value))
            .collect();
        let is_good_enough = self
            .lines
            .iter()
            .flat_map(Line::facts)
            .zip(ranking.for_note(needed))
            .all(|(fact, is_needed)| !is_needed || noted.contains(&(&fact.name, &fact.value)));
        if let Some(present) = present.filter(|present| is_good_enough && fits(present)) {
            return present.to_owned();
        }
        let facts = (self.lines.iter_mut()).flat_map(|line| {
            facts_in_mut(&mut line.arguments).chain(facts_in_mut(&mut line.content))
        });
        facts.zip(ranking.for_note(count)).for_each(|(fact, is_chosen)| fact.is_noted = is_chosen);
        best
    }

    /// Forgets the facts that are unlikely ever to be in a note of this size.
    pub(super) fn prune(&mut self, ranking: &Ranking, size: &NoteLimit) {
        self.lines = self.keeping(&ranking.within(size.most.saturating_mul(CAPACITY)));
    }

    fn keeping(&self, chosen: &[bool]) -> Vec<Line> {
        let mut chosen = chosen.iter();
        let mut keep = || chosen.next() == Some(&true);
        self.lines.iter().filter_map(|line| line.keeping(&mut keep)).collect()
    }
}

/// The facts that `keep` accepts, without the records that this leaves empty.
fn only(nodes: &[Node], keep: &mut impl FnMut() -> bool) -> Vec<Node> {
    let (mut kept, mut after_gap) = (Vec::new(), false);
    for node in nodes {
        match node {
            Node::Fact(fact) if keep() => {
                let after_gap =
                    (std::mem::take(&mut after_gap) || fact.after_gap) && fact.name.is_empty();
                kept.push(Node::Fact(Fact { after_gap, ..fact.clone() }));
            }
            Node::Fact(_) => after_gap = true,
            Node::Close if kept.pop_if(|last| matches!(last, Node::Open(_))).is_some() => {}
            Node::Open(_) | Node::Close => kept.push(node.clone()),
        }
    }
    kept
}

/// Writes facts in the form `id=7 tags=a,b customer{name="Ana Li"}`. The records of one list share their
/// name.
fn write_nodes(nodes: &[Node], note: &mut String) {
    let (mut open, mut closed, mut previous) = (Vec::new(), None, None);
    for node in nodes {
        let gap = if matches!(previous, None | Some(&Node::Open(_))) { "" } else { " " };
        match (node, previous) {
            (Node::Close, _) => {
                closed = open.pop();
                note.push('}');
            }
            (Node::Open(name), _) => {
                if !matches!(previous, Some(Node::Close)) || closed != Some(name) {
                    note.push_str(gap);
                    write_text(name, note);
                }
                open.push(name);
                note.push('{');
            }
            (Node::Fact(fact), Some(Node::Fact(before))) if fact.name == before.name => {
                note.push(',');
                write_text(&fact.value, note);
            }
            (Node::Fact(fact), _) => {
                note.push_str(gap);
                write_text(&fact.name, note);
                note.extend((!fact.name.is_empty()).then_some('='));
                write_text(&fact.value, note);
            }
        }
        previous = Some(node);
    }
}

/// Writes anything but one plain word as a JSON string, so that a tool's text cannot be mistaken for a line
/// or a field.
fn write_text(text: &str, note: &mut String) {
    if text.chars().all(|c| is_name(c) || "@/:#+$%".contains(c)) && !text.ends_with(':') {
        note.push_str(text);
    } else {
        note.push_str(&serde_json::Value::from(text).to_string());
    }
}
