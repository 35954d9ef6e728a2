//! Ranks a digest's facts by how likely the conversation is to need them again.

use std::collections::{HashMap, HashSet};

use super::digest::{Digest, Line, Speaker};
use super::facts::{Fact, Node, facts_in};
use super::prose::{is_compound, is_identifier, words};
use crate::cost::Meter;

// Each weight is how likely a fact is to be needed, relative to an identifier in a tool's result.
const ARGUMENT: f32 = 4.0;
const NAMED_AS_ARGUMENT: f32 = 2.0;
const SENTENCE: f32 = 0.8;
const MENTION: f32 = 0.4;
/// The same value already appears under another name.
const RENAMED: f32 = 0.25;
/// The same value already appears under the same name.
const REPEATED: f32 = 0.03;
/// The same call has been made again since.
const OUTDATED: f32 = 0.2;
/// Another value of its record has been used.
const CHOSEN: f32 = 1.4;

/// The rough cost of a call's line without its facts.
const LINE_COST: f32 = 6.0;

/// The facts of a digest, numbered in its order.
pub(super) struct Ranking {
    facts: Vec<Ranked>,
    best_first: Vec<usize>,
}

struct Ranked {
    worth: f32,
    cost: usize,
    /// Whether the window shows it anyway.
    is_shown: bool,
    /// The fact that says which record it is about.
    key: Option<usize>,
}

impl Ranking {
    pub(super) fn len(&self) -> usize {
        self.facts.len()
    }

    /// Marks the best facts that the window does not show.
    pub(super) fn for_note(&self, count: usize) -> Vec<bool> {
        self.mark(self.best_first.iter().filter(|fact| !self.facts[**fact].is_shown).take(count))
    }

    /// Marks the best facts that together cost at most `room`.
    pub(super) fn within(&self, room: usize) -> Vec<bool> {
        let mut spent = 0_usize;
        self.mark(self.best_first.iter().take_while(|fact| {
            spent = spent.saturating_add(self.facts[**fact].cost);
            spent <= room
        }))
    }

    fn mark<'a>(&self, best: impl Iterator<Item = &'a usize>) -> Vec<bool> {
        let mut chosen = vec![false; self.facts.len()];
        for &fact in best {
            std::iter::successors(Some(fact), |fact| self.facts[*fact].key)
                .for_each(|fact| chosen[fact] = true);
        }
        chosen
    }
}

/// `parameters` are the names that calls have used, and `shown` the names and values in the window.
pub(super) fn rank(
    digest: &Digest,
    parameters: &HashSet<&str>,
    shown: &HashSet<(&str, &str)>,
    meter: &Meter,
) -> Ranking {
    let rarity = Rarity::new(digest);
    let (mut facts, mut texts) = (Vec::new(), Vec::new());
    let latest: HashMap<_, _> = digest.lines.iter().map(|line| (line.call, line.number)).collect();
    for line in &digest.lines {
        let is_outdated = line.call.is_some() && latest[&line.call] != line.number;
        // What the conversation needs is often from its start, so age counts for little.
        let age = digest.count.saturating_sub(line.number) as f32;
        let recency = (1.0 + age / 10.0).powf(-0.2);
        for (nodes, is_call) in [(&line.arguments, true), (&line.content, false)] {
            let (first, count) =
                (facts.len(), if is_call { facts_in(nodes).count() } else { line.size });
            let chosen = chosen(line, nodes);
            for ((fact, key), is_chosen) in facts_in(nodes).zip(keys(nodes)).zip(chosen) {
                let likelihood = match line.speaker {
                    Speaker::User => of_sentence(fact, line, &rarity) * recency.sqrt(),
                    Speaker::Tool(_) if !is_call => {
                        let by_name =
                            if parameters.contains(&*fact.name) { NAMED_AS_ARGUMENT } else { 1.0 };
                        let by_call = if is_outdated { OUTDATED } else { 1.0 };
                        of_value(fact) * by_name * by_use(fact, is_chosen, age) * by_call * recency
                    }
                    _ => {
                        of_value(fact) * recency * if fact.is_mention { MENTION } else { ARGUMENT }
                    }
                };
                let cost = meter.text(&format!(" {}={}", fact.name, fact.value)).max(1);
                let text = (&*fact.name, &*fact.value);
                let share_of_line = line.call.map_or(0.0, |_| LINE_COST / count as f32);
                let worth = likelihood * among(count) / (cost as f32 + share_of_line).powf(0.8);
                facts.push(Ranked {
                    worth,
                    cost,
                    is_shown: shown.contains(&text),
                    key: key.map(|key| first + key),
                });
                texts.push((text, fact.is_mention));
            }
        }
    }

    // A repeated fact is worth little, and so is the assistant's mention of a value that appears elsewhere.
    let (mut said, mut values, mut seen) = (HashSet::new(), HashSet::new(), HashSet::new());
    values.extend(texts.iter().filter(|(_, is_mention)| !is_mention).map(|((_, value), _)| *value));
    values.extend(shown.iter().map(|(_, value)| *value));
    for fact in best_first(&facts) {
        let (text, is_mention) = texts[fact];
        if !said.insert(text) || is_mention && !values.insert(text.1) {
            facts[fact].worth *= REPEATED;
        } else if !seen.insert(text.1) {
            facts[fact].worth *= RENAMED;
        }
    }
    Ranking { best_first: best_first(&facts), facts }
}

