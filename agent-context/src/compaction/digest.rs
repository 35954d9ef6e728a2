//! The built-in note: a line for each message or call, with the facts that there is room for.

use std::collections::{HashMap, HashSet};

use agent_core::stable_hash;
use serde::{Deserialize, Serialize};

use super::Size;
use super::facts::{self, Fact, Piece, facts_in, facts_in_mut};
use super::prose::words;
use super::rank::{Ranking, rank};
use super::transcript::Said;
use crate::records::is_name;

/// The digest holds this many times the facts that a note has room for.
const CAPACITY: usize = 3;
/// A full note is written again only if it lacks a fact from this share of the best that would fit.
const ESSENTIAL: f32 = 0.3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Digest {
    /// Oldest first.
    pub(super) lines: Vec<Line>,
    /// How many lines there have ever been.
    pub(super) count: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Line {
    /// Its place among all the lines that there have ever been.
    pub(super) number: usize,
    pub(super) speaker: Speaker,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) arguments: Vec<Piece>,
    pub(super) content: Vec<Piece>,
    /// How many facts its content had at first.
    pub(super) size: usize,
    /// Stands for a tool with its arguments, some of which may be gone from the line.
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
    fn new(number: usize, said: &Said) -> Self {
        let (speaker, arguments, content) = match said {
            Said::User(text) => (Speaker::User, Vec::new(), facts::sentences(text)),
            Said::Assistant(text) => (Speaker::Assistant, Vec::new(), facts::of_prose(text)),
            Said::Tool { name, arguments, result } => {
                (Speaker::Tool(name.clone()), facts::of_data(arguments), facts::of_data(result))
            }
        };
        let call = match said {
            Said::Tool { name, arguments, .. } if !name.is_empty() => {
                Some(stable_hash(format!("{name} {arguments}")))
            }
            _ => None,
        };
        Self { number, speaker, call, arguments, size: facts_in(&content).count(), content }
    }

    pub(super) fn facts(&self) -> impl Iterator<Item = &Fact> {
        facts_in(&self.arguments).chain(facts_in(&self.content))
    }

    /// The line with only the facts for which `keep` says so, asked in order.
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
                write_pieces(&self.content, note);
            }
            Speaker::Tool(name) => {
                write_text(if name.is_empty() { "tool" } else { name }, note);
                note.push('(');
                write_pieces(&self.arguments, note);
                note.push_str(if self.content.is_empty() { ")" } else { ") -> " });
                write_pieces(&self.content, note);
            }
        }
        note.truncate(note.trim_end().len());
    }
}

impl Digest {
    /// Adds what was `cut`, and ranks all the facts for a window that goes on with what is `kept`.
    pub(super) fn update(&mut self, cut: &[Said], kept: &[Said], size: &Size) -> Ranking {
        let new = (self.count..).zip(cut).map(|(number, said)| Line::new(number, said));
        self.lines.extend(new);
        self.count += cut.len();

        let mut uses = HashMap::new();
        for said in cut.iter().chain(kept) {
            let (text, used) = match said {
                Said::Assistant(text) => (text, 1),
                Said::User(text) | Said::Tool { arguments: text, .. } => (text, 2),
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

        let kept: Vec<_> = kept.iter().map(|said| Line::new(0, said)).collect();
        let calls = self.lines.iter().chain(&kept).flat_map(|line| facts_in(&line.arguments));
        let parameters: HashSet<_> = calls.map(|fact| fact.name.as_str()).collect();
        let in_window = kept.iter().flat_map(Line::facts).map(|fact| (&*fact.name, &*fact.value));
        rank(self, &parameters, &in_window.collect(), &size.meter)
    }

    /// The note with as many of the best facts as `fits` allows, which is empty if none does. It is the
    /// `present` one if that is full and has the best of them, since a new note cannot be read from a prompt cache.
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
    pub(super) fn prune(&mut self, ranking: &Ranking, size: &Size) {
        self.lines = self.keeping(&ranking.within(size.most.saturating_mul(CAPACITY)));
    }

    fn keeping(&self, chosen: &[bool]) -> Vec<Line> {
        let mut chosen = chosen.iter();
        let mut keep = || chosen.next() == Some(&true);
        self.lines.iter().filter_map(|line| line.keeping(&mut keep)).collect()
    }
}

/// The facts to keep, in the records that still hold any.
fn only(pieces: &[Piece], keep: &mut impl FnMut() -> bool) -> Vec<Piece> {
    let (mut kept, mut after_gap) = (Vec::new(), false);
    for piece in pieces {
        match piece {
            Piece::Fact(fact) if keep() => {
                let after_gap =
                    (std::mem::take(&mut after_gap) || fact.after_gap) && fact.name.is_empty();
                kept.push(Piece::Fact(Fact { after_gap, ..fact.clone() }));
            }
            Piece::Fact(_) => after_gap = true,
            Piece::Close if kept.pop_if(|last| matches!(last, Piece::Open(_))).is_some() => {}
            Piece::Open(_) | Piece::Close => kept.push(piece.clone()),
        }
    }
    kept
}

/// As in `id=7 tags=a,b customer{name="Ana Li"}`. The records of one list share their name.
fn write_pieces(pieces: &[Piece], note: &mut String) {
    let (mut open, mut closed, mut previous) = (Vec::new(), None, None);
    for piece in pieces {
        let gap = if matches!(previous, None | Some(&Piece::Open(_))) { "" } else { " " };
        match (piece, previous) {
            (Piece::Close, _) => {
                closed = open.pop();
                note.push('}');
            }
            (Piece::Open(name), _) => {
                if !matches!(previous, Some(Piece::Close)) || closed != Some(name) {
                    note.push_str(gap);
                    write_text(name, note);
                }
                open.push(name);
                note.push('{');
            }
            (Piece::Fact(fact), Some(Piece::Fact(before))) if fact.name == before.name => {
                note.push(',');
                write_text(&fact.value, note);
            }
            (Piece::Fact(fact), _) => {
                note.push_str(gap);
                write_text(&fact.name, note);
                note.extend((!fact.name.is_empty()).then_some('='));
                write_text(&fact.value, note);
            }
        }
        previous = Some(piece);
    }
}

/// Anything but one plain word is written as a JSON string, so that a tool's text cannot pass for a line or a field.
fn write_text(text: &str, note: &mut String) {
    if text.chars().all(|c| is_name(c) || "@/:#+$%".contains(c)) && !text.ends_with(':') {
        note.push_str(text);
    } else {
        note.push_str(&serde_json::Value::from(text).to_string());
    }
}
