//! Reading only the agent files that one agent can reach.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use agent_core::ToolDefinition;

use super::{AgentFile, key_of};
use crate::Diagnostic;
use crate::document::front_matter;

/// An agent's file, of which only the key may have been read.
#[derive(Debug)]
pub(crate) struct Candidate {
    pub(crate) file: PathBuf,
    pub(crate) key: String,
    base: PathBuf,
    read: Option<Box<(AgentFile, Vec<Diagnostic>)>>,
}

impl Candidate {
    /// With `may_skim`, a file that plainly has a key and is not global is not parsed yet.
    pub(crate) fn new(file: PathBuf, base: &Path, may_skim: bool) -> Self {
        let skimmed = may_skim.then(|| skim(&front_matter(&file)?, &file)).flatten();
        let is_skimmed = skimmed.is_some();
        let mut candidate =
            Self { file, key: skimmed.unwrap_or_default(), base: base.to_owned(), read: None };
        if !is_skimmed {
            candidate.key = candidate.agent().key().to_owned();
        }
        candidate
    }

    fn agent(&mut self) -> &AgentFile {
        &self.read.get_or_insert_with(|| Box::new(read(&self.file, &self.base))).0
    }

    pub(crate) fn into_agent(self, found: &mut Vec<Diagnostic>) -> AgentFile {
        let (agent, faults) = self.read.map_or_else(|| read(&self.file, &self.base), |read| *read);
        found.extend(faults);
        agent
    }
}

fn read(file: &Path, base: &Path) -> (AgentFile, Vec<Diagnostic>) {
    let mut faults = Vec::new();
    (AgentFile::read(file, base, &mut faults), faults)
}

/// Keeps the files of these agents, of the global ones, and of all that they lead to.
pub(crate) fn keep_reachable(candidates: &mut Vec<Candidate>, mut unvisited: Vec<String>) {
    let mut places = HashMap::<String, Vec<usize>>::new();
    for (place, candidate) in candidates.iter().enumerate() {
        places.entry(candidate.key.clone()).or_default().push(place);
        let is_global = candidate.read.as_ref().is_some_and(|read| read.0.profile.global);
        unvisited.extend(is_global.then(|| candidate.key.clone()));
    }
    let mut reached = HashSet::new();
    while let Some(key) = unvisited.pop() {
        for place in places.remove(&key).unwrap_or_default() {
            unvisited.extend(candidates[place].agent().wiring().map(str::to_owned));
        }
        reached.insert(key);
    }
    candidates.retain(|candidate| reached.contains(&candidate.key));
}

/// The agent's key, if a look at the lines is enough to find it and to see that the agent is not global.
fn skim(front_matter: &str, file: &Path) -> Option<String> {
    let (mut name, mut last_key) = (None, None);
    let is_idle = |line: &&str| line.trim_start().chars().next().is_none_or(|first| first == '#');
    for line in front_matter.lines().filter(|line| !is_idle(line)) {
        if line.starts_with([' ', '\t']) || line.starts_with("- ") {
            // A name that goes on in the next line is not what its first line says.
            last_key.filter(|key| *key != "name")?;
            continue;
        }
        let (key, value) = line.split_once(':')?;
        if key == "global" || !key.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
        {
            return None;
        }
        if key == "name" {
            let value = value.trim().trim_matches(['"', '\'']);
            let is_plain =
                ToolDefinition::check_name(value).is_ok() && !value.eq_ignore_ascii_case("null");
            (is_plain && name.replace(value).is_none()).then_some(())?;
        }
        last_key = Some(key);
    }
    Some(name.map_or_else(|| key_of(file), str::to_owned))
}