/// For each fact, whether the conversation has picked its record by using a value that no other record has.
fn chosen(line: &Line, nodes: &[Node]) -> Vec<bool> {
    let mut counts = HashMap::<_, usize>::new();
    line.facts().for_each(|fact| *counts.entry(&*fact.value).or_default() += 1);
    let (mut open, mut owners, mut is_chosen) = (Vec::new(), Vec::new(), vec![false]);
    for node in nodes {
        match node {
            Node::Open(_) => {
                open.push(is_chosen.len());
                is_chosen.push(false);
            }
            Node::Close => drop(open.pop()),
            Node::Fact(fact) => {
                let record = open.last().copied().unwrap_or(0);
                is_chosen[record] |=
                    fact.used > 0 && fact.value.len() >= 3 && counts[&*fact.value] == 1;
                owners.push(record);
            }
        }
    }
    owners.into_iter().map(|record| is_chosen[record]).collect()
}

/// Sorts by worth. Between equals, the newer comes first.
fn best_first(facts: &[Ranked]) -> Vec<usize> {
    let mut order: Vec<_> = (0..facts.len()).rev().collect();
    order.sort_by(|a, b| facts[*b].worth.total_cmp(&facts[*a].worth));
    order
}

/// Weighs a fact by its value. One that cannot be guessed or worked out again is worth most.
fn of_value(fact: &Fact) -> f32 {
    let value = fact.value.as_str();
    let is_number = !value.contains(char::is_alphabetic);
    match value {
        "true" | "false" => 0.1,
        _ if value.len() < 3 => 0.1,
        // A date, or a number that names something.
        _ if is_number
            && (value.trim_start_matches('-').contains(['-', '/'])
                || value.len() > 4 && !value.contains(['.', ',', ':'])) =>
        {
            1.0
        }
        _ if is_number => 0.4,
        // With no digit it may be a word from a fixed list.
        _ if !value.contains(|c: char| c.is_numeric() || "@/\\".contains(c))
            && is_identifier(value) =>
        {
            0.6
        }
        _ if is_identifier(value) => 1.0,
        _ if is_compound(value) => 0.6,
        _ => 0.45,
    }
}

/// Weighs a fact by its use. A value that was used is likely to be used again, and the rest of its list loses
/// weight with age.
fn by_use(fact: &Fact, is_chosen: bool, age: f32) -> f32 {
    let by_choice = match fact.used {
        2.. => 1.0,
        _ if is_chosen => CHOSEN,
        _ => (1.0 + f32::from(fact.rivals)).powf(-0.6 * age / (age + 10.0)),
    };
    by_choice * (1.0 + f32::from(fact.used))
}

/// Each of many values is less likely to be needed than one of a few.
fn among(count: usize) -> f32 {
    (count as f32 / 25.0).max(1.0).sqrt().recip()
}

/// Weighs a user's sentence. The first message counts double, since it says what the user wants. Rare words
/// count for more than common ones.
fn of_sentence(sentence: &Fact, line: &Line, rarity: &Rarity) -> f32 {
    let has_identifier = words(&sentence.value).any(|word| word.len() >= 3 && is_identifier(word));
    let is_first = line.number == 0;
    let weight =
        SENTENCE * if has_identifier { 2.0 } else { 1.0 } * if is_first { 2.0 } else { 1.0 };
    weight * rarity.of(&sentence.value)
}

/// For each word, the number of the user's sentences that contain it. Digits are ignored.
struct Rarity(HashMap<String, usize>);

impl Rarity {
    fn new(digest: &Digest) -> Self {
        let mut counts = HashMap::new();
        let by_user = digest.lines.iter().filter(|line| line.speaker == Speaker::User);
        for word in by_user.flat_map(Line::facts).flat_map(|sentence| Self::terms(&sentence.value))
        {
            *counts.entry(word).or_default() += 1;
        }
        Self(counts)
    }

    fn terms(sentence: &str) -> impl Iterator<Item = String> {
        let term = |word: &str| word.to_lowercase().replace(char::is_numeric, "");
        words(sentence).map(term).collect::<std::collections::BTreeSet<_>>().into_iter()
    }

    /// How unusual a sentence is. One with eight words that no other sentence has scores about 1.
    fn of(&self, sentence: &str) -> f32 {
        let each = Self::terms(sentence)
            .map(|word| 1.0 / self.0.get(&word).map_or(1.0, |count| *count as f32));
        (each.sum::<f32>() / 8.0).sqrt()
    }
}

/// For each fact, the index of its record's key, which is the first fact that looks most like an id. For a
/// key itself, it is the key of the enclosing record.
fn keys(nodes: &[Node]) -> Vec<Option<usize>> {
    struct Record {
        parent: Option<usize>,
        key: Option<(usize, f32)>,
    }

    let (mut records, mut current) = (vec![Record { parent: None, key: None }], 0);
    let mut owners = Vec::new();
    for node in nodes {
        match node {
            Node::Open(_) => {
                records.push(Record { parent: Some(current), key: None });
                current = records.len() - 1;
            }
            Node::Close => current = records[current].parent.unwrap_or(0),
            Node::Fact(fact) => {
                let identifies = of_value(fact)
                    + if fact.value.contains(char::is_alphabetic) { 0.01 } else { 0.0 };
                let key = &mut records[current].key;
                // The outermost fields need no key, since the line's call identifies them.
                if current > 0 && key.is_none_or(|(_, best)| identifies > best) {
                    *key = Some((owners.len(), identifies));
                }
                owners.push(current);
            }
        }
    }
    let key_of = |(fact, owner): (usize, usize)| {
        let around =
            std::iter::successors(Some(&records[owner]), |record| Some(&records[record.parent?]));
        around.filter_map(|record| record.key).map(|(key, _)| key).find(|key| *key != fact)
    };
    owners.into_iter().enumerate().map(key_of).collect()
}
